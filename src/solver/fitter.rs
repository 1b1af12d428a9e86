//! Fits one set of rows for one penalty after another, each fit starting from the last.

use candle_core::Device;
use rayon::prelude::*;

use super::cost::Costs;
use super::descents::{Descents, made};
use super::lasso::Lasso;
use super::newton::Newton;
use super::quasi_newton::QuasiNewton;
use super::{Goal, Monitor, Solution, Solver, SolverKind, Stop, Watcher};
use crate::Result;
use crate::cluster::Alone;
use crate::problem::{Bias, ElasticNet, Point, Problem, Saved};
use crate::simd::vector::copied;

/// The quasi-Newton method hands over after this many passes at the latest.
const MOST_FAST_PASSES: usize = 3000;

/// What makes the passes.
#[derive(Clone)]
pub(crate) enum Engine {
    /// Newton's method or dual coordinate descent if that is cheaper, and otherwise the fused kernels.
    Cheapest,
    Fused,
    Tensors(Device),
}

pub(crate) struct Fitter<'a> {
    /// Its rows' weights may be changed between fits.
    pub(crate) problem: Problem<'a>,
    /// λ₁ of the next fit, which is the lasso or the elastic net unless this is zero.
    pub(crate) l1: f64,
    point: Point,
    /// Whether the point may be other than zero.
    has_moved: bool,
    engine: Engine,
    seed: u64,
    /// From fit to fit it keeps a preconditioner and a history.
    quasi_newton: Option<QuasiNewton<'a>>,
    descents: Descents,
}

impl<'a> Fitter<'a> {
    pub(crate) fn new(problem: Problem<'a>, engine: Engine, seed: u64) -> Self {
        let (point, descents) = (problem.zero(), Descents::new(matches!(engine, Engine::Cheapest), seed));
        Self { problem, l1: 0.0, point, has_moved: false, engine, seed, quasi_newton: None, descents }
    }

    /// Starts the next fit from a model of the same shape.
    pub(crate) fn start_from(&mut self, saved: &Saved) {
        (self.point, self.has_moved, self.descents.lasso) = (self.problem.point(saved), true, None);
    }

    /// A penalty of middling strength for these features, from which to search.
    pub(crate) fn typical_l2(&self) -> f64 {
        let (datafit, features) = (&self.problem.datafit, &self.problem.columns.features);
        let variance: f64 = self.problem.columns.spread(datafit.bias != Bias::Zero).iter().sum();
        // Rows of text are nearly orthogonal. Each can fit itself once `N λ` is below its squared length.
        let rows = self.problem.cluster.total(features.rows() as f64);
        let is_wide = features.is_sparse() && features.columns() as f64 > rows;
        let share = if is_wide { (0.3 / rows).min(3e-4) } else { 3e-4 };
        let typical = share * variance / if datafit.loss.is_kinked() { datafit.score_scale } else { 1.0 };
        if typical.is_normal() { typical } else { 1.0 }
    }

    /// The least λ₁ at which every weight is zero. It leaves the fit there.
    pub(crate) fn largest_useful_l1(&mut self) -> Result<f64> {
        let l1 = std::mem::replace(&mut self.l1, f64::MAX.sqrt());
        self.fit(0.0, Goal { tolerance: 1e-6, certify: false, max_passes: 100 }, false, &mut |_, _, _| {})?;
        self.l1 = l1;
        Ok(self.descents.lasso.as_ref().map_or(0.0, Lasso::steepest))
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
        let problem = self.problem.with_penalty(ElasticNet { l1: self.l1, l2 });
        let mut watch = |passes, value, gap| watch(passes, value, gap);
        let mut monitor = Monitor::new(&problem, goal, problem.at_zero(), &mut watch);
        let has_moved = std::mem::replace(&mut self.has_moved, true);
        let mut start = (checks_start || (goal.certify && has_moved)).then(|| Point {
            weights: copied(&self.point.weights),
            bias: self.point.bias.clone(),
            duals: Vec::new(),
        });
        if let Some(mut start) = start.take_if(|_| checks_start) {
            monitor.submit(&mut start, 1.0);
        }

        let (stop, solver) = self.solve(&problem, checks_start, &mut monitor)?;
        if goal.certify && stop != Stop::Certified && !checks_start {
            monitor.submit(&mut start.unwrap_or_else(|| problem.zero()), 1.0);
        }
        if goal.certify && monitor.value() > (1.0 - goal.tolerance) * monitor.at_zero {
            monitor.submit(&mut problem.zero(), 1.0);
        }
        Ok(monitor.finish(&self.point, stop, solver))
    }

