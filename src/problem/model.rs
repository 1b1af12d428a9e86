//! A saved model, as the duality gap reads it.

use std::borrow::Cow;

use rayon::prelude::*;

use super::{Problem, Saved};
use crate::Matrix;
use crate::loss::exact::rounding;
use crate::simd::vector::{CHUNK, Number};
use crate::simd::vectorize;

/// The mean square of a scaled column from which the rounding of a plain sum over the rows can show in the gap,
/// as it does for Unix times. Such columns are few, and each costs about as much as a hundred others.
const HUGE_SPREAD: f64 = 1e10;
const MOST_HUGE_COLUMNS: usize = 16;

/// A saved model as `s = W (x − centre) + b`, for centred targets.
pub(super) struct Model<'a> {
    pub(super) features: &'a Matrix,
    pub(super) centre: Cow<'a, [f64]>,
    pub(super) weights: Cow<'a, [f32]>,
    /// Each column's largest weight, in size.
    pub(super) largest_weights: Vec<f64>,
    pub(super) bias: Vec<f64>,
    pub(super) bias_error: f64,
    /// The columns in the largest units, whose part of `v` is summed with compensation.
    pub(super) huge_columns: Vec<usize>,
}

impl<'a> Model<'a> {
    pub(super) fn new(problem: &'a Problem, saved: &'a Saved) -> Self {
        let (columns, count) = (&*problem.columns, problem.columns.count());
        let (features, centre) = match &columns.unwhitened {
            Some((kernel_values, _)) => (kernel_values, Cow::Owned(vec![0.0; count])),
            None => (&columns.features, Cow::Borrowed(&columns.shift[..])),
        };
        let weights = columns.without_empty_columns(&saved.weights);
        let offset = saved.offset.as_ref().map(|offset| columns.without_empty_columns(offset));
        let distance = |column: usize| centre[column] - offset.as_ref().map_or(0.0, |offset| offset[column]);
        let moved: Vec<usize> = (0..count).filter(|&column| distance(column) != 0.0).collect();
        let (mut bias, mut bias_error) = (Vec::new(), 0f64);
        for (output, row) in weights.chunks_exact(count).enumerate() {
            let own = f64::from(saved.bias[output]) - problem.datafit.target_centre[output];
            let terms = || moved.iter().map(|&column| f64::from(row[column]) * distance(column));
            let size = own.abs() + terms().map(f64::abs).sum::<f64>();
            bias.push(own + terms().sum::<f64>());
            bias_error = bias_error.max(rounding(moved.len() + 3) * size);
        }
        let spread = |column: usize| columns.spread_of(column, false);
        let mut huge_columns: Vec<usize> =
            (0..count).filter(|&column| spread(column) > HUGE_SPREAD).collect();
        huge_columns.sort_by(|&a, &b| spread(b).total_cmp(&spread(a)));
        huge_columns.truncate(MOST_HUGE_COLUMNS);
        let largest_weights = largest_by_column(&weights, count);
        Self { features, centre, weights, largest_weights, bias, bias_error, huge_columns }
    }
}

/// The largest size in each column of a matrix.
pub(super) fn largest_by_column(matrix: &[impl Number], columns: usize) -> Vec<f64> {
    const BAND: usize = 2048;
    let (mut largest, least) = (vec![0.0; columns], (CHUNK * columns / BAND).div_ceil(matrix.len()));
    largest.par_chunks_mut(BAND).with_min_len(least).enumerate().for_each(|(band, largest)| {
        vectorize(
            #[inline(always)]
            || {
                for row in matrix.chunks_exact(columns) {
                    let pairs = largest.iter_mut().zip(&row[band * BAND..]);
                    pairs.for_each(|(most, &value)| *most = value.into().abs().max(*most));
                }
            },
        );
    });
    largest
}

pub(super) fn largest_size(values: &[f64]) -> f64 {
    values.iter().fold(0.0, |most, value| value.abs().max(most))
}
