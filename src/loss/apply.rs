//! From a loss to a public tensor function: checks, row weights, reduction, and the fused CPU path.

use std::ops::Range;
use std::sync::OnceLock;

use candle_core::{CpuStorage, CustomOp1, DType, Device, Layout, Result, Shape, Tensor, bail};
use rayon::prelude::*;

use super::{Block, RowLoss, Terms, Wants};
use crate::simd::{math, vectorize};

/// How the rows' losses become the result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reduction {
    /// Their mean, or with weights their weighted mean: a scalar.
    #[default]
    Mean,
    /// Their weighted sum: a scalar.
    Sum,
    /// Each row's weighted loss: `[rows]`.
    None,
}

/// Settings common to all losses.
#[derive(Clone, Debug)]
pub struct Options {
    /// The lead that hinge losses ask for. The default is 1.
    pub margin: f64,
    /// A weight for each row, `[rows]`.
    pub weights: Option<Tensor>,
    /// The default is the mean.
    pub reduction: Reduction,
}

impl Default for Options {
    fn default() -> Self {
        Self { margin: 1.0, weights: None, reduction: Reduction::Mean }
    }
}

/// A class for each row.
pub(crate) struct Labels {
    pub(crate) labels: Vec<u32>,
    pub(crate) classes: usize,
}

impl Labels {
    pub(super) fn from_tensor(scores: &Tensor, labels: &Tensor) -> Result<Self> {
        let (rows, classes) = scores.dims2()?;
        if labels.dims() != [rows] {
            bail!("scores {:?} need labels of shape [{rows}], not {:?}", scores.dims(), labels.dims());
        }
        let labels = indices(labels)?;
        if let Some(row) = labels.iter().position(|&label| label as usize >= classes) {
            bail!("the label of row {row} is {}, but there are {classes} classes", labels[row]);
        }
        Ok(Self { labels, classes })
    }

    /// The labels as [rows, 1].
    pub(super) fn tensors(&self, rows: Range<usize>, device: &Device) -> Result<Vec<Tensor>> {
        Ok(vec![Tensor::from_slice(&self.labels[rows.clone()], (rows.len(), 1), device)?])
    }
}

/// A mask [rows, classes] of where `labels` [rows, 1] point.
pub(super) fn is_label(scores: &Tensor, labels: &Tensor) -> Result<Tensor> {
    Tensor::arange(0, scores.dim(1)? as u32, scores.device())?.unsqueeze(0)?.broadcast_eq(labels)
}

/// The elements of a tensor of any integer type.
pub(super) fn indices(tensor: &Tensor) -> Result<Vec<u32>> {
    if !tensor.dtype().is_int() {
        bail!("labels and indices must be integers, not {:?}", tensor.dtype());
    }
    if tensor.dtype() == DType::U32 {
        return tensor.flatten_all()?.to_vec1();
    }
    let wide: Vec<i64> = tensor.flatten_all()?.to_dtype(DType::I64)?.to_vec1()?;
    if let Some(index) = wide.iter().find(|&&index| u32::try_from(index).is_err()) {
        bail!("{index} is not a valid label or index");
    }
    Ok(wide.into_iter().map(|index| index as u32).collect())
}

pub(super) fn runs_kernel(scores: &Tensor) -> bool {
    scores.device().is_cpu() && scores.dtype() == DType::F32
}

