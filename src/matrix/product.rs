//! Rows times weights, whatever the matrix's storage.

use std::ops::Range;

use rayon::prelude::*;

use super::quantised::Grid;
use super::{Matrix, Storage};
use crate::simd::vector::{copied, dot, update};
use crate::simd::{Factors, InstructionSet, Layout, Precision, Rows, SparseFactors, SparseRow, Stored};
use crate::system::pages::blank;

/// Bytes of features in a block: small enough to stay in L2 between its scores and its gradient.
const BLOCK_BYTES: usize = 200 << 10;
/// The processor fetches consecutive rows of fewer bytes well enough by itself.
pub(super) const NARROW: usize = 256;
/// Multiply-adds below which a task is not worth another thread.
const TASK_WORK: usize = 1 << 19;

/// Splits rows into one range for each thread worth using, whatever the threads' timing.
pub(crate) fn split_evenly(rows: Range<usize>, work_per_row: usize) -> Vec<Range<usize>> {
    let tasks = (rows.len().saturating_mul(work_per_row) / TASK_WORK).clamp(1, rayon::current_num_threads());
    let at = |task: usize| rows.start + task * rows.len() / tasks;
    (0..tasks).map(|task| at(task)..at(task + 1)).collect()
}

/// What a product fetches of the next block. Scores that are followed by sums share the work with them,
/// so that memory is never idle.
#[derive(Clone, Copy)]
pub(crate) enum Fetch {
    All,
    FirstHalf,
    SecondHalf,
}

impl Matrix {
    /// The type that kernels read in place, if they can.
    pub(super) fn direct(&self) -> Option<Stored> {
        self.storage().and_then(Storage::direct).filter(|_| self.offset.is_none())
    }

    /// The matrix that products of this precision read, and its grid if that is a quantised copy.
    pub(super) fn read_by(&self, precision: Precision) -> (&Self, Option<&Grid>) {
        match &self.copy {
            Some(copy) if precision != Precision::Full => (&copy.bytes, Some(&copy.grid)),
            _ => (self, None),
        }
    }

    /// What kernels will be given, and the unit that their results need.
    pub(super) fn layout(&self, precision: Precision) -> (Layout, f64) {
        let (stored, unit) = self.direct().map_or((Stored::F32, 1.0), |stored| (stored, self.unit));
        (Layout::new(InstructionSet::current(), stored, self.columns, precision), unit)
    }

    /// Whether coarse products are any faster than full ones.
    pub(crate) fn gains_by_rounding(&self) -> bool {
        self.read_by(Precision::Coarse).0.layout(Precision::Coarse).0.coarse
    }

    pub(super) fn with_rows(&self, rows: Range<usize>, body: impl FnOnce(&Rows)) {
        if self.direct().is_some() {
            return body(&self.dense_rows(rows));
        }
        let mut staged = vec![0f32; rows.len() * self.columns];
        self.read_rows(rows.start, &mut staged);
        body(&staged.chunks_exact(self.columns).map(bytemuck::cast_slice).collect::<Vec<_>>());
    }

    /// The rows that follow a block, for kernels to fetch while they work on it.
    pub(super) fn upcoming(&self, block: &Range<usize>, fetch: Fetch) -> Vec<&[u8]> {
        let after = |halves: usize| self.rows().min(block.end + halves * block.len() / 2);
        let is_streamed = |stored: Stored| self.selection.is_none() && self.columns * stored.bytes() < NARROW;
        match fetch {
            _ if self.direct().is_none_or(is_streamed) || block.end == self.rows() => Vec::new(),
            Fetch::All => self.dense_rows(after(0)..after(2)),
            Fetch::FirstHalf => self.dense_rows(after(0)..after(1)),
            Fetch::SecondHalf => self.dense_rows(after(1)..after(2)),
        }
    }

    pub(super) fn sparse_rows(&self, rows: Range<usize>) -> Vec<SparseRow<'_>> {
        rows.map(|row| self.sparse_row(row)).collect()
    }

    /// The same features, converted once if kernels would otherwise convert them on every pass. A
    /// copy of over a gigabyte is not made, since the features may be larger than memory.
    pub(crate) fn ready(&self) -> crate::Result<Self> {
        if self.is_sparse() || self.direct().is_some() || self.entries() > 1 << 28 {
            return Ok(self.clone());
        }
        Self::from_vec(self.to_vec(), self.columns)
    }

    /// The rows to take at a time. Many outputs reuse a block often enough to pay for a larger one.
    pub(crate) fn block_rows(&self, outputs: usize, precision: Precision) -> usize {
        let row_bytes = self.columns * self.read_by(precision).0.direct().map_or(4, Stored::bytes);
        let fitting = if self.is_sparse() { usize::MAX } else { BLOCK_BYTES / row_bytes };
        let rows = fitting.max((outputs / 2).min(3 * fitting.min(128)));
        rows.min((1 << 18) / outputs).clamp(32, 256) / 32 * 32
    }

    /// Roughly the multiply-adds in one row's product with `outputs` weight vectors.
    pub(crate) fn row_work(&self, outputs: usize) -> usize {
        (if self.is_sparse() { 256 } else { self.columns }) * outputs
    }

    /// `X Wᵀ` as [rows, outputs], on all cores. `weights` is [outputs, columns], and is left as used.
    pub(crate) fn times(&self, weights: &mut [f32], precision: Precision) -> Vec<f32> {
        let outputs = weights.len() / self.columns;
        Multiplier::new(self, weights, precision).scores(self, &vec![0.0; outputs])
    }
}

