//! How good a model's predictions are.
//!
//! Every figure is weighted by the rows' weights, and a pair of rows by the product of theirs. A
//! figure that the rows leave undefined, such as the recall of a class with no rows, is `None`, and
//! averages leave it out.
//!
//! ```
//! use candle_linear::{Dataset, Decisions, Matrix, Predictions, Targets, metrics};
//! let data = Dataset::new(Matrix::from_vec(vec![0f32; 4], 1)?, Targets::classes(["no", "no", "yes", "yes"]))?;
//! let predictions = Predictions {
//!     decisions: Decisions::Classes(vec![0, 1, 1, 1]),
//!     scores: vec![-2.0, 0.5, 1.0, 3.0],
//!     outputs: 1,
//!     probabilities: None,
//! };
//! let metrics = metrics::evaluate(&predictions, &data.inputs(), &data, &|_| {})?;
//! assert_eq!(metrics.headline(), ("accuracy", 0.75));
//! # Ok::<(), candle_linear::Error>(())
//! ```

mod calibration;
mod classification;
mod curve;
mod display;
mod multilabel;
mod outliers;
mod per_class;
mod preference;
mod ranking;
mod regression;
mod share;
#[cfg(test)]
mod tests;
mod validation;

pub use classification::{Classification, Mistake};
#[cfg(feature = "formats")]
pub(crate) use display::{LISTED, listed};
pub use multilabel::Multilabel;
pub use outliers::Outliers;
pub use per_class::{ClassMetrics, PerClass};
pub use preference::Preferences;
pub use ranking::Ranking;
pub use regression::{OutputMetrics, Regression};
use serde::Serialize;
use share::Weights;
pub(crate) use validation::{validation_metric, validation_score};

use crate::error::refuse;
use crate::{Dataset, Decisions, Event, Inputs, Observer, Predictions, Preference, Result, Targets, Task};

/// The figures that suit a task. It serialises as one object, and displays as a table.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Metrics {
    /// One class for each row.
    Classify(Classification),
    /// A set of labels for each row.
    Multilabel(Multilabel),
    /// Numbers for each row.
    Regress(Regression),
    /// An order of the classes for each row.
    Prefer(Preferences),
    /// An order of the rows.
    Rank(Ranking),
    /// Rows unlike the training rows.
    Outliers(Outliers),
}

impl Metrics {
    /// Whether the rows have weights, by which the figures are then weighted.
    pub fn is_weighted(&self) -> bool {
        match self {
            Self::Classify(metrics) => metrics.weighted,
            Self::Multilabel(metrics) => metrics.weighted,
            Self::Regress(metrics) => metrics.weighted,
            Self::Prefer(metrics) => metrics.weighted,
            Self::Rank(metrics) => metrics.weighted,
            Self::Outliers(metrics) => metrics.weighted,
        }
    }

    /// The one figure to quote, with its key. It is NaN where the rows leave it undefined.
    pub fn headline(&self) -> (&'static str, f64) {
        let (name, value) = match self {
            Self::Classify(metrics) => ("accuracy", Some(metrics.accuracy)),
            Self::Multilabel(metrics) => ("micro_f1", metrics.per_class.micro_f1),
            Self::Regress(metrics) => ("r2", metrics.r2),
            Self::Prefer(metrics) => ("pairwise_accuracy", metrics.pairwise_accuracy),
            Self::Rank(metrics) => ("pairwise_accuracy", metrics.pairwise_accuracy),
            Self::Outliers(metrics) => ("outlier_share", Some(metrics.outlier_share)),
        };
        (name, value.unwrap_or(f64::NAN))
    }
}

/// Compares the `predictions` of a model trained on `inputs` with the targets of `data`.
///
/// Classes are matched by name. One that the model never saw counts as wrong, with a warning.
pub fn evaluate(
    predictions: &Predictions,
    inputs: &Inputs,
    data: &Dataset,
    observer: Observer,
) -> Result<Metrics> {
    let (rows, weights) = (data.rows(), Weights::of(data));
    if !(0..rows).any(|row| weights.at(row) > 0.0) {
        refuse!(Data, "there are no rows to evaluate, or every row has weight 0");
    }
    predictions.check(inputs, rows)?;
    let known = inputs.names.len();
    let targets = widened(data.targets.clone(), inputs.task).renumbered(&inputs.names);
    let metrics = match (inputs.task, &targets, &predictions.decisions) {
        (Task::Classify, Targets::Classes { names, labels }, Decisions::Classes(decided)) => {
            Metrics::Classify(Classification::new(names, known, labels, decided, predictions, weights))
        }
        (Task::Multilabel, Targets::LabelSets { names, sets }, Decisions::LabelSets(decided)) => {
            Metrics::Multilabel(Multilabel::new(names, sets, decided, predictions, weights))
        }
        (Task::Regress, Targets::Values { names, values }, Decisions::Values(predicted)) => {
            Metrics::Regress(Regression::new(names, values, &inputs.names, predicted, weights)?)
        }
        (Task::Prefer, Targets::Preferences { rows, .. }, Decisions::Classes(decided)) => {
            Metrics::Prefer(Preferences::new(rows, decided, predictions, weights))
        }
        (Task::Rank, Targets::Relevance { relevance, groups }, Decisions::Values(scores)) => {
            Metrics::Rank(Ranking::within_groups(relevance, groups, scores, weights))
        }
        (Task::Rank, Targets::Pairs(pairs), Decisions::Values(scores)) => {
            Metrics::Rank(Ranking::of_pairs(pairs, scores, weights))
        }
        (Task::Outliers, _, Decisions::Outliers(flags)) => Metrics::Outliers(Outliers::new(flags, weights)),
        (task, ..) => refuse!(
            Data,
            "evaluating this model needs {}, but the rows have {}; give rows labelled like the training rows",
            describe(task),
            describe(targets.task())
        ),
    };
    if !matches!(inputs.task, Task::Regress | Task::Outliers) {
        warn_of_unseen(targets.names().get(known..).unwrap_or_default(), observer);
    }
    Ok(metrics)
}

/// Plain classes are also sets of one label, and preferences for one class.
fn widened(targets: Targets, task: Task) -> Targets {
    match (targets, task) {
        (Targets::Classes { names, labels }, Task::Multilabel) => {
            Targets::LabelSets { names, sets: labels.into_iter().map(|label| vec![label]).collect() }
        }
        (Targets::Classes { names, labels }, Task::Prefer) => {
            Targets::Preferences { names, rows: labels.into_iter().map(Preference::Label).collect() }
        }
        (targets, _) => targets,
    }
}

fn describe(task: Task) -> &'static str {
    match task {
        Task::Classify => "one class each",
        Task::Multilabel => "sets of labels",
        Task::Regress => "numbers to regress on",
        Task::Prefer => "preferences between classes",
        Task::Rank => "relevance or listed pairs",
        Task::Outliers => "no labels",
    }
}

fn warn_of_unseen(names: &[String], observer: Observer) {
    const SHOWN: usize = 5;
    if names.is_empty() {
        return;
    }
    let mut list = names.iter().take(SHOWN).map(|name| format!("{name:?}")).collect::<Vec<_>>().join(", ");
    if names.len() > SHOWN {
        list += &format!(" and {} more", names.len() - SHOWN);
    }
    observer(Event::Warning(&format!("labels never seen in training count as wrong: {list}").into()));
}
