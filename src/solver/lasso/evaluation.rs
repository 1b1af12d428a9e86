//! The loss and its derivatives at some scores.

use std::ops::Range;

use rayon::prelude::*;

use crate::loss::exact::Smoothing;
use crate::loss::{Block, Terms, Wants};
use crate::problem::Datafit;
use crate::simd::vector::transposed;

/// Less curvature than this is dropped, so that no product with it is subnormal.
const NEGLIGIBLE: f32 = 1e-12;

pub(super) struct Evaluation {
    /// [rows, outputs], like `duals` and `slopes`.
    pub(super) scores: Vec<f64>,
    /// The mean loss.
    pub(super) loss: f64,
    pub(super) duals: Vec<f64>,
    /// Those of the mean loss.
    pub(super) slopes: Vec<f64>,
}

impl Evaluation {
    pub(super) fn new(datafit: &Datafit, scores: Vec<f64>) -> Self {
        let (exact, mean) = (datafit.loss.exact(), datafit.normaliser.recip());
        let (mut duals, mut slopes) = (vec![0.0; scores.len()], vec![0.0; scores.len()]);
        let blocks = blocks(datafit, &mut duals).zip(slopes.par_chunks_mut(block_length(datafit)));
        let each = blocks.map(|((rows, duals), slopes)| {
            let (scores, rows) = (&scores[datafit.loss.scores_of(&rows)], datafit.rows(rows));
            // The slopes serve as scratch for the curvature.
            let values = exact.derive(&rows, scores, Smoothing { multipliers: &[], mu: 1.0 }, duals, slopes);
            exact.slopes(&rows, duals, slopes);
            slopes.iter_mut().for_each(|slope| *slope *= mean);
            values.loss
        });
        let loss = mean * each.collect::<Vec<_>>().iter().sum::<f64>();
        Self { scores, loss, duals, slopes }
    }

    /// The `u` of each row's Hessian in the mean loss, as [outputs, rows]; see [`Wants::HessianFactors`].
    pub(super) fn hessian_factors(&self, datafit: &Datafit) -> Vec<f32> {
        let mut factors = vec![0.0; self.scores.len()];
        blocks(datafit, &mut factors).for_each(|(rows, factors)| {
            let terms = terms_at(
                datafit,
                rows.clone(),
                &self.scores[datafit.loss.scores_of(&rows)],
                Wants::HessianFactors,
            );
            let pairs =
                factors.chunks_exact_mut(datafit.outputs).zip(terms.curvature.chunks_exact(datafit.outputs));
            for (row, (factors, own)) in rows.zip(pairs) {
                let weight = datafit.row_weights.as_ref().map_or(1.0, |weights| f64::from(weights[row]));
                let share = weight / datafit.normaliser;
                factors
                    .iter_mut()
                    .zip(own)
                    .for_each(|(to, &u)| *to = if u < NEGLIGIBLE { 0.0 } else { share * f64::from(u) });
            }
        });
        transposed(&factors, datafit.outputs).into_iter().map(|u| u as f32).collect()
    }
}

/// A bound on the eigenvalues of a row's Hessian. A curve bends most at scores of zero. Under a loss that
/// compares outputs they are at most twice the diagonal, and those of the softmax at most ½ anywhere.
pub(super) fn greatest_curvature(datafit: &Datafit) -> f64 {
    let terms = terms_at(datafit, 0..1, &vec![0.0; datafit.outputs], Wants::Curvature);
    let greatest = f64::from(terms.curvature.into_iter().fold(0.0, f32::max));
    if datafit.loss.compares_outputs() { (2.0 * greatest).max(0.5) } else { greatest }
}

fn terms_at(datafit: &Datafit, rows: Range<usize>, scores: &[f64], wants: Wants) -> Terms {
    let (scores, mut terms): (Vec<f32>, _) =
        (scores.iter().map(|&score| score as f32).collect(), Terms::default());
    terms.fill(
        &*datafit.loss,
        &Block { rows, scores: &scores, multipliers: &[], sharpness: Block::SHARP, wants },
    );
    terms
}

fn block_length(datafit: &Datafit) -> usize {
    crate::loss::CACHED_SCORES.div_ceil(datafit.outputs) * datafit.outputs
}

/// Blocks of rows, each with its part of a matrix [rows, outputs].
fn blocks<'a>(
    datafit: &Datafit,
    matrix: &'a mut [f64],
) -> impl IndexedParallelIterator<Item = (Range<usize>, &'a mut [f64])> + use<'a> {
    let (length, outputs) = (block_length(datafit), datafit.outputs);
    let with_rows = move |(index, part): (usize, &'a mut [f64])| {
        (index * length / outputs..(index * length + part.len()) / outputs, part)
    };
    matrix.par_chunks_mut(length).enumerate().map(with_rows)
}
