//! A set of labels for each row.

use serde::Serialize;

use super::PerClass;
use super::curve::Curve;
use super::share::{Share, Weights, mean, ratio, surprise};
use crate::Predictions;

/// The figures of a multi-label model.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Multilabel {
    /// The number of rows.
    pub rows: usize,
    /// Whether the rows have weights, by which the figures are then weighted.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub weighted: bool,
    /// The share of rows given exactly their set.
    pub accuracy: f64,
    /// The mean of the rows' F1. An empty set, rightly predicted, scores 1.
    pub row_f1: f64,
    /// The share of yes/no decisions that are wrong.
    pub hamming_loss: f64,
    /// The mean over rows and the model's labels of `−ln p` for the true answer.
    pub log_loss: Option<f64>,
    /// The mean of the labels' average precision: the macro average.
    pub average_precision: Option<f64>,
    /// The average precision of all rows' and labels' scores taken together.
    pub micro_average_precision: Option<f64>,
    /// Each label on its own.
    #[serde(flatten)]
    pub per_class: PerClass,
}

impl Multilabel {
    pub(super) fn new(
        names: &[String],
        sets: &[Vec<u32>],
        decided: &[Vec<u32>],
        predictions: &Predictions,
        weights: Weights,
    ) -> Self {
        let known = predictions.outputs;
        let rows = tidy_rows(sets, decided);
        let strength = |row: usize, label: usize| f64::from(predictions.scores[row * known + label]);
        let log_loss = predictions.probabilities.as_ref().and_then(|all| {
            let losses = all.chunks(known).zip(&rows).map(|(probabilities, row)| {
                let given = |(&p, label)| if row.has(label) { p } else { 1.0 - p };
                probabilities.iter().zip(0..).map(given).map(surprise).sum::<f64>() / known as f64
            });
            weights.share(losses).value()
        });
        let answers = rows.iter().map(|row| (&row.truth[..], &row.decided[..]));
        let per_class = PerClass::new(names, answers, known, strength, weights);
        let cells = || (0..rows.len()).flat_map(|row| (0..known).map(move |label| (row, label)));
        let is_positive = |&(row, label): &(usize, usize)| rows[row].has(label as u32);
        let scored = |(row, label)| (strength(row, label), weights.at(row));
        let mut pooled = Curve::new(cells().filter(is_positive).map(scored).collect());
        for (score, weight) in cells().filter(|cell| !is_positive(cell)).map(scored) {
            pooled.add_negative(score, weight);
        }
        Self {
            rows: rows.len(),
            weighted: weights.are_given(),
            accuracy: weights.mean(rows.iter().map(|row| row.truth == row.decided)),
            row_f1: weights.mean(rows.iter().map(Row::f1)),
            hamming_loss: weights.mean(rows.iter().map(|row| row.errors() / names.len() as f64)),
            log_loss,
            average_precision: mean(per_class.classes.iter().map(|label| label.average_precision)),
            micro_average_precision: pooled.average_precision(),
            per_class,
        }
    }
}

pub(super) fn row_f1(sets: &[Vec<u32>], decided: &[Vec<u32>], weights: Weights) -> Share {
    weights.share(tidy_rows(sets, decided).iter().map(Row::f1))
}

/// The true and the predicted labels, rising and without repeats.
struct Row {
    truth: Vec<u32>,
    decided: Vec<u32>,
}

impl Row {
    fn has(&self, label: u32) -> bool {
        self.truth.binary_search(&label).is_ok()
    }

    /// The labels in the two sets, counting those in both twice.
    fn size(&self) -> f64 {
        (self.truth.len() + self.decided.len()) as f64
    }

    fn overlap(&self) -> f64 {
        self.decided.iter().filter(|&&label| self.has(label)).count() as f64
    }

    /// The labels in one set but not the other.
    fn errors(&self) -> f64 {
        self.size() - 2.0 * self.overlap()
    }

    fn f1(&self) -> f64 {
        ratio(2.0 * self.overlap(), self.size()).unwrap_or(1.0)
    }
}

fn tidy_rows(sets: &[Vec<u32>], decided: &[Vec<u32>]) -> Vec<Row> {
    let tidy = |set: &Vec<u32>| {
        let mut set = set.clone();
        set.sort_unstable();
        set.dedup();
        set
    };
    sets.iter()
        .zip(decided)
        .map(|(truth, decided)| Row { truth: tidy(truth), decided: tidy(decided) })
        .collect()
}
