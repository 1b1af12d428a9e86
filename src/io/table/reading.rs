//! Which columns are read as what: decided from the rows in training, and by the model afterwards.

use std::collections::HashSet;

use super::cell::{Kind, is_missing};
use super::contents::{Contents, Store};
use super::date::Date;
use super::describe::{self, MOST_CATEGORIES, MOST_DECLARED_CATEGORIES};
use super::field::Field;
use super::file::TableFile;
use super::roles::Roles;
use crate::error::refuse;
use crate::io::quote::quote;
use crate::io::request::Request;
use crate::io::words::Words;
use crate::{Column, Inputs, Observer, Result, Schema, TableSchema};

/// A table's cells, and how they become features.
pub(super) struct Reading {
    /// What each field of features becomes, or `None` where it is left out.
    pub columns: Vec<Option<Column>>,
    /// The cells of those fields, and then of [`Roles::fields`].
    pub contents: Contents,
    pub schema: Schema,
}

/// For a new model: every column without another role, as the kind that its cells show.
pub(super) fn for_training(files: &[TableFile], roles: &Roles, request: &Request) -> Result<Reading> {
    refuse_extra_columns(files)?;
    let first = &files[0];
    let declared = request.options.categorical.iter().map(|name| first.find(name));
    let declared = declared.collect::<Result<HashSet<_>>>()?;
    let numeric =
        request.options.numeric.iter().map(|name| first.find(name)).collect::<Result<HashSet<_>>>()?;
    let (mut fields, mut guessed) = (Vec::new(), Vec::new());
    for column in roles.other_columns(first, request)? {
        let name = &first.names[column];
        if declared.contains(&column) {
            fields.push(Field { most_words: MOST_DECLARED_CATEGORIES, ..Field::feature(name, Kind::Text) });
            continue;
        }
        if numeric.contains(&column) {
            let time = roles.time.as_ref().filter(|time| time.name == *name);
            fields.push(Field::feature(name, time.map_or(Kind::Number, |time| time.kind)));
            continue;
        }
        if !first.is_categorical(column) {
            guessed.push(fields.len());
        }
        fields.push(Field { most_words: MOST_CATEGORIES, ..Field::feature(name, first.guess(column)?) });
    }
    let features = fields.len();
    fields.extend(roles.fields());
    let contents = read_correcting(files, &mut fields, &guessed, request)?;

    let columns = describe::columns(&fields[..features], &guessed, &contents, request.observer)
        .map_err(|error| error.in_file(&first.source.path))?;
    let sparse = describe::is_sparse(&columns, &contents);
    if sparse {
        request.note("most features are 0/1 features that are 0, so the table is stored as sparse rows");
    }
    let schema = TableSchema {
        columns: columns.iter().flatten().cloned().collect(),
        labels: roles.labels.clone(),
        group: roles.group.clone(),
        time: roles.time.as_ref().map(|time| time.name.clone()),
        id: roles.id.clone(),
        unnamed_columns: (!first.has_header()).then_some(first.names.len()),
        sparse,
        day_first: fields.iter().filter_map(|field| Some((field.name.clone(), field.day_first?))).collect(),
    };
    Ok(Reading { columns, contents, schema: Schema::Table(schema) })
}

/// For a model trained on a table: its columns, wherever they are.
pub(super) fn by_name(
    files: &[TableFile],
    roles: &Roles,
    trained: &TableSchema,
    request: &Request,
) -> Result<Reading> {
    let field = |column: &Column| {
        let kind = match column {
            Column::Number { .. } => Kind::Number,
            Column::Time { .. } => Kind::Time,
            Column::Text { .. } => Kind::Text,
            Column::List { length, .. } => Kind::List(*length),
        };
        Field {
            day_first: trained.day_first.get(column.name()).copied(),
            ..Field::feature(column.name(), kind)
        }
    };
    let mut fields: Vec<Field> = trained.columns.iter().map(field).chain(roles.fields()).collect();
    let contents = read_retrying(files, &mut fields, &[], request.observer)?;
    let columns = trained.columns.iter().cloned().map(Some).collect();
    Ok(Reading { columns, contents, schema: Schema::Table(trained.clone()) })
}

