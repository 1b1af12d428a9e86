//! `scores += rows · weightsᵀ`, a register tile of dot products at a time.

use std::ops::Range;

use rayon::prelude::*;

use super::coarse::{self, QUAD, RUN, each_step};
use super::format::{Aligned, Format, FormatKernel, even_runs};
use super::{Isa, Layout, Rows, vectorize};

/// Outputs in one tile.
const GROUP: usize = 5;
/// Runs along a row before moving to the next rows, so that a group's weights stay in L1.
const CHUNK: usize = 16;
/// Weights below which packing is not worth another thread.
const TASK: usize = 1 << 16;

/// Weights, packed in the order that the kernel reads them.
pub(crate) struct Factors {
    layout: Layout,
    outputs: usize,
    /// What every score is multiplied by.
    unit: f32,
    groups: Vec<Group>,
    chunks: Vec<Range<usize>>,
}

struct Group {
    outputs: Range<usize>,
    /// [step, output, lane].
    weights: Aligned,
    /// For coarse weights: [run, output, lane].
    scales: Aligned,
}

impl Layout {
    /// Columns in one step along a row.
    fn width(&self) -> usize {
        self.set.lanes() * if self.coarse { QUAD } else { 1 }
    }
}

impl Group {
    fn new(layout: Layout, outputs: Range<usize>, weights: &mut [f32]) -> Self {
        let (lanes, width, size) = (layout.set.lanes(), layout.width(), outputs.len());
        let (steps, stride) = (layout.columns.div_ceil(width), size * lanes);
        let runs = steps.div_ceil(RUN);
        let (mut packed, mut scales) = (Aligned::zeros(runs * RUN * stride), Aligned::zeros(runs * stride));
        let places = |steps: Range<usize>| steps.flat_map(|step| (0..size).map(move |output| (step, output)));
        if !layout.coarse {
            for (step, output) in places(0..steps) {
                let (columns, skip) = layout.fresh(step, width);
                let to = &mut packed[step * stride + output * lanes + skip..][..columns.len()];
                to.copy_from_slice(&weights[output * layout.columns..][columns]);
            }
            return Self { outputs, weights: packed, scales };
        }
        let (mut line, mut dealt, mut scratch) = (vec![], vec![0.0; QUAD * RUN * stride], vec![]);
        vectorize(
            #[inline(always)]
            || {
                for run in 0..runs {
                    let places = places(run * RUN..steps.min((run + 1) * RUN)).enumerate();
                    line.clear();
                    line.resize(RUN * stride, [0.0; QUAD]);
                    for (place, (step, output)) in places.clone() {
                        let (columns, skip) = layout.fresh(step, width);
                        let to = &mut line.as_flattened_mut()[place * width + skip..][..columns.len()];
                        to.copy_from_slice(&weights[output * layout.columns..][columns]);
                    }
                    deal(&mut line, &mut dealt, |quad, dealt| *dealt = *quad);
                    let words = bytemuck::cast_slice_mut(&mut packed[run * RUN * stride..][..RUN * stride]);
                    coarse::round(&mut dealt, words, &mut scales[run * stride..][..stride], &mut scratch);
                    deal(&mut line, &mut dealt, |quad, dealt| *quad = *dealt);
                    for (place, (step, output)) in places {
                        let (columns, skip) = layout.fresh(step, width);
                        let from = &line.as_flattened()[place * width + skip..][..columns.len()];
                        weights[output * layout.columns..][columns].copy_from_slice(from);
                    }
                }
            },
        );
        Self { outputs, weights: packed, scales }
    }
}

/// Pairs each number of `quads` with its place in their transpose.
#[inline(always)]
fn deal(quads: &mut [[f32; QUAD]], turned: &mut [f32], visit: impl Fn(&mut f32, &mut f32)) {
    let (front, back) = turned.split_at_mut(2 * quads.len());
    let ((a, b), (c, d)) = (front.split_at_mut(quads.len()), back.split_at_mut(quads.len()));
    for (quad, ((a, b), (c, d))) in quads.iter_mut().zip(a.iter_mut().zip(b).zip(c.iter_mut().zip(d))) {
        quad.iter_mut().zip([a, b, c, d]).for_each(|(number, turned)| visit(number, turned));
    }
}

impl Factors {
    /// Packs `weights` [outputs, columns], leaving in them the values that will really be used.
    /// Every score is multiplied by `unit`.
    pub(crate) fn new(layout: Layout, mut weights: &mut [f32], unit: f32) -> Self {
        let outputs = weights.len() / layout.columns;
        let own = |group: Range<usize>| (weights.split_off_mut(..group.len() * layout.columns), group);
        let parts: Vec<_> = even_runs(outputs, GROUP).into_iter().map(own).collect();
        let parts = parts.into_par_iter().with_min_len(TASK.div_ceil(GROUP * layout.columns));
        let groups = parts.filter_map(|(own, group)| Some(Group::new(layout, group, own?))).collect();
        let chunks = even_runs(layout.columns.div_ceil(RUN * layout.width()), CHUNK);
        Self { layout, outputs, unit, groups, chunks }
    }

    /// Adds each row's products to `scores` [rows, outputs].
    pub(crate) fn add_scores(&self, rows: &Rows, scores: &mut [f32]) {
        assert_eq!(scores.len(), rows.len() * self.outputs);
        let layout = &self.layout;
        layout.padded(rows, layout.width(), |rows| layout.run(Scores { factors: self, rows, scores }));
    }
}

