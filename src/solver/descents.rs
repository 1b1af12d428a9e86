//! The two coordinate descents, and when each is used. Both run in one process, on any of its threads.

use super::cost::Costs;
use super::dual_descent::DualDescent;
use super::lasso::Lasso;
use super::{Goal, Monitor, Solver, SolverKind, Stop};
use crate::Result;
use crate::problem::{Point, Problem};

/// From fit to fit they keep their duals, and their copies of columns.
pub(super) struct Descents {
    pub(super) lasso: Option<Lasso>,
    dual: Option<DualDescent>,
    /// Dual coordinate descent is tried only above this λ. It slows as λ falls, so this is where it last failed.
    least_l2: f64,
    seed: u64,
}

/// One of them, ready for a problem.
pub(super) enum Descent<'a> {
    Lasso(&'a mut Lasso),
    Dual { solver: &'a mut DualDescent, most_sweeps: usize, least_l2: &'a mut f64 },
}

impl Descents {
    pub(super) fn new(allows_dual: bool, seed: u64) -> Self {
        Self { lasso: None, dual: None, least_l2: if allows_dual { 0.0 } else { f64::INFINITY }, seed }
    }

    /// The one that should begin, if any. Dual coordinate descent cannot start from weights, so it is left out if
    /// the fit `needs_start`.
    pub(super) fn choose(
        &mut self,
        problem: &Problem,
        goal: Goal,
        needs_start: bool,
    ) -> Result<Option<Descent<'_>>> {
        let Some(l2) = problem.penalty.as_ridge() else {
            return Ok(Some(Descent::Lasso(made(&mut self.lasso, || Lasso::new(problem))?)));
        };
        if needs_start || l2 <= self.least_l2 || !DualDescent::suits(problem) {
            return Ok(None);
        }
        let costs = Costs::new(problem);
        if costs.favours_newton(!goal.certify) || !costs.favours_dual_descent() {
            return Ok(None);
        }
        let solver = made(&mut self.dual, || DualDescent::new(problem, self.seed))?;
        Ok(Some(Descent::Dual { solver, most_sweeps: costs.most_sweeps(), least_l2: &mut self.least_l2 }))
    }
}

impl Descent<'_> {
    pub(super) fn run(
        self,
        problem: &Problem,
        point: &mut Point,
        monitor: &mut Monitor,
    ) -> Result<(Stop, SolverKind)> {
        match self {
            Self::Lasso(solver) => {
                Ok((solver.solve(problem, point, monitor)?, SolverKind::CoordinateDescent))
            }
            Self::Dual { solver, most_sweeps, least_l2 } => {
                let goal = monitor.goal;
                monitor.goal.max_passes = goal.max_passes.min(most_sweeps);
                let stop = solver.solve(problem, point, monitor)?;
                monitor.goal = goal;
                if matches!(stop, Stop::Stalled | Stop::PassLimit) {
                    *least_l2 = problem.penalty.as_ridge().unwrap_or_default();
                }
                Ok((stop, SolverKind::DualDescent))
            }
        }
    }
}

/// What is in `slot`, which is made if need be.
pub(super) fn made<T>(slot: &mut Option<T>, make: impl FnOnce() -> Result<T>) -> Result<&mut T> {
    match slot {
        Some(made) => Ok(made),
        none => Ok(none.insert(make()?)),
    }
}
