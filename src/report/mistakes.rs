//! The rows that the model gets most wrong, or finds most unusual.

use std::collections::HashMap;

use super::Report;
use super::answers::Answer;
use super::html::{gallery, name, number, section as html_section, table};
use super::picture::{THUMBNAIL, data_uri, greyscale, paint};
use super::plot::extent;
use crate::{Decisions, ImageShape, Result, Schema, Task};

const PICTURES: usize = 20;
const ROWS: usize = 10;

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
    let describe = |&(row, figure): &(usize, f64)| {
        let actual = Answer::actual(&data.targets, inputs, row).map(|answer| answer.markup());
        // A picture's folders would not fit under it.
        let short =
            |whole: &String| name(shape.and(whole.rsplit(std::path::is_separator).next()).unwrap_or(whole));
        let label = data.row_names().map_or_else(|| format!("row {row}"), |names| short(&names[row]));
        (label, actual, Answer::predicted(report.predictions, inputs, row).markup(), number(figure))
    };
    let described = worst.iter().map(describe);
    let body = if let Some(shape) = shape {
        let captions = described.map(|(label, actual, predicted, figure)| {
            let taken = |actual| format!("<b>{actual}</b><br><span class=\"wrong\">→ {predicted}</span>");
            format!("{}<small>{label}</small>", actual.map_or_else(|| format!("{measure} {figure}"), taken))
        });
        gallery(thumbnails(report, &worst, shape)?.into_iter().zip(captions).collect())
    } else if inputs.task == Task::Outliers {
        table(&["row", measure], described.map(|(label, _, _, figure)| vec![label, figure]))
    } else {
        let cells = |(label, actual, predicted, figure): (_, Option<_>, _, _)| {
            vec![label, actual.unwrap_or_default(), predicted, figure]
        };
        table(&["row", "true", "predicted", measure], described.map(cells))
    };
    let counting = if data.row_names().is_none() { " Rows count from 0." } else { "" };
    Ok(Some(html_section(heading, &(note + counting), &body)))
}

/// The worst rows first, each with the figure that makes it so.
fn worst(report: &Report, count: usize) -> Vec<(usize, f64)> {
    let (inputs, predictions) = (report.model.inputs(), report.predictions);
    let classes = inputs.names.len();
    let places: HashMap<&String, usize> = inputs.names.iter().zip(0..).collect();
    // A mistake's badness, then the figure to show.
    let judge = |row: usize| {
        if let Decisions::Outliers(flags) = &predictions.decisions {
            let score = f64::from(predictions.scores[row]);
            return flags[row].then_some((-score, score));
        }
        let actual = Answer::actual(&report.data.targets, inputs, row)?;
        let probabilities = || Some(&predictions.probabilities.as_ref()?[row * classes..][..classes]);
        match (actual, Answer::predicted(predictions, inputs, row)) {
            (actual, predicted) if actual == predicted => None,
            (Answer::Word(_), _) if inputs.task == Task::Multilabel => {
                let sureness = probabilities()?.iter().map(|&p| f64::from(p.max(1.0 - p))).product();
                Some((sureness, sureness))
            }
            (Answer::Word(class), _) => {
                let given = probabilities()?;
                let probability = places.get(&class).map_or(0.0, |&place| f64::from(given[place]));
                Some((-probability, probability))
            }
            (Answer::Number(actual), predicted) => {
                predicted.number().map(|value| ((value - actual).abs(), value - actual))
            }
        }
    };
    let mut wrong: Vec<_> = report.counted_rows().filter_map(|row| Some((row, judge(row)?))).collect();
    wrong.sort_by(|(_, a), (_, b)| b.0.total_cmp(&a.0));
    wrong.into_iter().take(count).map(|(row, (_, figure))| (row, figure)).collect()
}

fn thumbnails(report: &Report, rows: &[(usize, f64)], shape: ImageShape) -> Result<Vec<String>> {
    let read = |&(row, _): &(usize, f64)| {
        let mut pixels = vec![0.0; shape.features()];
        report.data.features.read_row(row, &mut pixels);
        pixels
    };
    let pictures: Vec<_> = rows.iter().map(read).collect();
    // Arrays may hold pictures in any range.
    let range = extent(pictures.iter().flatten().copied().chain([0.0]));
    pictures.iter().map(|pixels| data_uri(&paint(pixels, shape, range, greyscale, THUMBNAIL))).collect()
}
