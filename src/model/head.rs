//! `W x + b` on features that have been through any basis.

use std::sync::{Arc, OnceLock};

use candle_core::{DType, Device, Tensor};

use crate::matrix::tensor_file::{Reader, Writer};
use crate::matrix::{Multiplier, Packed};
use crate::simd::{Arithmetic, Precision};
use crate::tensors::Pool;
use crate::{LinearScores, Matrix, Result, Storage};

/// Fewer outputs leave too many lanes of [`Packed`] empty, and dot products are faster.
const MANY_OUTPUTS: usize = 24;

#[derive(Clone)]
pub(crate) struct Head {
    /// [outputs, columns].
    weight: Vec<f32>,
    pub(crate) bias: Vec<f32>,
    /// Subtracted in `f64` from what `weight` applies to.
    pub(crate) offset: Option<Vec<f64>>,
    /// The weights, packed for rows stored like the first that were scored.
    packed: OnceLock<Arc<(Kind, Multiplier)>>,
    /// The same for many outputs and any dense rows.
    panels: OnceLock<Arc<Packed>>,
}

/// How rows are stored: their type, their unit, and whether they are shifted.
type Kind = (Option<Storage>, f64, bool);

impl Head {
    pub(crate) fn new(weight: Vec<f32>, bias: Vec<f32>, offset: Option<Vec<f64>>) -> Self {
        Self { weight, bias, offset, packed: OnceLock::new(), panels: OnceLock::new() }
    }

    pub(crate) fn weight(&self) -> &[f32] {
        &self.weight
    }

    pub(crate) fn outputs(&self) -> usize {
        self.bias.len()
    }

    pub(crate) fn columns(&self) -> usize {
        self.weight.len() / self.outputs()
    }

    pub(crate) fn layer(&self, device: &Device) -> Result<LinearScores> {
        let weight = Tensor::from_slice(&self.weight, (self.outputs(), ()), device)?;
        Ok(LinearScores::new(weight, Tensor::new(&self.bias[..], device)?)?)
    }

    /// [rows, outputs].
    pub(crate) fn scores(&self, features: &Matrix, device: &Device) -> Result<Vec<f32>> {
        let shifted = self.offset.as_ref().map(|offset| features.less(offset));
        let features = shifted.as_ref().unwrap_or(features);
        if !device.is_cpu() {
            let (stored, unit) = features.to_narrow_tensor(device)?;
            let scores = self.layer(device)?.scores(&(stored.to_dtype(DType::F32)? * unit)?)?;
            return Ok(scores.flatten_all()?.to_vec1()?);
        }
        if self.outputs() >= MANY_OUTPUTS && !features.is_sparse() {
            let pack = || Arc::new(Packed::new(&self.weight, &self.bias, Arithmetic::F32));
            return Ok(self.panels.get_or_init(pack).scores(features, Pool::Rayon));
        }
        let kind = (features.storage(), features.unit(), features.is_shifted());
        let pack = || Multiplier::new(features, &mut self.weight.clone(), Precision::Full);
        Ok(match &**self.packed.get_or_init(|| Arc::new((kind, pack()))) {
            (first, packed) if *first == kind => packed.scores(features, &self.bias),
            _ => pack().scores(features, &self.bias),
        })
    }

    pub(super) fn write(&self, file: &mut Writer) {
        file.put("weight", &[self.outputs(), self.columns()], &self.weight);
        file.put("bias", &[self.outputs()], &self.bias);
        if let Some(offset) = &self.offset {
            file.put("offset", &[offset.len()], offset);
        }
    }

    pub(super) fn read(file: &Reader, outputs: usize, columns: usize) -> Result<Self> {
        let offset = file.has("offset").then(|| file.get("offset", &[columns])).transpose()?;
        Ok(Self::new(file.get("weight", &[outputs, columns])?, file.get("bias", &[outputs])?, offset))
    }
}

impl std::fmt::Debug for Head {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} × {} weights", self.outputs(), self.columns())
    }
}
