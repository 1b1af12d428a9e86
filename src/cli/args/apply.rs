//! The arguments of `predict` and `eval`.

use std::path::PathBuf;

use candle_core::Device;
use candle_linear::io::ReadOptions;
use candle_linear::{Encoder, Model, Observer};
use clap::Args;

use super::encoder::Running;
use super::{Columns, DATA};

/// A model and the rows to apply it to.
#[derive(Args)]
pub struct Application {
    /// A file that `train` saved
    pub model: PathBuf,
    #[arg(required = true, help = DATA)]
    pub data: Vec<PathBuf>,
    /// cpu, cuda or cuda:N
    #[arg(long, default_value = "cpu")]
    pub device: String,
    /// The probability from which the second class, or a label, is given [default: the model's own]
    #[arg(long, value_name = "P")]
    pub threshold: Option<f64>,
    /// Where the model's encoder is now; its weights must be the same [default: where it was in training]
    #[arg(long, value_name = "REPO|FOLDER", help_heading = "Encoder")]
    pub encoder: Option<String>,
    #[command(flatten)]
    pub running: Running,
    #[command(flatten)]
    pub columns: Columns,
}

impl Application {
    /// How to read rows for the model, with its encoder if it has one.
    pub fn reading(&self, model: &Model, device: &Device, observer: Observer) -> anyhow::Result<ReadOptions> {
        let Running { encoder_precision, no_cache } = self.running;
        let encoder = match (model.inputs().schema.encoder(), &self.encoder) {
            (Some(id), Some(name)) => {
                Some(Encoder::open(name, &self.running.options(id.side, device), observer)?)
            }
            (Some(id), None) => Some(Encoder::reopen(id, &self.running.options(id.side, device), observer)?),
            (None, name) => {
                anyhow::ensure!(
                    name.is_none() && encoder_precision.is_none(),
                    "the model was trained without an encoder; leave out --encoder and --encoder-precision"
                );
                None
            }
        };
        Ok(ReadOptions { encoder, no_cache, ..self.columns.read_options(model.inputs().task) })
    }

    pub fn load(&self) -> candle_linear::Result<Model> {
        let model = Model::load(&self.model)?;
        match self.threshold {
            Some(probability) => model.with_threshold(probability),
            None => Ok(model),
        }
    }
}

#[derive(Args)]
pub struct Predict {
    /// Add each class's probability
    #[arg(long, conflicts_with = "scores")]
    pub probabilities: bool,
    /// Add each output's raw score
    #[arg(long)]
    pub scores: bool,
    /// Write to this file [default: standard output]
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
    /// Columns of the table to copy in front of the answers, as a comma list
    #[arg(long, value_name = "COLUMN", value_delimiter = ',')]
    pub keep: Vec<String>,
    /// What to call the column of answers
    #[arg(long, value_name = "NAME", default_value = "prediction")]
    pub prediction_name: String,
    #[command(flatten)]
    pub application: Application,
}

#[derive(Args)]
pub struct Eval {
    /// Write a page of results
    #[arg(long, value_name = "FILE.html")]
    pub report: Option<PathBuf>,
    #[command(flatten)]
    pub application: Application,
}
