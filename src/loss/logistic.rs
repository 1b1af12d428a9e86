//! The logistic loss, `log(1 + exp(−z))`.

use candle_core::{Result, Tensor};

use super::curve::{Curve, Point, positive};
use super::{Comparison, Options, PerOutput};
use crate::simd::math;

/// `Σ log(1 + exp(−t s))` over outputs, with the shapes of [`binary_hinge`](super::binary_hinge).
/// It is finite and accurate for any score. It has no margin.
pub fn logistic(scores: &Tensor, signs: &Tensor, options: &Options) -> Result<Tensor> {
    PerOutput::apply(Logistic, Comparison::Sign, scores, signs, options)
}

#[derive(Clone, Copy)]
pub(crate) struct Logistic;

// Both forms use max(0, −z) + log(1 + exp(−|z|)), whose exponential cannot overflow.
impl Curve for Logistic {
    #[inline(always)]
    fn at(self, z: f32, _: f32, _: f32) -> Point {
        let odds = math::exp(-z.abs());
        let likelier = 1.0 / (1.0 + odds);
        let wrong = if z < 0.0 { likelier } else { odds * likelier };
        Point::smooth(positive(-z) + math::ln_1p(odds), -wrong, odds * likelier * likelier)
    }

    fn formula(self, z: &Tensor) -> Result<Tensor> {
        // One test chooses the branch of both terms, so their slopes add to −½ at zero.
        let wrong = z.lt(0.0)?;
        let linear = wrong.where_cond(&z.neg()?, &z.zeros_like()?)?;
        linear + (wrong.where_cond(z, &z.neg()?)?.exp()? + 1.0)?.log()?
    }
}
