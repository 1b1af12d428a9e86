//! From the columns that are not features to a data set's targets, weights, groups, times and row names.

use super::cell::{Notation, is_missing};
use super::contents::Store;
use super::roles::Roles;
use crate::error::refuse;
use crate::io::labels;
use crate::io::quote::quote;
use crate::io::request::Request;
use crate::io::spelling::{fold, is_code};
use crate::io::words::Words;
use crate::{Dataset, Matrix, Result, Targets, Task};

/// Joins the features with `stores`, the cells of [`Roles::fields`].
pub(super) fn dataset(
    features: Matrix,
    roles: &Roles,
    mut stores: Vec<Store>,
    request: &Request,
) -> Result<Dataset> {
    let time = roles.time.as_ref().and_then(|_| stores.pop());
    let [id, weight, group] =
        [&roles.id, &roles.weight, &roles.group].map(|name| name.as_ref().and_then(|_| stores.pop()));
    let targets = targets(features.rows(), &roles.labels, &stores, request)?;
    let mut data = Dataset::unchecked(features, targets);
    if let Some(Store::Words(words)) = group {
        let groups = words.groups();
        labels::rank_within(&mut data.targets, &groups);
        data = data.with_groups(groups)?;
    }
    if let Some(Store::Numbers(times)) = time {
        data = data.with_times(times)?;
    }
    if let Some(Store::Numbers(weights)) = weight {
        data = data.with_weights(weights.iter().map(|&weight| weight as f32).collect())?;
    }
    match id {
        Some(Store::Words(words)) => data.with_row_names(words.spread(&words.names)),
        _ => Ok(data),
    }
}

/// Spells classes such as `1,5` with a point, so that they sort and match as the numbers they are.
pub(super) fn read_decimal_commas(classes: &mut Words) {
    let respell = |name: &String| {
        let number = Notation::Comma.number(name)?;
        let pointed = name.replace(',', ".");
        Some(if name.contains(',') && !is_code(&pointed) { number.to_string() } else { pointed })
    };
    if let Some(names) = classes.names.iter().map(respell).collect::<Option<Vec<_>>>() {
        *classes = Words::coded(&names, std::mem::take(&mut classes.codes));
    }
}

/// The targets in the label columns called `names`: one column of text, or any number of numbers.
fn targets(rows: usize, names: &[String], stores: &[Store], request: &Request) -> Result<Targets> {
    let Some(task) = request.labelled_task() else { return Ok(Targets::Unlabelled) };
    let mut columns = Vec::new();
    for store in stores {
        match store {
            Store::Words(words) => {
                refuse_missing_labels(words, &names[0], request)?;
                return labels::from_words(words, task, request);
            }
            Store::Numbers(cells) => columns.push(cells),
            Store::Blocks(_) => unreachable!("only features are kept in blocks"),
        }
    }
    let values: Vec<f64> = (0..rows).flat_map(|row| columns.iter().map(move |cells| cells[row])).collect();
    match (task, request.known_names()) {
        (Task::Rank, _) => Ok(labels::one_group(values)),
        (Task::Multilabel, _) => label_sets(names, &values, request),
        (_, []) => Ok(Targets::Values { names: names.to_vec(), values }),
        (_, known) => Ok(Targets::Values { names: known.to_vec(), values }),
    }
}

/// Sets from a column of marks for each label. Labels that the model knows keep its spelling.
fn label_sets(names: &[String], marks: &[f64], request: &Request) -> Result<Targets> {
    let known = request.known_names();
    if let Some(at) = marks.iter().position(|mark| ![0.0, 1.0, -1.0].contains(mark)) {
        let (row, name) = (request.data_row(at / names.len()), quote(&names[at % names.len()]));
        refuse!(Data, "{row}: column {name}: the label is {}, but must be 0 or 1", marks[at]);
    }
    let spelling = |name: &String| {
        let exact = known.iter().find(|&other| other == name);
        exact.or_else(|| known.iter().find(|other| fold(other) == fold(name))).unwrap_or(name).clone()
    };
    let sets = labels::marked_sets(marks, names.len());
    Ok(Targets::LabelSets { names: names.iter().map(spelling).collect(), sets }.sorted())
}

/// Among labels that are numbers, `NA` is a gap rather than a class.
fn refuse_missing_labels(words: &Words, column: &str, request: &Request) -> Result<()> {
    let gap = words.names.iter().position(|name| !name.is_empty() && is_missing(name));
    let mut filled = words.names.iter().filter(|name| !is_missing(name)).peekable();
    let are_numbers = filled.peek().is_some() && filled.all(|name| name.parse::<f64>().is_ok());
    if let Some(code) = gap.filter(|_| are_numbers) {
        let (row, column, label) =
            (request.data_row(words.first_row(code)), quote(column), quote(&words.names[code]));
        refuse!(Data, "{row}: column {column}: the label is {label}; fill it in or drop the row");
    }
    Ok(())
}
