//! The hinge, `max(0, margin − z)`: no loss once the right answer leads by the margin.

use candle_core::{Result, Tensor};

use super::curve::{Curve, Point, positive, positive_part};
use super::{Comparison, Options, PerOutput, Rivals};
use crate::simd::real::Real;

/// The multiclass SVM loss with the sum rule (Weston and Watkins): `Σ_{c≠y} max(0, margin + s_c − s_y)`.
///
/// `scores` is [..., classes] and `labels` is `[...]`, of any integer type.
pub fn hinge(scores: &Tensor, labels: &Tensor, options: &Options) -> Result<Tensor> {
    Rivals::apply(Hinge(options.margin), scores, labels, options)
}

/// The binary SVM loss, summed over outputs: `Σ max(0, margin − t s)`.
///
/// `scores` and `signs` are both `[rows]` or [..., outputs]. A sign `t` is +1, −1, or 0 to leave that
/// output out. A row whose signs are all the `ignore_index` does not count in the mean.
pub fn binary_hinge(scores: &Tensor, signs: &Tensor, options: &Options) -> Result<Tensor> {
    PerOutput::apply(Hinge(options.margin), Comparison::Sign, scores, signs, options)
}

/// Preference ranking: `Σ max(0, margin − s_a + s_b)` over each row's pairs "class `a` beats class `b`".
///
/// `scores` is [..., classes]. `pairs` is [pairs, 3], of any integer type, and lists `(row, a, b)`, with the rows
/// numbered in order. A pair whose `a` is the `ignore_index` is padding.
pub fn preference(scores: &Tensor, pairs: &Tensor, options: &Options) -> Result<Tensor> {
    super::Pairs::apply(Hinge(options.margin), scores, pairs, options)
}

/// The one-class SVM's loss, `max(0, −s) / ν`, for `scores` `[rows]` of the form `w·x − ρ`. The whole
/// objective adds `½‖w‖² − ρ`.
pub fn one_class(scores: &Tensor, nu: f64, options: &Options) -> Result<Tensor> {
    if !(nu > 0.0 && nu <= 1.0) {
        candle_core::bail!("nu must be above 0 and at most 1, not {nu}");
    }
    options.check(&[])?;
    let options = Options { ignore_index: None, ..options.clone() };
    PerOutput::apply(Hinge(0.0), Comparison::Sign, scores, &scores.ones_like()?, &options)? / nu
}

/// Holds the margin.
#[derive(Clone, Copy)]
pub(crate) struct Hinge(pub(crate) f64);

impl Curve for Hinge {
    const KINKED: bool = true;
    const SLOPES: [f64; 2] = [-1.0, 0.0];

    #[inline(always)]
    fn at<F: Real>(self, z: F, multiplier: F, sharpness: F) -> Point<F> {
        let shortfall = F::of(self.0) - z;
        let free = multiplier - shortfall * sharpness;
        let slope = free.clamp(-F::ONE, F::ZERO);
        let curvature = if slope == free { sharpness } else { F::ZERO };
        Point { value: positive(shortfall), minorant: -slope * shortfall, slope, curvature }
    }

    #[inline(always)]
    fn conjugate(self, a: f64) -> f64 {
        a * self.0
    }

    fn formula(self, z: &Tensor) -> Result<Tensor> {
        positive_part(&(self.0 - z)?)
    }

    fn line(self, z: &Tensor, multipliers: &Tensor, mu: f64) -> Result<(Tensor, Tensor)> {
        let excess = (z - self.0)?;
        let slope = (multipliers + (excess.detach() / mu)?)?.clamp(-1.0, 0.0)?;
        let line = (&slope * excess)?;
        Ok((slope, line))
    }
}
