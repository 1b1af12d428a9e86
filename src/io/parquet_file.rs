//! Opening and decoding a Parquet file, for tables and for pictures.
//!
//! Complaints about the contents leave it to the caller to name the file.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Schema, TimeUnit};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::Type;
use parquet::errors::ParquetError;

use super::guard::guarded;
use crate::{Error, Result};

/// The choice of rows to decode, and of how many make a batch.
type Selection = ParquetRecordBatchReaderBuilder<File>;

/// A file whose metadata has been read.
pub(super) struct ParquetFile {
    pub path: PathBuf,
    metadata: ArrowReaderMetadata,
}

impl ParquetFile {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).map_err(Error::io(path))?;
        let metadata = guarded(|| widen_times(ArrowReaderMetadata::load(&file, ArrowReaderOptions::new())?))
            .map_err(damaged)?;
        Ok(Self { path: path.to_owned(), metadata })
    }

    pub fn schema(&self) -> &Schema {
        self.metadata.schema()
    }

    /// The rows that each row group claims to have.
    pub fn group_sizes(&self) -> impl ExactSizeIterator<Item = usize> {
        let groups = self.metadata.metadata().row_groups().iter();
        groups.map(|group| usize::try_from(group.num_rows()).unwrap_or(usize::MAX))
    }

    /// The values that all columns claim to have.
    pub fn values(&self) -> i128 {
        let chunks = self.metadata.metadata().row_groups().iter().flat_map(|group| group.columns());
        chunks.map(|chunk| i128::from(chunk.num_values())).sum()
    }

    /// Decodes some columns, which come in the file's order, for the rows that `select` chooses.
    pub fn batches<S: FnOnce(Selection) -> Selection>(
        &self,
        columns: &[usize],
        select: S,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<S>> {
        let file = File::open(&self.path).map_err(Error::io(&self.path))?;
        let build = || {
            let mask = ProjectionMask::roots(self.metadata.parquet_schema(), columns.iter().copied());
            select(Selection::new_with_metadata(file, self.metadata.clone()).with_projection(mask)).build()
        };
        let mut reader = guarded(build).map_err(damaged)?;
        Ok(std::iter::from_fn(move || guarded(|| reader.next().transpose()).map_err(damaged).transpose()))
    }
}

/// Has Spark's INT96 times decoded as microseconds. The default, nanoseconds, wraps outside 1677 to 2262.
fn widen_times(metadata: ArrowReaderMetadata) -> Result<ArrowReaderMetadata, ParquetError> {
    let stored = metadata.parquet_schema().root_schema().get_fields();
    let is_int96 =
        |column: usize| stored[column].is_primitive() && stored[column].get_physical_type() == Type::INT96;
    if !(0..stored.len()).any(is_int96) {
        return Ok(metadata);
    }
    let mut fields = metadata.schema().fields().to_vec();
    for (column, field) in fields.iter_mut().enumerate() {
        if let (DataType::Timestamp(_, zone), true) = (field.data_type().clone(), is_int96(column)) {
            Arc::make_mut(field).set_data_type(DataType::Timestamp(TimeUnit::Microsecond, zone));
        }
    }
    let schema = Schema::new_with_metadata(fields, metadata.schema().metadata().clone());
    ArrowReaderMetadata::try_new(
        metadata.metadata().clone(),
        ArrowReaderOptions::new().with_schema(Arc::new(schema)),
    )
}

pub(super) fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::Data(
        format!("the file is cut off, damaged or not Parquet ({cause}); fetch or save it again").into(),
    )
}
