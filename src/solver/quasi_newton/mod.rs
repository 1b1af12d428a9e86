//! Preconditioned L-BFGS on fused passes in `f32` and bytes: the solver for large problems.
//!
//! This file is the loop. It steps, keeps the preconditioner and the multipliers of a kinked loss current,
//! and submits its point to the duality gap once its own estimate of that gap is small enough.

mod budget;
mod coordinates;
mod curvature;
mod design;
mod lbfgs;
mod line_search;
mod objective;
mod parts;
mod precision;
mod preconditioner;
mod step;
mod subsampled;

use budget::Budget;
use candle_core::Device;
use design::Design;
use lbfgs::Lbfgs;
use objective::{Objective, Position};
use parts::Parts;

use super::{Monitor, Solver, Stop, drop_common};
use crate::Result;
use crate::error::refuse;
use crate::problem::{Point, Problem};
use crate::simd::vector::dot;

/// Line searches that may fail in a row. After the first the history is dropped, and after the second
/// nothing is rounded to bytes any more.
const MOST_FAILURES: usize = 3;
/// Points that the duality gap may reject.
const MOST_REJECTIONS: usize = 5;
/// A fit has stalled after this many steps without progress, plus half as many as came before them.
const PATIENCE: usize = 30;
/// Within this factor of its goal, a fit needs only a plain step or two, and no new Hessian.
const NEAR: f64 = 2.5;
/// Without a proof, as at λ = 0, the estimate must reach this share of the target.
const UNPROVED_SHARE: f64 = 0.01;

pub(super) struct QuasiNewton<'a> {
    objective: Objective<'a>,
    lbfgs: Lbfgs,
}

impl<'a> QuasiNewton<'a> {
    /// It solves problems that differ from this one only in λ and in the rows' weights. With a device,
    /// passes run on tensors there.
    pub(super) fn new(problem: &Problem<'a>, device: Option<&Device>, seed: u64) -> Result<Self> {
        let design = Design::new(problem, device)?;
        let count = if design.batch.loss.is_separable() { design.batch.outputs } else { 1 };
        let parts = Parts { count, length: design.weight_count() / count };
        let lbfgs = Lbfgs::new(Budget::new(&design, 0).history(), parts);
        Ok(Self { objective: Objective::new(design, problem, seed), lbfgs })
    }
}

impl Solver for QuasiNewton<'_> {
    fn solve(&mut self, problem: &Problem, point: &mut Point, monitor: &mut Monitor) -> Result<Stop> {
        let Some(l2) = problem.penalty.as_ridge() else { refuse!(Options, "L-BFGS needs a ridge penalty") };
        let Self { objective, lbfgs } = self;
        let rise = objective.pose(&problem.datafit, l2)?;
        lbfgs.change_penalty(rise, objective.design.weight_count());
        lbfgs.interrupt();
        // Steps leave alone what the outputs of a joint loss have in common, so the start must have none of it.
        let mut unknowns = objective.design.coordinates.unknowns(point);
        drop_common(&mut unknowns, &problem.datafit, problem.columns.count());
        let here = objective.evaluate(unknowns, false)?;
        monitor.passes += 1;
        if !here.value.is_finite() || !dot(&here.gradient, &here.gradient).is_finite() {
            return Ok(Stop::Stalled);
        }
        let mut run = Run { objective, lbfgs, monitor, point, here, failures: 0, progress: Progress::NONE };
        let stop = run.run()?;
        if stop != Stop::Certified && run.hand_over()? && run.monitor.is_provable() {
            return Ok(Stop::Certified);
        }
        Ok(stop)
    }
}

struct Run<'r, 'o, 'm> {
    objective: &'r mut Objective<'o>,
    lbfgs: &'r mut Lbfgs,
    monitor: &'r mut Monitor<'m>,
    point: &'r mut Point,
    /// The last point evaluated.
    here: Position,
    failures: usize,
    progress: Progress,
}

/// The last step that made progress, with the least estimated gap and the best value then.
struct Progress {
    step: usize,
    gap: f64,
    value: f64,
}

impl Progress {
    const NONE: Self = Self { step: 0, gap: f64::INFINITY, value: f64::INFINITY };
}

