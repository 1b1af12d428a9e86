//! Our tensor losses and predictions beside candle's own, on the CPU.
//!
//!     cargo bench --bench tensors [-- --quick]
//!
//! Each pair is first checked to give the same numbers.

mod support;

use anyhow::{Result, ensure};
use candle_core::{Device, Module, Tensor, Var};
use candle_linear::loss::{self, Options};
use candle_linear::nn::{Arithmetic, PackedLinear};
use candle_linear::{Dataset, Matrix, Targets, TrainOptions, train};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use support::time;

type Loss = fn(&Tensor, &Tensor) -> candle_core::Result<Tensor>;

fn noise(rows: usize, columns: usize) -> Result<Tensor> {
    let mut random = Pcg64Mcg::seed_from_u64(0);
    let values = (0..rows * columns).map(|_| random.random_range(-2f32..2.0)).collect();
    Ok(Tensor::from_vec(values, (rows, columns), &Device::Cpu)?)
}

fn check_same(ours: &Tensor, theirs: &Tensor) -> Result<()> {
    let largest = |tensor: &Tensor| tensor.abs()?.max_all()?.to_scalar::<f32>();
    ensure!(largest(&(ours - theirs)?)? <= 1e-3 * largest(theirs)?, "the two sides disagree");
    Ok(())
}

/// The sum-rule hinge in the fewest candle operations. The label's own term is always 1.
fn composed_hinge(scores: &Tensor, labels: &Tensor) -> candle_core::Result<Tensor> {
    let bar = (scores.gather(&labels.unsqueeze(1)?, 1)? - 1.0)?;
    scores.broadcast_sub(&bar)?.relu()?.sum_all()?.affine(1.0 / scores.dim(0)? as f64, -1.0)
}

fn losses(shrink: usize) -> Result<()> {
    support::header(&["Forward and backward", "Rows × classes", "Ours, µs", "candle, µs", "Speed-up"]);
    let pairs: [(&str, Loss, Loss); 2] = [
        (
            "cross-entropy",
            |s, y| loss::cross_entropy(s, y, &Options::default()),
            candle_nn::loss::cross_entropy,
        ),
        ("hinge", |s, y| loss::hinge(s, y, &Options::default()), composed_hinge),
    ];
    for (name, ours, theirs) in pairs {
        for (rows, classes) in [(32, 10), (256, 100), (50_000 / shrink, 10), (4096 / shrink, 1000)] {
            let scores = Var::from_tensor(&noise(rows, classes)?)?;
            let labels = Tensor::from_iter((0..rows).map(|row| (row % classes) as u32), &Device::Cpu)?;
            let gradient = |loss: Loss| -> Result<Tensor> {
                Ok(loss(&scores, &labels)?.backward()?.remove(&scores).expect("the scores are a variable"))
            };
            check_same(&gradient(ours)?, &gradient(theirs)?)?;
            let [ours, theirs] = [ours, theirs].map(|loss| 1e6 * time(|| gradient(loss)));
            println!("| {name} | {rows} × {classes} | {ours:.1} | {theirs:.1} | {:.1}x |", theirs / ours);
        }
    }
    Ok(())
}

/// `Model::predict` also gives decisions and probabilities; `candle_nn::Linear` gives only scores.
fn predictions(shrink: usize) -> Result<()> {
    let bandwidth = support::bandwidth((1 << 30) / shrink);
    support::header(&[
        "Rows × features × classes",
        "`Model::predict`, µs",
        "`candle_nn::Linear`, µs",
        "Speed-up",
        "Reading the rows, µs",
    ]);
    for (columns, classes) in [(3072, 10), (512, 100)] {
        let labels = Targets::classes((0..500).map(|row| row % classes));
        let data = Dataset::new(Matrix::from_tensor(&noise(500, columns)?)?, labels)?;
        let (model, _) = train(&data, &TrainOptions { l2: vec![1.0], ..Default::default() })?;
        let layer = model.layer(&Device::Cpu)?;
        let linear = candle_nn::Linear::new(layer.weight().clone(), Some(layer.bias().clone()));
        for rows in [1, 64, 50_000 / shrink] {
            let tensor = noise(rows, columns)?;
            let matrix = Matrix::from_tensor(&tensor)?;
            let scores = Tensor::from_vec(model.predict(&matrix)?.scores, (rows, classes), &Device::Cpu)?;
            check_same(&scores, &linear.forward(&tensor)?)?;
            let (ours, theirs) =
                (1e6 * time(|| model.predict(&matrix)), 1e6 * time(|| linear.forward(&tensor)));
            let (ratio, floor) = (theirs / ours, 1e6 * (4 * rows * columns) as f64 / bandwidth);
            println!(
                "| {rows} × {columns} × {classes} | {ours:.1} | {theirs:.1} | {ratio:.1}x | {floor:.1} |"
            );
        }
    }
    Ok(())
}

/// The products of MiniLM, BERT-base and a larger encoder. Nothing is gained over reading the weights and the rows.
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
        let (weight, bias) = (noise(outputs, columns)?, noise(1, outputs)?.squeeze(0)?);
        let linear = candle_nn::Linear::new(weight.clone(), Some(bias.clone()));
        let exact = PackedLinear::with_arithmetic(weight, Some(bias), Arithmetic::F32)?;
        let packed = PackedLinear::try_from(&linear)?;
        for rows in [1, 8, 64, 1024, 50_000 / shrink] {
            let features = noise(rows, columns)?.roll(1, 1)?.contiguous()?;
            let (sample, size) = (features.narrow(0, 0, rows.min(64))?, |t: &Tensor| t.sqr()?.sum_all()?.sqrt());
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

fn main() -> Result<()> {
    let shrink = if support::begin() { 25 } else { 1 };
    let parts: [(&str, fn(usize) -> Result<()>); 3] = [("losses", losses), ("predict", predictions), ("layers", layers)];
    parts.into_iter().filter(|(name, _)| support::is_chosen(name)).try_for_each(|(_, part)| part(shrink))
}
