//! The duality gap's sums over the rows that need no features: losses, conjugates, `⟨α, s⟩` and `r`.

use std::ops::Range;

use super::Datafit;
use super::model::{Model, largest_size};
use crate::loss::exact::rounding;
use crate::simd::math::reduce;
use crate::simd::vector::short_dot;
use crate::simd::vectorize;

/// Sums over rows, before the division by `N`. A `size` is the sum of the sizes of the terms.
#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct Totals {
    pub(super) rows: f64,
    pub(super) terms: f64,
    pub(super) tasks: f64,
    /// `L(s)` as computed, and at least its true value.
    pub(super) value: f64,
    pub(super) loss: f64,
    pub(super) loss_size: f64,
    /// At least `L*(a)`.
    pub(super) conjugate: f64,
    pub(super) conjugate_size: f64,
    /// `⟨α, s⟩`, and what the errors in `s` could make of it.
    pub(super) line: f64,
    pub(super) line_size: f64,
    pub(super) line_error: f64,
    pub(super) slope_size: f64,
    pub(super) slope_error: f64,
    /// At least `max |s|`: maxima are added up, like everything else.
    pub(super) largest_score: f64,
}

impl Totals {
    pub(super) fn numbers(&mut self) -> &mut [f64] {
        bytemuck::cast_slice_mut(std::slice::from_mut(self))
    }

    #[inline(always)]
    fn add_line(&mut self, slopes: &[f64], scores: &[f64], errors: &[f64]) {
        let sizes = |values: &[f64]| values.iter().map(|value| value.abs()).collect::<Vec<_>>();
        let (slope_sizes, score_sizes) = (sizes(slopes), sizes(scores));
        self.line += short_dot(slopes, scores);
        self.line_size += short_dot(&slope_sizes, &score_sizes);
        self.line_error += short_dot(&slope_sizes, errors);
        // Numbers that are not negative are in the order of their bits.
        let bits = score_sizes.iter().zip(errors).map(|(size, error)| (size + error).to_bits());
        self.largest_score = f64::from_bits(bits.fold(self.largest_score.to_bits(), u64::max));
    }
}

/// Consecutive rows on their way through the products with the features.
pub(super) struct RowBlock {
    pub(super) rows: Range<usize>,
    /// [rows, width], and each row's `‖α_i‖₁`.
    pub(super) slopes: Vec<f64>,
    pub(super) slope_sizes: Vec<f64>,
    /// They start as the bias and its largest size. The products are added: `W x_i`, and `Σ_j |x_ij| max_c |W_cj|`.
    pub(super) scores: Vec<f64>,
    pub(super) score_sizes: Vec<f64>,
}

/// The totals and `r` of consecutive `blocks` of rows, whose outputs have this `bias`. `multiply` makes each
/// block's products. The scores are written to `kept`.
pub(super) fn add_up(
    datafit: &Datafit,
    bias: &[f64],
    model: &Model,
    blocks: Vec<Range<usize>>,
    duals: &[f64],
    kept: &mut [f32],
    mut multiply: impl FnMut(&mut RowBlock),
) -> (Totals, Vec<f64>) {
    let (exact, width, columns) = (datafit.loss.exact(), bias.len(), model.centre.len());
    let (first, largest_bias) = (blocks.first().map_or(0, |block| block.start), largest_size(bias));
    let mut imbalance = vec![CompensatedSum::default(); width];
    let terms = kept.len() as f64;
    let mut totals = Totals { rows: terms / width as f64, terms, tasks: 1.0, ..Totals::default() };
    for block in blocks {
        let (duals, own) = (&duals[exact.duals_of(&block)], datafit.rows(block.clone()));
        let mut slopes = vec![0.0; block.len() * width];
        totals.slope_error += exact.slopes(&own, duals, &mut slopes);
        let slope_sizes =
            slopes.chunks_exact(width).map(|row| reduce(row, 0.0, f64::abs, |a, b| a + b)).collect();
        let (scores, score_sizes) = (bias.repeat(block.len()), vec![largest_bias; block.len()]);
        let mut products = RowBlock { rows: block.clone(), slopes, slope_sizes, scores, score_sizes };
        multiply(&mut products);
        let RowBlock { slopes, slope_sizes, scores, score_sizes, .. } = products;
        let mut errors: Vec<f64> =
            score_sizes.iter().map(|size| rounding(columns + 3) * size + model.bias_error).collect();
        if width > 1 {
            let by_row = std::mem::replace(&mut errors, vec![0.0; scores.len()]);
            errors.chunks_exact_mut(width).zip(by_row).for_each(|(row, error)| row.fill(error));
        }

        let [value, bound] = exact.value_and_bound(&own, &scores, &errors);
        let conjugate = exact.conjugate_at_most(&own, duals);
        totals.value += value;
        totals.loss += bound;
        totals.loss_size += bound;
        totals.conjugate += conjugate;
        totals.conjugate_size += conjugate.abs();
        totals.slope_size += slope_sizes.iter().sum::<f64>();
        vectorize(
            #[inline(always)]
            || {
                totals.add_line(&slopes, &scores, &errors);
                for row in slopes.chunks_exact(width) {
                    imbalance.iter_mut().zip(row).for_each(|(sum, &slope)| sum.add(slope));
                }
                let kept = &mut kept[(block.start - first) * width..];
                kept.iter_mut().zip(&scores).for_each(|(kept, &score)| *kept = score as f32);
            },
        );
    }
    (totals, imbalance.iter().map(CompensatedSum::total).collect())
}

/// Knuth's two-sum keeps what each addition loses, so that the total has about one rounding.
#[derive(Clone, Default)]
pub(super) struct CompensatedSum {
    rounded: f64,
    lost: f64,
}

impl CompensatedSum {
    pub(super) fn total(&self) -> f64 {
        self.rounded + self.lost
    }

    #[inline(always)]
    pub(super) fn add(&mut self, term: f64) {
        let (before, after) = (self.rounded, self.rounded + term);
        self.lost += (before - (after - (after - before))) + (term - (after - before));
        self.rounded = after;
    }
}
