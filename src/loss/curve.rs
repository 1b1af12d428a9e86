//! A loss of one number `z`, such as the lead of the right class over a rival, or a residual.

use std::ops::Range;

use candle_core::{Result, Tensor};

use super::exact::Smoothing;
use super::margins::Outer;
use super::row_loss::{Block, Smoothed, Terms, Wants};
use crate::simd::real::Real;
use crate::simd::{math, vectorize};

pub(crate) trait Curve: Copy + Send + Sync + 'static {
    /// Whether it has kinks, and so one dual value for each `z`: its slope.
    const KINKED: bool = false;

    /// Whether it is a parabola, which one Newton step minimises.
    const QUADRATIC: bool = false;
    /// The least and the greatest slope, which bound the domain of the conjugate.
    const SLOPES: [f64; 2];

    /// The kernel. It must be `#[inline(always)]` and free of calls, so that it vectorises.
    fn at<F: Real>(self, z: F, multiplier: F, sharpness: F) -> Point<F>;

    /// The convex conjugate `sup_z (a z − curve(z))`, for a slope `a` in its domain.
    fn conjugate(self, a: f64) -> f64;

    /// The formula, element by element.
    fn formula(self, z: &Tensor) -> Result<Tensor>;

    /// With kinks: the smoothed slope, held constant, and the line of that slope below the curve.
    fn line(self, _z: &Tensor, _centres: &Tensor, _mu: f64) -> Result<(Tensor, Tensor)> {
        candle_core::bail!("a smooth curve has no dual values")
    }

    /// Smooths every element of `z`, and adds up each row's by `total`.
    fn smoothed(
        self,
        z: &Tensor,
        multipliers: &Tensor,
        mu: f64,
        total: impl Fn(Tensor) -> Result<Tensor>,
    ) -> Result<Smoothed> {
        let multipliers = multipliers.reshape(z.shape())?;
        let (slopes, line) = self.line(z, &multipliers, mu)?;
        let distance = total((&slopes - multipliers)?.sqr()?)?;
        Ok(Smoothed { minorant: total(line)?, distance, duals: slopes.flatten_all()? })
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Point<F> {
    pub(super) value: F,
    /// The line of this slope that touches the curve from below, at `z`.
    pub(super) minorant: F,
    pub(super) slope: F,
    pub(super) curvature: F,
}

impl<F: Real> Point<F> {
    #[inline(always)]
    pub(super) fn smooth(value: F, slope: F, curvature: F) -> Self {
        Self { value, minorant: value, slope, curvature }
    }
}

impl<C: Curve> Outer for C {
    fn is_kinked(&self) -> bool {
        C::KINKED
    }

    fn is_symmetric(&self) -> bool {
        C::SLOPES[1] > 0.0
    }

    fn derive(&self, margins: &mut [f64], smoothing: Smoothing, duals: &mut [f64], curvature: &mut [f64]) {
        let (curve, sharpness) = (*self, smoothing.mu.recip());
        if C::KINKED {
            duals.copy_from_slice(smoothing.multipliers);
        }
        vectorize(
            #[inline(always)]
            || {
                for (z, (dual, curvature)) in margins.iter_mut().zip(duals.iter_mut().zip(curvature)) {
                    let point = curve.at(*z, *dual, sharpness);
                    (*z, *dual, *curvature) = (point.value, point.slope, point.curvature);
                }
            },
        );
    }

    fn hessian_times(&self, curvature: &[f64], change: &mut [f64]) {
        change.iter_mut().zip(curvature).for_each(|(change, curvature)| *change *= curvature);
    }

    fn conjugate(&self, duals: &mut [f64]) {
        let (curve, [least, greatest]) = (*self, C::SLOPES);
        vectorize(
            #[inline(always)]
            || {
                for dual in duals {
                    let (value, is_inside) = (curve.conjugate(*dual), (least <= *dual) & (*dual <= greatest));
                    *dual = if is_inside { value } else { f64::INFINITY };
                }
            },
        );
    }

    fn restrict(&self, duals: &mut [f64]) {
        duals.iter_mut().for_each(|dual| *dual = dual.clamp(C::SLOPES[0], C::SLOPES[1]));
    }
}

/// `max(0, x)`, passing NaN on.
#[inline(always)]
pub(super) fn positive<F: Real>(x: F) -> F {
    if x <= F::ZERO { F::ZERO } else { x }
}

/// `max(0, x)` with slope 0 at the kink. candle's `relu` has slope 1 there.
pub(super) fn positive_part(x: &Tensor) -> Result<Tensor> {
    x.le(0.0)?.where_cond(&x.zeros_like()?, x)
}

/// A curve evaluated at many `z`.
#[derive(Default)]
pub(super) struct Points {
    pub(super) z: Vec<f32>,
    pub(super) value: Vec<f32>,
    pub(super) minorant: Vec<f32>,
    pub(super) distance: Vec<f32>,
    pub(super) slope: Vec<f32>,
    pub(super) curvature: Vec<f32>,
}

impl Terms {
    /// Evaluates the curve at `self.points.z`.
    #[inline(always)]
    pub(super) fn trace<C: Curve>(&mut self, curve: C, block: &Block) {
        let Points { z, value, minorant, distance, slope, curvature } = &mut self.points;
        let count = z.len();
        let [value, minorant, distance, slope, curvature] = [value, minorant, distance, slope, curvature]
            .map(|buffer| {
                buffer.resize(count, 0.0);
                &mut buffer[..]
            });
        trace(curve, block, z, value, minorant, slope, curvature);
        if C::KINKED && block.wants == Wants::Bounds {
            self.duals.copy_from_slice(slope);
            for ((distance, slope), multiplier) in distance.iter_mut().zip(&*slope).zip(block.multipliers) {
                *distance = (slope - multiplier) * (slope - multiplier);
            }
        }
    }

    /// Gives a row the sum of some points.
    #[inline(always)]
    pub(super) fn total<C: Curve>(&mut self, row: usize, points: Range<usize>, block: &Block) {
        self.value[row] = math::sum(&self.points.value[points.clone()]);
        if C::KINKED && block.wants == Wants::Bounds {
            self.minorant[row] = math::sum(&self.points.minorant[points.clone()]);
            self.distance[row] = math::sum(&self.points.distance[points]);
        }
    }
}

/// A function of its own, so that the compiler knows that the slices do not overlap.
#[inline(always)]
fn trace<C: Curve>(
    curve: C,
    block: &Block,
    z: &[f32],
    value: &mut [f32],
    minorant: &mut [f32],
    slope: &mut [f32],
    curvature: &mut [f32],
) {
    let (multipliers, sharpness) = (if C::KINKED { block.multipliers } else { z }, block.sharpness);
    let outputs = value.iter_mut().zip(minorant).zip(slope.iter_mut().zip(curvature));
    if block.wants == Wants::Nothing {
        for ((&z, &multiplier), ((value, _), (slope, _))) in z.iter().zip(multipliers).zip(outputs) {
            let point = curve.at(z, multiplier, sharpness);
            (*value, *slope) = (point.value, point.slope);
        }
        return;
    }
    for ((&z, &multiplier), ((value, minorant), (slope, curvature))) in z.iter().zip(multipliers).zip(outputs)
    {
        let point = curve.at(z, multiplier, sharpness);
        (*value, *minorant, *slope, *curvature) = (point.value, point.minorant, point.slope, point.curvature);
    }
}
