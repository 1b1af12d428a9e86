//! The arguments of `train`.

use std::path::PathBuf;

use candle_linear::neighbors::Metric;
use candle_linear::{
    Backend, BasisKind, Encoder, HeavyTails, Loss, Model, ModelKind, Multiclass, Observer, Scale, Select,
    Task, Threshold, TrainOptions, open_device,
};
use clap::{Args, ValueEnum};

use super::encoder::{ENCODER, Running, SIDE};
use super::{Columns, DATA};

#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct Train {
    #[arg(required = true, help = DATA)]
    pub data: Vec<PathBuf>,
    /// Rows to test on [default: the data's own test split]
    #[arg(long, value_name = "DATA")]
    pub test: Vec<PathBuf>,
    /// Labels for test features in a .npy file
    #[arg(long, value_name = "FILE", requires = "test")]
    pub test_labels: Option<PathBuf>,
    /// Where to save the model [default: model.safetensors, or the next free name]
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
    /// Save every tensor under this prefix, such as `classifier.`, to load it beside a network's own
    #[arg(long, value_name = "NAME")]
    pub prefix: Option<String>,
    /// Write a page of results on the test rows, or else on held-out training rows
    #[arg(long, value_name = "FILE.html")]
    pub report: Option<PathBuf>,
    /// Write each training row's prediction by a model that was not trained on it
    #[arg(long, value_name = "FILE.csv")]
    pub validation_out: Option<PathBuf>,

    /// What to learn [default: classify, or multilabel for free text with several labels in a cell]
    #[arg(long, help_heading = "Method")]
    pub task: Option<Task>,
    /// The kind of model
    #[arg(long, default_value = "linear", help_heading = "Method")]
    pub model: ModelKind,
    /// What a mistake costs [default: follows the task]
    #[arg(long, help_heading = "Method")]
    pub loss: Option<Loss>,
    /// How classes become outputs [default: joint; one-vs-all for logistic and squared]
    #[arg(long, help_heading = "Method")]
    pub multiclass: Option<Multiclass>,
    /// The penalty: `auto`, one value, or a comma list to choose from [default: auto; 0 with --l1]
    #[arg(long, value_parser = penalties, help_heading = "Method")]
    pub l2: Option<Penalties>,
    /// The lasso's penalty, which makes weights exactly zero: `auto`, one value, or a comma list. With --l2 it is the elastic net
    #[arg(long, value_parser = penalties, help_heading = "Method")]
    pub l1: Option<Penalties>,
    /// Validate on this many folds [default: 5, or one hold-out from 10,000 rows on]
    #[arg(long, value_name = "K", help_heading = "Method")]
    pub folds: Option<usize>,
    /// What validation optimises [default: the loss if it is softmax or logistic; otherwise follows the task]
    #[arg(
        long,
        value_name = "METRIC",
        ignore_case = true,
        hide_possible_values = true,
        help_heading = "Method"
    )]
    pub select: Option<Select>,
    /// The probability from which the second class, or a label, is given: `auto` or a number [default: 0.5; auto for multilabel]
    #[arg(long, value_name = "auto|P", value_parser = threshold, help_heading = "Method")]
    pub threshold: Option<Threshold>,
    /// Fit the target's logarithm, and answer in its own units
    #[arg(long, help_heading = "Method")]
    pub log_target: bool,
    /// What to do about a table's heavy-tailed columns [default: chosen by validation with `--l2 auto`; otherwise keep]
    #[arg(long, help_heading = "Method")]
    pub heavy_tails: Option<HeavyTails>,
    /// Column scaling [default: standard; none for pictures and sparse features; with `--l2 auto`, numbers for tables with categories, and validation's choice for embeddings]
    #[arg(long, help_heading = "Method")]
    pub scale: Option<Scale>,
    /// Fit no bias
    #[arg(long, help_heading = "Method")]
    pub no_bias: bool,
    /// Weight the classes
    #[arg(long, help_heading = "Method")]
    pub class_weight: Option<ClassWeight>,
    /// Features to compute first [default: none; rbf for outliers]
    #[arg(long, help_heading = "Method")]
    pub basis: Option<BasisKind>,
    /// RBF landmarks [default: 1000], or patch filters [default: 64 to 1280, by the number of pictures]
    #[arg(long, value_name = "N", help_heading = "Method")]
    pub basis_size: Option<usize>,
    /// With patches: train on N shifted views of each picture, up to 9, and predict from their mean
    #[arg(long, value_name = "N", help_heading = "Method")]
    pub augment: Option<usize>,
    /// The RBF kernel's gamma, or a comma list [default: 1 / total variance]
    #[arg(long, value_delimiter = ',', help_heading = "Method")]
    pub gamma: Vec<f64>,
    /// The tube of epsilon-insensitive regression [default: a tenth of the target's spread]
    #[arg(long, help_heading = "Method")]
    pub epsilon: Option<f64>,
    /// The share of rows to flag as outliers [default: 0.05]
    #[arg(long, help_heading = "Method")]
    pub nu: Option<f64>,
    /// Neighbours that vote, or a comma list [default: chosen from 1 to 31]
    #[arg(long, alias = "neighbours", value_name = "K", value_delimiter = ',', help_heading = "Method")]
    pub neighbors: Vec<usize>,
    /// The neighbours' distance, or a comma list [default: l2]
    #[arg(long, value_delimiter = ',', help_heading = "Method")]
    pub metric: Vec<Metric>,
    /// The most conditions in a risk score [default: 5]
    #[arg(long, value_name = "N", help_heading = "Method")]
    pub max_terms: Option<usize>,

    /// Stop when the duality gap shows this relative distance to the optimum
    #[arg(long, default_value = "1e-4", help_heading = "Solver")]
    pub tol: f64,
    /// Stop after this many passes over the rows, and save the model even if it is far from certified
    #[arg(long, value_name = "N", help_heading = "Solver")]
    pub max_passes: Option<usize>,
    /// Start from the weights of a saved model
    #[arg(long, value_name = "MODEL", help_heading = "Solver")]
    pub init: Option<PathBuf>,
    /// Give a column of numbers that is often empty a 0/1 feature for that [default: if --l2 is automatic]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub mark_empty: Option<bool>,
    /// Seeds folds, codes, bases and samples
    #[arg(long, default_value = "0", help_heading = "Solver")]
    pub seed: u64,
    /// cpu, cuda or cuda:N
    #[arg(long, default_value = "cpu", help_heading = "Solver")]
    pub device: String,
    /// What computes each pass [default: simd, or Newton's method on small problems; tensor on a GPU]
    #[arg(long, help_heading = "Solver")]
    pub backend: Option<Backend>,

    #[arg(long, value_name = "REPO|FOLDER", help = ENCODER, help_heading = "Encoder")]
    pub encoder: Option<String>,
    #[arg(long, value_name = "PIXELS", help = SIDE, help_heading = "Encoder", requires = "encoder")]
    pub encoder_side: Option<usize>,
    #[command(flatten)]
    pub running: Running,

    #[command(flatten)]
    pub columns: Columns,
}

