//! A few small filters applied at every place of a picture.

use super::format::Floats;
use super::tiles::outer_product;
use super::{InstructionSet, Isa, Kernel};

/// Components in one register tile.
pub(crate) const TILE: usize = 6;
/// Pixels that [`correlate`] may read past the last patch, and that its rows are a multiple of.
pub(crate) const SLACK: usize = 32;

/// `out[c, p] = Σⱼ weights[j, c] · pixels[p + offsets[j]]`, for `p` below `places`. Components come in
/// multiples of [`TILE`].
pub(crate) fn correlate(pixels: &[f32], offsets: &[usize], weights: &[f32], places: usize, out: &mut [f32]) {
    let components = out.len() / places;
    assert!(places.is_multiple_of(SLACK) && components.is_multiple_of(TILE));
    assert!(weights.len() == offsets.len() * components);
    assert!(offsets.iter().all(|offset| offset + places <= pixels.len()));
    InstructionSet::current().run(Correlate { pixels, offsets, weights, places, out });
}

struct Correlate<'a> {
    pixels: &'a [f32],
    offsets: &'a [usize],
    weights: &'a [f32],
    places: usize,
    out: &'a mut [f32],
}

impl Kernel for Correlate<'_> {
    type Output = ();
    #[inline(always)]
    unsafe fn run<I: Isa>(self) {
        let Self { pixels, offsets, weights, places, out } = self;
        let components = out.len() / places;
        // SAFETY: `correlate` asserts the bounds of all three arrays.
        for place in (0..places).step_by(2 * I::LANES) {
            for first in (0..components).step_by(TILE) {
                let mut sums = [[I::splat(0.0); 2]; TILE];
                for (j, offset) in offsets.iter().enumerate() {
                    let from = pixels.as_ptr().add(place + offset);
                    let vectors = [I::load(from), I::load(from.add(I::LANES))];
                    let words = weights.as_ptr().add(j * components + first);
                    outer_product::<I, Floats, TILE>(&mut sums, vectors, words);
                }
                for c in 0..TILE {
                    for v in 0..2 {
                        let at = (first + c) * places + place + v * I::LANES;
                        I::store(out.as_mut_ptr().add(at), sums[c][v]);
                    }
                }
            }
        }
    }
}
