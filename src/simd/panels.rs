//! `scores = rows · weightsᵀ + bias` for many outputs, by outer products (Goto and van de Geijn, 2008).
//!
//! A vector holds one weight of consecutive outputs, and each feature is spread over all lanes. Unlike the
//! dot products of `scores.rs`, no sum ends by adding up lanes, but packing must transpose the weights. So it
//! suits weights that are used many times.

use std::ops::Range;

use rayon::prelude::*;

use super::ahead::Ahead;
use super::format::{Aligned, BytePairs, Floats, Format, even_runs};
use super::staged::{self, LENGTH, RUN, Run, STRIDE, Staged, TILE_ROWS};
use super::{InstructionSet, Isa, Kernel, Rows, Stored, math};

/// Steps between two requests for the rows that will be staged next.
const BURST: usize = 16;

/// The arithmetic of a layer's products.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Arithmetic {
    /// Features and weights are rounded to 16-bit integers, with a scale for each run of up to 1,024, and
    /// multiplied exactly. A score's typical error is 2e-4 to 4e-4 of a typical score, like that of `f16`
    /// or TF32. On a CPU other than x86 with AVX2 this is no faster, and `F32` is used.
    #[default]
    I16,
    /// Single precision throughout.
    F32,
}

/// Weights and bias, packed in the order that the kernel reads them.
pub(crate) struct Panels {
    set: InstructionSet,
    is_paired: bool,
    columns: usize,
    outputs: usize,
    /// Columns in a run, and the words that hold them. The last run ends in zeros.
    run_length: usize,
    steps: usize,
    /// The outputs of each panel, in whole vectors.
    panels: Vec<Range<usize>>,
    /// [run, panel, step, output in panel].
    words: Aligned,
    /// [run, output].
    scales: Vec<f32>,
    bias: Vec<f32>,
}

/// Rows as they are stored.
#[derive(Clone, Copy)]
pub(crate) struct StoredRows<'a> {
    pub(crate) rows: &'a Rows<'a>,
    pub(crate) stored: Stored,
    /// What the stored numbers are multiplied by.
    pub(crate) unit: f32,
    /// Rows to fetch meanwhile.
    pub(crate) upcoming: &'a Rows<'a>,
}

impl Panels {
    /// Packs `weights` [outputs, columns] and `bias` `[outputs]`. Neither may be empty.
    pub(crate) fn new(set: InstructionSet, weights: &[f32], bias: &[f32], arithmetic: Arithmetic) -> Self {
        let (outputs, columns, lanes) = (bias.len(), weights.len() / bias.len(), set.lanes());
        let is_paired = arithmetic == Arithmetic::I16 && set.favours_pairs();
        let depth = if is_paired { 2 } else { 1 };
        let runs = columns.div_ceil(RUN * depth);
        let steps = columns.div_ceil(runs * depth);
        let in_outputs = |vectors: Range<usize>| vectors.start * lanes..vectors.end * lanes;
        let panels: Vec<_> =
            even_runs(outputs.div_ceil(lanes), set.registers() / 8).into_iter().map(in_outputs).collect();
        let (padded, run_length) = (outputs.next_multiple_of(lanes), steps * depth);
        let (mut words, mut scales) = (Aligned::zeros(runs * padded * steps), vec![1.0; runs * padded]);

        let (mut words_left, mut scales_left, mut parts) = (&mut words[..], &mut scales[..], Vec::new());
        for (run, panel) in (0..runs).flat_map(|run| panels.iter().map(move |panel| (run, panel))) {
            let own =
                words_left.split_off_mut(..panel.len() * steps).zip(scales_left.split_off_mut(..panel.len()));
            parts.extend(own.map(|own| (run * run_length, panel.start, own)));
        }
        parts.into_par_iter().with_min_len(8).for_each(|(column, output, (words, scales))| {
            let width = scales.len();
            for (place, row) in weights.chunks_exact(columns).skip(output).take(width).enumerate() {
                let (values, mut line) = (&row[column..columns.min(column + run_length)], [0f32; RUN]);
                if is_paired {
                    scales[place] = round_weights(values, bytemuck::cast_slice_mut(&mut line));
                } else {
                    line[..values.len()].copy_from_slice(values);
                }
                words[place..].iter_mut().step_by(width).zip(line).for_each(|(to, word)| *to = word);
            }
        });
        let mut bias = bias.to_vec();
        bias.resize(padded, 0.0);
        Self { set, is_paired, columns, outputs, run_length, steps, panels, words, scales, bias }
    }

