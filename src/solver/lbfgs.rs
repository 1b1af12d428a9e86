//! Preconditioned L-BFGS steps (Nocedal and Wright, *Numerical Optimization*, chapter 7).

use std::collections::VecDeque;

use super::line::search;
use super::{Evaluation, Position, Precondition};
use crate::Result;
use crate::pages::zeros;
use crate::vector::{copied, dot, short_dot, sum_over, update, zipped};

/// A rehearsal ends once the gain left is this share of the gain made.
const REHEARSED: f64 = 0.05;
/// Rehearsed steps are many, and soon out of date.
const KEPT_FOR_REHEARSAL: usize = 8;

/// A step, and the change in the gradient that it caused.
struct Pair {
    step: Vec<f32>,
    change: Vec<f32>,
    /// The product of the two.
    bend: f64,
}

/// When to stop rehearsing: after `most` steps, or once the decrement is down to `enough`.
pub(super) struct Rehearsals {
    pub(super) most: usize,
    pub(super) enough: f64,
}

pub(crate) struct Descent {
    pairs: VecDeque<Pair>,
    capacity: usize,
    /// The lowest point of the last line, if the objective was a parabola along it. Its value and
    /// gradient are interpolated. Stepping on from there gives the exact line searches that make
    /// L-BFGS as fast as conjugate gradients, without their passes.
    lowest: Option<Position>,
}

impl Descent {
    /// It remembers up to `capacity` steps.
    pub(crate) fn new(capacity: usize) -> Self {
        Self { pairs: VecDeque::new(), capacity, lowest: None }
    }

    /// Corrects what it remembers for a penalty on the first `weights` unknowns that has risen by `rise`.
    pub(crate) fn change_penalty(&mut self, rise: f64, weights: usize) {
        for Pair { step, change, bend } in &mut self.pairs {
            update(&mut change[..weights], step, |change, step| change + rise as f32 * step);
            *bend = dot(step, change);
        }
        self.pairs.retain(|pair| pair.bend > 0.0);
    }

    /// Makes the next step start from the position given, because the objective has changed.
    pub(super) fn interrupt(&mut self) {
        self.lowest = None;
    }

    pub(super) fn forget(&mut self) {
        self.pairs.clear();
        self.interrupt();
    }

    /// The next step, and twice the gain that it promises.
    pub(super) fn direction(&self, here: &Position, precondition: &Precondition) -> (Vec<f32>, f64) {
        let from = self.lowest.as_ref().unwrap_or(here);
        let direction = self.solve(downhill(from), precondition);
        let decrement =
            2.0 * (here.at.smoothed - from.at.smoothed).max(0.0) - dot(&from.at.gradient, &direction);
        (direction, decrement)
    }

    /// Improves on `direction` by steps on a quadratic model, whose Hessian `bend`
    /// multiplies by. They are remembered like real ones.
    pub(super) fn rehearse(
        &mut self,
        here: &Position,
        mut direction: Vec<f32>,
        precondition: &Precondition,
        limits: Rehearsals,
        bend: impl Fn(&[f32]) -> Vec<f32>,
    ) -> Vec<f32> {
        let mut downhill = downhill(self.lowest.as_ref().unwrap_or(here));
        let (mut total, mut gained) = (zeros(direction.len()), 0.0);
        self.keep_last(KEPT_FOR_REHEARSAL);
        for _ in 0..limits.most {
            let change = bend(&direction);
            let (slope, bend) = (dot(&downhill, &direction), dot(&direction, &change));
            let length = (slope / bend) as f32;
            if !(bend > 0.0 && length.is_normal()) {
                break;
            }
            update(&mut total, &direction, |total, step| total + length * step);
            update(&mut downhill, &change, |slope, change| slope - length * change);
            gained += slope * slope / bend;
            self.remember(Pair { step: direction, change, bend });
            direction = self.solve(copied(&downhill), precondition);
            if dot(&downhill, &direction) < (REHEARSED * gained).max(limits.enough) {
                break;
            }
        }
        update(&mut total, &direction, |total, step| total + step);
        total
    }

    /// Multiplies by the inverse Hessian: the two-loop recursion, around `precondition` scaled to fit
    /// the last step.
    fn solve(&self, mut direction: Vec<f32>, precondition: &Precondition) -> Vec<f32> {
        // Each update waits for the next product, so that one sweep makes both.
        let (mut shares, mut waiting) = (Vec::with_capacity(self.pairs.len()), None);
        for pair in self.pairs.iter().rev() {
            let share = add_then_dot(&mut direction, waiting, Some(&pair.step)) / pair.bend;
            shares.push(share);
            waiting = Some((-share, &pair.change));
        }
        add_then_dot(&mut direction, waiting.take(), None);
        let scale = || {
            self.pairs.back().map_or(1.0, |pair| {
                let mut implied = copied(&pair.change);
                precondition(&mut implied);
                pair.bend / dot(&pair.change, &implied)
            })
        };
        // Waking a second thread pays only for long vectors.
        let (long, mut apply) = (direction.len() > 1 << 12, || precondition(&mut direction));
        let (_, scale) = if long { rayon::join(apply, scale) } else { (apply(), scale()) };
        direction.iter_mut().for_each(|value| *value *= scale as f32);
        for (pair, share) in self.pairs.iter().zip(shares.iter().rev()) {
            let correction = share - add_then_dot(&mut direction, waiting, Some(&pair.change)) / pair.bend;
            waiting = Some((correction, &pair.step));
        }
        add_then_dot(&mut direction, waiting, None);
        direction
    }

    /// Steps along `direction`; see [`search`].
    pub(super) fn step(
        &mut self,
        here: &Position,
        direction: &[f32],
        evaluate: impl FnMut(&mut [f64], f64) -> Result<Evaluation>,
    ) -> Result<Option<Position>> {
        let lowest = self.lowest.take();
        let from = lowest.as_ref().unwrap_or(here);
        let Some(found) = search(from, direction, lowest.is_none(), evaluate)? else { return Ok(None) };
        let change = zipped(&found.reached.at.gradient, &from.at.gradient, |new, old| (new - old) as f32);
        self.remember(Pair { step: found.step, change, bend: found.bend });
        self.lowest = found.lowest;
        Ok(Some(found.reached))
    }

    fn keep_last(&mut self, count: usize) {
        self.pairs.drain(..self.pairs.len().saturating_sub(count));
    }

    fn remember(&mut self, pair: Pair) {
        if pair.bend > 0.0 {
            self.keep_last(self.capacity - 1);
            self.pairs.push_back(pair);
        }
    }
}

fn downhill(from: &Position) -> Vec<f32> {
    zipped(&from.at.gradient, &from.at.gradient, |slope, _| -slope as f32)
}

/// Adds a multiple of one vector to `sum`, and returns its product with another.
fn add_then_dot(sum: &mut [f32], added: Option<(f64, &Vec<f32>)>, other: Option<&[f32]>) -> f64 {
    sum_over(
        sum,
        #[inline(always)]
        |place, sum| {
            if let Some((factor, added)) = added {
                sum.iter_mut()
                    .zip(&added[place.clone()])
                    .for_each(|(sum, added)| *sum += factor as f32 * added);
            }
            match other {
                Some(other) => short_dot(sum, &other[place]),
                None => 0.0,
            }
        },
    )
}
