//! Rounds features and weights to bytes, after a change of basis that leaves their dot products alone.
//!
//! A transformer's activations have a few very large columns, and a scale that fits those leaves the rest
//! hardly any bits. So both factors are multiplied by random signs and a Hadamard matrix `H`, which spreads
//! every column over a block (QuaRot: Ashkboos et al., 2024). Before that, a column of the features is
//! multiplied by `c`, the square root of the size of its weights, and those are divided by it (after
//! SmoothQuant: Xiao et al., 2023):
//!
//! `x · w = H(c x) · H(w / c) / block`
//!
//! The rounding error is then about 1% of `‖c x‖ ‖w / c‖ / √columns`.

use rand::RngExt;

use super::isa::spill;
use super::lanes::{add, mul, sub};
use super::staged::RUN;
use super::{InstructionSet, Isa, Kernel, math};
use crate::system::random::seeded;

/// Vectors in a block.
const VECTORS: usize = 8;
/// A multiple of every instruction set's block.
pub(super) const BLOCK: usize = VECTORS * 16;
/// The byte that stands for zero.
pub(super) const ZERO: u8 = 128;
/// How far `c` may be from 1, since a column without weights says nothing of its features.
const MOST_SMOOTHING: f32 = 4.0;

/// What each column of the features, and of the weights, is multiplied by. Both lists have the length `padded`.
pub(super) fn factors(set: InstructionSet, weights: &[f32], columns: usize, padded: usize) -> [Vec<f32>; 2] {
    let mut squares = vec![f32::MIN_POSITIVE; padded];
    for row in weights.chunks_exact(columns) {
        squares.iter_mut().zip(row).for_each(|(sum, weight)| *sum += weight * weight);
    }
    let (mean, mut random) = (math::sum(&squares) / columns as f32, seeded(0));
    let signed = |square: &f32| {
        let size = (square / mean).powf(0.25).clamp(MOST_SMOOTHING.recip(), MOST_SMOOTHING);
        if random.random() { size } else { -size }
    };
    let for_features: Vec<f32> = squares.iter().map(signed).collect();
    let block = (VECTORS * set.lanes()) as f32;
    let for_weights = for_features.iter().map(|factor| (factor * block).recip()).collect();
    [for_features, for_weights]
}

/// Rotates rows, and writes each as whole numbers of its own step, plus [`ZERO`].
pub(super) struct Round<'a, Rows> {
    /// Whole blocks. A row that is shorter ends in zeros.
    pub(super) factors: &'a [f32],
    /// Each row, its bytes and its step.
    pub(super) rows: Rows,
}

impl<'a, Rows: Iterator<Item = (&'a [f32], (&'a mut [u8], &'a mut f32))>> Kernel for Round<'_, Rows> {
    type Output = ();
    #[inline(always)]
    unsafe fn run<I: Isa>(self) {
        #[repr(align(64))]
        struct Row([f32; 4 * RUN]);
        let (mut rotated, block) = (Row([0.0; 4 * RUN]), VECTORS * I::LANES);
        let rotated = &mut rotated.0[..self.factors.len()];
        for (values, (bytes, step)) in self.rows {
            let mut from = values.as_ptr();
            if values.len() < rotated.len() {
                rotated[..values.len()].copy_from_slice(values);
                rotated[values.len()..].fill(0.0);
                from = rotated.as_mut_ptr();
            }
            let (to, mut least, mut most) = (rotated.as_mut_ptr(), I::splat(0.0), I::splat(0.0));
            for first in (0..self.factors.len() / block).map(|index| index * block) {
                let mut vectors = [I::splat(0.0); VECTORS];
                for v in 0..VECTORS {
                    // SAFETY: the row, the factors and `rotated` each hold these blocks.
                    let place = first + v * I::LANES;
                    vectors[v] =
                        mul::<I>(I::load(from.add(place)), I::load(self.factors.as_ptr().add(place)));
                }
                hadamard::<I>(&mut vectors);
                for v in 0..VECTORS {
                    I::store(to.add(first + v * I::LANES), vectors[v]);
                    (least, most) = (I::min(least, vectors[v]), I::max(most, vectors[v]));
                }
            }
            let sizes: [f32; 16] = spill::<I, _>(I::max(most, mul::<I>(least, I::splat(-1.0))));
            *step = math::larger(math::max(&sizes) / 127.0, f32::MIN_POSITIVE);
            let inverse = step.recip();
            for (byte, value) in bytes.iter_mut().zip(&*rotated) {
                *byte = math::round(value * inverse).1 as u8 ^ ZERO;
            }
        }
    }
}

/// The fast Walsh-Hadamard transform: a sum and a difference at each distance that is a power of two.
#[inline(always)]
unsafe fn hadamard<I: Isa>(vectors: &mut [I::Vector; VECTORS]) {
    across_vectors::<I, 1>(vectors);
    across_vectors::<I, 2>(vectors);
    across_vectors::<I, 4>(vectors);
    across_lanes::<I, 1>(vectors);
    across_lanes::<I, 2>(vectors);
    across_lanes::<I, 4>(vectors);
    across_lanes::<I, 8>(vectors);
}

#[inline(always)]
unsafe fn across_vectors<I: Isa, const DISTANCE: usize>(vectors: &mut [I::Vector; VECTORS]) {
    for v in 0..VECTORS {
        if v & DISTANCE == 0 {
            let (a, b) = (vectors[v], vectors[v | DISTANCE]);
            (vectors[v], vectors[v | DISTANCE]) = (add::<I>(a, b), sub::<I>(a, b));
        }
    }
}

#[inline(always)]
unsafe fn across_lanes<I: Isa, const DISTANCE: usize>(vectors: &mut [I::Vector; VECTORS]) {
    if DISTANCE >= I::LANES {
        return;
    }
    let signs: [f32; 16] = std::array::from_fn(|lane| if lane & DISTANCE == 0 { 1.0 } else { -1.0 });
    for vector in vectors {
        *vector = I::mul_add(I::swap_lanes(*vector, DISTANCE), *vector, I::load(signs.as_ptr()));
    }
}
