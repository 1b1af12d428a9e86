//! Each column's mean and variance, and the check that features are usable numbers.

use std::ops::Range;

use rayon::prelude::*;

use super::{Matrix, Storage, split_evenly};
use crate::Result;
use crate::cluster::Cluster;
use crate::error::refuse;
use crate::simd::vectorize;
use crate::system::pages::zeros;

/// The largest size of a feature, which leaves `f32` room for sums of them.
pub(crate) const LARGEST: f64 = 1e30;

/// Weighted means and population variances. A constant column's variance is exactly zero.
#[derive(Clone, Debug, Default)]
pub(crate) struct Moments {
    pub(crate) mean: Vec<f64>,
    pub(crate) variance: Vec<f64>,
}

impl Moments {
    /// The root of the mean variance, or 1 if there are no columns.
    pub(crate) fn spread(&self) -> f64 {
        if self.variance.is_empty() {
            1.0
        } else {
            (self.variance.iter().sum::<f64>() / self.variance.len() as f64).sqrt()
        }
    }

    /// The means of columns that vary and lie over `ratio` standard deviations from zero, and 0 for others.
    pub(crate) fn means_beyond(&self, ratio: f64) -> Vec<f64> {
        let far = |(&mean, &variance): (&f64, &f64)| {
            if variance > 0.0 && mean.abs() > ratio * variance.sqrt() { mean } else { 0.0 }
        };
        self.mean.iter().zip(&self.variance).map(far).collect()
    }
}

impl Matrix {
    /// The moments of the rows of every process in `cluster`.
    pub(crate) fn moments(&self, weights: Option<&[f32]>, cluster: &dyn Cluster) -> Moments {
        // Sums are taken about a row of the data, so that a large offset cancels exactly. Sparse columns seldom
        // have one, and are summed faster about zero.
        let mut pivot = vec![0.0; self.columns];
        if self.rows() > 0 && !self.is_sparse() {
            self.read_row(0, &mut pivot);
        }
        let first = self.moments_about(&pivot, weights, cluster);
        // A pivot far out in its column costs the variance its digits.
        let is_far = |j: usize| (first.mean[j] - pivot[j]).powi(2) > 1e5 * first.variance[j];
        let needs_another = cluster.total(f64::from(self.rows() > 0 && (0..self.columns).any(is_far))) > 0.0;
        if needs_another { self.moments_about(&first.mean, weights, cluster) } else { first }
    }

    fn moments_about(&self, pivot: &[f64], weights: Option<&[f32]>, cluster: &dyn Cluster) -> Moments {
        let (columns, is_about_zero) = (self.columns, pivot.iter().all(|&pivot| pivot == 0.0));
        let tasks = split_evenly(0..self.rows(), 4 * self.row_work(1)).into_par_iter().map(|rows| {
            if self.is_sparse() && is_about_zero {
                return self.sparse_power_sums(rows, weights);
            }
            let mut sums = vec![0.0; 2 * columns + 1];
            // A dense row, or the weight of the sparse rows that store each column.
            let mut values = vec![0.0; columns];
            for row in rows {
                let weight = weights.map_or(1.0, |weights| f64::from(weights[row]));
                sums[2 * columns] += weight;
                let (first, second) = sums.split_at_mut(columns);
                if self.is_sparse() {
                    let (indices, stored) = self.sparse_row(row);
                    for (&index, &value) in indices.iter().zip(stored) {
                        let column = index as usize;
                        let value = self.unit * f64::from(value) - pivot[column];
                        first[column] += weight * value;
                        second[column] += weight * value * value;
                        values[column] += weight;
                    }
                    continue;
                }
                self.read_row(row, &mut values);
                vectorize(
                    #[inline(always)]
                    || {
                        for (((first, second), value), pivot) in
                            first.iter_mut().zip(second).zip(&values).zip(pivot)
                        {
                            *first += weight * (value - pivot);
                            *second += weight * (value - pivot) * (value - pivot);
                        }
                    },
                );
            }
            if self.is_sparse() {
                for (column, (stored, pivot)) in values.iter().zip(pivot).enumerate() {
                    let zeros = sums[2 * columns] - stored;
                    sums[column] -= zeros * pivot;
                    sums[columns + column] += zeros * pivot * pivot;
                }
            }
            sums
        });
        let mut parts = tasks.collect::<Vec<_>>().into_iter();
        let mut sums = parts.next().expect("there is at least one task");
        for part in parts {
            sums.iter_mut().zip(part).for_each(|(sum, value)| *sum += value);
        }

        let own = sums[2 * columns];
        let mut mean: Vec<f64> = (0..columns).map(|j| sums[j] + own * pivot[j]).chain([own]).collect();
        cluster.sum(&mut mean);
        let total = mean.pop().unwrap_or_default();
        mean.iter_mut().for_each(|mean| *mean /= total);
        // One step of refinement makes a constant column's mean exact.
        let mut errors: Vec<f64> = (0..columns).map(|j| sums[j] + own * (pivot[j] - mean[j])).collect();
        cluster.sum(&mut errors);
        mean.iter_mut().zip(errors).for_each(|(mean, error)| *mean += error / total);
        let about_mean = |j: usize| {
            let moved = mean[j] - pivot[j];
            (sums[columns + j] - 2.0 * moved * sums[j] + own * moved * moved) / total
        };
        let mut variance: Vec<f64> = (0..columns).map(about_mean).collect();
        cluster.sum(&mut variance);
        for (variance, mean) in variance.iter_mut().zip(&mean) {
            // Rounding leaves this much of a constant column.
            if *variance <= 1e-30 * mean * mean {
                *variance = 0.0;
            }
        }
        Moments { mean, variance }
    }

