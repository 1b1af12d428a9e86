//! Nyström features for the kernel `k(x, z) = exp(−γ‖x − z‖²)` (Williams and Seeger, 2001).
//!
//! With landmarks `z` whose kernel matrix is `L Lᵀ`, training sees `L⁻¹ k(z, x)`. The products of such
//! features equal the kernel whenever one of the two rows is a landmark. `L⁻¹` is then folded into the
//! weights, so a saved model needs only the landmarks.

use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::linalg::triangular_inverse::invert_lower_triangular;
use faer::traits::RealField;
use faer::{Accum, Mat, MatMut, MatRef, Par, Side};
use rayon::prelude::*;

use super::Scaling;
use crate::cluster::Cluster;
use crate::error::refuse;
use crate::matrix::tensor_file::{Reader, Writer};
use crate::matrix::{Fetch, Multiplier};
use crate::message::{message, option};
use crate::simd::vector::dot;
use crate::simd::{Precision, math, real, vectorize};
use crate::system::memory;
use crate::system::pages::{blank, zeros};
use crate::system::random::{sample, seeded};
use crate::{Dataset, Element, Matrix, Result};

const DEFAULT_SIZE: usize = 1000;
const LARGEST_SIZE: usize = 16_384;
/// Rows whose features are made at a time.
const BLOCK: usize = 96;

/// Added to the kernel matrix's diagonal, so that close landmarks do not magnify the rounding of `f32`
/// kernel values without limit.
const RIDGE: f64 = 1e-6;

/// The Cholesky factor `L` of the landmarks' kernel matrix.
pub(crate) struct Whitening {
    pub(crate) lower: Mat<f64>,
    inverse: Mat<f64>,
    /// At least the spectral norm of `L⁻¹`.
    pub(crate) inverse_norm: f64,
}