    pub(crate) fn arithmetic(&self) -> Arithmetic {
        if self.is_paired { Arithmetic::I16 } else { Arithmetic::F32 }
    }

    pub(crate) fn columns(&self) -> usize {
        self.columns
    }

    pub(crate) fn outputs(&self) -> usize {
        self.outputs
    }

    /// The number of panels, which are the units in which outputs can be shared among threads.
    pub(crate) fn count(&self) -> usize {
        self.panels.len()
    }

    /// The outputs of some panels.
    pub(crate) fn outputs_of(&self, panels: &Range<usize>) -> Range<usize> {
        self.panels[panels.start].start..self.outputs.min(self.panels[panels.end - 1].end)
    }

    /// Writes each row's `scores` for the outputs of some `panels`.
    pub(crate) fn score(
        &self,
        block: StoredRows,
        panels: Range<usize>,
        scores: &mut [&mut [f32]],
        staged: &mut Staged,
    ) {
        let StoredRows { rows, stored, unit, upcoming } = block;
        let (outputs, runs) = (self.outputs_of(&panels), self.scales.len() / self.bias.len());
        assert!(scores.len() == rows.len() && scores.iter().all(|row| row.len() == outputs.len()));
        assert!(rows.iter().all(|row| row.len() == self.columns * stored.bytes()));
        let bursts = rows.len().div_ceil(TILE_ROWS) * self.steps.div_ceil(BURST);
        let run_bytes = self.run_length * stored.bytes();
        for run in 0..runs {
            // Only what will be staged next is fetched, since whole rows may not fit in L2.
            let (later, start) = if run + 1 < runs { (rows, (run + 1) * run_bytes) } else { (upcoming, 0) };
            let later: Vec<_> =
                later.iter().map(|row| &row[start..row.len().min(start + run_bytes)]).collect();
            let mut next_rows = Ahead::new(&later, panels.len() * bursts);
            let (first, length, is_paired) = (run * self.run_length, self.run_length, self.is_paired);
            staged.fill(self.set, rows, Run { stored, unit, first, length, is_paired });
            for panel in &self.panels[panels.clone()] {
                let first_word = (run * self.bias.len() + panel.start) * self.steps;
                self.set.run(Multiply {
                    is_paired,
                    staged,
                    weights: &self.words[first_word..][..panel.len() * self.steps],
                    scales: &self.scales[run * self.bias.len()..][panel.clone()],
                    bias: (run == 0).then(|| &self.bias[panel.clone()]),
                    scores,
                    first: panel.start - outputs.start,
                    next_rows: &mut next_rows,
                });
            }
        }
    }
}

/// Writes a run of weights as whole numbers of a step, and returns the step.
fn round_weights(values: &[f32], whole: &mut [i16]) -> f32 {
    let square = math::sum_pairs(values, values, |a, b| a * b);
    let step = math::larger(staged::step_for(values, square, 2.0 * LENGTH), math::max_abs(values) / LENGTH);
    staged::round(values, step, whole);
    step
}

/// One run of the staged rows against one panel.
struct Multiply<'a, 'b, 'c> {
    is_paired: bool,
    staged: &'a Staged,
    weights: &'a [f32],
    scales: &'a [f32],
    /// The first run starts from the bias, and the others add to the scores.
    bias: Option<&'a [f32]>,
    scores: &'a mut [&'b mut [f32]],
    /// Where the panel's outputs begin in each row of `scores`.
    first: usize,
    next_rows: &'a mut Ahead<'c>,
}

