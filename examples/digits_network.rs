//! Trains a small network on the built-in digits, once under each of three losses.
//!
//!     cargo run --release --example digits_network

use anyhow::{Context, Result, bail};
use candle_core::{DType, Device, Module, Tensor};
use candle_linear::io::{self, ReadOptions};
use candle_linear::loss::{self, Options};
use candle_linear::{Dataset, Targets};
use candle_nn::{Activation, AdamW, Optimizer, VarBuilder, VarMap};

type Loss = fn(&Tensor, &Tensor, &Options) -> candle_core::Result<Tensor>;

/// Pixels [rows, 64] and labels [rows].
fn tensors(data: &Dataset, device: &Device) -> Result<(Tensor, Tensor)> {
    let Targets::Classes { labels, .. } = data.targets() else { bail!("the digits have no classes") };
    Ok((data.features().to_tensor(device)?, Tensor::new(&labels[..], device)?))
}

fn main() -> Result<()> {
    let device = Device::cuda_if_available(0)?;
    let digits = io::read_training(&["digits"], &ReadOptions::default(), &|_| {})?;
    let (pixels, labels) = tensors(&digits.train, &device)?;
    let (test_pixels, test_labels) = tensors(&digits.test.context("no test split")?, &device)?;

    let losses: [(&str, Loss, Options); 3] = [
        ("cross-entropy", loss::cross_entropy, Options::default()),
        ("smoothed", loss::cross_entropy, Options { label_smoothing: 0.1, ..Options::default() }),
        ("hinge", loss::hinge, Options::default()),
    ];
    for (name, loss, options) in losses {
        let variables = VarMap::new();
        let builder = VarBuilder::from_varmap(&variables, DType::F32, &device);
        let network = candle_nn::seq()
            .add(candle_nn::linear(64, 128, builder.pp("hidden"))?)
            .add(Activation::Relu)
            .add(candle_nn::linear(128, 10, builder.pp("scores"))?);
        let mut optimizer = AdamW::new_lr(variables.all_vars(), 1e-2)?;
        for _ in 0..200 {
            let scores = network.forward(&pixels)?;
            optimizer.backward_step(&loss(&scores, &labels, &options)?)?;
        }
        let is_right = network.forward(&test_pixels)?.argmax(1)?.eq(&test_labels)?;
        let accuracy = is_right.to_dtype(DType::F32)?.mean_all()?.to_scalar::<f32>()?;
        println!("{name:<14} test accuracy {accuracy:.3}");
    }
    Ok(())
}
