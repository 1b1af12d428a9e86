//! Tables with named columns: CSV, TSV and Parquet.
//!
//! A [`TableFile`] finds a file's columns, and [`Roles`] says which are features. A [`Plan`] says how
//! to read them: as the model did or, in training, as [`describe`] finds. The cells are parsed on all cores into
//! [`Contents`]. Then [`encode`] makes the matrix, and [`targets`] adds the rest.

mod cell;
mod columnar;
mod contents;
mod date;
mod delimited;
mod describe;
mod encode;
mod field;
mod file;
mod free_text;
mod identifier;
mod layout;
mod pairs;
mod part;
mod partition;
mod reading;
mod records;
mod roles;
mod row;
mod targets;

use std::collections::HashSet;

use cell::Kind;
use contents::{Contents, Store};
use encode::Encoder;
use field::Field;
use file::TableFile;
pub(super) use pairs::read_pairs;
use reading::Plan;
use roles::{LABEL_NAMES, Roles};
pub(super) use row::read_row;

use super::blocks::Visitor;
use super::labels;
use super::options::{Format, ReadOptions};
use super::quote::quote_some;
use super::request::Request;
use super::spelling::fold;
use super::text::{RowFile, as_table};
use crate::error::refuse;
use crate::message::{message, setting};
use crate::{Column, Dataset, Error, Inputs, Result, Schema, TableSchema, Task};

/// Finds the columns of each file, and their roles.
fn open(sources: &[RowFile], request: &Request) -> Result<(Vec<TableFile>, Roles)> {
    let first = &sources[0].path;
    let trained = match request.inputs().map(|inputs| &inputs.schema) {
        Some(Schema::Table(table)) => Some(table),
        Some(schema) if schema.is_of_pictures() => {
            refuse!(Data, "{}: the model needs pictures, not a table", first.display())
        }
        _ => None,
    };
    let expected = expected_names(trained, request.options);
    let expected = |name: &str| expected.contains(&fold(name));
    let open = |(source, partitions)| {
        let mut file = TableFile::open(&as_table(source, request)?, &expected, request.observer)?;
        file.add_partitions(partitions);
        if let Some(trained) = trained.filter(|_| !file.has_header()) {
            name_by_position(&mut file, trained, request)?;
        }
        file.find_notation(&label_lists(trained, request), trained, request.observer);
        Ok(file)
    };
    let files =
        sources.iter().zip(partition::find(sources, &expected)).map(open).collect::<Result<Vec<_>>>()?;
    let roles = Roles::new(&files[0], request, trained)?;
    Ok((files, roles))
}

/// Reads the files as consecutive rows of one data set.
pub(super) fn read(sources: &[RowFile], request: &Request) -> Result<Dataset> {
    let (files, roles) = open(sources, request)?;
    let (plan, contents) = match request.inputs() {
        None => reading::for_training(&files, &roles, request)?,
        Some(inputs) => {
            let plan = reading::for_model(&files, &roles, inputs, request)?;
            let contents = Contents::read(&files, &plan.fields, request.observer)?;
            (plan, contents)
        }
    };
    let mut encoder = Encoder::new(&plan);
    let multilabel = ReadOptions { task: Task::Multilabel, ..request.options.clone() };
    let has_sets = has_label_sets(&plan, &contents, &files[0], request);
    if has_sets {
        request
            .note(message!["some rows have several labels, so this is ", setting("task", Task::Multilabel)]);
    }
    let request = &Request { options: if has_sets { &multilabel } else { request.options }, ..*request };
    let mut data = assemble(contents, &mut encoder, &files[0], &roles, request)?;
    encoder.report(request.observer);
    if request.options.find_id && data.row_names.is_none() {
        data.row_names =
            identifier::row_names(&files, &plan, request).filter(|names| names.len() == data.rows());
    }
    Ok(data)
}

