//! A set of labels for each row.

use serde::Serialize;

use super::PerClass;
use super::share::{Share, Weights, ratio, surprise};
use crate::Predictions;

/// The figures of a multi-label model.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Multilabel {
    /// The number of rows.
    pub rows: usize,
    /// The share of rows given exactly their set.
    pub accuracy: f64,
    /// The mean of the rows' F1. An empty set, rightly predicted, scores 1.
    pub row_f1: f64,
    /// The share of yes/no decisions that are wrong.
    pub hamming_loss: f64,
    /// The mean over rows and the model's labels of `−ln p` for the true answer.
    pub log_loss: Option<f64>,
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
            let losses = all.chunks(known).zip(&rows).map(|(probabilities, [truth, _])| {
                let given = |(&p, label)| if truth.binary_search(&label).is_ok() { p } else { 1.0 - p };
                probabilities.iter().zip(0..).map(given).map(surprise).sum::<f64>() / known as f64
            });
            weights.share(losses).value()
        });
        let average =
            |figure: &dyn Fn(&Row) -> f64| weights.share(rows.iter().map(figure)).value().unwrap_or_default();
        Self {
            rows: rows.len(),
            accuracy: average(&|[truth, decided]| f64::from(truth == decided)),
            row_f1: average(&f1),
            hamming_loss: average(&|row| (size(row) - 2.0 * overlap(row)) / names.len() as f64),
            log_loss,
            per_class: PerClass::new(
                names,
                rows.iter().map(|[a, b]| (&a[..], &b[..])),
                known,
                strength,
                weights,
            ),
        }
    }
}

pub(super) fn row_f1(sets: &[Vec<u32>], decided: &[Vec<u32>], weights: Weights) -> Share {
    weights.share(tidy_rows(sets, decided).iter().map(f1))
}

/// The true and the predicted labels, rising and without repeats.
type Row = [Vec<u32>; 2];

fn tidy_rows(sets: &[Vec<u32>], decided: &[Vec<u32>]) -> Vec<Row> {
    let tidy = |set: &Vec<u32>| {
        let mut set = set.clone();
        set.sort_unstable();
        set.dedup();
        set
    };
    sets.iter().zip(decided).map(|(truth, decided)| [truth, decided].map(tidy)).collect()
}

fn size([truth, decided]: &Row) -> f64 {
    (truth.len() + decided.len()) as f64
}

fn overlap([truth, decided]: &Row) -> f64 {
    decided.iter().filter(|label| truth.binary_search(label).is_ok()).count() as f64
}

fn f1(row: &Row) -> f64 {
    ratio(2.0 * overlap(row), size(row)).unwrap_or(1.0)
}
