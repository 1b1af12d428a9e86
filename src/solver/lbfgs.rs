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

/// Recent steps, the changes in the gradient that they caused, and the products of the two.
pub(super) struct History {
    pairs: VecDeque<(Vec<f32>, Vec<f32>, f64)>,
    capacity: usize,
}

impl History {
    pub(super) fn new(unknowns: usize) -> Self {
        Self {
            pairs: VecDeque::new(),
            capacity: ((1 << 22) / unknowns).clamp(6, crate::knob("HIST", 30.0) as usize),
        }
    }

    pub(super) fn clear(&mut self) {
        self.pairs.clear();
    }

    /// The two-loop recursion, around `precondition` scaled to fit the last step.
    pub(super) fn direction(&self, gradient: &[f64], precondition: impl Fn(&mut [f64])) -> Vec<f64> {
        let mut direction: Vec<f64> = gradient.iter().map(|slope| -slope).collect();
        let mut shares = Vec::with_capacity(self.pairs.len());
        for (step, change, product) in self.pairs.iter().rev() {
            shares.push(dot(step, &direction) / product);
            add_scaled(&mut direction, -shares[shares.len() - 1], change);
        }
        precondition(&mut direction);
        if let Some((_, change, product)) = self.pairs.back() {
            let mut implied: Vec<f64> = change.iter().map(|&change| change.into()).collect();
            precondition(&mut implied);
            let scale = (product / dot(change, &implied)).powf(crate::knob("GAMMA", 1.0));
            direction.iter_mut().for_each(|value| *value *= scale);
        }
        for ((step, change, product), share) in self.pairs.iter().zip(shares.iter().rev()) {
            let correction = share - dot(change, &direction) / product;
            add_scaled(&mut direction, correction, step);
        }
        direction
    }

    /// Searches along `direction` for a point where the objective is lower and has flattened, trying
    /// the full step first. It returns `None` if rounding hides any such point.
    pub(super) fn search(
        &mut self,
        from: &Position,
        direction: &[f64],
        mut evaluate: impl FnMut(&[f64]) -> Result<Evaluation>,
    ) -> Result<Option<Position>> {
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
            // Where values differ only by rounding, slopes decide (Hager and Zhang, 2005).
            let unclear = rise.abs() <= from.at.rounding;
            let lower =
                if unclear { slope <= -0.8 * start } else { slope <= 0.0 || rise <= 1e-4 * length * start };
            if lower && rise.is_finite() && (slope >= 0.9 * start || (trial == TRIALS && !unclear)) {
                let difference =
                    |new: &[f64], old: &[f64]| new.iter().zip(old).map(|(a, b)| (a - b) as f32).collect();
                if slope > start {
                    let pair = (difference(&point, &from.point), difference(&at.gradient, &from.at.gradient));
                    self.pairs.push_back((pair.0, pair.1, length * (slope - start)));
                    self.pairs.drain(..self.pairs.len().saturating_sub(self.capacity));
                }
                return Ok(Some(Position { point, at }));
            }
            if lower && rise.is_finite() {
                short = (length, slope);
            } else {
                long = Some((length, slope));
            }
            length = match long {
                None => length * (start / (start - slope).min(-f64::MIN_POSITIVE)).clamp(4.0, 30.0),
                Some((far, far_slope)) => {
                    // Where the slope would cross zero, or with one sharp bend, where the tangents meet.
                    let crossing = short.1 / (short.1 - far_slope);
                    let bend = (slope - rise / length) / (slope - start);
                    let share = if short.0 == 0.0 { crossing.min(bend) } else { crossing.max(0.2) };
                    short.0 + (far - short.0) * if share.is_finite() { share.clamp(1e-3, 0.8) } else { 1e-3 }
                }
            };
        }
        Ok(None)
    }
}
