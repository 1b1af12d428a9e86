//! The main loop: step, keep the preconditioner and the smoothing current, and decide when to stop.

use super::certificate::Certificate;
use super::lbfgs::{Descent, Rehearsals};
use super::{Grade, Objective, Parts, Position, Scope, Settings, Solution, Stop, Watcher};
use crate::Result;
use crate::error::refuse;
use crate::simd::vector::dot;

/// Evaluations after which a backend that adds up changes starts afresh.
const DRIFT: usize = 48;
/// Line searches that may fail in a row.
const MOST_FAILURES: usize = 3;
/// Steps without progress after which a fit has stalled, beside half of those before them.
const PATIENCE: usize = 30;
/// The dual centres move at least this often, in steps, and less often as the fit goes on.
const RECENTRING: usize = 15;
/// Within this factor of its goal, a fit needs only a plain step or two.
const NEAR: f64 = 2.5;
/// Rough evaluations are corrected this many times above the distance that they cannot cover.
const ROUGH_FLOOR: f64 = 3.0;
/// Without a proof, as at λ = 0, the estimate must reach this share of the tolerance.
const WIDE_BERTH: f64 = 0.01;

/// `descent` may remember steps on an objective that differs little from this one.
pub(crate) fn minimise(
    objective: &mut dyn Objective,
    mut start: Vec<f64>,
    descent: &mut Descent,
    settings: &Settings,
    watch: Watcher,
) -> Result<Solution> {
    let at = objective.evaluate(&mut start, Scope::Rough { allowance: 0.0 })?;
    if !at.value.is_finite() || !dot(&at.gradient, &at.gradient).is_finite() {
        refuse!(Data, "the loss overflows; divide the largest features or targets by a constant");
    }
    descent.interrupt();
    let mut solver = Solver {
        descent,
        bias_descent: Descent::new(30, Parts { count: 1, length: settings.biases }),
        best: Certificate::new(settings),
        here: Position { point: start, at },
        provable: settings.certify && settings.l2 > 0.0,
        passes: 1,
        failures: 0,
        progress: Progress::at(0),
        at_exact: f64::INFINITY,
        trusts_rough: true,
        at_sharp: None,
        objective,
        settings,
    };
    solver.best.offer(&solver.here);
    let mut stop = solver.run(watch)?;
    if solver.provable && stop != Stop::Certified && solver.certify()? {
        stop = Stop::Certified;
    }
    if settings.certify && solver.here.at.grade == Grade::Rough {
        solver.stand(Scope::Exact)?;
    }
    let Solver { best, passes, .. } = solver;
    Ok(Solution { gap: best.relative(best.gap()), value: best.value, point: best.point, stop, passes })
}

pub(super) struct Solver<'a> {
    pub(super) objective: &'a mut dyn Objective,
    pub(super) settings: &'a Settings,
    provable: bool,
    /// The last point evaluated.
    pub(super) here: Position,
    pub(super) best: Certificate<'a>,
    descent: &'a mut Descent,
    pub(super) bias_descent: Descent,
    pub(super) passes: usize,
    failures: usize,
    progress: Progress,
    /// The estimated distance to the optimum when the objective was last exact.
    at_exact: f64,
    pub(super) trusts_rough: bool,
    /// The value when the gradient was last summed in `f64`.
    pub(super) at_sharp: Option<f64>,
}

/// The last step that made progress, with the least gap in prospect and the best value then.
struct Progress {
    step: usize,
    gap: f64,
    value: f64,
}

impl Progress {
    fn at(step: usize) -> Self {
        Self { step, gap: f64::INFINITY, value: f64::INFINITY }
    }
}