impl Whitening {
    /// `L⁻¹` times each row of kernel values, in the precision that `narrow` leads to.
    pub(crate) fn apply<T: Element + RealField + From<f32>>(
        &self,
        kernel_values: &Matrix,
        narrow: impl Fn(f64) -> T,
    ) -> Result<Matrix> {
        let size = self.inverse.nrows();
        let inverse = Mat::from_fn(size, size, |i, j| narrow(self.inverse[(i, j)]));
        let mut whitened = blank::<T>(kernel_values.rows() * size);
        whitened.par_chunks_mut(BLOCK * size).enumerate().for_each_init(
            Vec::new,
            |values, (block, whitened)| {
                let count = whitened.len() / size;
                values.clear();
                kernel_values.visit_rows(block * BLOCK..block * BLOCK + count, |_, row| {
                    values.extend(row.iter().map(|&value| T::from(value)))
                });
                let (lower, full) = (BlockStructure::TriangularLower, BlockStructure::Rectangular);
                let to = MatMut::from_column_major_slice_mut(whitened, size, count);
                let from = MatRef::from_column_major_slice(values, size, count);
                matmul(to, full, Accum::Replace, &inverse, lower, from, full, T::from(1.0), Par::Seq);
            },
        );
        Matrix::from_vec(whitened, size)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Rbf {
    pub(crate) scaling: Scaling,
    /// [size, columns], already scaled.
    pub(crate) landmarks: Vec<f32>,
    size: usize,
    pub(crate) gamma: f64,
}

impl Rbf {
    /// Without `gamma`, it is one over the total variance.
    pub(crate) fn fit(
        data: &Dataset,
        size: Option<usize>,
        gamma: Option<f64>,
        standardise: bool,
        seed: u64,
        cluster: &dyn Cluster,
    ) -> Result<Self> {
        let (columns, counts) = (data.features.columns(), cluster.gather(data.rows()));
        let (before, total) = (counts[..cluster.rank()].iter().sum::<usize>(), counts.iter().sum());
        let size = size.unwrap_or(DEFAULT_SIZE).min(total);
        if size > LARGEST_SIZE {
            refuse!(
                Options,
                ["an RBF basis holds at most {LARGEST_SIZE} rows; lower ", option("basis_size")]
            );
        }
        let bytes = 4.0 * size as f64 * (2.3 * data.rows() as f64 + 3.0 * columns as f64 + 7.0 * size as f64);
        memory::require(
            bytes,
            &format!("an RBF basis of {size} rows"),
            message!["lower ", option("basis_size")],
        )?;
        let (scaling, variance) = Scaling::fit(data, standardise, cluster);
        let chosen = sample(&mut seeded(seed), total, size).into_iter();
        let own: Vec<usize> =
            chosen.filter_map(|row| row.checked_sub(before).filter(|&row| row < data.rows())).collect();
        let landmarks = cluster.gather(scaling.apply(&data.features.select(&own))).concat();
        Ok(Self {
            scaling,
            landmarks,
            size,
            gamma: gamma.unwrap_or(if variance > 0.0 { variance.recip() } else { 1.0 }),
        })
    }

    pub(crate) fn size(&self) -> usize {
        self.size
    }

    pub(crate) fn whitening(&self) -> Result<Whitening> {
        let columns = self.landmarks.len() / self.size;
        let landmarks =
            Mat::from_fn(self.size, columns, |row, column| f64::from(self.landmarks[row * columns + column]));
        // Only the lower triangle is made and read.
        let (mut kernel, full) = (Mat::zeros(self.size, self.size), BlockStructure::Rectangular);
        let lower = BlockStructure::TriangularLower;
        matmul(
            &mut kernel,
            lower,
            Accum::Replace,
            &landmarks,
            full,
            landmarks.transpose(),
            full,
            1.0,
            Par::rayon(0),
        );
        let lengths: Vec<f64> = kernel.diagonal().column_vector().iter().copied().collect();
        kernel.par_col_iter_mut().enumerate().for_each(|(j, column)| {
            let Some(column) = column.try_as_col_major_mut() else { unreachable!("columns are contiguous") };
            let below = &mut column.as_slice_mut()[j..];
            vectorize(
                #[inline(always)]
                || {
                    for (value, length) in below.iter_mut().zip(&lengths[j..]) {
                        *value = real::exp(-self.gamma * (length + lengths[j] - 2.0 * *value).max(0.0));
                    }
                },
            );
            below[0] += RIDGE;
        });
        let Ok(factors) = kernel.llt(Side::Lower) else {
            refuse!(Options, ["the RBF kernel is degenerate; lower ", option("gamma")])
        };
        let mut inverse = Mat::zeros(self.size, self.size);
        invert_lower_triangular(inverse.as_mut(), factors.L(), Par::rayon(0));
        // Rounding takes far less than half the ridge off the least eigenvalue of `L Lᵀ`.
        Ok(Whitening { lower: factors.L().to_owned(), inverse, inverse_norm: (2.0 / RIDGE).sqrt() })
    }

    /// Each row's kernel value with each landmark.
    pub(crate) fn features(&self, rows: &Matrix) -> Result<Matrix> {
        let (columns, size) = (rows.columns(), self.size);
        let lengths =
            |rows: &[f32]| rows.chunks_exact(columns).map(|row| dot(row, row) as f32).collect::<Vec<_>>();
        let (landmarks, gamma) = (lengths(&self.landmarks), self.gamma as f32);
        let products = Multiplier::new(
            &Matrix::from_vec(vec![0f32; columns], columns)?,
            &mut self.landmarks.clone(),
            Precision::Full,
        );
        let mut features = zeros(rows.rows() * size);
        features.par_chunks_mut(BLOCK * size).enumerate().try_for_each(|(block, features)| {
            let count = features.len() / size;
            let scaled = self.scaling.apply(&rows.select(&(block * BLOCK..).take(count).collect::<Vec<_>>()));
            let own = lengths(&scaled);
            products.add_scores(&Matrix::from_vec(scaled, columns)?, 0..count, features, Fetch::All);
            vectorize(
                #[inline(always)]
                || {
                    for (row, own) in features.chunks_exact_mut(size).zip(own) {
                        for (value, landmark) in row.iter_mut().zip(&landmarks) {
                            let exponent = -gamma * math::larger(0.0, own + landmark - 2.0 * *value);
                            // Products of smaller values would be subnormal, and slow.
                            *value = if exponent < -25.0 { 0.0 } else { math::exp(exponent) };
                        }
                    }
                },
            );
            Result::<()>::Ok(())
        })?;
        Matrix::from_vec(features, size)
    }

    pub(crate) fn write(&self, file: &mut Writer) {
        self.scaling.write(file);
        file.put("rbf.landmarks", &[self.size, self.landmarks.len() / self.size], &self.landmarks);
        file.put("rbf.gamma", &[1], &[self.gamma]);
    }

    pub(crate) fn read(file: &Reader, columns: usize) -> Result<Self> {
        let (size, gamma) = (file.length("rbf.landmarks")?, file.get::<f64>("rbf.gamma", &[1])?[0]);
        if gamma <= 0.0 {
            refuse!(Model, "the RBF basis has a gamma of {gamma}; the file is damaged");
        }
        Ok(Self {
            scaling: Scaling::read(file, columns)?,
            landmarks: file.get("rbf.landmarks", &[size, columns])?,
            size,
            gamma,
        })
    }
}
