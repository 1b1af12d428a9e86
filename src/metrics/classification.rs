//! One class for each row.

use std::collections::BTreeMap;

use serde::Serialize;

use super::calibration::Calibration;
use super::per_class::{self, PerClass};
use super::share::{Rows, Share, Weights, mean, surprise};
use crate::Predictions;

/// The most classes that get a full confusion matrix, whose size is their square.
const CONFUSION_CLASSES: usize = 1000;
/// How many of the commonest mistakes are listed.
const MISTAKES: usize = 10;
/// The `k` of each top-k accuracy.
const TOP_PLACES: [usize; 3] = [2, 3, 5];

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
    /// With two classes, the average precision of the rarer, or at a tie of the second.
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

/// The sums behind [`Classification`].
#[derive(Default)]
pub(super) struct Tally {
    accuracy: Share,
    /// For each of [`TOP_PLACES`].
    top: [Share; 3],
    log_loss: Share,
    confidence: Share,
    calibration: Calibration,
    per_class: per_class::Tally,
    cells: Cells,
}

impl Tally {
    /// Adds rows, given the number of classes that the model knows.
    pub fn add(
        &mut self,
        labels: &[u32],
        decided: &[u32],
        predictions: &Predictions,
        known: usize,
        weights: Weights,
    ) {
        let (strengths, table) = (Strengths::of(predictions, known), class_table(predictions, known));
        self.accuracy += accuracy(labels, decided, weights);
        for (row, (&label, &first)) in labels.iter().zip(decided).enumerate() {
            let (weight, own) = (weights.at(row), row * known..(row + 1) * known);
            self.per_class.add(&[label], &[first], |class| strengths.at(row, class), weight);
            let (label, first) = (label as usize, first as usize);
            *self.cells.entry((label, first)).or_insert(0.0) += weight;
            if let Some(table) = table.filter(|_| known > TOP_PLACES[0]) {
                for (top, credit) in self.top.iter_mut().zip(top_credits(&table[own.clone()], label, first)) {
                    *top += Share::of(credit, weight);
                }
            }
            if let Some(probabilities) = predictions.probabilities.as_ref().map(|all| &all[own]) {
                self.log_loss += Share::of(surprise(*probabilities.get(label).unwrap_or(&0.0)), weight);
                self.confidence += Share::of(probabilities[first].into(), weight);
                let class = if known == 2 { 1 } else { first };
                self.calibration.add(probabilities[class], label == class, weight);
            }
        }
    }

    pub fn add_again(&mut self, labels: &[u32], predictions: &Predictions, known: usize, weights: Weights) {
        let strengths = Strengths::of(predictions, known);
        let negative = |row: usize, class| strengths.at(row, class).filter(|_| labels[row] as usize != class);
        self.per_class.add_again(labels.len(), negative, weights);
    }

    /// The model knows the first `known` of the `names`.
    pub fn finish(self, names: &[String], known: usize, Rows { count, weighted }: Rows) -> Classification {
        let per_class = self.per_class.finish(names);
        let top = |at: usize| self.top[at].value().filter(|_| TOP_PLACES[at] < known);
        let rarer = |two: &[per_class::ClassMetrics]| {
            two[usize::from(two[1].support <= two[0].support)].average_precision
        };
        Classification {
            rows: count,
            weighted,
            accuracy: self.accuracy.value().unwrap_or_default(),
            balanced_accuracy: mean(per_class.classes.iter().map(|class| class.recall)).unwrap_or_default(),
            top_2_accuracy: top(0),
            top_3_accuracy: top(1),
            top_5_accuracy: top(2),
            log_loss: self.log_loss.value(),
            average_precision: if known == 2 { rarer(&per_class.classes) } else { None },
            calibration_error: self.calibration.error(),
            mean_confidence: self.confidence.value(),
            per_class,
            mistakes: commonest_mistakes(&self.cells, names),
            confusion: (names.len() <= CONFUSION_CLASSES).then(|| confusion_matrix(&self.cells, names.len())),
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
    fn at(&self, row: usize, class: usize) -> Option<f32> {
        let of_two = |table: &[f32], class: usize| table[2 * row + class];
        Some(match *self {
            Self::Signed(scores) if class < 2 => scores[row] * [-1.0, 1.0][class],
            Self::Odds(table) if class < 2 => of_two(table, class) / of_two(table, 1 - class),
            Self::Lead(table) if class < 2 => of_two(table, class) - of_two(table, 1 - class),
            Self::Own { table, classes } if class < classes => table[row * classes + class],
            _ => return None,
        })
    }
}

pub(super) fn accuracy(labels: &[u32], decided: &[u32], weights: Weights) -> Share {
    weights.share(labels.iter().zip(decided).map(|(label, first)| label == first))
}

/// The chance that `label` is within each of [`TOP_PLACES`], behind `first`, when ties fall at random.
fn top_credits(strengths: &[f32], label: usize, first: usize) -> [f64; 3] {
    if label == first {
        return [1.0; 3];
    }
    let Some(own) = strengths.get(label) else { return [0.0; 3] };
    let rivals = || strengths.iter().enumerate().filter(|&(class, _)| class != first).map(|(_, other)| other);
    let ahead = 1 + rivals().filter(|&other| other > own).count();
    let tied = rivals().filter(|&other| other == own).count().max(1);
    TOP_PLACES.map(|places| (places.saturating_sub(ahead) as f64 / tied as f64).min(1.0))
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
