//! The arguments of `embed`, and those for an encoder that other commands share.

use std::path::PathBuf;

use candle_core::Device;
use candle_linear::{EncoderOptions, EncoderPrecision, Task};
use clap::Args;

use super::Columns;

pub const ENCODER: &str =
    "A pretrained network for texts or pictures: OWNER/NAME[@REVISION] on the Hugging Face Hub, or a folder";
pub const SIDE: &str =
    "The side in pixels that the encoder sees; smaller is faster [default: the encoder's own]";

/// How an encoder is run. None of it is saved in a model.
#[derive(Args)]
#[command(next_help_heading = "Encoder")]
pub struct Running {
    /// The encoder's arithmetic [default: i16; f32 on a GPU]
    #[arg(long, value_name = "TYPE")]
    pub encoder_precision: Option<EncoderPrecision>,
    /// Neither read nor write the cache of embeddings
    #[arg(long)]
    pub no_cache: bool,
}

impl Running {
    pub fn options(&self, side: Option<usize>, device: &Device) -> EncoderOptions {
        EncoderOptions { side, precision: self.encoder_precision, device: device.clone() }
    }
}

#[derive(Args)]
pub struct Embed {
    #[arg(help = ENCODER)]
    pub encoder: String,
    /// Pictures, or a table with a column of text; several files are shards of one data set
    #[arg(required = true)]
    pub data: Vec<PathBuf>,
    /// Where to write `features`, and `labels` if the data has them
    #[arg(long, value_name = "FILE.safetensors")]
    pub out: PathBuf,
    /// Where to write those of the data's own test split [default: leave it out]
    #[arg(long, value_name = "FILE.safetensors")]
    pub test_out: Option<PathBuf>,
    /// How to read the labels
    #[arg(long, default_value = "classify")]
    pub task: Task,
    /// cpu, cuda or cuda:N
    #[arg(long, default_value = "cpu")]
    pub device: String,
    #[arg(long, value_name = "PIXELS", help = SIDE, help_heading = "Encoder")]
    pub encoder_side: Option<usize>,
    #[command(flatten)]
    pub running: Running,
    #[command(flatten)]
    pub columns: Columns,
}