impl Solver<'_> {
    fn run(&mut self, watch: Watcher) -> Result<Stop> {
        let (mut next_refresh, mut recentred) = (0, 0);
        self.refresh(0, &mut next_refresh)?;
        for step in 0.. {
            if self.objective.shed_rounding(DRIFT) {
                self.stand(self.scope(0.0))?;
            }
            if self.provable && self.is_certified()? {
                return Ok(Stop::Certified);
            }
            if self.passes >= self.settings.max_passes {
                return Ok(Stop::PassLimit);
            }

            let (mut direction, mut decrement) = self.direction();
            // A fit that is about to end has no use for a new preconditioner.
            let is_due =
                self.failures > 0 || (step >= next_refresh && self.prospect(decrement) > NEAR * self.goal());
            if is_due {
                self.refresh(step, &mut next_refresh)?;
            }
            if self.corrects_roughness(decrement)? || is_due {
                (direction, decrement) = self.direction();
            }
            let prospect = self.prospect(decrement);
            watch(self.passes, self.best.value, self.best.relative(prospect).unwrap_or(f64::INFINITY));
            let verdict = self.verdict(step, prospect, decrement);
            let is_telling = verdict.is_some() || prospect <= (NEAR * self.goal()).max(self.here.at.discord);
            if is_telling && self.doubts_gradient() {
                self.sharpen()?;
                (self.failures, self.progress) = (0, Progress::at(step));
                continue;
            }
            if let Some(stop) = verdict {
                // A fit that is to be kept is never ended by rough evaluations.
                if !self.settings.certify || self.here.at.grade == Grade::Exact {
                    return Ok(stop);
                }
                (self.trusts_rough, self.failures, self.progress.step) = (false, 0, step);
                self.stand(Scope::Exact)?;
                continue;
            }

            // The centres move once the smoothed problem is solved well compared with how far they would go.
            let is_solved =
                step > recentred && decrement <= 0.1 * (self.here.at.minorant - self.here.at.smoothed);
            if self.settings.kinked
                && (is_solved || self.failures > 0 || step >= recentred + RECENTRING + step / 4)
            {
                self.objective.recentre()?;
                self.stand(self.scope(0.0))?;
                (direction, recentred) = (self.direction().0, step);
            }
            if prospect > NEAR * self.goal() && self.failures == 0 {
                direction = self.rehearsed(direction)?;
            }
            self.step(&direction)?;
        }
        unreachable!("the passes are limited")
    }

    /// Refreshes come less often as the fit goes on, unless they are cheap.
    fn refresh(&mut self, step: usize, next: &mut usize) -> Result<()> {
        *next = step + 2 + (0.6 * step as f64).min(3.0 * self.objective.refresh()?) as usize;
        Ok(())
    }

    fn rehearsed(&mut self, direction: Vec<f32>) -> Result<Vec<f32>> {
        let most = self.objective.sample_hessian()?;
        if most == 0 {
            return Ok(direction);
        }
        let limits = Rehearsals { most, enough: if self.provable { 0.0 } else { 0.5 * self.goal() } };
        let (precondition, objective) = (self.objective.preconditioner(Scope::Exact), &*self.objective);
        Ok(self.descent.rehearse(&self.here, direction, &precondition, limits, |step| objective.bend(step)))
    }

    /// What must come down to the goal.
    fn prospect(&self, decrement: f64) -> f64 {
        if self.provable { self.gap_in_prospect() } else { self.estimate(decrement) }
    }

    fn goal(&self) -> f64 {
        self.best.target() * if self.settings.certify && !self.provable { WIDE_BERTH } else { 1.0 }
    }

    fn direction(&self) -> (Vec<f32>, f64) {
        self.descent.direction(&self.here, &self.objective.preconditioner(Scope::Exact))
    }

    fn scope(&self, allowance: f64) -> Scope {
        if self.trusts_rough { Scope::Rough { allowance } } else { Scope::Exact }
    }

    fn step(&mut self, direction: &[f32]) -> Result<()> {
        let next = self.descent.step(&self.here, direction, |point, allowance| {
            self.passes += 1;
            self.objective
                .evaluate(point, if self.trusts_rough { Scope::Rough { allowance } } else { Scope::Exact })
        })?;
        if let Some(next) = next {
            self.best.offer(&next);
            (self.here, self.failures) = (next, 0);
            return Ok(());
        }
        self.failures += 1;
        self.trusts_rough &= self.failures < 2;
        self.descent.forget();
        self.objective.shed_rounding(0);
        self.stand(self.scope(0.0))
    }

    /// Evaluates `here` again, because it or the objective has changed.
    pub(super) fn stand(&mut self, scope: Scope) -> Result<()> {
        self.descent.interrupt();
        self.passes += 1;
        self.here.at = self.objective.evaluate(&mut self.here.point, scope)?;
        self.best.offer(&self.here);
        Ok(())
    }

    /// The distance to the optimum, as the next step sees it.
    fn estimate(&self, decrement: f64) -> f64 {
        decrement + self.here.at.value - self.here.at.minorant
    }

    /// Rough evaluations lead only so far from an exact one. At that point this makes another, as in
    /// iterative refinement, and gives up on rough ones if they have led nowhere.
    fn corrects_roughness(&mut self, decrement: f64) -> Result<bool> {
        let estimate = self.estimate(decrement);
        let before = self.at_exact.min(self.best.size());
        if self.here.at.grade != Grade::Rough || estimate > ROUGH_FLOOR * self.settings.roughness * before {
            return Ok(false);
        }
        self.stand(Scope::Exact)?;
        let after = self.estimate(self.direction().1);
        self.trusts_rough &= after < 0.3 * before;
        self.at_exact = after;
        Ok(true)
    }

    /// Why to stop without a proof, if there is a reason.
    fn verdict(&mut self, step: usize, prospect: f64, decrement: f64) -> Option<Stop> {
        if !self.provable && step > 0 && prospect <= self.goal() {
            return Some(Stop::Estimated);
        }
        let (at, last) = (&self.here.at, &self.progress);
        let noise = 4.0 * at.rounding + at.kink_rounding;
        if prospect < 0.9 * last.gap || self.best.value < last.value - noise || decrement > noise {
            self.progress = Progress { step, gap: prospect.min(last.gap), value: self.best.value };
        }
        let is_idle = step > PATIENCE + self.progress.step * 3 / 2;
        let left = if self.provable { self.best.gap() } else { prospect };
        let is_stuck = self.failures >= MOST_FAILURES || is_idle || left <= 2.0 * at.rounding;
        let is_close = !self.provable && left <= self.best.target().max(8.0 * noise);
        is_stuck.then_some(if is_close { Stop::Estimated } else { Stop::Stalled })
    }
}
