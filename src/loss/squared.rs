//! Least squares, `½ z²`.

use candle_core::{Result, Tensor};

use super::curve::{Curve, Point};
use super::{Comparison, Options, PerOutput};
use crate::simd::real::Real;

/// `Σ ½ (s − t)²` over outputs. `scores` and `targets` are both `[rows]` or [..., outputs].
pub fn squared(scores: &Tensor, targets: &Tensor, options: &Options) -> Result<Tensor> {
    PerOutput::apply(Squared, Comparison::Residual, scores, targets, options)
}

#[derive(Clone, Copy)]
pub(crate) struct Squared;

impl Curve for Squared {
    const QUADRATIC: bool = true;
    const SLOPES: [f64; 2] = [f64::NEG_INFINITY, f64::INFINITY];

    #[inline(always)]
    fn at<F: Real>(self, z: F, _: F, _: F) -> Point<F> {
        Point::smooth(F::of(0.5) * z * z, z, F::ONE)
    }

    #[inline(always)]
    fn conjugate(self, a: f64) -> f64 {
        0.5 * a * a
    }

    fn formula(self, z: &Tensor) -> Result<Tensor> {
        z.sqr()? * 0.5
    }
}
