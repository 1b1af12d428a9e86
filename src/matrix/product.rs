//! The two products with a matrix, whatever its storage: rows times weights, and slopes times rows.

use std::ops::Range;

use rayon::prelude::*;

use super::{Matrix, Storage};
use crate::simd::{Factors, InstructionSet, Layout, Precision, Rows, Stored, Totals, vectorize};

/// Bytes of features in a block: small enough to stay in L2 between its scores and its gradient.
const BLOCK_BYTES: usize = 192 << 10;
/// Rows summed in `f32` before the sum moves to `f64`.
const DRAIN_ROWS: usize = 8192;
/// Multiply-adds below which a task is not worth another thread.
const TASK_WORK: usize = 1 << 19;

/// Splits rows into one range for each thread worth using, whatever the threads' timing.
pub(crate) fn split_evenly(rows: Range<usize>, work_per_row: usize) -> Vec<Range<usize>> {
    let tasks = (rows.len().saturating_mul(work_per_row) / TASK_WORK).clamp(1, rayon::current_num_threads());
    let at = |task: usize| rows.start + task * rows.len() / tasks;
    (0..tasks).map(|task| at(task)..at(task + 1)).collect()
}

impl Matrix {
    /// The type that kernels read in place, if they can.
    fn direct(&self) -> Option<Stored> {
        self.storage().and_then(Storage::direct).filter(|_| self.offset.is_none())
    }

    /// What kernels will be given, and the unit that their results need.
    fn layout(&self, precision: Precision) -> (Layout, f64) {
        let (stored, unit) = self.direct().map_or((Stored::F32, 1.0), |stored| (stored, self.unit));
        (Layout::new(InstructionSet::current(), stored, self.columns, precision), unit)
    }

    fn with_rows(&self, rows: Range<usize>, body: impl FnOnce(&Rows)) {
        if self.direct().is_some() {
            return body(&self.dense_rows(rows));
        }
        let mut staged = vec![0f32; rows.len() * self.columns];
        self.read_rows(rows.start, &mut staged);
        body(&staged.chunks_exact(self.columns).map(bytemuck::cast_slice).collect::<Vec<_>>());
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
    pub(crate) fn block_rows(&self, outputs: usize) -> usize {
        let row_bytes = self.columns * self.direct().map_or(4, Stored::bytes);
        if self.is_sparse() { 256 } else { (BLOCK_BYTES / row_bytes).max(outputs).clamp(32, 256) / 4 * 4 }
    }

    /// Roughly the multiply-adds in one row's product with `outputs` weight vectors.
    pub(crate) fn row_work(&self, outputs: usize) -> usize {
        (if self.is_sparse() { 256 } else { self.columns }) * outputs
    }

    /// `X Wᵀ` as [rows, outputs], on all cores. `weights` is [outputs, columns].
    pub(crate) fn times(&self, weights: &mut [f32], precision: Precision) -> Vec<f32> {
        Multiplier::new(self, weights, precision).scores(self)
    }

    /// `Cᵀ X` as [outputs, columns], on all cores. `coefficients` is [rows, outputs].
    pub(crate) fn combine(&self, coefficients: &[f32], outputs: usize, precision: Precision) -> Vec<f64> {
        let block = self.block_rows(outputs);
        let tasks = split_evenly(0..self.rows(), self.row_work(outputs)).into_par_iter().map(|rows| {
            let mut sums = Accumulator::new(self, outputs, precision);
            for first in rows.clone().step_by(block) {
                let rows = first..rows.end.min(first + block);
                sums.add(
                    self,
                    rows.clone(),
                    &mut coefficients[rows.start * outputs..rows.end * outputs].to_vec(),
                );
            }
            sums.finish()
        });
        let mut parts: Vec<Vec<f64>> = tasks.collect();
        let mut totals = parts.swap_remove(0);
        for part in parts {
            totals.iter_mut().zip(part).for_each(|(total, value)| *total += value);
        }
        totals
    }
}

/// Weights made ready to multiply the rows of matrices stored like the one it was made for.
pub(crate) struct Multiplier {
    outputs: usize,
    weights: Prepared,
}

enum Prepared {
    Dense(Factors),
    /// [columns, outputs], so that one entry touches one cache line.
    Sparse(Vec<f32>),
}

impl Multiplier {
    /// Leaves in `weights` [outputs, columns] the values that will really be used.
    pub(crate) fn new(matrix: &Matrix, weights: &mut [f32], precision: Precision) -> Self {
        let (columns, outputs) = (matrix.columns, weights.len() / matrix.columns);
        if !matrix.is_sparse() {
            let (layout, unit) = matrix.layout(precision);
            return Self { outputs, weights: Prepared::Dense(Factors::new(layout, weights, unit as f32)) };
        }
        let stride = sparse_stride(outputs);
        let mut turned = vec![0.0; columns * stride];
        turned.par_chunks_mut(stride).with_min_len(1 << 14).enumerate().for_each(|(column, turned)| {
            (0..outputs)
                .for_each(|output| turned[output] = weights[output * columns + column] * matrix.unit as f32);
        });
        Self { outputs, weights: Prepared::Sparse(turned) }
    }

