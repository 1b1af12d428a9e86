//! The solver works on centred, scaled columns. Features stay as stored, so the change of coordinates
//! is made on the weights and on the gradient instead.

use rayon::prelude::*;

use crate::Matrix;
use crate::cluster::Cluster;
use crate::matrix::{Moments, Storage};
use crate::simd::vector::{bands, dot, zipped};
use crate::simd::vectorize;
use crate::system::random::{sample, seeded};

/// A mean this many standard deviations from zero is subtracted before `f32` kernels see the column.
const LARGE_OFFSET: f64 = 32.0;
/// From here on `f32` could not score the column either, so the model keeps an `f64` offset.
pub(crate) const HUGE_OFFSET: f64 = 2000.0;

/// The solver's column `j` is `(x_j − centre_j) · scale_j`, where `x` is what the backend reads.
pub(super) struct Coordinates {
    centre: Vec<f64>,
    /// Zero for a constant column beside a bias, which gets no weight.
    pub(super) scale: Vec<f64>,
    /// The inverse of each scale that has one.
    pub(super) unscale: Vec<f64>,
    pub(super) scaled_centre: Vec<f64>,
    /// The mean square of each of the solver's columns.
    pub(super) spread: Vec<f64>,
    /// Their means, unless they are centred.
    pub(super) mean: Option<Vec<f64>>,
    /// What was subtracted from the user's features to make the backend's.
    shift: Vec<f64>,
    /// The part of `shift` that the model must keep.
    offset: Vec<f64>,
    /// The user's column behind each of the backend's, if some were left out for being empty.
    kept: Option<Vec<usize>>,
    columns: usize,
    centred: bool,
}

/// Weights that apply to the user's features, less any `offset`.
pub(crate) struct Weights {
    /// [outputs, columns].
    pub(crate) weight: Vec<f64>,
    pub(crate) bias: Vec<f64>,
    pub(crate) offset: Option<Vec<f64>>,
}

impl Coordinates {
    /// Also returns the features for the backend to read.
    pub(super) fn new(
        features: &Matrix,
        weights: Option<&[f32]>,
        standardise: bool,
        centred: bool,
        cluster: &dyn Cluster,
    ) -> (Self, Matrix) {
        let (bytes, columns) = (features.storage() == Some(Storage::U8), features.columns());
        let sampled = if standardise { None } else { sampled_moments(features, weights, cluster) };
        let exact = sampled.is_none();
        let mut moments = sampled.unwrap_or_else(|| features.moments(weights, cluster));

        let mut features = features.clone();
        let used = |&column: &usize| moments.mean[column] != 0.0 || moments.variance[column] != 0.0;
        let kept = features.is_sparse().then(|| (0..columns).filter(used).collect::<Vec<_>>());
        let kept = kept.filter(|kept| (1..columns * 3 / 4).contains(&kept.len()));
        if let Some(kept) = &kept {
            features = features.keep_sparse_columns(kept);
            [moments.mean, moments.variance] = [&moments.mean, &moments.variance]
                .map(|all| kept.iter().map(|&column| all[column]).collect());
        }

        let beyond = |ratio: f64| moments.means_beyond(if bytes { f64::INFINITY } else { ratio });
        let (shift, offset) = (beyond(LARGE_OFFSET), beyond(HUGE_OFFSET));
        if shift.iter().any(|&shift| shift != 0.0) {
            features = features.less(&shift);
        }
        let (mut centre, mut scale, mut spread) = (Vec::new(), Vec::new(), Vec::new());
        for ((mean, &variance), shift) in moments.mean.iter().zip(&moments.variance).zip(&shift) {
            let factor = match variance {
                0.0 if centred && exact => 0.0,
                _ if standardise && variance > 0.0 => variance.sqrt().recip(),
                _ => 1.0,
            };
            centre.push(if centred { mean - shift } else { -shift });
            spread.push(factor * factor * if centred { variance } else { variance + mean * mean });
            scale.push(factor);
        }
        let unscale = scale.iter().map(|&scale| if scale > 0.0 { scale.recip() } else { 0.0 }).collect();
        let mean = (!centred).then(|| zipped(&moments.mean, &scale, |mean, scale| mean * scale));
        let scaled_centre = zipped(&centre, &scale, |centre, scale| centre * scale);
        (
            Self {
                centre,
                scale,
                unscale,
                scaled_centre,
                spread,
                mean,
                shift,
                offset,
                kept,
                columns,
                centred,
            },
            features,
        )
    }

