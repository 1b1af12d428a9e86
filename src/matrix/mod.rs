//! Features as they are stored: dense in five number types, or sparse; owned, or mapped from files.

mod accumulator;
mod buffer;
mod build;
mod cells;
mod element;
mod moments;
mod packed;
mod precise;
mod product;
mod quantised;
mod rows;
mod sparse;
mod tensor;
pub(crate) mod tensor_file;

use std::sync::Arc;

pub(crate) use accumulator::Accumulator;
pub(crate) use buffer::Buffer;
pub(crate) use build::SparseRows;
pub use element::{Element, Storage};
#[cfg(feature = "formats")]
pub(crate) use moments::LARGEST;
pub(crate) use moments::Moments;
pub(crate) use packed::{BorrowedRows, Packed};
pub(crate) use precise::PreciseRows;
pub(crate) use product::{Fetch, Multiplier, split_evenly};
use quantised::Quantised;
use rayon::prelude::*;

use crate::Result;
use crate::error::refuse;

/// A matrix with one row of features for each example.
///
/// Cloning it and selecting rows copy no features.
///
/// ```
/// use candle_linear::Matrix;
/// let matrix = Matrix::from_vec(vec![1f32, 2., 3., 4., 5., 6.], 2)?;
/// assert_eq!(matrix.select(&[2, 0]).to_vec(), [5., 6., 1., 2.]);
/// # Ok::<(), candle_linear::Error>(())
/// ```
#[derive(Clone)]
pub struct Matrix {
    data: Data,
    columns: usize,
    /// The stored row behind each row, once rows have been selected.
    selection: Option<Arc<[usize]>>,
    /// A feature is the stored number times `unit`, less its column's `offset`.
    unit: f64,
    offset: Option<Arc<[f64]>>,
    /// A copy of these rows in bytes, which only training makes.
    copy: Option<Arc<Quantised>>,
    /// The stored rows as the tensor that they came from.
    shared: Option<candle_core::Tensor>,
}

#[derive(Clone)]
enum Data {
    Dense { storage: Storage, shards: Arc<[Shard]> },
    Sparse(Arc<Compressed>),
}

/// Consecutive dense rows in one buffer.
#[derive(Clone)]
struct Shard {
    buffer: Buffer,
    start: usize,
    stride: usize,
    rows: std::ops::Range<usize>,
}

struct Compressed {
    starts: Vec<usize>,
    indices: Vec<u32>,
    values: Vec<f32>,
}

impl Matrix {
    fn new(data: Data, columns: usize) -> Self {
        Self { data, columns, selection: None, unit: 1.0, offset: None, copy: None, shared: None }
    }

    /// Takes `values`, row after row, without copying them.
    pub fn from_vec<T: Element>(values: Vec<T>, columns: usize) -> Result<Self> {
        if columns == 0 || !values.len().is_multiple_of(columns) {
            refuse!(Data, "{} values do not fill rows of {columns} columns", values.len());
        }
        let shape = (values.len() / columns, columns);
        Self::from_buffer(Buffer::from_vec(values), T::STORAGE, shape, 0, columns * size_of::<T>())
    }

    /// Copies `values`, row after row.
    pub fn from_slice<T: Element>(values: &[T], columns: usize) -> Result<Self> {
        Self::from_vec(values.to_vec(), columns)
    }

    /// Rows that begin at byte `start` of `buffer` and lie `stride` bytes apart.
    pub(crate) fn from_buffer(
        buffer: Buffer,
        storage: Storage,
        (rows, columns): (usize, usize),
        start: usize,
        stride: usize,
    ) -> Result<Self> {
        if columns == 0 {
            refuse!(Data, "there are no feature columns");
        }
        let last = start as u128 + rows.saturating_sub(1) as u128 * stride as u128;
        if rows > 0 && last + columns as u128 * storage.bytes() as u128 > buffer.len() as u128 {
            refuse!(Data, "{} bytes are too few for {rows} rows of {columns} columns", buffer.len());
        }
        let shards = [Shard { buffer, start, stride, rows: 0..rows }].into();
        Ok(Self::new(Data::Dense { storage, shards }, columns))
    }

    /// Compressed sparse rows: row `i` has the `indices` and `values` at `starts[i]..starts[i + 1]`,
    /// with the indices rising.
    pub fn sparse(starts: Vec<usize>, indices: Vec<u32>, values: Vec<f32>, columns: usize) -> Result<Self> {
        let ends = (starts.first(), starts.last());
        if ends != (Some(&0), Some(&indices.len())) || !starts.is_sorted() || indices.len() != values.len() {
            refuse!(Data, "row starts must rise from 0 to the number of indices and of values");
        }
        if columns == 0 {
            refuse!(Data, "there are no feature columns");
        }
        let faulty = starts.par_windows(2).position_first(|ends| {
            let row = &indices[ends[0]..ends[1]];
            !row.is_sorted_by(|a, b| a < b) || row.last().is_some_and(|&last| last as usize >= columns)
        });
        if let Some(row) = faulty {
            refuse!(Data, "the indices of row {row} must rise and stay below {columns}");
        }
        Ok(Self::new(Data::Sparse(Arc::new(Compressed { starts, indices, values })), columns))
    }

