//! Reading the rows for a model a block at a time, in memory that does not grow with their number.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;

use super::form::Form;
use super::parallel::in_order;
use super::request::Request;
use super::text::RowFile;
use super::{arrays, libsvm, locate, mismatch, pictures, read_split, table};
use crate::error::refuse;
use crate::message::option;
use crate::{Dataset, Event, Inputs, Result, Task};

/// Receives a block's rows, and the cells of each column that is to be kept.
pub(super) type Visitor<'a> = &'a mut dyn FnMut(Dataset, Vec<Vec<String>>) -> Result<()>;

/// Opened sources, which can be read more than once.
pub(super) enum Blocks {
    Table {
        files: Vec<RowFile>,
        keep: Vec<String>,
    },
    Libsvm(Vec<RowFile>),
    Arrays(Vec<PathBuf>),
    /// Pictures, and rows whose ranking is evaluated, are one block.
    Whole(Box<Dataset>),
}

impl Blocks {
    /// Each block of a table will come with the cells of its columns `keep`.
    pub fn open(sources: &[impl AsRef<Path>], keep: &[String], request: &Request) -> Result<Self> {
        let source = locate::find(sources, request)?;
        let (form, entries) = (source.form, source.split_for(request)?);
        form.check_options(request.options)?;
        let is_table = form == Form::Text
            || (form == Form::Parquet && !pictures::parquet::holds_pictures(&entries[0].path, request));
        if !keep.is_empty() && !is_table {
            refuse!(Options, [option("keep"), " copies the columns of a table; leave it out"]);
        }
        let whole = || Ok(Self::Whole(read_split(form, entries, request)?.into()));
        let files = || in_order(entries.par_iter().map(|entry| entry.open(request)));
        match form {
            _ if request.task() == Some(Task::Rank) => whole(),
            _ if is_table => Ok(Self::Table { files: files()?, keep: keep.to_vec() }),
            Form::Libsvm => files().map(Self::Libsvm),
            Form::Arrays => Ok(Self::Arrays(entries.iter().map(|entry| entry.path.clone()).collect())),
            _ => whole(),
        }
    }

    /// Reads all the rows. A note or warning that several blocks give is passed on once.
    pub fn for_each(&self, inputs: &Inputs, request: &Request, visit: Visitor) -> Result<()> {
        let said = Mutex::new(HashSet::new());
        let observer = &|event: Event| match event {
            Event::Note(text) | Event::Warning(text)
                if !said.lock().unwrap_or_else(PoisonError::into_inner).insert(text.to_string()) => {}
            _ => (request.observer)(event),
        };
        let request = &Request { observer, ..*request };
        match self {
            Self::Table { files, keep } => checking(&files[0].path, request, visit, |visit| {
                table::read_blocks(files, inputs, keep, request, visit)
            }),
            Self::Libsvm(files) => {
                checking(&files[0].path, request, visit, |visit| libsvm::read_blocks(files, request, visit))
            }
            Self::Arrays(paths) => checking(&paths[0], request, visit, |visit| {
                arrays::read_blocks(paths, inputs, request, visit)
            }),
            Self::Whole(data) => visit(Dataset::clone(data), Vec::new()),
        }
    }
}

/// Runs `read`, and checks that its blocks suit the model. One block with a known label is enough.
fn checking(
    path: &Path,
    request: &Request,
    visit: Visitor,
    read: impl FnOnce(Visitor) -> Result<()>,
) -> Result<()> {
    let mut labels: Option<Result<()>> = None;
    read(&mut |data, kept| {
        mismatch::check_features(&data, request).map_err(|error| error.in_file(path))?;
        if !data.targets.names().is_empty() && !matches!(labels, Some(Ok(()))) {
            labels = Some(mismatch::check_labels(&data, request));
        }
        visit(data, kept)
    })?;
    labels.unwrap_or(Ok(())).map_err(|error| error.in_file(path))
}
