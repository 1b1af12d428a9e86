//! Arithmetic on long vectors. Results do not depend on the number of threads.

use rayon::prelude::*;

use crate::simd::vectorize;

const CHUNK: usize = 1 << 16;

pub(crate) fn dot<T: Copy + Into<f64> + Sync>(a: &[T], b: &[f64]) -> f64 {
    let part = |(a, b): (&[T], &[f64])| {
        vectorize(
            #[inline(always)]
            || {
                let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<16>(), b.as_chunks::<16>());
                let mut chains = [0.0; 16];
                for (a, b) in a.iter().zip(b) {
                    chains = std::array::from_fn(|lane| chains[lane] + a[lane].into() * b[lane]);
                }
                chains.iter().sum::<f64>()
                    + a_rest.iter().zip(b_rest).map(|(&a, b)| a.into() * b).sum::<f64>()
            },
        )
    };
    if a.len() <= CHUNK {
        return part((a, b));
    }
    a.par_chunks(CHUNK).zip(b.par_chunks(CHUNK)).map(part).collect::<Vec<_>>().iter().sum()
}

/// `sum += factor · values`.
pub(super) fn add_scaled<T: Copy + Into<f64> + Sync>(sum: &mut [f64], factor: f64, values: &[T]) {
    sum.par_chunks_mut(CHUNK).zip(values.par_chunks(CHUNK)).for_each(|(sum, values)| {
        vectorize(
            #[inline(always)]
            || sum.iter_mut().zip(values).for_each(|(sum, &value)| *sum += factor * value.into()),
        );
    });
}
