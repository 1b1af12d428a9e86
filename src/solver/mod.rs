//! Minimises `F(W, b) = loss(W, b) + (λ/2)‖W‖²` with no learning rate, and proves how close it got.
//!
//! The solver knows no loss, storage or device. It sees an [`Objective`], and says why it stopped.

mod certificate;
mod lbfgs;
mod line;
mod parts;
mod proof;
mod run;

pub(crate) use lbfgs::Descent;
pub(crate) use parts::Parts;
pub(crate) use run::minimise;
use serde::{Deserialize, Serialize};

use crate::Result;

/// Hears the passes so far, the best value, and an estimate of the relative gap.
pub(crate) type Watcher<'a> = &'a mut dyn FnMut(usize, f64, f64);

/// Multiplies a gradient by an estimate of the inverse Hessian.
pub(crate) type Precondition<'a> = Box<dyn Fn(&mut [f32]) + Sync + 'a>;

/// A point is the weights followed by the free biases.
pub(crate) trait Objective {
    fn evaluate(&mut self, point: &mut [f64], scope: Scope) -> Result<Evaluation>;
    /// Moves the dual centres to their maximisers at the last point, and adjusts the smoothing.
    fn recentre(&mut self) -> Result<()>;
    /// Fits the preconditioner to the last point, at a cost in keeping with the passes spent so far.
    /// Returns about how many passes that costs.
    fn refresh(&mut self) -> Result<f64>;
    /// Discards the rounding that has built up over evaluations, if there have been `after` or more
    /// since it last did. Returns whether it did, and so needs a new evaluation.
    fn shed_rounding(&mut self, after: usize) -> bool;
    /// Makes the next exact evaluation sum its gradient anew, in `f64`.
    fn sharpen(&mut self);
    /// Samples the Hessian at the last point. Returns how many products with it are worth making, if any.
    fn sample_hessian(&mut self) -> Result<usize>;
    /// The sampled Hessian times a step.
    fn bend(&self, step: &[f32]) -> Vec<f32>;
    fn preconditioner(&self, scope: Scope) -> Precondition<'_>;
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scope {
    /// Values and the whole gradient, to the precision of `f32`.
    Exact,
    /// The same with only the biases' gradient.
    Bias,
    /// Whatever is quickest. The point may be moved by `e`, if `eᵀ H e` is about within the allowance.
    Rough { allowance: f64 },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Grade {
    Exact,
    /// The values are exact, but the last change in the gradient was rounded.
    RoughGradient,
    /// Both are those of a nearby objective; see [`Settings::roughness`].
    Rough,
}

#[derive(Clone)]
pub(crate) struct Evaluation {
    /// `F`.
    pub(crate) value: f64,
    /// `F` with its kinks smoothed, which is what steps descend.
    pub(crate) smoothed: f64,
    /// The plane below the loss, plus the penalty.
    pub(crate) minorant: f64,
    /// The gradient of `smoothed`, and of `minorant`.
    pub(crate) gradient: Vec<f64>,
    pub(crate) grade: Grade,
    /// How far rounding may have moved these values.
    pub(crate) rounding: f64,
    /// In an exact evaluation, a measure of the gradient's error `e`: its product with the point. Steps
    /// that have followed `e` end `eᵀ H⁻¹ e / 2` above the optimum, and show here as twice that.
    pub(crate) discord: f64,
    /// How much further it may have moved `value`, through terms that sit on a kink.
    pub(crate) kink_rounding: f64,
    /// How far it may have moved the biases' gradient, in all.
    pub(crate) slope_rounding: f64,
    pub(crate) has_no_loss: bool,
    /// About how many of a row's terms sit on a kink.
    pub(crate) on_kinks: f64,
}

/// A point and what the objective is there.
#[derive(Clone)]
struct Position {
    point: Vec<f64>,
    at: Evaluation,
}

pub(crate) struct Settings {
    pub(crate) l2: f64,
    pub(crate) biases: usize,
    pub(crate) tolerance: f64,
    /// Without this, an estimate of the distance to the optimum is enough.
    pub(crate) certify: bool,
    pub(crate) max_passes: usize,
    /// `F` at zero.
    pub(crate) at_zero: f64,
    /// The typical size of a score.
    pub(crate) unit: f64,
    /// Whether the loss has kinks, and so dual centres.
    pub(crate) kinked: bool,
    /// About the share of the distance to the optimum that rough evaluations cannot cover.
    pub(crate) roughness: f64,
}

/// Why the solver stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stop {
    /// The duality gap shows that the objective is within the tolerance of the optimum.
    Certified,
    /// The estimated distance to the optimum is small, but nothing is proved, as when λ is 0.
    Estimated,
    /// Rounding hides any further progress, and the tolerance was not shown.
    Stalled,
    /// The passes ran out before the tolerance was shown.
    PassLimit,
}

pub(crate) struct Solution {
    pub(crate) point: Vec<f64>,
    pub(crate) value: f64,
    /// A proven bound on `(F − F*) / |F|`.
    pub(crate) gap: Option<f64>,
    pub(crate) stop: Stop,
    pub(crate) passes: usize,
}
