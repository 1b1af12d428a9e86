//! From the names that a user gave to the files of each split, and their form.

use std::path::{Path, PathBuf};

use super::request::Request;
use super::{ReadOptions, folder};
use crate::error::refuse;
use crate::{Error, Result};

/// What a message offers when a source is not understood.
pub(super) const FORMS: &str = "`digits`, `cifar10`, a .safetensors, .npz, .npy, .csv, .tsv, .parquet, .libsvm \
    or .svm file, a picture, or a folder of such files or of CIFAR-10 binary batches";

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

impl Form {
    pub fn of(path: &Path) -> Option<Self> {
        Some(match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "bin" if path.file_name()?.to_str()?.to_ascii_lowercase().contains("_batch") => Self::Batches,
            "safetensors" | "npz" | "npy" => Self::Arrays,
            "png" | "jpg" | "jpeg" | "jfif" | "bmp" | "gif" | "webp" => Self::Pictures,
            "parquet" | "pq" => Self::Parquet,
            "csv" | "tsv" => Self::Text,
            "libsvm" | "svm" => Self::Libsvm,
            _ => return None,
        })
    }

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
            refuse!(Options, "--labels is for features in .npy files, not for {}; leave it out", self.name());
        }
        let columns = [
            ("--label", !options.label.is_empty()),
            ("--weight", options.weight.is_some()),
            ("--group", options.group.is_some()),
            ("--id", options.id.is_some()),
            ("--ignore", !options.ignore.is_empty()),
            ("--categorical", !options.categorical.is_empty()),
        ];
        match columns.iter().find(|(_, given)| *given && !matches!(self, Self::Text | Self::Parquet)) {
            Some((option, _)) if self == Self::Arrays => refuse!(
                Options,
                "{option} names a column of a table, and arrays have none; leave it out, and store \
                 `labels`, `weights` or `groups` beside `features`, or pass --labels FILE.npy"
            ),
            Some((option, _)) => {
                refuse!(Options, "{option} names a column of a table, not of {}; leave it out", self.name())
            }
            None => Ok(()),
        }
    }
}

/// One file, and for a picture the class that its folder names.
pub(super) struct Entry {
    pub path: PathBuf,
    pub class: Option<String>,
}

impl Entry {
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), class: None }
    }
}

/// Files of one form. At least one split has some.
pub(super) struct Source {
    pub form: Form,
    pub train: Vec<Entry>,
    pub test: Vec<Entry>,
}

impl Source {
    pub fn find(names: &[impl AsRef<Path>], request: &Request) -> Result<Self> {
        let Some((first, others)) = names.split_first() else { refuse!(Data, "no data given; pass {FORMS}") };
        let first = first.as_ref();
        let mut all = Self::named(first, request)?;
        for name in others.iter().map(AsRef::as_ref) {
            let more = Self::named(name, request)?;
            if more.form != all.form || all.form.is_public() {
                refuse!(
                    Data,
                    "{} ({}) and {} ({}) cannot be shards of one data set; pass files of one form",
                    first.display(),
                    all.form.name(),
                    name.display(),
                    more.form.name()
                );
            }
            all.train.extend(more.train);
            all.test.extend(more.test);
        }
        if !others.is_empty() && all.form != Form::Pictures && request.inputs().is_none() {
            let files = names.iter().map(AsRef::as_ref).filter(|name| name.is_file());
            folder::warn_of_test_files(files, request);
        }
        Ok(all)
    }

    fn named(path: &Path, request: &Request) -> Result<Self> {
        if let Some(name @ ("digits" | "cifar10")) = path.to_str() {
            if path.exists() {
                request.warn(&format!("`{name}` is the public data set; for the local one, write ./{name}"));
            }
            let form = match name {
                "digits" => Form::Digits,
                #[cfg(feature = "hub")]
                "cifar10" => Form::Hub,
                _ => refuse!(Hub, "`{name}` needs the `hub` feature; or pass the folder of a local copy"),
            };
            return Ok(Self { form, train: vec![Entry::new("train")], test: vec![Entry::new("test")] });
        }
        let metadata = match path.metadata() {
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => {
                refuse!(Data, "{}: there is no such file or folder; pass {FORMS}", path.display())
            }
            found => found.map_err(Error::io(path))?,
        };
        if metadata.is_dir() {
            return folder::survey(path, request);
        }
        match Form::of(path) {
            Some(form) => Ok(Self { form, train: vec![Entry::new(path)], test: Vec::new() }),
            None => refuse!(Data, "{}: the name does not tell the format; pass {FORMS}", path.display()),
        }
    }

    pub fn training(&self) -> Result<&[Entry]> {
        if self.train.is_empty() {
            refuse!(
                Data,
                "{}: this is a test split, and no training split is beside it; to train on it, name its \
                 files or its own folder",
                self.test[0].path.display()
            );
        }
        Ok(&self.train)
    }

    /// Why the test split has no targets, if that is plain without reading it.
    pub fn why_untestable(&self, request: &Request) -> Option<&'static str> {
        let classless = self.form == Form::Pictures && self.test.iter().all(|entry| entry.class.is_none());
        if request.options.pairs.is_some() {
            Some("--pairs describes only the training rows")
        } else if request.options.labels.is_some() {
            Some("--labels describes only the training rows")
        } else if classless && request.labelled_task().is_some() {
            Some("its pictures are not in class folders")
        } else {
            None
        }
    }
}
