//! Charts as inline SVG.

use super::html::{name, number};
use super::picture::{Colour, css};

const WIDTH: f64 = 480.0;
const HEIGHT: f64 = 320.0;
const TOP: f64 = 10.0;
const RIGHT: f64 = WIDTH - 22.0;
const BOTTOM: f64 = HEIGHT - 42.0;
/// The most labels on an axis.
const TICKS: usize = 7;

pub(super) struct Axis {
    title: String,
    pub(super) low: f64,
    pub(super) high: f64,
    ticks: Vec<(f64, String)>,
}

/// The least and greatest of the finite values, or zeros if there are none.
pub(super) fn extent(values: impl IntoIterator<Item = f64>) -> (f64, f64) {
    let spans = values.into_iter().filter(|value| value.is_finite()).map(|value| (value, value));
    spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or_default()
}

impl Axis {
    /// Covers the values with a little room to spare, and has ticks at round numbers.
    pub(super) fn linear(title: &str, values: impl IntoIterator<Item = f64>) -> Self {
        let (low, high) = extent(values);
        let room = if high > low { 0.04 * (high - low) } else { 0.04 * high.abs().max(1.0) };
        let room = room.max(1e-13 * high.abs()).max(1e-200);
        let (low, high) = (low - room, high + room);
        let least = (high - low) / (TICKS - 1) as f64;
        let power = least.log10().floor() as i32;
        let fits = |factor: &f64| factor * 10f64.powi(power) >= least;
        let factor = [1.0, 2.0, 5.0].into_iter().find(fits).unwrap_or(10.0);
        let first = (low / (factor * 10f64.powi(power))).ceil();
        // Going through decimal digits gives 0.3, where multiplying gives 0.30000000000000004.
        let tick = |place: usize| format!("{}e{power}", (first + place as f64) * factor).parse::<f64>().ok();
        let label = |value: f64| match power {
            -5..=5 => value.to_string(),
            _ if value == 0.0 => "0".to_owned(),
            _ => format!("{value:e}"),
        };
        let ticks =
            (0..TICKS).filter_map(tick).filter(|&value| value <= high).map(|value| (value, label(value)));
        Self { title: name(title), low, high, ticks: ticks.collect() }
    }

    /// A linear axis with ticks at whole numbers only, each labelled by `label` unless that declines.
    pub(super) fn whole(
        title: &str,
        values: impl IntoIterator<Item = f64>,
        label: impl Fn(f64) -> Option<String>,
    ) -> Self {
        let axis = Self::linear(title, values);
        let ticks = axis.ticks.iter().filter(|tick| tick.0.fract() == 0.0);
        Self { ticks: ticks.filter_map(|&(value, _)| Some((value, label(value)?))).collect(), ..axis }
    }

    /// An axis for counts, such as passes.
    pub(super) fn counts(title: &str, values: impl IntoIterator<Item = f64>) -> Self {
        Self::whole(title, values, |value| Some(number(value)))
    }

    fn share(&self, value: f64) -> f64 {
        (value - self.low) / (self.high - self.low)
    }
}

pub(super) struct Plot {
    x: Axis,
    y: Axis,
    left: f64,
    marks: String,
}

impl Plot {
    pub(super) fn new(x: Axis, y: Axis) -> Self {
        let letters = y.ticks.iter().map(|tick| tick.1.len()).max().unwrap_or(0);
        Self { x, y, left: 30.0 + 6.4 * letters as f64, marks: String::new() }
    }

    fn place(&self, (x, y): (f64, f64)) -> (f64, f64) {
        (self.left + self.x.share(x) * (RIGHT - self.left), BOTTOM - self.y.share(y) * (BOTTOM - TOP))
    }

    fn places(&self, points: &[(f64, f64)]) -> Vec<(f64, f64)> {
        points
            .iter()
            .map(|&point| self.place(point))
            .filter(|(x, y)| x.is_finite() && y.is_finite())
            .collect()
    }

    pub(super) fn line(&mut self, points: &[(f64, f64)], colour: Colour) {
        let points: String =
            self.places(points).into_iter().map(|(x, y)| format!("{x:.1},{y:.1} ")).collect();
        self.marks += &format!(r#"<polyline stroke="{}" points="{points}"/>"#, css(colour));
    }

    pub(super) fn dots(&mut self, points: &[(f64, f64)], radius: f64, colour: Colour) {
        for (x, y) in self.places(points) {
            self.marks +=
                &format!(r#"<circle cx="{x:.1}" cy="{y:.1}" r="{radius}" fill="{}"/>"#, css(colour));
        }
    }

    /// A bar from zero up to `height`, between two values of x.
    pub(super) fn bar(&mut self, from: f64, to: f64, height: f64, colour: Colour) {
        let ((left, top), (right, bottom)) = (self.place((from, height)), self.place((to, 0.0)));
        let (width, height, fill) = ((right - left - 1.0).max(0.5), bottom - top, css(colour));
        self.marks += &format!(
            r#"<rect x="{left:.1}" y="{top:.1}" width="{width:.1}" height="{height:.1}" fill="{fill}"/>"#
        );
    }

    /// A picture stretched over both axes.
    pub(super) fn backdrop(&mut self, uri: &str) {
        let (left, width, height) = (self.left, RIGHT - self.left, BOTTOM - TOP);
        self.marks += &format!(
            r#"<image x="{left:.1}" y="{TOP}" width="{width:.1}" height="{height}" preserveAspectRatio="none" href="{uri}"/>"#
        );
    }

    pub(super) fn svg(&self) -> String {
        let (Self { x, y, left, marks }, mut axes) = (self, String::new());
        // Long labels, such as Unix times, would run into each other.
        let crowded = x.ticks.iter().any(|tick| tick.1.len() > 8);
        for (value, label) in x.ticks.iter().step_by(1 + usize::from(crowded)) {
            let (at, below) = (self.place((*value, y.low)).0, BOTTOM + 16.0);
            axes += &format!(
                r#"<path class="grid" d="M{at:.1} {TOP}V{BOTTOM}"/><text x="{at:.1}" y="{below}" text-anchor="middle">{label}</text>"#
            );
        }
        for (value, label) in &y.ticks {
            let (at, beside) = (self.place((x.low, *value)).1, left - 7.0);
            axes += &format!(
                r#"<path class="grid" d="M{left:.1} {at:.1}H{RIGHT}"/><text x="{beside:.1}" y="{at:.1}" dy="4" text-anchor="end">{label}</text>"#
            );
        }
        let (across, up, foot) = ((left + RIGHT) / 2.0, (TOP + BOTTOM) / 2.0, HEIGHT - 5.0);
        let (x, y) = (&x.title, &y.title);
        format!(
            r#"<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="{y} against {x}">{axes}
{marks}
<text class="title" x="{across:.1}" y="{foot}" text-anchor="middle">{x}</text>
<text class="title" transform="translate(12 {up}) rotate(-90)" text-anchor="middle">{y}</text></svg>"#
        )
    }
}

/// What each colour stands for.
pub(super) fn legend(entries: impl IntoIterator<Item = (Colour, String)>) -> String {
    let entry = |(colour, words): (Colour, String)| {
        format!("<span><i style=\"background:{}\"></i>{}</span>", css(colour), name(&words))
    };
    format!("<p class=\"legend\">{}</p>", entries.into_iter().map(entry).collect::<String>())
}
