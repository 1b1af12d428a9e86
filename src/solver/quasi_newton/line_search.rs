//! The line search.

use super::Position;
use crate::Result;
use crate::simd::vector::{dot, zipped};

/// Trial points in one line search before it gives up.
const TRIALS: usize = 24;
/// How far from a parabola, relative to its curvature, a line may be and still be interpolated.
const MISFIT: f64 = 0.02;

/// Where a search ended.
pub(super) struct Found {
    pub(super) reached: Position,
    /// The way there.
    pub(super) step: Vec<f32>,
    /// The lowest point of the line, interpolated, if the objective is a parabola along it.
    pub(super) lowest: Option<Position>,
}

/// Searches along `direction` for a point where the objective is lower and has flattened, trying the
/// full step first. `evaluate` is told whether it may round a point. The result is `None` if rounding
/// hides any such point. `from` is not `is_exact` if it was interpolated.
pub(super) fn search(
    from: &Position,
    direction: &[f32],
    is_exact: bool,
    mut evaluate: impl FnMut(Vec<f64>, bool) -> Result<Position>,
) -> Result<Option<Found>> {
    let start = dot(&from.gradient, direction);
    if start >= 0.0 || !start.is_finite() {
        return Ok(None);
    }
    // The longest step that is too short, and the shortest that is too long.
    let (mut short, mut long) = (Probe { length: 0.0, rise: 0.0, slope: start }, None);
    let mut length = 1.0;
    for trial in 1..=TRIALS {
        let trial_point = zipped(&from.unknowns, direction, |from, step| from + length * f64::from(step));
        // A search that is in trouble gets exactly the points that it asks for.
        let reached = evaluate(trial_point, trial <= 3)?;
        let step = zipped(&reached.unknowns, &from.unknowns, |to, from| (to - from) as f32);
        let [start, slope] = [from, &reached].map(|at| dot(&at.gradient, &step) / length);
        let rise = reached.smoothed - from.smoothed;

        let (share, curvature) = (start / (start - slope), length * (slope - start));
        let misfit = (rise - 0.5 * length * (start + slope)).abs();
        if (0.25..=3.0).contains(&share) && misfit <= MISFIT * curvature + 0.1 * from.rounding {
            let lowest = Some(interpolate(from, &reached, share, curvature));
            return Ok(Some(Found { reached, step, lowest }));
        }
        // Where values differ only by rounding, slopes decide (Hager and Zhang, 2005).
        let unclear = rise.abs() <= from.rounding;
        let lower = rise.is_finite()
            && if unclear { slope <= -0.8 * start } else { slope <= 0.0 || rise <= 1e-4 * length * start };
        if lower && (slope >= 0.9 * start || (trial == TRIALS && !unclear)) {
            return Ok(Some(Found { reached, step, lowest: None }));
        }
        // An interpolated start is not exact enough for a close search.
        if !is_exact && trial == TRIALS / 2 {
            break;
        }
        let probe = Probe { length, rise, slope };
        if lower {
            short = probe;
        } else {
            long = Some(probe);
        }
        length = match long {
            None => length * if share > 0.0 { share.clamp(4.0, 30.0) } else { 30.0 },
            // Halving now and then bounds the search, however badly the model fits.
            Some(long) if trial > 4 && trial % 3 == 0 => 0.5 * (short.length + long.length),
            // A second short step means a wall that the model cannot see, at an unknown scale.
            Some(long) if lower => {
                lowest_between(short, long, from.rounding).max((short.length * long.length).sqrt())
            }
            Some(long) => lowest_between(short, long, from.rounding),
        };
    }
    Ok(None)
}

/// The lowest point of a parabola, which lies `share` of the way from one position to the other.
fn interpolate(from: &Position, to: &Position, share: f64, curvature: f64) -> Position {
    let mix = |from: &[f64], to: &[f64]| zipped(from, to, |from, to| from + share * (to - from));
    let smoothed = to.smoothed - 0.5 * curvature * (1.0 - share).powi(2);
    Position {
        unknowns: mix(&from.unknowns, &to.unknowns),
        smoothed,
        gradient: mix(&from.gradient, &to.gradient),
        ..*to
    }
}

/// A step along a line, and how the objective has changed and slopes there.
#[derive(Clone, Copy)]
struct Probe {
    length: f64,
    rise: f64,
    slope: f64,
}

/// Where the slope crosses zero, if it is constant over part of the interval and linear over the rest.
/// That is exact for a parabola, and for a step that runs into a hinge.
fn lowest_between(short: Probe, long: Probe, rounding: f64) -> f64 {
    let (span, turn) = (long.length - short.length, long.slope - short.slope);
    // The mean slope, between 0 for the short end's and 1 for the long end's.
    let mean = if span * turn > 100.0 * rounding {
        ((long.rise - short.rise) / span - short.slope) / turn
    } else {
        0.5
    };
    let crossing = -short.slope / turn;
    let share = if mean < 0.5 { 1.0 - 2.0 * mean * (1.0 - crossing) } else { 2.0 * (1.0 - mean) * crossing };
    short.length + span * if share.is_finite() { share.clamp(1e-3, 0.98) } else { 1e-3 }
}
