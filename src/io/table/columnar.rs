//! Reading the rows of a Parquet file, with a thread for each row group.

use std::fs::File;
use std::path::{Path, PathBuf};

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{Array, ArrayRef, Float64Array, LargeListArray, LargeStringArray};
use arrow_cast::cast;
use arrow_schema::{ArrowError, DataType, TimeUnit};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use rayon::prelude::*;

use super::cell::{Cell, Kind, Notation};
use super::part::{Field, Part};
use crate::error::refuse;
use crate::io::lines::quote;
use crate::io::request::{self, in_order};
use crate::{Error, Result};

/// Cells decoded at a time, and cells in a part.
const BATCH_CELLS: usize = 1 << 17;
const PART_CELLS: usize = 1 << 20;
/// The most values in one file. Compression lets a small file claim any number.
const MOST_VALUES: i128 = 1 << 33;

pub(super) struct Parquet {
    path: PathBuf,
    metadata: ArrowReaderMetadata,
}

fn unreadable(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::Data(format!(
        "{}: cannot be read as Parquet ({cause}); write or copy the file again",
        path.display()
    ))
}

/// Runs the decoder, which panics on some damaged files.
fn guarded<T>(path: &Path, decode: impl FnOnce() -> Result<T>) -> Result<T> {
    request::guarded(|| Ok::<_, Error>(decode())).map_err(|cause| unreadable(path, cause))?
}

impl Parquet {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).map_err(Error::io(path))?;
        let load = || ArrowReaderMetadata::load(&file, ArrowReaderOptions::new());
        let metadata = guarded(path, || load().map_err(|cause| unreadable(path, cause)))?;
        let chunks = metadata.metadata().row_groups().iter().flat_map(|group| group.columns());
        let values: i128 = chunks.map(|chunk| i128::from(chunk.num_values())).sum();
        if values > MOST_VALUES {
            refuse!(
                Data,
                "{}: {values} values are over the limit of {MOST_VALUES}; use array files",
                path.display()
            );
        }
        Ok(Self { path: path.to_owned(), metadata })
    }

    pub fn names(&self) -> Vec<String> {
        self.metadata.schema().fields().iter().map(|field| field.name().trim().to_owned()).collect()
    }

    /// Whether the writer marked the column as categories.
    pub fn is_categorical(&self, column: usize) -> bool {
        matches!(self.metadata.schema().field(column).data_type(), DataType::Dictionary(..))
    }

    /// The kind of a column, as far as its type and first row show.
    pub fn guess(&self, column: usize) -> Result<Kind> {
        let field = self.metadata.schema().field(column);
        match field.data_type() {
            DataType::Timestamp(..) | DataType::Date32 | DataType::Date64 => Ok(Kind::Time),
            stored if is_number(stored) => Ok(Kind::Number),
            stored if item_type(stored).is_some_and(is_number) => guarded(&self.path, || {
                let Some(batch) = self.reader(None, &[column], 1)?.next() else { return Ok(Kind::List(1)) };
                let lists = batch.and_then(|batch| lists_of(batch.column(0), DataType::Float64));
                Ok(Kind::List(lists.map_err(|cause| unreadable(&self.path, cause))?.value(0).len().max(1)))
            }),
            stored if stored.is_string() || stored.is_null() || self.is_categorical(column) => Ok(Kind::Text),
            stored => refuse!(
                Data,
                "{}: column {} holds {stored}, not numbers, dates, text or lists of numbers; leave it out \
                 with --ignore",
                self.path.display(),
                quote(field.name())
            ),
        }
    }

    fn reader(
        &self,
        group: Option<usize>,
        columns: &[usize],
        rows: usize,
    ) -> Result<ParquetRecordBatchReader> {
        let file = File::open(&self.path).map_err(Error::io(&self.path))?;
        let mut builder = ParquetRecordBatchReaderBuilder::new_with_metadata(file, self.metadata.clone());
        if let Some(group) = group {
            builder = builder.with_row_groups(vec![group]);
        }
        let mask = ProjectionMask::roots(self.metadata.parquet_schema(), columns.iter().copied());
        builder
            .with_projection(mask)
            .with_batch_size(rows)
            .build()
            .map_err(|cause| unreadable(&self.path, cause))
    }

    /// Reads `fields`, which are in the given `columns`.
    pub fn scan(&self, fields: &[Field], columns: &[usize]) -> Result<Vec<Part>> {
        let groups = 0..self.metadata.metadata().num_row_groups();
        let read = |group| guarded(&self.path, || self.read_group(group, fields, columns));
        Ok(in_order(groups.into_par_iter().map(read))?.into_iter().flatten().collect())
    }

    fn read_group(&self, group: usize, fields: &[Field], columns: &[usize]) -> Result<Vec<Part>> {
        let mut projected = columns.to_vec();
        projected.sort_unstable();
        projected.dedup();
        let width = fields.iter().map(|field| field.kind.numbers().max(1)).fold(1, usize::saturating_add);
        let (mut parts, mut part) = (Vec::<Part>::new(), Part::new(fields));
        for batch in self.reader(Some(group), &projected, (BATCH_CELLS / width).max(128))? {
            let batch = batch.map_err(|cause| unreadable(&self.path, cause))?;
            let decode = |(field, column): (&Field, &usize)| {
                let array = batch.column(projected.partition_point(|other| other < column));
                Decoded::new(array, field.kind).map_err(|cause| {
                    Error::Data(format!("column {} cannot be used: {cause}", quote(&field.name)))
                        .in_file(&self.path)
                })
            };
            let decoded = fields.iter().zip(columns).map(decode).collect::<Result<Vec<_>>>()?;
            for row in 0..batch.num_rows() {
                if let Err(cause) =
                    part.push(fields, decoded.iter().map(|cells| cells.at(row)), Notation::Point)
                {
                    let earlier = self.metadata.metadata().row_groups()[..group].iter();
                    let earlier = earlier.map(|group| i128::from(group.num_rows())).sum::<i128>();
                    let row =
                        earlier + (parts.iter().map(|part| part.rows).sum::<usize>() + part.rows) as i128;
                    refuse!(Data, "{}: row {row} (counting from 0): {cause}", self.path.display());
                }
            }
            if part.rows >= PART_CELLS / width {
                parts.push(std::mem::replace(&mut part, Part::new(fields)).finish());
            }
        }
        parts.extend((part.rows > 0).then(|| part.finish()));
        Ok(parts)
    }
}

