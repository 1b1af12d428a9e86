//! Tables with named columns: CSV, TSV and Parquet.
//!
//! A [`TableFile`] finds a file's columns, and [`Roles`] says which are features. Their cells are parsed on
//! all cores into a [`Reading`], whose schema is the model's or, in training, comes from [`describe`]. Then
//! [`encode`] makes the matrix, and [`targets`] adds the rest.

mod cell;
mod columnar;
mod contents;
mod date;
mod delimited;
mod describe;
mod encode;
mod field;
mod file;
mod layout;
mod pairs;
mod part;
mod partition;
mod reading;
mod roles;
mod targets;

use std::collections::HashSet;

use cell::Kind;
use contents::{Contents, Store};
use field::Field;
use file::TableFile;
pub(super) use pairs::read_pairs;
use reading::Reading;
use roles::{LABEL_NAMES, Roles};

use super::options::ReadOptions;
use super::quote::quote_some;
use super::request::Request;
use super::spelling::fold;
use super::text::RowFile;
use crate::error::refuse;
use crate::{Column, Dataset, Result, Schema, TableSchema, Task};

/// Finds the columns of each file, and the table that the model was trained on, if any.
fn open<'a>(sources: &[RowFile], request: &Request<'a>) -> Result<(Vec<TableFile>, Option<&'a TableSchema>)> {
    let first = &sources[0].path;
    let trained = match request.inputs().map(|inputs| &inputs.schema) {
        Some(Schema::Table(table)) => Some(table),
        Some(Schema::Image(_)) => refuse!(Data, "{}: the model needs pictures, not a table", first.display()),
        _ => None,
    };
    let expected = expected_names(trained, request.options);
    let expected = |name: &str| expected.contains(&fold(name));
    let open = |(source, partitions)| {
        let mut file = TableFile::open(source, &expected, request.observer)?;
        file.add_partitions(partitions);
        if let Some(trained) = trained.filter(|_| !file.has_header()) {
            name_by_position(&mut file, trained, request)?;
        }
        Ok(file)
    };
    let files =
        sources.iter().zip(partition::find(sources, &expected)).map(open).collect::<Result<Vec<_>>>()?;
    Ok((files, trained))
}

/// The cells of the named columns as text, column by column.
pub(super) fn read_texts(
    sources: &[RowFile],
    names: &[String],
    request: &Request,
) -> Result<Vec<Vec<String>>> {
    let fields: Vec<Field> = names.iter().map(|name| Field::feature(name, Kind::Text)).collect();
    let contents = Contents::read(&open(sources, request)?.0, &fields, request.observer)?;
    let texts = |store: &Store| match store {
        Store::Words(words) => words.spread(&words.names),
        _ => unreachable!("every field is text"),
    };
    Ok(contents.stores.iter().map(texts).collect())
}

/// Reads the files as consecutive rows of one data set.
pub(super) fn read(sources: &[RowFile], request: &Request) -> Result<Dataset> {
    let (files, trained) = open(sources, request)?;
    let roles = Roles::new(&files[0], request, trained)?;
    let reading = match (request.inputs(), trained) {
        (_, Some(trained)) => reading::by_name(&files, &roles, trained, request)?,
        (Some(inputs), None) => reading::by_position(&files, &roles, inputs, request)?,
        (None, None) => reading::for_training(&files, &roles, request)?,
    };
    assemble(reading, &files[0], &roles, request).map_err(|error| error.in_file(&sources[0].path))
}

fn assemble(reading: Reading, first: &TableFile, roles: &Roles, request: &Request) -> Result<Dataset> {
    let Reading { columns, mut contents, schema } = reading;
    let sparse = matches!(&schema, Schema::Table(table) if table.sparse);
    let features = encode::matrix(&columns, &mut contents, sparse, request.observer)?;
    let mut stores = contents.stores.split_off(columns.len());
    if first.has_decimal_commas()
        && request.labelled_task() == Some(Task::Classify)
        && let [Store::Words(classes), ..] = &mut stores[..]
    {
        targets::read_decimal_commas(classes);
    }
    targets::dataset(features, roles, stores, request)?.with_schema(schema)
}

/// The names whose presence shows that a row is the header.
fn expected_names(trained: Option<&TableSchema>, options: &ReadOptions) -> HashSet<String> {
    let lists =
        [&options.label, &options.ignore, &options.categorical, &options.numeric].into_iter().flatten();
    let given =
        lists.chain([&options.weight, &options.group, &options.time, &options.id].into_iter().flatten());
    let roles =
        trained.into_iter().flat_map(|table| table.labels.iter().chain(&table.group).chain(&table.id));
    let features = trained.into_iter().flat_map(|table| table.columns.iter().map(Column::name));
    given.chain(roles).map(String::as_str).chain(features).chain(LABEL_NAMES).map(fold).collect()
}

/// Names the columns of a file without a header as the model knows them, if that can be done in only one way.
fn name_by_position(file: &mut TableFile, trained: &TableSchema, request: &Request) -> Result<()> {
    let (path, count) = (file.source.path.display(), file.names.len());
    if trained.unnamed_columns == Some(count) {
        return Ok(());
    }
    let names: Vec<String> = trained.columns.iter().map(|column| column.name().to_owned()).collect();
    let quoted = quote_some(&names);
    if count != names.len() {
        refuse!(
            Data,
            "{path}: the file has no header, so its {count} columns cannot be matched; add one that names \
             {quoted}"
        );
    }
    request.warn(format!("{path} has no header, so its columns are taken to be {quoted}"));
    file.rename(names);
    Ok(())
}