/// Weights made ready to multiply the rows of matrices stored like the one it was made for.
pub(crate) struct Multiplier {
    outputs: usize,
    precision: Precision,
    weights: Prepared,
    /// On a quantised copy, the scores of a row of zero bytes.
    at_low: Vec<f32>,
}

enum Prepared {
    Dense(Factors),
    Sparse(SparseFactors),
}

impl Multiplier {
    /// Leaves in `weights` [outputs, columns] the values that will really be used.
    pub(crate) fn new(matrix: &Matrix, weights: &mut [f32], precision: Precision) -> Self {
        let (columns, outputs) = (matrix.columns, weights.len() / matrix.columns);
        let (matrix, grid) = matrix.read_by(precision);
        let (layout, unit) = matrix.layout(precision);
        let mut at_low = Vec::new();
        let prepared = match grid {
            _ if matrix.is_sparse() => {
                Prepared::Sparse(SparseFactors::new(weights, columns, matrix.unit as f32))
            }
            None => Prepared::Dense(Factors::new(layout, weights, unit as f32)),
            Some(Grid { low, step, .. }) => {
                let least = TASK_WORK.div_ceil(8 * columns);
                let mut scaled = copied(weights);
                let rows = scaled.par_chunks_mut(columns).with_min_len(least);
                rows.for_each(|row| update(row, step, |weight, step| weight * step));
                let factors = Factors::new(layout, &mut scaled, 1.0);
                let rows =
                    weights.par_chunks_mut(columns).zip(scaled.par_chunks(columns)).with_min_len(least);
                let unscale = |(row, scaled): (&mut [f32], &[f32])| {
                    for (weight, (scaled, &step)) in row.iter_mut().zip(scaled.iter().zip(step)) {
                        *weight = if step > 0.0 { scaled / step } else { *weight };
                    }
                    dot(row, low) as f32
                };
                at_low = rows.map(unscale).collect();
                at_low = at_low.repeat(32);
                Prepared::Dense(factors)
            }
        };
        Self { outputs, precision, weights: prepared, at_low }
    }

    /// Adds the products of a block of rows to `scores` [rows, outputs].
    pub(crate) fn add_scores(&self, matrix: &Matrix, rows: Range<usize>, scores: &mut [f32], fetch: Fetch) {
        let matrix = matrix.read_by(self.precision).0;
        if !self.at_low.is_empty() {
            for scores in scores.chunks_mut(self.at_low.len()) {
                scores.iter_mut().zip(&self.at_low).for_each(|(score, low)| *score += low);
            }
        }
        match &self.weights {
            Prepared::Dense(factors) => {
                let upcoming = matrix.upcoming(&rows, fetch);
                matrix.with_rows(rows, |rows| factors.add_scores(rows, scores, &upcoming));
            }
            Prepared::Sparse(factors) => factors.add_scores(&matrix.sparse_rows(rows), scores),
        }
    }

    /// The products of every row plus `bias`, [rows, outputs], on all cores.
    pub(crate) fn scores(&self, matrix: &Matrix, bias: &[f32]) -> Vec<f32> {
        let (block, outputs) = (matrix.block_rows(self.outputs, self.precision), self.outputs);
        let mut scores = blank(matrix.rows() * outputs);
        let score = |(index, scores): (usize, &mut [f32])| {
            scores.chunks_exact_mut(outputs).for_each(|row| row.copy_from_slice(bias));
            self.add_scores(
                matrix,
                index * block..index * block + scores.len() / outputs,
                scores,
                Fetch::All,
            );
        };
        // Waking other threads takes about as long as a few tasks.
        if matrix.rows() * matrix.row_work(outputs) < 2 * TASK_WORK {
            scores.chunks_mut(block * outputs).enumerate().for_each(score);
        } else {
            let least = TASK_WORK.div_ceil(block * matrix.row_work(outputs));
            scores.par_chunks_mut(block * outputs).with_min_len(least).enumerate().for_each(score);
        }
        scores
    }
}