/// For a model whose features have no names: the table's numbers, from left to right.
pub(super) fn by_position(
    files: &[TableFile],
    roles: &Roles,
    inputs: &Inputs,
    request: &Request,
) -> Result<Reading> {
    let first = &files[0];
    let (mut fields, mut columns) = (Vec::new(), Vec::new());
    for column in roles.other_columns(first, request)? {
        let name = &first.names[column];
        let kind = match first.guess(column)? {
            // Reading it then names the first cell that is not a number.
            Kind::Text => Kind::Number,
            kind => kind,
        };
        fields.push(Field { feature: true, ..Field::required(name, kind) });
        columns.push(Some(Column::List { name: name.clone(), length: kind.numbers() }));
    }
    let count: usize = fields.iter().map(|field| field.kind.numbers()).sum();
    if count != inputs.features {
        refuse!(
            Data,
            "{}: the model takes {} numbers by position, but a row has {count}; keep only the features, and \
             a column called label; {}",
            first.source.path.display(),
            inputs.features,
            first.describe()
        );
    }
    fields.extend(roles.fields());
    let contents = read_retrying(files, &mut fields, &[], request.observer)?;
    Ok(Reading { columns, contents, schema: inputs.schema.clone() })
}

fn refuse_extra_columns(files: &[TableFile]) -> Result<()> {
    let first = &files[0];
    for other in &files[1..] {
        if let Some(name) = other.names.iter().find(|name| !first.has(name)) {
            let (other, name, first) =
                (other.source.path.display(), quote(name), first.source.path.display());
            refuse!(Data, "{other}: column {name} is not in {first}; all files need the same columns");
        }
    }
    Ok(())
}

/// Reads the fields, whose kinds at `guessed` come from the first rows. Those can mislead, as when a column
/// of numbers starts out empty, so the fields are read again if the whole column shows another kind.
fn read_correcting(
    files: &[TableFile],
    fields: &mut [Field],
    guessed: &[usize],
    request: &Request,
) -> Result<Contents> {
    let contents = read_retrying(files, fields, guessed, request.observer)?;
    let mut misled = false;
    for &field in guessed {
        if let Store::Words(words) = &contents.stores[field] {
            fields[field].kind = Kind::of(words.counts());
            misled |= fields[field].kind != Kind::Text;
        }
    }
    if !misled {
        return Ok(contents);
    }
    drop(contents);
    read_retrying(files, fields, &[], &|_| {})
}

/// Reads the fields. If a cell does not fit, whole columns are looked at before it is refused: those of
/// dates for the order of day and month, and then those of numbers at `guessed` for codes.
fn read_retrying(
    files: &[TableFile],
    fields: &mut [Field],
    guessed: &[usize],
    observer: Observer,
) -> Result<Contents> {
    let mut outcome = Contents::read(files, fields, observer);
    let dates: Vec<usize> = (0..fields.len()).filter(|&at| fields[at].kind == Kind::Time).collect();
    let settle_order = |field: &mut Field, words: &Words| {
        let order = words.names.iter().find_map(|text| Date::parse(text)?.settles_order());
        order.is_some_and(|order| field.day_first.replace(order) != Some(order))
    };
    if outcome.is_err() && revise(files, fields, &dates, usize::MAX, settle_order) {
        outcome = Contents::read(files, fields, observer);
    }
    let numbers: Vec<usize> = guessed.iter().copied().filter(|&at| fields[at].kind == Kind::Number).collect();
    let find_codes = |field: &mut Field, words: &Words| {
        let has_codes =
            Kind::of(words.counts()) == Kind::Text && !words.names.iter().all(|text| is_missing(text));
        field.kind = if has_codes { Kind::Text } else { Kind::Number };
        has_codes
    };
    if outcome.is_err() && revise(files, fields, &numbers, MOST_CATEGORIES, find_codes) {
        outcome = Contents::read(files, fields, observer);
    }
    outcome
}

/// Reads the `chosen` fields as text, and says whether `change` changed any of them on seeing its cells.
fn revise(
    files: &[TableFile],
    fields: &mut [Field],
    chosen: &[usize],
    most_words: usize,
    change: impl Fn(&mut Field, &Words) -> bool,
) -> bool {
    let as_text = |&at: &usize| Field { most_words, ..Field::feature(&fields[at].name, Kind::Text) };
    let texts: Vec<Field> = chosen.iter().map(as_text).collect();
    if texts.is_empty() {
        return false;
    }
    let Ok(contents) = Contents::read(files, &texts, &|_| {}) else { return false };
    let mut changed = false;
    for (&at, store) in chosen.iter().zip(&contents.stores) {
        changed |= matches!(store, Store::Words(words) if change(&mut fields[at], words));
    }
    changed
}
