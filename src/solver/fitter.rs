//! Fits one set of rows for one λ after another, each fit starting from the last.

use candle_core::Device;

use super::cost::Costs;
use super::newton::Newton;
use super::quasi_newton::QuasiNewton;
use super::{Goal, Monitor, Solution, Solver, SolverKind, Stop, Watcher};
use crate::Result;
use crate::problem::{Bias, Point, Problem, Ridge, Saved};

/// The quasi-Newton method hands over after this many passes at the latest.
const MOST_FAST_PASSES: usize = 3000;

/// What makes the passes.
#[derive(Clone)]
pub(crate) enum Engine {
    /// Newton's method if that is cheaper, and otherwise the fused kernels.
    Cheapest,
    Fused,
    Tensors(Device),
}

pub(crate) struct Fitter<'a> {
    /// Its rows' weights may be changed between fits.
    pub(crate) problem: Problem<'a>,
    point: Point,
    engine: Engine,
    seed: u64,
    /// It keeps its preconditioner and its history from fit to fit.
    quasi_newton: Option<QuasiNewton<'a>>,
}

impl<'a> Fitter<'a> {
    pub(crate) fn new(problem: Problem<'a>, engine: Engine, seed: u64) -> Self {
        Self { point: problem.zero(), problem, engine, seed, quasi_newton: None }
    }

    /// Starts the next fit from a model of the same shape.
    pub(crate) fn start_from(&mut self, saved: &Saved) {
        self.point = self.problem.point(saved);
    }

    /// A penalty of middling strength for these features, from which to search.
    pub(crate) fn typical_l2(&self) -> f64 {
        let datafit = &self.problem.datafit;
        let variance: f64 = self.problem.columns.spread(datafit.bias != Bias::Zero).iter().sum();
        let typical = 3e-4 * variance / if datafit.loss.is_kinked() { datafit.score_scale } else { 1.0 };
        if typical.is_normal() { typical } else { 1.0 }
    }

    /// The result is never worse than zero, and if it is not certified, never worse than the start. With
    /// `checks_start` that holds even if it is, at the cost of one more duality gap.
    pub(crate) fn fit(
        &mut self,
        l2: f64,
        goal: Goal,
        checks_start: bool,
        watch: Watcher,
    ) -> Result<Solution> {
        let problem = self.problem.with_penalty(Ridge(l2));
        let mut watch = |passes, value, gap| watch(passes, value, gap);
        let mut monitor = Monitor::new(&problem, goal, problem.at_zero(), &mut watch);
        let mut start = Point { duals: Vec::new(), ..self.point.clone() };
        if checks_start {
            monitor.submit(&mut start, 1.0);
        }

        let costs = Costs::new(&problem);
        let (mut stop, mut solver) = (Stop::Stalled, SolverKind::QuasiNewton);
        let is_cheaper = matches!(self.engine, Engine::Cheapest) && costs.favours_newton(!goal.certify);
        if !is_cheaper {
            let device = if let Engine::Tensors(device) = &self.engine { Some(device) } else { None };
            let quasi_newton = match &mut self.quasi_newton {
                Some(made) => made,
                none => none.insert(QuasiNewton::new(&problem, device, self.seed)?),
            };
            // Once it has cost as much as Newton's method would, changing over at most doubles the cost.
            monitor.goal.max_passes = goal.max_passes.min(costs.break_even().min(MOST_FAST_PASSES));
            stop = quasi_newton.solve(&problem, &mut self.point, &mut monitor)?;
            monitor.goal = goal;
        }
        if matches!(stop, Stop::Stalled | Stop::PassLimit) && monitor.passes_left() > 0 {
            (stop, solver) = (Newton.solve(&problem, &mut self.point, &mut monitor)?, SolverKind::Newton);
        }
        if goal.certify && stop != Stop::Certified && !checks_start {
            monitor.submit(&mut start, 1.0);
        }
        if goal.certify && monitor.value() > (1.0 - goal.tolerance) * monitor.at_zero {
            monitor.submit(&mut problem.zero(), 1.0);
        }
        Ok(monitor.finish(&self.point, stop, solver))
    }
}