/// Whether what were to be classes of free text are sets of labels. Lines join fastText's labels with `;`.
fn has_label_sets(plan: &Plan, contents: &Contents, first: &TableFile, request: &Request) -> bool {
    let has_text = || plan.fields.iter().any(|field| field.is_free_text);
    if !request.may_find_label_sets() || request.labelled_task().is_none() || !has_text() {
        return false;
    }
    let names = &contents.stores[plan.columns.len()].words().names;
    labels::are_sets(names)
        || (first.source.format == Format::Lines && names.iter().any(|name| name.contains(';')))
}

/// Hands on the rows for a model a block at a time, with the cells of the columns `keep`.
pub(super) fn read_blocks(
    sources: &[RowFile],
    inputs: &Inputs,
    keep: &[String],
    request: &Request,
    visit: Visitor,
) -> Result<()> {
    let (files, roles) = open(sources, request)?;
    let plan = reading::for_model(&files, &roles, inputs, request)?;
    let kept = keep.iter().map(|name| Field::feature(name, Kind::Text));
    let fields: Vec<Field> = plan.fields.iter().cloned().chain(kept).collect();
    let (mut encoder, mut rows_before) = (Encoder::new(&plan), 0);
    for contents in Contents::in_blocks(&files, &fields, request.observer)? {
        let mut contents = contents?;
        let kept = contents.stores.split_off(plan.fields.len());
        let data = assemble(contents, &mut encoder, &files[0], &roles, &Request { rows_before, ..*request })?;
        rows_before += data.rows();
        visit(data, kept.iter().map(Store::words).map(|words| words.spread(&words.names)).collect())?;
    }
    encoder.report(request.observer);
    Ok(())
}

fn assemble(
    mut contents: Contents,
    encoder: &mut Encoder,
    first: &TableFile,
    roles: &Roles,
    request: &Request,
) -> Result<Dataset> {
    let in_file = |error: Error| error.in_file(&first.source.path);
    let features = encoder.matrix(&mut contents, request.embedder, request.observer).map_err(in_file)?;
    let mut stores = contents.stores.split_off(encoder.plan.columns.len());
    if first.has_decimal_commas()
        && request.labelled_task() == Some(Task::Classify)
        && let [Store::Words(classes), ..] = &mut stores[..]
    {
        targets::read_decimal_commas(classes);
    }
    targets::dataset(features, roles, stores, request)
        .map_err(in_file)?
        .with_schema(encoder.plan.schema.clone())
}

/// The names that a column of label sets such as `3,7` may have.
fn label_lists<'a>(trained: Option<&'a TableSchema>, request: &Request<'a>) -> Vec<&'a str> {
    let task = request.inputs().map_or(request.options.task, |inputs| inputs.task);
    let given = Some(&request.options.label).filter(|labels| !labels.is_empty());
    match given.or(trained.map(|trained| &trained.labels)).map(Vec::as_slice) {
        None if task == Task::Multilabel => LABEL_NAMES.into(),
        Some([name]) if task == Task::Multilabel => vec![name],
        _ => Vec::new(),
    }
}

/// The names whose presence shows that a row is the header.
fn expected_names(trained: Option<&TableSchema>, options: &ReadOptions) -> HashSet<String> {
    let lists = [&options.label, &options.ignore, &options.categorical, &options.numeric, &options.text]
        .into_iter()
        .flatten();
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

/// Whether a column has the name of a label.
#[cfg(feature = "encoders")]
pub(super) fn has_labels(source: &RowFile, request: &Request) -> Result<bool> {
    let options = ReadOptions { task: Task::Outliers, ..request.options.clone() };
    let (files, _) =
        open(std::slice::from_ref(source), &Request { options: &options, observer: &|_| {}, ..*request })?;
    let is_ignored = |name: &str| options.ignore.iter().any(|ignored| fold(ignored) == name);
    Ok(LABEL_NAMES.into_iter().any(|name| files[0].has(name) && !is_ignored(name)))
}
