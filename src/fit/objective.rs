//! The one place where loss, bias, penalty, coordinates and processes add up to the objective.

use super::budget::Budget;
use super::curvature::typical_slope;
use super::follower::Diagonal;
use super::preconditioner::Preconditioner;
use super::rehearsal::Rehearsal;
use super::source::Source;
use super::stepper::Stepper;
use crate::Result;
use crate::backend::{Pass, Request};
use crate::simd::Precision;
use crate::simd::vector::dot;
use crate::solver::{Evaluation, Grade, Objective, Precondition, Scope};
use crate::system::pages::zeros;
use crate::system::random::{Random, seeded};

/// The relative error of a mean of `f32` losses, whose exponentials and logarithms round one way.
const ROUNDING: f64 = 2e-7;
/// The smoothing of kinks falls until a typical dual value spans this share of the margin. Less would
/// slow the steps more than it speeds the centres. On separable rows the duals are tiny, so it rises.
const SMOOTHING: f64 = 0.07;

pub(super) struct Penalised<'a> {
    pub(super) source: Source<'a>,
    l2: f64,
    /// The passes made with this penalty.
    passes: usize,
    stepper: Stepper,
    preconditioner: Preconditioner,
    rehearsal: Option<Rehearsal>,
    random: Random,
    /// The one-class SVM's `−ρ`: the objective gains the score of the origin, which is the bias and
    /// the weights times this.
    origin: Option<Vec<f64>>,
    /// How many of a row's terms sat on a kink at the last refresh.
    on_kinks: f64,
    /// The backend's bias at the last point.
    bias: Vec<f64>,
}

impl<'a> Penalised<'a> {
    pub(super) fn new(source: Source<'a>, adds_origin: bool, seed: u64) -> Self {
        Self {
            l2: 0.0,
            passes: 0,
            stepper: Stepper::new(&source),
            preconditioner: Preconditioner::new(&source),
            rehearsal: None,
            random: seeded(seed.wrapping_add(source.cluster.rank() as u64)),
            origin: adds_origin.then(|| source.coordinates.origin().collect()),
            on_kinks: 0.0,
            bias: vec![0.0; source.problem.outputs],
            source,
        }
    }

    /// Returns how much it has risen.
    pub(super) fn set_l2(&mut self, l2: f64) -> f64 {
        if l2 != self.l2 {
            self.passes = 0;
            self.stepper.unanchor(&mut self.source);
        }
        l2 - std::mem::replace(&mut self.l2, l2)
    }

    fn pass(&mut self, gradient: Option<Precision>, recentre: bool) -> Result<Pass> {
        let (mu, is_rough) = (self.source.mu, self.stepper.since_fresh.has_read_sketch);
        self.source.backend.pass(Request {
            bias: &self.bias,
            mu,
            gradient,
            in_f64: self.stepper.in_f64,
            is_rough,
            recentre,
        })
    }

    /// The mean curvature of a row, over all its outputs.
    fn row_curvature(&self) -> f64 {
        self.preconditioner.curvature().iter().sum()
    }
}

