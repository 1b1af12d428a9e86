//! The command line.

mod apply;
mod columns;
mod encoder;
mod train;

use std::path::PathBuf;

pub use apply::{Application, Eval, Predict};
use clap::{Args, Parser, Subcommand};
pub use columns::Columns;
pub use encoder::Embed;
pub use train::Train;

const DATA: &str = "`digits`, `cifar10`, a table, an array or LIBSVM file, a folder, or `-` for standard input; several files are shards of one data set";

/// Train linear models to a certified optimum, and save them as safetensors.
#[derive(Parser)]
#[command(version, max_term_width = 110, after_help = "Try it: candle-linear train digits")]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    /// Print the result as one JSON value
    #[arg(long, global = true, help_heading = "General")]
    pub json: bool,
    /// Also print details, such as the categories of each column
    #[arg(long, short, global = true, help_heading = "General")]
    pub verbose: bool,
    /// Threads to use [default: all cores]
    #[arg(long, global = true, help_heading = "General", value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub threads: Option<u16>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Train a model and save it
    Train(Box<Train>),
    /// Write a model's predictions as CSV
    Predict(Predict),
    /// Measure a model on labelled rows
    Eval(Eval),
    /// Write a pretrained network's embeddings of texts or pictures
    Embed(Embed),
    /// Describe a model
    Inspect(Inspect),
}

#[derive(Args)]
pub struct Inspect {
    /// A file that `train` saved
    pub model: PathBuf,
    /// Draw what a picture model looks for in each class
    #[arg(long, value_name = "FILE.png")]
    pub templates: Option<PathBuf>,
    /// Print every weight by name, as CSV
    #[arg(long)]
    pub weights: bool,
}
