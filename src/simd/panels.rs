//! `scores = rows · weightsᵀ + bias` for many outputs, by outer products (Goto and van de Geijn, 2008).
//!
//! A vector holds one weight of consecutive outputs, and each feature is spread over all lanes. Unlike the
//! dot products of `scores.rs`, no sum ends by adding up lanes, but packing must transpose the weights. So it
//! suits weights that are used many times.

use std::ops::Range;

use rayon::prelude::*;

use super::ahead::Ahead;
use super::format::{Aligned, even_runs};
use super::panel::{BURST, Multiply};
use super::rotation::{self, Round, SHORT_STEPS, Side, ZERO};
use super::staged::{self, LENGTH, RUN, Run, Staged, TILE_ROWS, Word};
use super::{InstructionSet, Rows, Stored, math};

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
    word: Word,
    columns: usize,
    outputs: usize,
    /// Columns in a run, and the words that hold an output's weights for them. The last run ends in zeros.
    run_length: usize,
    steps: usize,
    /// The outputs of each panel, in whole vectors.
    panels: Vec<Range<usize>>,
    /// [run, panel, step, output in panel]. The bytes of each sum follow a word for it to start from, which takes
    /// away the features' [`ZERO`].
    words: Aligned,
    /// [run, output].
    scales: Vec<f32>,
    bias: Vec<f32>,
    /// For bytes, what each column is multiplied by before it is rotated.
    factors: Vec<f32>,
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
        let is_paired = arithmetic == Arithmetic::I16 && set.favours_pairs();
        Self::pack(set, weights, bias, if is_paired { Word::Pair } else { Word::Float })
    }

    /// The same for products of bytes, as in `rotation.rs`, which need features of `f32`.
    #[cfg(any(test, feature = "encoders"))]
    pub(crate) fn in_bytes(set: InstructionSet, weights: &[f32], bias: &[f32]) -> Self {
        assert!(set.favours_bytes());
        Self::pack(set, weights, bias, Word::Quad)
    }

    fn pack(set: InstructionSet, weights: &[f32], bias: &[f32], word: Word) -> Self {
        let (outputs, columns, lanes) = (bias.len(), weights.len() / bias.len(), set.lanes());
        let (depth, is_rotated) = (word as usize, word == Word::Quad);
        let runs = columns.div_ceil(RUN * depth);
        let run_length =
            columns.div_ceil(runs).next_multiple_of(if is_rotated { rotation::BLOCK } else { depth });
        let in_outputs = |vectors: Range<usize>| vectors.start * lanes..vectors.end * lanes;
        let panels: Vec<_> =
            even_runs(outputs.div_ceil(lanes), set.registers() / 8).into_iter().map(in_outputs).collect();
        let starts = if is_rotated { run_length / sum_length(set, run_length) } else { 0 };
        let (padded, steps) = (outputs.next_multiple_of(lanes), run_length / depth + starts);
        let (mut words, mut scales) = (Aligned::zeros(runs * padded * steps), vec![1.0; runs * padded]);
        let [factors, inverses] = if is_rotated {
            rotation::factors(weights, columns, runs * run_length)
        } else {
            [vec![], vec![]]
        };

        let (mut words_left, mut scales_left, mut parts) = (&mut words[..], &mut scales[..], Vec::new());
        for (run, panel) in (0..runs).flat_map(|run| panels.iter().map(move |panel| (run, panel))) {
            let own =
                words_left.split_off_mut(..panel.len() * steps).zip(scales_left.split_off_mut(..panel.len()));
            parts.extend(own.map(|own| (run * run_length, panel.start, own)));
        }
        parts.into_par_iter().with_min_len(8).for_each(|(column, output, (words, scales))| {
            let width = scales.len();
            for (place, row) in weights.chunks_exact(columns).skip(output).take(width).enumerate() {
                let (values, mut line) = (&row[column..columns.min(column + run_length)], [0f32; 2 * RUN]);
                match word {
                    Word::Float => line[..values.len()].copy_from_slice(values),
                    Word::Pair => scales[place] = round_weights(values, bytemuck::cast_slice_mut(&mut line)),
                    Word::Quad => {
                        let factors = &inverses[column..][..run_length];
                        scales[place] =
                            rotate_weights(set, values, factors, bytemuck::cast_slice_mut(&mut line));
                    }
                }
                words[place..].iter_mut().step_by(width).zip(&line).for_each(|(to, &word)| *to = word);
            }
        });
        let mut bias = bias.to_vec();
        bias.resize(padded, 0.0);
        Self { set, word, columns, outputs, run_length, steps, panels, words, scales, bias, factors }
    }

    pub(crate) fn arithmetic(&self) -> Arithmetic {
        if self.word == Word::Float { Arithmetic::F32 } else { Arithmetic::I16 }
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
        let StoredRows { rows, stored, upcoming, .. } = block;
        let outputs = self.outputs_of(&panels);
        assert!(scores.len() == rows.len() && scores.iter().all(|row| row.len() == outputs.len()));
        let run_bytes = self.run_length * stored.bytes();
        for run in 0..self.runs() {
            // Only what will be staged next is fetched, since whole rows may not fit in L2.
            let (later, start) =
                if run + 1 < self.runs() { (rows, (run + 1) * run_bytes) } else { (upcoming, 0) };
            let later: Vec<_> =
                later.iter().map(|row| &row[start..row.len().min(start + run_bytes)]).collect();
            let mut ahead = Ahead::new(&later, panels.len() * self.bursts(rows.len()));
            self.stage(block, run, staged);
            for panel in &self.panels[panels.clone()] {
                self.multiply(staged, run, panel, scores, panel.start - outputs.start, &mut ahead);
            }
        }
    }

    /// Writes all the `scores` of consecutive rows, for a layer of a network. There the rows are in cache and the
    /// weights are not, so each panel is fetched while the one before it is multiplied.
    #[cfg(any(test, feature = "encoders"))]
    pub(crate) fn apply(&self, rows: &[u8], stored: Stored, scores: &mut [f32], staged: &mut Staged) {
        let rows: Vec<_> = rows.chunks_exact(self.columns * stored.bytes()).collect();
        let mut scores: Vec<_> = scores[..rows.len() * self.outputs].chunks_exact_mut(self.outputs).collect();
        let mut left = &self.words[..];
        for run in 0..self.runs() {
            self.stage(StoredRows { rows: &rows, stored, unit: 1.0, upcoming: &[] }, run, staged);
            for panel in &self.panels {
                let size = panel.len() * self.steps;
                left = &left[size..];
                let next = [bytemuck::cast_slice(&left[..size.min(left.len())])];
                let mut ahead = Ahead::new(&next, self.bursts(rows.len()));
                self.multiply(staged, run, panel, &mut scores, panel.start, &mut ahead);
            }
        }
    }

    fn runs(&self) -> usize {
        self.scales.len() / self.bias.len()
    }

    /// How often the kernel fetches ahead in one panel.
    fn bursts(&self, rows: usize) -> usize {
        rows.div_ceil(TILE_ROWS) * self.steps.div_ceil(BURST)
    }

    fn stage(&self, block: StoredRows, run: usize, staged: &mut Staged) {
        let StoredRows { rows, stored, unit, .. } = block;
        assert!(rows.iter().all(|row| row.len() == self.columns * stored.bytes()));
        let (first, length) = (run * self.run_length, self.run_length);
        if self.word == Word::Quad {
            assert!(stored == Stored::F32 && unit == 1.0);
            staged.fill_rotated(self.set, rows, first, &self.factors[first..][..length]);
        } else {
            staged.fill(
                self.set,
                rows,
                Run { stored, unit, first, length, is_paired: self.word == Word::Pair },
            );
        }
    }

    /// The panel's outputs begin at `first` in each row of `scores`.
    fn multiply(
        &self,
        staged: &Staged,
        run: usize,
        panel: &Range<usize>,
        scores: &mut [&mut [f32]],
        first: usize,
        ahead: &mut Ahead,
    ) {
        let place = run * self.bias.len() + panel.start;
        self.set.run(Multiply {
            word: self.word,
            staged,
            weights: &self.words[place * self.steps..][..panel.len() * self.steps],
            scales: &self.scales[place..][..panel.len()],
            bias: (run == 0).then(|| &self.bias[panel.clone()]),
            scores,
            first,
            ahead,
        });
    }
}

