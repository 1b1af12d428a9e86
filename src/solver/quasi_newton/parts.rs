//! Unknowns that fall into independent problems, as the outputs of one-vs-all do. Each part then learns
//! its own curvature (partitioned quasi-Newton: Griewank and Toint, 1982), while all share the passes.

use std::ops::Range;

use rayon::prelude::*;

use crate::simd::vector::{CHUNK, short_dot, sum_over};

/// A vector is `count` parts of `length` weights, and then any biases, which go to the parts in turn.
#[derive(Clone, Copy)]
pub(super) struct Parts {
    pub(super) count: usize,
    pub(super) length: usize,
}

/// A vector, and a factor for each of its parts.
pub(super) type Multiple<'a> = (Vec<f64>, &'a [f32]);

impl Parts {
    /// Adds up `work` over each part. It is given the part's number and a piece's place, and must be
    /// `#[inline(always)]`.
    fn sum_over<T: Send>(
        self,
        values: &mut [T],
        work: impl Fn(usize, Range<usize>, &mut [T]) -> f64 + Sync,
    ) -> Vec<f64> {
        let (weights, biases) = values.split_at_mut(self.count * self.length);
        let parts = weights.par_chunks_mut(self.length).enumerate().with_min_len(CHUNK.div_ceil(self.length));
        let sum = |(part, values): (usize, &mut [T])| {
            let first = part * self.length;
            sum_over(
                values,
                #[inline(always)]
                |place, values| work(part, first + place.start..first + place.end, values),
            )
        };
        let mut sums: Vec<f64> = parts.map(sum).collect();
        for (index, bias) in biases.chunks_mut(1).enumerate() {
            let (part, place) = (index % self.count, self.count * self.length + index);
            sums[part] += work(part, place..place + 1, bias);
        }
        sums
    }

    pub(super) fn dots(self, a: &[f32], b: &[f32]) -> Vec<f64> {
        self.sum_over(
            &mut vec![(); a.len()],
            #[inline(always)]
            |_, place, _| short_dot(&a[place.clone()], &b[place]),
        )
    }

    pub(super) fn scale(self, values: &mut [f32], factors: &[f64]) {
        self.sum_over(
            values,
            #[inline(always)]
            |part, _, values| {
                let factor = factors[part] as f32;
                values.iter_mut().for_each(|value| *value *= factor);
                0.0
            },
        );
    }

    /// Adds a multiple of one vector to `sum`, and returns its products with another, in one sweep.
    pub(super) fn add_then_dots(
        self,
        sum: &mut [f32],
        added: Option<Multiple>,
        other: Option<&[f32]>,
    ) -> Vec<f64> {
        self.sum_over(
            sum,
            #[inline(always)]
            |part, place, sum| {
                if let Some((factors, added)) = &added {
                    let factor = factors[part] as f32;
                    sum.iter_mut().zip(&added[place.clone()]).for_each(|(sum, added)| *sum += factor * added);
                }
                match other {
                    Some(other) => short_dot(sum, &other[place]),
                    None => 0.0,
                }
            },
        )
    }
}
