//! Dual coordinate descent with shrinking: the solver for sparse rows under a ridge (Hsieh and others, *A dual
//! coordinate descent method for large-scale linear SVM*, 2008).
//!
//! Its unknowns are each row's slopes `α_i`. It keeps `W = −Σ_i α_i x_iᵀ / (N λ)`, so the best `α_i` for
//! one row costs two walks along that row, whatever the number of columns. An unpenalised bias adds the
//! constraint `Σ_i α_i = 0`, which the method of multipliers meets.
//!
//! Independent outputs are cut into blocks, each of which one thread sweeps.

mod block;
mod design;

use std::sync::Arc;

use block::{Block, Shared};
use design::Design;
use rayon::prelude::*;

use super::{Monitor, Solver, Stop};
use crate::Result;
use crate::error::refuse;
use crate::loss::proximal::Proximal;
use crate::problem::{Bias, Point, Problem};
use crate::simd::interleaved::LINE;
use crate::simd::vector::{bands, dot, zipped};
use crate::system::pages::blank;

/// Points that the duality gap may reject.
const MOST_REJECTIONS: usize = 4;
/// The sweeps over which the rate of convergence is judged.
const WINDOW: usize = 20;
/// The factor by which λ falls from one sweep to the next, on the way to a weak penalty.
const STRIDE: f64 = 2.0;
/// The share of `F(0)` below which an estimate's target stops shrinking, and the most that this widens it.
const SMALL_OBJECTIVE: f64 = 0.04;
const MOST_LOOSENESS: f64 = 8.0;

pub(super) struct DualDescent {
    design: Design,
    blocks: Vec<Block>,
    /// The `N λ` and the rows' weights for which the blocks hold `W`.
    posed: Option<(f64, Option<Arc<[f32]>>)>,
}

impl DualDescent {
    /// Whether it can solve the problem, given a ridge.
    pub(super) fn suits(problem: &Problem) -> bool {
        let datafit = &problem.datafit;
        problem.columns.features.is_sparse()
            && problem.cluster.size() == 1
            && datafit.loss.proximal().is_some()
            && datafit.segments.len() == 1
            && datafit.bias != Bias::Irrelevant
            && !datafit.adds_origin
    }

    /// It solves problems that differ from this one only in λ and in the rows' weights. Each fit starts from
    /// the slopes of the last, and not from the point that it is given.
    pub(super) fn new(problem: &Problem, seed: u64) -> Result<Self> {
        let (design, outputs) = (Design::new(problem)?, problem.datafit.outputs);
        let count = if problem.datafit.loss.is_separable() {
            outputs.div_ceil(LINE).next_multiple_of(rayon::current_num_threads()).min(outputs)
        } else {
            1
        };
        let block =
            |index: usize| Block::new(index * outputs / count..(index + 1) * outputs / count, &design, seed);
        let blocks = (0..count).into_par_iter().map(block).collect();
        Ok(Self { design, blocks, posed: None })
    }

    /// The values of `N λ` at which to make one sweep each on the way to a weak penalty. From far away, rows
    /// under a weak penalty each fit themselves at the others' cost, and that takes long to undo.
    fn way_to(&self, strength: f64) -> Vec<f64> {
        let first = self.posed.as_ref().map_or(self.design.mean_square / STRIDE, |posed| posed.0 / STRIDE);
        let falling = std::iter::successors(Some(first), |last| Some(last / STRIDE));
        falling.take_while(|&stronger| stronger > STRIDE * strength).collect()
    }

    /// Carries the blocks over from the last fit.
    fn pose(&mut self, loss: &dyn Proximal, strength: f64, row_weights: &Option<Arc<[f32]>>) {
        let Some((old, old_weights)) = self.posed.replace((strength, row_weights.clone())) else { return };
        let shared =
            Shared { design: &self.design, loss, row_weights: old_weights.as_deref(), strength: old };
        self.blocks.par_iter_mut().for_each(|block| {
            if old_weights != *row_weights {
                block.reweigh(&shared, row_weights.as_deref());
            }
            if old != strength {
                block.change_strength(old, strength);
            }
        });
    }

    /// Gives the caller the weights, and the duals if they are wanted.
    fn write(&self, problem: &Problem, loss: &dyn Proximal, point: &mut Point, wants_duals: bool) {
        let (columns, outputs) = (&*problem.columns, problem.datafit.outputs);
        let owners =
            || self.blocks.iter().flat_map(|block| (0..block.outputs.len()).map(move |lane| (block, lane)));
        bands(&mut point.weights, columns.count()).into_par_iter().for_each(|band| {
            let factors: Vec<f64> =
                columns.deviation[band.columns.clone()].iter().map(|own| own.recip()).collect();
            for (row, (block, lane)) in band.rows.into_iter().zip(owners()) {
                let scaled = block.weights.output(lane, band.columns.start).zip(&factors);
                row.iter_mut()
                    .zip(scaled)
                    .for_each(|(to, (weight, factor))| *to = factor * f64::from(weight));
            }
        });
        let to_shift = zipped(&columns.shift, &self.design.centre, |shift, centre| shift - centre);
        let is_moved = to_shift.iter().any(|&distance| distance != 0.0);
        let rows = point.weights.chunks_exact(columns.count());
        for ((bias, weights), (block, lane)) in point.bias.iter_mut().zip(rows).zip(owners()) {
            *bias = f64::from(block.bias.as_flattened()[lane])
                + if is_moved { dot(weights, &to_shift) } else { 0.0 };
        }

        const ROWS: usize = 1024;
        point.duals = blank(if wants_duals { columns.features.rows() * outputs } else { 0 });
        point.duals.par_chunks_mut(ROWS * outputs).enumerate().for_each(|(chunk, duals)| {
            for block in &self.blocks {
                let slopes = block.slopes.chunks_exact(block.outputs.len()).skip(chunk * ROWS);
                for (duals, slopes) in duals.chunks_exact_mut(outputs).zip(slopes) {
                    duals[block.outputs.clone()]
                        .iter_mut()
                        .zip(slopes)
                        .for_each(|(to, &slope)| *to = slope.into());
                }
            }
            loss.slopes_to_duals(chunk * ROWS, duals);
        });
    }
}

