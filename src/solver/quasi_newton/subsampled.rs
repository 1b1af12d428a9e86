//! The whole Hessian of a sample of the rows, drawn in proportion to their curvature, for subsampled Newton
//! steps. A product with it costs a fraction of a pass, so several are made for each real step.

use super::curvature::{draw, visit};
use super::design::Design;
use crate::loss::Wants;
use crate::matrix::{Fetch, Multiplier};
use crate::simd::{Precision, math, vectorize};
use crate::system::random::Random;
use crate::{Matrix, Result};

pub(super) struct SubsampledHessian {
    features: Matrix,
    /// Each sampled row's factors ([`Wants::HessianFactors`]) over its chance of being drawn, [rows, outputs].
    factors: Vec<f32>,
    /// As many products as cost about one pass.
    pub(super) most_products: usize,
}

impl SubsampledHessian {
    pub(super) fn new(design: &Design, rows: usize, random: &mut Random) -> Result<Self> {
        let (outputs, is_joint) = (design.batch.outputs, design.batch.loss.compares_outputs());
        let parts = visit(
            design,
            Wants::HessianFactors,
            |(all, sizes): &mut (Vec<f32>, Vec<f32>), _, _, _, factors| {
                let total = math::sum(factors);
                let shared = if is_joint {
                    factors.iter().map(|factor| factor * factor).sum::<f32>() / total
                } else {
                    0.0
                };
                sizes.push(math::larger(0.0, total - shared));
                all.extend_from_slice(factors);
            },
        )?;
        let (all, sizes): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
        let (all, drawn) = (all.concat(), draw(&sizes.concat(), design.share(rows), random));
        let mut factors = Vec::with_capacity(drawn.len() * outputs);
        for &(row, boost) in &drawn {
            factors.extend(all[row * outputs..][..outputs].iter().map(|factor| factor * boost));
        }
        let rows: Vec<usize> = drawn.iter().map(|drawn| drawn.0).collect();
        let most_products =
            (1.2 * design.rows / design.cluster.total(rows.len() as f64).max(1.0)).min(12.0) as usize;
        Ok(Self { features: design.batch.features.select(&rows), factors, most_products })
    }

    /// The Hessian times `step`, which is the weights followed by any biases.
    pub(super) fn times(&self, step: &[f32], design: &Design, l2: f64, precision: Precision) -> Vec<f32> {
        let (columns, outputs, coordinates) = (design.columns(), design.batch.outputs, &design.coordinates);
        let (is_joint, is_implied) = (design.batch.loss.compares_outputs(), design.batch.implies_last());
        let (products, (weights, biases)) = (design.batch.products(), step.split_at(outputs * columns));

        // As in a pass, all outputs are taken relative to an implied one.
        let (mut scaled, mut bias) = (Vec::with_capacity(products * columns), vec![0.0; outputs]);
        bias[..biases.len()].copy_from_slice(biases);
        let zeros = vec![0.0; columns];
        let (last, last_bias) =
            if is_implied { (&weights[products * columns..], bias[products]) } else { (&zeros[..], 0.0) };
        for row in weights.chunks_exact(columns).take(products) {
            let relative = row.iter().zip(last).map(|(own, last)| f64::from(own - last));
            scaled.extend(relative.zip(&coordinates.scale).map(|(weight, scale)| (weight * scale) as f32));
        }
        let multiplier = Multiplier::new(&self.features, &mut scaled, precision);
        let shifts = scaled.chunks_exact(columns).zip(&bias);
        let bias: Vec<f32> =
            shifts.map(|(row, bias)| bias - last_bias - coordinates.at_centre(row) as f32).collect();

        let (features, factors) = (&self.features, &self.factors);
        let (mut sums, mut totals) = features.combine_by(products, precision, |rows, scores| {
            scores.fill(0.0);
            multiplier.add_scores(features, rows.clone(), scores, Fetch::FirstHalf);
            let factors = factors[rows.start * outputs..].chunks_exact(outputs);
            vectorize(
                #[inline(always)]
                || {
                    scores
                        .chunks_exact_mut(products)
                        .zip(factors)
                        .for_each(|(scores, factors)| to_slopes(scores, &bias, factors, is_joint))
                },
            );
        });
        if is_implied {
            let mut last = vec![0.0; columns];
            sums.chunks_exact(columns)
                .for_each(|row| last.iter_mut().zip(row).for_each(|(last, sum)| *last -= sum));
            sums.extend(last);
            totals.push(-totals.iter().sum::<f64>());
        }
        sums.extend(totals);
        design.cluster.sum(&mut sums);
        let ((sums, totals), inverse) = (sums.split_at_mut(weights.len()), design.datafit.normaliser.recip());
        coordinates.to_solver(sums, totals, inverse, None);
        let product = sums.iter().zip(weights).map(|(sum, &weight)| sum + l2 * f64::from(weight));
        product
            .chain(totals[..biases.len()].iter().map(|total| total * inverse))
            .map(|value| value as f32)
            .collect()
    }
}

/// Multiplies a row's change in scores by `diag(u)`, less `u uᵀ / Σ u` if the loss is joint. The change
/// in an implied score is zero.
#[inline(always)]
fn to_slopes(scores: &mut [f32], bias: &[f32], factors: &[f32], is_joint: bool) {
    scores.iter_mut().zip(bias).for_each(|(score, bias)| *score += bias);
    let mut level = 0.0;
    if is_joint {
        level = scores.iter().zip(factors).map(|(score, factor)| score * factor).sum::<f32>()
            / math::sum(factors);
    }
    scores.iter_mut().zip(factors).for_each(|(score, factor)| *score = factor * (*score - level));
}
