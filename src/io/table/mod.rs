//! Tables with named columns: CSV, TSV and Parquet.
//!
//! A [`Source`] finds a file's columns, and [`Roles`] says which are features. Their cells are parsed on all
//! cores into [`Contents`]. In training, [`describe`] turns those into a schema, and [`encode`] applies a
//! schema, new or stored, to make the matrix.

mod cell;
mod columnar;
mod contents;
mod delimited;
mod describe;
mod encode;
mod layout;
mod pairs;
mod part;
mod roles;
mod source;

use std::collections::HashSet;
use std::path::PathBuf;

use cell::Kind;
use contents::{Contents, Store};
use describe::{MOST_CATEGORIES, MOST_DECLARED_CATEGORIES};
pub(super) use pairs::read_pairs;
use part::Field;
use roles::{LABEL_NAMES, Roles};
use source::{Source, fold};

use super::lines::{quote, quote_some};
use super::request::Request;
use super::{Purpose, ReadOptions};
use crate::error::refuse;
use crate::{Column, Dataset, Event, Inputs, Observer, Result, Schema, TableSchema};

/// Reads the files as consecutive rows of one data set.
pub(super) fn read(
    paths: &[PathBuf],
    purpose: Purpose,
    options: &ReadOptions,
    observer: Observer,
) -> Result<Dataset> {
    let Some(first) = paths.first() else { refuse!(Data, "there are no tables to read") };
    let request = Request::new(purpose, options, observer)?;
    let trained = match request.inputs().map(|inputs| &inputs.schema) {
        Some(Schema::Table(table)) => Some(table),
        Some(Schema::Image(_)) => refuse!(Data, "{}: the model needs pictures, not a table", first.display()),
        _ => None,
    };
    let expected = expected_names(trained, options);
    let open = |path: &PathBuf| {
        let mut source = Source::open(path, &|name| expected.contains(&fold(name)), observer)?;
        if let Some(trained) = trained.filter(|_| !source.has_header()) {
            name_by_position(&mut source, trained, observer)?;
        }
        Ok(source)
    };
    let sources = paths.iter().map(open).collect::<Result<Vec<_>>>()?;
    let roles = Roles::new(&sources[0], &request, trained)?;
    let (columns, mut contents, schema) = match (request.inputs(), trained) {
        (_, Some(trained)) => by_name(&sources, &roles, trained, observer)?,
        (Some(inputs), None) => by_position(&sources, &roles, inputs, options, observer)?,
        (None, None) => for_training(&sources, &roles, options, observer)?,
    };
    let sparse = matches!(&schema, Schema::Table(table) if table.sparse);
    let known = request.inputs().map_or(&[][..], |inputs| &inputs.names);
    encode::matrix(&columns, &mut contents, sparse, observer)
        .and_then(|features| {
            let mut stores = contents.stores.split_off(columns.len());
            if sources[0].has_decimal_commas() {
                roles.read_decimal_commas(&mut stores);
            }
            roles.dataset(features, stores, known, observer)
        })
        .and_then(|data| data.with_schema(schema))
        .map_err(|error| error.in_file(first))
}

/// What each feature field becomes, the cells of those fields and then of the roles, and the schema.
type Reading = (Vec<Option<Column>>, Contents, Schema);

/// The names whose presence shows that a row is the header.
fn expected_names(trained: Option<&TableSchema>, options: &ReadOptions) -> HashSet<String> {
    let given = options.label.iter().chain(&options.ignore).chain(&options.categorical).map(String::as_str);
    let stored = trained.into_iter().flat_map(|table| table.columns.iter().map(Column::name));
    given.chain(stored).chain(LABEL_NAMES).map(fold).collect()
}

/// Names the columns of a file without a header as the model knows them, if that can be done in only one way.
fn name_by_position(source: &mut Source, trained: &TableSchema, observer: Observer) -> Result<()> {
    let (file, count) = (source.path.display().to_string(), source.names.len());
    let names: Vec<String> = trained.columns.iter().map(|column| column.name().to_owned()).collect();
    if trained.unnamed_columns == Some(count) {
        return Ok(());
    }
    if count != names.len() {
        let names = quote_some(&names);
        refuse!(
            Data,
            "{file}: the file has no header, so its {count} columns cannot be matched; add one that names {names}"
        );
    }
    observer(Event::Warning(&format!(
        "{file} has no header, so its columns are taken to be {}",
        quote_some(&names)
    )));
    source.rename(names);
    Ok(())
}

