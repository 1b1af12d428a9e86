//! What a reader needs to know beyond the file itself.

use std::path::PathBuf;

use super::share::Share;
use crate::{Inputs, Task};

/// Which parts of the files hold the targets, and which to leave out.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// How to understand the labels of training data.
    pub task: Task,
    /// A table's target columns. If empty, the one called `label`, `target` or `class`.
    pub label: Vec<String>,
    /// A table's column of row weights.
    pub weight: Option<String>,
    /// A table's column of ranking groups.
    pub group: Option<String>,
    /// A table's column of row identifiers, which is not a feature.
    pub id: Option<String>,
    /// A table's columns to leave out.
    pub ignore: Vec<String>,
    /// A table's columns to read as categories, even if they look like numbers, dates or identifiers.
    pub categorical: Vec<String>,
    /// A `.npy` file of labels, for features in a `.npy` file.
    pub labels: Option<PathBuf>,
    /// For ranking: a table of `winner,loser`, as row numbers from 0 or values of the `id` column.
    pub pairs: Option<PathBuf>,
    /// Keep only one process's share of the training rows.
    pub share: Option<Share>,
}

/// Why rows are being read.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Purpose<'a> {
    /// To train on: the files decide the features, and must have targets unless the task is `Outliers`.
    Train,
    /// To test a model on: features are made as they were in training, and targets are needed as for `Train`.
    Evaluate(&'a Inputs),
    /// To predict: features are made as they were in training, and targets are not read.
    Predict(&'a Inputs),
}
