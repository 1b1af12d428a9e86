//! The solver works on centred, scaled columns. Features stay as stored, so the change of coordinates
//! is made on the weights and on the gradient instead.

use rayon::prelude::*;

use crate::Matrix;
use crate::matrix::{Moments, Storage};
use crate::problem::{Bias, LARGE_OFFSET, Point, Problem};
use crate::simd::vector::{bands, dot, zipped};
use crate::simd::vectorize;

/// The solver's column `j` is `(x_j − centre_j) · scale_j`, where `x` is what the evaluator reads. Its
/// unknowns are the weights of those columns, followed by any free biases.
pub(super) struct Coordinates {
    centre: Vec<f64>,
    /// Zero for a constant column beside a bias, which gets no weight.
    pub(super) scale: Vec<f64>,
    /// The inverse of each scale that has one.
    pub(super) unscale: Vec<f64>,
    pub(super) scaled_centre: Vec<f64>,
    /// The mean square of each of the solver's columns.
    pub(super) spread: Vec<f64>,
    /// Each column's mean, scaled. It has been taken off if the columns are centred.
    pub(super) mean: Vec<f64>,
    pub(super) is_centred: bool,
    pub(super) has_bias: bool,
    /// Each column's mean less the problem's shift.
    unshifted: Vec<f64>,
}

impl Coordinates {
    /// Also returns the features for the evaluator to read.
    pub(super) fn new(problem: &Problem) -> (Self, Matrix) {
        let (columns, datafit) = (&*problem.columns, &problem.datafit);
        let Moments { mean, variance } = &columns.moments;
        let is_bytes = columns.features.storage() == Some(Storage::U8);
        let far = columns.moments.means_beyond(if is_bytes { f64::INFINITY } else { LARGE_OFFSET });
        let features = if far.iter().any(|&mean| mean != 0.0) {
            columns.features.less(&far)
        } else {
            columns.features.clone()
        };

        let is_centred = datafit.bias != Bias::Zero;
        let centre = zipped(mean, &far, |mean, far| if is_centred { mean - far } else { -far });
        let is_useless = |variance: f64| variance == 0.0 && is_centred && !datafit.adds_origin;
        let unscale =
            zipped(
                variance,
                &columns.deviation,
                |variance, deviation| if is_useless(variance) { 0.0 } else { deviation },
            );
        let scale: Vec<f64> =
            unscale.iter().map(|&unscale| if unscale > 0.0 { unscale.recip() } else { 0.0 }).collect();
        let coordinates = Self {
            scaled_centre: zipped(&centre, &scale, |centre, scale| centre * scale),
            spread: columns.spread(is_centred),
            mean: zipped(mean, &scale, |mean, scale| mean * scale),
            unshifted: zipped(mean, &columns.shift, |mean, shift| mean - shift),
            has_bias: datafit.bias == Bias::Free,
            is_centred,
            centre,
            scale,
            unscale,
        };
        (coordinates, features)
    }

    pub(super) fn unknowns(&self, point: &Point) -> Vec<f64> {
        let rows = || point.weights.chunks_exact(self.scale.len());
        let weights =
            rows().flat_map(|row| row.iter().zip(&self.unscale).map(|(weight, unscale)| weight * unscale));
        let biases = rows().zip(&point.bias).map(|(row, bias)| bias + dot(row, &self.unshifted));
        weights.chain(biases.filter(|_| self.has_bias)).collect()
    }

    /// The way back from [`unknowns`](Self::unknowns).
    pub(super) fn write(&self, unknowns: &[f64], point: &mut Point) {
        let (weights, biases) = unknowns.split_at(point.weights.len());
        for (to, from) in
            point.weights.chunks_exact_mut(self.scale.len()).zip(weights.chunks_exact(self.scale.len()))
        {
            to.iter_mut()
                .zip(from.iter().zip(&self.scale))
                .for_each(|(to, (from, scale))| *to = from * scale);
        }
        let rows = point.weights.chunks_exact(self.scale.len()).zip(biases);
        point.bias.iter_mut().zip(rows).for_each(|(to, (row, bias))| *to = bias - dot(row, &self.unshifted));
    }

    /// One of the evaluator's rows as the solver sees it.
    #[inline(always)]
    pub(super) fn write_row(&self, row: &[f32], to: &mut [f32]) {
        for ((to, &value), (centre, scale)) in to.iter_mut().zip(row).zip(self.centre.iter().zip(&self.scale))
        {
            *to = ((f64::from(value) - centre) * scale) as f32;
        }
    }

    /// The score of the centre under one row of the evaluator's weights.
    pub(super) fn at_centre(&self, weights: &[f32]) -> f64 {
        dot(weights, &self.centre)
    }

    /// Turns sums of the evaluator's rows [count, columns] into sums of the solver's rows, given the
    /// total coefficient of each sum. They are multiplied by `factor`, and a multiple of a matrix may be added.
    pub(super) fn to_solver(
        &self,
        sums: &mut [f64],
        totals: &[f64],
        factor: f64,
        added: Option<(f64, &[f64])>,
    ) {
        let columns = self.scale.len();
        bands(sums, columns).into_par_iter().for_each(|band| {
            let (centre, scale) = (&self.centre[band.columns.clone()], &self.scale[band.columns.clone()]);
            vectorize(
                #[inline(always)]
                || {
                    for (index, (row, total)) in band.rows.into_iter().zip(totals).enumerate() {
                        for (sum, (centre, scale)) in row.iter_mut().zip(centre.iter().zip(scale)) {
                            *sum = (*sum - total * centre) * scale * factor;
                        }
                        if let Some((factor, added)) = added {
                            let added = &added[index * columns + band.columns.start..];
                            row.iter_mut().zip(added).for_each(|(sum, added)| *sum += factor * added);
                        }
                    }
                },
            );
        });
    }

    /// The user's origin, as the solver sees it.
    pub(super) fn origin(&self) -> Vec<f64> {
        self.mean.iter().map(|mean| -mean).collect()
    }
}
