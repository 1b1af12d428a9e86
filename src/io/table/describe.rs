//! Deciding from the training rows what features each column gives.

use rayon::prelude::*;

use super::cell::{Kind, is_missing};
use super::contents::{Contents, Store};
use super::field::Field;
use super::free_text;
use crate::error::refuse;
use crate::io::quote::{quote, quote_some};
use crate::io::request::Request;
use crate::io::spelling::{unify, warn_of_lookalikes};
use crate::io::words::Words;
use crate::message::{message, option};
use crate::{Column, EncoderId, Event, Message, Observer, Result};

/// The most categories in a text column, and in one that the user calls categorical.
pub(super) const MOST_CATEGORIES: usize = 1000;
pub(super) const MOST_DECLARED_CATEGORIES: usize = 1 << 20;
/// With fewer rows, that every value differs says little about a column.
const FEWEST_IDENTIFIERS: usize = 20;
/// Text with more distinct values than this, in percent of its filled cells, looks like an identifier.
const MOST_DISTINCT_PERCENT: usize = 90;
/// A column with no empty cell needs its median only at prediction, and takes it from this many rows.
const MEDIAN_ROWS: usize = 4096;
/// Empty cells can be marked if a column has this many, and this percentage of its cells.
const FEWEST_MARKED: usize = 5;
const LEAST_MARKED_PERCENT: usize = 1;
/// Dense features may take this many numbers before sparse ones are considered.
const SMALL_MATRIX: usize = 1 << 24;
/// Sparse rows pay once 0/1 features make a table this many times wider.
const SPARSE_WIDENING: usize = 8;
/// `f32` keeps a column's detail if its numbers are smaller than this many times their range.
const LARGEST_SIZE_TO_RANGE: f64 = 1e4;

/// What each field becomes, or `None` where it is left out. The user gave no kind for those at `guessed`.
pub(super) fn columns(
    fields: &[Field],
    guessed: &[usize],
    contents: &Contents,
    encoder: Option<&EncoderId>,
    request: &Request,
) -> Result<Vec<Option<Column>>> {
    if let Some(id) = encoder.filter(|_| !fields.iter().any(|field| field.is_free_text)) {
        refuse!(Data, ["no column is plainly free text; name those for {id} to embed with ", option("text")]);
    }
    let (observer, marks_empty) = (request.observer, request.options.mark_empty);
    let medians: Vec<Option<f64>> = (fields, &contents.stores[..fields.len()])
        .into_par_iter()
        .map(|(field, store)| match (field.kind, store) {
            (Kind::Number | Kind::Time, Store::Blocks(place)) => fill(contents, *place),
            _ => None,
        })
        .collect();
    let mut columns = Vec::with_capacity(fields.len());
    for ((field, store), fill) in fields.iter().zip(&contents.stores).zip(medians) {
        let name = field.name.clone();
        columns.push(match (field.kind, store, fill) {
            _ if let Some(id) = encoder.filter(|_| field.is_free_text) => {
                Some(Column::Embedding { name, length: id.width })
            }
            (_, Store::Words(words), _) if field.is_free_text => free_text::column(&name, &words.texts())
                .or_else(|| left_out(&name, "its texts are empty, or share no words or letters", observer)),
            (_, Store::Words(words), _) => text_column(field, words, observer)?,
            (Kind::List(length), ..) => Some(Column::List { name, length }),
            (Kind::Time, _, Some(fill)) => {
                observer(Event::Detail(
                    &format!("column {} holds dates, read as seconds since 1970", quote(&name)).into(),
                ));
                Some(Column::Time { name, fill })
            }
            (_, Store::Blocks(place), Some(fill)) if marks_empty && is_often_empty(contents, *place) => {
                Some(Column::NumberOrEmpty { name, fill })
            }
            (_, Store::Blocks(_), Some(fill)) => Some(Column::Number { name, fill }),
            _ => left_out(&name, "it has no values", observer),
        });
    }
    leave_out_counters(&mut columns, guessed, contents, observer);
    summarise(&columns, observer);
    Ok(columns)
}

/// Tells what the columns became, unless all are plain numbers.
fn summarise(columns: &[Option<Column>], observer: Observer) {
    let mut counts = [("numbers", 0), ("dates", 0), ("text", 0), ("lists", 0), ("free text", 0)];
    for column in columns.iter().flatten() {
        let kind = match column {
            Column::Number { .. } | Column::NumberOrEmpty { .. } => 0,
            Column::Time { .. } => 1,
            Column::Text { .. } => 2,
            Column::List { .. } => 3,
            Column::FreeText { .. } | Column::Embedding { .. } => 4,
        };
        counts[kind].1 += 1;
    }
    if counts[1..].iter().any(|&(_, count)| count > 0) {
        let kinds =
            counts.iter().filter(|(_, count)| *count > 0).map(|(kind, count)| format!("{count} of {kind}"));
        let kinds = kinds.collect::<Vec<_>>().join(", ");
        let features: usize = columns.iter().flatten().map(Column::features).sum();
        observer(Event::Note(&message!["the columns give {features} feature(s): {kinds}"]));
    }
}

fn left_out(name: &str, reason: impl Into<Message>, observer: Observer) -> Option<Column> {
    observer(Event::Warning(&message!["column ", quote(name), " is left out: ", reason]));
    None
}

fn is_often_empty(contents: &Contents, place: usize) -> bool {
    let is_often =
        |&gaps: &usize| gaps >= FEWEST_MARKED && 100 * gaps >= LEAST_MARKED_PERCENT * contents.rows;
    contents.gaps.get(&place).is_some_and(is_often)
}

