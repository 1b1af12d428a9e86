//! Patch features on the vector kernels, one picture at a time.

use std::collections::BTreeMap;

use super::learn::norm;
use super::views::Pooling;
use super::{CONTRAST_FLOOR, LEVELS, Patches};
use crate::simd::correlate::{SLACK, correlate};
use crate::simd::patches::{Cell, FilterBank};
use crate::simd::{math, vectorize};
use crate::{InstructionSet, Matrix};

/// What all pictures share.
pub(super) struct Extractor<'a> {
    basis: &'a Patches,
    bank: FilterBank,
    /// See [`Geometry::offsets`](super::Geometry::offsets).
    offsets: Vec<usize>,
    /// The whitening as [patch length, components].
    weights: Vec<f32>,
    /// A patch's place is the index of its first pixel. All places are below this.
    places: usize,
    /// The patches that share the same regions, and those regions. So overlaps are computed once.
    cells: Vec<(Cell, Vec<usize>)>,
    /// The patches in each region.
    areas: Vec<usize>,
    /// See [`Pooling::places`].
    view_regions: Vec<[usize; 2]>,
}

/// One thread's working memory.
#[derive(Default)]
pub(super) struct Scratch {
    wide: Vec<f64>,
    pixels: Vec<f32>,
    whitened: Vec<f32>,
    packed: Vec<f32>,
    tiles: Vec<f32>,
    /// [mirror, sign, filter] for one cell, and for each region.
    sums: Vec<f32>,
    pooled: Vec<f32>,
    /// One region's features before rounding, summed over views.
    levels: Vec<f32>,
}

impl<'a> Extractor<'a> {
    pub(super) fn new(basis: &'a Patches) -> Self {
        let (geometry, components) = (&basis.geometry, basis.components());
        let (length, width) = (geometry.patch_length(), geometry.shape().width);
        let [down, across] = geometry.positions();
        let Pooling { regions, places: view_regions } = basis.views.pooling(geometry);
        let mut cells = BTreeMap::<Vec<usize>, Vec<usize>>::new();
        for (y, x) in (0..down).flat_map(|y| (0..across).map(move |x| (y, x))) {
            let holds = |&index: &usize| regions[index][0].contains(&y) && regions[index][1].contains(&x);
            cells.entry((0..regions.len()).filter(holds).collect()).or_default().push(y * width + x);
        }
        // A patch of even contrast has a variance below 1.
        let longest = (length as f32).sqrt() * norm(&basis.whitening);
        Self {
            basis,
            bank: FilterBank::new(
                InstructionSet::current(),
                &basis.filters,
                components,
                longest,
                basis.threshold,
            ),
            offsets: geometry.offsets(),
            weights: (0..length * components)
                .map(|at| basis.whitening[at % components * length + at / components])
                .collect(),
            places: (down * width).next_multiple_of(SLACK),
            cells: cells.into_iter().map(|(regions, places)| (Cell::new(places), regions)).collect(),
            areas: regions.iter().map(|[rows, columns]| rows.len() * columns.len()).collect(),
            view_regions,
        }
    }

    /// Writes the features of one row of `pictures`, in steps of `1 / LEVELS`: each view's if there is room for
    /// them, and otherwise their mean.
    pub(super) fn extract(&self, pictures: &Matrix, row: usize, scratch: &mut Scratch, features: &mut [u8]) {
        let Scratch { wide, pixels, whitened, packed, tiles, sums, pooled, levels } = scratch;
        let geometry = &self.basis.geometry;
        geometry.read(pictures, row, wide);
        // Patches are centred anyway, and smaller numbers round less.
        let mean = wide.iter().sum::<f64>() / wide.len() as f64;
        pixels.clear();
        pixels.extend(wide.iter().map(|pixel| (pixel - mean) as f32));
        pixels.resize(wide.len() + geometry.side + SLACK, 0.0);
        whitened.resize(self.basis.components() * self.places, 0.0);
        correlate(pixels, &self.offsets, &self.weights, self.places, whitened);
        sums.resize(4 * self.bank.width(), 0.0);
        pooled.clear();
        pooled.resize(self.areas.len() * sums.len(), 0.0);
        vectorize(
            #[inline(always)]
            || {
                self.bank.pack(whitened, &self.contrast_factors(pixels), packed);
                for (cell, regions) in &self.cells {
                    self.bank.pool(packed, cell, tiles, sums);
                    for region in regions {
                        let totals = &mut pooled[region * sums.len()..];
                        totals.iter_mut().zip(&*sums).for_each(|(total, sum)| *total += sum);
                    }
                }
                self.finish(pooled, levels, features);
            },
        );
    }

    /// `1 / sqrt(variance + floor)` for the patch at each place.
    #[inline(always)]
    fn contrast_factors(&self, pixels: &[f32]) -> Vec<f32> {
        let share = (self.offsets.len() as f32).recip();
        let mut factors = vec![0.0; self.places];
        for (block, factors) in factors.as_chunks_mut::<SLACK>().0.iter_mut().enumerate() {
            let (mut sums, mut squares) = ([0f32; SLACK], [0f32; SLACK]);
            for offset in &self.offsets {
                let pixels = &pixels[block * SLACK + offset..][..SLACK];
                for lane in 0..SLACK {
                    sums[lane] += pixels[lane];
                    squares[lane] += pixels[lane] * pixels[lane];
                }
            }
            for ((factor, sum), square) in factors.iter_mut().zip(sums).zip(squares) {
                let variance = square * share - (sum * share) * (sum * share);
                *factor = (math::larger(0.0, variance) + CONTRAST_FLOOR).sqrt().recip();
            }
        }
        factors
    }

    /// From sums to the bytes of the square roots of means.
    #[inline(always)]
    fn finish(&self, pooled: &[f32], levels: &mut Vec<f32>, features: &mut [u8]) {
        let (basis, width) = (self.basis, self.bank.width());
        let rows = if basis.symmetric { 2 } else { 4 };
        // The regions that are written. If they are those of one view, each takes the mean of all views.
        let written = features.len() / (rows * basis.pairs());
        let share = written as f32 / self.view_regions.len() as f32;
        levels.resize(basis.pairs(), 0.0);
        for (index, features) in features.chunks_exact_mut(basis.pairs()).enumerate() {
            let row = index % rows;
            levels.fill(0.0);
            for &[region, opposite] in self.view_regions[index / rows..].iter().step_by(written) {
                // A shift can cut one of the two regions short and not the other.
                let (partner, partner_row) =
                    if basis.symmetric { (opposite, 2 + row) } else { (region, row) };
                let [own_scale, other_scale] =
                    [region, partner].map(|at| 0.5 * LEVELS / (self.areas[at] as f32).sqrt());
                let both = pooled[(4 * region + row) * width..]
                    .iter()
                    .zip(&pooled[(4 * partner + partner_row) * width..]);
                for (sum, (&own, &other)) in levels.iter_mut().zip(both) {
                    let level = own_scale * math::larger(0.0, own).sqrt()
                        + other_scale * math::larger(0.0, other).sqrt();
                    *sum -= share * math::larger(-255.0, -level);
                }
            }
            features
                .iter_mut()
                .zip(&*levels)
                .for_each(|(feature, &level)| *feature = math::round(level).1 as u8);
        }
    }
}
