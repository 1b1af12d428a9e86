//! From an array of labels to the targets of a task.

use std::collections::HashMap;

use super::archive::{Archive, about};
use super::array::Array;
use crate::error::refuse;
use crate::io::labels::{from_codes, marked_sets, one_group};
use crate::io::request::Request;
use crate::message::setting;
use crate::{Result, Targets, Task};
use foldhash::fast::FixedState;

/// The targets of `rows` rows. Ranked rows are all in one group.
pub(super) fn read(archive: &Archive, rows: usize, task: Task, request: &Request) -> Result<Targets> {
    let labels = archive.require("labels")?;
    if labels.rows != rows {
        refuse!(Data, "there are {rows} rows of features but {} labels; save one for each row", labels.rows);
    }
    let classes: Vec<String> = archive.metadata(super::CLASSES_KEY).unwrap_or_default();
    interpret(&labels, &classes, task, request).map_err(about("labels"))
}

fn interpret(labels: &Array, classes: &[String], task: Task, request: &Request) -> Result<Targets> {
    let (shape, outputs) = (&labels.shape, labels.columns);
    if shape.len() > 2 || (outputs > 1 && task == Task::Rank) {
        refuse!(Data, "its shape is {shape:?}; save one label for each row");
    }
    let numbered = || match classes.len() == outputs {
        true => classes.to_vec(),
        false => (0..outputs).map(|output| output.to_string()).collect(),
    };
    let targets = match task {
        Task::Regress if outputs > 1 => Targets::Values { names: numbered(), values: labels.numbers()? },
        Task::Regress if !labels.layout.is_text() => Targets::values(labels.numbers()?),
        Task::Rank if !labels.layout.is_text() => one_group(labels.numbers()?),
        Task::Multilabel if shape.len() == 2 => {
            Targets::LabelSets { names: numbered(), sets: marked(labels)? }
        }
        _ if outputs > 1 => {
            let sets = marked(labels)?;
            if let Some(row) = sets.iter().position(|set| set.len() != 1) {
                let fault =
                    format!("row {row} (counting from 0) marks {} classes, not one; use ", sets[row].len());
                refuse!(Data, [fault, setting("task", Task::Multilabel)]);
            }
            from_codes(&numbered(), sets.concat(), request)?
        }
        _ => {
            let (names, codes) = named(labels)?;
            let class = |number: &String| classes.get(number.parse::<usize>().ok()?).cloned();
            from_codes(&names.iter().map(class).collect::<Option<_>>().unwrap_or(names), codes, request)?
        }
    };
    targets.check(labels.rows)?;
    Ok(targets)
}

/// The distinct values of a one-column array, and each row's place among them.
pub(super) fn named(array: &Array) -> Result<(Vec<String>, Vec<u32>)> {
    let (mut names, mut places, mut rows) =
        (Vec::new(), HashMap::with_hasher(FixedState::default()), Vec::with_capacity(array.rows));
    for (row, item) in array.items().enumerate() {
        let place = *places.entry(item).or_insert(names.len());
        if place == names.len() {
            let Some(name) = array.layout.name(item) else {
                refuse!(
                    Data,
                    "row {row} (counting from 0) is blank, NaN, infinite or garbled; fix or drop it"
                )
            };
            names.push(name);
        }
        rows.push(place as u32);
    }
    Ok((names, rows))
}

/// The columns that hold 1 in each row of a 0/1 array.
fn marked(labels: &Array) -> Result<Vec<Vec<u32>>> {
    let marks = labels.numbers()?;
    if let Some(at) = marks.iter().position(|&mark| mark != 0.0 && mark != 1.0) {
        let fault = format!(
            "row {}, column {} (counting from 0) is {}, but a label's column holds 0 or 1; to predict \
             numbers use ",
            at / labels.columns,
            at % labels.columns,
            marks[at]
        );
        refuse!(Data, [fault, setting("task", Task::Regress)]);
    }
    Ok(marked_sets(&marks, labels.columns))
}
