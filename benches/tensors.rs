//! Our layers and predictions beside candle's own, on the CPU.
//!
//!     cargo bench --bench tensors [-- [--quick] [predict] [layers] [head]]
//!
//! Each pair is first checked to give the same numbers. `benches/head.py` times PyTorch's head.
//! `CANDLE_LINEAR_DEVICE=cuda` moves both heads to a card; the memory shown is still the host's.

mod support;

use anyhow::{Context, Result};
use candle_core::backprop::GradStore;
use candle_core::{Device, Module, Tensor, Var};
use candle_linear::loss::{self, Options};
use candle_linear::nn::{Arithmetic, PackedLinear};
use candle_linear::{Dataset, Matrix, Targets, TrainOptions, open_device, train};
use support::{check_same, noise, time};

/// `Model::predict` also gives decisions and probabilities; `candle_nn::Linear` gives only scores.
fn predictions(shrink: usize) -> Result<()> {
    let bandwidth = support::bandwidth((1 << 30) / shrink);
    support::header(&[
        "Rows × features × classes",
        "`Model::predict`, µs",
        "`candle_nn::Linear`, µs",
        "Speed-up",
        "Speed-up of the scores alone",
        "Reading the rows, µs",
    ]);
    for (columns, classes) in [(3072, 10), (512, 100)] {
        let labels = Targets::classes((0..500).map(|row| row % classes));
        let data = Dataset::new(Matrix::from_tensor(&noise(500, columns, 0)?)?, labels)?;
        let (model, _) = train(&data, &TrainOptions { l2: vec![1.0], ..Default::default() })?;
        let (layer, module) = (model.layer(&Device::Cpu)?, model.module(&Device::Cpu)?);
        let linear = candle_nn::Linear::new(layer.weight().clone(), Some(layer.bias().clone()));
        for rows in [1, 64, 50_000 / shrink] {
            let tensor = noise(rows, columns, 1)?;
            let matrix = Matrix::from_tensor(&tensor)?;
            let scores = Tensor::from_vec(model.predict(&matrix)?.scores, (rows, classes), &Device::Cpu)?;
            check_same(&scores, &linear.forward(&tensor)?)?;
            let (ours, theirs) =
                (1e6 * time(|| model.predict(&matrix)), 1e6 * time(|| linear.forward(&tensor)));
            let alone = theirs / (1e6 * time(|| module.scores(&tensor)));
            let (ratio, floor) = (theirs / ours, 1e6 * (4 * rows * columns) as f64 / bandwidth);
            println!(
                "| {rows} × {columns} × {classes} | {ours:.1} | {theirs:.1} | {ratio:.1}x | {alone:.1}x | {floor:.1} |"
            );
        }
    }
    Ok(())
}

/// The products of MiniLM and BERT-base. The error is relative, in root mean square.
fn layers(shrink: usize) -> Result<()> {
    support::header(&[
        "Rows × features × outputs",
        "`PackedLinear`, µs",
        "`candle_nn::Linear`, µs",
        "Speed-up",
        "Error",
        "Speed-up in `f32`",
    ]);
    for (columns, outputs) in [(384, 384), (384, 1536), (768, 768), (768, 3072), (3072, 768)] {
        let (weight, bias) = (noise(outputs, columns, 0)?, noise(1, outputs, 2)?.squeeze(0)?);
        let linear = candle_nn::Linear::new(weight.clone(), Some(bias.clone()));
        let exact = PackedLinear::with_arithmetic(weight, Some(bias), Arithmetic::F32)?;
        let packed = PackedLinear::try_from(&linear)?;
        for rows in [1, 8, 64, 1024, 50_000 / shrink] {
            let features = noise(rows, columns, 1)?;
            let (sample, size) =
                (features.narrow(0, 0, rows.min(64))?, |t: &Tensor| t.sqr()?.sum_all()?.sqrt());
            let right = linear.forward(&sample)?;
            check_same(&exact.forward(&sample)?, &right)?;
            let error = (size(&(packed.forward(&sample)? - &right)?)? / size(&right)?)?.to_scalar::<f32>()?;
            let layers: [&dyn Module; 3] = [&packed, &exact, &linear];
            let [ours, exact, theirs] = layers.map(|layer| 1e6 * time(|| layer.forward(&features)));
            println!(
                "| {rows} × {columns} × {outputs} | {ours:.1} | {theirs:.1} | {:.1}x | {error:.1e} | {:.1}x |",
                theirs / ours,
                theirs / exact
            );
        }
    }
    Ok(())
}

/// A language model's last layer and loss, forward and backward, with GPT-2's sizes.
fn head(shrink: usize) -> Result<()> {
    let (rows, columns, classes) = (2048 / shrink, 768, 50_257 / shrink);
    let device = open_device(&std::env::var("CANDLE_LINEAR_DEVICE").unwrap_or("cpu".into()))?;
    let hidden = Var::from_tensor(&noise(rows, columns, 0)?.to_device(&device)?)?;
    let weight = Var::from_tensor(&(noise(classes, columns, 1)? * 0.02)?.to_device(&device)?)?;
    let labels = Tensor::from_iter((0..rows).map(|row| (row * 97 % classes) as u32), &device)?;
    let options = Options::default();
    type Step<'a> = &'a dyn Fn() -> candle_core::Result<GradStore>;
    let steps: [(&str, Step); 3] = [
        ("`linear_cross_entropy_backward`", &|| {
            Ok(loss::linear_cross_entropy_backward(&hidden, &weight, None, &labels, &options)?.1)
        }),
        ("`linear_cross_entropy`, `backward`", &|| {
            loss::linear_cross_entropy(&hidden, &weight, None, &labels, &options)?.backward()
        }),
        ("candle-nn", &|| candle_nn::loss::cross_entropy(&hidden.matmul(&weight.t()?)?, &labels)?.backward()),
    ];
    support::header(&[
        &format!("{rows} × {columns} × {classes}"),
        "Seconds",
        "MB beyond inputs and gradients",
    ]);
    let mut first: Option<GradStore> = None;
    for (name, step) in steps {
        let (gradients, peak) = support::peak_bytes(step);
        let (gradients, own) = (gradients?, (4 * (rows + classes) * columns) as f64);
        for variable in [&hidden, &weight] {
            let of =
                |gradients: &GradStore| gradients.get(variable).cloned().context("a gradient is missing");
            check_same(&of(&gradients)?, &of(first.as_ref().unwrap_or(&gradients))?)?;
        }
        first.get_or_insert(gradients);
        let seconds = time(|| (step(), device.synchronize()));
        println!("| {name} | {seconds:.3} | {:.0} |", (peak - own) / 1e6);
    }
    Ok(())
}

fn main() -> Result<()> {
    let shrink = if support::begin() { 25 } else { 1 };
    let parts = [("predict", predictions as fn(_) -> _), ("layers", layers), ("head", head)];
    parts.into_iter().filter(|(name, _)| support::is_chosen(name)).try_for_each(|(_, part)| part(shrink))
}
