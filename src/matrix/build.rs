//! Making sparse rows on all cores.

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use super::{Compressed, Data, Matrix};

/// The rows in one task.
const ROWS: usize = 256;

/// Consecutive sparse rows, the last of which is being written.
pub(crate) struct SparseRows(Compressed);

impl SparseRows {
    /// Adds an entry to the last row, unless it is zero. Columns must rise.
    #[inline]
    pub(crate) fn push(&mut self, column: u32, value: f32) {
        if value != 0.0 {
            self.0.indices.push(column);
            self.0.values.push(value);
        }
    }

    /// The last row's values in these columns.
    pub(crate) fn values_within(&mut self, columns: Range<usize>) -> &mut [f32] {
        let Compressed { starts, indices, values } = &mut self.0;
        let start = starts[starts.len() - 1];
        let place =
            |column: usize| start + indices[start..].partition_point(|&index| (index as usize) < column);
        &mut values[place(columns.start)..place(columns.end)]
    }
}

impl Matrix {
    /// A sparse matrix whose every row `write` pushes, given the row's number and what `room` made for its thread.
    pub(crate) fn from_sparse_fn<Room>(
        rows: usize,
        columns: usize,
        room: impl Fn() -> Room + Sync + Send,
        write: impl Fn(&mut Room, usize, &mut SparseRows) + Sync + Send,
    ) -> Self {
        let empty = || Compressed { starts: vec![0], indices: Vec::new(), values: Vec::new() };
        let part = |room: &mut Room, first: usize| {
            let mut part = SparseRows(empty());
            for row in first..rows.min(first + ROWS) {
                write(room, row, &mut part);
                part.0.starts.push(part.0.indices.len());
            }
            part.0
        };
        // A round of parts is copied while it is in cache, and the rows are never all held twice.
        let (mut all, round) = (empty(), 16 * ROWS * rayon::current_num_threads());
        for first in (0..rows).step_by(round) {
            let firsts = (first..rows.min(first + round)).into_par_iter().step_by(ROWS);
            for Compressed { starts, indices, values } in firsts.map_init(&room, part).collect::<Vec<_>>() {
                all.starts.extend(starts[1..].iter().map(|start| all.indices.len() + start));
                all.indices.extend(indices);
                all.values.extend(values);
            }
        }
        Self::new(Data::Sparse(Arc::new(all)), columns)
    }
}
