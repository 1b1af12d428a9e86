//! One row that is given as named cells, not in a file.

use super::cell::{Cell, Kind, Notation};
use super::contents::Contents;
use super::date::Date;
use super::encode::Encoder;
use super::part::Part;
use super::reading;
use crate::error::refuse;
use crate::io::embed::Embedder;
use crate::io::quote::{quote, quote_some};
use crate::io::spelling::fold;
use crate::{Error, Matrix, Observer, Result, TableSchema};

/// The features of a row of `(column, cell)`, as they would be in a CSV file of that row.
pub(in crate::io) fn read_row(
    cells: &[(&str, &str)],
    trained: &TableSchema,
    embedder: Option<&Embedder>,
    observer: Observer,
) -> Result<Matrix> {
    let (mut plan, mut texts) = (reading::by_name(trained), Vec::new());
    for field in &mut plan.fields {
        let exact = cells.iter().find(|(name, _)| *name == field.name);
        let Some((_, text)) =
            exact.or_else(|| cells.iter().find(|(name, _)| fold(name) == fold(&field.name)))
        else {
            let (name, given) = (quote(&field.name), quote_some(cells.iter().map(|(name, _)| name)));
            refuse!(Data, "the row has no column {name}, which the model needs; its columns are {given}")
        };
        if field.kind == Kind::Time {
            field.day_first = Date::parse(text.trim()).and_then(Date::settles_order).or(field.day_first);
        }
        texts.push(Cell::Text(text.as_bytes()));
    }
    let mut part = Part::new(&plan.fields);
    part.push(&plan.fields, texts.into_iter(), Notation::Point).map_err(Error::Data)?;
    let mut encoder = Encoder::new(&plan);
    let features = encoder.matrix(
        &mut Contents::join(vec![part], &plan.fields).unwrap_or_default(),
        embedder,
        observer,
    )?;
    encoder.report(observer);
    Ok(features)
}
