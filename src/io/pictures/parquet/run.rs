//! Decoding the pictures of one row group.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, LargeBinaryArray, RecordBatch, StringArray};
use arrow_schema::DataType;
use rayon::prelude::*;

use super::shard::Shard;
use crate::error::refuse;
use crate::io::parallel::first_error;
use crate::io::parquet_file::damaged;
use crate::io::pictures::decode;
use crate::io::pictures::painter::Painter;
use crate::io::share::within;
use crate::message::message;
use crate::{Error, ImageShape, Result};

/// Pictures whose encoded bytes a thread holds at a time.
const BATCH_ROWS: usize = 128;

/// Consecutive rows of one row group.
pub(super) struct Run<'a> {
    shard: &'a Shard,
    group: usize,
    /// The number in the file of the group's first row.
    first: usize,
    /// Numbered within the group.
    pub rows: Range<usize>,
}

/// What is known of some pictures besides their pixels.
#[derive(Default)]
pub(super) struct Captions {
    pub labels: Vec<String>,
    pub files: Vec<Option<String>>,
}

/// The runs that make up the `wanted` rows of all shards.
pub(super) fn runs<'a>(shards: &'a [Shard], wanted: Range<usize>) -> Vec<Run<'a>> {
    let (mut runs, mut before) = (Vec::new(), 0);
    for shard in shards {
        let mut first = 0;
        for (group, size) in shard.file.group_sizes().enumerate() {
            let rows = within(&wanted, before + first, size);
            if !rows.is_empty() {
                runs.push(Run { shard, group, first, rows });
            }
            first += size;
        }
        before += first;
    }
    runs
}

impl Run<'_> {
    /// Calls `visit` with each batch of rows and the number in the file of its first.
    fn each_batch(&self, mut visit: impl FnMut(usize, RecordBatch) -> Result<()>) -> Result<()> {
        let (file, columns) = (&self.shard.file, self.shard.used());
        let mut read = || {
            let mut batches = file.batches(&columns, |all| {
                let group = all.with_row_groups(vec![self.group]).with_batch_size(BATCH_ROWS);
                group.with_offset(self.rows.start).with_limit(self.rows.len())
            })?;
            let mut row = self.rows.start;
            while row < self.rows.end {
                let fits = |batch: &RecordBatch| (1..=self.rows.end - row).contains(&batch.num_rows());
                let Some(batch) = batches.next().transpose()?.filter(fits) else {
                    return Err(damaged("its rows are not as many as it claims"));
                };
                let first = self.first + row;
                row += batch.num_rows();
                visit(first, batch)?;
            }
            Ok(())
        };
        read().map_err(|error| error.in_file(&file.path))
    }

    /// The shape of each picture, from its header.
    pub fn measure(&self) -> Result<Vec<ImageShape>> {
        let mut shapes = Vec::new();
        self.each_batch(|first, batch| {
            let pictures = Pictures { files: self.pictures(&batch)?.0, first };
            for at in 0..pictures.len() {
                shapes.push(pictures.with(at, decode::measure)?);
            }
            Ok(())
        })?;
        Ok(shapes)
    }

    /// Decodes each picture into its row of `pixels`.
    pub fn paint(&self, painter: &Painter, mut pixels: &mut [u8]) -> Result<Captions> {
        let width = painter.shape.features();
        self.read(|pictures| {
            let rows =
                pixels.split_off_mut(..pictures.len() * width).unwrap_or_default().par_chunks_mut(width);
            first_error(
                rows.enumerate().map(|(at, row)| pictures.with(at, |bytes| painter.paint(bytes, row))),
            )
        })
    }

    /// Hands `visit` the pictures, a batch at a time.
    pub fn read(&self, mut visit: impl FnMut(Pictures) -> Result<()>) -> Result<Captions> {
        let mut captions = Captions::default();
        self.each_batch(|first, batch| {
            if let Some(labels) = self.shard.label.as_ref().and_then(|label| batch.column_by_name(label)) {
                let is_float = labels.data_type().is_floating();
                for (row, cell) in (first..).zip(&texts(labels)?) {
                    captions.labels.push(self.shard.class(cell, is_float).map_err(in_row(row))?);
                }
            }
            let (pictures, files) = self.pictures(&batch)?;
            captions.files.extend(files.iter().map(|file| file.map(str::to_owned)));
            visit(Pictures { files: pictures, first })
        })?;
        Ok(captions)
    }

    /// The bytes of each picture, and the file that it came from.
    fn pictures(&self, batch: &RecordBatch) -> Result<(LargeBinaryArray, StringArray)> {
        let column =
            batch.column_by_name(&self.shard.picture).ok_or_else(|| damaged("a column is missing"))?;
        let part = |name| column.as_struct_opt().and_then(|parts| parts.column_by_name(name));
        let bytes =
            arrow_cast::cast(part("bytes").unwrap_or(column), &DataType::LargeBinary).map_err(damaged)?;
        let files = part("path").map_or_else(|| Ok(StringArray::new_null(column.len())), texts)?;
        Ok((bytes.as_binary().clone(), files))
    }
}

fn texts(column: &ArrayRef) -> Result<StringArray> {
    Ok(arrow_cast::cast(column, &DataType::Utf8).map_err(damaged)?.as_string().clone())
}

/// The files of consecutive pictures, and the number of the first one's row.
pub(super) struct Pictures {
    files: LargeBinaryArray,
    first: usize,
}

impl Pictures {
    pub fn len(&self) -> usize {
        self.files.len()
    }

    /// Calls `read` with a picture's bytes, and names its row in any error.
    pub fn with<T>(&self, at: usize, read: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
        let outcome = || {
            if self.files.is_null(at) {
                refuse!(
                    Data,
                    "the picture is not stored in the file; embed it, or pass a folder of pictures"
                );
            }
            read(self.files.value(at))
        };
        outcome().map_err(in_row(self.first + at))
    }
}

fn in_row(row: usize) -> impl Fn(Error) -> Error {
    move |error| Error::Data(message!["row {row} (counting from 0): ", error.message()])
}