/// What an empty cell becomes: the median of the filled cells, or `None` if there are none.
fn fill(contents: &Contents, place: usize) -> Option<f64> {
    let mut cells: Vec<f64> = if contents.gaps.contains_key(&place) {
        contents.filled(place).collect()
    } else {
        contents.spaced(place, MEDIAN_ROWS).collect()
    };
    let count = cells.len();
    if count == 0 {
        return None;
    }
    let (below, &mut middle, _) = cells.select_nth_unstable_by(count / 2, f64::total_cmp);
    let lower = below.iter().copied().reduce(f64::max).filter(|_| count.is_multiple_of(2));
    Some(lower.map_or(middle, |lower| lower.midpoint(middle)))
}

/// Row numbers give the label away whenever a file is sorted by it, so they are kept only if nothing else is.
fn leave_out_counters(
    columns: &mut [Option<Column>],
    guessed: &[usize],
    contents: &Contents,
    observer: Observer,
) {
    let counts_rows = |&at: &usize| {
        let (Some(Column::Number { .. }), &Store::Blocks(place)) = (&columns[at], &contents.stores[at])
        else {
            return false;
        };
        let mut steps = contents.filled(place).zip(contents.filled(place).skip(1));
        contents.rows >= FEWEST_IDENTIFIERS
            && !contents.gaps.contains_key(&place)
            && steps.all(|(a, b)| b - a == 1.0)
    };
    let counters: Vec<usize> = guessed.iter().copied().filter(counts_rows).collect();
    if counters.len() == columns.iter().flatten().count() {
        return;
    }
    for counter in counters.into_iter().filter_map(|at| columns[at].take()) {
        let reason = message![
            "it rises by 1 on every row, like an identifier; ",
            option("numeric"),
            " makes it a feature all the same"
        ];
        left_out(counter.name(), reason, observer);
    }
}

/// Whether a column has too many values to be categories, or hardly repeats any.
pub(super) fn looks_like_identifier(words: &Words) -> bool {
    let gaps = words.find(b"").map_or(0, |empty| words.codes.iter().filter(|&&code| code == empty).count());
    let (filled, distinct) = (words.codes.len() - gaps, words.names.len());
    distinct > MOST_CATEGORIES
        || (filled >= FEWEST_IDENTIFIERS && 100 * distinct > MOST_DISTINCT_PERCENT * filled)
}

/// The categories of a column of text, unless it is empty or looks like an identifier.
fn text_column(field: &Field, words: &Words, observer: Observer) -> Result<Option<Column>> {
    let (name, declared) = (&field.name, field.most_words > MOST_CATEGORIES);
    let distinct = words.names.len();
    let overflows = distinct > field.most_words;
    if overflows && declared {
        let (name, most) = (quote(name), field.most_words);
        refuse!(Data, ["column {name} has over {most} categories; leave it out with ", option("ignore")]);
    }
    if words.names.iter().all(|text| is_missing(text)) {
        return Ok(left_out(name, "it has no values", observer));
    }
    if !declared && looks_like_identifier(words) {
        let count = if overflows { format!("over {MOST_CATEGORIES}") } else { distinct.to_string() };
        let reason = message![
            "with {count} different values it looks like an identifier or free text; ",
            option("text"),
            " or ",
            option("categorical"),
            " makes it features all the same"
        ];
        return Ok(left_out(name, reason, observer));
    }
    let categories = unify(&words.names, &[]).names;
    let empty = if words.find(b"").is_some() { ", where \"\" is an empty cell" } else { "" };
    observer(Event::Detail(
        &format!(
            "column {} is text, and gives a 0/1 feature for each of {}{empty}",
            quote(name),
            quote_some(&categories)
        )
        .into(),
    ));
    warn_of_lookalikes(&format!("in column {}, the values", quote(name)), &categories, observer);
    Ok(Some(Column::Text { name: name.clone(), categories }))
}

/// Whether to store only the non-zero features: they must be few, and lose nothing that matters in `f32`. The
/// terms of free text are too many to be stored otherwise.
pub(super) fn is_sparse(columns: &[Option<Column>], contents: &Contents, observer: Observer) -> bool {
    let features: usize = columns.iter().flatten().map(Column::features).sum();
    let keeps_detail = |place: usize| {
        let range = (f64::INFINITY, f64::NEG_INFINITY);
        let (low, high) =
            contents.filled(place).fold(range, |(low, high), cell| (cell.min(low), cell.max(high)));
        high <= low || low.abs().max(high.abs()) < LARGEST_SIZE_TO_RANGE * (high - low)
    };
    if columns.iter().flatten().any(|column| matches!(column, Column::FreeText { .. })) {
        for (column, store) in columns.iter().zip(&contents.stores) {
            if let (Some(column), &Store::Blocks(place)) = (column, store)
                && !keeps_detail(place)
            {
                observer(Event::Warning(&message![
                    "beside free text, column ",
                    quote(column.name()),
                    " keeps only 7 digits, and its values differ little for their size; subtract a typical value"
                ]));
            }
        }
        return true;
    }
    let entries = columns.iter().flatten().map(|column| match column {
        Column::Text { .. } => 1,
        dense => dense.features(),
    });
    let pays = features.saturating_mul(contents.rows) > SMALL_MATRIX
        && features > SPARSE_WIDENING * entries.sum::<usize>()
        && (0..contents.width).into_par_iter().all(keeps_detail);
    if pays {
        observer(Event::Note(
            &"most features are 0/1 features that are 0, so the table is stored as sparse rows".into(),
        ));
    }
    pays
}
