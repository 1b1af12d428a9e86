//! One class for each row.

use std::collections::BTreeMap;

use serde::Serialize;

use super::PerClass;
use super::calibration::Calibration;
use super::share::{Share, Weights, mean, surprise};
use crate::Predictions;

/// The most classes that get a full confusion matrix, whose size is their square.
const CONFUSION_CLASSES: usize = 1000;
/// How many of the commonest mistakes are listed.
const MISTAKES: usize = 10;

/// The figures of a classifier.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Classification {
    /// The number of rows.
    pub rows: usize,
    /// Whether the rows have weights, by which the figures are then weighted.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub weighted: bool,
    /// The share of rows given their class.
    pub accuracy: f64,
    /// The mean of the classes' recall.
    pub balanced_accuracy: f64,
    /// The share of rows whose class is among the two likeliest, if there are more than two. Tied
    /// classes share the places left.
    pub top_2_accuracy: Option<f64>,
    /// The same for three.
    pub top_3_accuracy: Option<f64>,
    /// The same for five.
    pub top_5_accuracy: Option<f64>,
    /// The mean of `−ln p` for the true class, with `p` at least 1e-15.
    pub log_loss: Option<f64>,
    /// With two classes, the average precision of the second.
    pub average_precision: Option<f64>,
    /// The expected calibration error over 15 bins of equal width: of the second class's probability if there
    /// are two, and otherwise of the predicted class's.
    pub calibration_error: Option<f64>,
    /// The mean probability of the predicted class. In a calibrated model it is near the accuracy.
    pub mean_confidence: Option<f64>,
    /// Each class against the rest.
    #[serde(flatten)]
    pub per_class: PerClass,
    /// The ten commonest mistakes.
    pub mistakes: Vec<Mistake>,
    /// The weight of rows by true class, then predicted class, for at most 1,000 classes.
    pub confusion: Option<Vec<Vec<f64>>>,
}

/// One class taken for another.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Mistake {
    /// The true class.
    pub actual: String,
    /// The model's answer.
    pub predicted: String,
    /// The weight of such rows.
    pub rows: f64,
}

impl Classification {
    /// The model knows the first `known` of the `names`.
    pub(super) fn new(
        names: &[String],
        known: usize,
        labels: &[u32],
        decided: &[u32],
        predictions: &Predictions,
        weights: Weights,
    ) -> Self {
        let strengths = Strengths::of(predictions, known);
        let scored = if matches!(strengths, Strengths::Unknown) { 0 } else { known };
        let strength = |row: usize, class: usize| strengths.at(row, class);
        let per_class =
            PerClass::new(names, labels.chunks(1).zip(decided.chunks(1)), scored, strength, weights);

        let top = |places: usize| {
            let rows = class_table(predictions, known)
                .filter(|_| places < known)?
                .chunks(known)
                .zip(labels.iter().zip(decided));
            let credits =
                rows.map(|(row, (&label, &first))| top_credit(row, label as usize, first as usize, places));
            weights.share(credits).value()
        };
        let log_loss = predictions.probabilities.as_ref().and_then(|all| {
            let given = all.chunks(known).zip(labels).map(|(row, &label)| row.get(label as usize));
            weights.share(given.map(|probability| surprise(*probability.unwrap_or(&0.0)))).value()
        });
        let probabilities = || predictions.probabilities.iter().flat_map(|all| all.chunks(known));
        let mut calibration = Calibration::default();
        for (row, probabilities) in probabilities().enumerate() {
            let class = if known == 2 { 1 } else { decided[row] };
            calibration.add(probabilities[class as usize], labels[row] == class, weights.at(row));
        }
        let confidence = weights.share(probabilities().zip(decided).map(|(row, &first)| row[first as usize]));
        let mut cells = Cells::new();
        for (row, (&label, &first)) in labels.iter().zip(decided).enumerate() {
            *cells.entry((label as usize, first as usize)).or_insert(0.0) += weights.at(row);
        }
        Self {
            rows: labels.len(),
            weighted: weights.are_given(),
            accuracy: accuracy(labels, decided, weights).value().unwrap_or_default(),
            balanced_accuracy: mean(per_class.classes.iter().map(|class| class.recall)).unwrap_or_default(),
            top_2_accuracy: top(2),
            top_3_accuracy: top(3),
            top_5_accuracy: top(5),
            log_loss,
            average_precision: if known == 2 { per_class.classes[1].average_precision } else { None },
            calibration_error: calibration.error(),
            mean_confidence: confidence.value(),
            per_class,
            mistakes: commonest_mistakes(&cells, names),
            confusion: (names.len() <= CONFUSION_CLASSES).then(|| confusion_matrix(&cells, names.len())),
        }
    }
}

