//! The few dense factorisations that preconditioning needs. Each runs on one thread: they are small,
//! and callers spread them over the cores.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::householder::{
    apply_block_householder_sequence_on_the_left_in_place_scratch as reflect_scratch,
    apply_block_householder_sequence_on_the_left_in_place_with_conj as reflect,
};
use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::linalg::qr::no_pivoting::factor::{qr_in_place, qr_in_place_scratch, recommended_block_size};
use faer::linalg::triangular_solve::{solve_lower_triangular_in_place, solve_upper_triangular_in_place};
use faer::{Accum, Conj, Mat, MatMut, MatRef, Par};

/// The lower triangle of `Zᵀ Z` for `Z` [rows, width], given row by row.
pub(super) fn gram(rows: &[f32], width: usize) -> Mat<f32> {
    let mut gram = Mat::zeros(width, width);
    if !rows.is_empty() {
        let (z, full) =
            (MatRef::from_row_major_slice(rows, rows.len() / width, width), BlockStructure::Rectangular);
        matmul(
            &mut gram,
            BlockStructure::TriangularLower,
            Accum::Replace,
            z.transpose(),
            full,
            z,
            full,
            1.0,
            Par::Seq,
        );
    }
    gram
}

/// As many orthonormal vectors as were given, spanning at least the same space.
pub(super) fn orthonormal(mut vectors: Mat<f32>) -> Mat<f32> {
    let ((length, count), largest) = (vectors.shape(), vectors.norm_max());
    let mut basis = Mat::identity(length, count);
    if largest.is_normal() {
        vectors *= faer::Scale(largest.recip());
        let block = recommended_block_size::<f32>(length, count);
        let scratch = qr_in_place_scratch::<f32>(length, count, block, Par::Seq, Default::default());
        let mut scratch = MemBuffer::new(scratch.or(reflect_scratch::<f32>(length, block, count)));
        let (stack, mut factors) = (MemStack::new(&mut scratch), Mat::zeros(block, count));
        qr_in_place(vectors.as_mut(), factors.as_mut(), Par::Seq, stack, Default::default());
        reflect(vectors.as_ref(), factors.as_ref(), Conj::No, basis.as_mut(), Par::Seq, stack);
    }
    if basis.is_all_finite() { basis } else { Mat::identity(length, count) }
}

/// `L` of `L Lᵀ`, or nothing if the matrix overflowed.
pub(super) struct Cholesky(Option<Mat<f32>>);

impl Cholesky {
    /// From the lower triangle of a positive semidefinite matrix.
    pub(super) fn new(matrix: &Mat<f32>) -> Self {
        let mut scratch =
            MemBuffer::new(cholesky_in_place_scratch::<f32>(matrix.nrows(), Par::Seq, Default::default()));
        // Collinear columns leave it singular, to `f32`, until the diagonal is lifted.
        Self([1e-6, 3e-5, 1e-3, 3e-2].into_iter().find_map(|lift| {
            let (mut lifted, stack) = (matrix.clone(), MemStack::new(&mut scratch));
            lifted.diagonal_mut().column_vector_mut().iter_mut().for_each(|value| *value *= 1.0 + lift);
            cholesky_in_place(lifted.as_mut(), Default::default(), Par::Seq, stack, Default::default())
                .ok()
                .map(|_| lifted)
        }))
    }

    pub(super) fn solve(&self, vector: &mut [f32]) {
        if let Some(lower) = &self.0 {
            let mut vector = MatMut::from_column_major_slice_mut(vector, lower.nrows(), 1);
            solve_lower_triangular_in_place(lower.as_ref(), vector.as_mut(), Par::Seq);
            solve_upper_triangular_in_place(lower.transpose(), vector, Par::Seq);
        }
    }
}