    /// One of the backend's rows as the solver sees it.
    pub(super) fn of_row(&self, row: &[f32]) -> impl Iterator<Item = f32> {
        let columns = row.iter().zip(self.centre.iter().zip(&self.scale));
        columns.map(|(&value, (centre, scale))| ((f64::from(value) - centre) * scale) as f32)
    }

    /// The score of the centre under one row of the backend's weights.
    pub(super) fn at_centre(&self, weights: &[f32]) -> f64 {
        dot(weights, &self.centre)
    }

    /// Turns sums of the backend's rows [count, columns] into sums of the solver's rows, given the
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

    /// The score at the user's origin of each of the solver's columns with weight 1.
    pub(super) fn origin(&self) -> impl Iterator<Item = f64> + '_ {
        (0..self.scale.len()).map(|j| -(self.centre[j] + self.shift[j]) * self.scale[j])
    }

    /// Folds the coordinates into the solver's weights and biases (none if there is no free bias).
    pub(super) fn fold(&self, weights: &[f64], biases: &[f64]) -> Weights {
        let mut weight: Vec<f64> =
            weights.iter().zip(self.scale.iter().cycle()).map(|(weight, scale)| weight * scale).collect();
        let keeps_offset = self.centred && self.offset.iter().any(|&offset| offset != 0.0);
        let mut bias = vec![0.0; weights.len() / self.scale.len()];
        for (output, row) in weight.chunks_exact_mut(self.scale.len()).enumerate().filter(|_| self.centred) {
            let free = biases.get(output).unwrap_or(&0.0);
            // The bias makes up for the rounding of the weights to `f32`.
            row.iter_mut().for_each(|weight| *weight = f64::from(*weight as f32));
            let centres = (0..row.len()).map(|j| self.centre[j] + (self.shift[j] - self.offset[j]));
            bias[output] =
                free - row.iter().zip(centres).map(|(weight, centre)| weight * centre).sum::<f64>();
        }
        let offset = keeps_offset.then(|| self.with_empty_columns(self.offset.clone()));
        Weights { weight: self.with_empty_columns(weight), bias, offset }
    }

    /// Spreads rows of the backend's columns over the user's.
    fn with_empty_columns(&self, rows: Vec<f64>) -> Vec<f64> {
        let Some(kept) = &self.kept else { return rows };
        let mut all = vec![0.0; rows.len() / kept.len() * self.columns];
        for (all, row) in all.chunks_exact_mut(self.columns).zip(rows.chunks_exact(kept.len())) {
            kept.iter().zip(row).for_each(|(&column, &value)| all[column] = value);
        }
        all
    }
}

/// Unscaled columns need their moments only for preconditioning. A sample serves for that, if none has
/// wild values (bytes cannot, nor can what has a sketch) or might need shifting.
fn sampled_moments(features: &Matrix, weights: Option<&[f32]>, cluster: &dyn Cluster) -> Option<Moments> {
    let bytes = features.storage() == Some(Storage::U8);
    let is_tame = (bytes || features.roughness().is_some()) && weights.is_none();
    if cluster.total(f64::from(!is_tame)) > 0.0 {
        return None;
    }
    let mut moments = features.select(&sample(&mut seeded(0), features.rows(), 2048)).moments(None, cluster);
    let is_near = |(mean, variance): (&f64, &f64)| mean.abs() <= 0.5 * LARGE_OFFSET * variance.sqrt();
    if !bytes && !moments.mean.iter().zip(&moments.variance).all(is_near) {
        return None;
    }
    // A column that is constant in the sample may be a rare one, along which steps must stay finite.
    let rare = 0.01 * moments.spread().powi(2);
    moments.variance.iter_mut().filter(|variance| **variance == 0.0).for_each(|variance| *variance = rare);
    (rare > 0.0).then_some(moments)
}
