//! The logistic loss, `log(1 + exp(−z))`.

use candle_core::{Result, Tensor};

use super::curve::{Curve, Point, positive};
use super::{Comparison, Options, PerOutput};
use crate::simd::real::{Real, ln_1p, x_ln_x};

/// `Σ log(1 + exp(−t s))` over outputs, with the shapes of [`binary_hinge`](super::binary_hinge).
/// It is finite and accurate for any score. It has no margin. For targets of 0 and 1, use
/// [`binary_cross_entropy`](super::binary_cross_entropy()): here a 0 leaves the output out.
pub fn logistic(scores: &Tensor, signs: &Tensor, options: &Options) -> Result<Tensor> {
    PerOutput::apply(Logistic, Comparison::Sign, scores, signs, options)
}

#[derive(Clone, Copy)]
pub(crate) struct Logistic;

// Both forms use max(0, −z) + log(1 + exp(−|z|)), whose exponential cannot overflow.
impl Curve for Logistic {
    const SLOPES: [f64; 2] = [-1.0, 0.0];

    #[inline(always)]
    fn at<F: Real>(self, z: F, _: F, _: F) -> Point<F> {
        let odds = (-z.abs()).exp();
        let likelier = F::ONE / (F::ONE + odds);
        let wrong = if z < F::ZERO { likelier } else { odds * likelier };
        Point::smooth(positive(-z) + odds.ln_1p(), -wrong, odds * likelier * likelier)
    }

    /// The negative entropy of the probability `−a` of being wrong.
    #[inline(always)]
    fn conjugate(self, a: f64) -> f64 {
        x_ln_x(-a) + (1.0 + a) * ln_1p(a)
    }

    fn formula(self, z: &Tensor) -> Result<Tensor> {
        // One test chooses the branch of both terms, so their slopes add to −½ at zero.
        let wrong = z.lt(0.0)?;
        let linear = wrong.where_cond(&z.neg()?, &z.zeros_like()?)?;
        linear + (wrong.where_cond(z, &z.neg()?)?.exp()? + 1.0)?.log()?
    }
}
