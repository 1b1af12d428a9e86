//! The squared hinge, `max(0, margin − z)²`: smooth, and harder on large mistakes.

use candle_core::{Result, Tensor};

use super::curve::{Curve, Point, positive, positive_part};
use super::{Comparison, Options, PerOutput, Rivals};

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
    #[inline(always)]
    fn at(self, z: f32, _: f32, _: f32) -> Point {
        let shortfall = positive(self.0 as f32 - z);
        Point::smooth(shortfall * shortfall, -2.0 * shortfall, if shortfall > 0.0 { 2.0 } else { 0.0 })
    }

    fn formula(self, z: &Tensor) -> Result<Tensor> {
        positive_part(&(self.0 - z)?)?.sqr()
    }
}
