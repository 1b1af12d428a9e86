//! Charts for the tasks whose answer is a number: regression, ranking and outliers.

use super::Report;
use super::answers::target;
use super::axis::{Axis, extent};
use super::colour::{BLUE, GREY, RED};
use super::html::{self, panels};
use super::plot::Plot;
use crate::{Decisions, Targets, Task};

/// The most rows in a scatter plot.
const DOTS: usize = 1000;
/// The most regression outputs that are drawn.
const OUTPUTS: usize = 4;
/// About how many bars a histogram has.
const BINS: f64 = 40.0;

pub(super) fn section(report: &Report) -> Option<String> {
    let scores = &report.predictions.scores;
    match (report.model.inputs.task, &report.data.targets) {
        (Task::Regress, _) => regression(report),
        (Task::Rank, Targets::Relevance { relevance, .. }) => {
            let rows = report.sample(DOTS);
            let points: Vec<_> = rows.iter().map(|&row| (relevance[row], f64::from(scores[row]))).collect();
            let note = format!(
                "More relevant rows should score higher within their group.{}",
                report.sampling_note(rows.len())
            );
            Some(html::section(
                "Score against relevance",
                &note,
                &panels([scatter("relevance", "score", &points, None)]),
            ))
        }
        (Task::Rank, Targets::Pairs(pairs)) => {
            let leads = pairs
                .iter()
                .map(|&(winner, loser)| f64::from(scores[winner as usize] - scores[loser as usize]));
            let chart = histogram("winner's score less loser's", "pairs", &leads.collect::<Vec<_>>());
            Some(html::section(
                "Winners' leads",
                "The pairs in red are in the wrong order.",
                &panels([chart]),
            ))
        }
        (Task::Outliers, _) => {
            let scores: Vec<_> = report.counted_rows().map(|row| f64::from(scores[row])).collect();
            Some(html::section(
                "Scores",
                "The rows below zero, in red, are flagged.",
                &panels([histogram("score", "rows", &scores)]),
            ))
        }
        _ => None,
    }
}

fn regression(report: &Report) -> Option<String> {
    let (inputs, rows, mut charts) = (report.model.inputs(), report.sample(DOTS), Vec::new());
    let Decisions::Values(predicted) = &report.predictions.decisions else { return None };
    let outputs = inputs.names.len();
    for (output, name) in inputs.names.iter().enumerate().take(OUTPUTS) {
        let point = |&row: &usize| {
            Some((predicted[row * outputs + output], target(&report.data.targets, inputs, row, output)?))
        };
        let points: Vec<_> = rows.iter().filter_map(point).collect();
        let residuals: Vec<_> =
            points.iter().map(|&(predicted, actual)| (predicted, actual - predicted)).collect();
        let across = format!("predicted {name}");
        charts.push(scatter(&across, &format!("true {name}"), &points, Some(1.0)));
        charts.push(scatter(&across, "true less predicted", &residuals, Some(0.0)));
    }
    let mut note =
        format!("A perfect model puts every row on the grey line.{}", report.sampling_note(rows.len()));
    if outputs > OUTPUTS {
        note += &format!(" These are the first {OUTPUTS} of {outputs} outputs.");
    }
    Some(html::section("Predicted against true", &note, &panels(charts)))
}

/// With a `slope`, a line through the origin lies behind the points.
fn scatter(across: &str, up: &str, points: &[(f64, f64)], slope: Option<f64>) -> String {
    let (low, high) = extent(points.iter().map(|point| point.0));
    let guide = slope.map_or(Vec::new(), |slope| vec![(low, slope * low), (high, slope * high)]);
    let heights = points.iter().chain(&guide).map(|point| point.1);
    let mut plot = Plot::new(Axis::linear(across, [low, high]), Axis::linear(up, heights));
    plot.line(&guide, GREY);
    plot.dots(points, 2.4, BLUE);
    plot.svg()
}

/// Zero is the edge of a bar, and those below it are red.
fn histogram(across: &str, up: &str, values: &[f64]) -> String {
    let (low, high) = extent(values.iter().copied().chain([0.0]));
    let width = if high > low { (high - low) / BINS } else { 1.0 };
    let mut counts = std::collections::BTreeMap::new();
    for value in values.iter().filter(|value| value.is_finite()) {
        *counts.entry((value / width).floor() as i32).or_insert(0.0) += 1.0;
    }
    let edges = |bin: i32| [bin, bin + 1].map(|edge| f64::from(edge) * width);
    let x = Axis::linear(across, counts.keys().copied().flat_map(edges));
    let mut plot = Plot::new(x, Axis::counts(up, counts.values().copied().chain([0.0])));
    for (bin, count) in counts {
        let [from, to] = edges(bin);
        plot.bar(from, to, count, if bin < 0 { RED } else { BLUE });
    }
    plot.svg()
}
