//! Preconditioned L-BFGS steps (Nocedal and Wright, *Numerical Optimization*, chapter 7).

use std::collections::VecDeque;

use super::line_search::search;
use super::{Parts, Position, preconditioner::Preconditioner};
use crate::Result;
use crate::simd::vector::{copied, dot, update, zipped};
use crate::system::pages::zeros;

/// A quadratic model is minimised until the gain left is this share of the gain made.
const FORCING: f64 = 0.05;
/// Steps on a model are many, and soon out of date, so only this many are kept for the next.
const KEPT_FOR_MODEL: usize = 8;

/// A step, and the change in the gradient that it caused.
struct Pair {
    step: Vec<f32>,
    change: Vec<f32>,
    /// The product of the two in each part. A part in which it is not positive has nothing to learn here.
    curvatures: Vec<f64>,
}

impl Pair {
    fn new(step: Vec<f32>, change: Vec<f32>, parts: Parts) -> Self {
        Self { curvatures: parts.dots(&step, &change), step, change }
    }

    fn is_useful(&self) -> bool {
        self.curvatures.iter().any(|&curvature| curvature > 0.0)
    }

    fn over_curvatures(&self, values: Vec<f64>) -> Vec<f64> {
        values
            .into_iter()
            .zip(&self.curvatures)
            .map(|(value, &curvature)| if curvature > 0.0 { value / curvature } else { 0.0 })
            .collect()
    }
}

pub(super) struct Lbfgs {
    pairs: VecDeque<Pair>,
    capacity: usize,
    parts: Parts,
    /// The lowest point of the last line, if the objective was a parabola along it. Its value and
    /// gradient are interpolated. Stepping on from there gives the exact line searches that make
    /// L-BFGS as fast as conjugate gradients, without their passes.
    lowest: Option<Position>,
}

impl Lbfgs {
    /// It remembers up to `capacity` steps.
    pub(super) fn new(capacity: usize, parts: Parts) -> Self {
        Self { pairs: VecDeque::new(), capacity, parts, lowest: None }
    }

    /// Corrects what it remembers for a penalty on the first `weights` unknowns that has risen by `rise`.
    pub(super) fn change_penalty(&mut self, rise: f64, weights: usize) {
        for Pair { step, change, curvatures } in &mut self.pairs {
            update(&mut change[..weights], step, |change, step| change + rise as f32 * step);
            *curvatures = self.parts.dots(step, change);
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
    pub(super) fn direction(&self, here: &Position, preconditioner: &Preconditioner) -> (Vec<f32>, f64) {
        let from = self.lowest.as_ref().unwrap_or(here);
        let direction = self.solve(downhill(from), preconditioner);
        let decrement = 2.0 * (here.smoothed - from.smoothed).max(0.0) - dot(&from.gradient, &direction);
        (direction, decrement)
    }

    /// Improves on `direction` by steps on a quadratic model, until its decrement is down to `enough`.
    /// They are remembered like real ones.
    pub(super) fn minimise_model(
        &mut self,
        here: &Position,
        mut direction: Vec<f32>,
        preconditioner: &Preconditioner,
        most_products: usize,
        enough: f64,
        hessian_times: impl Fn(&[f32]) -> Vec<f32>,
    ) -> Vec<f32> {
        let mut downhill = downhill(self.lowest.as_ref().unwrap_or(here));
        let (mut total, mut gained) = (zeros(direction.len()), 0.0);
        self.keep_last(KEPT_FOR_MODEL);
        for _ in 0..most_products {
            let change = hessian_times(&direction);
            let slopes = self.parts.dots(&downhill, &direction);
            let pair = Pair::new(direction, change, self.parts);
            let lengths = pair.over_curvatures(slopes.clone());
            if !(pair.is_useful() && lengths.iter().all(|&length| (length as f32).is_finite())) {
                direction = pair.step;
                break;
            }
            gained += dot(&slopes, &lengths);
            self.parts.add_then_dots(&mut downhill, Some((negated(&lengths), &pair.change)), None);
            self.parts.add_then_dots(&mut total, Some((lengths, &pair.step)), None);
            self.remember(pair);
            direction = self.solve(copied(&downhill), preconditioner);
            if dot(&downhill, &direction) < (FORCING * gained).max(enough) {
                break;
            }
        }
        update(&mut total, &direction, |total, step| total + step);
        total
    }

    /// Multiplies by the inverse Hessian: the two-loop recursion, around the preconditioner scaled to fit
    /// the last step.
    fn solve(&self, mut direction: Vec<f32>, preconditioner: &Preconditioner) -> Vec<f32> {
        // Each update waits for the next product, so that one sweep makes both.
        let (parts, mut shares, mut waiting) = (self.parts, Vec::with_capacity(self.pairs.len()), None);
        for pair in self.pairs.iter().rev() {
            let share = pair.over_curvatures(parts.add_then_dots(&mut direction, waiting, Some(&pair.step)));
            waiting = Some((negated(&share), &pair.change));
            shares.push(share);
        }
        parts.add_then_dots(&mut direction, waiting.take(), None);
        let scales = || {
            let pair = self.pairs.back()?;
            let mut implied = copied(&pair.change);
            preconditioner.apply(&mut implied);
            let inverses = pair.over_curvatures(parts.dots(&pair.change, &implied)).into_iter();
            Some(
                inverses.map(|inverse| if inverse > 0.0 { inverse.recip() } else { 1.0 }).collect::<Vec<_>>(),
            )
        };
        // Waking a second thread pays only for long vectors.
        let (long, mut apply) = (direction.len() > 1 << 12, || preconditioner.apply(&mut direction));
        let (_, scales) = if long { rayon::join(apply, scales) } else { (apply(), scales()) };
        if let Some(scales) = scales {
            parts.scale(&mut direction, &scales);
        }
        for (pair, mut share) in self.pairs.iter().zip(shares.into_iter().rev()) {
            let done = pair.over_curvatures(parts.add_then_dots(&mut direction, waiting, Some(&pair.change)));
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
        evaluate: impl FnMut(Vec<f64>, bool) -> Result<Position>,
    ) -> Result<Option<Position>> {
        let lowest = self.lowest.take();
        let from = lowest.as_ref().unwrap_or(here);
        let Some(found) = search(from, direction, lowest.is_none(), evaluate)? else { return Ok(None) };
        let change = zipped(&found.reached.gradient, &from.gradient, |new, old| (new - old) as f32);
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
    zipped(&from.gradient, &from.gradient, |slope, _| -slope as f32)
}

fn negated(values: &[f64]) -> Vec<f64> {
    values.iter().map(|value| -value).collect()
}
