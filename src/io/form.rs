//! The forms that data comes in, and the options that each takes.

use std::path::Path;

use super::options::{Format, ReadOptions};
use crate::error::refuse;
use crate::message::option;
use crate::{Result, Term};

/// What a message offers when a source is not understood.
pub(super) const FORMS: &str = "`digits`, `cifar10`, hf://datasets/OWNER/NAME, a .safetensors, .npz, .npy, \
    .csv, .tsv, .jsonl, .xlsx, .parquet, .libsvm or .svm file, a picture, or a folder of such files or of \
    CIFAR-10 binary batches";

/// Which reader a source needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    Digits,
    #[cfg(feature = "hub")]
    Hub,
    Batches,
    Arrays,
    Pictures,
    /// A table, or pictures in the Hub's layout.
    Parquet,
    Text,
    Libsvm,
}

impl From<Format> for Form {
    fn from(format: Format) -> Self {
        match format {
            Format::Csv | Format::Jsonl | Format::Xlsx | Format::Lines => Self::Text,
            Format::Libsvm => Self::Libsvm,
            Format::Parquet => Self::Parquet,
        }
    }
}

impl Form {
    /// The form that a file's name suggests.
    pub fn of(path: &Path) -> Option<Self> {
        Some(match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "bin" if path.file_name()?.to_str()?.to_ascii_lowercase().contains("_batch") => Self::Batches,
            "safetensors" | "npz" | "npy" => Self::Arrays,
            "png" | "jpg" | "jpeg" | "jfif" | "bmp" | "gif" | "webp" => Self::Pictures,
            _ => Format::of(path)?.into(),
        })
    }

    /// What a message calls it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Digits => "the built-in digits",
            #[cfg(feature = "hub")]
            Self::Hub => "cifar10",
            Self::Batches => "CIFAR-10 batches",
            Self::Arrays => "arrays",
            Self::Pictures => "pictures",
            Self::Parquet => "Parquet files",
            Self::Text => "text tables",
            Self::Libsvm => "LIBSVM files",
        }
    }

    /// Whether this is a public data set, whose entries are the words `train` and `test`, not files.
    pub fn is_public(self) -> bool {
        match self {
            Self::Digits => true,
            #[cfg(feature = "hub")]
            Self::Hub => true,
            _ => false,
        }
    }

    /// Refuses an option that would have no effect on this form.
    pub fn check_options(self, options: &ReadOptions) -> Result<()> {
        if options.labels.is_some() && self != Self::Arrays {
            refuse!(
                Options,
                [
                    option("labels"),
                    " is for features in .npy or .npz files, not for ",
                    self.name(),
                    "; leave it out"
                ]
            );
        }
        if options.encoding.is_some() && !matches!(self, Self::Text | Self::Libsvm) {
            refuse!(
                Options,
                [option("encoding"), " is for text files, not for ", self.name(), "; leave it out"]
            );
        }
        if options.format.is_some() && self.is_public() {
            refuse!(Options, [option("format"), " is for files, not for ", self.name(), "; leave it out"]);
        }
        if matches!(self, Self::Text | Self::Parquet) {
            return Ok(());
        }
        let columns = [
            ("label", !options.label.is_empty()),
            ("weight", options.weight.is_some()),
            ("group", options.group.is_some()),
            ("time", options.time.is_some()),
            ("id", options.id.is_some()),
            ("ignore", !options.ignore.is_empty()),
            ("numeric", !options.numeric.is_empty()),
            ("text", !options.text.is_empty()),
            ("categorical", !options.categorical.is_empty()),
        ];
        match columns.iter().find(|(_, given)| *given) {
            Some((name, _)) if self == Self::Arrays => refuse!(
                Options,
                [
                    option(name),
                    " names a column of a table, and arrays have none; leave it out, and store `labels`, `weights`, \
                     `groups` or `times` beside `features`, or pass ",
                    Term::Setting("labels", "FILE.npy".to_owned())
                ]
            ),
            Some((name, _)) => {
                refuse!(
                    Options,
                    [option(name), " names a column of a table, not of ", self.name(), "; leave it out"]
                )
            }
            None => Ok(()),
        }
    }
}
