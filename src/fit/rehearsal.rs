//! The whole Hessian of a sample of the rows, drawn in proportion to their curvature. Multiplying by it
//! costs a fraction of a pass, so the solver can try several steps on it for each real one.

use super::curvature::{draw, visit};
use super::source::Source;
use crate::loss::Wants;
use crate::matrix::{Fetch, Multiplier};
use crate::simd::{Precision, math, vectorize};
use crate::system::random::Random;
use crate::{Matrix, Result};

pub(super) struct Rehearsal {
    features: Matrix,
    /// Each sampled row's springs ([`Wants::Springs`]) over its chance of being drawn, [rows, outputs].
    springs: Vec<f32>,
}

impl Rehearsal {
    pub(super) fn new(source: &Source, rows: usize, random: &mut Random) -> Result<Self> {
        let (outputs, is_joint) = (source.problem.outputs, source.problem.loss.compares_outputs());
        let parts =
            visit(source, Wants::Springs, |(all, sizes): &mut (Vec<f32>, Vec<f32>), _, _, _, springs| {
                let total = math::sum(springs);
                let shared = if is_joint {
                    springs.iter().map(|spring| spring * spring).sum::<f32>() / total
                } else {
                    0.0
                };
                sizes.push(math::larger(0.0, total - shared));
                all.extend_from_slice(springs);
            })?;
        let (all, sizes): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
        let (all, drawn) = (all.concat(), draw(&sizes.concat(), source.share(rows), random));
        let mut springs = Vec::with_capacity(drawn.len() * outputs);
        for &(row, boost) in &drawn {
            springs.extend(all[row * outputs..][..outputs].iter().map(|spring| spring * boost));
        }
        let rows: Vec<usize> = drawn.iter().map(|drawn| drawn.0).collect();
        Ok(Self { features: source.problem.features.select(&rows), springs })
    }

    pub(super) fn rows(&self) -> usize {
        self.features.rows()
    }

    /// The Hessian times `step`, which is the weights followed by any biases.
    pub(super) fn times(&self, step: &[f32], source: &Source, l2: f64, precision: Precision) -> Vec<f32> {
        let (columns, outputs, coordinates) = (source.columns(), source.problem.outputs, &source.coordinates);
        let (is_joint, is_implied) = (source.problem.loss.compares_outputs(), source.problem.implies_last());
        let (products, (weights, biases)) = (source.problem.products(), step.split_at(outputs * columns));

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

        let (features, springs) = (&self.features, &self.springs);
        let (mut sums, mut totals) = features.combine_by(products, precision, |rows, scores| {
            scores.fill(0.0);
            multiplier.add_scores(features, rows.clone(), scores, Fetch::FirstHalf);
            let springs = springs[rows.start * outputs..].chunks_exact(outputs);
            vectorize(
                #[inline(always)]
                || {
                    scores
                        .chunks_exact_mut(products)
                        .zip(springs)
                        .for_each(|(scores, springs)| pull(scores, &bias, springs, is_joint))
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
        source.cluster.sum(&mut sums);
        let ((sums, totals), inverse) = (sums.split_at_mut(weights.len()), source.normaliser.recip());
        coordinates.to_solver(sums, totals, inverse, None);
        let bent = sums.iter().zip(weights).map(|(sum, &weight)| sum + l2 * f64::from(weight));
        bent.chain(totals[..biases.len()].iter().map(|total| total * inverse))
            .map(|value| value as f32)
            .collect()
    }
}

/// Turns a row's change in scores into its change in slopes. Joint scores are tied to their weighted
/// mean, in which an implied one counts as zero.
#[inline(always)]
fn pull(scores: &mut [f32], bias: &[f32], springs: &[f32], is_joint: bool) {
    scores.iter_mut().zip(bias).for_each(|(score, bias)| *score += bias);
    let mut level = 0.0;
    if is_joint {
        level = scores.iter().zip(springs).map(|(score, spring)| score * spring).sum::<f32>()
            / math::sum(springs);
    }
    scores.iter_mut().zip(springs).for_each(|(score, spring)| *score = spring * (*score - level));
}
