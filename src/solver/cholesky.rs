//! Cholesky factors of matrices that rounding may have left singular.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::triangular_solve::{solve_lower_triangular_in_place, solve_upper_triangular_in_place};
use faer::traits::RealField;
use faer::{Mat, MatMut, Par};

/// Multiply-adds in a factorisation or a product that is worth more than one thread.
const PARALLEL_WORK: usize = 1 << 25;

pub(super) fn parallelism(work: usize) -> Par {
    if work < PARALLEL_WORK { Par::Seq } else { Par::rayon(0) }
}

/// The lower triangle holds `L` of `L Lᵀ`. There is none if the matrix overflowed.
pub(super) struct Cholesky<T>(pub(super) Option<Mat<T>>);

impl<T: RealField + Copy> Cholesky<T> {
    /// From the lower triangle of a positive semidefinite matrix. Its diagonal is multiplied by one plus
    /// the first of `lifts` that makes it definite.
    pub(super) fn new(matrix: &Mat<T>, lifts: &[T]) -> Self {
        let (size, par) = (matrix.nrows(), parallelism(matrix.nrows().pow(3) / 6));
        let mut scratch = MemBuffer::new(cholesky_in_place_scratch::<T>(size, par, Default::default()));
        Self(lifts.iter().find_map(|&lift| {
            let (mut lifted, stack) = (matrix.clone(), MemStack::new(&mut scratch));
            lifted
                .diagonal_mut()
                .column_vector_mut()
                .iter_mut()
                .for_each(|value| *value = *value + lift * *value);
            let outcome =
                cholesky_in_place(lifted.as_mut(), Default::default(), par, stack, Default::default());
            outcome.ok().map(|_| lifted)
        }))
    }

    /// Multiplies consecutive vectors by the inverse.
    pub(super) fn solve(&self, vectors: &mut [T]) {
        if let Some(lower) = &self.0 {
            let count = vectors.len() / lower.nrows();
            let mut vectors = MatMut::from_column_major_slice_mut(vectors, lower.nrows(), count);
            solve_lower_triangular_in_place(lower.as_ref(), vectors.as_mut(), Par::Seq);
            solve_upper_triangular_in_place(lower.transpose(), vectors, Par::Seq);
        }
    }
}
