//! What a model is for.

use serde::{Deserialize, Serialize};

/// The kind of question that a model answers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Task {
    /// One class for each row.
    #[default]
    Classify,
    /// Any number of labels for each row.
    Multilabel,
    /// One or more numbers for each row.
    Regress,
    /// An order of the classes for each row, learnt from pairs "a beats b".
    Prefer,
    /// An order of the rows.
    Rank,
    /// Whether a row is unlike the training rows.
    Outliers,
}
