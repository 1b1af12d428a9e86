//! What one thread does in a pass of the SIMD evaluator.

use std::ops::Range;

use super::{Batch, Pass, Request};
use crate::loss::{Block, Terms, Wants};
use crate::matrix::{Accumulator, Fetch, Multiplier};
use crate::simd::vector::{ColumnSums, short_dot};
use crate::simd::{Precision, math, vectorize};
use crate::system::pages::zeros;

/// Consecutive rows of one segment, and their part of the gradient.
pub(super) struct Share {
    pub(super) segment: usize,
    pub(super) rows: Range<usize>,
    pub(super) gradient: Accumulator,
    /// The weighted slopes behind it, [rows, products].
    slopes: Vec<f32>,
    /// A quantised copy's scores and its gradient are wrong in different ways. Adding this to the loss makes
    /// it the function whose gradient we hold, which line searches rely on.
    mismatch: f64,
}

impl Share {
    pub(super) fn new(batch: &Batch, segment: usize, rows: Range<usize>) -> Self {
        let gradient = Accumulator::new(&batch.features, batch.products());
        Self { segment, gradient, slopes: zeros(rows.len() * batch.products()), rows, mismatch: 0.0 }
    }
}

/// A change in one segment's weights.
pub(super) struct Step {
    pub(super) multiplier: Multiplier,
    /// [products, columns], if the features have a quantised copy.
    pub(super) weights: Option<Vec<f32>>,
}

pub(super) struct Sweep<'a> {
    pub(super) batch: &'a Batch,
    pub(super) request: Request<'a>,
    pub(super) row_weights: Option<&'a [f32]>,
    pub(super) step: Option<&'a Step>,
    pub(super) bias_step: Vec<f32>,
    pub(super) share: &'a mut Share,
    /// The share's scores and multipliers.
    pub(super) scores: &'a mut [f32],
    pub(super) multipliers: &'a mut [f32],
}

impl Sweep<'_> {
    /// The bias gradient in the result is for the segment's outputs.
    pub(super) fn run(mut self) -> Pass {
        let (features, loss) = (&self.batch.features, &*self.batch.loss);
        let (width, products) = (loss.width(), self.batch.products());
        let size = features.block_rows(width, self.request.gradient.unwrap_or(Precision::Full));
        let (mut pass, mut terms, mut slope_sums) =
            (Pass::zeros(0), Terms::default(), ColumnSums::new(width));
        let mut narrow = vec![0.0; size.min(self.share.rows.len()) * products];
        self.bias_step = self.bias_step.repeat(narrow.len() / products);
        if let Some(weights) =
            self.step.and_then(|step| step.weights.as_ref()).filter(|_| self.request.reads_quantised)
        {
            self.share.mismatch += vectorize(
                #[inline(always)]
                || short_dot(&self.share.gradient.settled, weights),
            );
        }

        let (first, first_dual) = (self.share.rows.start, loss.duals_before(self.share.rows.start));
        for rows in loss.blocks(self.share.rows.clone(), size) {
            // A ranking group can be longer than a block of features.
            let pieces = || rows.clone().step_by(size).map(|first| first..rows.end.min(first + size));
            pieces().for_each(|rows| self.score(rows.clone(), &mut narrow[..rows.len() * products]));

            let scores = &self.scores[(rows.start - first) * width..][..rows.len() * width];
            let duals = loss.duals_of(&rows);
            let multipliers = &mut self.multipliers[duals.start - first_dual..][..duals.len()];
            let sharpness = self.request.mu.recip() as f32;
            terms.fill(
                loss,
                &Block { rows: rows.clone(), scores, multipliers, sharpness, wants: Wants::Bounds },
            );
            if self.request.gradient.is_none() {
                multipliers.copy_from_slice(&terms.duals);
            }
            let weights = self.row_weights.map(|weights| &weights[rows.clone()]);
            vectorize(
                #[inline(always)]
                || {
                    add_up(&mut terms, weights, &mut pass);
                    slope_sums.add(&terms.slopes);
                },
            );
            if let Some(precision) = self.request.gradient {
                for (rows, slopes) in pieces().zip(terms.slopes.chunks_mut(size * width)) {
                    self.add_gradient(rows.clone(), slopes, &mut narrow[..rows.len() * products], precision);
                }
            }
        }
        if self.request.gradient.is_some() {
            self.share.gradient.settle(features);
        }
        pass.value += self.share.mismatch;
        pass.minorant += self.share.mismatch;
        Pass { bias_gradient: slope_sums.take(), ..pass }
    }

    /// Applies the step to the scores of some rows. `narrow` has room for their products.
    fn score(&mut self, rows: Range<usize>, narrow: &mut [f32]) {
        let (width, place) = (self.batch.loss.width(), rows.start - self.share.rows.start);
        let (products, scores) =
            (self.batch.products(), &mut self.scores[place * width..][..rows.len() * width]);
        scores.iter_mut().zip(&self.bias_step).for_each(|(score, step)| *score += step);
        let Some(step) = self.step else { return };
        narrow.fill(0.0);
        let fetch = if self.request.gradient.is_some() { Fetch::FirstHalf } else { Fetch::All };
        step.multiplier.add_scores(&self.batch.features, rows, narrow, fetch);
        vectorize(
            #[inline(always)]
            || {
                if self.request.reads_quantised {
                    self.share.mismatch -=
                        short_dot(narrow, &self.share.slopes[place * products..][..narrow.len()]);
                }
                beside(scores, narrow, products, |score, product| score + product, true);
            },
        );
    }

    /// Adds the change in some rows' `slopes` to the gradient. `narrow` is as in `score`.
    fn add_gradient(
        &mut self,
        rows: Range<usize>,
        slopes: &mut [f32],
        narrow: &mut [f32],
        precision: Precision,
    ) {
        let products = self.batch.products();
        let kept = &mut self.share.slopes[(rows.start - self.share.rows.start) * products..][..narrow.len()];
        vectorize(
            #[inline(always)]
            || {
                narrow.copy_from_slice(kept);
                beside(slopes, narrow, products, |new, old| new - old, false);
                self.share.gradient.add(&self.batch.features, rows, narrow, precision);
                kept.iter_mut().zip(narrow).for_each(|(kept, change)| *kept += *change);
            },
        );
    }
}

