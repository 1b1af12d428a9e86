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
//!
//! AVX2 sums products of bytes in 16 bits, and widens the sums after every [`SHORT_STEPS`] steps. There the 16
//! features and 16 weights that meet in such a sum are kept short enough for the Cauchy-Schwarz inequality to rule
//! out an overflow.

use rand::RngExt;

use super::isa::spill;
use super::lanes::{add, mul, sub};
use super::staged::RUN;
use super::{Isa, Kernel, math};
use crate::system::random::seeded;

/// The columns that are rotated together.
pub(super) const BLOCK: usize = 128;
/// The most vectors in a block. Narrower instruction sets do not favour bytes.
const VECTORS: usize = BLOCK / 8;
/// The steps, of two products each, in a 16-bit sum.
pub(super) const SHORT_STEPS: usize = 8;
/// The greatest Euclidean lengths of the features and of the weights in a 16-bit sum. Rounding adds at most 2 to each,
/// and `208 · 157 < 2¹⁵`. For normally distributed numbers they bind about when the range of a byte does.
const LONGEST_FEATURES: f32 = 206.0;
const LONGEST_WEIGHTS: f32 = 155.0;
/// The byte that stands for zero.
pub(super) const ZERO: u8 = 128;
/// How far `c` may be from 1, since a column without weights says nothing of its features.
const MOST_SMOOTHING: f32 = 4.0;

/// What each column of the features, and of the weights, is multiplied by. Both lists have the length `padded`.
pub(super) fn factors(weights: &[f32], columns: usize, padded: usize) -> [Vec<f32>; 2] {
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
    let for_weights = for_features.iter().map(|factor| (factor * BLOCK as f32).recip()).collect();
    [for_features, for_weights]
}

/// Which factor of the product some rows are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Features,
    Weights,
}

/// Rotates rows, and writes each as whole numbers of its own step, plus [`ZERO`].
pub(super) struct Round<'a, Rows> {
    pub(super) side: Side,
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
        assert!(BLOCK <= VECTORS * I::LANES);
        let mut rotated = Row([0.0; 4 * RUN]);
        let rotated = &mut rotated.0[..self.factors.len()];
        for (values, (bytes, step)) in self.rows {
            let is_padded = values.len() < rotated.len();
            if is_padded {
                rotated[..values.len()].copy_from_slice(values);
                rotated[values.len()..].fill(0.0);
            }
            let to = rotated.as_mut_ptr();
            let from = if is_padded { to.cast_const() } else { values.as_ptr() };
            for first in (0..self.factors.len() / BLOCK).map(|index| index * BLOCK) {
                let mut vectors = [I::splat(0.0); VECTORS];
                // SAFETY: the row, the factors and `rotated` each hold these blocks.
                for v in 0..BLOCK / I::LANES {
                    let place = first + v * I::LANES;
                    vectors[v] =
                        mul::<I>(I::load(from.add(place)), I::load(self.factors.as_ptr().add(place)));
                }
                hadamard::<I>(&mut vectors);
                for v in 0..BLOCK / I::LANES {
                    I::store(to.add(first + v * I::LANES), vectors[v]);
                }
            }
            *step = math::larger(least_step::<I>(rotated, self.side), f32::MIN_POSITIVE);
            let inverse = step.recip();
            for (byte, value) in bytes.iter_mut().zip(&*rotated) {
                *byte = math::round(value * inverse).1 as u8 ^ ZERO;
            }
        }
    }
}

/// The least step at which `values` fit in bytes, and no sum of their products overflows.
#[inline(always)]
unsafe fn least_step<I: Isa>(values: &[f32], side: Side) -> f32 {
    let (mut most_size, mut most_square) = (I::splat(0.0), I::splat(0.0));
    for group in values.as_chunks::<{ 4 * SHORT_STEPS }>().0 {
        let (mut sizes, mut squares) = (I::splat(0.0), I::splat(0.0));
        for vector in group.chunks_exact(I::LANES) {
            let vector = I::load(vector.as_ptr());
            let mut size = I::max(vector, mul::<I>(vector, I::splat(-1.0)));
            // Two neighbouring products are added with saturation, and an unsigned feature can be 255.
            if I::HAS_SHORT_SUMS && side == Side::Weights {
                size = add::<I>(size, I::swap_lanes(size, 1));
            }
            (sizes, squares) = (I::max(sizes, size), I::mul_add(squares, vector, vector));
        }
        most_size = I::max(most_size, sizes);
        if I::HAS_SHORT_SUMS {
            // One sum takes the first two columns of every four, and another the last two.
            let pairs = add::<I>(squares, I::swap_lanes(squares, 1));
            most_square = I::max(most_square, add::<I>(pairs, I::swap_lanes(pairs, 4)));
        }
    }
    let [sizes, squares]: [[f32; 16]; 2] = [spill::<I, _>(most_size), spill::<I, _>(most_square)];
    let longest = if side == Side::Weights { LONGEST_WEIGHTS } else { LONGEST_FEATURES };
    math::larger(math::max(&sizes) / 127.0, math::max(&squares).sqrt() / longest)
}

/// The fast Walsh-Hadamard transform: a sum and a difference at each distance that is a power of two.
#[inline(always)]
unsafe fn hadamard<I: Isa>(vectors: &mut [I::Vector; VECTORS]) {
    across_vectors::<I, 1>(vectors);
    across_vectors::<I, 2>(vectors);
    across_vectors::<I, 4>(vectors);
    across_vectors::<I, 8>(vectors);
    across_lanes::<I, 1>(vectors);
    across_lanes::<I, 2>(vectors);
    across_lanes::<I, 4>(vectors);
    across_lanes::<I, 8>(vectors);
}

#[inline(always)]
unsafe fn across_vectors<I: Isa, const DISTANCE: usize>(vectors: &mut [I::Vector; VECTORS]) {
    for v in 0..VECTORS {
        if v & DISTANCE == 0 && v | DISTANCE < BLOCK / I::LANES {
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
    for vector in &mut vectors[..BLOCK / I::LANES] {
        *vector = I::mul_add(I::swap_lanes(*vector, DISTANCE), *vector, I::load(signs.as_ptr()));
    }
}
