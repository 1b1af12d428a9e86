//! A model applied to files, to CSV text and to single rows.

use std::io::Read;
use std::path::Path;

use candle_core::Device;

use super::blocks::Blocks;
use super::embed::Embedder;
use super::options::{Purpose, ReadOptions};
use super::request::Request;
use super::table;
use super::text::RowFile;
use crate::data::pick;
use crate::error::refuse;
use crate::message::message;
use crate::metrics::{Evaluation, Metrics};
use crate::{Dataset, Error, Matrix, Model, Observer, Predictions, Result, Schema, Task};

/// About this many scores are computed at a time.
const BLOCK_SCORES: usize = 1 << 21;

/// Consecutive rows, and what a model says of them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Block {
    /// The number of rows before these.
    pub first_row: usize,
    /// The rows.
    pub data: Dataset,
    /// For each column that was to be kept, the rows' cells.
    pub kept: Vec<Vec<String>>,
    /// The model's answers.
    pub predictions: Predictions,
}

impl Model {
    /// Answers one row of `(column, cell)`, which is read as it would be in a CSV file. Other columns than the
    /// model's are ignored, and `""` is an empty cell.
    ///
    /// ```no_run
    /// let model = candle_linear::Model::load("houses.safetensors")?;
    /// let answer = model.predict_row(&[("area", "71.5"), ("city", "Oslo")], &|_| {})?.decisions;
    /// # Ok::<(), candle_linear::Error>(())
    /// ```
    pub fn predict_row(&self, cells: &[(&str, &str)], observer: Observer) -> Result<Predictions> {
        let Schema::Table(trained) = &self.inputs.schema else {
            refuse!(
                Data,
                "the model was not trained on a table, so its features have no names; pass a `Matrix`"
            )
        };
        let embedder = Embedder::uncached(self, observer)?;
        self.predict(&table::read_row(cells, trained, embedder.as_ref(), observer)?)
    }

    /// Answers the rows of a delimited table in UTF-8, which is held in memory.
    pub fn predict_csv(&self, mut csv: impl Read, observer: Observer) -> Result<Predictions> {
        const NAME: &str = "the CSV text";
        let (mut text, options) = (Vec::new(), ReadOptions::default());
        csv.read_to_end(&mut text).map_err(Error::io(Path::new(NAME)))?;
        let embedder = Embedder::uncached(self, observer)?;
        let request =
            Request::new(Purpose::Predict(&self.inputs), &options, observer)?.with(embedder.as_ref());
        self.predict(&table::read(&[RowFile::from_csv(NAME, text)], &request)?.features)
    }

    /// Answers the rows of the sources that [`read`](super::read) takes, and hands them to `visit` a block at a
    /// time, with the cells of a table's columns `keep`. Memory does not grow with the rows.
    pub fn predict_files(
        &self,
        sources: &[impl AsRef<Path>],
        options: &ReadOptions,
        keep: &[String],
        device: &Device,
        observer: Observer,
        mut visit: impl FnMut(Block) -> Result<()>,
    ) -> Result<()> {
        let purpose = Purpose::Predict(&self.inputs);
        let embedder = Embedder::open(purpose, options, Some((self, device)), observer)?;
        let request = Request::new(purpose, options, observer)?.with(embedder.as_ref());
        Job::open(self, sources, keep, device, &request)?.run(&request, &mut visit)
    }

    /// Like [`evaluate`](Self::evaluate), on sources that are read a block at a time.
    ///
    /// An exact AUC takes about 24 bytes for each label that a row has, and a second reading if there are
    /// millions of scores. Rows to be ranked are read whole.
    pub fn evaluate_files(
        &self,
        sources: &[impl AsRef<Path>],
        options: &ReadOptions,
        device: &Device,
        observer: Observer,
    ) -> Result<Metrics> {
        let purpose = Purpose::Evaluate(&self.inputs);
        let embedder = Embedder::open(purpose, options, Some((self, device)), observer)?;
        let request = Request::new(purpose, options, observer)?.with(embedder.as_ref());
        let (job, mut evaluation) =
            (Job::open(self, sources, &[], device, &request)?, Evaluation::new(&self.inputs));
        let (mut held, mut scores) = (Some(Vec::new()), 0);
        job.run(&request, &mut |Block { data, predictions, .. }| {
            evaluation.add(&predictions, &data)?;
            scores += predictions.scores.len();
            held.take_if(|_| scores > BLOCK_SCORES || !evaluation.needs_second_pass());
            if let Some(held) = &mut held {
                let features = Matrix::from_vec(vec![0u8; data.rows()], 1)?;
                held.push((
                    predictions,
                    Dataset { weights: data.weights, ..Dataset::unchecked(features, data.targets) },
                ));
            }
            Ok(())
        })?;
        match held {
            _ if !evaluation.needs_second_pass() => {}
            Some(held) => {
                held.iter().try_for_each(|(predictions, data)| evaluation.add_again(predictions, data))?
            }
            None => job.run(&Request { observer: &|_| {}, ..request }, &mut |block| {
                evaluation.add_again(&block.predictions, &block.data)
            })?,
        }
        evaluation.finish(observer)
    }
}

/// A model, and opened sources to apply it to.
struct Job<'a> {
    model: &'a Model,
    device: &'a Device,
    blocks: Blocks,
    /// What messages call the sources.
    name: &'a Path,
}

impl<'a> Job<'a> {
    fn open(
        model: &'a Model,
        sources: &'a [impl AsRef<Path>],
        keep: &[String],
        device: &'a Device,
        request: &Request,
    ) -> Result<Self> {
        let blocks = Blocks::open(sources, keep, request)?;
        Ok(Self { model, device, blocks, name: sources[0].as_ref() })
    }

    /// Cuts the blocks that are read into smaller ones, if they would have too many scores.
    fn run(&self, request: &Request, visit: &mut dyn FnMut(Block) -> Result<()>) -> Result<()> {
        let inputs = &self.model.inputs;
        let most_rows = match request.task() {
            Some(Task::Rank) => usize::MAX,
            _ => BLOCK_SCORES.div_ceil(self.model.output_names().len().max(inputs.names.len()).max(1)),
        };
        let mut first_row = 0;
        let mut answer = |data: Dataset, kept| {
            let predictions = self.predict(&data, first_row)?;
            let block = Block { first_row, data, kept, predictions };
            first_row += block.data.rows();
            visit(block)
        };
        self.blocks.for_each(inputs, request, &mut |data, kept| {
            if data.rows() <= most_rows {
                return answer(data, kept);
            }
            let rows: Vec<usize> = (0..data.rows()).collect();
            rows.chunks(most_rows).try_for_each(|rows| {
                answer(data.select(rows), kept.iter().map(|cells| pick(cells, rows)).collect())
            })
        })
    }

    fn predict(&self, data: &Dataset, first_row: usize) -> Result<Predictions> {
        self.model.predict_on(&data.features, self.device).map_err(|error| match error {
            Error::Data(cause) if first_row > 0 => {
                Error::Data(message!["after the first {first_row} rows, ", cause]).in_file(self.name)
            }
            other => other.in_file(self.name),
        })
    }
}