impl Objective for Penalised<'_> {
    fn evaluate(&mut self, point: &mut [f64], scope: Scope) -> Result<Evaluation> {
        let (weights, biases) = point.split_at_mut(self.source.weight_count());
        let diagonal = Diagonal { curvature: self.preconditioner.curvature(), l2: self.l2 };
        let (precision, grade) = self.stepper.step_to((weights, biases), scope, &mut self.source, diagonal);
        for (output, (bias, at_centre)) in
            self.bias.iter_mut().zip(&self.stepper.follower.at_centre).enumerate()
        {
            *bias = biases.get(output).unwrap_or(&0.0) - at_centre;
        }
        let wants_gradient = scope != Scope::Bias;
        let pass = self.pass(wants_gradient.then_some(precision), false)?;
        self.passes += usize::from(wants_gradient);

        // One message carries the whole pass: gradient, bias gradient, slope totals, and four numbers.
        let (source, outputs) = (&self.source, self.bias.len());
        let first_bias = if wants_gradient { weights.len() } else { 0 };
        let mut sums = zeros(first_bias + 2 * outputs + 4);
        let (gradient, rest) = sums.split_at_mut(first_bias);
        let totals = if wants_gradient { source.backend.gradient(gradient) } else { vec![0.0; outputs] };
        rest.copy_from_slice(
            &[pass.bias_gradient, totals, vec![pass.value, pass.minorant, pass.distance, pass.work]].concat(),
        );
        source.cluster.sum(&mut sums);
        let ((gradient, rest), inverse) = (sums.split_at_mut(first_bias), source.normaliser.recip());
        source.coordinates.to_solver(gradient, &rest[outputs..], inverse, Some((self.l2, weights)));
        rest.iter_mut().for_each(|sum| *sum *= inverse);
        let [loss, minorant, distance, work] = [0, 1, 2, 3].map(|place| rest[2 * outputs + place]);
        let mut discord = 0.0;
        if source.is_simd && wants_gradient && grade == Grade::Exact {
            // The point times the loss's gradient is also the slopes times the scores, but for rounding.
            let by_gradient = dot(weights, gradient) + dot(biases, &rest[..biases.len()]);
            discord = (by_gradient - self.l2 * self.stepper.follower.squared_length - work).abs();
        }

        let mut penalty = 0.5 * self.l2 * self.stepper.follower.squared_length;
        // The last term is the squared rounding of the scores, which is all that an exact fit has left.
        let mut rounding = ROUNDING * (loss + penalty) + (ROUNDING * source.unit).powi(2);
        if let Some(origin) = &self.origin {
            penalty += biases[0] + dot(weights, origin);
            rounding += ROUNDING * biases[0].abs();
            gradient.iter_mut().zip(origin).for_each(|(slope, origin)| *slope += origin);
            rest[0] += 1.0;
        }
        sums.truncate(first_bias + biases.len());
        let score_rounding = 2.0 * ROUNDING * source.unit;
        Ok(Evaluation {
            value: loss + penalty,
            smoothed: minorant - 0.5 * source.mu * distance + penalty,
            minorant: minorant + penalty,
            gradient: sums,
            grade,
            rounding,
            discord,
            kink_rounding: score_rounding * self.on_kinks,
            has_no_loss: loss == 0.0,
            slope_rounding: score_rounding * self.row_curvature(),
            on_kinks: self.on_kinks,
        })
    }

    fn recentre(&mut self) -> Result<()> {
        let (mu, unit, dual) = (self.source.mu, self.source.unit, typical_slope(&self.source)?);
        self.pass(None, true)?;
        self.source.mu = (SMOOTHING * unit / dual.min(1.0)).clamp(0.6 * mu, 8.0 * mu).min(1e12 * unit);
        Ok(())
    }

    fn refresh(&mut self) -> Result<f64> {
        let cost = self.preconditioner.refresh(&self.source, self.l2, self.passes, &mut self.random)?;
        if self.source.kinked {
            self.on_kinks = self.row_curvature() * self.source.mu;
        }
        Ok(cost)
    }

    fn shed_rounding(&mut self, after: usize) -> bool {
        let due = self.stepper.since_fresh.passes >= after;
        if due {
            self.stepper.start_afresh(&mut self.source);
        }
        due
    }

    fn sharpen(&mut self) {
        self.stepper.sharpen(&mut self.source);
    }

    fn sample_hessian(&mut self) -> Result<usize> {
        let budget = Budget::new(&self.source, self.passes);
        let Some(rows) = budget.rehearsed_rows() else { return Ok(0) };
        let rehearsal = self.rehearsal.insert(Rehearsal::new(&self.source, rows, &mut self.random)?);
        Ok(budget.rehearsals(self.source.cluster.total(rehearsal.rows() as f64)))
    }

    fn bend(&self, step: &[f32]) -> Vec<f32> {
        let rehearsal = self.rehearsal.as_ref().expect("the Hessian has been sampled");
        rehearsal.times(step, &self.source, self.l2, self.stepper.last_step)
    }

    fn preconditioner(&self, scope: Scope) -> Precondition<'_> {
        let preconditioner = &self.preconditioner;
        Box::new(move |gradient| match scope {
            Scope::Bias => preconditioner.apply_to_bias(gradient),
            _ => preconditioner.apply(gradient),
        })
    }
}
