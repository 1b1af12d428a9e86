//! Classifies CIFAR-10's test pictures with nothing but candle and the file that the `cifar10` example
//! saved: its `weight` and `bias` are an ordinary linear layer on `pixel / 255`.
//!
//!     cargo run --release --example cifar10 [FOLDER]
//!     cargo run --release --example load_weights [FOLDER]
//!
//! The folder holds `test_batch.bin`, as `cifar-10-batches-bin` does. Without one, this reads the batch
//! that `cifar10` cached when it was run without one.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use candle_core::{DType, Device, IndexOp, Module, Tensor};
use candle_nn::VarBuilder;

const PIXELS: usize = 3 * 32 * 32;
const CLASSES: usize = 10;
const ADVICE: &str = "pass the folder of CIFAR-10's binary batches (cifar-10-batches-bin), or run the \
                      `cifar10` example and then this one, both without a folder";

/// Where the Hub's copy is cached as binary batches, in a folder named after its revision.
fn cached_folder() -> Option<PathBuf> {
    let default = || Some(std::env::home_dir()?.join(".cache/huggingface"));
    let home = std::env::var_os("HF_HOME").map(PathBuf::from).or_else(default)?;
    let revisions = home.join("assets/candle-linear/cifar10").read_dir().ok()?;
    revisions.flatten().map(|entry| entry.path()).find(|folder| folder.join("test_batch.bin").is_file())
}

fn main() -> Result<()> {
    let device = Device::Cpu;
    let saved = std::fs::read("cifar10.safetensors")
        .context("cannot read cifar10.safetensors; run the `cifar10` example first")?;
    let model = candle_nn::linear(
        PIXELS,
        CLASSES,
        VarBuilder::from_buffered_safetensors(saved, DType::F32, &device)?,
    )?;

    let folder = std::env::args_os().nth(1).map(PathBuf::from).or_else(cached_folder);
    let path = folder.with_context(|| format!("no test batch is cached; {ADVICE}"))?.join("test_batch.bin");
    let bytes = std::fs::read(&path).with_context(|| format!("cannot read {}; {ADVICE}", path.display()))?;
    // A record is a label, then the red, green and blue planes.
    let rows = bytes.len() / (1 + PIXELS);
    ensure!(rows > 0 && bytes.len() == rows * (1 + PIXELS), "{} is cut off; fetch it again", path.display());
    let records = Tensor::from_vec(bytes, (rows, 1 + PIXELS), &device)?;
    let labels = records.i((.., 0))?.to_dtype(DType::U32)?;
    let pixels = (records.i((.., 1..))?.to_dtype(DType::F32)? / 255.0)?;

    let right = model.forward(&pixels)?.argmax(1)?.eq(&labels)?.to_dtype(DType::F32)?;
    println!("test accuracy {:.4}", right.mean_all()?.to_scalar::<f32>()?);
    Ok(())
}
