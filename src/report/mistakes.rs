//! The rows that the model gets most wrong, or finds most unusual.

use std::collections::HashMap;

use super::Report;
use super::answers::Answer;
use super::axis::extent;
use super::colour::greyscale;
use super::html::{self, gallery, name, number, table};
use super::picture::{THUMBNAIL, data_uri, paint};
use crate::{Decisions, ImageShape, Result, Schema, Task};

/// The most rows that are shown as pictures, and in a table.
const PICTURES: usize = 20;
const ROWS: usize = 10;

/// A row that the model gets wrong.
struct Wrong {
    row: usize,
    /// Higher is worse.
    badness: f64,
    /// What is shown for it: a probability, an error or a score.
    figure: f64,
}

/// The same as markup.
struct Described {
    label: String,
    actual: Option<String>,
    predicted: String,
    figure: String,
}

pub(super) fn section(report: &Report) -> Result<Option<String>> {
    let (inputs, data) = (report.model.inputs(), report.data);
    let (heading, note, measure) = match inputs.task {
        Task::Classify | Task::Prefer => (
            "Worst mistakes",
            "The wrong answers that gave the true class the least probability.".to_owned(),
            "p(true)",
        ),
        Task::Multilabel => {
            ("Worst mistakes", "The wrong label sets that were given most surely.".to_owned(), "p(answer)")
        }
        Task::Regress => {
            ("Worst mistakes", format!("The largest errors in {}.", name(&inputs.names[0])), "error")
        }
        Task::Outliers => {
            ("Most unusual rows", "The flagged rows with the lowest scores.".to_owned(), "score")
        }
        Task::Rank => return Ok(None),
    };
    let shape = if let Schema::Image(shape) = inputs.schema { Some(shape) } else { None };
    let worst = worst(report, if shape.is_some() { PICTURES } else { ROWS });
    if worst.is_empty() {
        return Ok(None);
    }
    let describe = |&Wrong { row, figure, .. }: &Wrong| {
        // A picture's folders would not fit under it.
        let short =
            |whole: &String| name(shape.and(whole.rsplit(std::path::is_separator).next()).unwrap_or(whole));
        Described {
            label: data.row_names().map_or_else(|| format!("row {row}"), |names| short(&names[row])),
            actual: Answer::actual(&data.targets, inputs, row).map(|answer| answer.markup()),
            predicted: Answer::predicted(report.predictions, inputs, row).markup(),
            figure: number(figure),
        }
    };
    let described = worst.iter().map(describe);
    let body = if let Some(shape) = shape {
        let captions = described.map(|Described { label, actual, predicted, figure }| {
            let taken = |actual| format!("<b>{actual}</b><br><span class=\"wrong\">→ {predicted}</span>");
            format!("{}<small>{label}</small>", actual.map_or_else(|| format!("{measure} {figure}"), taken))
        });
        gallery(thumbnails(report, &worst, shape)?.into_iter().zip(captions).collect())
    } else if inputs.task == Task::Outliers {
        table(&["row", measure], described.map(|row| vec![row.label, row.figure]))
    } else {
        let cells =
            |row: Described| vec![row.label, row.actual.unwrap_or_default(), row.predicted, row.figure];
        table(&["row", "true", "predicted", measure], described.map(cells))
    };
    let counting = if describe(&worst[0]).label.starts_with("row ") { " Rows count from 0." } else { "" };
    Ok(Some(html::section(heading, &(note + counting), &body)))
}

/// The worst rows first.
fn worst(report: &Report, count: usize) -> Vec<Wrong> {
    let (inputs, predictions) = (report.model.inputs(), report.predictions);
    let classes = inputs.names.len();
    let places: HashMap<&String, usize> = inputs.names.iter().zip(0..).collect();
    let judge = |row: usize| {
        if let Decisions::Outliers(flags) = &predictions.decisions {
            let score = f64::from(predictions.scores[row]);
            return flags[row].then_some(Wrong { row, badness: -score, figure: score });
        }
        let actual = Answer::actual(&report.data.targets, inputs, row)?;
        let probabilities = || Some(&predictions.probabilities.as_ref()?[row * classes..][..classes]);
        match (actual, Answer::predicted(predictions, inputs, row)) {
            (actual, predicted) if actual == predicted => None,
            (Answer::Word(_), _) if inputs.task == Task::Multilabel => {
                let sureness = probabilities()?.iter().map(|&p| f64::from(p.max(1.0 - p))).product();
                Some(Wrong { row, badness: sureness, figure: sureness })
            }
            (Answer::Word(class), _) => {
                let given = probabilities()?;
                let probability = places.get(&class).map_or(0.0, |&place| f64::from(given[place]));
                Some(Wrong { row, badness: -probability, figure: probability })
            }
            (Answer::Number(actual), predicted) => {
                let error = predicted.number()? - actual;
                Some(Wrong { row, badness: error.abs(), figure: error })
            }
        }
    };
    let mut wrong: Vec<Wrong> = report.counted_rows().filter_map(judge).collect();
    wrong.sort_by(|a, b| b.badness.total_cmp(&a.badness));
    wrong.truncate(count);
    wrong
}

fn thumbnails(report: &Report, rows: &[Wrong], shape: ImageShape) -> Result<Vec<String>> {
    let read = |&Wrong { row, .. }: &Wrong| {
        let mut pixels = vec![0.0; shape.features()];
        report.data.features.read_row(row, &mut pixels);
        pixels
    };
    let pictures: Vec<_> = rows.iter().map(read).collect();
    // Arrays may hold pictures in any range.
    let range = extent(pictures.iter().flatten().copied().chain([0.0]));
    pictures.iter().map(|pixels| data_uri(&paint(pixels, shape, range, greyscale, THUMBNAIL))).collect()
}
