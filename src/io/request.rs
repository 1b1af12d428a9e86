//! What the caller asked for, and what follows from it for every reader.

use rayon::iter::ParallelIterator;

use super::words::Words;
use super::{Purpose, ReadOptions, Share};
use crate::error::refuse;
use crate::{
    Dataset, Error, Event, ImageShape, Inputs, Matrix, Observer, Result, Schema, Storage, Targets, Task,
};

/// The most bytes that one array or set of pictures may be unpacked into. Mapped files have no limit.
const LARGEST_COPY: usize = 1 << 37;

#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    pub purpose: Purpose<'a>,
    pub options: &'a ReadOptions,
    pub share: Share,
    pub observer: Observer<'a>,
}

impl<'a> Request<'a> {
    pub fn new(purpose: Purpose<'a>, options: &'a ReadOptions, observer: Observer<'a>) -> Result<Self> {
        let share = options.share.filter(|_| matches!(purpose, Purpose::Train)).unwrap_or(Share::WHOLE);
        if share.rank >= share.size {
            refuse!(Options, "rank {} is not among {} processes numbered from 0", share.rank, share.size);
        }
        let request = Self { purpose, options, share, observer };
        if options.pairs.is_some() && share.size > 1 {
            refuse!(Options, "--pairs cannot be split among processes; rank by groups, or run one process");
        }
        if options.pairs.is_some() && request.task().is_some_and(|task| task != Task::Rank) {
            refuse!(Options, "--pairs is for ranking; add --task rank, or leave it out");
        }
        Ok(request)
    }

    /// What the model expects, unless it is yet to be trained.
    pub fn inputs(&self) -> Option<&'a Inputs> {
        match self.purpose {
            Purpose::Train => None,
            Purpose::Evaluate(inputs) | Purpose::Predict(inputs) => Some(inputs),
        }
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

    pub fn note(&self, message: &str) {
        (self.observer)(Event::Note(message));
    }

    pub fn warn(&self, message: &str) {
        (self.observer)(Event::Warning(message));
    }

    /// The task's targets for rows that each have one label, read as a table's cell would be. Names that
    /// no row has are dropped.
    pub fn targets(&self, names: &[String], mut labels: Vec<u32>) -> Result<Targets> {
        let Some(task) = self.labelled_task() else { return Ok(Targets::Unlabelled) };
        let (mut places, mut used) = (vec![None; names.len()], Vec::new());
        for label in &mut labels {
            *label = *places[*label as usize].get_or_insert_with(|| {
                used.push(names[*label as usize].clone());
                used.len() as u32 - 1
            });
        }
        let words = Words::coded(used, labels);
        if !matches!(task, Task::Regress | Task::Rank) {
            return words.targets(task, self.inputs().map_or(&[], |inputs| &inputs.names), self.observer);
        }
        let number = |name: &String| match name.parse::<f64>() {
            Ok(number) if (number as f32).is_finite() => Ok(number),
            _ => refuse!(Data, "the label {name:?} is not a number; for classes use --task classify"),
        };
        let values = words.spread(&words.names.iter().map(number).collect::<Result<Vec<_>>>()?);
        Ok(match task {
            Task::Rank => Targets::Relevance { groups: vec![0; values.len()], relevance: values },
            _ => Targets::values(values),
        })
    }

    /// This process's rows among `count` that each have one class, and so form one ranking group.
    pub fn own_rows(&self, count: usize) -> Result<std::ops::Range<usize>> {
        if self.share.size > 1 && self.task() == Some(Task::Rank) {
            refuse!(Data, "all rows are in one ranking group, which cannot be split; run one process");
        }
        self.share.range(count)
    }

    /// Refuses rows that the model cannot score, and warns of rows that it may misread.
    pub fn check_fit(&self, data: &Dataset) -> Result<()> {
        let Some(inputs) = self.inputs() else { return Ok(()) };
        let describe = |schema: &Schema, features: usize| match schema {
            Schema::Image(shape) => format!("{features} features ({})", describe_shape(*shape)),
            _ => format!("{features} features"),
        };
        let columns = data.features.columns();
        let other_shape =
            matches!((&data.schema, &inputs.schema), (Schema::Image(a), Schema::Image(b)) if a != b);
        if columns != inputs.features || other_shape {
            refuse!(
                Data,
                "the rows have {}, but the model takes {}; pass data of the kind it was trained on",
                describe(&data.schema, columns),
                describe(&inputs.schema, inputs.features)
            );
        }
        match (&data.schema, &inputs.schema) {
            (Schema::Array, Schema::Image(_)) if data.features.storage() == Some(Storage::U8) => self.warn(
                "the model takes pixel / 255 in channel, row, column order, but these bytes are taken as \
                 they are; if they are pixels, divide them by 255",
            ),
            (Schema::Image(_), Schema::Array) => self.note(
                "the model was trained on an array; pictures become pixel / 255 in channel, row, column order",
            ),
            (Schema::Array | Schema::Image(_), Schema::Table(_)) => {
                self.warn("the model was trained on named columns; these features are matched by position");
            }
            _ => {}
        }
        Ok(())
    }
}

/// A shape in words, width first as people give it.
pub(super) fn describe_shape(shape: ImageShape) -> String {
    format!(
        "{}×{} {} pictures",
        shape.width,
        shape.height,
        if shape.channels == 1 { "grey" } else { "colour" }
    )
}

/// Pictures from their bytes, which need no check.
pub(super) fn picture_rows(pixels: Matrix, shape: ImageShape, targets: Targets) -> Dataset {
    let features = pixels.with_unit(1.0 / 255.0);
    Dataset { features, targets, weights: None, schema: Schema::Image(shape), row_names: None }
}

/// Zeros for `rows` rows of `columns` values, or a refusal if they cannot be held.
pub(super) fn zeros<T: bytemuck::Pod>(rows: usize, columns: usize) -> Result<Vec<T>> {
    let count = rows.checked_mul(columns).filter(|&count| count <= LARGEST_COPY / size_of::<T>());
    count.and_then(|count| bytemuck::try_zeroed_vec(count).ok()).ok_or_else(|| {
        Error::Data(format!(
            "unpacking needs {:.1} GB, which is more than the memory or the limit of {} GiB; save the \
             features as .safetensors or C-order .npy floats, which are mapped instead",
            rows as f64 * columns as f64 * size_of::<T>() as f64 / 1e9,
            LARGEST_COPY >> 30
        ))
    })
}

/// Runs a call into another crate's parser, for those that panic on some damaged files.
pub(super) fn guarded<T, E: ToString>(
    parse: impl FnOnce() -> std::result::Result<T, E>,
) -> std::result::Result<T, String> {
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(parse));
    outcome.map_err(|_| "its parts contradict each other".to_owned())?.map_err(|cause| cause.to_string())
}

/// Every value, or the error that comes first in order, whichever thread meets one first.
pub(super) fn in_order<T: Send>(results: impl ParallelIterator<Item = Result<T>>) -> Result<Vec<T>> {
    results.collect::<Vec<_>>().into_iter().collect()
}
