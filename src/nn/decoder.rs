//! From a model's scores [rows, outputs] to its answers, in tensor operations. `model/decide.rs` and
//! `model/coding.rs` do the same for `predict`.

use candle_core::{DType, Device, Result, Tensor, bail};

use crate::Loss;
use crate::loss::{Curve, Logistic};

/// The type of steps that `predict` takes in `f64`. Metal has none.
pub(crate) fn wide_type(device: &Device) -> DType {
    if device.is_metal() { DType::F32 } else { DType::F64 }
}

/// A vector on `device`, in its wide type.
pub(crate) fn wide(values: &[f64], device: &Device) -> Result<Tensor> {
    Tensor::new(values, &Device::Cpu)?.to_dtype(wide_type(device))?.to_device(device)
}

#[derive(Clone, Debug)]
pub(crate) enum Decoder {
    /// One class for each row.
    Classes {
        code: Code,
        calibration: f64,
        threshold: Option<f64>,
    },
    /// Any set of labels. The thresholds are `f32`, one for all or one for each.
    Labels {
        calibration: f64,
        thresholds: Option<Tensor>,
    },
    Values {
        offset: Option<Tensor>,
        is_logarithm: bool,
    },
    Outliers,
}

/// How outputs stand for classes.
#[derive(Clone, Debug)]
pub(crate) enum Code {
    /// Each class has its own.
    Plain,
    /// Each class has its own, which is its log-odds against the rest.
    Odds,
    /// One output `s` stands for `(0, sign · s)`.
    Binary { sign: f64 },
    /// Each class's outputs, flat, and the signs that it wants from them, [classes, classes − 1].
    Votes { outputs: Tensor, signs: Tensor },
    /// The class whose code word has the least loss wins. `signs` is [outputs, classes].
    Words { signs: Tensor, loss: Loss },
}

impl Code {
    /// [rows, classes], whose first maximum is the likeliest class.
    fn class_scores(&self, scores: &Tensor) -> Result<Tensor> {
        match self {
            Self::Plain | Self::Odds => Ok(scores.clone()),
            Self::Binary { sign } => Tensor::cat(&[scores.zeros_like()?, (scores * *sign)?], 1),
            Self::Votes { outputs, signs } => {
                let (classes, rivals) = signs.dims2()?;
                let own = scores.to_dtype(signs.dtype())?.contiguous()?.index_select(outputs, 1)?;
                let own = own.reshape((scores.dim(0)?, classes, rivals))?;
                let votes = own.gt(0.0)?.broadcast_eq(&signs.gt(0.0)?)?.to_dtype(signs.dtype())?.sum(2)?;
                let sum = own.broadcast_mul(signs)?.sum(2)?;
                votes + ((&sum / (sum.abs()? + 1.0)?)? * 0.5)?
            }
            Self::Words { signs, loss } => {
                let (each, curve) = (
                    scores.to_dtype(signs.dtype())?.reshape((scores.elem_count(), 1))?,
                    loss.per_output(1.0, 1, Vec::new(), None),
                );
                let cost = |sign: f64| {
                    let losses =
                        curve.formula(&each, &[(each.zeros_like()? + sign)?])?.reshape(scores.shape())?;
                    losses.matmul(&signs.eq(sign)?.to_dtype(signs.dtype())?)
                };
                (cost(1.0)? + cost(-1.0)?)?.neg()
            }
        }
    }
}

impl Decoder {
    /// Logits for classes and labels, and otherwise the answers' numbers.
    pub(crate) fn outputs(&self, scores: &Tensor) -> Result<Tensor> {
        match self {
            Self::Classes { code: Code::Odds, calibration, .. } => Logistic.formula(scores)? * -calibration,
            Self::Classes { code, calibration, .. } => code.class_scores(scores)? * *calibration,
            Self::Labels { calibration, .. } => scores * *calibration,
            Self::Values { offset, is_logarithm } => {
                let values = scores.to_dtype(wide_type(scores.device()))?;
                let values =
                    offset.as_ref().map_or(Ok(values.clone()), |offset| values.broadcast_add(offset))?;
                if *is_logarithm { values.exp()?.minimum(f32::MAX) } else { Ok(values) }
            }
            Self::Outliers => Ok(scores.clone()),
        }
    }

    pub(crate) fn probabilities(&self, scores: &Tensor) -> Result<Tensor> {
        let probabilities = match self {
            Self::Classes { .. } => candle_nn::ops::softmax(&self.outputs(scores)?, 1),
            Self::Labels { .. } => Logistic.formula(&self.outputs(scores)?)?.neg()?.exp(),
            _ => bail!("only a model of classes or labels gives probabilities"),
        };
        probabilities?.to_dtype(scores.dtype())
    }

    pub(crate) fn predictions(&self, scores: &Tensor) -> Result<Tensor> {
        match self {
            Self::Classes { code, threshold: None, .. } => code.class_scores(scores)?.argmax(1),
            Self::Classes { threshold: Some(threshold), .. } => {
                self.probabilities(scores)?.narrow(1, 1, 1)?.squeeze(1)?.ge(*threshold)?.to_dtype(DType::U32)
            }
            Self::Labels { thresholds: None, .. } => scores.gt(0.0),
            Self::Labels { thresholds: Some(thresholds), .. } => {
                self.probabilities(scores)?.broadcast_ge(thresholds)
            }
            Self::Values { .. } => self.outputs(scores),
            Self::Outliers => scores.squeeze(1)?.lt(0.0),
        }
    }
}

/// Applies a `step` on [rows, width] to a tensor [..., width], keeping the leading shape.
pub(crate) fn by_rows(tensor: &Tensor, step: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    let Some((&width, shape)) = tensor.dims().split_last() else { bail!("features must not be a scalar") };
    let result = step(&tensor.reshape((shape.iter().product::<usize>(), width))?)?;
    result.reshape([shape, &result.dims()[1..]].concat())
}
