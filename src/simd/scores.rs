//! `scores += rows · weightsᵀ`, a register tile of dot products at a time.

use std::ops::Range;

use rayon::prelude::*;

use super::ahead::Ahead;
use super::coarse::{self, BURST, QUAD, each_step};
use super::format::{Aligned, Format, FormatKernel, even_runs};
use super::{Isa, Layout, Rows, vectorize};

/// Outputs in one tile.
const GROUP: usize = 5;
/// Bytes of one output's weights that are used before moving to the next rows, so that a group's stay in L1.
const CHUNK: usize = 4096;
/// Weights below which packing is not worth another thread.
const TASK: usize = 1 << 16;

/// Weights, packed in the order that the kernel reads them.
pub(crate) struct Factors {
    layout: Layout,
    outputs: usize,
    /// What every score is multiplied by.
    unit: f32,
    groups: Vec<Group>,
    /// The bursts in each chunk.
    chunks: Vec<Range<usize>>,
}

struct Group {
    outputs: Range<usize>,
    /// [step, output, lane].
    weights: Aligned,
    /// For coarse weights: [burst, output, lane], set at the first burst of each run.
    scales: Aligned,
}

impl Layout {
    /// Columns in one step along a row.
    fn width(&self) -> usize {
        self.set.lanes() * if self.coarse { QUAD } else { 1 }
    }
}

