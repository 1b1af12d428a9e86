//! Filtering, rectification and pooling in one sweep: a response never leaves its register tile.
//!
//! Patches and filters both have an even and an odd half. With `e` and `o` the products of those halves,
//! a filter responds `e + o` and its mirror image `e − o`, so the pair costs as much as one filter.

use std::ops::Range;

use super::format::{Aligned, BytePairs, Floats, Format, even_runs};
use super::tiles::outer_product;
use super::{InstructionSet, Isa, Kernel, math};

/// Patches in one register tile.
const TILE: usize = 6;
/// The length that patches and filters are scaled to stay within. Its square fits an `i32`.
const LONGEST: f32 = 32_000.0;

/// Pairs of filters in the kernel's order: [block of two vectors, step, lane].
pub(crate) struct FilterBank {
    set: InstructionSet,
    words: Aligned,
    /// 32-bit words in a patch: each holds a float, or two 16-bit integers.
    steps: usize,
    /// Pairs of filters, padded to whole blocks.
    width: usize,
    /// What patches are multiplied by, and what responses come out multiplied by.
    patch_scale: f32,
    response_scale: f32,
    threshold: f32,
}

/// Patches that are pooled together, cut into tiles.
pub(crate) struct Cell {
    places: Vec<usize>,
    tiles: Vec<Range<usize>>,
}

impl Cell {
    pub(crate) fn new(places: Vec<usize>) -> Self {
        Self { tiles: even_runs(places.len(), TILE), places }
    }
}

/// Two numbers as the 16-bit halves of one word.
#[inline(always)]
fn pair(low: f32, high: f32) -> f32 {
    let whole = |value: f32| math::round(-math::larger(-LONGEST, -math::larger(-LONGEST, value))).1 as u32;
    f32::from_bits(whole(low) & 0xffff | whole(high) << 16)
}

impl FilterBank {
    /// `filters` is [pairs, components], each no longer than 1. No patch may be longer than `longest`.
    pub(crate) fn new(
        set: InstructionSet,
        filters: &[f32],
        components: usize,
        longest: f32,
        threshold: f32,
    ) -> Self {
        assert!(components.is_multiple_of(4));
        let (block, pairs) = (2 * set.lanes(), set.favours_pairs());
        let steps = if pairs { components / 2 } else { components };
        let width = (filters.len() / components).next_multiple_of(block);
        let mut words = Aligned::zeros(width * steps);
        for (index, filter) in filters.chunks_exact(components).enumerate() {
            for step in 0..steps {
                words[(index / block * steps + step) * block + index % block] = if pairs {
                    pair(filter[2 * step] * LONGEST, filter[2 * step + 1] * LONGEST)
                } else {
                    filter[step]
                };
            }
        }
        let patch_scale = if pairs { LONGEST / longest.max(1.0) } else { 1.0 };
        let response_scale = if pairs { patch_scale * LONGEST } else { 1.0 };
        Self { set, words, steps, width, patch_scale, response_scale, threshold }
    }

    /// The length of each row of [`pool`](Self::pool)'s sums.
    pub(crate) fn width(&self) -> usize {
        self.width
    }

    /// Multiplies each place of `patches` [components, places] by its factor, as [steps, places].
    #[inline(always)]
    pub(crate) fn pack(&self, patches: &[f32], factors: &[f32], words: &mut Vec<f32>) {
        let (places, scale) = (factors.len(), self.patch_scale);
        words.clear();
        if self.set.favours_pairs() {
            words.resize(patches.len() / 2, 0.0);
            for (words, both) in words.chunks_exact_mut(places).zip(patches.chunks_exact(2 * places)) {
                let (low, high) = both.split_at(places);
                for (((word, low), high), factor) in words.iter_mut().zip(low).zip(high).zip(factors) {
                    *word = pair(low * factor * scale, high * factor * scale);
                }
            }
        } else {
            for row in patches.chunks_exact(places) {
                words.extend(row.iter().zip(factors).map(|(value, factor)| value * factor));
            }
        }
    }

    /// Sets `sums` [mirror, sign, width] to the cell's totals of `max(0, ±response − threshold)`.
    pub(crate) fn pool(&self, packed: &[f32], cell: &Cell, scratch: &mut Vec<f32>, sums: &mut [f32]) {
        assert_eq!(sums.len(), 4 * self.width);
        scratch.clear();
        for tile in &cell.tiles {
            for row in packed.chunks_exact(packed.len() / self.steps) {
                scratch.extend(cell.places[tile.clone()].iter().map(|&place| row[place]));
            }
        }
        assert_eq!(scratch.len(), cell.places.len() * self.steps);
        self.set.run(Pool { bank: self, patches: scratch, cell, sums });
    }
}

struct Pool<'a> {
    bank: &'a FilterBank,
    /// [tile, step, patch].
    patches: &'a [f32],
    cell: &'a Cell,
    sums: &'a mut [f32],
}

