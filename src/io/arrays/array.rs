//! One stored array: its rows in either memory order, mapped in place or converted.

use std::path::Path;

use half::{bf16, f16};
use rayon::prelude::*;

use super::layout::{Kind, Layout};
use crate::error::refuse;
use crate::io::guard::zeros;
use crate::matrix::Buffer;
use crate::{Element, Matrix, Result, Storage};

/// The most features in a row.
const WIDEST: usize = 1 << 27;
/// Rows converted at a time.
const BLOCK: usize = 128;
/// Columns converted at a time in Fortran order, where each lies in cache lines of its own.
const FORTRAN_TILE: usize = 16;
/// Above this, `f32` no longer holds every whole number.
const LARGEST_EXACT: f64 = (1 << f32::MANTISSA_DIGITS) as f64;

/// An array seen as a matrix: its first axis gives the rows, and the others the columns in C order.
#[derive(Clone)]
pub(in crate::io) struct Array {
    buffer: Buffer,
    start: usize,
    pub(super) layout: Layout,
    pub(super) shape: Vec<usize>,
    pub(super) rows: usize,
    pub(super) columns: usize,
}

impl Array {
    /// Checks that `bytes` of `buffer` are exactly an array of this shape.
    pub(super) fn new(
        buffer: Buffer,
        bytes: std::ops::Range<usize>,
        mut layout: Layout,
        shape: Vec<usize>,
    ) -> Result<Self> {
        // SciPy names a sparse format by a single text.
        let shape = if shape.is_empty() && layout.is_text() { vec![1] } else { shape };
        let Some((&rows, others)) = shape.split_first() else {
            refuse!(Data, "it is a single value; save an array with one row for each example")
        };
        let columns = others.iter().fold(1, |columns: usize, &length| columns.saturating_mul(length));
        if rows == 0 || columns == 0 || layout.size == 0 {
            refuse!(Data, "it has no rows, or nothing in them: its shape is {shape:?}");
        }
        let needed = rows.saturating_mul(columns).saturating_mul(layout.size);
        if needed != bytes.len() || bytes.end > buffer.len() {
            let held = bytes.len();
            refuse!(
                Data,
                "its shape {shape:?} needs {needed} bytes, but there are {held}; the file is cut off or \
                 damaged, so save it again"
            );
        }
        if columns > WIDEST {
            refuse!(Data, "its rows have {columns} values and the limit is {WIDEST}; is it transposed?");
        }
        layout.fortran &= shape.iter().filter(|&&length| length > 1).count() > 1;
        layout.big_endian &= layout.size > 1 && layout.kind != Kind::Utf8;
        Ok(Self { buffer, start: bytes.start, layout, shape, rows, columns })
    }

    /// The same array in a new map of its file. The pages read through a map stay resident until it is dropped.
    pub(super) fn remapped(&self, path: &Path) -> Result<Self> {
        let bytes = self.start..self.start + self.bytes().len();
        Self::new(Buffer::map(path)?, bytes, self.layout, self.shape.clone())
    }

    pub(in crate::io) fn bytes(&self) -> &[u8] {
        &self.buffer[self.start..][..self.rows * self.columns * self.layout.size]
    }

    /// The bytes of each item of an array with one column.
    pub(super) fn items(&self) -> impl Iterator<Item = &[u8]> {
        self.bytes().chunks_exact(self.layout.size)
    }

    /// The narrowest storage that loses nothing of the given rows.
    pub(super) fn storage(&self, rows: &[usize]) -> Storage {
        if let Some(storage) = self.layout.native() {
            return storage;
        }
        if matches!(self.layout.kind, Kind::Float8E4m3 | Kind::Float8E5m2) {
            return Storage::F16;
        }
        let places = self.places();
        // What is left is whole numbers. Each needs the storage at this place, or a later one.
        const WIDENING: [Storage; 3] = [Storage::U8, Storage::F32, Storage::F64];
        let need =
            |value: f64| u8::from(!(0.0..=255.0).contains(&value)) + u8::from(value.abs() > LARGEST_EXACT);
        let most_needed = |rows: &[usize]| {
            let mut most = 0;
            self.visit(rows, &places, |_, _, value| most = most.max(need(value)));
            most
        };
        WIDENING[usize::from(rows.par_chunks(BLOCK).map(most_needed).max().unwrap_or(0))]
    }

    /// The given rows, which must rise: in place if the layout allows, and otherwise copied.
    pub(super) fn matrix(&self, rows: &[usize], storage: Storage) -> Result<Matrix> {
        let swapped = self.layout.size > 1 && self.layout.big_endian != cfg!(target_endian = "big");
        if self.layout.native() == Some(storage) && !self.layout.fortran && !swapped {
            let (first, last, stride) = (rows[0], rows[rows.len() - 1], self.columns * self.layout.size);
            let view = |first: usize, count: usize| {
                let start = self.start + first * stride;
                Matrix::from_buffer(self.buffer.clone(), storage, (count, self.columns), start, stride)
            };
            return if last - first < rows.len() {
                view(first, rows.len())
            } else {
                Ok(view(0, self.rows)?.select(rows))
            };
        }
        match storage {
            Storage::U8 => Matrix::from_vec(self.copy(rows, |value| value as u8)?, self.columns),
            Storage::F16 => Matrix::from_vec(self.copy(rows, f16::from_f64)?, self.columns),
            Storage::Bf16 => Matrix::from_vec(self.copy(rows, bf16::from_f64)?, self.columns),
            Storage::F32 => Matrix::from_vec(self.copy(rows, |value| value as f32)?, self.columns),
            Storage::F64 => Matrix::from_vec(self.copy(rows, |value| value)?, self.columns),
        }
    }

    /// Every number, row after row.
    pub(super) fn numbers(&self) -> Result<Vec<f64>> {
        if self.layout.is_text() {
            refuse!(Data, "it holds texts where numbers are needed");
        }
        self.copy(&(0..self.rows).collect::<Vec<_>>(), |value| value)
    }

    fn copy<T: Element>(&self, rows: &[usize], narrow: impl Fn(f64) -> T + Sync) -> Result<Vec<T>> {
        let (mut values, places) = (zeros(rows.len(), self.columns)?, self.places());
        values.par_chunks_mut(BLOCK * self.columns).zip(rows.par_chunks(BLOCK)).for_each(|(values, rows)| {
            self.visit(rows, &places, |row, column, value| {
                values[row * self.columns + column] = narrow(value)
            });
        });
        Ok(values)
    }

    /// Where each column's item lies among the items of the first row.
    fn places(&self) -> Vec<usize> {
        if !self.layout.fortran {
            return (0..self.columns).collect();
        }
        let (mut places, mut stride) = (vec![0], self.rows);
        for &length in &self.shape[1..] {
            places = places.iter().flat_map(|place| (0..length).map(move |at| place + at * stride)).collect();
            stride *= length;
        }
        places
    }

    /// Calls `visit(place in rows, column, value)` in an order that suits the cache.
    #[inline]
    fn visit(&self, rows: &[usize], places: &[usize], mut visit: impl FnMut(usize, usize, f64)) {
        let (bytes, size) = (self.bytes(), self.layout.size);
        let (stride, run) =
            if self.layout.fortran { (1, FORTRAN_TILE) } else { (self.columns, self.columns) };
        for (tile, places) in places.chunks(run).enumerate() {
            for (at, row) in rows.iter().enumerate() {
                for (column, place) in (tile * run..).zip(places) {
                    visit(at, column, self.layout.number(&bytes[(row * stride + place) * size..][..size]));
                }
            }
        }
    }
}
