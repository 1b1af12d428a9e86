//! What the probabilities are worth: the ROC, precision-recall and calibration curves.

use super::Report;
use super::axis::Axis;
use super::colour::{BLUE, GREY};
use super::html::{self, name, panels};
use super::plot::Plot;
use crate::data::predictions::argmax;
use crate::metrics::Metrics;
use crate::{Targets, Task};

/// The most probabilities that are read, and the most points on a curve.
const CELLS: usize = 1 << 20;
const POINTS: usize = 400;
/// The most points of the calibration curve, and the fewest rows behind one.
const BINS: usize = 10;
const FEWEST_ROWS: usize = 20;

/// A probability, whether it came true, and its row's weight.
type Forecast = (f64, bool, f64);

pub(super) fn section(report: &Report) -> Option<String> {
    let (inputs, data) = (report.model.inputs(), report.data);
    let probabilities = report.predictions.probabilities.as_ref().filter(|_| inputs.task != Task::Prefer)?;
    let (classes, targets) = (inputs.names.len(), data.targets.clone().renumbered(&inputs.names));
    let is_binary = classes == 2 && inputs.task == Task::Classify;
    let (rows, mut all, mut likeliest) = (report.sample((CELLS / classes).max(1)), Vec::new(), Vec::new());
    // Of two classes it is the rarer that is looked for.
    let sought = match report.metrics {
        Metrics::Classify(figures) if is_binary => {
            let own = &figures.per_class.classes;
            let rarer = usize::from(own[1].support <= own[0].support);
            rarer..rarer + 1
        }
        _ => 0..classes,
    };
    for &row in &rows {
        let truth = match &targets {
            Targets::Classes { labels, .. } => &labels[row..=row],
            Targets::LabelSets { sets, .. } => &sets[row],
            _ => return None,
        };
        let own = &probabilities[row * classes..][..classes];
        let forecast =
            |class: usize| (f64::from(own[class]), truth.contains(&(class as u32)), data.weight(row));
        all.extend(sought.clone().map(forecast));
        likeliest.push(forecast(argmax(own)));
    }
    let is_multiclass = inputs.task == Task::Classify && !is_binary;
    [&mut all, &mut likeliest]
        .into_iter()
        .for_each(|forecasts| forecasts.sort_by(|a, b| b.0.total_cmp(&a.0)));
    let [roc, precision] = ranking_charts(&all)?;
    let charts = [roc, precision, calibration_chart(if is_multiclass { &likeliest } else { &all })];

    let subject = match () {
        () if is_binary => format!("Finding <b>{}</b>", name(&inputs.names[sought.start])),
        () if is_multiclass => "Finding each class among the rest, with all classes pooled,".to_owned(),
        () => "Finding each label, with all labels pooled,".to_owned(),
    };
    let calibrated =
        if is_multiclass { "the likeliest class's probability comes" } else { "the probabilities come" };
    let note = format!(
        "{subject} at every threshold; guessing gives the grey lines. In the last chart, {calibrated} true as often \
         as stated if the points lie on the grey line.{}",
        report.sampling_note(rows.len())
    );
    Some(html::section(
        "ROC, precision-recall and calibration",
        &note,
        &panels(charts).replacen("panels", "panels narrow", 1),
    ))
}

fn chart(
    heading: &str,
    titles: [&str; 2],
    guide: [(f64, f64); 2],
    points: &[(f64, f64)],
    has_dots: bool,
) -> String {
    let [x, y] = titles.map(|title| Axis::linear(title, [0.0, 1.0]));
    let mut plot = Plot::new(x, y).square();
    plot.line(&guide, GREY);
    plot.line(points, BLUE);
    plot.dots(if has_dots { points } else { &[] }, 3.5, BLUE);
    format!("<h3>{heading}</h3>{}", plot.svg())
}

/// From forecasts in falling order. There are none unless some came true and some did not.
fn ranking_charts(forecasts: &[Forecast]) -> Option<[String; 2]> {
    // The weight of the false and of the true forecasts at or above each threshold.
    let (mut above, mut counts) = ([0.0; 2], Vec::new());
    for ties in forecasts.chunk_by(|a, b| a.0 == b.0) {
        ties.iter().for_each(|&(_, came_true, weight)| above[usize::from(came_true)] += weight);
        counts.push(above);
    }
    let [negative, positive] = Some(above).filter(|totals| totals.iter().all(|&total| total > 0.0))?;
    // A point is kept whenever the curve has moved on by a step.
    counts.dedup_by_key(|[wrong, right]| {
        (POINTS as f64 / 2.0 * (*wrong / negative + *right / positive)) as usize
    });
    let roc = [(0.0, 0.0)]
        .into_iter()
        .chain(counts.iter().map(|[wrong, right]| (wrong / negative, right / positive)));
    let precision: Vec<_> =
        counts.iter().map(|[wrong, right]| (right / positive, right / (wrong + right))).collect();
    let share = positive / (positive + negative);
    Some([
        chart(
            "ROC",
            ["false positive rate", "true positive rate"],
            [(0.0, 0.0), (1.0, 1.0)],
            &roc.collect::<Vec<_>>(),
            false,
        ),
        chart("Precision-recall", ["recall", "precision"], [(0.0, share), (1.0, share)], &precision, false),
    ])
}

/// From forecasts in falling order. Bins are of equal width, but one with too few rows joins the next.
fn calibration_chart(forecasts: &[Forecast]) -> String {
    let bin = |forecast: &Forecast| ((forecast.0 * BINS as f64) as usize).min(BINS - 1);
    let (mut points, mut start, mut end) = (Vec::new(), 0, 0);
    for members in forecasts.chunk_by(|a, b| bin(a) == bin(b)) {
        end += members.len();
        if end - start >= FEWEST_ROWS || (end == forecasts.len() && points.is_empty()) {
            let sum = |of: fn(&Forecast) -> f64| {
                forecasts[start..end].iter().map(|row| row.2 * of(row)).sum::<f64>()
            };
            points.push((sum(|row| row.0) / sum(|_| 1.0), sum(|row| row.1.into()) / sum(|_| 1.0)));
            start = end;
        }
    }
    chart(
        "Calibration",
        ["stated probability", "share that came true"],
        [(0.0, 0.0), (1.0, 1.0)],
        &points,
        true,
    )
}
