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

/// What is known of one class so far.
#[derive(Default)]
struct Class {
    support: f64,
    predicted: f64,
    right: f64,
    curve: Curve,
}

/// The sums behind [`PerClass`].
#[derive(Default)]
pub(super) struct Tally(Vec<Class>);

impl Tally {
    fn class(&mut self, class: u32) -> &mut Class {
        if class as usize >= self.0.len() {
            self.0.resize_with(class as usize + 1, Class::default);
        }
        &mut self.0[class as usize]
    }

    /// Adds a row's true and predicted classes, rising and without repeats. `strength` orders the rows for
    /// each class that it is defined for.
    pub fn add(
        &mut self,
        truth: &[u32],
        decided: &[u32],
        strength: impl Fn(usize) -> Option<f32>,
        weight: f64,
    ) {
        for &number in truth {
            let class = self.class(number);
            class.support += weight;
            strength(number as usize).into_iter().for_each(|score| class.curve.add_positive(score, weight));
        }
        for &number in decided {
            let class = self.class(number);
            class.predicted += weight;
            class.right += weight * f64::from(truth.binary_search(&number).is_ok());
        }
    }

    /// The second pass: `negative(row, class)` is the row's strength, if it has one and is not of that class.
    pub fn add_again(
        &mut self,
        rows: usize,
        negative: impl Fn(usize, usize) -> Option<f32> + Sync,
        weights: Weights,
    ) {
        self.0.par_iter_mut().enumerate().for_each(|(number, class)| {
            class
                .curve
                .add_negatives((0..rows).filter_map(|row| Some((negative(row, number)?, weights.at(row)))));
        });
    }

    pub fn finish(mut self, names: &[String]) -> PerClass {
        self.0.resize_with(names.len(), Class::default);
        let figures = |(class, name): (&Class, &String)| ClassMetrics {
            name: name.clone(),
            support: class.support,
            precision: ratio(class.right, class.predicted),
            recall: ratio(class.right, class.support),
            f1: ratio(2.0 * class.right, class.predicted + class.support),
            auc: class.curve.auc(),
            average_precision: class.curve.average_precision(),
        };
        let classes: Vec<_> = self.0.iter().zip(names).map(figures).collect();
        let total = |part: fn(&Class) -> f64| self.0.iter().map(part).sum::<f64>();
        PerClass {
            auc: mean(classes.iter().map(|class| class.auc)),
            micro_f1: ratio(2.0 * total(|class| class.right), total(|class| class.predicted + class.support)),
            macro_f1: mean(classes.iter().map(|class| class.f1)),
            classes,
        }
    }
}
