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
mod evaluation;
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
pub(crate) use display::figure;
#[cfg(feature = "formats")]
pub(crate) use display::{LISTED, listed};
pub(crate) use evaluation::Evaluation;
pub use multilabel::Multilabel;
pub use outliers::Outliers;
pub use per_class::{ClassMetrics, PerClass};
pub use preference::Preferences;
pub use ranking::Ranking;
pub use regression::{OutputMetrics, Regression};
use serde::Serialize;
pub(crate) use validation::{deviation, is_lower_better, validation_metric, validation_score};

use crate::{Dataset, Inputs, Observer, Predictions, Result};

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
    let mut evaluation = Evaluation::new(inputs);
    evaluation.add(predictions, data)?;
    if evaluation.needs_second_pass() {
        evaluation.add_again(predictions, data)?;
    }
    evaluation.finish(observer)
}
