//! Softmax regression as a careful candle user would write it: candle-nn's cross-entropy, autodiff and
//! L-BFGS, on centred features.

use std::collections::{HashMap, VecDeque};
use std::time::Instant;

use candle_core::{DType, Device, Result, Tensor, Var};
use candle_linear::{Dataset, Targets};
use serde_json::{Value, json};

const HISTORY: usize = 100;

fn dot(a: &Tensor, b: &Tensor) -> Result<f64> {
    Ok((a * b)?.sum_all()?.to_scalar::<f32>()?.into())
}

/// A point is [features + 1, classes]: the weights, then the bias.
fn split(point: &Tensor) -> Result<(Tensor, Tensor)> {
    let features = point.dim(0)? - 1;
    Ok((point.narrow(0, 0, features)?, point.narrow(0, features, 1)?))
}

/// Autodiff starts at the scores. Through the product, candle would also work out a gradient for the
/// features, which is as large as they are.
fn evaluate(x: &Tensor, labels: &Tensor, l2: f64, point: &Tensor) -> Result<(f64, Tensor)> {
    let (weight, bias) = split(point)?;
    let scores = Var::from_tensor(&x.matmul(&weight)?.broadcast_add(&bias)?)?;
    let loss = candle_nn::loss::cross_entropy(&scores, labels)?;
    let slopes = loss.backward()?.remove(&scores).expect("the scores are a variable").detach();
    let value = f64::from(loss.to_scalar::<f32>()?) + l2 / 2.0 * dot(&weight, &weight)?;
    let gradient = (slopes.t()?.matmul(x)?.t()? + (weight * l2)?)?;
    Ok((value, Tensor::cat(&[gradient.contiguous()?, slopes.sum_keepdim(0)?], 0)?))
}

/// The two-loop recursion, over steps, their changes of gradient, and the products of the two.
fn direction(gradient: &Tensor, history: &VecDeque<(Tensor, Tensor, f64)>) -> Result<Tensor> {
    let (mut direction, mut shares) = (gradient.neg()?, Vec::new());
    for (step, change, product) in history.iter().rev() {
        let share = dot(step, &direction)? / product;
        direction = (direction - (change * share)?)?;
        shares.push(share);
    }
    if let Some((_, change, product)) = history.back() {
        direction = (direction * (product / dot(change, change)?))?;
    }
    for ((step, change, product), share) in history.iter().zip(shares.iter().rev()) {
        direction = (&direction + (step * (share - dot(change, &direction)? / product))?)?;
    }
    Ok(direction)
}

/// Stops at the first point whose objective is at most `target`, or when no step gains anything.
pub fn fit(data: &Dataset, l2: f64, target: f64, out: &str) -> anyhow::Result<Value> {
    let Targets::Classes { names, labels } = data.targets() else {
        anyhow::bail!("the rows have no classes")
    };
    let labels = Tensor::new(&labels[..], &Device::Cpu)?;
    let x = data.features().to_tensor(&Device::Cpu)?;
    let mean = x.mean_keepdim(0)?;
    let x = x.broadcast_sub(&mean)?;

    let (start, mut history) = (Instant::now(), VecDeque::new());
    let mut point = Tensor::zeros((x.dim(1)? + 1, names.len()), DType::F32, &Device::Cpu)?;
    let (mut value, mut gradient) = evaluate(&x, &labels, l2, &point)?;
    'descent: while value > target {
        let mut step = direction(&gradient, &history)?;
        for _ in 0..20 {
            let next = (&point + &step)?;
            let (next_value, next_gradient) = evaluate(&x, &labels, l2, &next)?;
            if next_value < value + 1e-4 * dot(&gradient, &step)? {
                let change = (&next_gradient - gradient)?;
                let product = dot(&step, &change)?;
                history.push_back((step, change, product));
                history.drain(..history.len().saturating_sub(HISTORY));
                (point, value, gradient) = (next, next_value, next_gradient);
                continue 'descent;
            }
            step = (step * 0.4)?;
        }
        break;
    }
    let seconds = start.elapsed().as_secs_f64();

    let (weight, bias) = split(&point)?;
    let bias = (bias - mean.matmul(&weight)?)?.flatten_all()?;
    candle_core::safetensors::save(&HashMap::from([("weight", weight.t()?), ("bias", bias)]), out)?;
    Ok(json!({"seconds": seconds}))
}