fn is_number(stored: &DataType) -> bool {
    stored.is_numeric() || *stored == DataType::Boolean
}

fn item_type(stored: &DataType) -> Option<&DataType> {
    match stored {
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            Some(item.data_type())
        }
        _ => None,
    }
}

fn lists_of(array: &ArrayRef, item: DataType) -> Result<LargeListArray, ArrowError> {
    Ok(cast(array, &DataType::new_large_list(item, true))?.as_list().clone())
}

/// The numbers, with NaN for each null.
fn numbers_of(array: &dyn Array) -> Result<Float64Array, ArrowError> {
    let numbers = cast(array, &DataType::Float64)?.as_primitive::<Float64Type>().clone();
    if numbers.null_count() == 0 {
        return Ok(numbers);
    }
    Ok(Float64Array::from_iter_values(numbers.iter().map(|number| number.unwrap_or(f64::NAN))))
}

/// One column of a batch, in the form that its field asks for.
enum Decoded {
    Numbers(Float64Array),
    Lists(LargeListArray, Float64Array),
    Texts(LargeStringArray),
}

impl Decoded {
    fn new(array: &ArrayRef, kind: Kind) -> Result<Self, ArrowError> {
        let stored = array.data_type();
        Ok(match (kind, stored) {
            (Kind::Number, _) if is_number(stored) => Self::Numbers(numbers_of(array)?),
            (Kind::Time, DataType::Timestamp(..) | DataType::Date32 | DataType::Date64) => {
                let times = cast(array, &DataType::Timestamp(TimeUnit::Microsecond, None))?;
                let microseconds = cast(&times, &DataType::Int64)?;
                let seconds =
                    microseconds.as_primitive::<Int64Type>().unary::<_, Float64Type>(|us| us as f64 / 1e6);
                Self::Numbers(numbers_of(&seconds)?)
            }
            (Kind::List(_), _) if item_type(stored).is_some() => {
                let lists = lists_of(array, DataType::Float64)?;
                let numbers = numbers_of(lists.values())?;
                Self::Lists(lists, numbers)
            }
            _ if item_type(stored).is_some() => {
                let join =
                    |list: ArrayRef| list.as_string::<i64>().iter().flatten().collect::<Vec<_>>().join(";");
                // The last `;` keeps a lone label with a comma in it whole.
                let lists = lists_of(array, DataType::LargeUtf8)?;
                Self::Texts(lists.iter().map(|list| list.map(|list| join(list) + ";")).collect())
            }
            _ => Self::Texts(cast(array, &DataType::LargeUtf8)?.as_string().clone()),
        })
    }

    #[inline]
    fn at(&self, row: usize) -> Cell<'_> {
        match self {
            Self::Numbers(numbers) => Cell::Number(numbers.value(row)),
            Self::Lists(lists, numbers) if lists.is_valid(row) => {
                let ends = lists.value_offsets();
                Cell::List(&numbers.values()[ends[row] as usize..ends[row + 1] as usize])
            }
            Self::Texts(texts) if texts.is_valid(row) => Cell::Text(texts.value(row).as_bytes()),
            _ => Cell::Text(b""),
        }
    }
}