/// Joins each number of `narrow` [rows, width] with its partner in `wide`, which may have one more
/// column, and puts the result in one of the two.
#[inline(always)]
fn beside(
    wide: &mut [f32],
    narrow: &mut [f32],
    width: usize,
    join: impl Fn(f32, f32) -> f32,
    into_wide: bool,
) {
    let each = |wide: &mut f32, narrow: &mut f32| {
        let joined = join(*wide, *narrow);
        *(if into_wide { wide } else { narrow }) = joined;
    };
    if wide.len() == narrow.len() {
        wide.iter_mut().zip(narrow).for_each(|(wide, narrow)| each(wide, narrow));
    } else if width == 1 {
        wide.as_chunks_mut::<2>().0.iter_mut().zip(narrow).for_each(|([wide, _], narrow)| each(wide, narrow));
    } else {
        for (wide, narrow) in wide.chunks_exact_mut(width + 1).zip(narrow.chunks_exact_mut(width)) {
            wide.iter_mut().zip(narrow).for_each(|(wide, narrow)| each(wide, narrow));
        }
    }
}

/// Weights a block's terms, and adds them to the totals.
#[inline(always)]
fn add_up(terms: &mut Terms, weights: Option<&[f32]>, pass: &mut Pass) {
    if let Some(weights) = weights {
        let width = terms.slopes.len() / weights.len();
        for (row, &weight) in weights.iter().enumerate().filter(|pair| *pair.1 != 1.0) {
            let each = [&mut terms.value[row], &mut terms.minorant[row], &mut terms.distance[row]];
            each.into_iter().for_each(|term| *term *= weight);
            terms.slopes[row * width..][..width].iter_mut().for_each(|slope| *slope *= weight);
        }
    }
    let value = math::sum_f64(&terms.value);
    pass.value += value;
    if terms.duals.is_empty() {
        pass.minorant += value;
    } else {
        pass.minorant += math::sum_f64(&terms.minorant);
        pass.distance += math::sum_f64(&terms.distance);
    }
}
