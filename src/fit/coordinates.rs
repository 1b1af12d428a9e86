//! The solver works on centred, scaled columns. Features stay as stored, so the change of coordinates
//! is made on the weights and on the gradient instead.

use crate::Matrix;
use crate::cluster::Cluster;
use crate::matrix::{Moments, Storage};
use crate::random::{sample, seeded};

/// A mean this many standard deviations from zero is subtracted before `f32` kernels see the column.
const LARGE_OFFSET: f64 = 32.0;
/// From here on `f32` could not score the column either, so the model keeps an `f64` offset.
const HUGE_OFFSET: f64 = 2000.0;

/// The solver's column `j` is `(x_j − centre_j) · scale_j`, where `x` is what the backend reads.
pub(super) struct Coordinates {
    pub(super) centre: Vec<f64>,
    /// Zero for a constant column beside a bias, which gets no weight.
    pub(super) scale: Vec<f64>,
    /// The mean square of each of the solver's columns.
    pub(super) spread: Vec<f64>,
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
        // Unscaled bytes need their moments only for preconditioning, which a sample serves.
        let exact = standardise || !bytes || weights.is_some();
        let Moments { mut mean, mut variance } = if exact {
            features.moments(weights, cluster)
        } else {
            features.select(&sample(&mut seeded(0), features.rows(), 2048)).moments(None, cluster)
        };

        let mut features = features.clone();
        let used = |&column: &usize| mean[column] != 0.0 || variance[column] != 0.0;
        let kept = features.is_sparse().then(|| (0..columns).filter(used).collect::<Vec<_>>());
        let kept = kept.filter(|kept| (1..columns * 3 / 4).contains(&kept.len()));
        if let Some(kept) = &kept {
            features = features.keep_sparse_columns(kept);
            [mean, variance] = [&mean, &variance].map(|all| kept.iter().map(|&column| all[column]).collect());
        }

        let beyond = |ratio: f64| -> Vec<f64> {
            let movable = !bytes && !features.is_sparse();
            let far =
                |mean: f64, variance: f64| movable && variance > 0.0 && mean.abs() > ratio * variance.sqrt();
            mean.iter()
                .zip(&variance)
                .map(|(&mean, &variance)| if far(mean, variance) { mean } else { 0.0 })
                .collect()
        };
        let (shift, offset) = (beyond(LARGE_OFFSET), beyond(HUGE_OFFSET));
        if shift.iter().any(|&shift| shift != 0.0) {
            features = features.less(&shift);
        }
        let (mut centre, mut scale, mut spread) = (Vec::new(), Vec::new(), Vec::new());
        for ((mean, &variance), shift) in mean.iter().zip(&variance).zip(&shift) {
            let factor = match variance {
                0.0 if centred && exact => 0.0,
                _ if standardise && variance > 0.0 => variance.sqrt().recip(),
                _ => 1.0,
            };
            centre.push(if centred { mean - shift } else { -shift });
            spread.push(factor * factor * if centred { variance } else { variance + mean * mean });
            scale.push(factor);
        }
        (Self { centre, scale, spread, shift, offset, kept, columns, centred }, features)
    }

    /// The backend's weights for the solver's [count, columns], and each one's score at the centre.
    pub(super) fn to_backend<T: Copy + Into<f64>>(&self, weights: &[T]) -> (Vec<f64>, Vec<f64>) {
        let (mut scaled, mut at_centre) = (Vec::with_capacity(weights.len()), Vec::new());
        for row in weights.chunks_exact(self.scale.len()) {
            let first = scaled.len();
            scaled.extend(row.iter().zip(&self.scale).map(|(&weight, scale)| weight.into() * scale));
            at_centre.push(crate::solver::dot(&scaled[first..], &self.centre));
        }
        (scaled, at_centre)
    }

    /// Turns sums of the backend's rows [count, columns] into sums of the solver's rows, given the
    /// total coefficient of each sum.
    pub(super) fn to_solver(&self, sums: &mut [f64], totals: &[f64]) {
        for (row, total) in sums.chunks_exact_mut(self.scale.len()).zip(totals) {
            for (sum, (centre, scale)) in row.iter_mut().zip(self.centre.iter().zip(&self.scale)) {
                *sum = (*sum - total * centre) * scale;
            }
        }
    }

    /// The score at the user's origin of each of the solver's columns with weight 1.
    pub(super) fn origin(&self) -> impl Iterator<Item = f64> + '_ {
        (0..self.scale.len()).map(|j| -(self.centre[j] + self.shift[j]) * self.scale[j])
    }

    /// Folds the coordinates into the solver's weights and biases (none if there is no free bias).
    pub(super) fn fold(&self, weights: &[f64], biases: &[f64]) -> Weights {
        let (mut weight, at_centre) = self.to_backend(weights);
        let keeps_offset = self.centred && self.offset.iter().any(|&offset| offset != 0.0);
        let mut bias = vec![0.0; at_centre.len()];
        for (output, row) in weight.chunks_exact_mut(self.scale.len()).enumerate().filter(|_| self.centred) {
            let free = biases.get(output).unwrap_or(&0.0);
            // The bias makes up for the rounding of the weights to `f32`.
            row.iter_mut().for_each(|weight| *weight = f64::from(*weight as f32));
            let centres = (0..row.len()).map(|j| self.centre[j] + (self.shift[j] - self.offset[j]));
            bias[output] =
                free - row.iter().zip(centres).map(|(weight, centre)| weight * centre).sum::<f64>();
        }
        if let Some(kept) = &self.kept {
            let mut all = vec![0.0; bias.len() * self.columns];
            for (all, row) in all.chunks_exact_mut(self.columns).zip(weight.chunks_exact(kept.len())) {
                kept.iter().zip(row).for_each(|(&column, &weight)| all[column] = weight);
            }
            weight = all;
        }
        Weights { weight, bias, offset: keeps_offset.then(|| self.offset.clone()) }
    }
}
