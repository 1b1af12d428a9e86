//! A whole linear model as a candle module.

use candle_core::{DType, Module, Result, Tensor, bail};

use super::PackedLinear;
use super::decoder::{Decoder, by_rows};
use super::steps::{RbfStep, TailStep};
use crate::PatchFeatures;
use crate::tensors::cast;

/// A linear model with all its steps, from [`Model::module`](crate::Model::module): the treatment of extreme cells,
/// any basis, offsets, the class coding, calibration and thresholds. Its answers are those of
/// [`predict`](crate::Model::predict), and gradients reach the features.
///
/// It takes features [..., features] of any type. `forward` gives `f32`, or `f64` for features of `f64`:
///
/// | Task | `forward` | [`predictions`](Self::predictions) |
/// |---|---|---|
/// | Classes, preferences | [..., classes]: logits, whose softmax is the probabilities | `u32` `[...]`: the class |
/// | Multi-label | [..., labels]: logits, whose sigmoid is the probabilities | `u8` [..., labels]: 1 for each label given |
/// | Regression, ranking | [..., outputs]: the values, in the targets' units | The same in `f64` |
/// | Outliers | [..., 1]: the score, which is negative for an outlier | `u8` `[...]`: 1 for an outlier |
///
/// A patch basis takes what [`PatchFeatures`] takes, and does not round its features to bytes as `predict` does.
#[derive(Clone, Debug)]
pub struct LinearModel {
    pub(crate) features: usize,
    pub(crate) tails: Option<TailStep>,
    pub(crate) basis: Option<BasisStep>,
    pub(crate) offset: Option<Tensor>,
    pub(crate) layer: PackedLinear,
    pub(crate) decoder: Decoder,
}

#[derive(Clone, Debug)]
pub(crate) enum BasisStep {
    Rbf(RbfStep),
    Patches(PatchFeatures),
}

impl LinearModel {
    /// The raw scores of [`Predictions`](crate::Predictions), `f32` [..., outputs].
    pub fn scores(&self, features: &Tensor) -> Result<Tensor> {
        if let Some(BasisStep::Patches(patches)) = &self.basis {
            return self.scores_after_basis(&patches.forward(features)?);
        }
        if features.dims().last() != Some(&self.features) {
            bail!(
                "the model takes features of the shape [..., {}], not {:?}",
                self.features,
                features.dims()
            );
        }
        let features = if features.dtype().is_int() { cast(features, DType::F64)? } else { features.clone() };
        by_rows(&features, |rows| {
            let rows = rows.apply(&self.tails.as_ref())?;
            match &self.basis {
                Some(BasisStep::Rbf(basis)) => self.scores_after_basis(&basis.forward(&rows)?),
                _ => self.scores_after_basis(&rows),
            }
        })
    }

    fn scores_after_basis(&self, rows: &Tensor) -> Result<Tensor> {
        let shift = |offset: &Tensor| rows.to_dtype(offset.dtype())?.broadcast_sub(offset);
        self.layer.forward(&self.offset.as_ref().map_or(Ok(rows.clone()), shift)?.to_dtype(DType::F32)?)
    }

    /// `f32` [..., classes], for a model of classes or labels.
    pub fn probabilities(&self, features: &Tensor) -> Result<Tensor> {
        by_rows(&self.scores(features)?, |scores| self.decoder.probabilities(scores))
    }

    /// The model's answers. Classes are numbered as in [`Inputs::names`](crate::Inputs::names).
    pub fn predictions(&self, features: &Tensor) -> Result<Tensor> {
        by_rows(&self.scores(features)?, |scores| self.decoder.predictions(scores))
    }
}

impl Module for LinearModel {
    fn forward(&self, features: &Tensor) -> Result<Tensor> {
        let dtype = if features.dtype() == DType::F64 { DType::F64 } else { DType::F32 };
        by_rows(&self.scores(features)?, |scores| self.decoder.outputs(scores)?.to_dtype(dtype))
    }
}
