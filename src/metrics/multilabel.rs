//! A set of labels for each row.

use serde::Serialize;

use super::curve::Curve;
use super::per_class::{self, PerClass};
use super::share::{Rows, Share, Weights, mean, ratio, surprise};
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

/// The sums behind [`Multilabel`].
#[derive(Default)]
pub(super) struct Tally {
    accuracy: Share,
    row_f1: Share,
    errors: Share,
    log_loss: Share,
    /// Every row's answer to every label.
    pooled: Curve,
    per_class: per_class::Tally,
}

impl Tally {
    pub fn add(
        &mut self,
        sets: &[Vec<u32>],
        decided: &[Vec<u32>],
        predictions: &Predictions,
        weights: Weights,
    ) {
        let known = predictions.outputs;
        for (at, row) in tidy_rows(sets, decided).iter().enumerate() {
            let (weight, own) = (weights.at(at), at * known..(at + 1) * known);
            let strength = |label: usize| predictions.scores[own.clone()].get(label).copied();
            self.per_class.add(&row.truth, &row.decided, strength, weight);
            for score in row.truth.iter().filter_map(|&label| strength(label as usize)) {
                self.pooled.add_positive(score, weight);
            }
            self.accuracy += Share::of((row.truth == row.decided).into(), weight);
            self.row_f1 += Share::of(row.f1(), weight);
            self.errors += Share::of(row.errors(), weight);
            if let Some(all) = &predictions.probabilities {
                let given = |(&p, label)| if row.has(label) { p } else { 1.0 - p };
                let loss: f64 = all[own].iter().zip(0..).map(given).map(surprise).sum();
                self.log_loss += Share::of(loss / known as f64, weight);
            }
        }
    }

    pub fn add_again(&mut self, sets: &[Vec<u32>], predictions: &Predictions, weights: Weights) {
        let known = predictions.outputs;
        let negative = |row: usize, label: usize| {
            (label < known && !sets[row].contains(&(label as u32)))
                .then(|| predictions.scores[row * known + label])
        };
        self.per_class.add_again(sets.len(), negative, weights);
        let cells = (0..sets.len()).flat_map(|row| (0..known).map(move |label| (row, label)));
        self.pooled
            .add_negatives(cells.filter_map(|(row, label)| Some((negative(row, label)?, weights.at(row)))));
    }

    pub fn finish(self, names: &[String], Rows { count, weighted }: Rows) -> Multilabel {
        let per_class = self.per_class.finish(names);
        Multilabel {
            rows: count,
            weighted,
            accuracy: self.accuracy.value().unwrap_or_default(),
            row_f1: self.row_f1.value().unwrap_or_default(),
            hamming_loss: self.errors.value().unwrap_or_default() / names.len() as f64,
            log_loss: self.log_loss.value(),
            average_precision: mean(per_class.classes.iter().map(|label| label.average_precision)),
            micro_average_precision: self.pooled.average_precision(),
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
