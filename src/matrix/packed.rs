//! A score layer whose weights are packed once, applied to many rows on all cores.

use std::ops::Range;

use super::{Fetch, Matrix, Storage};
use crate::simd::{Arithmetic, InstructionSet, Panels, Precision, Staged, Stored, StoredRows};
use crate::system::pages::blank;
use crate::tensors::Pool;

/// Rows that are multiplied by each panel of weights while it is in cache.
const BLOCK: usize = 96;
/// Reading the weights from L3 takes as long as multiplying them by this many rows.
const READING: usize = 6;

/// `x Wᵀ + b`.
pub(crate) struct Packed(Panels);

/// Dense rows, to be read in blocks.
pub(crate) trait RowSource: Sync {
    fn rows(&self) -> usize;
    fn with_block(&self, rows: Range<usize>, body: impl FnOnce(StoredRows));
}

impl RowSource for Matrix {
    fn rows(&self) -> usize {
        self.rows()
    }

    fn with_block(&self, rows: Range<usize>, body: impl FnOnce(StoredRows)) {
        let (upcoming, (layout, unit)) = (&self.upcoming(&rows, Fetch::All), self.layout(Precision::Full));
        self.with_rows(rows, |rows| {
            body(StoredRows { rows, stored: layout.stored, unit: unit as f32, upcoming })
        });
    }
}

/// Consecutive rows that are borrowed, as from a tensor.
pub(crate) struct BorrowedRows<'a> {
    bytes: &'a [u8],
    stored: Stored,
    row_bytes: usize,
}

impl<'a> BorrowedRows<'a> {
    /// Gives nothing for a type that kernels do not read.
    pub(crate) fn new<T: crate::Element>(values: &'a [T], columns: usize) -> Option<Self> {
        let stored = Storage::direct(T::STORAGE)?;
        Some(Self { bytes: bytemuck::cast_slice(values), stored, row_bytes: columns * size_of::<T>() })
    }
}

impl RowSource for BorrowedRows<'_> {
    fn rows(&self) -> usize {
        self.bytes.len() / self.row_bytes
    }

    fn with_block(&self, rows: Range<usize>, body: impl FnOnce(StoredRows)) {
        let all: Vec<_> =
            self.bytes.chunks_exact(self.row_bytes).skip(rows.start).take(2 * rows.len()).collect();
        let (rows, upcoming) = all.split_at(rows.len());
        body(StoredRows { rows, stored: self.stored, unit: 1.0, upcoming });
    }
}

/// Some rows against some panels, and each row's place for those scores.
struct Task<'a> {
    rows: Range<usize>,
    panels: Range<usize>,
    scores: Vec<&'a mut [f32]>,
}

impl Packed {
    /// From `weights` [outputs, columns] and `bias` `[outputs]`. Neither may be empty.
    pub(crate) fn new(weights: &[f32], bias: &[f32], arithmetic: Arithmetic) -> Self {
        Self(Panels::new(InstructionSet::current(), weights, bias, arithmetic))
    }

    pub(crate) fn arithmetic(&self) -> Arithmetic {
        self.0.arithmetic()
    }

    /// [rows, outputs]. A row's scores do not depend on the other rows, or on the number of threads.
    pub(crate) fn scores(&self, source: &impl RowSource, pool: Pool) -> Vec<f32> {
        let (rows, outputs) = (source.rows(), self.0.outputs());
        let work = (rows + READING).saturating_mul(outputs * self.0.columns());
        let threads = pool.threads_for(work);
        let mut scores = blank(rows * outputs);
        let tasks = self.tasks(&mut scores, threads);
        let staged = || Staged::new(rows.min(BLOCK));
        let run = |staged: &mut Staged, mut task: Task| {
            source.with_block(task.rows, |block| self.0.score(block, task.panels, &mut task.scores, staged));
        };
        if threads == 1 {
            let staged = &mut staged();
            tasks.into_iter().for_each(|task| run(staged, task));
        } else {
            pool.map(tasks, staged, run);
        }
        scores
    }

    /// Blocks of rows. If they are too few to keep the threads evenly busy, each is cut into bands of outputs.
    fn tasks<'a>(&self, scores: &'a mut [f32], threads: usize) -> Vec<Task<'a>> {
        let (outputs, panels) = (self.0.outputs(), self.0.count());
        let (rows, mut lines) = (scores.len() / outputs, scores.chunks_exact_mut(outputs));
        let blocks = rows.div_ceil(BLOCK);
        let bands = if blocks >= 4 * threads { 1 } else { threads.min(panels) };
        let mut tasks = Vec::with_capacity(blocks * bands);
        for first in (0..rows).step_by(BLOCK) {
            let mut left: Vec<_> = lines.by_ref().take(BLOCK).collect();
            for band in 0..bands {
                let panels = band * panels / bands..(band + 1) * panels / bands;
                let width = self.0.outputs_of(&panels).len();
                let scores = left.iter_mut().filter_map(|line| line.split_off_mut(..width)).collect();
                tasks.push(Task { rows: first..first + left.len(), panels, scores });
            }
        }
        tasks
    }
}
