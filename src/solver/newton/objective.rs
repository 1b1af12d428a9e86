//! A subproblem's objective in `f64`: its value, its derivatives, and the search along a line.

use std::ops::Range;

use super::Subproblem;
use super::design::Design;
use crate::cluster::Cluster;
use crate::loss::exact::{ExactLoss, Rows, Smoothing, Values};
use crate::problem::Bias;
use crate::simd::vector::{dot, zipped};
use crate::solver::drop_common;

/// A line search ends where the slope has fallen to this share.
const FLAT: f64 = 0.1;
/// Enough trials to bisect down to the precision of `f64`.
const TRIALS: usize = 80;
/// A relative change that rounding could account for.
pub(super) const NOISE: f64 = 1e-14;

/// The objective as a function of the unknowns: the weights, followed by any free biases.
pub(super) struct Objective<'a> {
    pub(super) design: Design<'a>,
    pub(super) loss: Box<dyn ExactLoss + 'a>,
    blocks: Vec<Range<usize>>,
    /// The gradient of the origin's score, if that is part of the objective.
    linear: Vec<f64>,
    pub(super) multipliers: Vec<f64>,
    pub(super) mu: f64,
}

/// The mean loss and its derivatives at some scores.
pub(super) struct Evaluation {
    pub(super) scores: Vec<f64>,
    pub(super) values: Values,
    pub(super) duals: Vec<f64>,
    pub(super) curvature: Vec<f64>,
    pub(super) slopes: Vec<f64>,
}

/// Where a line search ended, and how much the smoothed objective changed.
pub(super) struct Found {
    pub(super) length: f64,
    pub(super) rise: f64,
    pub(super) reached: Evaluation,
}

impl<'a> Objective<'a> {
    pub(super) fn new(problem: &'a Subproblem, multipliers: Vec<f64>, cluster: &'a dyn Cluster) -> Self {
        let datafit = &problem.datafit;
        let origin = problem.centre.iter().map(|centre| -centre).chain([1.0]);
        Self {
            design: Design::new(problem, cluster),
            loss: datafit.loss.exact(),
            blocks: datafit.loss.cached_blocks(0..problem.features.rows()),
            linear: origin.filter(|_| datafit.adds_origin).collect(),
            multipliers,
            mu: datafit.score_scale,
        }
    }

    /// Each block's rows, and the places of its scores and of its duals.
    pub(super) fn blocks(&self) -> impl Iterator<Item = (Rows<'a>, Range<usize>, Range<usize>)> {
        let datafit = &self.design.problem.datafit;
        self.blocks
            .iter()
            .map(|rows| (datafit.rows(rows.clone()), datafit.loss.scores_of(rows), self.loss.duals_of(rows)))
    }

    pub(super) fn weight_count(&self) -> usize {
        self.design.problem.datafit.outputs * self.design.problem.centre.len()
    }

    pub(super) fn scores(&self, unknowns: &[f64]) -> Vec<f64> {
        let (weights, bias) = unknowns.split_at(self.weight_count());
        let mut scores = self.design.times(weights);
        scores.iter_mut().zip(bias.iter().cycle()).for_each(|(score, bias)| *score += bias);
        scores
    }

    /// The transpose of [`scores`](Self::scores), over `N`.
    pub(super) fn pull_back(&self, slopes: &[f64], squared: bool) -> Vec<f64> {
        let datafit = &self.design.problem.datafit;
        let mut sums = self.design.sums(slopes, datafit.outputs, squared);
        if datafit.bias == Bias::Free {
            let mut totals = vec![0.0; datafit.outputs];
            slopes
                .chunks_exact(datafit.outputs)
                .for_each(|row| totals.iter_mut().zip(row).for_each(|(total, slope)| *total += slope));
            self.design.cluster.sum(&mut totals);
            sums.extend(totals);
        }
        sums.iter().map(|sum| sum / datafit.normaliser).collect()
    }

    pub(super) fn drop_common(&self, unknowns: &mut [f64]) {
        drop_common(unknowns, &self.design.problem.datafit, self.design.problem.centre.len());
    }

    /// The penalty's Hessian times a vector of unknowns.
    pub(super) fn ridge_times(&self, unknowns: &[f64]) -> Vec<f64> {
        let ridge = self.design.problem.ridge.iter().cycle().take(self.weight_count());
        unknowns
            .iter()
            .zip(ridge.chain(std::iter::repeat(&0.0)))
            .map(|(unknown, ridge)| unknown * ridge)
            .collect()
    }

    /// The gradient of all but the loss.
    fn penalty_gradient(&self, unknowns: &[f64]) -> Vec<f64> {
        let mut gradient = self.ridge_times(unknowns);
        gradient.iter_mut().zip(&self.linear).for_each(|(slope, linear)| *slope += linear);
        gradient
    }