fn for_training(
    sources: &[Source],
    roles: &Roles,
    options: &ReadOptions,
    observer: Observer,
) -> Result<Reading> {
    let first = &sources[0];
    for other in &sources[1..] {
        if let Some(name) = other.names.iter().find(|name| !first.has(name)) {
            let (file, first) = (other.path.display(), first.path.display());
            refuse!(
                Data,
                "{file}: column {} is not in {first}; all files need the same columns",
                quote(name)
            );
        }
    }
    let declared = options.categorical.iter().map(|name| first.find(name)).collect::<Result<HashSet<_>>>()?;
    let (mut fields, mut guessed) = (Vec::new(), Vec::new());
    for column in roles.other_columns(first, options, observer)? {
        let name = &first.names[column];
        if declared.contains(&column) {
            fields.push(Field { most_words: MOST_DECLARED_CATEGORIES, ..Field::feature(name, Kind::Text) });
            continue;
        }
        guessed.extend((!first.is_categorical(column)).then_some(fields.len()));
        fields.push(Field { most_words: MOST_CATEGORIES, ..Field::feature(name, first.guess(column)?) });
    }
    let features = fields.len();
    fields.extend(roles.fields());
    let mut contents = Contents::read(sources, &fields, observer)?;
    // The first rows can mislead, as when a column of numbers starts out empty.
    let mut misled = false;
    for field in guessed {
        if let Store::Words(words) = &contents.stores[field] {
            fields[field].kind = Kind::of(words.counts());
            misled |= fields[field].kind != Kind::Text;
        }
    }
    if misled {
        drop(contents);
        contents = Contents::read(sources, &fields, &|_| {})?;
    }
    let columns = describe::columns(&fields[..features], &contents, observer)
        .map_err(|error| error.in_file(&first.path))?;
    let sparse = describe::is_sparse(&columns, &contents);
    if sparse {
        observer(Event::Note(
            "most features are 0/1 features that are 0, so the table is stored as sparse rows",
        ));
    }
    let schema = TableSchema {
        columns: columns.iter().flatten().cloned().collect(),
        labels: roles.labels.clone(),
        group: roles.group.clone(),
        id: roles.id.clone(),
        unnamed_columns: (!first.has_header()).then_some(first.names.len()),
        sparse,
    };
    Ok((columns, contents, Schema::Table(schema)))
}

fn by_name(sources: &[Source], roles: &Roles, trained: &TableSchema, observer: Observer) -> Result<Reading> {
    let field = |column: &Column| {
        let kind = match column {
            Column::Number { .. } => Kind::Number,
            Column::Time { .. } => Kind::Time,
            Column::Text { .. } => Kind::Text,
            Column::List { length, .. } => Kind::List(*length),
        };
        Field::feature(column.name(), kind)
    };
    let fields: Vec<Field> = trained.columns.iter().map(field).chain(roles.fields()).collect();
    let contents = Contents::read(sources, &fields, observer)?;
    Ok((trained.columns.iter().cloned().map(Some).collect(), contents, Schema::Table(trained.clone())))
}

/// For a model whose features have no names: the table's numbers, from left to right.
fn by_position(
    sources: &[Source],
    roles: &Roles,
    inputs: &Inputs,
    options: &ReadOptions,
    observer: Observer,
) -> Result<Reading> {
    let first = &sources[0];
    let (mut fields, mut columns) = (Vec::new(), Vec::new());
    for column in roles.other_columns(first, options, observer)? {
        let (name, kind) =
            (&first.names[column], Some(first.guess(column)?).filter(|kind| *kind != Kind::Text));
        let kind = kind.unwrap_or(Kind::Number);
        fields.push(Field { feature: true, ..Field::required(name, kind) });
        columns.push(Some(Column::List { name: name.clone(), length: kind.numbers() }));
    }
    let count: usize = fields.iter().map(|field| field.kind.numbers()).sum();
    if count != inputs.features {
        refuse!(
            Data,
            "{}: the model takes {} numbers by position, but a row has {count}; keep only the features, and \
             a column called label; {}",
            first.path.display(),
            inputs.features,
            first.describe()
        );
    }
    fields.extend(roles.fields());
    Ok((columns, Contents::read(sources, &fields, observer)?, inputs.schema.clone()))
}
