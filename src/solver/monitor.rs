//! What a solver reports to: it counts passes, puts points to the duality gap, and keeps the best model.

use super::{SolverKind, Stop};
use crate::problem::{Bounds, Point, Problem, Saved, duality_gap};
use crate::simd::vector::dot;

/// A gap above this share of the objective is a failure.
const FAR: f64 = 1e-2;
/// An objective below this share of `F(0)` is an exact fit, which has no size of its own.
const EXACT_FIT: f64 = 1e-8;
/// About the least relative gain that `f32` weights can be sure to keep.
const LEAST_GAIN: f64 = 2e-6;

/// Hears the passes so far, the objective, and an estimate of the relative gap.
pub(crate) type Watcher<'a> = &'a mut dyn FnMut(usize, f64, f64);

/// How closely to fit.
#[derive(Clone, Copy)]
pub(crate) struct Goal {
    pub(crate) tolerance: f64,
    /// Without this, an estimate of the distance to the optimum is enough.
    pub(crate) certify: bool,
    pub(crate) max_passes: usize,
}

impl Goal {
    /// The gap to aim for at an objective of `value`. It must also be small beside the progress made, or
    /// weights that have learnt nothing would solve a problem whose optimum is barely below `F(0)`.
    pub(super) fn target(&self, value: f64, at_zero: f64, is_provable: bool) -> f64 {
        let size = value.abs().max(if is_provable { 0.0 } else { EXACT_FIT * at_zero });
        (self.tolerance * size).min((0.1 * (at_zero - value)).max(LEAST_GAIN * size))
    }
}

pub(crate) struct Monitor<'a> {
    problem: &'a Problem<'a>,
    pub(super) goal: Goal,
    /// `F` at zero.
    pub(super) at_zero: f64,
    pub(super) passes: usize,
    watch: Watcher<'a>,
    /// The best model so far, with its bounds and the best lower bound of any.
    best: Option<(Saved, Bounds)>,
}

/// How a fit ended.
pub(crate) struct Solution {
    pub(crate) saved: Saved,
    /// Only a fit that was to be certified has them.
    pub(crate) bounds: Option<Bounds>,
    pub(crate) stop: Stop,
    pub(crate) passes: usize,
    pub(crate) solver: SolverKind,
    /// Whether nothing shows the model to be anywhere near the optimum.
    pub(crate) is_far: bool,
}

impl Solution {
    /// Takes another model instead, unless that loses the certificate or is worse than an uncertified one.
    pub(crate) fn replace(&mut self, saved: Saved, problem: &Problem, tolerance: f64) {
        let Some(old) = &self.bounds else { return };
        let new = Bounds {
            lower: old.lower,
            likely_lower: old.likely_lower,
            ..duality_gap(problem, &saved, &mut Vec::new())
        };
        let is_certified = new.relative_gap() <= tolerance;
        if is_certified || new.upper <= old.upper {
            (self.saved, self.bounds) = (saved, Some(new));
        }
        if is_certified {
            (self.stop, self.is_far) = (Stop::Certified, false);
        }
    }
}

impl<'a> Monitor<'a> {
    pub(super) fn new(problem: &'a Problem<'a>, goal: Goal, at_zero: f64, watch: Watcher<'a>) -> Self {
        Self { problem, goal, at_zero, passes: 0, watch, best: None }
    }

    /// Whether a proof is wanted and possible. Without a penalty the dual has no useful feasible point.
    pub(super) fn is_provable(&self) -> bool {
        self.goal.certify && self.problem.penalty.steepest() > 0.0
    }

    pub(super) fn target(&self, value: f64) -> f64 {
        self.goal.target(value, self.at_zero, self.is_provable())
    }

    pub(super) fn passes_left(&self) -> usize {
        self.goal.max_passes.saturating_sub(self.passes)
    }

    pub(super) fn report(&mut self, value: f64, estimated_gap: f64) {
        (self.watch)(self.passes, value, estimated_gap / value.abs().max(EXACT_FIT * self.at_zero));
    }

    /// Rounds a point, times `stretch`, as it would be saved, and bounds it. Returns whether the gap of
    /// the best model is now within the target.
    ///
    /// On separable rows a hinge's `F` is just a small penalty, which rows that rounding leaves short of
    /// their margins would outweigh. A `stretch` a little above one clears them all.
    pub(super) fn submit(&mut self, point: &mut Point, stretch: f64) -> bool {
        let saved = self.problem.save(point, stretch);
        let mut bounds = duality_gap(self.problem, &saved, &mut point.duals);
        if let Some((_, best)) = &mut self.best {
            bounds.lower = bounds.lower.max(best.lower);
            bounds.likely_lower = bounds.likely_lower.max(best.likely_lower);
            (best.lower, best.likely_lower) = (bounds.lower, bounds.likely_lower);
        }
        if self.best.as_ref().is_none_or(|(_, best)| bounds.upper < best.upper) {
            self.best = Some((saved, bounds));
        }
        self.best.as_ref().is_some_and(|(_, best)| {
            best.upper.is_finite() && best.upper - best.lower <= self.target(best.upper)
        })
    }

    /// The stretch that costs half the tolerance: the penalty grows with its square.
    pub(super) fn stretch(&self) -> f64 {
        1.0 + 0.25 * self.goal.tolerance.clamp(LEAST_GAIN, 1e-3)
    }

    /// The best model's objective.
    pub(super) fn value(&self) -> f64 {
        self.best.as_ref().map_or(f64::INFINITY, |best| best.1.upper)
    }

    /// `point` is where the solver ended, and `stop` is its reason.
    pub(super) fn finish(self, point: &Point, stop: Stop, solver: SolverKind) -> Solution {
        let (problem, is_provable, passes) = (self.problem, self.is_provable(), self.passes);
        let Some((saved, bounds)) = self.best else {
            return Solution {
                saved: problem.save(point, 1.0),
                bounds: None,
                stop,
                passes,
                solver,
                is_far: false,
            };
        };
        // A model this close to no loss at all is as good as `f32` weights get, whatever its relative gap.
        // Their rounding shows in full at a kink, and squared elsewhere. Constant targets have no loss to
        // begin with.
        let constants = 1.0 + dot(&problem.datafit.target_centre, &problem.datafit.target_centre);
        let size = if self.at_zero > 0.0 { self.at_zero } else { constants };
        let negligible = size * if problem.datafit.loss.is_kinked() { 100.0 * EXACT_FIT } else { EXACT_FIT };
        // Along a column in huge units, the worst case of rounding alone can keep the gap wide.
        let distance = bounds.upper - bounds.likely_lower;
        let is_near = distance.is_finite()
            && distance <= negligible.max(FAR.max(self.goal.tolerance) * bounds.upper.abs());
        let is_far =
            if is_provable { !is_near } else { stop == Stop::PassLimit || !bounds.upper.is_finite() };
        let is_certified = is_provable && bounds.relative_gap() <= self.goal.tolerance;
        let stop = match stop {
            _ if is_certified => Stop::Certified,
            Stop::Certified => Stop::Stalled,
            own => own,
        };
        Solution { saved, bounds: Some(bounds), stop, passes, solver, is_far }
    }
}
