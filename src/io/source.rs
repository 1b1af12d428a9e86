//! The files of a data set, split into those to train on and those to test on.

use std::path::PathBuf;

use super::form::Form;
use super::options::ReadOptions;
use super::request::Request;
use super::text::RowFile;
use crate::error::refuse;
use crate::message::{message, option};
use crate::{Message, Result};

/// One file, and for a picture the class that its folder names.
pub(super) struct Entry {
    pub path: PathBuf,
    pub class: Option<String>,
    /// The file, if it had to be opened to find its form. A pipe cannot be opened twice.
    pub opened: Option<RowFile>,
}

impl Entry {
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), class: None, opened: None }
    }

    /// The file as a table or LIBSVM rows.
    pub fn open(&self, request: &Request) -> Result<RowFile> {
        let ReadOptions { format, encoding, .. } = request.options;
        self.opened
            .clone()
            .map_or_else(|| RowFile::open(&self.path, *format, encoding.as_deref(), request.observer), Ok)
    }
}

/// Files of one form. At least one split has some.
pub(super) struct Source {
    pub form: Form,
    pub train: Vec<Entry>,
    pub test: Vec<Entry>,
}

impl Source {
    /// The training split, which must not be empty.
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

    /// The one split to read. To evaluate or predict, that is the test split if there is one.
    pub fn split_for(&self, request: &Request) -> Result<&[Entry]> {
        if request.is_training() || self.test.is_empty() { self.training() } else { Ok(&self.test) }
    }

    /// Why the test split has no targets, if that is plain without reading it.
    pub fn why_untestable(&self, request: &Request) -> Option<Message> {
        let classless = self.form == Form::Pictures && self.test.iter().all(|entry| entry.class.is_none());
        if request.options.pairs.is_some() {
            Some(message![option("pairs"), " describes only the training rows"])
        } else if request.options.labels.is_some() {
            Some(message![option("labels"), " describes only the training rows"])
        } else if classless && request.labelled_task().is_some() {
            Some("its pictures are not in class folders".into())
        } else {
            None
        }
    }
}
