//! Preconditioned L-BFGS steps (Nocedal and Wright, *Numerical Optimization*, chapter 7).

use std::collections::VecDeque;

use super::Evaluation;
use super::vector::{add_scaled, dot};
use crate::Result;

/// Trial points in one line search before it gives up.
const TRIALS: usize = 16;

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
        let capacity = ((1 << 22) / unknowns).clamp(6, crate::knob("HIST", 30.0) as usize);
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
    pub(super) fn direction(&self, here: &Position, precondition: impl Fn(&mut [f64])) -> (Vec<f64>, f64) {
        let from = self.lowest.as_ref().unwrap_or(here);
        let mut direction: Vec<f64> = from.at.gradient.iter().map(|slope| -slope).collect();
        let mut shares = Vec::with_capacity(self.pairs.len());
        for (step, change, product) in self.pairs.iter().rev() {
            shares.push(dot(step, &direction) / product);
            add_scaled(&mut direction, -shares[shares.len() - 1], change);
        }
        precondition(&mut direction);
        if let Some((_, change, product)) = self.pairs.back() {
            let mut implied: Vec<f64> = change.iter().map(|&change| change.into()).collect();
            precondition(&mut implied);
            let scale = crate::knob("BOOST", 1.3) * product / dot(change, &implied);
            direction.iter_mut().for_each(|value| *value *= scale);
        }
        for ((step, change, product), share) in self.pairs.iter().zip(shares.iter().rev()) {
            let correction = share - dot(change, &direction) / product;
            add_scaled(&mut direction, correction, step);
        }
        let decrement = 2.0 * (here.at.smoothed - from.at.smoothed).max(0.0) - dot(&from.at.gradient, &direction);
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
        // Steps with the slope there: the longest that is too short, and the shortest that is too long.
        let (mut short, mut long) = ((0.0, start), None);
        let mut length = 1.0;
        for trial in 1..=TRIALS {
            let mut point = from.point.clone();
            add_scaled(&mut point, length, direction);
            let at = evaluate(&point)?;
            let (rise, slope) = (at.smoothed - from.at.smoothed, dot(&at.gradient, direction));
            let reached = Position { point, at };

            let (share, bend) = (start / (start - slope), length * (slope - start));
            let misfit = (rise - 0.5 * length * (start + slope)).abs();
            if (0.25..=3.0).contains(&share) && misfit <= crate::knob("FIT", 0.02) * bend + 0.1 * from.at.rounding {
                self.remember(from, &reached, bend);
                self.lowest = Some(interpolate(from, &reached, share, bend));
                return Ok(Some(reached));
            }
            // Where values differ only by rounding, slopes decide (Hager and Zhang, 2005).
            let unclear = rise.abs() <= from.at.rounding;
            let lower = rise.is_finite() && if unclear { slope <= -0.8 * start } else { slope <= 0.0 || rise <= 1e-4 * length * start };
            if lower && (slope >= 0.9 * start || (trial == TRIALS && !unclear)) {
                self.remember(from, &reached, bend);
                return Ok(Some(reached));
            }
            // An interpolated start is not exact enough for a close search.
            if lowest.is_some() && trial == 2 && rise.is_finite() {
                return Ok(Some(reached));
            }
            if lower {
                short = (length, slope);
            } else {
                long = Some((length, slope));
            }
            length = match long {
                None => length * if share > 0.0 { share.clamp(4.0, 30.0) } else { 30.0 },
                Some((far, far_slope)) => {
                    // Where the slope would cross zero, or with one sharp bend, where the tangents meet.
                    let crossing = short.1 / (short.1 - far_slope);
                    let corner = (slope - rise / length) / (slope - start);
                    let share = if short.0 == 0.0 { crossing.min(corner) } else { crossing.max(0.2) };
                    short.0 + (far - short.0) * if share.is_finite() { share.clamp(1e-3, 0.8) } else { 1e-3 }
                }
            };
        }
        Ok(None)
    }

    fn remember(&mut self, from: &Position, to: &Position, bend: f64) {
        let difference = |new: &[f64], old: &[f64]| new.iter().zip(old).map(|(new, old)| (new - old) as f32).collect();
        if bend > 0.0 {
            self.pairs.push_back((difference(&to.point, &from.point), difference(&to.at.gradient, &from.at.gradient), bend));
            self.pairs.drain(..self.pairs.len().saturating_sub(self.capacity));
        }
    }
}

/// The lowest point of a parabola, which lies `share` of the way from one position to the other.
fn interpolate(from: &Position, to: &Position, share: f64, bend: f64) -> Position {
    let mix = |from: &[f64], to: &[f64]| from.iter().zip(to).map(|(from, to)| from + share * (to - from)).collect();
    let smoothed = to.at.smoothed - 0.5 * bend * (1.0 - share).powi(2);
    let at = Evaluation { smoothed, gradient: mix(&from.at.gradient, &to.at.gradient), ..to.at };
    Position { point: mix(&from.point, &to.point), at }
}
