//! The one place where loss, bias, penalty, coordinates and processes add up to the objective.

use super::curvature::typical_slope;
use super::preconditioner::Preconditioner;
use super::source::Source;
use crate::Result;
use crate::backend::Request;
use crate::solver::{Evaluation, Objective, Precondition, Scope, dot};

/// The relative error of a mean of `f32` losses, whose exponentials and logarithms round one way.
const ROUNDING: f64 = 2e-7;

pub(super) struct Penalised<'a> {
    pub(super) source: Source<'a>,
    pub(super) preconditioner: Preconditioner,
    pub(super) l2: f64,
    /// The one-class SVM's `−ρ`: the objective gains the score of the origin.
    pub(super) adds_origin: bool,
    /// The typical size of a score.
    pub(super) unit: f64,
    pub(super) kinked: bool,
    /// Since the backend last started afresh.
    pub(super) evaluations: usize,
    /// How many of a row's terms sat on a kink at the last refresh.
    pub(super) on_kinks: f64,
    /// The weights and the backend's bias at the last point.
    pub(super) last: (Vec<f64>, Vec<f64>),
}

impl Objective for Penalised<'_> {
    fn evaluate(&mut self, point: &[f64], scope: Scope) -> Result<Evaluation> {
        let source = &mut self.source;
        let (weights, biases) = point.split_at(source.problem.outputs * source.columns());
        let (scaled, at_centre) = source.coordinates.to_backend(weights);
        self.last.1 = (at_centre.iter().enumerate())
            .map(|(output, centre)| biases.get(output).unwrap_or(&0.0) - centre)
            .collect();
        let moved = self.evaluations == 0 || weights != self.last.0;
        self.evaluations += 1;
        if moved {
            self.last.0 = weights.to_vec();
        }
        let pass = source.backend.pass(Request {
            weights: moved.then_some(&scaled),
            bias: &self.last.1,
            mu: source.mu,
            gradient: scope == Scope::All,
            recentre: false,
        })?;

        // One message carries the whole pass: gradient, bias gradient, and three numbers.
        let (mut sums, count) = (pass.gradient, pass.bias_gradient.len());
        let first_bias = sums.len();
        sums.extend(pass.bias_gradient);
        sums.extend([pass.value, pass.minorant, pass.distance]);
        source.cluster.sum(&mut sums);
        let inverse = source.normaliser.recip();
        sums.iter_mut().for_each(|sum| *sum *= inverse);
        let [loss, minorant, distance] = [0, 1, 2].map(|place| sums[first_bias + count + place]);
        let (gradient, bias_gradient) = sums.split_at_mut(first_bias);
        source.coordinates.to_solver(gradient, bias_gradient);
        gradient.iter_mut().zip(weights).for_each(|(slope, weight)| *slope += self.l2 * weight);

        let mut rest = 0.5 * self.l2 * dot(weights, weights);
        // The last term is the squared rounding of the scores, which is all that an exact fit has left.
        let mut rounding = ROUNDING * (loss + rest) + (ROUNDING * self.unit).powi(2);
        if self.adds_origin {
            let origin: Vec<f64> = source.coordinates.origin().collect();
            rest += biases[0] + dot(weights, &origin);
            rounding += ROUNDING * biases[0].abs();
            gradient.iter_mut().zip(origin).for_each(|(slope, origin)| *slope += origin);
            bias_gradient[0] += 1.0;
        }
        sums.truncate(first_bias + biases.len());
        let smoothed = minorant - 0.5 * source.mu * distance + rest;
        let score_rounding = 2.0 * ROUNDING * self.unit;
        Ok(Evaluation {
            value: loss + rest,
            smoothed,
            minorant: minorant + rest,
            gradient: sums,
            rounding,
            kink_rounding: if loss > 0.0 { score_rounding * self.on_kinks } else { 0.0 },
            slope_rounding: score_rounding * self.preconditioner.total_curvature(),
            on_kinks: self.on_kinks,
        })
    }

    fn recentre(&mut self) -> Result<()> {
        // The smoothing falls until a typical dual value spans 7% of the margin. Less would
        // slow the steps more than it speeds the centres. On separable rows the duals are tiny, so it rises.
        let (mu, dual) = (self.source.mu, typical_slope(&self.source)?);
        let next = (0.07 * self.unit / dual.min(1.0)).clamp(0.6 * mu, 8.0 * mu).min(1e12 * self.unit);
        let request = Request {
            weights: None,
            bias: &self.last.1,
            mu: self.source.mu,
            gradient: false,
            recentre: true,
        };
        self.source.backend.pass(request)?;
        self.source.mu = next;
        Ok(())
    }

    fn refresh(&mut self, passes: usize) -> Result<f64> {
        let cost = self.preconditioner.refresh(&self.source, self.l2, passes)?;
        if self.kinked {
            self.on_kinks = self.preconditioner.total_curvature() * self.source.mu;
        }
        Ok(cost)
    }

    fn shed_rounding(&mut self, after: usize) -> bool {
        let due = self.evaluations >= after;
        if due {
            self.source.backend.start_afresh();
            self.evaluations = 0;
        }
        due
    }

    fn preconditioner(&self, scope: Scope) -> Precondition<'_> {
        let preconditioner = &self.preconditioner;
        Box::new(move |gradient| match scope {
            Scope::All => preconditioner.apply(gradient),
            Scope::Bias => preconditioner.apply_to_bias(gradient),
        })
    }
}
