//! Fits a head on embeddings that are candle tensors, saves it, and loads it again with candle alone.
//!
//!     cargo run --release --example embeddings_head TRAIN.safetensors TEST.safetensors
//!
//! Each file holds `features` [rows, width] and `labels` [rows], which number the classes from 0.

use anyhow::{Context, Result, bail};
use candle_core::{DType, Device, Module, Tensor};
use candle_linear::{Dataset, Matrix, Targets, TrainOptions, train};
use candle_nn::VarBuilder;

fn load(path: &str, device: &Device) -> Result<(Tensor, Tensor)> {
    let tensors = candle_core::safetensors::load(path, device)?;
    let get = |name: &str| tensors.get(name).with_context(|| format!("{path} has no `{name}`"));
    Ok((get("features")?.to_dtype(DType::F32)?, get("labels")?.to_dtype(DType::U32)?))
}

fn main() -> Result<()> {
    let [_, train_path, test_path] = &std::env::args().collect::<Vec<_>>()[..] else {
        bail!("usage: embeddings_head TRAIN.safetensors TEST.safetensors")
    };
    let device = Device::Cpu;
    let (embeddings, labels) = load(train_path, &device)?;
    let (test_embeddings, test_labels) = load(test_path, &device)?;

    let data = Dataset::new(Matrix::from_tensor(&embeddings)?, Targets::classes(labels.to_vec1::<u32>()?))?;
    let (model, training) = train(&data, &TrainOptions::default())?;
    model.save("head.safetensors")?;
    println!("{training}");

    let (width, classes) = (embeddings.dim(1)?, model.inputs().names.len());
    let weights =
        VarBuilder::from_buffered_safetensors(std::fs::read("head.safetensors")?, DType::F32, &device)?;
    let head = candle_nn::linear(width, classes, weights)?;
    let predictions = head.forward(&test_embeddings)?.argmax(1)?;

    let is_right = predictions.eq(&test_labels)?.to_dtype(DType::F32)?;
    println!("test accuracy {:.4}", is_right.mean_all()?.to_scalar::<f32>()?);
    Ok(())
}
