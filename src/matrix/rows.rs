//! Reading a matrix's rows, as stored or as floats.

use std::ops::Range;

use rayon::prelude::*;

use super::{Data, Matrix, Storage};
use crate::simd::vectorize;
use crate::system::pages::blank;

impl Matrix {
    /// The stored bytes of a row of a dense matrix.
    pub(crate) fn dense_row(&self, row: usize) -> &[u8] {
        let Data::Dense { storage, shards } = &self.data else { unreachable!("the matrix is sparse") };
        let row = self.stored_row(row);
        let shard = &shards[shards.partition_point(|shard| shard.rows.end <= row)];
        &shard.buffer[shard.start + (row - shard.rows.start) * shard.stride..]
            [..self.columns * storage.bytes()]
    }

    /// The same for several rows, finding each shard only once.
    pub(super) fn dense_rows(&self, rows: Range<usize>) -> Vec<&[u8]> {
        let Data::Dense { storage, shards } = &self.data else { unreachable!("the matrix is sparse") };
        let (mut shard, mut bytes, length) =
            (&shards[0], &shards[0].buffer[..], self.columns * storage.bytes());
        if self.selection.is_none() && rows.end <= shard.rows.end {
            let (first, stride) = (shard.start, shard.stride);
            return rows.map(|row| &bytes[first + row * stride..][..length]).collect();
        }
        let (mut slices, mut held, mut origin) = (vec![&[][..]; rows.len()], shard.rows.clone(), shard.start);
        let (selection, mut stride) = (self.selection.as_deref(), shard.stride);
        for (slice, row) in slices.iter_mut().zip(rows) {
            let row = selection.map_or(row, |selection| selection[row]);
            if !held.contains(&row) {
                shard = &shards[shards.partition_point(|shard| shard.rows.end <= row)];
                (bytes, held, origin, stride) =
                    (&shard.buffer, shard.rows.clone(), shard.start, shard.stride);
            }
            *slice = &bytes[origin + (row - held.start) * stride..][..length];
        }
        slices
    }

    /// The stored indices and values of a row of a sparse matrix.
    #[inline]
    pub(crate) fn sparse_row(&self, row: usize) -> (&[u32], &[f32]) {
        let Data::Sparse(data) = &self.data else { unreachable!("the matrix is dense") };
        let row = self.stored_row(row);
        let entries = data.starts[row]..data.starts[row + 1];
        (&data.indices[entries.clone()], &data.values[entries])
    }

    /// Writes the features of one row into `values`.
    ///
    /// # Panics
    /// If the row does not exist, or `values` does not have one place for each column.
    pub fn read_row(&self, row: usize, values: &mut [f64]) {
        assert_eq!(values.len(), self.columns);
        self.read_columns(row, 0, values);
    }

    /// Writes a row's features from the column `first` on into `values`, until it is full.
    #[inline]
    pub(super) fn read_columns(&self, row: usize, first: usize, values: &mut [f64]) {
        let Some(storage) = self.storage() else {
            values.fill(0.0);
            let (indices, stored) = self.sparse_row(row);
            for (&index, &value) in indices.iter().zip(stored) {
                if let Some(place) = values.get_mut((index as usize).wrapping_sub(first)) {
                    *place = self.unit * f64::from(value);
                }
            }
            return;
        };
        let bytes = &self.dense_row(row)[first * storage.bytes()..];
        vectorize(
            #[inline(always)]
            || {
                storage.widen(bytes, self.unit, values);
                if let Some(offset) = &self.offset {
                    values.iter_mut().zip(&offset[first..]).for_each(|(value, offset)| *value -= offset);
                }
            },
        );
    }

    /// Shows `visit` each row's number and its features. It must be `#[inline(always)]`.
    #[inline(always)]
    pub(crate) fn visit_rows(&self, rows: Range<usize>, mut visit: impl FnMut(usize, &[f32])) {
        let is_plain = self.storage() == Some(Storage::F32) && self.unit == 1.0 && self.offset.is_none();
        let (mut wide, mut narrow) = (Vec::new(), Vec::new());
        vectorize(
            #[inline(always)]
            || {
                for row in rows {
                    if is_plain && let Ok(values) = bytemuck::try_cast_slice(self.dense_row(row)) {
                        visit(row, values);
                        continue;
                    }
                    wide.resize(self.columns, 0.0);
                    self.read_row(row, &mut wide);
                    narrow.clear();
                    narrow.extend(wide.iter().map(|&value| value as f32));
                    visit(row, &narrow);
                }
            },
        );
    }

    /// Writes the features of the rows from `first` on into `values`, until it is full.
    pub(crate) fn read_rows(&self, first: usize, values: &mut [f32]) {
        self.visit_rows(first..first + values.len() / self.columns, |row, features| {
            values[(row - first) * self.columns..][..self.columns].copy_from_slice(features);
        });
    }

    /// Every feature, row after row.
    pub fn to_vec(&self) -> Vec<f32> {
        let mut values = blank(self.rows() * self.columns);
        let chunks = values.par_chunks_mut(256 * self.columns).enumerate();
        chunks.for_each(|(chunk, values)| self.read_rows(256 * chunk, values));
        values
    }
}
