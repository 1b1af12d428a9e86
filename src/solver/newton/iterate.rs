//! The iteration: a Newton direction, an almost exact line search, and for a loss with kinks the
//! multiplier updates of the augmented Lagrangian method (see [`crate::loss::RowLoss`]).

use super::Subproblem;
use super::direction::Directions;
use super::objective::{Evaluation, Found, NOISE, Objective};
use crate::cluster::Cluster;
use crate::problem::{Bias, Point};
use crate::simd::vector::{dot, update};
use crate::solver::{Goal, Stop, Watcher};

/// The least relative gain that counts as progress.
const PROGRESS: f64 = 1e-9;
/// Steps and multiplier updates without progress after which a fit has stalled.
const PATIENCE: usize = 12;
/// `μ` falls by this factor whenever a multiplier update has not cut the slack by as much (Nocedal and
/// Wright, framework 17.3). It falls faster while nothing moves.
const SHARPENING: f64 = 4.0;
/// The least `μ` times the largest dual, relative to a score. Below it, the scores' rounding shows in the
/// duals.
const LEAST_MU: f64 = 1e-7;

#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub(super) goal: Goal,
    /// The share of the goal's target to reach.
    pub(super) aim: f64,
    pub(super) is_provable: bool,
    /// `Σ variance_j / 2λ`. Balancing a bias gradient `r` moves the duals, which adds up to `r²` times this to the gap.
    pub(super) balancing_cost: f64,
    pub(super) passes: usize,
}

pub(super) struct Ending {
    pub(super) stop: Stop,
    pub(super) passes: usize,
}

pub(super) fn minimise(
    problem: &Subproblem,
    point: &mut Point,
    limits: Limits,
    cluster: &dyn Cluster,
    watch: Watcher,
) -> Ending {
    let datafit = &problem.datafit;
    let mut objective = Objective::new(problem, std::mem::take(&mut point.duals), cluster);
    let (weight_count, has_ridge) = (objective.weight_count(), !problem.ridge.contains(&0.0));
    let mut unknowns =
        [&point.weights[..], if datafit.bias == Bias::Free { &point.bias } else { &[] }].concat();

    let at_zero = objective.evaluate(vec![0.0; problem.features.rows() * datafit.outputs]);
    let (at_zero, mut at) = (at_zero.values.loss, start(&mut objective, &mut unknowns, at_zero));

    let mut directions = Directions::new(&objective);
    let (mut passes, mut idle, mut gain) = (0, 0, 0.0);
    let (mut decrement, mut earlier) = (f64::INFINITY, f64::INFINITY);
    let (mut least_gap, mut last_slack) = (f64::INFINITY, f64::INFINITY);
    let stop = loop {
        let value = objective.value(&unknowns, &at);
        let mut gradient = objective.gradient(&unknowns, &at);
        passes += 1;
        let imbalance: f64 = gradient[weight_count..].iter().map(|slope| slope.abs()).sum();
        // Without a penalty there is no dual, so the gains of the last steps stand in for the distance.
        let stationarity = if has_ridge {
            objective.dual_norm(&gradient)
                + imbalance * (datafit.score_scale + imbalance * limits.balancing_cost)
        } else {
            100.0 * (decrement + earlier)
        };
        let gap = at.values.slack + stationarity;
        let target = limits.aim
            * limits.goal.target(value, at_zero, limits.is_provable && value.abs() > NOISE * at_zero);
        watch(passes, value, gap);
        let has_gained = gain > PROGRESS * value.abs().max(PROGRESS * at_zero);
        idle = if has_gained || gap < 0.9 * least_gap { 0 } else { idle + 1 };
        least_gap = least_gap.min(gap);
        match () {
            () if gap <= target => break Stop::Estimated,
            () if passes >= limits.passes => break Stop::PassLimit,
            () if idle > PATIENCE || !value.is_finite() => {
                break if has_ridge { Stop::Stalled } else { Stop::Estimated };
            }
            () => {}
        }

        // The multipliers move once the smoothed problem is solved well beside how far they would go.
        let is_solved = decrement <= 0.1 * objective.mu * at.values.distance
            || stationarity <= 0.1 * at.values.slack
            || idle > 1;
        if at.values.slack > 0.5 * target && is_solved {
            if at.values.slack * SHARPENING > last_slack {
                objective.mu = sharpened(&objective, &at, idle);
            }
            (objective.multipliers, last_slack) = (at.duals, at.values.slack);
            at = objective.evaluate(at.scores);
            gradient = objective.gradient(&unknowns, &at);
        }

        let direction = directions.next(&objective, &at, &gradient, limits.passes - passes);
        passes += direction.products.saturating_sub(1);
        (earlier, decrement, gain) = (decrement, 0.0, 0.0);
        if let Some(Found { length, rise, reached }) =
            objective.line_search(&unknowns, &at, &direction.step, &direction.change)
        {
            decrement = -dot(&gradient, &direction.step) * length.max(1.0);
            update(&mut unknowns, &direction.step, |unknown, step| unknown + length * step);
            (at, gain) = (reached, -rise);
        }
    };

    objective.drop_common(&mut unknowns);
    let (weights, bias) = unknowns.split_at(weight_count);
    point.weights.copy_from_slice(weights);
    point.bias[..bias.len()].copy_from_slice(bias);
    point.duals = at.duals;
    Ending { stop, passes }
}

/// Evaluates the start, or zero if that is better, as it can be after another solver has gone astray.
fn start(objective: &mut Objective, unknowns: &mut [f64], at_zero: Evaluation) -> Evaluation {
    if unknowns.iter().all(|&unknown| unknown == 0.0) {
        return at_zero;
    }
    let warm = objective.evaluate(objective.scores(unknowns));
    if objective.value(unknowns, &warm) <= at_zero.values.loss {
        return warm;
    }
    unknowns.fill(0.0);
    objective.multipliers.fill(0.0);
    objective.evaluate(at_zero.scores)
}

/// The next `μ`, after so many `idle` steps.
fn sharpened(objective: &Objective, at: &Evaluation, idle: usize) -> f64 {
    let datafit = &objective.design.problem.datafit;
    // The one-class SVM's scores can be far smaller than their estimated size.
    let rounding = datafit.score_scale * if datafit.adds_origin { NOISE } else { LEAST_MU };
    let largest_dual = at.duals.iter().fold(0.0, |most, dual| dual.abs().max(most));
    let least = objective.mu.min(rounding / objective.design.cluster.total(largest_dual));
    (objective.mu / SHARPENING.powi(1 + idle as i32)).max(least)
}
