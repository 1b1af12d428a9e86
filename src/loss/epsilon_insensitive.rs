//! Support vector regression, `max(0, |z| − ε)`: no loss inside a tube around the target.

use candle_core::{Result, Tensor};

use super::curve::{Curve, Point, positive, positive_part};
use super::{Comparison, Options, PerOutput};
use crate::simd::real::Real;

/// `Σ max(0, |s − t| − ε)` over outputs, with the shapes of [`squared`](super::squared).
pub fn epsilon_insensitive(
    scores: &Tensor,
    targets: &Tensor,
    epsilon: f64,
    options: &Options,
) -> Result<Tensor> {
    if !(epsilon >= 0.0 && epsilon.is_finite()) {
        candle_core::bail!("epsilon must be 0 or more, not {epsilon}");
    }
    PerOutput::apply(EpsilonInsensitive(epsilon), Comparison::Residual, scores, targets, options)
}

/// Holds ε.
#[derive(Clone, Copy)]
pub(crate) struct EpsilonInsensitive(pub(crate) f64);

// It is two hinges back to back, so the smoothed slope is the sum of two clipped ramps.
impl Curve for EpsilonInsensitive {
    const KINKED: bool = true;
    const SLOPES: [f64; 2] = [-1.0, 1.0];

    #[inline(always)]
    fn at<F: Real>(self, z: F, multiplier: F, sharpness: F) -> Point<F> {
        let epsilon = F::of(self.0);
        let (above, below) = (multiplier + (z - epsilon) * sharpness, multiplier + (z + epsilon) * sharpness);
        let (up, down) = (above.clamp(F::ZERO, F::ONE), below.clamp(-F::ONE, F::ZERO));
        let curvature = if up == above || down == below { sharpness } else { F::ZERO };
        let minorant = up * (z - epsilon) + down * (z + epsilon);
        Point { value: positive(z.abs() - epsilon), minorant, slope: up + down, curvature }
    }

    #[inline(always)]
    fn conjugate(self, a: f64) -> f64 {
        self.0 * a.abs()
    }

    fn formula(self, z: &Tensor) -> Result<Tensor> {
        positive_part(&(z.abs()? - self.0)?)
    }

    fn line(self, z: &Tensor, multipliers: &Tensor, mu: f64) -> Result<(Tensor, Tensor)> {
        let (above, below) = ((z - self.0)?, (z + self.0)?);
        let up = (multipliers + (above.detach() / mu)?)?.clamp(0.0, 1.0)?;
        let down = (multipliers + (below.detach() / mu)?)?.clamp(-1.0, 0.0)?;
        Ok(((&up + &down)?, ((up * above)? + (down * below)?)?))
    }
}
