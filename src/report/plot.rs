//! Charts as inline SVG.

use super::axis::{Axis, Tick};
use super::colour::{Colour, css};
use super::html::name;

const WIDTH: f64 = 480.0;
const SQUARE_WIDTH: f64 = 340.0;
const HEIGHT: f64 = 320.0;
const TOP: f64 = 10.0;
/// The room right of the plot.
const MARGIN: f64 = 22.0;
const BOTTOM: f64 = HEIGHT - 42.0;
/// The room left of the plot: for the title, and for each letter of the longest label.
const LEFT_OF_LABELS: f64 = 30.0;
const LETTER_WIDTH: f64 = 6.4;
/// Longer labels, such as Unix times, would run into each other, so every second one is left out.
const LONGEST_LABEL: usize = 8;

pub(super) struct Plot {
    x: Axis,
    y: Axis,
    left: f64,
    right: f64,
    marks: String,
}

impl Plot {
    pub(super) fn new(x: Axis, y: Axis) -> Self {
        let letters = y.ticks.iter().map(|tick| tick.label.len()).max().unwrap_or(0);
        Self {
            x,
            y,
            left: LEFT_OF_LABELS + LETTER_WIDTH * letters as f64,
            right: WIDTH - MARGIN,
            marks: String::new(),
        }
    }

    /// For axes of one range. It must come before any marks.
    pub(super) fn square(self) -> Self {
        Self { right: SQUARE_WIDTH - MARGIN, ..self }
    }

    fn place(&self, (x, y): (f64, f64)) -> (f64, f64) {
        (self.left + self.x.share(x) * (self.right - self.left), BOTTOM - self.y.share(y) * (BOTTOM - TOP))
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
        let (left, width, height) = (self.left, self.right - self.left, BOTTOM - TOP);
        self.marks += &format!(
            r#"<image x="{left:.1}" y="{TOP}" width="{width:.1}" height="{height}" preserveAspectRatio="none" href="{uri}"/>"#
        );
    }

    pub(super) fn svg(&self) -> String {
        let (Self { x, y, left, right, marks }, mut axes) = (self, String::new());
        let crowded = x.ticks.iter().any(|tick| tick.label.len() > LONGEST_LABEL);
        for Tick { value, label } in x.ticks.iter().step_by(1 + usize::from(crowded)) {
            let (at, below) = (self.place((*value, y.low)).0, BOTTOM + 16.0);
            axes += &format!(
                r#"<path class="grid" d="M{at:.1} {TOP}V{BOTTOM}"/><text x="{at:.1}" y="{below}" text-anchor="middle">{label}</text>"#
            );
        }
        for Tick { value, label } in &y.ticks {
            let (at, beside) = (self.place((x.low, *value)).1, left - 7.0);
            axes += &format!(
                r#"<path class="grid" d="M{left:.1} {at:.1}H{right}"/><text x="{beside:.1}" y="{at:.1}" dy="4" text-anchor="end">{label}</text>"#
            );
        }
        let (across, up, foot) = ((left + right) / 2.0, (TOP + BOTTOM) / 2.0, HEIGHT - 5.0);
        let (x, y, width) = (&x.title, &y.title, right + MARGIN);
        format!(
            r#"<svg viewBox="0 0 {width} {HEIGHT}" role="img" aria-label="{y} against {x}">{axes}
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