/// The columns of bytes whose products are added up from one start.
fn sum_length(set: InstructionSet, run_length: usize) -> usize {
    if set.has_short_sums() { 4 * SHORT_STEPS } else { run_length }
}

/// Writes a run of weights as signed bytes, with a start before each sum, and returns their step.
fn rotate_weights(set: InstructionSet, values: &[f32], factors: &[f32], words: &mut [[u8; 4]]) -> f32 {
    let (mut step, mut bytes) = (0.0, [0; 4 * RUN]);
    let bytes = &mut bytes[..factors.len()];
    set.run(Round {
        side: Side::Weights,
        factors,
        rows: std::iter::once((values, (&mut *bytes, &mut step))),
    });
    bytes.iter_mut().for_each(|byte| *byte ^= ZERO);
    let steps = sum_length(set, bytes.len()) / 4;
    for (quads, words) in bytes.as_chunks().0.chunks_exact(steps).zip(words.chunks_exact_mut(1 + steps)) {
        let [low, high] = [0, 2].map(|first| {
            let pair = |quad: &[u8; 4]| i32::from(quad[first] as i8) + i32::from(quad[first + 1] as i8);
            -i32::from(ZERO) * quads.iter().map(pair).sum::<i32>()
        });
        // A 16-bit sum may wrap around on its way, since it ends within range.
        words[0] = if set.has_short_sums() {
            bytemuck::cast([low as i16, high as i16])
        } else {
            (low + high).to_ne_bytes()
        };
        words[1..].copy_from_slice(quads);
    }
    step
}

/// Writes a run of weights as whole numbers of a step, and returns the step.
fn round_weights(values: &[f32], whole: &mut [i16]) -> f32 {
    let square = math::sum_pairs(values, values, |a, b| a * b);
    let step = math::larger(staged::step_for(values, square, 2.0 * LENGTH), math::max_abs(values) / LENGTH);
    staged::round(values, step, whole);
    step
}
