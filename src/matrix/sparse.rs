//! Changed copies of a sparse matrix.

use std::sync::Arc;

use super::{Compressed, Data, Matrix};

impl Matrix {
    /// Copies sparse rows, renumbering columns by `place` (which must keep their order) or dropping them.
    pub(super) fn from_sparse_rows<'a>(
        rows: impl Iterator<Item = (&'a [u32], &'a [f32])>,
        columns: usize,
        place: impl Fn(u32) -> Option<u32>,
    ) -> Self {
        let mut copy = Compressed { starts: vec![0], indices: Vec::new(), values: Vec::new() };
        for (indices, values) in rows {
            for (&index, &value) in indices.iter().zip(values) {
                if let Some(index) = place(index) {
                    copy.indices.push(index);
                    copy.values.push(value);
                }
            }
            copy.starts.push(copy.indices.len());
        }
        Self::new(Data::Sparse(Arc::new(copy)), columns)
    }

    /// A copy of a sparse matrix with only the `kept` columns, which must rise.
    pub(crate) fn keep_sparse_columns(&self, kept: &[usize]) -> Self {
        let mut places = vec![None; self.columns];
        for (place, &column) in kept.iter().enumerate() {
            places[column] = Some(place as u32);
        }
        let rows = (0..self.rows()).map(|row| self.sparse_row(row));
        Self::from_sparse_rows(rows, kept.len(), |index| places[index as usize]).with_unit(self.unit)
    }

    /// A copy with `offset` taken off every row. A column that has one becomes full.
    pub(super) fn sparse_less(&self, offset: &[f64]) -> Self {
        let moved: Vec<u32> = (0..).zip(offset).filter(|pair| *pair.1 != 0.0).map(|pair| pair.0).collect();
        let mut copy = Compressed { starts: vec![0], indices: Vec::new(), values: Vec::new() };
        let mut entries = Vec::new();
        for row in 0..self.rows() {
            let (indices, values) = self.sparse_row(row);
            entries.extend(indices.iter().copied().zip(values.iter().copied()));
            entries.extend(
                moved
                    .iter()
                    .filter(|column| indices.binary_search(column).is_err())
                    .map(|&column| (column, 0.0)),
            );
            entries.sort_by_key(|entry| entry.0);
            for (index, value) in entries.drain(..) {
                copy.indices.push(index);
                copy.values.push((self.unit * f64::from(value) - offset[index as usize]) as f32);
            }
            copy.starts.push(copy.indices.len());
        }
        Self::new(Data::Sparse(Arc::new(copy)), self.columns)
    }
}
