//! Preconditioned L-BFGS steps (Nocedal and Wright, *Numerical Optimization*, chapter 7).

use std::collections::VecDeque;

use super::line::search;
use super::{Evaluation, Parts, Position, Precondition};
use crate::Result;
use crate::simd::vector::{copied, dot, update, zipped};
use crate::system::pages::zeros;

/// A rehearsal ends once the gain left is this share of the gain made.
const REHEARSED: f64 = 0.05;
/// Rehearsed steps are many, and soon out of date.
const KEPT_FOR_REHEARSAL: usize = 8;

/// A step, and the change in the gradient that it caused.
struct Pair {
    step: Vec<f32>,
    change: Vec<f32>,
    /// The product of the two in each part. A part that did not bend upward has nothing to learn here.
    bends: Vec<f64>,
}

impl Pair {
    fn new(step: Vec<f32>, change: Vec<f32>, parts: Parts) -> Self {
        Self { bends: parts.dots(&step, &change), step, change }
    }

    fn is_useful(&self) -> bool {
        self.bends.iter().any(|&bend| bend > 0.0)
    }

    fn over_bends(&self, values: Vec<f64>) -> Vec<f64> {
        values
            .into_iter()
            .zip(&self.bends)
            .map(|(value, &bend)| if bend > 0.0 { value / bend } else { 0.0 })
            .collect()
    }
}

/// When to stop rehearsing: after `most` steps, or once the decrement is down to `enough`.
pub(super) struct Rehearsals {
    pub(super) most: usize,
    pub(super) enough: f64,
}

pub(crate) struct Descent {
    pairs: VecDeque<Pair>,
    capacity: usize,
    parts: Parts,
    /// The lowest point of the last line, if the objective was a parabola along it. Its value and
    /// gradient are interpolated. Stepping on from there gives the exact line searches that make
    /// L-BFGS as fast as conjugate gradients, without their passes.
    lowest: Option<Position>,
}

impl Descent {
    /// It remembers up to `capacity` steps.
    pub(crate) fn new(capacity: usize, parts: Parts) -> Self {
        Self { pairs: VecDeque::new(), capacity, parts, lowest: None }
    }

    /// Corrects what it remembers for a penalty on the first `weights` unknowns that has risen by `rise`.
    pub(crate) fn change_penalty(&mut self, rise: f64, weights: usize) {
        for Pair { step, change, bends } in &mut self.pairs {
            update(&mut change[..weights], step, |change, step| change + rise as f32 * step);
            *bends = self.parts.dots(step, change);
        }
        self.pairs.retain(Pair::is_useful);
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
            let slopes = self.parts.dots(&downhill, &direction);
            let pair = Pair::new(direction, change, self.parts);
            let lengths = pair.over_bends(slopes.clone());
            if !(pair.is_useful() && lengths.iter().all(|&length| (length as f32).is_finite())) {
                direction = pair.step;
                break;
            }
            gained += dot(&slopes, &lengths);
            self.parts.add_then_dots(&mut downhill, Some((negated(&lengths), &pair.change)), None);
            self.parts.add_then_dots(&mut total, Some((lengths, &pair.step)), None);
            self.remember(pair);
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
        let (parts, mut shares, mut waiting) = (self.parts, Vec::with_capacity(self.pairs.len()), None);
        for pair in self.pairs.iter().rev() {
            let share = pair.over_bends(parts.add_then_dots(&mut direction, waiting, Some(&pair.step)));
            waiting = Some((negated(&share), &pair.change));
            shares.push(share);
        }
        parts.add_then_dots(&mut direction, waiting.take(), None);
        let scales = || {
            let pair = self.pairs.back()?;
            let mut implied = copied(&pair.change);
            precondition(&mut implied);
            let inverses = pair.over_bends(parts.dots(&pair.change, &implied)).into_iter();
            Some(
                inverses.map(|inverse| if inverse > 0.0 { inverse.recip() } else { 1.0 }).collect::<Vec<_>>(),
            )
        };
        // Waking a second thread pays only for long vectors.
        let (long, mut apply) = (direction.len() > 1 << 12, || precondition(&mut direction));
        let (_, scales) = if long { rayon::join(apply, scales) } else { (apply(), scales()) };
        if let Some(scales) = scales {
            parts.scale(&mut direction, &scales);
        }
        for (pair, mut share) in self.pairs.iter().zip(shares.into_iter().rev()) {
            let done = pair.over_bends(parts.add_then_dots(&mut direction, waiting, Some(&pair.change)));
            share.iter_mut().zip(done).for_each(|(share, done)| *share -= done);
            waiting = Some((share, &pair.step));
        }
        parts.add_then_dots(&mut direction, waiting, None);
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
        self.remember(Pair::new(found.step, change, self.parts));
        self.lowest = found.lowest;
        Ok(Some(found.reached))
    }

    fn keep_last(&mut self, count: usize) {
        self.pairs.drain(..self.pairs.len().saturating_sub(count));
    }

    fn remember(&mut self, pair: Pair) {
        if pair.is_useful() {
            self.keep_last(self.capacity - 1);
            self.pairs.push_back(pair);
        }
    }
}

fn downhill(from: &Position) -> Vec<f32> {
    zipped(&from.at.gradient, &from.at.gradient, |slope, _| -slope as f32)
}

fn negated(values: &[f64]) -> Vec<f64> {
    values.iter().map(|value| -value).collect()
}
