//! SciPy's sparse matrices, as `scipy.sparse.save_npz` writes them.

use rayon::prelude::*;

use super::archive::Archive;
use super::array::Array;
use crate::error::refuse;
use crate::io::libsvm::{LARGEST_INDEX, warn_of_rounding};
use crate::io::quote::quote;
use crate::io::request::Request;
use crate::{Error, Matrix, Result};

/// The arrays that make up such a matrix.
pub(super) const PARTS: [&str; 9] =
    ["format", "shape", "data", "indices", "indptr", "row", "col", "coords", "_is_array"];
/// A matrix may have this many rows even if most are empty.
const MOST_EMPTY_ROWS: usize = 1 << 26;

pub(super) fn is_held_by(archive: &Archive) -> bool {
    !archive.has("features") && ["format", "shape", "data"].iter().all(|part| archive.has(part))
}

pub(super) fn read(archive: &Archive, request: &Request) -> Result<Matrix> {
    let format = archive.require("format")?;
    let format = format.items().next().and_then(|item| format.layout.name(item)).unwrap_or_default();
    let (data, shape) = (archive.require("data")?, positions(archive, "shape")?);
    let [rows, columns] = shape[..] else {
        refuse!(Data, "the sparse array has the shape {shape:?}; save a matrix")
    };
    if rows == 0 || rows as usize > data.rows.max(MOST_EMPTY_ROWS) || u64::from(columns) > LARGEST_INDEX {
        refuse!(
            Data,
            "the sparse matrix has the shape {shape:?}; it needs rows, not nearly all of them empty, and at most \
             {LARGEST_INDEX} columns"
        );
    }
    let (entry_rows, entry_columns) = match format.as_str() {
        "csr" => (expand(&positions(archive, "indptr")?, data.rows)?, positions(archive, "indices")?),
        "csc" => (positions(archive, "indices")?, expand(&positions(archive, "indptr")?, data.rows)?),
        "coo" => (positions(archive, "row")?, positions(archive, "col")?),
        other => refuse!(Data, "the sparse format {} cannot be read; save it after .tocsr()", quote(other)),
    };
    let fits =
        |places: &[u32], count| places.len() == data.rows && places.par_iter().all(|&place| place < count);
    if !(fits(&entry_rows, rows) && fits(&entry_columns, columns))
        || data.columns > 1
        || data.layout.is_text()
    {
        return Err(inconsistent());
    }
    warn_of_rounding(
        data.items().map(|item| data.layout.number(item).abs()).fold(0.0, f64::max) as f32,
        request,
    );
    let matrix = compress(&entry_rows, &entry_columns, &data, (rows as usize, columns as usize))?;
    matrix.check_finite()?;
    Ok(matrix)
}

fn inconsistent() -> Error {
    Error::Data("the arrays of the sparse matrix contradict each other; save it again".into())
}

/// An array of indices or sizes.
fn positions(archive: &Archive, name: &str) -> Result<Vec<u32>> {
    let array = archive.require(name)?;
    let position = |item| {
        let number = if array.layout.is_text() { f64::NAN } else { array.layout.number(item) };
        (f64::from(number as u32) == number).then_some(number as u32)
    };
    match array.items().map(position).collect() {
        Some(positions) => Ok(positions),
        None => refuse!(Data, "`{name}` must hold whole numbers from 0 to {}", u32::MAX),
    }
}

/// The row of each of so many `entries`, given where each row starts. Or the same for columns.
fn expand(starts: &[u32], entries: usize) -> Result<Vec<u32>> {
    if starts[0] != 0 || !starts.is_sorted() || starts[starts.len() - 1] as usize != entries {
        return Err(inconsistent());
    }
    let mut rows = Vec::with_capacity(entries);
    (0..).zip(&starts[1..]).for_each(|(row, &end)| rows.resize(end as usize, row));
    Ok(rows)
}

/// Sorts the entries by row and column. Those in one place are added, as in SciPy.
fn compress(rows: &[u32], columns: &[u32], data: &Array, shape: (usize, usize)) -> Result<Matrix> {
    let numbers = data.items().map(|item| data.layout.number(item) as f32);
    let mut entries: Vec<(u32, u32, f32)> =
        rows.iter().zip(columns).zip(numbers).map(|((&row, &column), value)| (row, column, value)).collect();
    entries.par_sort_by_key(|&(row, column, _)| (row, column));
    let (mut starts, mut indices, mut values) = (Vec::new(), Vec::new(), Vec::new());
    for alike in entries.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
        let (row, column, _) = alike[0];
        starts.resize(row as usize + 1, indices.len());
        indices.push(column);
        values.push(alike.iter().map(|entry| entry.2).sum());
    }
    starts.resize(shape.0 + 1, indices.len());
    Matrix::sparse(starts, indices, values, shape.1)
}