impl Run<'_, '_, '_> {
    fn run(&mut self) -> Result<Stop> {
        let (is_provable, is_kinked) =
            (self.monitor.is_provable(), self.objective.design.batch.loss.is_kinked());
        let (mut next_refresh, mut rejections) = (self.refresh(0)?, 0);
        // The share of the target that the estimate must reach.
        let mut share = if is_provable || !self.monitor.goal.certify { 0.95 } else { UNPROVED_SHARE };
        for step in 0.. {
            let goal = share * self.monitor.target(self.here.value);
            if is_provable && self.estimated_gap() <= goal {
                if self.hand_over()? {
                    return Ok(Stop::Certified);
                }
                // Either the estimate was hopeful, or rounding misled it.
                (share, rejections) = (0.6 * share, rejections + 1);
                if rejections > 1 || self.objective.precision.reads_quantised() {
                    self.objective.refine();
                    self.evaluate_again()?;
                }
            }
            if self.monitor.passes_left() == 0 {
                return Ok(Stop::PassLimit);
            }

            let is_near = is_provable && self.estimated_gap() <= NEAR * goal;
            if self.failures > 0 || (step >= next_refresh && !is_near) {
                next_refresh = self.refresh(step)?;
            }
            let (mut direction, decrement) = self.refined_direction()?;
            let gap = if is_provable { self.estimated_gap() } else { decrement + self.here.slack() };
            self.monitor.report(self.here.value, gap);

            let is_done = !is_provable && step > 0 && gap <= goal;
            if is_done || rejections >= MOST_REJECTIONS || self.has_stalled(step, gap, decrement) {
                // A fit that is to be kept is never ended on a quantised copy of the features.
                if !self.monitor.goal.certify || !self.objective.precision.reads_quantised() {
                    let is_close = gap <= self.monitor.target(self.here.value).max(32.0 * self.here.rounding);
                    return Ok(if is_close && !is_provable { Stop::Estimated } else { Stop::Stalled });
                }
                self.objective.precision.stop_rounding();
                self.evaluate_again()?;
                (self.failures, self.progress.step) = (0, step);
                continue;
            }

            // The multipliers move once the smoothed problem is solved well beside how far they would go.
            let is_solved = step > 0 && decrement <= 0.1 * (self.here.minorant - self.here.smoothed);
            if is_kinked && (is_solved || self.failures > 0) {
                self.objective.update_multipliers()?;
                self.evaluate_again()?;
                direction = self.direction().0;
            }
            if self.failures == 0 && gap > NEAR * goal {
                direction = self.subsampled_newton(direction, if is_provable { 0.0 } else { 0.5 * goal })?;
            }
            self.step(&direction)?;
        }
        unreachable!("the passes are limited")
    }

    /// Refits the preconditioner, and returns when to do so again: less often as the fit goes on, unless
    /// it is cheap.
    fn refresh(&mut self, step: usize) -> Result<usize> {
        let cost_in_passes = self.objective.refresh()?;
        Ok(step + 2 + (0.6 * step as f64).min(3.0 * cost_in_passes) as usize)
    }

    fn direction(&self) -> (Vec<f32>, f64) {
        self.lbfgs.direction(&self.here, &self.objective.preconditioner)
    }

    fn subsampled_newton(&mut self, direction: Vec<f32>, enough: f64) -> Result<Vec<f32>> {
        let Some(hessian) = self.objective.subsampled_hessian()? else { return Ok(direction) };
        let objective = &*self.objective;
        let times = |step: &[f32]| {
            hessian.times(step, &objective.design, objective.l2, objective.precision.of_changes())
        };
        Ok(self.lbfgs.minimise_model(
            &self.here,
            direction,
            &objective.preconditioner,
            hessian.most_products,
            enough,
            times,
        ))
    }

    fn step(&mut self, direction: &[f32]) -> Result<()> {
        let next = self.lbfgs.step(&self.here, direction, |unknowns, may_move| {
            self.monitor.passes += 1;
            self.objective.evaluate(unknowns, may_move)
        })?;
        if let Some(next) = next {
            (self.here, self.failures) = (next, 0);
            return Ok(());
        }
        self.failures += 1;
        if self.failures > 1 {
            self.objective.precision.stop_rounding();
        }
        self.lbfgs.forget();
        self.objective.restart();
        self.evaluate_again()
    }

    /// For when the objective, or the precision of its evaluation, has changed.
    fn evaluate_again(&mut self) -> Result<()> {
        self.lbfgs.interrupt();
        self.monitor.passes += 1;
        self.here = self.objective.evaluate(std::mem::take(&mut self.here.unknowns), false)?;
        Ok(())
    }

    /// The direction and its decrement, after an exact pass if the quantised features have led as far as they
    /// can.
    fn refined_direction(&mut self) -> Result<(Vec<f32>, f64)> {
        let (mut next, size) = (self.direction(), self.here.value.abs());
        if self.objective.precision.needs_refinement(next.1 + self.here.slack(), size) {
            self.objective.refine();
            self.evaluate_again()?;
            next = self.direction();
            self.objective.precision.note_refinement(next.1 + self.here.slack(), size);
        }
        Ok(next)
    }

    /// Whether stretching the point would clear all the rows that are short of their margins.
    fn gains_by_stretching(&self) -> bool {
        let reach =
            (self.monitor.stretch() - 1.0) * self.objective.on_kinks * self.objective.design.score_scale;
        self.here.slack() <= reach && self.here.slack() > 0.5 * self.monitor.target(self.here.value)
    }

    fn estimated_gap(&self) -> f64 {
        let excess = if self.gains_by_stretching() {
            0.5 * self.monitor.target(self.here.value)
        } else {
            self.here.slack()
        };
        excess + self.objective.stationarity(&self.here)
    }

    /// Gives the caller the point and its duals, and submits it if a proof is wanted.
    fn hand_over(&mut self) -> Result<bool> {
        let stretches = self.monitor.is_provable() && self.gains_by_stretching();
        self.objective.design.coordinates.write(&self.here.unknowns, self.point);
        self.point.duals.clear();
        if !self.monitor.goal.certify {
            return Ok(false);
        }
        curvature::duals(&self.objective.design, &mut self.point.duals)?;
        Ok(self.monitor.submit(self.point, if stretches { self.monitor.stretch() } else { 1.0 }))
    }

    fn has_stalled(&mut self, step: usize, gap: f64, decrement: f64) -> bool {
        let (last, noise) = (&self.progress, 4.0 * self.here.rounding + self.objective.kink_rounding());
        if gap < 0.9 * last.gap || self.here.value < last.value - noise || decrement > noise {
            self.progress = Progress { step, gap: gap.min(last.gap), value: self.here.value.min(last.value) };
        }
        self.failures >= MOST_FAILURES || step > PATIENCE + self.progress.step * 3 / 2 || !gap.is_finite()
    }
}