    pub(super) fn gradient(&self, unknowns: &[f64], at: &Evaluation) -> Vec<f64> {
        zipped(&self.pull_back(&at.slopes, false), &self.penalty_gradient(unknowns), |loss, penalty| {
            loss + penalty
        })
    }

    /// `Σ g_j² / 2 ridge_j` over the penalised weights: what a gradient `g` adds to the duality gap.
    pub(super) fn dual_norm(&self, gradient: &[f64]) -> f64 {
        let terms = gradient[..self.weight_count()].iter().zip(self.design.problem.ridge.iter().cycle());
        terms.filter(|term| *term.1 > 0.0).map(|(slope, ridge)| 0.5 * slope * slope / ridge).sum()
    }

    pub(super) fn value(&self, unknowns: &[f64], at: &Evaluation) -> f64 {
        at.values.loss
            + 0.5 * dot(unknowns, &self.ridge_times(unknowns))
            + dot(&unknowns[..self.linear.len()], &self.linear)
    }

    pub(super) fn evaluate(&self, scores: Vec<f64>) -> Evaluation {
        let (mut duals, mut curvature) =
            (vec![0.0; self.multipliers.len()], vec![0.0; self.multipliers.len()]);
        let (mut slopes, mut sums) = (vec![0.0; scores.len()], [0.0; 3]);
        for (rows, places, own) in self.blocks() {
            let smoothing = Smoothing { multipliers: &self.multipliers[own.clone()], mu: self.mu };
            let values = self.loss.derive(
                &rows,
                &scores[places.clone()],
                smoothing,
                &mut duals[own.clone()],
                &mut curvature[own.clone()],
            );
            self.loss.slopes(&rows, &duals[own], &mut slopes[places]);
            sums = [sums[0] + values.loss, sums[1] + values.slack, sums[2] + values.distance];
        }
        self.design.cluster.sum(&mut sums);
        let [loss, slack, distance] = sums.map(|sum| sum / self.design.problem.datafit.normaliser);
        Evaluation { scores, values: Values { loss, slack, distance }, duals, curvature, slopes }
    }

    /// The loss's Hessian in the scores, times a change in them.
    pub(super) fn hessian_times(&self, at: &Evaluation, change: &[f64]) -> Vec<f64> {
        let mut product = vec![0.0; change.len()];
        for (rows, places, own) in self.blocks() {
            self.loss.hessian_times(&rows, &at.curvature[own], &change[places.clone()], &mut product[places]);
        }
        product
    }

    /// Finds the length at which the slope along `step` has about vanished, by Newton's method on that
    /// slope, safeguarded by bisection. Slopes keep their digits where differences of values have none left.
    pub(super) fn line_search(
        &self,
        unknowns: &[f64],
        from: &Evaluation,
        step: &[f64],
        change: &[f64],
    ) -> Option<Found> {
        let mean = |terms: &[f64]| {
            self.design.cluster.total(dot(terms, change)) / self.design.problem.datafit.normaliser
        };
        let (linear, quadratic) =
            (dot(&self.penalty_gradient(unknowns), step), dot(&self.ridge_times(step), step));
        let start = mean(&from.slopes) + linear;
        let smoothed =
            |at: &Evaluation| at.values.loss - at.values.slack - 0.5 * self.mu * at.values.distance;
        let (mut short, mut long, mut length, mut best) = (0.0, f64::INFINITY, 1.0, None);
        for trial in (0..TRIALS).take_while(|_| start < 0.0) {
            let at = self.evaluate(zipped(&from.scores, change, |score, change| score + length * change));
            let slope = mean(&at.slopes) + linear + length * quadratic;
            let rise = smoothed(&at) - smoothed(from) + length * (linear + 0.5 * length * quadratic);
            if slope.abs() <= -FLAT * start && (slope <= 0.0 || rise <= NOISE * from.values.loss) {
                return Some(Found { length, rise, reached: at });
            }
            let newton = length - slope / (mean(&self.hessian_times(&at, change)) + quadratic);
            if slope < 0.0 {
                (short, best) = (length, Some(Found { length, rise, reached: at }));
            } else {
                long = length;
            }
            length = match () {
                () if long == f64::INFINITY => newton.max(2.0 * length).min(100.0 * length),
                () if newton > short && newton < long && trial % 3 != 2 => newton,
                () if long > 4.0 * short => (short * long).sqrt().max(1e-2 * long),
                () => short.midpoint(long),
            };
            if length <= short || length >= long {
                break;
            }
        }
        best
    }
}