impl Kernel for Pool<'_> {
    type Output = ();
    #[inline(always)]
    unsafe fn run<I: Isa>(self) {
        if self.bank.set.favours_pairs() { self.sweep::<I, BytePairs>() } else { self.sweep::<I, Floats>() }
    }
}

impl Pool<'_> {
    #[inline(always)]
    unsafe fn sweep<I: Isa, F: Format>(self) {
        let FilterBank { steps, width, response_scale, threshold, .. } = *self.bank;
        let bound = threshold * response_scale;
        // SAFETY: `new` made `steps` words for each of `width` filters, and `pool` checked the rest.
        for first in (0..width).step_by(2 * I::LANES) {
            let filters = self.bank.words.as_ptr().add(first * steps);
            let mut totals = [[I::splat(0.0); 2]; 4];
            for tile in &self.cell.tiles {
                let patches = self.patches.as_ptr().add(tile.start * steps);
                macro_rules! sizes {
                    ($($size:literal)+) => {
                        match tile.len() {
                            $($size => add_tile::<I, F, $size>(&mut totals, filters, patches, steps, bound),)+
                            _ => unreachable!(),
                        }
                    };
                }
                sizes!(1 2 3 4 5 6);
            }
            // `max(0, r − t) = max(r, t) − t`, so the thresholds come off once, here.
            let thresholds = I::splat(-threshold * self.cell.places.len() as f32);
            for (row, totals) in totals.into_iter().enumerate() {
                let unit = I::splat([1.0, -1.0][row % 2] / response_scale);
                for v in 0..2 {
                    let to = self.sums.as_mut_ptr().add(row * width + first + v * I::LANES);
                    I::store(to, I::mul_add(thresholds, totals[v], unit));
                }
            }
        }
    }
}

/// Adds `max(r, bound)` and `min(r, −bound)` for the responses of `C` patches to a block of filters.
#[inline(always)]
unsafe fn add_tile<I: Isa, F: Format, const C: usize>(
    totals: &mut [[I::Vector; 2]; 4],
    filters: *const f32,
    patches: *const f32,
    steps: usize,
    bound: f32,
) {
    let even = products::<I, F, C>(filters, patches, 0..steps / 2);
    let odd = products::<I, F, C>(filters, patches, steps / 2..steps);
    let (one, above, below) = (I::splat(1.0), I::splat(bound), I::splat(-bound));
    for v in 0..2 {
        for c in 0..C {
            let (even, odd) = (F::to_f32::<I>(even[c][v]), F::to_f32::<I>(odd[c][v]));
            for mirror in 0..2 {
                let response = I::mul_add(even, odd, I::splat([1.0, -1.0][mirror]));
                totals[2 * mirror][v] = I::mul_add(totals[2 * mirror][v], I::max(response, above), one);
                totals[2 * mirror + 1][v] =
                    I::mul_add(totals[2 * mirror + 1][v], I::min(response, below), one);
            }
        }
    }
}

#[inline(always)]
unsafe fn products<I: Isa, F: Format, const C: usize>(
    filters: *const f32,
    patches: *const f32,
    steps: Range<usize>,
) -> [[I::Vector; 2]; C] {
    let mut sums = [[I::splat(0.0); 2]; C];
    for step in steps {
        let from = filters.add(2 * step * I::LANES);
        outer_product::<I, F, C>(
            &mut sums,
            [I::load(from), I::load(from.add(I::LANES))],
            patches.add(step * C),
        );
    }
    sums
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;

    #[test]
    fn every_instruction_set_pools_like_plain_loops() {
        let mut random = crate::system::random::seeded(0);
        for set in InstructionSet::available() {
            for (pairs, places) in (1..40).zip((1..15).cycle()) {
                let mut draw = |count, most: f32| -> Vec<f32> {
                    (0..count).map(|_| random.random_range(-most..most)).collect()
                };
                let (filters, patches, factors) =
                    (draw(pairs * 12, 0.28), draw(12 * places, 2.0), draw(places, 2.0));
                let bank = FilterBank::new(set, &filters, 12, 14.0, 0.3);
                let (mut packed, mut sums) = (Vec::new(), vec![0.0; 4 * bank.width()]);
                bank.pack(&patches, &factors, &mut packed);
                bank.pool(&packed, &Cell::new((0..places).collect()), &mut Vec::new(), &mut sums);
                for (row, (mirror, sign)) in
                    [(1.0, 1.0), (1.0, -1.0), (-1.0, 1.0), (-1.0, -1.0)].iter().enumerate()
                {
                    for (filter, found) in filters.chunks(12).zip(&sums[row * bank.width()..]) {
                        let response = |place: usize| {
                            let term = |k: usize| filter[k] * patches[k * places + place] * factors[place];
                            (0..6).map(term).sum::<f32>() + mirror * (6..12).map(term).sum::<f32>()
                        };
                        let expected: f32 =
                            (0..places).map(|place| (sign * response(place) - 0.3).max(0.0)).sum();
                        assert!((found - expected).abs() < 3e-3, "{}: {found} and {expected}", set.name());
                    }
                }
            }
        }
    }
}