    /// Fits several sets of rows, such as folds, to a `goal` that needs no proof. Coordinate descent would leave
    /// cores idle, so the fits that use it run side by side.
    pub(crate) fn estimate_each(
        mut fitters: Vec<&mut Self>,
        l2: f64,
        goal: Goal,
        watch: &(dyn Fn(usize, f64, f64) + Sync),
    ) -> Result<Vec<Solution>> {
        let mut jobs = Vec::new();
        for Self { problem, l1, point, has_moved, descents, .. } in fitters.iter_mut().map(|own| &mut **own) {
            let problem = problem.with_penalty(ElasticNet { l1: *l1, l2 });
            let descent = descents.choose(&problem, goal, false)?;
            *has_moved |= descent.is_some();
            let Problem { columns, datafit, penalty, .. } = problem;
            jobs.push(descent.map(|descent| (descent, point, columns, datafit, penalty)));
        }
        let solutions = jobs.into_par_iter().with_max_len(1).map(|job| {
            let Some((descent, point, columns, datafit, penalty)) = job else { return Ok(None) };
            let (problem, mut watch) = (Problem { columns, datafit, penalty, cluster: &Alone }, watch);
            let mut monitor = Monitor::new(&problem, goal, problem.at_zero(), &mut watch);
            let (stop, solver) = descent.run(&problem, point, &mut monitor)?;
            Ok((!is_open(stop, solver, &monitor)).then(|| monitor.finish(point, stop, solver)))
        });
        let solutions: Vec<Option<Solution>> = solutions.collect::<Result<_>>()?;
        let finish = |(fitter, solution): (&mut Self, Option<Solution>)| {
            solution.map_or_else(|| fitter.fit(l2, goal, false, &mut { watch }), Ok)
        };
        fitters.into_iter().zip(solutions).map(finish).collect()
    }

    /// Each solver that stops short hands its point to a slower and surer one.
    fn solve(
        &mut self,
        problem: &Problem<'a>,
        needs_start: bool,
        monitor: &mut Monitor,
    ) -> Result<(Stop, SolverKind)> {
        let (goal, mut stop, mut solver) = (monitor.goal, Stop::Stalled, SolverKind::QuasiNewton);
        if let Some(descent) = self.descents.choose(problem, goal, needs_start)? {
            (stop, solver) = descent.run(problem, &mut self.point, monitor)?;
            if !is_open(stop, solver, monitor) {
                return Ok((stop, solver));
            }
        }
        let costs = Costs::new(problem);
        if !(matches!(self.engine, Engine::Cheapest) && costs.favours_newton(!goal.certify)) {
            let device = if let Engine::Tensors(device) = &self.engine { Some(device) } else { None };
            let quasi_newton = made(&mut self.quasi_newton, || QuasiNewton::new(problem, device, self.seed))?;
            // Once it has cost as much as Newton's method would, changing over at most doubles the cost.
            monitor.goal.max_passes =
                goal.max_passes.min(monitor.passes + costs.break_even().min(MOST_FAST_PASSES));
            (stop, solver) =
                (quasi_newton.solve(problem, &mut self.point, monitor)?, SolverKind::QuasiNewton);
            monitor.goal = goal;
        }
        if is_open(stop, solver, monitor) {
            (stop, solver) = (Newton.solve(problem, &mut self.point, monitor)?, SolverKind::Newton);
        }
        Ok((stop, solver))
    }
}

/// Whether another solver should go on. The lasso has no other.
fn is_open(stop: Stop, solver: SolverKind, monitor: &Monitor) -> bool {
    matches!(stop, Stop::Stalled | Stop::PassLimit)
        && solver != SolverKind::CoordinateDescent
        && monitor.passes_left() > 0
}
