//! One stored array: its numbers or texts, in any type, byte order and memory order.

use half::{bf16, f16};
use rayon::prelude::*;

use crate::error::refuse;
use crate::io::request::zeros;
use crate::matrix::Buffer;
use crate::{Element, Matrix, Result, Storage};

/// The most features in a row.
const WIDEST: usize = 1 << 27;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Bool,
    Unsigned,
    Signed,
    Float,
    Bfloat,
    Float8E4m3,
    Float8E5m2,
    Utf8,
    Utf32,
}

/// How the items of an array are written.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub kind: Kind,
    /// The bytes of one item: 1, 2, 4 or 8 for a number.
    pub size: usize,
    pub big_endian: bool,
    /// Whether the first index runs fastest.
    pub fortran: bool,
}

/// An array seen as a matrix: its first axis gives the rows, and the others the columns in C order.
pub(in crate::io) struct Array {
    buffer: Buffer,
    start: usize,
    layout: Layout,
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

    pub(in crate::io) fn bytes(&self) -> &[u8] {
        &self.buffer[self.start..][..self.rows * self.columns * self.layout.size]
    }

    pub(super) fn is_text(&self) -> bool {
        matches!(self.layout.kind, Kind::Utf8 | Kind::Utf32)
    }

    /// The bytes of each item of an array with one column.
    pub(super) fn items(&self) -> impl Iterator<Item = &[u8]> {
        self.bytes().chunks_exact(self.layout.size)
    }

    #[inline]
    fn bits(&self, item: &[u8]) -> u64 {
        let bits = match *item {
            [a] => a.into(),
            [a, b] => u16::from_le_bytes([a, b]).into(),
            [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
            _ => item.try_into().map_or(0, u64::from_le_bytes),
        };
        if self.layout.big_endian { bits.swap_bytes() >> (64 - 8 * item.len()) } else { bits }
    }

    #[inline]
    fn signed(&self, item: &[u8]) -> i64 {
        let spare = 64 - 8 * item.len();
        (self.bits(item) << spare) as i64 >> spare
    }

    /// The value of an item, or NaN for a text.
    #[inline]
    pub(super) fn number(&self, item: &[u8]) -> f64 {
        match (self.layout.kind, item.len()) {
            (Kind::Bool | Kind::Unsigned, _) => self.bits(item) as f64,
            (Kind::Signed, _) => self.signed(item) as f64,
            (Kind::Float, 2) => f16::from_bits(self.bits(item) as u16).to_f64(),
            (Kind::Float, 4) => f32::from_bits(self.bits(item) as u32).into(),
            (Kind::Float, _) => f64::from_bits(self.bits(item)),
            (Kind::Bfloat, _) => bf16::from_bits(self.bits(item) as u16).to_f64(),
            (Kind::Float8E5m2, _) => f16::from_bits(u16::from(item[0]) << 8).to_f64(),
            (Kind::Float8E4m3, _) if item[0] & 0x7f != 0x7f => {
                // The same fields as a half, whose exponent bias is larger by 8.
                let (sign, rest) = (u16::from(item[0] & 0x80), u16::from(item[0] & 0x7f));
                256.0 * f16::from_bits(sign << 8 | rest << 7).to_f64()
            }
            (Kind::Float8E4m3 | Kind::Utf8 | Kind::Utf32, _) => f64::NAN,
        }
    }

    /// An item as the name of a class or group, unless it is blank, unreadable or not finite.
    pub(super) fn name(&self, item: &[u8]) -> Option<String> {
        let text = match self.layout.kind {
            Kind::Bool => (item[0] != 0).to_string(),
            Kind::Unsigned => self.bits(item).to_string(),
            Kind::Signed => self.signed(item).to_string(),
            Kind::Utf8 => str::from_utf8(item).ok()?.to_owned(),
            Kind::Utf32 => {
                item.chunks(4).map(|unit| char::from_u32(self.bits(unit) as u32)).collect::<Option<_>>()?
            }
            // Adding zero turns -0 into 0.
            _ => match self.number(item) + 0.0 {
                number if !number.is_finite() => return None,
                number if item.len() == 8 || number.fract() == 0.0 => number.to_string(),
                number => (number as f32).to_string(),
            },
        };
        Some(text.trim_end_matches('\0').trim().to_owned()).filter(|text| !text.is_empty())
    }

    /// The storage that holds these items bit for bit.
    fn native(&self) -> Option<Storage> {
        match (self.layout.kind, self.layout.size) {
            (Kind::Bool | Kind::Unsigned, 1) => Some(Storage::U8),
            (Kind::Float, 2) => Some(Storage::F16),
            (Kind::Bfloat, _) => Some(Storage::Bf16),
            (Kind::Float, 4) => Some(Storage::F32),
            (Kind::Float, 8) => Some(Storage::F64),
            _ => None,
        }
    }

    /// The narrowest storage that loses nothing of the given rows.
    pub(super) fn storage(&self, rows: &[usize]) -> Storage {
        if let Some(storage) = self.native() {
            return storage;
        }
        if matches!(self.layout.kind, Kind::Float8E4m3 | Kind::Float8E5m2) {
            return Storage::F16;
        }
        let places = self.places();
        let width = |rows: &[usize]| {
            let mut width = 0;
            self.visit(rows, &places, |_, _, value| {
                width = width
                    .max(u8::from(!(0.0..=255.0).contains(&value)) + u8::from(value.abs() > 16_777_216.0));
            });
            width
        };
        [Storage::U8, Storage::F32, Storage::F64]
            [usize::from(rows.par_chunks(BLOCK).map(width).max().unwrap_or(0))]
    }

    /// The given rows, which must rise: in place if the layout allows, and otherwise copied.
    pub(super) fn matrix(&self, rows: &[usize], storage: Storage) -> Result<Matrix> {
        let swapped = self.layout.size > 1 && self.layout.big_endian != cfg!(target_endian = "big");
        if self.native() == Some(storage) && !self.layout.fortran && !swapped {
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
        if self.is_text() {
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
        let (stride, run) = if self.layout.fortran { (1, 16) } else { (self.columns, self.columns) };
        for (tile, places) in places.chunks(run).enumerate() {
            for (at, row) in rows.iter().enumerate() {
                for (column, place) in (tile * run..).zip(places) {
                    visit(at, column, self.number(&bytes[(row * stride + place) * size..][..size]));
                }
            }
        }
    }
}

/// Rows converted at a time.
const BLOCK: usize = 128;
