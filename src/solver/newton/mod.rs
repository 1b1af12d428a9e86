//! Newton's method in `f64`: slower than the quasi-Newton method on large problems, but indifferent to
//! their conditioning. For least squares its one step is the closed form.
//!
//! A problem is first cut down to the smallest systems that it allows. Independent outputs are solved one
//! by one, and fewer rows than columns are solved in the span of the rows.

mod design;
mod direction;
mod iterate;
mod objective;
mod preconditioner;
mod row_space;

use std::sync::Arc;

use iterate::{Ending, Limits, minimise};
use rayon::prelude::*;
use row_space::RowSpace;

use super::{Monitor, Solver, Stop};
use crate::cluster::{Alone, Cluster};
use crate::error::refuse;
use crate::problem::{Bias, Datafit, Point, Problem, Segment};
use crate::simd::vector::{dot, zipped};
use crate::system::random::{sample, seeded};
use crate::{Matrix, Result};

/// The shares of the target to aim for, in turn. The rest is left for rounding the weights to `f32`.
const AIMS: [f64; 2] = [0.2, 1e-4];
/// Rows whose median is taken.
const MEDIAN_ROWS: usize = 15;

pub(super) struct Newton;

/// Minimises `datafit(W (x − centre) + b) + ½ Σ ridge_j W_cj²`.
struct Subproblem {
    features: Matrix,
    centre: Vec<f64>,
    ridge: Vec<f64>,
    datafit: Datafit,
}

impl Solver for Newton {
    fn solve(&mut self, problem: &Problem, point: &mut Point, monitor: &mut Monitor) -> Result<Stop> {
        let Some(l2) = problem.penalty.as_ridge() else {
            refuse!(Options, "Newton's method needs a ridge penalty")
        };
        let (columns, datafit) = (&*problem.columns, &problem.datafit);
        let mut subproblem = Subproblem {
            features: columns.features.clone(),
            centre: if datafit.bias == Bias::Zero { vec![0.0; columns.count()] } else { median_row(problem) },
            ridge: columns.deviation.iter().map(|deviation| l2 * deviation * deviation).collect(),
            datafit: datafit.clone(),
        };
        let to_centre = zipped(&subproblem.centre, &columns.shift, |centre, shift| centre - shift);
        let move_bias = |point: &mut Point, sign: f64| {
            let rows = point.weights.chunks_exact(to_centre.len()).zip(&mut point.bias);
            rows.filter(|_| datafit.bias == Bias::Free)
                .for_each(|(row, bias)| *bias += sign * dot(row, &to_centre));
        };
        point.duals.resize(datafit.loss.exact().duals_before(columns.features.rows()), 0.0);

        let balancing_cost = columns.spread(true).iter().sum::<f64>() / (2.0 * l2);
        let mut stop = Stop::Stalled;
        for aim in AIMS {
            let (before, is_provable) = (monitor.passes, monitor.is_provable());
            let limits = Limits {
                goal: monitor.goal,
                aim,
                is_provable,
                balancing_cost,
                passes: monitor.passes_left(),
            };
            move_bias(point, 1.0);
            let ending = subproblem.solve(point, limits, problem.cluster, &mut |passes, value, gap| {
                monitor.passes = before + passes;
                monitor.report(value, gap);
            });
            move_bias(point, -1.0);
            (monitor.passes, stop) = (before + ending.passes, ending.stop);
            let is_closed = monitor.goal.certify && monitor.submit(point, 1.0);
            if !is_provable {
                return Ok(stop);
            }
            if is_closed || (datafit.loss.is_kinked() && monitor.submit(point, monitor.stretch())) {
                return Ok(Stop::Certified);
            }
            if monitor.passes_left() == 0 {
                return Ok(Stop::PassLimit);
            }
            stop = Stop::Stalled;
            subproblem.features = columns.exact_features()?;
        }
        Ok(stop)
    }
}

