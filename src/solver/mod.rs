//! Solvers propose points, and the duality gap judges them. Nothing that is claimed rests on a solver,
//! so each is free to approximate.
//!
//! Under a ridge [`Fitter`] chooses among three by cost, and goes on with Newton's method in `f64` wherever
//! those in `f32` stop short. The lasso has a solver of its own.

mod cholesky;
mod cost;
mod descents;
mod dual_descent;
mod fitter;
mod lasso;
mod monitor;
mod newton;
mod quasi_newton;
#[cfg(test)]
mod tests;

pub(crate) use fitter::{Engine, Fitter};
pub(crate) use monitor::{Goal, Monitor, Solution, Watcher};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::problem::{Datafit, Point, Problem};
use crate::simd::vector::centre;

pub(crate) trait Solver {
    /// Moves `point` toward the minimum, counting its passes on `monitor`. If the monitor wants a proof,
    /// the solver submits its point when it expects that to succeed, and before it gives up.
    fn solve(&mut self, problem: &Problem, point: &mut Point, monitor: &mut Monitor) -> Result<Stop>;
}

/// Why the solver stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Stop {
    /// The duality gap shows that the saved model's objective is within the tolerance of the optimum.
    Certified,
    /// The estimated distance to the optimum is small, but nothing is proved, as when λ is 0.
    Estimated,
    /// Rounding hides any further progress, and the tolerance was not shown.
    Stalled,
    /// The passes ran out before the tolerance was shown.
    PassLimit,
}

/// The method that ended a fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum SolverKind {
    /// Preconditioned L-BFGS in `f32` and bytes.
    QuasiNewton,
    /// Newton's method in `f64`.
    Newton,
    /// Dual coordinate descent, on sparse rows.
    DualDescent,
    /// Proximal Newton steps by coordinate descent on a working set, for the lasso and the elastic net.
    CoordinateDescent,
}

/// A loss that compares outputs cannot see what they have in common, so the optimum has none of that. The
/// unknowns are the weights [outputs, columns], followed by any biases.
fn drop_common(unknowns: &mut [f64], datafit: &Datafit, columns: usize) {
    let (weights, biases) = unknowns.split_at_mut(datafit.outputs * columns);
    if datafit.loss.compares_outputs() {
        centre(&mut weights.chunks_exact_mut(columns).collect::<Vec<_>>());
        centre(&mut biases.chunks_mut(1).collect::<Vec<_>>());
    }
}
