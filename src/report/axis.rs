//! The range and the ticks of a chart's axis.

use super::html::{name, number};

/// The most labels on an axis.
const TICKS: usize = 7;
/// The share of its length that an axis runs on beyond the values, at each end.
const ROOM: f64 = 0.04;

pub(super) struct Axis {
    /// As markup.
    pub(super) title: String,
    pub(super) low: f64,
    pub(super) high: f64,
    pub(super) ticks: Vec<Tick>,
}

pub(super) struct Tick {
    pub(super) value: f64,
    pub(super) label: String,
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
        let room = ROOM * if high > low { high - low } else { high.abs().max(1.0) };
        // The ends must stay apart after rounding.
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
        let ticks = (0..TICKS)
            .filter_map(tick)
            .filter(|&value| value <= high)
            .map(|value| Tick { value, label: label(value) });
        Self { title: name(title), low, high, ticks: ticks.collect() }
    }

    /// A linear axis with ticks at whole numbers only, each labelled by `label` unless that declines.
    pub(super) fn whole(
        title: &str,
        values: impl IntoIterator<Item = f64>,
        label: impl Fn(f64) -> Option<String>,
    ) -> Self {
        let axis = Self::linear(title, values);
        let ticks = axis.ticks.iter().filter(|tick| tick.value.fract() == 0.0);
        Self {
            ticks: ticks
                .filter_map(|&Tick { value, .. }| Some(Tick { value, label: label(value)? }))
                .collect(),
            ..axis
        }
    }

    /// An axis for counts, such as passes.
    pub(super) fn counts(title: &str, values: impl IntoIterator<Item = f64>) -> Self {
        Self::whole(title, values, |value| Some(number(value)))
    }

    /// How far along the axis a value lies, from 0 to 1.
    pub(super) fn share(&self, value: f64) -> f64 {
        (value - self.low) / (self.high - self.low)
    }
}
