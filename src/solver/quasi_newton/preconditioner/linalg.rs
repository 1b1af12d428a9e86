//! The few dense factorisations that preconditioning needs. faer runs on one thread at a time: they are
//! small, and are spread over the cores here or by callers.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::householder::{
    apply_block_householder_sequence_on_the_left_in_place_scratch as reflect_scratch,
    apply_block_householder_sequence_on_the_left_in_place_with_conj as reflect,
};
use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::linalg::qr::no_pivoting::factor::{qr_in_place, qr_in_place_scratch, recommended_block_size};
use faer::{Accum, Conj, Mat, MatRef, Par};

/// The lower triangle of `Zᵀ Z` for `Z` [rows, width], given row by row.
pub(super) fn gram(rows: &[f32], width: usize) -> Mat<f32> {
    products(MatRef::from_row_major_slice(rows, rows.len() / width, width))
}

/// Whether a product with a square matrix is worth a second thread.
fn is_large(z: MatRef<f32>) -> bool {
    z.nrows() > 2 * z.ncols() && z.nrows() * z.ncols() * z.ncols() > 1 << 24
}

fn products(z: MatRef<f32>) -> Mat<f32> {
    if is_large(z) {
        let (top, bottom) = z.split_at_row(z.nrows() / 2);
        let (top, bottom) = rayon::join(|| products(top), || products(bottom));
        return top + bottom;
    }
    let (mut gram, full) = (Mat::zeros(z.ncols(), z.ncols()), BlockStructure::Rectangular);
    if z.nrows() > 0 {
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

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;

    #[test]
    fn a_basis_is_orthonormal_and_keeps_the_span_however_dependent_the_vectors() {
        let mut random = crate::system::random::seeded(0);
        for own in [1.0, 1e-2, 1e-4, 0.0] {
            let vectors =
                Mat::from_fn(200, 24, |row, _| (row % 7) as f32 + own * random.random_range(-1.0..1.0));
            let basis = orthonormal(vectors.clone());
            assert!((basis.transpose() * &basis - Mat::<f32>::identity(24, 24)).norm_max() < 2e-5);
            assert!(
                (&basis * (basis.transpose() * &vectors) - &vectors).norm_max() < 1e-4 * vectors.norm_max()
            );
        }
    }
}
