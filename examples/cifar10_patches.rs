//! Trains a softmax classifier on CIFAR-10's patch features, saves it as `cifar10-patches.safetensors`,
//! and runs the saved model as two candle layers.
//!
//!     cargo run --release --example cifar10_patches [FOLDER]
//!
//! Without a folder, the pictures come from the Hugging Face Hub.

use candle_core::{Device, Module};
use candle_linear::io::{self, ReadOptions};
use candle_linear::{BasisKind, Model, TrainOptions, train};

const FILE: &str = "cifar10-patches.safetensors";

fn main() -> anyhow::Result<()> {
    let source = std::env::args_os().nth(1).unwrap_or("cifar10".into());
    let splits = io::read_training(&[source], &ReadOptions::default(), &|_| {})?;
    let test = splits.test.ok_or_else(|| anyhow::anyhow!("the folder has no test split"))?;

    let options = TrainOptions { basis: Some(BasisKind::Patches), ..Default::default() };
    let (model, training) = train(&splits.train, &options)?;
    model.save(FILE)?;

    let (_, accuracy) = model.evaluate(&test, &|_| {})?.headline();
    println!("{training}\ntest accuracy {accuracy:.4}\nsaved {FILE}");

    let device = Device::cuda_if_available(0)?;
    let (features, scores) = Model::load(FILE)?.patch_layers(&device)?;
    let picture = test.features().select(&[0]).to_tensor(&device)?;
    let class = scores.predictions(&features.forward(&picture)?)?.to_vec1::<u32>()?[0];
    println!("the first test picture shows: {}", model.inputs().names[class as usize]);
    Ok(())
}
