//! Reading the rows of a Parquet file, with a thread for each row group.

use std::path::Path;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{Array, ArrayRef, Float64Array, LargeListArray, LargeStringArray, RecordBatch};
use arrow_cast::cast;
use arrow_schema::{ArrowError, DataType, TimeUnit};
use rayon::prelude::*;

use super::cell::{Cell, Kind, Notation};
use super::field::Field;
use super::file::{Place, Steps};
use super::part::Part;
use crate::error::refuse;
use crate::io::guard::guarded;
use crate::io::lines::Portion;
use crate::io::parallel::in_order;
use crate::io::parquet_file::{ParquetFile, damaged};
use crate::io::quote::quote;
use crate::message::option;
use crate::{Error, Result};

/// Cells decoded at a time, and cells in a part.
const BATCH_CELLS: usize = 1 << 17;
const PART_CELLS: usize = 1 << 20;
/// Even the widest rows are decoded this many at a time.
const FEWEST_BATCH_ROWS: usize = 128;
/// The most values in one file. Compression lets a small file claim any number.
const MOST_VALUES: i128 = 1 << 33;

/// A table in a Parquet file. Its errors leave it to the caller to name the file.
pub(super) struct Columnar(ParquetFile);

impl Columnar {
    pub fn open(path: &Path) -> Result<Self> {
        let file = ParquetFile::open(path)?;
        let values = file.values();
        if values > MOST_VALUES {
            refuse!(Data, "{values} values are over the limit of {MOST_VALUES}; use array files");
        }
        Ok(Self(file))
    }

    pub fn names(&self) -> Vec<String> {
        self.0.schema().fields().iter().map(|field| field.name().trim().to_owned()).collect()
    }

    /// Whether the writer marked the column as categories.
    pub fn is_categorical(&self, column: usize) -> bool {
        matches!(self.0.schema().field(column).data_type(), DataType::Dictionary(..))
    }

    /// The kind of a column, as far as its type and first row show.
    pub fn guess(&self, column: usize) -> Result<Kind> {
        let field = self.0.schema().field(column);
        match field.data_type() {
            stored if is_time(stored) => Ok(Kind::Time),
            stored if is_number(stored) => Ok(Kind::Number),
            stored if item_type(stored).is_some_and(is_number) => {
                Ok(Kind::List(self.first_length(column)?.max(1)))
            }
            stored if stored.is_string() || stored.is_null() || self.is_categorical(column) => Ok(Kind::Text),
            stored => refuse!(
                Data,
                [
                    "column ",
                    quote(field.name()),
                    " holds {stored}, not numbers, dates, text or lists of numbers; leave it out with ",
                    option("ignore")
                ]
            ),
        }
    }

    /// The length of the first list in a column.
    fn first_length(&self, column: usize) -> Result<usize> {
        let columns = [column];
        let first = self.0.batches(&columns, |all| all.with_batch_size(1))?.next();
        let Some(batch) = first.transpose()? else { return Ok(0) };
        guarded(|| lists_of(batch.column(0), DataType::Float64).map(|lists| lists.value(0).len()))
            .map_err(damaged)
    }