/// One number for each row and class, if the predictions have that.
fn class_table(predictions: &Predictions, classes: usize) -> Option<&[f32]> {
    // Probabilities come first: three all-pairs outputs are not scores of the three classes.
    let scores = (predictions.outputs == classes).then_some(&predictions.scores[..]);
    predictions.probabilities.as_deref().or(scores)
}

/// What orders the rows for each class's AUC.
enum Strengths<'a> {
    /// Two classes share a score, which favours the second.
    Signed(&'a [f32]),
    /// Two probabilities. Their ratio keeps apart those that round to 1.
    Odds(&'a [f32]),
    /// Two scores, of which only the difference matters.
    Lead(&'a [f32]),
    /// [rows, classes].
    Own { table: &'a [f32], classes: usize },
    /// The outputs are not those of the classes.
    Unknown,
}

impl<'a> Strengths<'a> {
    fn of(predictions: &'a Predictions, classes: usize) -> Self {
        match (classes, class_table(predictions, classes)) {
            (2, _) if predictions.outputs == 1 => Self::Signed(&predictions.scores),
            (2, Some(table)) if predictions.probabilities.is_some() => Self::Odds(table),
            (2, Some(table)) => Self::Lead(table),
            (_, Some(table)) => Self::Own { table, classes },
            (_, None) => Self::Unknown,
        }
    }

    #[inline]
    fn at(&self, row: usize, class: usize) -> f64 {
        let of_two = |table: &[f32], class: usize| f64::from(table[2 * row + class]);
        match *self {
            Self::Signed(scores) => f64::from(scores[row]) * [-1.0, 1.0][class],
            Self::Odds(table) => of_two(table, class) / of_two(table, 1 - class),
            Self::Lead(table) => of_two(table, class) - of_two(table, 1 - class),
            Self::Own { table, classes } => f64::from(table[row * classes + class]),
            Self::Unknown => 0.0,
        }
    }
}

pub(super) fn accuracy(labels: &[u32], decided: &[u32], weights: Weights) -> Share {
    weights.share(labels.iter().zip(decided).map(|(label, first)| label == first))
}

/// The chance that `label` takes one of the first `places`, behind `first`, when ties fall at random.
fn top_credit(strengths: &[f32], label: usize, first: usize, places: usize) -> f64 {
    if label == first {
        return 1.0;
    }
    let Some(own) = strengths.get(label) else { return 0.0 };
    let rivals = || strengths.iter().enumerate().filter(|&(class, _)| class != first).map(|(_, other)| other);
    let ahead = 1 + rivals().filter(|&other| other > own).count();
    let tied = rivals().filter(|&other| other == own).count().max(1);
    (places.saturating_sub(ahead) as f64 / tied as f64).min(1.0)
}

/// The weight of the rows with each true and predicted class.
type Cells = BTreeMap<(usize, usize), f64>;

fn confusion_matrix(cells: &Cells, classes: usize) -> Vec<Vec<f64>> {
    let mut matrix = vec![vec![0.0; classes]; classes];
    for (&(actual, predicted), &rows) in cells {
        matrix[actual][predicted] = rows;
    }
    matrix
}

fn commonest_mistakes(cells: &Cells, names: &[String]) -> Vec<Mistake> {
    let mut wrong: Vec<_> = cells.iter().filter(|((a, b), rows)| a != b && **rows > 0.0).collect();
    wrong.sort_by(|a, b| b.1.total_cmp(a.1));
    let named = wrong.into_iter().map(|(&(actual, predicted), &rows)| Mistake {
        actual: names[actual].clone(),
        predicted: names[predicted].clone(),
        rows,
    });
    named.take(MISTAKES).collect()
}
