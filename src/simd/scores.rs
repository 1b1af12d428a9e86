//! `scores += rows · weightsᵀ`, a register tile of dot products at a time.

use std::ops::Range;

use super::format::{Aligned, Format, FormatKernel, MAX_PAIR_STEPS, even_runs, round_to_i16};
use super::{Isa, Layout, Rows, vectorize};

/// Outputs in one tile.
const GROUP: usize = 5;
/// Steps along a row before moving to the next rows, so that a group's weights stay in L1.
const CHUNK: usize = 100;
const _: () = assert!(CHUNK <= MAX_PAIR_STEPS);

/// Weights, packed in the order that the kernel reads them: [group, step, output in group, lane].
pub(crate) struct Factors {
    layout: Layout,
    /// Columns in one step.
    width: usize,
    packed: Aligned,
    /// What each output's sum is multiplied by.
    units: Vec<f32>,
    groups: Vec<Range<usize>>,
    chunks: Vec<Range<usize>>,
}

impl Factors {
    /// Packs `weights` [outputs, columns], leaving in them the values that will really be used.
    /// Every score is multiplied by `unit`.
    pub(crate) fn new(layout: Layout, weights: &mut [f32], unit: f32) -> Self {
        let (lanes, columns) = (layout.set.lanes(), layout.columns);
        let width = if layout.pairs { 2 * lanes } else { lanes };
        let (outputs, steps) = (weights.len() / columns, columns.div_ceil(width));
        let groups = even_runs(outputs, GROUP);
        let mut packed = Aligned::zeros(outputs * steps * lanes);
        let mut units = vec![unit; outputs];

        fn pack<T: Copy>(layout: Layout, row: &[T], width: usize, stride: usize, packed: &mut [T]) {
            for (step, values) in row.chunks(width).enumerate() {
                // Columns that a backed-up step reads for the second time keep their zero.
                let repeated = step * width - layout.start(step, width);
                packed[step * stride + repeated..][..values.len()].copy_from_slice(values);
            }
        }
        for group in &groups {
            for output in group.clone() {
                let row = &mut weights[output * columns..][..columns];
                let packed = &mut packed[(group.start * steps + output - group.start) * lanes..];
                if layout.pairs {
                    let (multiples, size) = vectorize(
                        #[inline(always)]
                        || round_to_i16(row),
                    );
                    units[output] *= size;
                    pack(layout, &multiples, width, group.len() * width, bytemuck::cast_slice_mut(packed));
                } else {
                    pack(layout, row, width, group.len() * width, packed);
                }
            }
        }
        Self { layout, width, packed, units, groups, chunks: even_runs(steps, CHUNK) }
    }

    /// Adds each row's products to `scores` [rows, outputs].
    pub(crate) fn add_scores(&self, rows: &Rows, scores: &mut [f32]) {
        assert_eq!(scores.len(), rows.len() * self.units.len());
        self.layout.padded(rows, self.width, |rows| self.layout.run(Scores { factors: self, rows, scores }));
    }
}

struct Scores<'a> {
    factors: &'a Factors,
    rows: &'a Rows<'a>,
    scores: &'a mut [f32],
}

impl FormatKernel for Scores<'_> {
    #[inline(always)]
    unsafe fn run<I: Isa, F: Format>(self) {
        if I::REGISTERS >= 32 { self.sweep::<I, F, 4>() } else { self.sweep::<I, F, 2>() }
    }
}

impl Scores<'_> {
    #[inline(always)]
    unsafe fn sweep<I: Isa, F: Format, const R: usize>(mut self) {
        let factors = self.factors;
        for group in &factors.groups {
            for steps in &factors.chunks {
                for first in (0..self.rows.len()).step_by(R) {
                    match group.len() {
                        1 => self.tile::<I, F, R, 1>(first, group.start, steps),
                        2 => self.tile::<I, F, R, 2>(first, group.start, steps),
                        3 => self.tile::<I, F, R, 3>(first, group.start, steps),
                        4 => self.tile::<I, F, R, 4>(first, group.start, steps),
                        _ => self.tile::<I, F, R, GROUP>(first, group.start, steps),
                    }
                }
            }
        }
    }

    /// `R` rows against `C` outputs over some steps. Past the last row, that row is read again.
    #[inline(always)]
    unsafe fn tile<I: Isa, F: Format, const R: usize, const C: usize>(
        &mut self,
        first: usize,
        output: usize,
        steps: &Range<usize>,
    ) {
        let Factors { layout, packed, units, .. } = self.factors;
        let width = F::DEPTH * I::LANES;
        let last = self.rows.len() - 1;
        let (mut rows, mut ahead) = ([std::ptr::null(); R], [std::ptr::null(); R]);
        for r in 0..R {
            rows[r] = self.rows[(first + r).min(last)].as_ptr();
            ahead[r] = self.rows[(first + r + 2 * R).min(last)].as_ptr();
        }
        // SAFETY: `padded` checked that each row holds the columns of every step, and `new` packed a
        // vector for each step and output.
        let weights = packed.as_ptr().add(output * layout.columns.div_ceil(width) * I::LANES);
        let mut sums = [[I::splat(0.0); C]; R];
        let whole = steps.end.min(layout.columns / width);
        for step in steps.start..whole {
            let at = step * width * F::BYTES;
            for r in 0..R {
                I::prefetch(ahead[r].add(at));
            }
            multiply::<I, F, R, C>(&mut sums, &rows, at, weights.add(step * C * I::LANES));
        }
        if whole < steps.end {
            let at = layout.start(whole, width) * F::BYTES;
            multiply::<I, F, R, C>(&mut sums, &rows, at, weights.add(whole * C * I::LANES));
        }
        let scales = &units[output..][..C];
        for r in 0..R {
            if first + r <= last {
                let scores = &mut self.scores[(first + r) * units.len() + output..][..C];
                for c in 0..C {
                    scores[c] += scales[c] * I::sum(F::to_f32::<I>(sums[r][c]));
                }
            }
        }
    }
}

#[inline(always)]
unsafe fn multiply<I: Isa, F: Format, const R: usize, const C: usize>(
    sums: &mut [[I::Vector; C]; R],
    rows: &[*const u8; R],
    at: usize,
    weights: *const f32,
) {
    let mut features = [I::splat(0.0); R];
    for r in 0..R {
        features[r] = F::load::<I>(rows[r].add(at));
    }
    for c in 0..C {
        let weight = I::load(weights.add(c * I::LANES));
        for r in 0..R {
            sums[r][c] = F::mul_add::<I>(sums[r][c], features[r], weight);
        }
    }
}