    /// Reads `fields`, which are in the given `columns`. Each step gives the rows of some row groups, which are
    /// decoded side by side, or else a part of a group that is too large to hold.
    pub fn scan<'a>(&'a self, fields: &'a [Field], columns: Vec<Place<'a>>, portion: Portion) -> Steps<'a> {
        let groups = self.0.group_sizes().len();
        let largest = self.0.group_sizes().max().unwrap_or(0).saturating_mul(width(fields));
        if portion == Portion::Block && largest > PART_CELLS {
            let parts = (0..groups).flat_map(move |group| self.parts(group, fields, columns.clone()));
            return Box::new(parts.map(|part| Ok(vec![part?])));
        }
        let at_a_time = if portion == Portion::Whole { groups.max(1) } else { rayon::current_num_threads() };
        Box::new((0..groups).step_by(at_a_time).map(move |first| {
            let groups = (first..groups.min(first + at_a_time)).into_par_iter();
            let read = |group| self.parts(group, fields, columns.clone()).collect::<Result<Vec<_>>>();
            Ok(in_order(groups.map(read))?.into_iter().flatten().collect())
        }))
    }

    /// The rows of one group, about [`PART_CELLS`] cells at a time.
    fn parts<'a>(
        &'a self,
        group: usize,
        fields: &'a [Field],
        columns: Vec<Place<'a>>,
    ) -> Box<dyn Iterator<Item = Result<Part>> + 'a> {
        let stored = |place: &Place| if let Place::Stored(column) = place { Some(*column) } else { None };
        let mut projected: Vec<usize> = columns.iter().filter_map(stored).collect();
        projected.sort_unstable();
        projected.dedup();
        let batch_rows = (BATCH_CELLS / width(fields)).max(FEWEST_BATCH_ROWS);
        let part_rows = PART_CELLS / width(fields);
        let mut batches = match self
            .0
            .batches(&projected, move |all| all.with_row_groups(vec![group]).with_batch_size(batch_rows))
        {
            Ok(batches) => batches,
            Err(error) => return Box::new(std::iter::once(Err(error))),
        };
        let mut rows_before = self.0.group_sizes().take(group).fold(0, usize::saturating_add);
        let mut next_part = move || {
            let mut part = Part::new(fields);
            while part.rows <= part_rows
                && let Some(batch) = batches.next().transpose()?
            {
                let decode = |(field, place)| Decoded::of(&batch, &projected, field, place);
                let decoded = fields.iter().zip(&columns).map(decode).collect::<Result<Vec<_>>>()?;
                for row in 0..batch.num_rows() {
                    if let Err(cause) =
                        part.push(fields, decoded.iter().map(|cells| cells.at(row)), Notation::Point)
                    {
                        let row = rows_before.saturating_add(part.rows);
                        refuse!(Data, ["row {row} (counting from 0): ", cause]);
                    }
                }
            }
            rows_before = rows_before.saturating_add(part.rows);
            Ok((part.rows > 0).then(|| part.finish()))
        };
        // Arrow's casts and accessors can panic on damaged arrays, as its decoder can.
        Box::new(std::iter::from_fn(move || {
            guarded(|| Ok::<_, Error>(next_part())).unwrap_or_else(|cause| Err(damaged(cause))).transpose()
        }))
    }
}

/// The cells in a row, counting each number of a list.
fn width(fields: &[Field]) -> usize {
    fields.iter().map(|field| field.kind.numbers().max(1)).fold(1, usize::saturating_add)
}

fn is_time(stored: &DataType) -> bool {
    matches!(stored, DataType::Timestamp(..) | DataType::Date32 | DataType::Date64)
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

/// Arrow cannot print a time in a named zone without a database of zones, so such a time is printed in UTC.
fn texts_of(array: &ArrayRef) -> Result<LargeStringArray, ArrowError> {
    let texts = match (cast(array, &DataType::LargeUtf8), array.data_type()) {
        (Err(_), DataType::Timestamp(unit, Some(_))) => {
            cast(&cast(array, &DataType::Timestamp(*unit, Some("+00:00".into())))?, &DataType::LargeUtf8)
        }
        (texts, _) => texts,
    };
    Ok(texts?.as_string().clone())
}

/// One column of a batch, in the form that its field asks for.
enum Decoded {
    Numbers(Float64Array),
    Lists(LargeListArray, Float64Array),
    Texts(LargeStringArray),
    Constant(String),
}

impl Decoded {
    /// A field of a batch that has the `projected` columns.
    fn of(batch: &RecordBatch, projected: &[usize], field: &Field, place: &Place) -> Result<Self> {
        let column = match place {
            Place::Stored(column) => projected.partition_point(|other| other < column),
            Place::Constant(text) => return Ok(Self::Constant((*text).to_owned())),
        };
        Self::new(batch.column(column), field.kind)
            .or_else(|cause| refuse!(Data, "column {} cannot be used: {cause}", quote(&field.name)))
    }

    fn new(array: &ArrayRef, kind: Kind) -> Result<Self, ArrowError> {
        let stored = array.data_type();
        Ok(match kind {
            Kind::Number if is_number(stored) => Self::Numbers(numbers_of(array)?),
            Kind::Time if is_time(stored) => {
                let times = cast(array, &DataType::Timestamp(TimeUnit::Microsecond, None))?;
                let microseconds = cast(&times, &DataType::Int64)?;
                let seconds =
                    microseconds.as_primitive::<Int64Type>().unary::<_, Float64Type>(|us| us as f64 / 1e6);
                Self::Numbers(numbers_of(&seconds)?)
            }
            Kind::List(_) if item_type(stored).is_some() => {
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
            _ => Self::Texts(texts_of(array)?),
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
            Self::Constant(text) => Cell::Text(text.as_bytes()),
            _ => Cell::Text(b""),
        }
    }
}
