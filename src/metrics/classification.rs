//! One class for each row.

use std::collections::BTreeMap;

use serde::Serialize;

use super::PerClass;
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
        let Predictions { scores, outputs, probabilities, .. } = predictions;
        // Probabilities come first: three all-pairs outputs are not scores of the three classes.
        let table = probabilities.as_deref().or((*outputs == known).then_some(&scores[..]));
        let binary = known == 2 && *outputs == 1;
        let strength = |row: usize, class: usize| {
            let of = |class: usize| table.map_or(0.0, |table| f64::from(table[row * known + class]));
            match known {
                _ if binary => f64::from(scores[row]) * [-1.0, 1.0][class],
                // Odds keep apart the probabilities that round to 1.
                2 if probabilities.is_some() => of(class) / of(1 - class),
                2 => of(class) - of(1 - class),
                _ => of(class),
            }
        };
        let scored = if binary || table.is_some() { known } else { 0 };
        let per_class =
            PerClass::new(names, labels.chunks(1).zip(decided.chunks(1)), scored, strength, weights);

        let top = |places: usize| {
            let rows = table.filter(|_| places < known)?.chunks(known).zip(labels.iter().zip(decided));
            let credits =
                rows.map(|(row, (&label, &first))| top_credit(row, label as usize, first as usize, places));
            weights.share(credits).value()
        };
        let log_loss = probabilities.as_ref().and_then(|all| {
            let given = all.chunks(known).zip(labels).map(|(row, &label)| row.get(label as usize));
            weights.share(given.map(|probability| surprise(*probability.unwrap_or(&0.0)))).value()
        });
        let mut cells = BTreeMap::new();
        for (row, (&label, &first)) in labels.iter().zip(decided).enumerate() {
            *cells.entry((label as usize, first as usize)).or_insert(0.0) += weights.at(row);
        }
        Self {
            rows: labels.len(),
            accuracy: accuracy(labels, decided, weights).value().unwrap_or_default(),
            balanced_accuracy: mean(per_class.classes.iter().map(|class| class.recall)).unwrap_or_default(),
            top_2_accuracy: top(2),
            top_3_accuracy: top(3),
            top_5_accuracy: top(5),
            log_loss,
            per_class,
            mistakes: commonest_mistakes(&cells, names),
            confusion: (names.len() <= CONFUSION_CLASSES).then(|| {
                let mut matrix = vec![vec![0.0; names.len()]; names.len()];
                cells.iter().for_each(|(&(actual, predicted), &rows)| matrix[actual][predicted] = rows);
                matrix
            }),
        }
    }
}

pub(super) fn accuracy(labels: &[u32], decided: &[u32], weights: Weights) -> Share {
    weights.share(labels.iter().zip(decided).map(|(label, first)| label == first))
}

/// The chance that `label` takes one of the first `places`, behind `first`, when ties fall at random.
fn top_credit(strengths: &[f32], label: usize, first: usize, places: usize) -> f64 {
    let Some(&own) = strengths.get(label).filter(|_| label != first) else {
        return f64::from(label == first);
    };
    let count = |test: fn(&f32, &f32) -> bool| {
        strengths.iter().filter(|other| test(other, &own)).count()
            - usize::from(test(&strengths[first], &own))
    };
    (places.saturating_sub(1 + count(f32::gt)) as f64 / count(f32::eq).max(1) as f64).min(1.0)
}

fn commonest_mistakes(cells: &BTreeMap<(usize, usize), f64>, names: &[String]) -> Vec<Mistake> {
    let mut wrong: Vec<_> = cells.iter().filter(|((a, b), rows)| a != b && **rows > 0.0).collect();
    wrong.sort_by(|a, b| b.1.total_cmp(a.1));
    let named = wrong.into_iter().map(|(&(actual, predicted), &rows)| Mistake {
        actual: names[actual].clone(),
        predicted: names[predicted].clone(),
        rows,
    });
    named.take(MISTAKES).collect()
}
