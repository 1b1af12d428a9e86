//! Scores, loss and gradient, fused over each block of rows while it is in cache.
//!
//! The evaluator keeps every row's scores and slopes, and a pass applies only what changed: it adds
//! the scores of the *step* in the weights, and the gradient of the *change* in the slopes. Rounding
//! is then relative to the change, so coarse products lose nothing as the solver closes in; and a
//! row whose slopes stand still, as most do under a hinge, is skipped in the gradient.

use std::borrow::Cow;
use std::sync::Arc;

use rayon::prelude::*;

use super::sweep::{Share, Step, Sweep};
use super::{Batch, Evaluator, Pass, Request};
use crate::Result;
use crate::matrix::{Multiplier, split_evenly};
use crate::simd::vector::{bands, centre, copied};
use crate::simd::{Precision, vectorize};
use crate::system::pages::zeros;

pub(crate) struct Fused {
    batch: Arc<Batch>,
    row_weights: Option<Arc<[f32]>>,
    /// The bias behind `scores`.
    bias: Vec<f64>,
    /// For each segment, what the next pass adds to the weights.
    steps: Vec<Step>,
    shares: Vec<Share>,
    scores: Vec<f32>,
    multipliers: Vec<f32>,
}

impl Fused {
    pub(crate) fn new(batch: Arc<Batch>) -> Self {
        let (rows, loss) = (batch.features.rows(), &batch.loss);
        Self {
            row_weights: None,
            bias: vec![0.0; batch.outputs],
            steps: Vec::new(),
            shares: shares(&batch),
            scores: zeros(rows * loss.width()),
            multipliers: zeros(loss.duals_before(rows)),
            batch,
        }
    }
}

/// Deals the rows out to threads, in order.
fn shares(batch: &Batch) -> Vec<Share> {
    let (loss, mut shares) = (&batch.loss, Vec::new());
    let work = 100 * loss.width() + batch.features.row_work(loss.width());
    for (index, segment) in batch.segments.iter().enumerate() {
        // Many segments share the cores as they are.
        let is_split = batch.segments.len() < 4 * rayon::current_num_threads();
        for rows in split_evenly(segment.rows.clone(), usize::from(is_split) * work) {
            shares.push(Share::new(batch, index, loss.boundary(rows.start)..loss.boundary(rows.end)));
        }
    }
    shares
}

impl Evaluator for Fused {
    fn weigh(&mut self, row_weights: Option<Arc<[f32]>>) -> Result<()> {
        self.row_weights = row_weights;
        Ok(())
    }

    fn prepare(&mut self, step: &mut [f32], precision: Precision) {
        let (batch, columns) = (&*self.batch, self.batch.features.columns());
        let ready = |weights: &mut [f32]| Step {
            multiplier: Multiplier::new(&batch.features, weights, precision),
            weights: batch.features.quantisation_error().map(|_| copied(weights)),
        };
        if batch.segments.len() == 1 {
            self.steps = vec![ready(&mut step[..batch.products() * columns])];
            return;
        }
        // An output is rounded alike in every segment that has it.
        let mut picked: Vec<_> = batch.segments.iter().map(|segment| segment.pick(step, columns)).collect();
        self.steps = picked.par_iter_mut().map(|weights| ready(weights)).collect();
        for (segment, weights) in batch.segments.iter().zip(picked) {
            for (output, used) in segment.outputs.iter().zip(weights.chunks_exact(columns)) {
                step[output * columns..][..columns].copy_from_slice(used);
            }
        }
    }

    fn pass(&mut self, request: Request) -> Result<Pass> {
        let (batch, steps) = (&*self.batch, std::mem::take(&mut self.steps));
        let bias_step: Vec<f32> =
            request.bias.iter().zip(&self.bias).map(|(new, old)| (new - old) as f32).collect();
        self.bias.iter_mut().zip(&bias_step).for_each(|(bias, &step)| *bias += f64::from(step));

        let (mut scores, mut multipliers) = (&mut self.scores[..], &mut self.multipliers[..]);
        let sweeps = self.shares.iter_mut().filter_map(|share| {
            Some(Sweep {
                batch,
                request,
                row_weights: self.row_weights.as_deref(),
                step: steps.get(share.segment),
                bias_step: batch.segments[share.segment].pick(&bias_step, 1),
                scores: scores.split_off_mut(..batch.loss.scores_of(&share.rows).len())?,
                multipliers: multipliers.split_off_mut(..batch.loss.duals_of(&share.rows).len())?,
                share,
            })
        });
        let parts: Vec<Pass> = sweeps.collect::<Vec<_>>().into_par_iter().map(Sweep::run).collect();
        let mut pass = Pass::zeros(batch.outputs);
        for (share, part) in self.shares.iter().zip(parts) {
            pass.add(&batch.segments[share.segment], &part);
        }
        Ok(pass)
    }

    fn gradient(&self, gradient: &mut [f64]) -> Vec<f64> {
        let (batch, mut totals) = (&*self.batch, vec![0.0; self.batch.outputs]);
        let (is_implied, compares) = (batch.implies_last(), batch.loss.compares_outputs());
        bands(gradient, batch.features.columns()).into_par_iter().for_each(|mut band| {
            vectorize(
                #[inline(always)]
                || {
                    for share in &self.shares {
                        let outputs = &batch.segments[share.segment].outputs[..batch.products()];
                        for (own, &output) in outputs.iter().enumerate() {
                            share.gradient.add_to(own, band.columns.start, band.rows[output]);
                        }
                    }
                    if let Some((last, others)) = band.rows.split_last_mut().filter(|_| is_implied) {
                        for other in others {
                            last.iter_mut().zip(&**other).for_each(|(last, other)| *last -= other);
                        }
                    } else if compares {
                        centre(&mut band.rows);
                    }
                },
            );
        });
        for share in &self.shares {
            let outputs = batch.segments[share.segment].outputs.iter();
            outputs.zip(&share.gradient.totals).for_each(|(&output, total)| totals[output] += total);
        }
        if is_implied {
            totals[batch.outputs - 1] = -totals.iter().sum::<f64>();
        } else if compares {
            centre(&mut totals.chunks_mut(1).collect::<Vec<_>>());
        }
        totals
    }

    fn restart(&mut self) {
        self.shares.clear();
        self.shares = shares(&self.batch);
        self.steps.clear();
        self.bias.fill(0.0);
        self.scores.fill(0.0);
    }

    fn state(&self) -> Result<[Cow<'_, [f32]>; 2]> {
        Ok([Cow::from(&self.scores), Cow::from(&self.multipliers)])
    }

    fn project(&self, rows: &[usize], vectors: &mut [f32], precision: Precision) -> Result<Vec<f32>> {
        Ok(self.batch.features.select(rows).times(vectors, precision))
    }

    fn combine(
        &self,
        rows: &[usize],
        coefficients: &[f32],
        count: usize,
        precision: Precision,
    ) -> Result<(Vec<f64>, Vec<f64>)> {
        Ok(self.batch.features.select(rows).combine(coefficients, count, precision))
    }
}
