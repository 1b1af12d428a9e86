//! Which columns hold free text, and how their cells become features.

use super::cell::is_missing;
use super::contents::{Contents, Store};
use super::describe::looks_like_identifier;
use super::field::Field;
use super::file::TableFile;
use crate::error::refuse;
use crate::io::embed::Embedder;
use crate::io::quote::quote;
use crate::io::request::Request;
use crate::io::text::prose::{PROSE_WORDS, mean_words};
use crate::io::words::Words;
use crate::{Column, Matrix, Observer, Result, Vocabulary};

/// The values of a column that are looked at.
const SAMPLE: usize = 1000;
/// Values of this many words are sentences. They are free text even if they repeat, as long as there are so many
/// different ones, and those are a tenth of the cells.
const SENTENCE_WORDS: f64 = 5.0;
const FEWEST_SENTENCES: usize = 50;

/// In training: what a column of free text becomes, given the cell of every row. It is `None` if it gives no
/// features. The model stores the result, and [`features`] needs nothing else.
pub(super) fn column(name: &str, texts: &[&str]) -> Option<Column> {
    Vocabulary::learn(texts).map(|vocabulary| Column::FreeText { name: name.to_owned(), vocabulary })
}

/// In training and afterwards: a row of `column.features()` numbers for each of `texts`, which are the trimmed cells
/// of a whole table or of one block, with `""` for an empty one. The matrix may be sparse or dense. It is `None` if
/// the column is not one that [`column`] makes.
pub(super) fn features(column: &Column, texts: &[&str]) -> Result<Option<Matrix>> {
    Ok(match column {
        Column::FreeText { vocabulary, .. } => Some(vocabulary.features(texts)),
        _ => None,
    })
}

/// Each row's embedding, which has `length` numbers. A text that repeats is embedded once.
pub(super) fn embeddings(
    words: &Words,
    length: usize,
    embedder: Option<&Embedder>,
    observer: Observer,
) -> Result<Matrix> {
    let Some(embedder) = embedder.filter(|embedder| embedder.id().width == length) else {
        refuse!(Model, "the model's columns do not suit its encoder; the file is damaged")
    };
    let rows: Vec<usize> = words.codes.iter().map(|&code| code as usize).collect();
    Ok(embedder.texts(&words.names, observer)?.select(&rows))
}

/// Marks the fields at `guessed` that hold free text, and reads the rest of any that had too many values to be
/// categories. The first `features` fields give features.
pub(super) fn find(
    files: &[TableFile],
    fields: &mut [Field],
    features: usize,
    guessed: &[usize],
    contents: &mut Contents,
    request: &Request,
) -> Result<()> {
    let texts = || {
        guessed.iter().filter_map(|&at| match &contents.stores[at] {
            Store::Words(words) => Some((at, words)),
            _ => None,
        })
    };
    let mut found: Vec<usize> = texts().filter(|(_, words)| is_prose(words)).map(|(at, _)| at).collect();
    let unfit = || texts().filter(|(at, words)| found.contains(at) || looks_like_identifier(words));
    let has_nothing_else = unfit().count() == features;
    if has_nothing_else && found.is_empty() {
        found = unfit().filter(|(_, words)| !are_codes(words)).map(|(at, _)| at).collect();
        for name in found.iter().map(|&at| quote(&fields[at].name)) {
            request.note(format!("column {name} is read as free text, since there is no other feature"));
        }
    } else if request.options.skip_text && request.embedder.is_none() && !has_nothing_else {
        found.clear();
    }

    let is_cut_short = |&at: &usize| contents.stores[at].words().names.len() > fields[at].most_words;
    let cut_short: Vec<usize> = found.iter().copied().filter(is_cut_short).collect();
    found.into_iter().for_each(|at| fields[at] = Field::free_text(&fields[at].name));
    if !cut_short.is_empty() {
        let again: Vec<Field> = cut_short.iter().map(|&at| fields[at].clone()).collect();
        let stores = Contents::read(files, &again, &|_| {})?.stores;
        cut_short.into_iter().zip(stores).for_each(|(at, store)| contents.stores[at] = store);
    }
    Ok(())
}

/// The first distinct values.
fn sample(words: &Words) -> Vec<&str> {
    words.names.iter().map(String::as_str).filter(|text| !is_missing(text)).take(SAMPLE).collect()
}

/// Whether the values have several words, are not names, and repeat too seldom to be categories.
fn is_prose(words: &Words) -> bool {
    let sample = sample(words);
    let filled: usize = words.counts().filter(|(text, _)| !is_missing(text)).map(|(_, count)| count).sum();
    let (distinct, length) =
        (words.names.iter().filter(|text| !is_missing(text)).count(), mean_words(&sample));
    let seldom_repeats = looks_like_identifier(words) || 2 * distinct > filled;
    if length >= SENTENCE_WORDS {
        return seldom_repeats || (distinct >= FEWEST_SENTENCES && 10 * distinct > filled);
    }
    let names = sample.iter().filter(|text| is_name(text)).count();
    length >= PROSE_WORDS && seldom_repeats && 4 * names < 3 * sample.len()
}

/// Whether every word is capitalised, as in the names of people and places.
fn is_name(text: &str) -> bool {
    text.contains(char::is_lowercase)
        && !text.split_whitespace().any(|word| word.starts_with(char::is_lowercase))
}

/// Whether most values are one word with a digit in it, such as `u1042`.
fn are_codes(words: &Words) -> bool {
    let sample = sample(words);
    let is_code = |text: &str| !text.contains(' ') && text.contains(|letter: char| letter.is_ascii_digit());
    2 * sample.iter().filter(|text| is_code(text)).count() >= sample.len()
}