    /// Each column's weighted sum, then each one's sum of squares, then the weight of the rows.
    fn sparse_power_sums(&self, rows: Range<usize>, weights: Option<&[f32]>) -> Vec<f64> {
        let (mut pairs, mut total) = (zeros::<[f64; 2]>(self.columns), 0.0);
        for row in rows {
            let ((indices, stored), weight) =
                (self.sparse_row(row), weights.map_or(1.0, |all| all[row].into()));
            total += weight;
            for (&index, &value) in indices.iter().zip(stored) {
                let (value, pair) = (self.unit * f64::from(value), &mut pairs[index as usize]);
                *pair = [pair[0] + weight * value, pair[1] + weight * value * value];
            }
        }
        let powers = |power: usize| pairs.iter().map(move |pair| pair[power]);
        powers(0).chain(powers(1)).chain([total]).collect()
    }

    /// Refuses NaN, infinite and absurdly large features, naming the first.
    pub(crate) fn check_finite(&self) -> Result<()> {
        self.check_finite_numbering(|row| row)
    }

    /// The same check, for rows that the user knows by other numbers.
    pub(crate) fn check_finite_numbering(&self, number: impl Fn(usize) -> usize) -> Result<()> {
        if self.storage() == Some(Storage::U8) {
            return Ok(());
        }
        let usable = |value: f64| value.abs() <= LARGEST;
        let faults = split_evenly(0..self.rows(), self.row_work(2)).into_par_iter().find_map_first(|rows| {
            // Rows are screened in `f32`, and only suspects are read in full.
            let mut suspects = Vec::new();
            if self.is_sparse() {
                suspects.extend(rows.filter(|&row| is_suspect(self.sparse_row(row).1)));
            } else {
                self.visit_rows(
                    rows,
                    #[inline(always)]
                    |row, values| suspects.extend(is_suspect(values).then_some(row)),
                );
            }
            suspects.into_iter().find_map(|row| {
                let mut values = vec![0.0; self.columns];
                self.read_row(row, &mut values);
                values.iter().position(|&value| !usable(value)).map(|column| (row, column, values[column]))
            })
        });
        if let Some((row, column, value)) = faults {
            let row = number(row);
            refuse!(
                Data,
                "the feature at row {row}, column {column} (counting from 0) is {value:e}; \
                 replace it with a finite number no larger than {LARGEST:e}, or drop the row"
            );
        }
        Ok(())
    }
}

#[inline(always)]
fn is_suspect(values: &[f32]) -> bool {
    !values.iter().fold(true, |sound, value| sound & (value.abs() < 0.5 * LARGEST as f32))
}
