//! Trains a multiclass SVM on CIFAR-10 in an ordinary candle-nn minibatch loop, with this crate's
//! score layer and hinge loss. Any other loss in `candle_linear::loss` drops in the same way.
//!
//!     cargo run --release --example cifar10_autodiff [FOLDER]
//!
//! Without a folder, the pictures come from the Hugging Face Hub.

use anyhow::{Context, Result, bail};
use candle_core::{DType, Device, Module, Tensor};
use candle_linear::io::{self, ReadOptions};
use candle_linear::{Dataset, LinearScores, Targets, loss};
use candle_nn::{AdamW, Optimizer, VarBuilder, VarMap};
use rand::SeedableRng;
use rand::seq::SliceRandom;

const BATCH: usize = 200;
/// The learning rate of each epoch.
const RATES: [f64; 3] = [1e-3, 3e-4, 1e-4];

/// Centred pixels [rows, features] and labels [rows].
fn tensors(data: &Dataset, device: &Device) -> Result<(Tensor, Tensor)> {
    let Targets::Classes { labels, .. } = data.targets() else { bail!("the pictures have no classes") };
    Ok(((data.features().to_tensor(device)? - 0.5)?, Tensor::new(&labels[..], device)?))
}

fn main() -> Result<()> {
    let source = std::env::args_os().nth(1).unwrap_or("cifar10".into());
    let io::Splits { train, test } = io::read_training(&[source], &ReadOptions::default(), &|_| {})?;
    let test = test.context("the folder has no test split")?;

    let (device, variables, inputs) = (Device::cuda_if_available(0)?, VarMap::new(), train.inputs());
    let builder = VarBuilder::from_varmap(&variables, DType::F32, &device);
    let layer = LinearScores::load(inputs.features, inputs.names.len(), builder)?;
    let mut optimizer = AdamW::new_lr(variables.all_vars(), RATES[0])?;

    let mut random = rand_pcg::Pcg64Mcg::seed_from_u64(0);
    let mut order: Vec<usize> = (0..train.rows()).collect();
    for (epoch, rate) in (1..).zip(RATES) {
        optimizer.set_learning_rate(rate);
        order.shuffle(&mut random);
        let mut total = 0.0;
        for rows in order.chunks(BATCH) {
            let (pixels, labels) = tensors(&train.select(rows), &device)?;
            let loss = loss::hinge(&layer.forward(&pixels)?, &labels, &loss::Options::default())?;
            optimizer.backward_step(&loss)?;
            total += loss.to_scalar::<f32>()? * rows.len() as f32;
        }
        println!("epoch {epoch}  loss {:.4}", total / train.rows() as f32);
    }

    let (pixels, labels) = tensors(&test, &device)?;
    let right = layer.predictions(&pixels)?.eq(&labels)?.to_dtype(DType::F32)?;
    println!("test accuracy {:.4}", right.mean_all()?.to_scalar::<f32>()?);
    Ok(())
}
