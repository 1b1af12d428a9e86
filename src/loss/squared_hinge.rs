//! The squared hinge, `max(0, margin − z)²`: smooth, and harder on large mistakes.

use candle_core::{Result, Tensor};

use super::curve::{Curve, Point, positive, positive_part};
use super::{Comparison, Options, PerOutput, Rivals};
use crate::simd::real::Real;

/// `Σ_{c≠y} max(0, margin + s_c − s_y)²`, with the shapes of [`hinge`](super::hinge).
pub fn squared_hinge(scores: &Tensor, labels: &Tensor, options: &Options) -> Result<Tensor> {
    Rivals::apply(SquaredHinge(options.margin), scores, labels, options)
}

/// `Σ max(0, margin − t s)²` over outputs, with the shapes of [`binary_hinge`](super::binary_hinge).
pub fn binary_squared_hinge(scores: &Tensor, signs: &Tensor, options: &Options) -> Result<Tensor> {
    PerOutput::apply(SquaredHinge(options.margin), Comparison::Sign, scores, signs, options)
}

/// Holds the margin.
#[derive(Clone, Copy)]
pub(crate) struct SquaredHinge(pub(crate) f64);

impl Curve for SquaredHinge {
    const SLOPES: [f64; 2] = [f64::NEG_INFINITY, 0.0];

    #[inline(always)]
    fn at<F: Real>(self, z: F, _: F, _: F) -> Point<F> {
        let (shortfall, two) = (positive(F::of(self.0) - z), F::of(2.0));
        Point::smooth(
            shortfall * shortfall,
            -two * shortfall,
            if shortfall > F::ZERO { two } else { F::ZERO },
        )
    }

    #[inline(always)]
    fn conjugate(self, a: f64) -> f64 {
        a * self.0 + 0.25 * a * a
    }

    fn formula(self, z: &Tensor) -> Result<Tensor> {
        positive_part(&(self.0 - z)?)?.sqr()
    }
}