impl Kernel for Multiply<'_, '_, '_> {
    type Output = ();
    #[inline(always)]
    unsafe fn run<I: Isa>(mut self) {
        macro_rules! widths {
            ($($vectors:literal)+) => {
                match self.scales.len() / I::LANES {
                    $($vectors if $vectors <= I::REGISTERS / 8 => match self.is_paired {
                        true => self.sweep::<I, BytePairs, $vectors>(),
                        false => self.sweep::<I, Floats, $vectors>(),
                    },)+
                    _ => unreachable!(),
                }
            };
        }
        widths!(1 2 3 4);
    }
}

impl Multiply<'_, '_, '_> {
    #[inline(always)]
    unsafe fn sweep<I: Isa, F: Format, const V: usize>(&mut self) {
        for row in (0..self.scores.len()).step_by(TILE_ROWS) {
            match self.scores.len() - row {
                1 => self.tile::<I, F, 1, V>(row),
                2 => self.tile::<I, F, 2, V>(row),
                3 | 4 => self.tile::<I, F, 4, V>(row),
                _ => self.tile::<I, F, TILE_ROWS, V>(row),
            }
        }
    }

    /// `R` rows against `V` vectors of outputs. Rows past the last hold stale numbers, whose sums are dropped.
    #[inline(always)]
    unsafe fn tile<I: Isa, F: Format, const R: usize, const V: usize>(&mut self, row: usize) {
        // SAFETY: `Staged` holds whole tiles of rows that are longer than any run, and `Panels::new` packed
        // `V` vectors for each step.
        let (features, weights) = (self.staged.words.as_ptr().add(row * STRIDE), self.weights.as_ptr());
        let (steps, mut sums) = (self.weights.len() / (V * I::LANES), [[I::splat(0.0); V]; R]);
        for burst in (0..steps).step_by(BURST) {
            self.next_rows.fetch::<I>();
            for step in burst..steps.min(burst + BURST) {
                let mut vectors = [I::splat(0.0); V];
                for v in 0..V {
                    vectors[v] = I::load(weights.add((step * V + v) * I::LANES));
                }
                for r in 0..R {
                    let word = I::splat(*features.add(r * STRIDE + step));
                    for v in 0..V {
                        sums[r][v] = F::mul_add::<I>(sums[r][v], vectors[v], word);
                    }
                }
            }
        }
        // A copy, because indexing `sums` by a variable would keep them out of registers.
        let mut products = [[I::splat(0.0); V]; R];
        for r in 0..R {
            for v in 0..V {
                let scale = I::load(self.scales.as_ptr().add(v * I::LANES));
                products[r][v] = I::mul_add(I::splat(-0.0), F::to_f32::<I>(sums[r][v]), scale);
            }
        }
        for (r, scores) in self.scores[row..].iter_mut().take(R).enumerate() {
            add_row::<I, V>(&mut scores[self.first..], self.bias, &products[r], self.staged.scales[row + r]);
        }
    }
}

/// Sets the first of `scores` to `scale` times the `products`, plus the bias if there is one and else plus
/// themselves. The last vector may reach past their end.
#[inline(always)]
unsafe fn add_row<I: Isa, const V: usize>(
    scores: &mut [f32],
    bias: Option<&[f32]>,
    products: &[I::Vector; V],
    scale: f32,
) {
    let (is_whole, mut spare) = (scores.len() >= V * I::LANES, [0.0; 64]);
    if !is_whole {
        spare[..scores.len()].copy_from_slice(scores);
    }
    // SAFETY: `to` and the bias each hold `V` vectors.
    let to = if is_whole { scores.as_mut_ptr() } else { spare.as_mut_ptr() };
    let from = bias.map_or(to.cast_const(), <[f32]>::as_ptr);
    for v in 0..V {
        I::store(
            to.add(v * I::LANES),
            I::mul_add(I::load(from.add(v * I::LANES)), products[v], I::splat(scale)),
        );
    }
    if !is_whole {
        scores.copy_from_slice(&spare[..scores.len()]);
    }
}