/// Each column's median in a few rows. Centring on the mean instead would let one huge cell round away
/// the rest of its column.
fn median_row(problem: &Problem) -> Vec<f64> {
    let (features, columns) = (&problem.columns.features, problem.columns.count());
    let rows = sample(&mut seeded(0), features.rows(), MEDIAN_ROWS);
    let mut values = vec![0.0; rows.len() * columns];
    rows.iter()
        .zip(values.chunks_exact_mut(columns))
        .for_each(|(&row, values)| features.read_row(row, values));
    let median = |column: usize| {
        let mut cells: Vec<f64> = values.iter().skip(column).step_by(columns).copied().collect();
        *cells.select_nth_unstable_by(rows.len() / 2, f64::total_cmp).1
    };
    let own: Vec<f64> = (0..columns).filter(|_| !rows.is_empty()).map(median).collect();
    problem.cluster.gather(own).into_iter().find(|row| !row.is_empty()).unwrap_or_default()
}

impl Subproblem {
    fn solve(
        &self,
        point: &mut Point,
        limits: Limits,
        cluster: &dyn Cluster,
        watch: super::Watcher,
    ) -> Ending {
        let (loss, has_segments) = (&self.datafit.loss, self.datafit.segments.len() > 1);
        if !has_segments
            && cluster.size() == 1
            && let Some((span, reduced)) = RowSpace::new(self)
        {
            point.weights = span.coordinates_of(&point.weights);
            let ending = reduced.solve(point, limits, cluster, watch);
            point.weights = span.weights_of(&point.weights);
            return ending;
        }
        if has_segments || (loss.is_separable() && loss.width() > 1 && !loss.is_least_squares()) {
            return self.solve_each_output(point, limits, cluster);
        }
        minimise(self, point, limits, cluster, watch)
    }

    /// Outputs read the same rows, so together they make as many passes as the slowest.
    fn solve_each_output(&self, point: &mut Point, limits: Limits, cluster: &dyn Cluster) -> Ending {
        let (datafit, columns, width) = (&self.datafit, self.centre.len(), self.datafit.loss.width());
        // Where each output's scores lie: in which segments, and at which place in their rows.
        let mut slots = vec![Vec::new(); datafit.outputs];
        for segment in &*datafit.segments {
            segment
                .outputs
                .iter()
                .enumerate()
                .for_each(|(slot, &output)| slots[output].push((segment, slot)));
        }
        let places = |output: usize| -> Vec<usize> {
            let each = slots[output]
                .iter()
                .map(|(segment, slot)| segment.rows.clone().map(move |row| row * width + slot));
            each.flatten().collect()
        };
        let start = &*point;
        let solve = |output: usize, cluster: &dyn Cluster| {
            let places = places(output);
            let mut own = Point {
                weights: start.weights[output * columns..][..columns].to_vec(),
                bias: vec![start.bias[output]],
                duals: places.iter().map(|&place| start.duals[place]).collect(),
            };
            let ending = self.of_scores(&places).solve(&mut own, limits, cluster, &mut |_, _, _| {});
            (own, ending)
        };
        // Processes must meet in the same order, so only a lone one spreads outputs over its threads.
        let solved: Vec<_> = match cluster.size() {
            1 => (0..datafit.outputs).into_par_iter().map(|output| solve(output, &Alone)).collect(),
            _ => (0..datafit.outputs).map(|output| solve(output, cluster)).collect(),
        };
        let mut all = Ending { stop: Stop::Estimated, passes: 0 };
        for (output, (own, ending)) in solved.into_iter().enumerate() {
            point.weights[output * columns..][..columns].copy_from_slice(&own.weights);
            point.bias[output] = own.bias[0];
            places(output).into_iter().zip(own.duals).for_each(|(place, dual)| point.duals[place] = dual);
            all.passes = all.passes.max(ending.passes);
            all.stop = if ending.stop == Stop::Estimated { all.stop } else { ending.stop };
        }
        all
    }

    /// The problem of one output, given the places of its scores.
    fn of_scores(&self, places: &[usize]) -> Self {
        let datafit = &self.datafit;
        let rows: Vec<usize> = places.iter().map(|place| place / datafit.loss.width()).collect();
        let datafit = Datafit {
            loss: datafit.loss.of_scores(places).expect("the loss is separable").into(),
            outputs: 1,
            segments: Arc::new([Segment { rows: 0..rows.len(), outputs: vec![0] }]),
            row_weights: datafit.row_weights.as_ref().map(|all| rows.iter().map(|&row| all[row]).collect()),
            target_centre: vec![0.0],
            ..datafit.clone()
        };
        Self {
            features: self.features.select(&rows),
            centre: self.centre.clone(),
            ridge: self.ridge.clone(),
            datafit,
        }
    }
}
