//! Preconditioned L-BFGS steps (Nocedal and Wright, *Numerical Optimization*, chapter 7).

use std::collections::VecDeque;

use super::vector::{add_scaled, dot};
use super::{Evaluation, Precondition};
use crate::Result;

/// Trial points in one line search before it gives up.
const TRIALS: usize = 24;
/// How far from a parabola, relative to its bend, a line may be and still be interpolated.
const MISFIT: f64 = 0.02;

/// A point and what the objective is there.
#[derive(Clone)]
pub(super) struct Position {
    pub(super) point: Vec<f64>,
    pub(super) at: Evaluation,
}

pub(super) struct Descent {
    /// Recent steps, the changes in the gradient that they caused, and the products of the two.
    pairs: VecDeque<(Vec<f32>, Vec<f32>, f64)>,
    capacity: usize,
    /// The lowest point of the last line, if the objective was a parabola along it. Its value and
    /// gradient are interpolated. Stepping on from there gives the exact line searches that make
    /// L-BFGS as fast as conjugate gradients, without their passes.
    lowest: Option<Position>,
}

impl Descent {
    pub(super) fn new(unknowns: usize) -> Self {
        let capacity = ((1 << 22) / unknowns).clamp(6, 30);
        Self { pairs: VecDeque::new(), capacity, lowest: None }
    }

    /// Makes the next step start from the position given, because the objective has changed.
    pub(super) fn interrupt(&mut self) {
        self.lowest = None;
    }

    pub(super) fn forget(&mut self) {
        self.pairs.clear();
        self.interrupt();
    }

    /// The next step, and twice the gain that it promises: the two-loop recursion, around
    /// `precondition` scaled to fit the last step.
    pub(super) fn direction(&self, here: &Position, precondition: Precondition) -> (Vec<f64>, f64) {
        let from = self.lowest.as_ref().unwrap_or(here);
        let mut direction: Vec<f64> = from.at.gradient.iter().map(|slope| -slope).collect();
        let mut shares = Vec::with_capacity(self.pairs.len());
        for (step, change, product) in self.pairs.iter().rev() {
            shares.push(dot(step, &direction) / product);
            add_scaled(&mut direction, -shares[shares.len() - 1], change);
        }
        let scale = || {
            self.pairs.back().map_or(1.0, |(_, change, product)| {
                let mut implied: Vec<f64> = change.iter().map(|&change| change.into()).collect();
                precondition(&mut implied);
                product / dot(change, &implied)
            })
        };
        // Waking a second thread pays only for long vectors.
        let (long, mut apply) = (direction.len() > 1 << 13, || precondition(&mut direction));
        let (_, scale) = if long { rayon::join(apply, scale) } else { (apply(), scale()) };
        direction.iter_mut().for_each(|value| *value *= scale);
        for ((step, change, product), share) in self.pairs.iter().zip(shares.iter().rev()) {
            let correction = share - dot(change, &direction) / product;
            add_scaled(&mut direction, correction, step);
        }
        let decrement =
            2.0 * (here.at.smoothed - from.at.smoothed).max(0.0) - dot(&from.at.gradient, &direction);
        (direction, decrement)
    }

    /// Searches along `direction` for a point where the objective is lower and has flattened, trying
    /// the full step first. It returns `None` if rounding hides any such point.
    pub(super) fn search(
        &mut self,
        here: &Position,
        direction: &[f64],
        mut evaluate: impl FnMut(&[f64]) -> Result<Evaluation>,
    ) -> Result<Option<Position>> {
        let lowest = self.lowest.take();
        let from = lowest.as_ref().unwrap_or(here);
        let start = dot(&from.at.gradient, direction);
        if start >= 0.0 || !start.is_finite() {
            return Ok(None);
        }
        // The longest step that is too short, and the shortest that is too long.
        let (mut short, mut long) = (Probe { length: 0.0, rise: 0.0, slope: start }, None);
        let mut length = 1.0;
        for trial in 1..=TRIALS {
            let mut point = from.point.clone();
            add_scaled(&mut point, length, direction);
            let at = evaluate(&point)?;
            let (rise, slope) = (at.smoothed - from.at.smoothed, dot(&at.gradient, direction));
            let reached = Position { point, at };

            let (share, bend) = (start / (start - slope), length * (slope - start));
            let misfit = (rise - 0.5 * length * (start + slope)).abs();
            if (0.25..=3.0).contains(&share) && misfit <= MISFIT * bend + 0.1 * from.at.rounding {
                self.remember(from, &reached, bend);
                self.lowest = Some(interpolate(from, &reached, share, bend));
                return Ok(Some(reached));
            }
            // Where values differ only by rounding, slopes decide (Hager and Zhang, 2005).
            let unclear = rise.abs() <= from.at.rounding;
            let lower = rise.is_finite()
                && if unclear {
                    slope <= -0.8 * start
                } else {
                    slope <= 0.0 || rise <= 1e-4 * length * start
                };
            if lower && (slope >= 0.9 * start || (trial == TRIALS && !unclear)) {
                self.remember(from, &reached, bend);
                return Ok(Some(reached));
            }
            // An interpolated start is not exact enough for a close search.
            if lowest.is_some() && trial == TRIALS / 2 {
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
                Some(long) => lowest_between(short, long, from.at.rounding),
            };
        }
        Ok(None)
    }

    fn remember(&mut self, from: &Position, to: &Position, bend: f64) {
        let difference =
            |new: &[f64], old: &[f64]| new.iter().zip(old).map(|(new, old)| (new - old) as f32).collect();
        if bend > 0.0 {
            self.pairs.push_back((
                difference(&to.point, &from.point),
                difference(&to.at.gradient, &from.at.gradient),
                bend,
            ));
            self.pairs.drain(..self.pairs.len().saturating_sub(self.capacity));
        }
    }
}

/// The lowest point of a parabola, which lies `share` of the way from one position to the other.
fn interpolate(from: &Position, to: &Position, share: f64, bend: f64) -> Position {
    let mix =
        |from: &[f64], to: &[f64]| from.iter().zip(to).map(|(from, to)| from + share * (to - from)).collect();
    let smoothed = to.at.smoothed - 0.5 * bend * (1.0 - share).powi(2);
    let at = Evaluation { smoothed, gradient: mix(&from.at.gradient, &to.at.gradient), ..to.at };
    Position { point: mix(&from.point, &to.point), at }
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
