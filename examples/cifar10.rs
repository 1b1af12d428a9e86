//! Trains a softmax classifier on CIFAR-10, and saves it as `cifar10.safetensors`.
//!
//!     cargo run --release --example cifar10 [FOLDER]
//!
//! Without a folder, the pictures come from the Hugging Face Hub.

use candle_linear::io::{self, ReadOptions};
use candle_linear::{TrainOptions, train};

fn main() -> anyhow::Result<()> {
    let source = std::env::args_os().nth(1).unwrap_or("cifar10".into());
    let splits = io::read_training(&[source], &ReadOptions::default(), &|_| {})?;
    let test = splits.test.ok_or_else(|| anyhow::anyhow!("the folder has no test split"))?;

    let (model, training) = train(&splits.train, &TrainOptions::default())?;
    model.save("cifar10.safetensors")?;

    let (_, accuracy) = model.evaluate(&test, &|_| {})?.headline();
    println!("{training}\ntest accuracy {accuracy:.4}\nsaved cifar10.safetensors");
    Ok(())
}
