//! Least squares, `½ z²`.

use candle_core::{Result, Tensor};

use super::curve::{Curve, Point};
use super::{Comparison, Options, PerOutput};

/// `Σ ½ (s − t)²` over outputs. `scores` and `targets` are both `[rows]` or [rows, outputs].
pub fn squared(scores: &Tensor, targets: &Tensor, options: &Options) -> Result<Tensor> {
    PerOutput::apply(Squared, Comparison::Residual, scores, targets, options)
}

#[derive(Clone, Copy)]
pub(crate) struct Squared;

impl Curve for Squared {
    #[inline(always)]
    fn at(self, z: f32, _: f32, _: f32) -> Point {
        Point::smooth(0.5 * z * z, z, 1.0)
    }

    fn formula(self, z: &Tensor) -> Result<Tensor> {
        z.sqr()? * 0.5
    }
}