impl Train {
    /// The task, unless the labels turn out to be sets.
    pub fn task(&self) -> Task {
        self.task.unwrap_or_default()
    }

    pub fn encoder(&self, observer: Observer) -> anyhow::Result<Option<Encoder>> {
        let Some(name) = &self.encoder else {
            anyhow::ensure!(self.running.encoder_precision.is_none(), "--encoder-precision needs --encoder");
            return Ok(None);
        };
        let options = self.running.options(self.encoder_side, &open_device(&self.device)?);
        Ok(Some(Encoder::open(name, &options, observer)?))
    }

    pub fn options(&self) -> anyhow::Result<TrainOptions> {
        let [l1, l2] = [&self.l1, &self.l2].map(|given| given.as_ref().map(|penalties| penalties.0.clone()));
        if l1.is_some() && l2.as_ref().is_some_and(Vec::is_empty) {
            anyhow::bail!("--l2 auto does not go with --l1; give --l2 a value or a list, or leave it out");
        }
        Ok(TrainOptions {
            model: self.model,
            loss: self.loss,
            multiclass: self.multiclass,
            l2: l2.unwrap_or_default(),
            l1,
            // A single hold-out would leave most rows without a prediction.
            folds: self.folds.or(self.validation_out.as_ref().map(|_| 5)),
            validate: false,
            select: self.select,
            threshold: self.threshold,
            log_target: self.log_target,
            heavy_tails: self.heavy_tails,
            scale: self.scale,
            basis: self.basis,
            basis_size: self.basis_size,
            augment: self.augment,
            gamma: self.gamma.clone(),
            epsilon: self.epsilon,
            nu: self.nu,
            neighbors: self.neighbors.clone(),
            metric: self.metric.clone(),
            max_terms: self.max_terms,
            balanced: self.class_weight.is_some(),
            bias: !self.no_bias,
            tolerance: self.tol,
            max_passes: self.max_passes.unwrap_or(usize::MAX),
            init: self.init.as_ref().map(Model::load).transpose()?,
            seed: self.seed,
            backend: self.backend,
            device: open_device(&self.device)?,
        })
    }
}

/// Empty for `auto`.
#[derive(Clone)]
pub struct Penalties(pub Vec<f64>);

fn penalties(text: &str) -> Result<Penalties, String> {
    if text.eq_ignore_ascii_case("auto") {
        return Ok(Penalties(Vec::new()));
    }
    let values: Result<_, _> = text.split(',').map(|value| value.trim().parse()).collect();
    values
        .map(Penalties)
        .map_err(|_| "expected `auto`, a number such as 1e-3, or a list such as 1e-2,1e-3".to_owned())
}

fn threshold(text: &str) -> Result<Threshold, String> {
    if text.eq_ignore_ascii_case("auto") {
        return Ok(Threshold::Auto);
    }
    text.parse().map(Threshold::At).map_err(|_| "expected `auto`, or a probability such as 0.3".to_owned())
}

#[derive(Clone, Copy, ValueEnum)]
pub enum ClassWeight {
    /// Every class counts the same, however many rows it has
    Balanced,
}
