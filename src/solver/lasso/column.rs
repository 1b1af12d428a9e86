//! One column of the features, and its products with vectors that have a number for each row.

use crate::simd::math;
use crate::simd::vector::short_dot;

/// Independent sums in a dense product: four of the widest vectors.
const CHAINS: usize = 64;

/// Its methods are for use inside [`vectorize`](crate::simd::vectorize).
pub(super) enum Column {
    Dense(Vec<f32>),
    /// Rows and their values.
    Sparse(Vec<(u32, f32)>),
}

impl Column {
    /// `Σ_i term(x_i, [a_i, b_i, ...])`.
    #[inline(always)]
    pub(super) fn sum<const N: usize>(
        &self,
        vectors: [&[f32]; N],
        term: impl Fn(f32, [f32; N]) -> f32,
    ) -> f64 {
        let at = |row: usize| std::array::from_fn(|vector| vectors[vector][row]);
        match self {
            Self::Dense(values) => {
                let (chunks, mut chains) = (values.as_chunks::<CHAINS>().0, [0.0; CHAINS]);
                for (chunk, values) in chunks.iter().enumerate() {
                    let parts: [&[f32; CHAINS]; N] =
                        std::array::from_fn(|v| &vectors[v].as_chunks().0[chunk]);
                    for lane in 0..CHAINS {
                        chains[lane] += term(values[lane], std::array::from_fn(|vector| parts[vector][lane]));
                    }
                }
                let first = chunks.len() * CHAINS;
                let (values, count) = (&values[first..], values.len() - first);
                let rests: [&[f32]; N] = std::array::from_fn(|vector| &vectors[vector][first..][..count]);
                let mut rest = [0.0; CHAINS];
                for lane in 0..count.min(CHAINS) {
                    rest[lane] = term(values[lane], std::array::from_fn(|vector| rests[vector][lane]));
                }
                (math::sum(&chains) + math::sum(&rest)).into()
            }
            Self::Sparse(entries) => {
                let ((pairs, last), mut chains) = (entries.as_chunks::<2>(), [0.0; 2]);
                for [first, second] in pairs {
                    chains[0] += term(first.1, at(first.0 as usize));
                    chains[1] += term(second.1, at(second.0 as usize));
                }
                for &(row, value) in last {
                    chains[0] += term(value, at(row as usize));
                }
                (chains[0] + chains[1]).into()
            }
        }
    }

    /// Adds `factor · x_i · a_i` to each of `sums`.
    #[inline(always)]
    pub(super) fn add_product(&self, factor: f32, vector: &[f32], sums: &mut [f32]) {
        match self {
            Self::Dense(values) => {
                for (sum, (value, other)) in sums.iter_mut().zip(values.iter().zip(vector)) {
                    *sum += factor * value * other;
                }
            }
            Self::Sparse(entries) => {
                let vector = &vector[..sums.len()];
                for &(row, value) in entries {
                    sums[row as usize] += factor * value * vector[row as usize];
                }
            }
        }
    }

    #[inline(always)]
    pub(super) fn precise_dot(&self, vector: &[f64]) -> f64 {
        match self {
            Self::Dense(values) => short_dot(values, vector),
            Self::Sparse(entries) => {
                entries.iter().map(|&(row, x)| f64::from(x) * vector[row as usize]).sum()
            }
        }
    }

    #[inline(always)]
    pub(super) fn add_precisely(&self, factor: f64, sums: &mut [f64]) {
        match self {
            Self::Dense(values) => {
                for (sum, &value) in sums.iter_mut().zip(values) {
                    *sum += factor * f64::from(value);
                }
            }
            Self::Sparse(entries) => {
                for &(row, value) in entries {
                    sums[row as usize] += factor * f64::from(value);
                }
            }
        }
    }
}
