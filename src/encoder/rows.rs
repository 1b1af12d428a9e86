//! The steps of a transformer that take each token's row alone.

use crate::simd::{math, vectorize};

/// Layer normalisation: `(x − mean) / √(variance + ε) · weight + bias`.
pub(super) struct Norm {
    pub weight: Vec<f32>,
    pub bias: Vec<f32>,
    pub epsilon: f32,
}

impl Norm {
    pub fn apply(&self, rows: &[f32], out: &mut [f32]) {
        let width = self.weight.len();
        vectorize(
            #[inline(always)]
            || {
                for (row, out) in rows.chunks_exact(width).zip(out.chunks_exact_mut(width)) {
                    let mean = math::sum_pairs(row, row, |x, _| x) / width as f32;
                    let variance = math::sum_pairs(row, row, |x, _| (x - mean) * (x - mean)) / width as f32;
                    let inverse = (variance + self.epsilon).sqrt().recip();
                    for ((out, x), (weight, bias)) in
                        out.iter_mut().zip(row).zip(self.weight.iter().zip(&self.bias))
                    {
                        *out = (x - mean) * inverse * weight + bias;
                    }
                }
            },
        );
    }
}

pub(super) fn add(sums: &mut [f32], values: &[f32]) {
    vectorize(
        #[inline(always)]
        || sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value),
    );
}
