//! Pictures in Parquet files as the Hugging Face Hub writes them: a column of `{bytes, path}` and a
//! column of labels.

use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, LargeBinaryArray, RecordBatch, StringArray};
use arrow_schema::{DataType, Field};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use rayon::prelude::*;

use super::{Painter, SAMPLE, decode, first_error};
use crate::error::refuse;
use crate::io::ReadOptions;
use crate::io::lines::quote_some;
use crate::io::request::{Request, guarded, in_order, zeros};
use crate::io::share::within;
use crate::io::source::Form;
use crate::{Dataset, Error, ImageShape, Result, Schema, Targets};

/// Whether the file has a column of pictures that is meant to be the features. If not, it is a table.
pub(in crate::io) fn holds_pictures(path: &Path, request: &Request) -> bool {
    let wants_table = request.inputs().is_some_and(|inputs| matches!(inputs.schema, Schema::Table(_)));
    let wanted = |field: &Field| is_picture(field) && !request.options.ignore.contains(field.name());
    !wants_table
        && metadata(path).is_ok_and(|metadata| metadata.schema().fields().iter().any(|field| wanted(field)))
}

pub(in crate::io) fn read(paths: &[PathBuf], request: &Request) -> Result<Dataset> {
    Form::Pictures.check_options(&ReadOptions { label: Vec::new(), ..request.options.clone() })?;
    let open = |path| Shard::open(path, request).map_err(|error| error.in_file(path));
    let shards = paths.iter().map(PathBuf::as_path).map(open).collect::<Result<Vec<_>>>()?;
    let in_first = |error: Error| error.in_file(&paths[0]);
    let count = shards.iter().flat_map(Shard::group_sizes).fold(0, usize::saturating_add);
    if count > u32::MAX as usize {
        return Err(in_first(damaged(format!("it claims {count} rows"))));
    }
    let own = request.own_rows(count).map_err(in_first)?;
    let unused = shards[0].unused();
    if !unused.is_empty() && request.inputs().is_none() {
        request.note(&format!("{}: columns not used: {}", paths[0].display(), quote_some(&unused)));
    }

    let sample = || Ok(in_order(runs(&shards, 0..SAMPLE).into_par_iter().map(|run| run.measure()))?.concat());
    let painter = Painter::new(request, &paths[0], own.len(), sample)?;
    let mut pixels = zeros(own.len(), painter.shape.features()).map_err(in_first)?;
    let mut rest = pixels.as_mut_slice();
    let with_pixels =
        |run: &Run| rest.split_off_mut(..run.rows.len() * painter.shape.features()).unwrap_or_default();
    let runs = runs(&shards, own);
    let parts: Vec<_> = runs.iter().map(with_pixels).collect();
    let captions = in_order(runs.par_iter().zip(parts).map(|(run, pixels)| run.paint(&painter, pixels)))?;

    let targets = match Targets::classes(captions.iter().flat_map(|captions| &captions.labels)) {
        Targets::Classes { names, labels } => request.targets(&names, labels).map_err(in_first)?,
        other => other,
    };
    let row_names = captions.into_iter().flat_map(|captions| captions.files).collect();
    Ok(Dataset { row_names, ..painter.finish(pixels, targets)? })
}

fn is_picture(field: &Field) -> bool {
    let binary =
        |kind: &DataType| matches!(kind, DataType::Binary | DataType::LargeBinary | DataType::BinaryView);
    match field.data_type() {
        DataType::Struct(parts) => parts.find("bytes").is_some_and(|(_, bytes)| binary(bytes.data_type())),
        kind => binary(kind) && matches!(field.name().as_str(), "img" | "image"),
    }
}

fn metadata(path: &Path) -> Result<ArrowReaderMetadata> {
    let file = File::open(path).map_err(Error::io(path))?;
    guarded(|| ArrowReaderMetadata::load(&file, ArrowReaderOptions::new())).map_err(damaged)
}

struct Shard<'a> {
    path: &'a Path,
    metadata: ArrowReaderMetadata,
    picture: String,
    label: Option<String>,
    /// What the numbers in the label column stand for, if the file says.
    classes: Option<Vec<String>>,
}

impl<'a> Shard<'a> {
    fn open(path: &'a Path, request: &Request) -> Result<Self> {
        let metadata = metadata(path)?;
        let schema = metadata.schema().clone();
        let columns = || quote_some(&schema.fields().iter().map(|field| field.name()).collect::<Vec<_>>());
        let Some(picture) = schema.fields().iter().find(|field| is_picture(field)) else {
            refuse!(Data, "no column holds pictures, as in the other files; it has {}", columns())
        };
        let mut shard = Self { path, metadata, picture: picture.name().clone(), label: None, classes: None };
        if request.labelled_task().is_none() {
            return Ok(shard);
        }
        let find = |name: &str| schema.field_with_name(name).ok();
        let label = match request.options.label.as_slice() {
            [] => ["label", "labels", "target", "class"].into_iter().find_map(find),
            [name] => find(name),
            _ => refuse!(Options, "--label takes one column for pictures"),
        };
        let Some(label) = label.filter(|label| !label.data_type().is_nested()) else {
            refuse!(
                Data,
                "pass --label with a column that has one label a row; the columns are {}",
                columns()
            )
        };
        let described = schema.metadata().get("huggingface").and_then(|json| serde_json::from_str(json).ok());
        shard.classes =
            described.filter(|_| label.data_type().is_integer()).and_then(|json: serde_json::Value| {
                serde_json::from_value(json["info"]["features"][label.name()]["names"].clone()).ok()
            });
        shard.label = Some(label.name().clone());
        Ok(shard)
    }

