//! What the caller asked for, and what follows from it for every reader.

use std::ops::Range;

use super::embed::Embedder;
use super::options::{Purpose, ReadOptions};
use super::share::Share;
use crate::error::refuse;
use crate::message::{option, setting};
use crate::{Event, Inputs, Message, Observer, Result, Task};

/// The arguments of one read, checked against each other.
#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    pub purpose: Purpose<'a>,
    pub options: &'a ReadOptions,
    /// The rows to keep: all of them, unless training is split among processes.
    pub share: Share,
    pub observer: Observer<'a>,
    /// The rows in earlier blocks.
    pub rows_before: usize,
    /// What turns pictures or texts into features, if they are embedded.
    pub embedder: Option<&'a Embedder>,
}

impl<'a> Request<'a> {
    pub fn new(purpose: Purpose<'a>, options: &'a ReadOptions, observer: Observer<'a>) -> Result<Self> {
        let share = options.share.filter(|_| matches!(purpose, Purpose::Train)).unwrap_or(Share::WHOLE);
        if share.rank >= share.size {
            refuse!(Options, "rank {} is not among {} processes numbered from 0", share.rank, share.size);
        }
        let request = Self { purpose, options, share, observer, rows_before: 0, embedder: None };
        if options.pairs.is_some() && share.size > 1 {
            refuse!(
                Options,
                [option("pairs"), " cannot be split among processes; rank by groups, or run one process"]
            );
        }
        if options.pairs.is_some() && request.task().is_some_and(|task| task != Task::Rank) {
            refuse!(
                Options,
                [option("pairs"), " is for ranking; add ", setting("task", Task::Rank), ", or leave it out"]
            );
        }
        Ok(request)
    }

    pub fn with(self, embedder: Option<&'a Embedder>) -> Self {
        Self { embedder, ..self }
    }

    /// The embedder, if there is one, for rows that are pictures.
    pub fn picture_embedder(&self) -> Result<Option<&'a Embedder>> {
        if let Some(id) = self.embedder.map(Embedder::id).filter(|id| id.side.is_none()) {
            refuse!(
                Options,
                "{id} takes text, but the rows are pictures; pass a table, or choose another encoder"
            );
        }
        Ok(self.embedder)
    }

    /// What the model expects, unless it is yet to be trained.
    pub fn inputs(&self) -> Option<&'a Inputs> {
        self.purpose.inputs()
    }

    /// The model's classes or outputs, or none if it is yet to be trained.
    pub fn known_names(&self) -> &'a [String] {
        self.inputs().map_or(&[], |inputs| &inputs.names)
    }

    pub fn is_training(&self) -> bool {
        matches!(self.purpose, Purpose::Train)
    }

    /// Whether classes may turn out to be sets of labels.
    pub fn may_find_label_sets(&self) -> bool {
        self.is_training() && self.options.find_label_sets && self.options.task == Task::Classify
    }

    /// The task whose targets are wanted, unless the rows are only to be predicted.
    pub fn task(&self) -> Option<Task> {
        match self.purpose {
            Purpose::Train => Some(self.options.task),
            Purpose::Evaluate(inputs) => Some(inputs.task),
            Purpose::Predict(_) => None,
        }
    }

    /// The task, if it needs a label for each row.
    pub fn labelled_task(&self) -> Option<Task> {
        self.task().filter(|&task| task != Task::Outliers && self.options.pairs.is_none())
    }

    /// The place of a row for a message, given its number from 0 within the block.
    pub fn data_row(&self, row: usize) -> String {
        format!("data row {}", self.rows_before + row + 1)
    }

    pub fn note(&self, message: impl Into<Message>) {
        (self.observer)(Event::Note(&message.into()));
    }

    pub fn warn(&self, message: impl Into<Message>) {
        (self.observer)(Event::Warning(&message.into()));
    }

    /// This process's rows among `count` that each have one class, and so form one ranking group.
    pub fn own_rows(&self, count: usize) -> Result<Range<usize>> {
        if self.share.size > 1 && self.task() == Some(Task::Rank) {
            refuse!(Data, "all rows are in one ranking group, which cannot be split; run one process");
        }
        self.share.range(count)
    }
}