impl Group {
    fn new(layout: Layout, outputs: Range<usize>, weights: &mut [f32], chunks: &[Range<usize>]) -> Self {
        let (lanes, width, size) = (layout.set.lanes(), layout.width(), outputs.len());
        let (steps, stride) = (layout.columns.div_ceil(width), size * lanes);
        let bursts = steps.div_ceil(BURST);
        let (mut packed, mut scales) = (Aligned::zeros(steps * stride), Aligned::zeros(bursts * stride));
        let places = |steps: Range<usize>| steps.flat_map(|step| (0..size).map(move |output| (step, output)));
        if !layout.coarse {
            for (step, output) in places(0..steps) {
                let (columns, skip) = layout.fresh(step, width);
                let to = &mut packed[step * stride + output * lanes + skip..][..columns.len()];
                to.copy_from_slice(&weights[output * layout.columns..][columns]);
            }
            return Self { outputs, weights: packed, scales };
        }
        let is_short = layout.set.has_short_sums();
        let runs = if is_short { &even_runs(bursts, 1) } else { chunks };
        let (mut line, mut dealt, mut scratch) = (vec![], vec![], vec![]);
        vectorize(
            #[inline(always)]
            || {
                for run in runs {
                    let own = run.start * BURST..steps.min(run.end * BURST);
                    let places = places(own.clone()).enumerate();
                    line.clear();
                    line.resize(own.len() * stride, [0.0; QUAD]);
                    dealt.resize(QUAD * line.len(), 0.0);
                    for (place, (step, output)) in places.clone() {
                        let (columns, skip) = layout.fresh(step, width);
                        let to = &mut line.as_flattened_mut()[place * width + skip..][..columns.len()];
                        to.copy_from_slice(&weights[output * layout.columns..][columns]);
                    }
                    deal(&mut line, &mut dealt, |quad, dealt| *dealt = *quad);
                    let words = bytemuck::cast_slice_mut(&mut packed[own.start * stride..own.end * stride]);
                    coarse::round(
                        &mut dealt,
                        words,
                        &mut scales[run.start * stride..][..stride],
                        is_short,
                        &mut scratch,
                    );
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
        let chunks = even_runs(
            layout.columns.div_ceil(BURST * layout.width()),
            CHUNK / (4 * BURST * layout.set.lanes()),
        );
        let groups =
            parts.filter_map(|(own, group)| Some(Group::new(layout, group, own?, &chunks))).collect();
        Self { layout, outputs, unit, groups, chunks }
    }

    /// Adds each row's products to `scores` [rows, outputs]. The `upcoming` rows are fetched meanwhile.
    pub(crate) fn add_scores(&self, rows: &Rows, scores: &mut [f32], upcoming: &Rows) {
        assert_eq!(scores.len(), rows.len() * self.outputs);
        let layout = &self.layout;
        let tiles = self
            .groups
            .iter()
            .map(|group| rows.len().div_ceil(tile_rows(group.outputs.len(), layout.set.registers())));
        let ahead =
            Ahead::new(upcoming, tiles.sum::<usize>() * layout.columns.div_ceil(BURST * layout.width()));
        layout.padded(rows, layout.width(), |rows| layout.run(Scores { factors: self, rows, scores, ahead }));
    }
}

struct Scores<'a> {
    factors: &'a Factors,
    rows: &'a Rows<'a>,
    scores: &'a mut [f32],
    ahead: Ahead<'a>,
}

/// Fewer outputs leave registers for more rows, which a sum needs to hide its latency.
#[inline(always)]
fn tile_rows(outputs: usize, registers: usize) -> usize {
    match outputs {
        _ if registers >= 32 => 4,
        1 | 2 => 4,
        3 => 3,
        _ => 2,
    }
}

impl FormatKernel for Scores<'_> {
    #[inline(always)]
    unsafe fn run<I: Isa, F: Format>(mut self) {
        for group in &self.factors.groups {
            for bursts in &self.factors.chunks {
                macro_rules! sizes {
                    ($(($rows:literal, $outputs:literal))+) => {
                        match group.outputs.len() {
                            $($outputs if tile_rows($outputs, I::REGISTERS) == $rows => {
                                self.sweep::<I, F, $rows, $outputs>(group, bursts)
                            })+
                            _ => unreachable!(),
                        }
                    };
                }
                sizes!((4, 1)(4, 2)(4, 3)(4, 4)(4, 5)(3, 3)(2, 4)(2, 5));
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
        bursts: &Range<usize>,
    ) {
        let &Factors { ref layout, outputs, unit, .. } = self.factors;
        for first in (0..self.rows.len()).step_by(R) {
            let rows = std::array::from_fn(|r| self.rows[(first + r).min(self.rows.len() - 1)].as_ptr());
            let totals =
                add_lanes::<I, R, C>(tile::<I, F, R, C>(layout, group, bursts, rows, &mut self.ahead));
            for r in 0..R {
                if first + r < self.rows.len() {
                    let scores = &mut self.scores[(first + r) * outputs + group.outputs.start..][..C];
                    for c in 0..C {
                        scores[c] += unit * totals[r][c];
                    }
                }
            }
        }
    }
}

/// Sums four vectors at a time: the first four outputs of each row, and then each other output's rows.
#[inline(always)]
unsafe fn add_lanes<I: Isa, const R: usize, const C: usize>(sums: [[I::Vector; C]; R]) -> [[f32; C]; R] {
    let mut totals = [[0.0; C]; R];
    if C >= 4 {
        for r in 0..R {
            totals[r][..4].copy_from_slice(&I::sums([sums[r][0], sums[r][1], sums[r][2], sums[r][3]]));
        }
    }
    for c in C / 4 * 4..C {
        let column = I::sums([sums[0][c], sums[1][c], sums[2 % R][c], sums[3 % R][c]]);
        for r in 0..R {
            totals[r][c] = column[r];
        }
    }
    totals
}

/// # Safety
/// Each row must hold the columns of every step. `Group::new` packed a vector for each step and output.
#[inline(always)]
unsafe fn tile<I: Isa, F: Format, const R: usize, const C: usize>(
    layout: &Layout,
    group: &Group,
    bursts: &Range<usize>,
    rows: [*const u8; R],
    ahead: &mut Ahead,
) -> [[I::Vector; C]; R] {
    let (width, stride) = (F::DEPTH * I::LANES, C * I::LANES);
    let (whole, zeros) = (bursts.end.min(layout.columns / (BURST * width)), [[I::splat(0.0); C]; R]);
    // `run` holds the sums of a run, and `ended` those of the coarse runs before it.
    let (mut run, mut ended) = (zeros, zeros);
    for burst in bursts.start..whole {
        ahead.fetch::<I>();
        macro_rules! step {
            ($step:literal) => {
                let step = burst * BURST + $step;
                multiply::<I, F, R, C>(
                    &mut run,
                    $step,
                    &rows,
                    step * width,
                    group.weights.as_ptr().add(step * stride),
                );
            };
        }
        each_step!(step);
        if F::is_short::<I>() {
            end_run::<I, F, R, C>(&mut ended, &mut run, group.scales.as_ptr().add(burst * stride));
        }
    }
    if whole < bursts.end {
        ahead.fetch::<I>();
        for step in whole * BURST..layout.columns.div_ceil(width) {
            let weights = group.weights.as_ptr().add(step * stride);
            multiply::<I, F, R, C>(&mut run, 1, &rows, layout.start(step, width), weights);
        }
        if F::is_short::<I>() {
            end_run::<I, F, R, C>(&mut ended, &mut run, group.scales.as_ptr().add(whole * stride));
        }
    }
    if F::DEPTH == QUAD && !F::is_short::<I>() {
        end_run::<I, F, R, C>(&mut ended, &mut run, group.scales.as_ptr().add(bursts.start * stride));
    }
    if F::DEPTH == QUAD { ended } else { run }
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

/// Scales a coarse run's sums, and moves them to `ended`.
#[inline(always)]
unsafe fn end_run<I: Isa, F: Format, const R: usize, const C: usize>(
    ended: &mut [[I::Vector; C]; R],
    run: &mut [[I::Vector; C]; R],
    scales: *const f32,
) {
    for c in 0..C {
        for r in 0..R {
            ended[r][c] =
                I::mul_add(ended[r][c], F::to_f32::<I>(run[r][c]), I::load(scales.add(c * I::LANES)));
            run[r][c] = I::splat(0.0);
        }
    }
}