    fn group_sizes(&self) -> impl Iterator<Item = usize> {
        let groups = self.metadata.metadata().row_groups().iter();
        groups.map(|group| usize::try_from(group.num_rows()).unwrap_or(usize::MAX))
    }

    fn uses(&self, column: &String) -> bool {
        *column == self.picture || Some(column) == self.label.as_ref()
    }

    fn unused(&self) -> Vec<&String> {
        self.metadata
            .schema()
            .fields()
            .iter()
            .map(|field| field.name())
            .filter(|name| !self.uses(name))
            .collect()
    }

    /// The class that a cell of the label column names.
    fn class(&self, cell: Option<&str>, float: bool) -> Result<String> {
        let cell = cell.unwrap_or_default().trim();
        let class = match &self.classes {
            Some(classes) => cell.parse().ok().and_then(|class: usize| classes.get(class).cloned()),
            None if float => cell
                .parse()
                .ok()
                .filter(|number: &f64| number.is_finite())
                .map(|number| (number + 0.0).to_string()),
            None => (!cell.is_empty()).then(|| cell.to_owned()),
        };
        class.ok_or_else(|| {
            Error::Data(format!(
                "the label {cell:?} names no class; pass only files whose rows all have labels"
            ))
        })
    }
}

/// Consecutive rows of one row group.
struct Run<'a> {
    shard: &'a Shard<'a>,
    group: usize,
    /// The number in the file of the group's first row.
    first: usize,
    rows: Range<usize>,
}

/// What is known of some pictures besides their pixels.
#[derive(Default)]
struct Captions {
    labels: Vec<String>,
    files: Vec<Option<String>>,
}

/// The runs that make up the `wanted` rows of all shards.
fn runs<'a>(shards: &'a [Shard], wanted: Range<usize>) -> Vec<Run<'a>> {
    let (mut runs, mut before) = (Vec::new(), 0);
    for shard in shards {
        let mut first = 0;
        for (group, size) in shard.group_sizes().enumerate() {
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
        let Shard { path, metadata, .. } = self.shard;
        let file = File::open(path).map_err(Error::io(path))?;
        let fields = metadata.schema().fields().iter().enumerate();
        let columns = fields.filter(|(_, field)| self.shard.uses(field.name())).map(|(column, _)| column);
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(file, metadata.clone())
            .with_projection(ProjectionMask::roots(metadata.parquet_schema(), columns))
            .with_row_groups(vec![self.group])
            .with_offset(self.rows.start)
            .with_limit(self.rows.len())
            .with_batch_size(128);
        let read = || {
            let (mut batches, mut row) = (guarded(|| builder.build()).map_err(damaged)?, self.rows.start);
            while row < self.rows.end {
                let batch = guarded(|| batches.next().transpose()).map_err(damaged)?;
                let fits = |batch: &RecordBatch| (1..=self.rows.end - row).contains(&batch.num_rows());
                let batch =
                    batch.filter(fits).ok_or_else(|| damaged("its rows are not as many as it claims"))?;
                let first = self.first + row;
                row += batch.num_rows();
                visit(first, batch)?;
            }
            Ok(())
        };
        read().map_err(|error: Error| error.in_file(path))
    }

    fn measure(&self) -> Result<Vec<ImageShape>> {
        let mut shapes = Vec::new();
        self.each_batch(|first, batch| {
            let (pictures, _) = self.pictures(&batch)?;
            for at in 0..pictures.len() {
                shapes.push(bytes(&pictures, at).and_then(decode::measure).map_err(in_row(first + at))?);
            }
            Ok(())
        })?;
        Ok(shapes)
    }

    fn paint(&self, painter: &Painter, mut pixels: &mut [u8]) -> Result<Captions> {
        let (mut captions, width) = (Captions::default(), painter.shape.features());
        self.each_batch(|first, batch| {
            if let Some(labels) = self.shard.label.as_ref().and_then(|label| batch.column_by_name(label)) {
                for (row, cell) in (first..).zip(&texts(labels)?) {
                    captions
                        .labels
                        .push(self.shard.class(cell, labels.data_type().is_floating()).map_err(in_row(row))?);
                }
            }
            let (pictures, files) = self.pictures(&batch)?;
            captions.files.extend(files.iter().map(|file| file.map(str::to_owned)));
            let rows =
                pixels.split_off_mut(..pictures.len() * width).unwrap_or_default().par_chunks_mut(width);
            first_error(rows.enumerate().map(|(at, row)| {
                bytes(&pictures, at).and_then(|bytes| painter.paint(bytes, row)).map_err(in_row(first + at))
            }))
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

fn bytes(pictures: &LargeBinaryArray, at: usize) -> Result<&[u8]> {
    if pictures.is_null(at) {
        refuse!(Data, "the picture is not stored in the file; embed it, or pass a folder of pictures");
    }
    Ok(pictures.value(at))
}

fn in_row(row: usize) -> impl Fn(Error) -> Error {
    move |error| Error::Data(format!("row {row} (counting from 0): {error}"))
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::Data(format!("the file is cut off, damaged or not Parquet ({cause}); fetch or save it again"))
}