    /// Adds the products of a block of rows to `scores` [rows, outputs].
    pub(crate) fn add_scores(&self, matrix: &Matrix, rows: Range<usize>, scores: &mut [f32]) {
        let outputs = self.outputs;
        match &self.weights {
            Prepared::Dense(factors) => matrix.with_rows(rows, |rows| factors.add_scores(rows, scores)),
            Prepared::Sparse(weights) => vectorize(
                #[inline(always)]
                || {
                    let stride = sparse_stride(outputs);
                    for (row, scores) in rows.zip(scores.chunks_exact_mut(outputs)) {
                        let (indices, values) = matrix.sparse_row(row);
                        let entries = indices.iter().zip(values);
                        if let [score] = scores {
                            *score +=
                                entries.map(|(&index, value)| value * weights[index as usize]).sum::<f32>();
                            continue;
                        }
                        for (scores, first) in scores.chunks_mut(FEW).zip((0..).step_by(FEW)) {
                            let mut sums = [0.0; FEW];
                            for (&index, value) in entries.clone() {
                                let weights = &weights[index as usize * stride + first..][..FEW];
                                sums = std::array::from_fn(|lane| sums[lane] + value * weights[lane]);
                            }
                            scores.iter_mut().zip(sums).for_each(|(score, sum)| *score += sum);
                        }
                    }
                },
            ),
        }
    }

    /// The products of every row, [rows, outputs], on all cores.
    pub(crate) fn scores(&self, matrix: &Matrix) -> Vec<f32> {
        let (block, outputs) = (matrix.block_rows(self.outputs), self.outputs);
        let mut scores = vec![0.0; matrix.rows() * outputs];
        let least = TASK_WORK.div_ceil(block * matrix.row_work(outputs));
        scores.par_chunks_mut(block * outputs).with_min_len(least).enumerate().for_each(|(index, scores)| {
            self.add_scores(matrix, index * block..index * block + scores.len() / outputs, scores);
        });
        scores
    }
}

/// Outputs that a sparse entry meets at once.
const FEW: usize = 4;

/// The room that a sparse column's outputs take.
fn sparse_stride(outputs: usize) -> usize {
    if outputs == 1 { 1 } else { outputs.next_multiple_of(FEW) }
}

/// One thread's sum of rows weighted by slopes.
pub(crate) struct Accumulator {
    outputs: usize,
    unit: f64,
    /// Dense: recent rows in `f32`, and how many they are.
    recent: Option<(Totals, usize)>,
    /// [outputs, columns] if dense, [columns, outputs] if sparse.
    totals: Vec<f64>,
}

impl Accumulator {
    pub(crate) fn new(matrix: &Matrix, outputs: usize, precision: Precision) -> Self {
        let totals =
            vec![0.0; matrix.columns * if matrix.is_sparse() { sparse_stride(outputs) } else { outputs }];
        if matrix.is_sparse() {
            return Self { outputs, unit: matrix.unit, recent: None, totals };
        }
        let (layout, unit) = matrix.layout(precision);
        Self { outputs, unit, recent: Some((Totals::new(layout, outputs), 0)), totals }
    }

    /// Adds a block of rows times `slopes` [rows, outputs], leaving there the values really used.
    pub(crate) fn add(&mut self, matrix: &Matrix, rows: Range<usize>, slopes: &mut [f32]) {
        let outputs = self.outputs;
        if let Some((recent, count)) = &mut self.recent {
            *count += rows.len();
            matrix.with_rows(rows, |rows| recent.add(rows, slopes));
            if *count >= DRAIN_ROWS {
                recent.drain_into(&mut self.totals, self.unit);
                *count = 0;
            }
            return;
        }
        vectorize(
            #[inline(always)]
            || {
                let mut wide = vec![[0.0; FEW]; outputs.div_ceil(FEW)];
                for (row, slopes) in rows.zip(slopes.chunks_exact(outputs)) {
                    if slopes.iter().all(|&slope| slope == 0.0) {
                        continue;
                    }
                    let (indices, values) = matrix.sparse_row(row);
                    let entries = indices.iter().zip(values);
                    if let [slope] = slopes {
                        entries.for_each(|(&index, value)| {
                            self.totals[index as usize] += f64::from(value * slope)
                        });
                        continue;
                    }
                    wide.as_flattened_mut()
                        .iter_mut()
                        .zip(slopes)
                        .for_each(|(wide, &slope)| *wide = slope.into());
                    let totals = self.totals.as_chunks_mut::<FEW>().0;
                    for (&index, &value) in entries {
                        for (totals, slopes) in totals[index as usize * wide.len()..].iter_mut().zip(&wide) {
                            *totals =
                                std::array::from_fn(|lane| totals[lane] + f64::from(value) * slopes[lane]);
                        }
                    }
                }
            },
        );
    }

    /// The sums, [outputs, columns].
    pub(crate) fn finish(mut self) -> Vec<f64> {
        if let Some((recent, _)) = &mut self.recent {
            recent.drain_into(&mut self.totals, self.unit);
            return self.totals;
        }
        let stride = sparse_stride(self.outputs);
        let columns = self.totals.len() / stride;
        let mut turned = vec![0.0; self.outputs * columns];
        for (column, totals) in self.totals.chunks_exact(stride).enumerate() {
            for (output, total) in totals[..self.outputs].iter().enumerate() {
                turned[output * columns + column] = self.unit * total;
            }
        }
        turned
    }
}