struct Scores<'a> {
    factors: &'a Factors,
    rows: &'a Rows<'a>,
    scores: &'a mut [f32],
}

impl FormatKernel for Scores<'_> {
    #[inline(always)]
    unsafe fn run<I: Isa, F: Format>(mut self) {
        let tall = I::REGISTERS >= 32;
        for group in &self.factors.groups {
            for runs in &self.factors.chunks {
                // Fewer outputs leave registers for more rows, which a sum needs to hide its latency.
                match group.outputs.len() {
                    1 => self.sweep::<I, F, 4, 1>(group, runs),
                    2 => self.sweep::<I, F, 4, 2>(group, runs),
                    3 if tall => self.sweep::<I, F, 4, 3>(group, runs),
                    4 if tall => self.sweep::<I, F, 4, 4>(group, runs),
                    _ if tall => self.sweep::<I, F, 4, GROUP>(group, runs),
                    3 => self.sweep::<I, F, 3, 3>(group, runs),
                    4 => self.sweep::<I, F, 2, 4>(group, runs),
                    _ => self.sweep::<I, F, 2, GROUP>(group, runs),
                }
            }
        }
    }
}

impl Scores<'_> {
    /// Tiles of `R` rows against a group of `C` outputs. Past the last row, that row is read again.
    #[inline(always)]
    unsafe fn sweep<I: Isa, F: Format, const R: usize, const C: usize>(
        &mut self,
        group: &Group,
        runs: &Range<usize>,
    ) {
        let &Factors { ref layout, outputs, unit, .. } = self.factors;
        for first in (0..self.rows.len()).step_by(R) {
            let row = |r: usize| self.rows[(first + r).min(self.rows.len() - 1)].as_ptr();
            let (rows, ahead) = (std::array::from_fn(row), std::array::from_fn(|r| row(r + 2 * R)));
            let sums = tile::<I, F, R, C>(layout, group, runs, rows, ahead);
            for r in 0..R {
                if first + r < self.rows.len() {
                    let scores = &mut self.scores[(first + r) * outputs + group.outputs.start..][..C];
                    let totals = I::sums(sums[r]);
                    for c in 0..C {
                        scores[c] += unit * totals[c];
                    }
                }
            }
        }
    }
}

/// # Safety
/// Each row must hold the columns of every step. `Group::new` packed a vector for each step and output.
#[inline(always)]
unsafe fn tile<I: Isa, F: Format, const R: usize, const C: usize>(
    layout: &Layout,
    group: &Group,
    runs: &Range<usize>,
    rows: [*const u8; R],
    ahead: [*const u8; R],
) -> [[I::Vector; C]; R] {
    let (width, stride) = (F::DEPTH * I::LANES, C * I::LANES);
    let whole = runs.end.min(layout.columns / (RUN * width));
    let mut sums = [[I::splat(0.0); C]; R];
    for run in runs.start..whole {
        let mut part = sums;
        macro_rules! step {
            ($step:literal) => {
                let step = run * RUN + $step;
                let weights = group.weights.as_ptr().add(step * stride);
                multiply::<I, F, R, C>(&mut part, $step, &rows, step * width, weights);
                if ($step * width * F::BYTES).is_multiple_of(64) {
                    ahead.iter().for_each(|row| I::prefetch(row.add(step * width * F::BYTES)));
                }
            };
        }
        each_step!(step);
        end_run::<I, F, R, C>(&mut sums, part, group.scales.as_ptr().add(run * stride));
    }
    if whole < runs.end {
        let mut part = if F::DEPTH == QUAD { [[I::splat(0.0); C]; R] } else { sums };
        for step in whole * RUN..layout.columns.div_ceil(width) {
            let weights = group.weights.as_ptr().add(step * stride);
            multiply::<I, F, R, C>(&mut part, 1, &rows, layout.start(step, width), weights);
        }
        end_run::<I, F, R, C>(&mut sums, part, group.scales.as_ptr().add(whole * stride));
    }
    sums
}

#[inline(always)]
unsafe fn multiply<I: Isa, F: Format, const R: usize, const C: usize>(
    sums: &mut [[I::Vector; C]; R],
    step: usize,
    rows: &[*const u8; R],
    column: usize,
    weights: *const f32,
) {
    let mut features = [I::splat(0.0); R];
    for r in 0..R {
        features[r] = F::load::<I>(rows[r].add(column * F::BYTES));
    }
    for c in 0..C {
        let weight = I::load(weights.add(c * I::LANES));
        for r in 0..R {
            sums[r][c] = F::step::<I>(step, sums[r][c], features[r], weight);
        }
    }
}

/// Coarse sums are scaled and added. Others have gone on from `sums`.
#[inline(always)]
unsafe fn end_run<I: Isa, F: Format, const R: usize, const C: usize>(
    sums: &mut [[I::Vector; C]; R],
    part: [[I::Vector; C]; R],
    scales: *const f32,
) {
    for c in 0..C {
        for r in 0..R {
            sums[r][c] = match F::DEPTH {
                QUAD => I::mul_add(sums[r][c], F::to_f32::<I>(part[r][c]), I::load(scales.add(c * I::LANES))),
                _ => part[r][c],
            };
        }
    }
}