    /// Stacks matrices of one width and number type. Dense features are not copied.
    pub fn stack(parts: &[Self]) -> Result<Self> {
        let Some(first) = parts.first() else { refuse!(Data, "there are no rows") };
        let kind = |part: &Self| (part.columns, part.storage(), part.unit, part.offset.clone());
        if let Some(odd) = parts.iter().find(|part| kind(part) != kind(first)) {
            refuse!(Data, "parts differ in width or number type: {first:?} and {odd:?}");
        }
        let Some(storage) = first.storage() else {
            let rows = parts.iter().flat_map(|part| (0..part.rows()).map(|row| part.sparse_row(row)));
            return Ok(Self::from_sparse_rows(rows, first.columns, Some).with_unit(first.unit));
        };
        let (mut all, mut selection, mut before) = (Vec::new(), Vec::new(), 0);
        let selected = parts.iter().any(|part| part.selection.is_some());
        for part in parts {
            if selected {
                selection.extend((0..part.rows()).map(|row| before + part.stored_row(row)));
            }
            if let Data::Dense { shards, .. } = &part.data {
                for shard in shards.iter() {
                    all.push(Shard { rows: before..before + shard.rows.len(), ..shard.clone() });
                    before += shard.rows.len();
                }
            }
        }
        let data = Data::Dense { storage, shards: all.into() };
        Ok(Self { data, selection: selected.then(|| selection.into()), shared: None, ..first.clone() })
    }

    /// Makes each feature its stored number times `unit`. Pictures are bytes with a unit of 1/255.
    #[must_use]
    pub fn with_unit(self, unit: f64) -> Self {
        Self { unit, ..self }
    }

    /// Subtracts `offset` from every row in `f64`. Dense rows are not copied, but changed as they are read.
    pub(crate) fn less(&self, offset: &[f64]) -> Self {
        assert_eq!(offset.len(), self.columns);
        if self.is_sparse() {
            return self.sparse_less(offset);
        }
        let before = |column: usize| self.offset.as_ref().map_or(0.0, |offset| offset[column]);
        let offset = offset.iter().enumerate().map(|(column, value)| value + before(column)).collect();
        Self { offset: Some(offset), copy: None, ..self.clone() }
    }

    /// The given rows, in the given order.
    ///
    /// # Panics
    /// If a row does not exist.
    #[must_use]
    pub fn select(&self, rows: &[usize]) -> Self {
        let count = self.rows();
        assert!(rows.iter().all(|&row| row < count), "a selected row is past the last");
        let same_rows =
            |copy: &Quantised| Quantised { bytes: copy.bytes.select(rows), grid: copy.grid.clone() };
        Self {
            selection: Some(rows.iter().map(|&row| self.stored_row(row)).collect()),
            copy: self.copy.as_deref().map(same_rows).map(Arc::new),
            ..self.clone()
        }
    }

    /// The number of examples.
    pub fn rows(&self) -> usize {
        match (&self.selection, &self.data) {
            (Some(selection), _) => selection.len(),
            (None, Data::Dense { shards, .. }) => shards[shards.len() - 1].rows.end,
            (None, Data::Sparse(data)) => data.starts.len() - 1,
        }
    }

    /// The number of features.
    pub fn columns(&self) -> usize {
        self.columns
    }

    /// The number type of a dense matrix, or `None` for a sparse one.
    pub fn storage(&self) -> Option<Storage> {
        match self.data {
            Data::Dense { storage, .. } => Some(storage),
            Data::Sparse(_) => None,
        }
    }

    /// Whether only the non-zero features are stored.
    pub fn is_sparse(&self) -> bool {
        self.storage().is_none()
    }

    /// What each stored number is multiplied by.
    pub fn unit(&self) -> f64 {
        self.unit
    }

    /// Whether an offset is taken off the rows as they are read.
    pub(crate) fn is_shifted(&self) -> bool {
        self.offset.is_some()
    }

    /// How many numbers the rows store.
    pub fn entries(&self) -> usize {
        if self.is_sparse() {
            (0..self.rows()).map(|row| self.sparse_row(row).0.len()).sum()
        } else {
            self.rows() * self.columns
        }
    }

    #[inline]
    fn stored_row(&self, row: usize) -> usize {
        self.selection.as_ref().map_or(row, |selection| selection[row])
    }
}

impl std::fmt::Debug for Matrix {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let storage = self.storage().map_or("sparse".to_owned(), |storage| format!("{storage:?}"));
        write!(f, "{} × {} {}", self.rows(), self.columns, storage.to_lowercase())
    }
}
