//! Precision, recall, F1 and AUC: each class against the rest.

use rayon::prelude::*;
use serde::Serialize;

use super::curve::Curve;
use super::share::{Weights, mean, ratio};

/// The figures of every class or label, and their averages.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct PerClass {
    /// The area under the ROC curve: the mean over classes of each against the rest.
    pub auc: Option<f64>,
    /// F1 of all classes' decisions taken together.
    pub micro_f1: Option<f64>,
    /// The mean of the classes' F1.
    pub macro_f1: Option<f64>,
    /// The model's classes in order, then any that it never saw.
    pub classes: Vec<ClassMetrics>,
}

/// The figures of one class or label.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ClassMetrics {
    /// Its name.
    pub name: String,
    /// The weight of the rows that have it.
    pub support: f64,
    /// The share of its predictions that are right.
    pub precision: Option<f64>,
    /// The share of its rows that are found.
    pub recall: Option<f64>,
    /// The harmonic mean of precision and recall.
    pub f1: Option<f64>,
    /// The chance that one of its rows outscores one of the others.
    pub auc: Option<f64>,
    /// The area under its precision-recall curve, as scikit-learn defines it.
    pub average_precision: Option<f64>,
}

impl PerClass {
    /// `rows` gives each row's true and predicted classes, rising and without repeats.
    /// `strength(row, class)` orders the rows for each of the first `scored` classes.
    pub(super) fn new<'a>(
        names: &[String],
        rows: impl Iterator<Item = (&'a [u32], &'a [u32])>,
        scored: usize,
        strength: impl Fn(usize, usize) -> f64 + Sync,
        weights: Weights,
    ) -> Self {
        let mut members = vec![Vec::new(); names.len()];
        let [mut support, mut predicted, mut right] = [(); 3].map(|()| vec![0.0; names.len()]);
        let mut count = 0;
        for (row, (truth, decided)) in rows.enumerate() {
            let weight = weights.at(row);
            for &class in truth {
                members[class as usize].push(row);
                support[class as usize] += weight;
            }
            for class in decided {
                predicted[*class as usize] += weight;
                right[*class as usize] += weight * f64::from(truth.binary_search(class).is_ok());
            }
            count += 1;
        }
        let figures = |class: usize| {
            let curve =
                (class < scored).then(|| curve(&members[class], count, |row| strength(row, class), weights));
            ClassMetrics {
                name: names[class].clone(),
                support: support[class],
                precision: ratio(right[class], predicted[class]),
                recall: ratio(right[class], support[class]),
                f1: ratio(2.0 * right[class], predicted[class] + support[class]),
                auc: curve.as_ref().and_then(Curve::auc),
                average_precision: curve.as_ref().and_then(Curve::average_precision),
            }
        };
        let classes: Vec<_> = (0..names.len()).into_par_iter().map(figures).collect();
        Self {
            auc: mean(classes.iter().map(|class| class.auc)),
            micro_f1: ratio(2.0 * right.iter().sum::<f64>(), predicted.iter().chain(&support).sum()),
            macro_f1: mean(classes.iter().map(|class| class.f1)),
            classes,
        }
    }
}

/// The curve of the rows in `members`, which must rise, against the others.
fn curve(members: &[usize], rows: usize, strength: impl Fn(usize) -> f64, weights: Weights) -> Curve {
    let mut curve = Curve::new(members.iter().map(|&row| (strength(row), weights.at(row))).collect());
    let mut members = members.iter().peekable();
    for row in (0..rows).filter(|row| members.next_if_eq(&row).is_none()) {
        curve.add_negative(strength(row), weights.at(row));
    }
    curve
}
