//! From the labels in a file to the targets of a task, whatever the file's format.

use std::collections::HashSet;

use super::quote::{quote, quote_some};
use super::request::Request;
use super::spelling::{Unified, unify, warn_of_lookalikes};
use super::words::Words;
use crate::error::refuse;
use crate::message::setting;
use crate::{Preference, Result, Targets, Task};

/// The targets of rows that each have one label, given by its place in `names`.
pub(super) fn from_codes(names: &[String], codes: Vec<u32>, request: &Request) -> Result<Targets> {
    let Some(task) = request.labelled_task() else { return Ok(Targets::Unlabelled) };
    let words = Words::coded(names, codes);
    let number = |_, name: &str| match name.parse::<f64>() {
        Ok(number) if (number as f32).is_finite() => Ok(number),
        _ => refuse!(
            Data,
            ["the label {name:?} is not a number; for classes use ", setting("task", Task::Classify)]
        ),
    };
    match task {
        Task::Regress => Ok(Targets::values(words.try_map(number)?)),
        Task::Rank => Ok(one_group(words.try_map(number)?)),
        _ => from_words(&words, task, request),
    }
}

/// Reads texts as classes, sets of labels or preferences. Classes that the model knows keep its spelling.
pub(super) fn from_words(words: &Words, task: Task, request: &Request) -> Result<Targets> {
    let mut mentioned = Words::default();
    // The classes that each distinct text mentions.
    let mut cells: Vec<Vec<u32>> = Vec::with_capacity(words.names.len());
    for (code, text) in words.names.iter().enumerate() {
        let Some(names) = mentions(text, task) else {
            let (row, text) = (request.data_row(words.first_row(code)), quote(text));
            refuse!(Data, "{row}: {text} is neither a class nor preferences like a>b;c>b");
        };
        cells.push(names.into_iter().map(|name| mentioned.code(name)).collect());
    }
    let Unified { names, places } = join_spellings(&mentioned.names, request);
    cells.iter_mut().flatten().for_each(|class| *class = places[*class as usize]);
    Ok(match task {
        Task::Multilabel => {
            for set in &mut cells {
                set.sort_unstable();
                set.dedup();
            }
            Targets::LabelSets { names, sets: words.spread(&cells) }
        }
        Task::Prefer => Targets::Preferences { names, rows: preferences(words, &cells, request)? },
        _ => Targets::Classes { names, labels: words.spread(&cells.concat()) },
    })
}

/// Rows that are all ranked against each other.
pub(super) fn one_group(relevance: Vec<f64>) -> Targets {
    Targets::Relevance { groups: vec![0; relevance.len()], relevance }
}

/// Ranks rows only within their `groups`. Other kinds of targets have no groups.
pub(super) fn rank_within(targets: &mut Targets, groups: &[u32]) {
    if let Targets::Relevance { groups: ranked, .. } = targets {
        *ranked = groups.to_vec();
    }
}

/// The columns that hold 1 in each row of `marks`, which is [rows, columns].
pub(super) fn marked_sets(marks: &[f64], columns: usize) -> Vec<Vec<u32>> {
    let set =
        |row: &[f64]| (0..).zip(row).filter_map(|(column, &mark)| (mark == 1.0).then_some(column)).collect();
    marks.chunks_exact(columns).map(set).collect()
}

/// Joins the labels that mean the same, and tells the user of those, and of any that only look alike.
fn join_spellings(labels: &[String], request: &Request) -> Unified {
    let unified = unify(labels, request.known_names());
    if unified.names.len() < labels.len() {
        let respelt = labels
            .iter()
            .zip(&unified.places)
            .filter(|&(label, &place)| *label != unified.names[place as usize]);
        let respelt = quote_some(respelt.map(|(label, _)| label));
        request.note(format!("the labels {respelt} were joined with other spellings of them"));
    }
    warn_of_lookalikes("the labels", &unified.names, request.observer);
    unified
}

/// What each row prefers, given the classes that each distinct text mentions.
fn preferences(words: &Words, cells: &[Vec<u32>], request: &Request) -> Result<Vec<Preference>> {
    words.try_map(|code, text| {
        if let [label] = cells[code][..] {
            return Ok(Preference::Label(label));
        }
        let pairs: Vec<_> = cells[code].as_chunks::<2>().0.iter().map(|pair| (pair[0], pair[1])).collect();
        if pairs.iter().any(|(winner, loser)| winner == loser) {
            let (row, text) = (request.data_row(words.first_row(code)), quote(text));
            refuse!(Data, "{row}: {text} prefers a class to itself; remove that pair");
        }
        Ok(Preference::Pairs(pairs))
    })
}

/// The classes that a label's text names, or `None` if it is malformed.
fn mentions(text: &str, task: Task) -> Option<Vec<&str>> {
    match task {
        Task::Multilabel => Some(listed_labels(text)),
        Task::Prefer if text.contains(['>', ';']) => winners_and_losers(text),
        _ => Some(vec![text]),
    }
}

/// Whether the distinct `texts` are lists of labels: nine in ten of the items listed are also a label on their own.
/// Lists of two numbers prove nothing, since `1,5` may be one and a half.
pub(super) fn are_sets(texts: &[String]) -> bool {
    let (lists, alone): (Vec<_>, Vec<_>) =
        texts.iter().map(|text| listed_labels(text)).partition(|items| items.len() > 1);
    let alone: HashSet<&str> = alone.into_iter().flatten().collect();
    let items = || lists.iter().flatten();
    let is_no_number =
        |items: &Vec<&str>| items.len() > 2 || items.iter().any(|item| item.parse::<f64>().is_err());
    lists.iter().any(is_no_number)
        && 10 * items().filter(|item| alone.contains(*item)).count() >= 9 * items().count()
}

/// The labels in `a;b`, `a,b`, `a|b` or `['a', 'b']`.
fn listed_labels(text: &str) -> Vec<&str> {
    match text.strip_prefix('[').and_then(|text| text.strip_suffix(']')) {
        Some(list) => items(list, &[',']).map(|item| item.trim_matches(['\'', '"'])).collect(),
        None if text.contains(';') => items(text, &[';']).collect(),
        None => items(text, &[',', '|']).collect(),
    }
}

/// Winner, loser, winner, loser and so on, from chains such as `a>b>c;d>b`.
fn winners_and_losers(text: &str) -> Option<Vec<&str>> {
    let mut names = Vec::new();
    for chain in items(text, &[';']) {
        let chain: Vec<&str> = chain.split('>').map(str::trim).collect();
        if chain.len() < 2 || chain.contains(&"") {
            return None;
        }
        names.extend(chain.windows(2).flatten());
    }
    (!names.is_empty()).then_some(names)
}

fn items<'a>(list: &'a str, separators: &'a [char]) -> impl Iterator<Item = &'a str> {
    list.split(separators).map(str::trim).filter(|item| !item.is_empty())
}
