//! Which columns are read as what: decided from the rows in training, and by the model afterwards.

use std::collections::HashSet;

use rayon::prelude::*;

use super::cell::{Kind, is_missing};
use super::contents::{Contents, Store};
use super::date::{self, Date};
use super::describe::{self, MOST_CATEGORIES, MOST_DECLARED_CATEGORIES};
use super::field::Field;
use super::file::TableFile;
use super::free_text;
use super::roles::Roles;
use crate::error::refuse;
use crate::io::options::{Format, ReadOptions};
use crate::io::quote::quote;
use crate::io::request::Request;
use crate::message::{message, option};
use crate::{Column, Inputs, Observer, Result, Schema, TableSchema};

/// What to read of a table, and how it becomes features.
pub(super) struct Plan {
    /// The fields of features, and then [`Roles::fields`].
    pub fields: Vec<Field>,
    /// What each field of features becomes, or `None` where it is left out.
    pub columns: Vec<Option<Column>>,
    pub schema: Schema,
}

/// For a new model: every column without another role, as the kind that its cells show, and those cells.
pub(super) fn for_training(
    files: &[TableFile],
    roles: &Roles,
    request: &Request,
) -> Result<(Plan, Contents)> {
    refuse_extra_columns(files)?;
    let (first, encoder) = (&files[0], request.embedder.map(|embedder| embedder.id()));
    if let Some(id) = encoder.filter(|id| id.side.is_some()) {
        refuse!(Options, "{id} takes pictures, but the rows are a table; choose an encoder of text");
    }
    let ReadOptions { categorical, numeric, text, .. } = request.options;
    let find = |names: &[String]| names.iter().map(|name| first.find(name)).collect::<Result<HashSet<_>>>();
    let (declared, numeric, text) = (find(categorical)?, find(numeric)?, find(text)?);
    if let Some(&column) =
        text.iter().filter(|column| declared.contains(column) || numeric.contains(column)).min()
    {
        let others = message![option("categorical"), " or ", option("numeric")];
        refuse!(
            Options,
            ["column ", quote(&first.names[column]), " is under ", option("text"), " and also ", others]
        );
    }
    let (mut fields, mut guessed) = (Vec::new(), Vec::new());
    for column in roles.other_columns(first, request)? {
        let name = &first.names[column];
        if text.contains(&column) || (first.source.format == Format::Lines && !declared.contains(&column)) {
            fields.push(Field::free_text(name));
            continue;
        }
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
    let mut contents = read_correcting(files, &mut fields, &guessed, request)?;
    free_text::find(files, &mut fields, features, &guessed, &mut contents, request)?;

    let columns = describe::columns(&fields[..features], &guessed, &contents, encoder, request)
        .map_err(|error| error.in_file(&first.source.path))?;
    let sparse = describe::is_sparse(&columns, &contents, request.observer);
    let is_percentage = |field: &&Field| {
        field.kind == Kind::Number && first.first_cells(&field.name).any(|cell| cell.contains('%'))
    };
    let schema = TableSchema {
        columns: columns.iter().flatten().cloned().collect(),
        labels: roles.labels.clone(),
        group: roles.group.clone(),
        time: roles.time.as_ref().map(|time| time.name.clone()),
        id: roles.id.clone(),
        unnamed_columns: (!first.has_header()).then_some(first.names.len()),
        sparse,
        encoder: encoder.cloned(),
        day_first: fields.iter().filter_map(|field| Some((field.name.clone(), field.day_first?))).collect(),
        decimal_comma: first.has_decimal_commas(),
        percentages: fields[..features]
            .iter()
            .filter(is_percentage)
            .map(|field| field.name.clone())
            .collect(),
    };
    for field in fields.iter().filter(|field| field.kind == Kind::Time) {
        if let Some(cell) = first.first_cells(&field.name).find(|cell| date::has_short_year(cell)) {
            let (name, cell, first, last) =
                (quote(&field.name), quote(cell), date::FIRST_SHORT_YEAR, date::FIRST_SHORT_YEAR + 99);
            request.note(format!(
                "column {name} has dates like {cell}, whose years are read as {first} to {last}"
            ));
        }
    }
    Ok((Plan { fields, columns, schema: Schema::Table(schema) }, contents))
}

/// For a trained model: the features that it takes.
pub(super) fn for_model(
    files: &[TableFile],
    roles: &Roles,
    inputs: &Inputs,
    request: &Request,
) -> Result<Plan> {
    let mut plan = match &inputs.schema {
        Schema::Table(trained) => {
            files.iter().for_each(|file| warn_of_bare_percentages(file, trained, request));
            by_name(trained)
        }
        _ => by_position(&files[0], roles, inputs, request)?,
    };
    plan.fields.extend(roles.fields());
    settle_dates(files, &mut plan.fields);
    Ok(plan)
}

/// Where training had `5.9%`, a later `0.059` is the same, but `5.9` has probably lost its sign.
fn warn_of_bare_percentages(file: &TableFile, trained: &TableSchema, request: &Request) {
    let is_bare = |cell: &&str| cell.replace(',', ".").parse::<f64>().is_ok_and(|number| number.abs() > 1.0);
    for name in &trained.percentages {
        if let Some(cell) = file.first_cells(name).find(is_bare) {
            let (path, name) = (file.source.path.display(), quote(name));
            request.warn(format!(
                "{path}: column {name} had percent signs in training, and {cell} has none, so it is 100 times \
                 {cell}%; add the signs if they were lost"
            ));
        }
    }
}

/// The features of a model that was trained on a table: its columns, wherever they are.
pub(super) fn by_name(trained: &TableSchema) -> Plan {
    let field = |column: &Column| {
        let kind = match column {
            Column::Number { .. } | Column::NumberOrEmpty { .. } => Kind::Number,
            Column::Time { .. } => Kind::Time,
            Column::Text { .. } => Kind::Text,
            Column::FreeText { name, .. } | Column::Embedding { name, .. } => return Field::free_text(name),
            Column::List { length, .. } => Kind::List(*length),
        };
        Field {
            day_first: trained.day_first.get(column.name()).copied(),
            ..Field::feature(column.name(), kind)
        }
    };
    Plan {
        fields: trained.columns.iter().map(field).collect(),
        columns: trained.columns.iter().cloned().map(Some).collect(),
        schema: Schema::Table(trained.clone()),
    }
}

/// The features of a model that has no names for them: the table's numbers, from left to right.
fn by_position(first: &TableFile, roles: &Roles, inputs: &Inputs, request: &Request) -> Result<Plan> {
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
    Ok(Plan { fields, columns, schema: inputs.schema.clone() })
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
    settle_dates(files, fields);
    let contents = read_finding_codes(files, fields, guessed, request.observer)?;
    let other_kind = |&field: &usize| match &contents.stores[field] {
        Store::Words(words) => {
            Some((field, Kind::of(words.counts()))).filter(|(_, kind)| *kind != Kind::Text)
        }
        _ => None,
    };
    let corrections: Vec<(usize, Kind)> = guessed.par_iter().filter_map(other_kind).collect();
    if corrections.is_empty() {
        return Ok(contents);
    }
    drop(contents);
    corrections.into_iter().for_each(|(field, kind)| fields[field].kind = kind);
    settle_dates(files, fields);
    Contents::read(files, fields, &|_| {})
}

/// Reads the fields. Before a cell is refused, the columns of numbers at `guessed` are searched for codes,
/// which would make them text.
fn read_finding_codes(
    files: &[TableFile],
    fields: &mut [Field],
    guessed: &[usize],
    observer: Observer,
) -> Result<Contents> {
    let outcome = Contents::read(files, fields, observer);
    let numbers: Vec<usize> = guessed.iter().copied().filter(|&at| fields[at].kind == Kind::Number).collect();
    if outcome.is_ok() || numbers.is_empty() {
        return outcome;
    }
    let as_text =
        |&at: &usize| Field { most_words: MOST_CATEGORIES, ..Field::feature(&fields[at].name, Kind::Text) };
    let texts: Vec<Field> = numbers.iter().map(as_text).collect();
    let Ok(contents) = Contents::read(files, &texts, &|_| {}) else { return outcome };
    let mut has_codes = false;
    for (&at, words) in numbers.iter().zip(contents.stores.iter().map(Store::words)) {
        if Kind::of(words.counts()) == Kind::Text && !words.names.iter().all(|text| is_missing(text)) {
            fields[at].kind = Kind::Text;
            has_codes = true;
        }
    }
    if has_codes { Contents::read(files, fields, observer) } else { outcome }
}

/// Reads each column of dates until a cell shows whether the day or the month comes first, or until a whole
/// block starts with the year. Any fault is left for the reading proper to report.
fn settle_dates(files: &[TableFile], fields: &mut [Field]) {
    let dates: Vec<&mut Field> = fields.iter_mut().filter(|field| field.kind == Kind::Time).collect();
    if dates.is_empty() {
        return;
    }
    let texts: Vec<Field> = dates.iter().map(|field| Field::feature(&field.name, Kind::Text)).collect();
    let mut open: Vec<(usize, &mut Field)> = dates.into_iter().enumerate().collect();
    for contents in Contents::in_blocks(files, &texts, &|_| {}).into_iter().flatten().map_while(Result::ok) {
        open.retain_mut(|(at, field)| {
            let filled = || contents.stores[*at].words().names.iter().filter(|text| !is_missing(text));
            if filled().next().is_some() && filled().all(|text| date::iso(text).is_some()) {
                return false;
            }
            let order = filled().find_map(|text| Date::parse(text)?.settles_order());
            field.day_first = order.or(field.day_first);
            order.is_none()
        });
        if open.is_empty() {
            return;
        }
    }
}
