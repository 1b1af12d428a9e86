//! Single features and whole columns of a matrix.

use super::Matrix;

impl Matrix {
    pub(crate) fn cell(&self, row: usize, column: usize) -> f64 {
        if self.is_sparse() {
            let (indices, values) = self.sparse_row(row);
            return indices
                .binary_search(&(column as u32))
                .map_or(0.0, |at| self.unit * f64::from(values[at]));
        }
        let mut cell = [0.0];
        self.read_columns(row, column, &mut cell);
        cell[0]
    }

    /// Shows `visit` the column and value of each of a row's features that is not zero, in order. `wide` is
    /// room that can be used again for the next row.
    #[inline]
    pub(crate) fn visit_nonzero(&self, row: usize, wide: &mut Vec<f64>, mut visit: impl FnMut(usize, f64)) {
        if self.is_sparse() {
            let (indices, values) = self.sparse_row(row);
            let entries = indices.iter().zip(values).filter(|entry| *entry.1 != 0.0);
            entries.for_each(|(&index, &value)| visit(index as usize, self.unit * f64::from(value)));
        } else {
            wide.resize(self.columns, 0.0);
            self.read_row(row, wide);
            wide.iter()
                .enumerate()
                .filter(|entry| *entry.1 != 0.0)
                .for_each(|(column, &value)| visit(column, value));
        }
    }

    /// The given columns of one row. `wide` is as above.
    #[inline]
    pub(crate) fn read_cells(&self, row: usize, columns: &[usize], wide: &mut Vec<f64>, cells: &mut [f64]) {
        if self.is_sparse() {
            cells.iter_mut().zip(columns).for_each(|(cell, &column)| *cell = self.cell(row, column));
        } else {
            wide.resize(self.columns, 0.0);
            self.read_row(row, wide);
            cells.iter_mut().zip(columns).for_each(|(cell, &column)| *cell = wide[column]);
        }
    }
}
