//! The objective as L-BFGS sees it: a smooth function of the scaled weights and the free biases.

use super::budget::Budget;
use super::curvature::typical_slope;
use super::design::Design;
use super::precision::MixedPrecision;
use super::preconditioner::Preconditioner;
use super::subsampled::SubsampledHessian;
use crate::Result;
use crate::problem::{Datafit, Problem};
use crate::simd::vector::dot;
use crate::system::pages::zeros;
use crate::system::random::{Random, seeded};

/// The relative error of a mean of `f32` losses, whose exponentials and logarithms round one way.
const ROUNDING: f64 = 2e-7;
/// `μ` moves toward the value at which a typical dual spans this share of the margin. Less would slow the
/// steps more than it speeds the multipliers. On separable rows the duals are tiny, so `μ` rises.
const SMOOTHING: f64 = 0.07;

/// Some unknowns, and what the objective is there.
#[derive(Clone)]
pub(super) struct Position {
    pub(super) unknowns: Vec<f64>,
    /// `F`.
    pub(super) value: f64,
    /// `F` with its kinks smoothed, which is what steps descend.
    pub(super) smoothed: f64,
    /// The linear function below the loss, plus the penalty.
    pub(super) minorant: f64,
    /// The gradient of `smoothed`, and of `minorant`.
    pub(super) gradient: Vec<f64>,
    /// About how far rounding may have moved these values.
    pub(super) rounding: f64,
}

impl Position {
    /// The part of the duality gap that comes from kinks.
    pub(super) fn slack(&self) -> f64 {
        self.value - self.minorant
    }
}

pub(super) struct Objective<'a> {
    pub(super) design: Design<'a>,
    pub(super) precision: MixedPrecision,
    pub(super) preconditioner: Preconditioner,
    pub(super) l2: f64,
    /// About how many of a row's margins sat on a kink at the last refresh.
    pub(super) on_kinks: f64,
    /// The passes made with this λ.
    passes: usize,
    random: Random,
    /// If the objective gains the score of the origin, that is the bias plus the weights times this.
    origin: Option<Vec<f64>>,
}

impl<'a> Objective<'a> {
    pub(super) fn new(design: Design<'a>, problem: &Problem, seed: u64) -> Self {
        Self {
            precision: MixedPrecision::new(&design),
            preconditioner: Preconditioner::new(&design),
            l2: 0.0,
            on_kinks: 0.0,
            passes: 0,
            random: seeded(seed.wrapping_add(design.cluster.rank() as u64)),
            origin: problem.datafit.adds_origin.then(|| design.coordinates.origin()),
            design,
        }
    }

    /// Takes on a problem's row weights and λ. Returns how much λ has risen.
    pub(super) fn pose(&mut self, datafit: &Datafit, l2: f64) -> Result<f64> {
        self.design.weigh(datafit)?;
        if l2 != self.l2 {
            self.passes = 0;
        }
        self.precision.begin_fit(&mut self.design, l2 != self.l2);
        Ok(l2 - std::mem::replace(&mut self.l2, l2))
    }

    /// One pass. If the unknowns `may_move`, rounding changes them a little.
    pub(super) fn evaluate(&mut self, mut unknowns: Vec<f64>, may_move: bool) -> Result<Position> {
        let (weights, biases) = unknowns.split_at_mut(self.design.weight_count());
        let pass = self.precision.pass(weights, biases, may_move, &mut self.design)?;
        self.passes += 1;

        // One message carries the whole pass: gradient, bias gradient, slope totals, and three values.
        let (design, outputs) = (&self.design, self.design.batch.outputs);
        let mut sums = zeros(weights.len() + 2 * outputs + 3);
        let (gradient, rest) = sums.split_at_mut(weights.len());
        let totals = design.evaluator.gradient(gradient);
        rest.copy_from_slice(
            &[pass.bias_gradient, totals, vec![pass.value, pass.minorant, pass.distance]].concat(),
        );
        design.cluster.sum(&mut sums);
        let (gradient, rest) = sums.split_at_mut(weights.len());
        let mean = design.datafit.normaliser.recip();
        design.coordinates.to_solver(gradient, &rest[outputs..], mean, Some((self.l2, weights)));
        rest.iter_mut().for_each(|sum| *sum *= mean);
        let [loss, minorant, distance] = [0, 1, 2].map(|place| rest[2 * outputs + place]);

        let mut penalty = 0.5 * self.l2 * self.precision.squared_length();
        // The last term is the squared rounding of the scores, which is all that an exact fit has left.
        let mut rounding = ROUNDING * (loss + penalty) + (ROUNDING * design.score_scale).powi(2);
        if let Some(origin) = &self.origin {
            penalty += biases[0] + dot(weights, origin);
            rounding += ROUNDING * biases[0].abs();
            gradient.iter_mut().zip(origin).for_each(|(slope, origin)| *slope += origin);
            rest[0] += 1.0;
        }
        sums.truncate(unknowns.len());
        Ok(Position {
            unknowns,
            value: loss + penalty,
            smoothed: minorant - 0.5 * design.mu * distance + penalty,
            minorant: minorant + penalty,
            gradient: sums,
            rounding,
        })
    }

    /// About what a gradient adds to the duality gap: `‖∇_W‖² / 2λ`, and what balancing the duals costs.
    pub(super) fn stationarity(&self, at: &Position) -> f64 {
        let (weights, biases) = at.gradient.split_at(self.design.weight_count());
        let imbalance = biases
            .iter()
            .zip(self.preconditioner.curvature())
            .map(|(slope, curvature)| slope * slope / curvature);
        dot(weights, weights) / (2.0 * self.l2) + imbalance.sum::<f64>()
    }

    /// How far the rounding of scores may move the value, through margins that sit on a kink.
    pub(super) fn kink_rounding(&self) -> f64 {
        2.0 * ROUNDING * self.design.score_scale * self.on_kinks
    }

    /// Makes the next pass compute everything anew, which discards the rounding that has built up.
    pub(super) fn restart(&mut self) {
        self.precision.restart(&mut self.design);
    }

    /// The same, with the next pass reading the true features.
    pub(super) fn refine(&mut self) {
        self.precision.refine(&mut self.design);
    }

    /// Moves the multipliers to the duals at the last point, and adjusts `μ` by a bounded factor.
    pub(super) fn update_multipliers(&mut self) -> Result<()> {
        let (mu, scale, dual) = (self.design.mu, self.design.score_scale, typical_slope(&self.design)?);
        self.precision.update_multipliers(&mut self.design)?;
        self.design.mu = (SMOOTHING * scale / dual.min(1.0)).clamp(0.6 * mu, 8.0 * mu).min(1e12 * scale);
        Ok(())
    }

    /// Fits the preconditioner to the last point. Returns about how many passes that costs.
    pub(super) fn refresh(&mut self) -> Result<f64> {
        let cost = self.preconditioner.refresh(&self.design, self.l2, self.passes, &mut self.random)?;
        if self.design.batch.loss.is_kinked() {
            self.on_kinks = self.preconditioner.curvature().iter().sum::<f64>() * self.design.mu;
        }
        Ok(cost)
    }

    /// The Hessian of some of the rows at the last point, if products with it are worth making.
    pub(super) fn subsampled_hessian(&mut self) -> Result<Option<SubsampledHessian>> {
        let rows = Budget::new(&self.design, self.passes).subsampled_rows();
        rows.map(|rows| SubsampledHessian::new(&self.design, rows, &mut self.random)).transpose()
    }
}
