//! The rows as dual coordinate descent reads them: in the penalty's units, with their squared lengths.

use rayon::prelude::*;

use crate::problem::{Bias, Problem};
use crate::simd::vector::{short_dot, zipped};
use crate::simd::vectorize;
use crate::{Matrix, Result};

/// A column is centred, and so made full, if its mean holds this share of the rows' squared length.
const HEAVY_MEAN: f64 = 0.05;

pub(super) struct Design {
    /// `(x − centre) / deviation`. It is a copy only if that changes anything.
    pub(super) features: Matrix,
    pub(super) centre: Vec<f64>,
    /// Each row's squared length.
    pub(super) squares: Vec<f32>,
    /// Their weighted mean.
    pub(super) mean_square: f64,
    /// The square of the constant feature that stands for the bias, or 0 without one.
    pub(super) bias_square: f32,
}

impl Design {
    pub(super) fn new(problem: &Problem) -> Result<Self> {
        let (columns, has_bias) = (&*problem.columns, problem.datafit.bias == Bias::Free);
        let (mean, variance) = (&columns.moments.mean, &columns.moments.variance);
        let spread: f64 = (0..columns.count()).map(|column| columns.spread_of(column, true)).sum();
        let square = |mean: f64, column: usize| (mean / columns.deviation[column]).powi(2);
        let is_heavy = |j: usize| mean[j] * mean[j] > variance[j] && square(mean[j], j) > HEAVY_MEAN * spread;
        let centre: Vec<f64> =
            (0..columns.count()).map(|j| if has_bias && is_heavy(j) { mean[j] } else { 0.0 }).collect();

        let mut features = columns.features.clone();
        if centre.iter().any(|&centre| centre != 0.0) {
            features = features.less(&centre);
        }
        if features.unit() != 1.0 || columns.deviation.iter().any(|&deviation| deviation != 1.0) {
            features = divided(&features, &columns.deviation)?;
        }
        let length = |row: usize| {
            let values = features.sparse_row(row).1;
            vectorize(
                #[inline(always)]
                || short_dot(values, values) as f32,
            )
        };
        let squares = (0..features.rows()).into_par_iter().with_min_len(1024).map(length).collect();

        // The mean row can stand in for the bias. Against a constant feature that is longer, the method of
        // multipliers gains at least a constant factor in each sweep, and a far longer one slows the sweeps.
        let mean_square: f64 = (0..columns.count()).map(|j| square(mean[j] - centre[j], j)).sum();
        let bias_square = if has_bias { (0.3 * mean_square + 0.01 * spread) as f32 } else { 0.0 };
        Ok(Self { features, centre, squares, mean_square: spread + mean_square, bias_square })
    }
}

/// A copy of sparse rows with each column divided by its `deviation`.
fn divided(features: &Matrix, deviation: &[f64]) -> Result<Matrix> {
    let (factors, entries) =
        (zipped(deviation, deviation, |own, _| features.unit() / own), features.entries());
    let (mut starts, mut indices, mut values) =
        (vec![0], Vec::with_capacity(entries), Vec::with_capacity(entries));
    for (own, stored) in (0..features.rows()).map(|row| features.sparse_row(row)) {
        indices.extend_from_slice(own);
        values.extend(
            own.iter().zip(stored).map(|(&j, &value)| (factors[j as usize] * f64::from(value)) as f32),
        );
        starts.push(indices.len());
    }
    Matrix::sparse(starts, indices, values, features.columns())
}