impl Solver for DualDescent {
    fn solve(&mut self, problem: &Problem, point: &mut Point, monitor: &mut Monitor) -> Result<Stop> {
        let datafit = &problem.datafit;
        let (Some(l2), Some(loss)) = (problem.penalty.as_ridge(), datafit.loss.proximal()) else {
            refuse!(Options, "dual coordinate descent needs a ridge penalty, and a loss with a proximal step")
        };
        let (rows, strength) = (datafit.normaliser, datafit.normaliser * l2);
        let row_weights = datafit.row_weights.as_deref();
        for stronger in self.way_to(strength).into_iter().take(monitor.passes_left() / 2) {
            self.pose(loss, stronger, &datafit.row_weights);
            let shared = Shared { design: &self.design, loss, row_weights, strength: stronger };
            self.blocks.par_iter_mut().with_max_len(1).for_each(|block| block.sweep(&shared, 0.0));
            monitor.passes += 1;
        }
        self.pose(loss, strength, &datafit.row_weights);
        // The share of the target that the estimate must reach, and the estimate after each sweep.
        let (mut share, mut rejections, mut gaps) = (0.8, 0, Vec::new());
        let stop = loop {
            let gap = self.blocks.iter().map(Block::expected_gap).sum::<f64>() / rows;
            let value = self.blocks.iter().map(|block| block.dual(strength)).sum::<f64>() / rows + gap;
            let goal = if gap.is_finite() { share * target(monitor, value) } else { 0.0 };
            let each_goal = goal * rows / self.blocks.len() as f64;
            if !gaps.is_empty() {
                monitor.report(value, gap);
            }
            gaps.push(gap);
            let is_done =
                |block: &Block| block.has_reached(if gap <= goal { f64::INFINITY } else { each_goal });
            if self.blocks.iter().all(is_done) {
                if !monitor.goal.certify {
                    break Stop::Estimated;
                }
                self.write(problem, loss, point, true);
                if monitor.submit(point, 1.0) {
                    return Ok(Stop::Certified);
                }
                (share, rejections) = ((0.4 * share).min(0.5 * share * gap / goal), rejections + 1);
                if rejections > MOST_REJECTIONS {
                    return Ok(Stop::Stalled);
                }
                continue;
            }
            if monitor.passes_left() == 0 {
                break Stop::PassLimit;
            }
            if gap.is_nan() || is_too_slow(&gaps, goal, monitor.passes_left()) {
                break Stop::Stalled;
            }
            let shared = Shared { design: &self.design, loss, row_weights, strength };
            let open = self.blocks.par_iter_mut().with_max_len(1).filter(|block| !is_done(block));
            open.for_each(|block| block.sweep(&shared, each_goal));
            monitor.passes += 1;
        };
        // Weights that are worse than none would be a poor start for another solver.
        let value: f64 = self.blocks.iter().map(|block| block.dual(strength) + block.expected_gap()).sum();
        if stop == Stop::Estimated || value / rows < monitor.at_zero {
            self.write(problem, loss, point, monitor.goal.certify);
            if monitor.goal.certify && monitor.submit(point, 1.0) {
                return Ok(Stop::Certified);
            }
        }
        Ok(stop)
    }
}

/// The gap to aim for at an objective of `value`. One far below `F(0)` comes from rows that all fit themselves. Its
/// last digits take many sweeps and hardly move held-out scores, so a fit that needs no proof leaves them.
fn target(monitor: &Monitor, value: f64) -> f64 {
    let smallness = SMALL_OBJECTIVE * monitor.at_zero / value;
    let looseness =
        if !monitor.goal.certify && smallness > 1.0 { smallness.min(MOST_LOOSENESS) } else { 1.0 };
    looseness * monitor.target(value.min(monitor.at_zero))
}

/// Whether the gaps, at their recent rate, would miss the `goal` in the sweeps that are left.
fn is_too_slow(gaps: &[f64], goal: f64, sweeps_left: usize) -> bool {
    let least = |gaps: &[f64]| gaps.iter().copied().fold(f64::INFINITY, f64::min);
    gaps.len() > 2 * WINDOW && {
        let (before, now) = (least(&gaps[..gaps.len() - WINDOW]), least(gaps));
        now * (now / before).powf(sweeps_left as f64 / WINDOW as f64) > goal
    }
}
