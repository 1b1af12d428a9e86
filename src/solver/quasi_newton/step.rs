//! The change that takes the evaluator's `f32` weights to the solver's point.

use rayon::prelude::*;

use super::design::Design;
use crate::simd::vector::{bands, centre, short_dot};
use crate::simd::{math, vectorize};
use crate::system::pages::zeros;

pub(super) struct Step {
    /// The solver's weights [outputs, columns] that the evaluator has.
    applied: Vec<f64>,
    /// The next change in the evaluator's weights.
    pub(super) change: Vec<f32>,
    /// Each output's score at the centre of the columns.
    pub(super) at_centre: Vec<f64>,
    /// `‖W‖²`.
    pub(super) squared_length: f64,
}

impl Step {
    pub(super) fn new(design: &Design) -> Self {
        let (outputs, size) = (design.batch.outputs, design.weight_count());
        Self { applied: zeros(size), change: zeros(size), at_centre: vec![0.0; outputs], squared_length: 0.0 }
    }

    /// Notes that the evaluator has gone back to zero weights.
    pub(super) fn restart(&mut self) {
        self.applied.fill(0.0);
    }

    /// Sets `change` to lead to `weights`, and returns whether there is any. If the last output is implied,
    /// its change is taken off all.
    pub(super) fn aim(&mut self, weights: &[f64], design: &Design) -> bool {
        let (columns, applied, scale) = (design.columns(), &self.applied, &design.coordinates.scale);
        let implied = design.batch.implies_last().then(|| design.batch.outputs - 1);
        let each = bands(&mut self.change, columns).into_par_iter().map(|band| {
            let wanted = |output: usize| {
                let [to, from] = [weights, applied].map(|all| &all[output * columns..][band.columns.clone()]);
                to.iter().zip(from).map(|(to, from)| to - from)
            };
            let common: Vec<f64> =
                implied.map_or(vec![0.0; band.columns.len()], |last| wanted(last).collect());
            let mut is_moved = false;
            vectorize(
                #[inline(always)]
                || {
                    for (output, change) in band.rows.into_iter().enumerate() {
                        let factors = common.iter().zip(&scale[band.columns.start..]);
                        for ((change, wanted), (common, scale)) in
                            change.iter_mut().zip(wanted(output)).zip(factors)
                        {
                            *change = ((wanted - common) * scale) as f32;
                        }
                        is_moved |= math::any_nonzero(change);
                    }
                },
            );
            is_moved
        });
        each.reduce(|| false, |a, b| a | b)
    }

    /// Notes that the evaluator has taken the change. If it was `rounded`, `weights` move to where it led.
    pub(super) fn arrive(&mut self, weights: &mut [f64], design: &Design, rounded: bool) {
        let (columns, change, coordinates) = (design.columns(), &self.change, &design.coordinates);
        let compares_outputs = design.batch.loss.compares_outputs();
        let pairs = bands(weights, columns).into_par_iter().zip(bands(&mut self.applied, columns));
        let parts = pairs.map(|(mut band, applied)| {
            let (first, mut at_centre, mut squares) = (band.columns.start, Vec::new(), 0.0);
            vectorize(
                #[inline(always)]
                || {
                    for (output, (weights, applied)) in
                        band.rows.iter_mut().zip(&applied.rows).enumerate().filter(|_| rounded)
                    {
                        let changes =
                            change[output * columns + first..].iter().zip(&coordinates.unscale[first..]);
                        for ((weight, applied), (&change, unscale)) in
                            weights.iter_mut().zip(&**applied).zip(changes)
                        {
                            *weight = applied + f64::from(change) * unscale;
                        }
                    }
                    if rounded && compares_outputs {
                        centre(&mut band.rows);
                    }
                    for (weights, applied) in band.rows.iter().zip(applied.rows) {
                        applied.copy_from_slice(weights);
                        at_centre.push(short_dot(weights, &coordinates.scaled_centre[band.columns.clone()]));
                        squares += short_dot(weights, weights);
                    }
                },
            );
            (at_centre, squares)
        });
        let parts: Vec<_> = parts.collect();
        self.squared_length = parts.iter().map(|part| part.1).sum();
        for (output, at_centre) in self.at_centre.iter_mut().enumerate() {
            *at_centre = parts.iter().map(|part| part.0[output]).sum();
        }
    }
}
