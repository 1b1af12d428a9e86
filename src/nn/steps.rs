//! What a model does to features [rows, features] before its score layer, in tensor operations.

use candle_core::{DType, Device, Module, Result, Tensor};

use super::decoder::{wide, wide_type};
use crate::basis::{LARGEST, Rbf, Tail, Tails};

/// The treatment of extreme cells in `basis/tails.rs`, with a number of each kind for each feature. Those of a
/// feature that is not treated change nothing.
#[derive(Clone, Debug)]
pub(crate) struct TailStep {
    median: Tensor,
    valid: [Tensor; 2],
    clip: [Tensor; 2],
    unit: Tensor,
    is_compressed: Tensor,
}

impl TailStep {
    pub(crate) fn new(tails: &Tails, features: usize, device: &Device) -> Result<Self> {
        let each = |own: &dyn Fn(&Tail) -> Option<f64>, otherwise: f64| {
            let values = (0..features).map(|feature| tails.of(feature).and_then(own).unwrap_or(otherwise));
            wide(&values.collect::<Vec<_>>(), device)
        };
        let ends = |range: fn(&Tail) -> Option<[f64; 2]>| -> Result<_> {
            Ok([
                each(&|tail| Some(range(tail)?[0]), f64::NEG_INFINITY)?,
                each(&|tail| Some(range(tail)?[1]), f64::INFINITY)?,
            ])
        };
        Ok(Self {
            median: each(&|tail| Some(tail.median), 0.0)?,
            valid: ends(|tail| tail.valid)?,
            clip: ends(|tail| tail.clip)?,
            unit: each(&|tail| tail.unit, 1.0)?,
            is_compressed: each(&|tail| tail.unit, 0.0)?.gt(0.0)?,
        })
    }
}

impl Module for TailStep {
    fn forward(&self, features: &Tensor) -> Result<Tensor> {
        let cells = features.to_dtype(self.median.dtype())?;
        let is_code = (cells.broadcast_lt(&self.valid[0])? + cells.broadcast_gt(&self.valid[1])?)?;
        let cells = is_code.where_cond(&self.median.broadcast_as(cells.shape())?, &cells)?;
        let cells = cells.broadcast_maximum(&self.clip[0])?.broadcast_minimum(&self.clip[1])?;
        let leads = cells.broadcast_sub(&self.median)?.broadcast_div(&self.unit)?;
        let compressed = asinh(&leads)?.broadcast_mul(&self.unit)?.broadcast_add(&self.median)?;
        self.is_compressed.broadcast_as(cells.shape())?.where_cond(&compressed, &cells)
    }
}

/// `log(|z| + √(z² + 1))`, with the sign of `z`.
fn asinh(z: &Tensor) -> Result<Tensor> {
    let size = (z.abs()? + (z.sqr()? + 1.0)?.sqrt()?)?.log()?;
    z.lt(0.0)?.where_cond(&size.neg()?, &size)
}

/// `exp(−γ ‖z − landmark‖²)` for each landmark, where `z = (x − offset) · scale`.
#[derive(Clone, Debug)]
pub(crate) struct RbfStep {
    offset: Tensor,
    scale: Tensor,
    /// [features, size], and each one's squared length.
    landmarks: Tensor,
    squares: Tensor,
    gamma: f64,
}

impl RbfStep {
    pub(crate) fn new(basis: &Rbf, device: &Device) -> Result<Self> {
        let landmarks = Tensor::from_slice(&basis.landmarks, (basis.size(), ()), device)?;
        Ok(Self {
            offset: wide(&basis.scaling.offset, device)?,
            scale: wide(&basis.scaling.scale, device)?,
            squares: landmarks.sqr()?.sum(1)?,
            landmarks: landmarks.t()?,
            gamma: basis.gamma,
        })
    }
}

impl Module for RbfStep {
    fn forward(&self, features: &Tensor) -> Result<Tensor> {
        let scaled = features
            .to_dtype(wide_type(features.device()))?
            .broadcast_sub(&self.offset)?
            .broadcast_mul(&self.scale)?;
        let scaled = scaled.clamp(-LARGEST, LARGEST)?.to_dtype(DType::F32)?;
        let squares = scaled.sqr()?.sum_keepdim(1)?.broadcast_add(&self.squares)?;
        ((squares - (scaled.matmul(&self.landmarks)? * 2.0)?)?.relu()? * -self.gamma)?.exp()
    }
}
