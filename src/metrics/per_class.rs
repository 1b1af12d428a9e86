//! Precision, recall, F1 and AUC: each class against the rest.

use rayon::prelude::*;
use serde::Serialize;

use super::share::{Share, Weights, mean, ratio};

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
        let figures = |class: usize| ClassMetrics {
            name: names[class].clone(),
            support: support[class],
            precision: ratio(right[class], predicted[class]),
            recall: ratio(right[class], support[class]),
            f1: ratio(2.0 * right[class], predicted[class] + support[class]),
            auc: if class < scored {
                auc(&members[class], count, |row| strength(row, class), weights)
            } else {
                None
            },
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

/// Only the `members`, which must rise, are sorted, so many small classes cost little more than a scan each.
fn auc(members: &[usize], rows: usize, strength: impl Fn(usize) -> f64, weights: Weights) -> Option<f64> {
    let mut sorted: Vec<(f64, f64)> = members.iter().map(|&row| (strength(row), weights.at(row))).collect();
    sorted.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
    let mut before = vec![0.0];
    for (place, (_, weight)) in sorted.iter().enumerate() {
        before.push(before[place] + weight);
    }
    let total = Some(before[sorted.len()]).filter(|&total| total > 0.0)?;
    let mut members = members.iter().peekable();
    let others = (0..rows).filter(|row| members.next_if_eq(&row).is_none());
    let beaten = others.map(|row| {
        let own = strength(row);
        let above = before[sorted.partition_point(|member| member.0 > own)];
        let not_below = before[sorted.partition_point(|member| member.0 >= own)];
        Share::of((above + not_below) / (2.0 * total), weights.at(row))
    });
    beaten.sum::<Share>().value()
}