/// With `targets`, the formula runs on them instead of those that the loss holds.
pub(super) fn apply(
    loss: impl RowLoss + 'static,
    scores: &Tensor,
    targets: Option<Tensor>,
    options: &Options,
) -> Result<Tensor> {
    let (rows, dtype) = (scores.dims2()?.0, scores.dtype());
    if scores.elem_count() == 0 || !dtype.is_float() {
        bail!("scores must be floats and not empty, but are {dtype:?} {:?}", scores.dims());
    }
    // Half precision has too little range and too few digits for sums of exponentials.
    let working = if dtype == DType::F64 { dtype } else { DType::F32 };
    let each = if runs_kernel(scores) && targets.is_none() {
        let factor = match options.reduction {
            Reduction::Mean if options.weights.is_none() => Some(1.0 / rows as f64),
            Reduction::Sum if options.weights.is_none() => Some(1.0),
            _ => None,
        };
        let fused = scores.contiguous()?.apply_op1(Fused {
            loss: Box::new(loss),
            factor,
            slopes: OnceLock::new(),
        })?;
        if factor.is_some() {
            return Ok(fused);
        }
        fused
    } else {
        let targets = match targets {
            Some(targets) => vec![targets.to_dtype(working)?],
            None => loss.targets(0..rows, scores.device())?,
        };
        loss.formula(&scores.to_dtype(working)?.contiguous()?, &targets)?
    };

    let weights = options.weights.as_ref().map(|weights| weights.to_dtype(working)).transpose()?;
    let each = match &weights {
        Some(weights) if weights.dims() != [rows] => {
            bail!("weights must have the shape [{rows}], not {:?}", weights.dims())
        }
        Some(weights) => (each * weights)?,
        None => each,
    };
    match (options.reduction, weights) {
        (Reduction::None, _) => Ok(each),
        (Reduction::Sum, _) => each.sum_all(),
        (Reduction::Mean, None) => each.mean_all(),
        (Reduction::Mean, Some(weights)) => each.sum_all()? / weights.sum_all()?.maximum(1e-18)?,
    }?
    .to_dtype(dtype)
}

/// The kernel as one node of the autodiff graph. The forward step keeps the slopes for the backward one.
struct Fused {
    loss: Box<dyn RowLoss>,
    /// The result is the rows' sum times this, or else each row's loss.
    factor: Option<f64>,
    slopes: OnceLock<Tensor>,
}

impl CustomOp1 for Fused {
    fn name(&self) -> &'static str {
        "candle-linear-loss"
    }

    fn cpu_fwd(&self, storage: &CpuStorage, layout: &Layout) -> Result<(CpuStorage, Shape)> {
        let (loss, (rows, width)) = (&*self.loss, layout.shape().dims2()?);
        let scores = &storage.as_slice::<f32>()?[layout.start_offset()..][..rows * width];
        let (mut values, mut slopes) = (vec![0.0; rows], vec![0.0; scores.len()]);
        let (size, factor) = (2048usize.div_ceil(width), self.factor.unwrap_or(1.0));
        let blocks = values.par_chunks_mut(size).zip(slopes.par_chunks_mut(size * width)).enumerate();
        blocks.with_min_len(16).for_each_init(
            <(Terms, Vec<f32>)>::default,
            |(terms, zeros), (index, (values, slopes))| {
                let rows = index * size..index * size + values.len();
                zeros.resize(loss.duals_of(&rows).len(), 0.0);
                let scores = &scores[loss.scores_of(&rows)];
                terms.fill(
                    loss,
                    &Block {
                        rows,
                        scores,
                        multipliers: zeros,
                        sharpness: Block::SHARP,
                        wants: Wants::Nothing,
                    },
                );
                values.copy_from_slice(&terms.value);
                vectorize(
                    #[inline(always)]
                    || math::map(&terms.slopes, slopes, |slope| slope * factor as f32),
                );
            },
        );
        let _ = self.slopes.set(Tensor::from_vec(slopes, (rows, width), &Device::Cpu)?);
        Ok(match self.factor {
            Some(factor) => {
                (CpuStorage::F32(vec![(math::sum_f64(&values) * factor) as f32]), Shape::from(()))
            }
            None => (CpuStorage::F32(values), Shape::from(rows)),
        })
    }

    fn bwd(&self, _scores: &Tensor, _loss: &Tensor, upstream: &Tensor) -> Result<Option<Tensor>> {
        let Some(slopes) = self.slopes.get() else { bail!("the backward step came before the forward one") };
        match self.factor.map(|_| upstream.to_scalar::<f32>()).transpose()? {
            Some(1.0) => Ok(slopes.clone()),
            Some(upstream) => slopes * f64::from(upstream),
            None => slopes.broadcast_mul(&upstream.unsqueeze(1)?),
        }
        .map(Some)
    }
}
