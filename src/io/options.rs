//! What a reader needs to know beyond the file itself.

use std::path::{Path, PathBuf};

use super::share::Share;
use crate::{Inputs, Task};

/// Which parts of the files hold the targets, and which to leave out.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// How to understand the labels of training data.
    pub task: Task,
    /// Whether a `task` of classes gives way to multi-label, if the table has free text and its labels are plainly
    /// lists such as `joy,love`.
    pub find_label_sets: bool,
    /// A table's target columns. If empty, the one called `label`, `target` or `class`.
    pub label: Vec<String>,
    /// A table's column of row weights.
    pub weight: Option<String>,
    /// A table's column of groups, which is not a feature. Validation keeps a group's rows in one fold, and
    /// ranking compares rows within a group.
    pub group: Option<String>,
    /// A table's column of dates or numbers that order the rows for validation. It is a feature only if
    /// `numeric` names it too.
    pub time: Option<String>,
    /// A table's column of row identifiers, which is not a feature.
    pub id: Option<String>,
    /// Without `id`, whether to name the rows by a column such as `CustomerID` that is no feature and is not ignored.
    pub find_id: bool,
    /// A table's columns to leave out.
    pub ignore: Vec<String>,
    /// A table's columns to read as categories, even if they look like numbers, dates or identifiers.
    pub categorical: Vec<String>,
    /// A table's columns to read as numbers, even if they look like identifiers or codes.
    pub numeric: Vec<String>,
    /// A table's columns to read as free text, even if they look like categories or identifiers.
    pub text: Vec<String>,
    /// Whether free text that `text` does not name is left out, as long as another column gives features. Its sparse
    /// features suit only a linear model on the CPU.
    pub skip_text: bool,
    /// Whether a column of numbers that is often empty also gives a 0/1 feature for that.
    pub mark_empty: bool,
    /// A `.npy` file of labels, for features in a `.npy` file or SciPy's sparse `.npz`.
    pub labels: Option<PathBuf>,
    /// For ranking: a table of `winner,loser`, as row numbers from 0 or values of the `id` column.
    pub pairs: Option<PathBuf>,
    /// The format of every file, whatever its name and contents suggest.
    pub format: Option<Format>,
    /// The WHATWG label of the encoding of text files, such as `windows-1252`. By default UTF-8. A byte-order
    /// mark takes precedence.
    pub encoding: Option<String>,
    /// A pretrained network whose embeddings of the pictures, or of a table's free text, are the features. Rows for a
    /// model need none: the model's own is loaded, and any other must have the same weights.
    #[cfg(feature = "encoders")]
    pub encoder: Option<crate::Encoder>,
    /// Whether to leave the cache of embeddings alone.
    #[cfg(feature = "encoders")]
    pub no_cache: bool,
    /// Keep only one process's share of the training rows.
    pub share: Option<Share>,
}

/// The format of a file of rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum Format {
    /// A text table, with any separator.
    #[cfg_attr(feature = "cli", value(aliases = ["tsv", "table"]))]
    Csv,
    /// Sparse rows such as `1 3:0.5 17:2`.
    #[cfg_attr(feature = "cli", value(aliases = ["svm", "svmlight"]))]
    Libsvm,
    /// A JSON object on each line, or one list of objects.
    #[cfg_attr(feature = "cli", value(aliases = ["ndjson", "json"]))]
    Jsonl,
    /// An Excel workbook.
    Xlsx,
    /// Apache Parquet.
    Parquet,
    /// A text on each line, after its label or with fastText's `__label__` words.
    #[cfg_attr(feature = "cli", value(alias = "fasttext"))]
    Lines,
}

impl Format {
    pub(super) const COMPRESSIONS: [&str; 5] = ["gz", "bz2", "xz", "zst", "zip"];

    /// The format that a file's name suggests, behind any extension for compression.
    pub(super) fn of(path: &Path) -> Option<Self> {
        Some(match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            packed if Self::COMPRESSIONS.contains(&packed) => return Self::of(Path::new(path.file_stem()?)),
            "csv" | "tsv" => Self::Csv,
            "libsvm" | "svm" => Self::Libsvm,
            "jsonl" | "ndjson" => Self::Jsonl,
            "xlsx" => Self::Xlsx,
            "parquet" | "pq" => Self::Parquet,
            _ => return None,
        })
    }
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

impl<'a> Purpose<'a> {
    /// What the model expects, unless it is yet to be trained.
    pub(super) fn inputs(self) -> Option<&'a Inputs> {
        match self {
            Self::Train => None,
            Self::Evaluate(inputs) | Self::Predict(inputs) => Some(inputs),
        }
    }
}
