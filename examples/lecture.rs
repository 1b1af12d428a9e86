//! A first lecture on linear classifiers, in code: the losses of some worked scores, then gradient descent on
//! the built-in digits beside the trainer's optimum. `docs/tutorials/lecture.md` walks through it.
//!
//!     cargo run --release --example lecture

use anyhow::{Result, bail};
use candle_core::{DType, Device::Cpu, Tensor, Var};
use candle_linear::io::{self, ReadOptions};
use candle_linear::loss::{self, Options, Reduction};
use candle_linear::{Targets, TrainOptions, train};

const LAMBDA: f64 = 1e-3;
const LEARNING_RATE: f64 = 1.0;

fn main() -> Result<()> {
    let scores = Tensor::new(&[[3.2f32, 5.1, -1.7], [1.3, 4.9, 2.0], [2.2, 2.5, -3.1]], &Cpu)?;
    let labels = Tensor::new(&[0u32, 1, 2], &Cpu)?;
    let each_row = Options { reduction: Reduction::None, ..Options::default() };
    println!("hinge          {:.2?}", loss::hinge(&scores, &labels, &each_row)?.to_vec1::<f32>()?);
    println!("cross-entropy  {:.2?}", loss::cross_entropy(&scores, &labels, &each_row)?.to_vec1::<f32>()?);

    let digits = io::read_training(&["digits"], &ReadOptions::default(), &|_| {})?.train;
    let Targets::Classes { labels, .. } = digits.targets() else { bail!("the digits have no classes") };
    let (x, y) = (digits.features().to_tensor(&Cpu)?, Tensor::new(&labels[..], &Cpu)?);

    let (w, b) = (Var::zeros((10, 64), DType::F32, &Cpu)?, Var::zeros(10, DType::F32, &Cpu)?);
    for step in 0..=1000 {
        let scores = x.matmul(&w.t()?)?.broadcast_add(&b)?;
        let penalty = (w.sqr()?.sum_all()? * (LAMBDA / 2.0))?;
        let objective = (loss::cross_entropy(&scores, &y, &Options::default())? + penalty)?;
        let gradients = objective.backward()?;
        for variable in [&w, &b] {
            let Some(gradient) = gradients.get(variable) else { bail!("a variable has no gradient") };
            variable.set(&variable.sub(&(gradient * LEARNING_RATE)?)?)?;
        }
        if [0, 10, 100, 1000].contains(&step) {
            println!("step {step:<4}  objective {:.5}", objective.to_scalar::<f32>()?);
        }
    }

    let (_, training) = train(&digits, &TrainOptions { l2: vec![LAMBDA], ..Default::default() })?;
    println!("{training}");
    Ok(())
}
