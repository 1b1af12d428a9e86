//! The main loop: step, keep the preconditioner and the smoothing current, and decide when to stop.

use super::certificate::Certificate;
use super::lbfgs::{Descent, Position};
use super::{Evaluation, Objective, Scope, Settings, Solution, Stop, Watcher, dot};
use crate::Result;
use crate::error::refuse;

/// Evaluations after which a backend that adds up changes starts afresh.
const DRIFT: usize = 48;

pub(crate) fn minimise(
    objective: &mut dyn Objective,
    start: Vec<f64>,
    settings: &Settings,
    watch: Watcher,
) -> Result<Solution> {
    let at = objective.evaluate(&start, Scope::All)?;
    if !at.value.is_finite() || !dot(&at.gradient, &at.gradient).is_finite() {
        refuse!(Data, "the loss overflows; divide the largest features or targets by a constant");
    }
    let mut solver = Solver {
        descent: Descent::new(start.len()),
        bias_descent: Descent::new(1),
        best: Certificate::new(settings),
        here: Position { point: start, at },
        provable: settings.certify && settings.l2 > 0.0,
        passes: 1,
        objective,
        settings,
    };
    solver.best.offer(&solver.here);
    let mut stop = solver.run(watch)?;
    if solver.provable && stop != Stop::Certified && solver.certify()? {
        stop = Stop::Certified;
    }
    let Solver { best, passes, .. } = solver;
    Ok(Solution { gap: best.relative(best.gap()), value: best.value, point: best.point, stop, passes })
}

struct Solver<'a> {
    objective: &'a mut dyn Objective,
    settings: &'a Settings,
    provable: bool,
    /// The last point evaluated.
    here: Position,
    best: Certificate<'a>,
    descent: Descent,
    bias_descent: Descent,
    passes: usize,
}

impl Solver<'_> {
    fn run(&mut self, watch: Watcher) -> Result<Stop> {
        let (mut next_refresh, mut recentred, mut failures) = (0, 0, 0);
        // The last step that made progress, with the gap in prospect and the value then.
        let mut progress = (0, f64::INFINITY, f64::INFINITY);
        for step in 0.. {
            if self.objective.shed_rounding(DRIFT) {
                self.stand_at(self.here.point.clone())?;
            }
            // A fit that is about to end has no use for a new preconditioner.
            if step >= next_refresh
                && (step == 0
                    || failures > 0
                    || !self.provable
                    || self.gap_in_prospect() > self.best.target())
            {
                let cost = self.objective.refresh(self.passes)?;
                next_refresh = step + 2 + (0.6 * step as f64).min(3.0 * cost) as usize;
            }
            if self.provable {
                self.clear_margins()?;
                let near = self.gap_in_prospect() <= 0.9 * self.best.target();
                if (near || self.best.is_level(&self.here)) && self.certify()? {
                    return Ok(Stop::Certified);
                }
            }
            if self.passes >= self.settings.max_passes {
                return Ok(Stop::PassLimit);
            }

            let (mut direction, decrement) = self.direction();
            let at = &self.here.at;
            let (slack, pull) = (at.value - at.minorant, at.minorant - at.smoothed);
            let prospect = if self.provable { self.gap_in_prospect() } else { decrement + slack };
            watch(self.passes, self.best.value, self.best.relative(prospect).unwrap_or(f64::INFINITY));
            // At λ = 0 the estimate is all there is, so it is given a wide berth.
            let berth = if self.settings.certify { 0.01 } else { 1.0 };
            if !self.provable && step > 0 && prospect <= berth * self.best.target() {
                return Ok(Stop::Estimated);
            }
            let noise = 4.0 * at.rounding + at.kink_rounding;
            if prospect < 0.9 * progress.1 || self.best.value < progress.2 - noise || decrement > noise {
                progress = (step, prospect.min(progress.1), self.best.value);
            }
            let left = if self.provable { self.best.gap() } else { prospect };
            if failures >= 3 || step > progress.0 + 30 + progress.0 / 2 || left <= 2.0 * at.rounding {
                return Ok(if self.provable { Stop::Stalled } else { Stop::Estimated });
            }

            // The centres move once the smoothed problem is solved well compared with how far they would go.
            let solved = step > recentred && decrement <= 0.1 * pull;
            if self.settings.kinked && (solved || failures > 0 || step >= recentred + 15 + step / 4) {
                self.objective.recentre()?;
                self.stand_at(self.here.point.clone())?;
                (direction, recentred) = (self.direction().0, step);
            }
            let next = self.descent.search(&self.here, &direction, |point| {
                self.passes += 1;
                self.objective.evaluate(point, Scope::All)
            })?;
            if let Some(next) = next {
                self.best.offer(&next);
                (self.here, failures) = (next, 0);
            } else {
                self.descent.forget();
                self.objective.shed_rounding(0);
                self.stand_at(self.here.point.clone())?;
                (failures, next_refresh) = (failures + 1, 0);
            }
        }
        unreachable!("the passes are limited")
    }

    fn direction(&self) -> (Vec<f64>, f64) {
        self.descent.direction(&self.here, self.objective.preconditioner(Scope::All))
    }

    fn stand_at(&mut self, point: Vec<f64>) -> Result<()> {
        self.descent.interrupt();
        self.passes += 1;
        self.here = Position { at: self.objective.evaluate(&point, Scope::All)?, point };
        self.best.offer(&self.here);
        Ok(())
    }

    /// The gap that levelling the plane here would probably show.
    fn gap_in_prospect(&self) -> f64 {
        self.best.gap_above(self.best.bowl(&self.here)).min(self.best.gap())
    }

    /// On separable rows `F` is just a tiny penalty, and rows a hair short of their margins outweigh
    /// the tolerance. Stretching the point a little clears them all.
    fn clear_margins(&mut self) -> Result<()> {
        let (at, target) = (&self.here.at, self.best.target());
        let stretch = 0.25 * self.settings.tolerance;
        let is_hair = at.value - at.minorant <= stretch * at.on_kinks * self.settings.unit;
        if self.settings.kinked
            && is_hair
            && self.gap_in_prospect() > target
            && at.minorant - self.best.bowl(&self.here) <= 0.3 * target
        {
            let point: Vec<f64> = self.here.point.iter().map(|value| value * (1.0 + stretch)).collect();
            self.best.offer(&Position { at: self.objective.evaluate(&point, Scope::Bias)?, point });
            self.objective.evaluate(&self.here.point, Scope::Bias)?;
            self.passes += 1;
        }
        Ok(())
    }

    /// Takes the bound here, and says whether the gap has closed. A free bias tilts the plane, so the
    /// biases are first minimised alone, which reads no features.
    fn certify(&mut self) -> Result<bool> {
        if !self.best.is_level(&self.here) {
            let (first, mut point) = (self.here.point.len() - self.settings.biases, self.here.point.clone());
            let at = Evaluation { gradient: self.here.at.gradient[first..].to_vec(), ..self.here.at };
            let mut bias = Position { point: point[first..].to_vec(), at };
            self.bias_descent.interrupt();
            for _ in 0..100 {
                let (direction, _) =
                    self.bias_descent.direction(&bias, self.objective.preconditioner(Scope::Bias));
                let next = self.bias_descent.search(&bias, &direction, |bias| {
                    point[first..].copy_from_slice(bias);
                    self.objective.evaluate(&point, Scope::Bias)
                })?;
                let Some(next) = next else {
                    self.bias_descent.forget();
                    break;
                };
                bias = next;
                if self.best.is_level(&bias) {
                    break;
                }
            }
            point[first..].copy_from_slice(&bias.point);
            self.stand_at(point)?;
        }
        self.best.bound_by(&self.here);
        Ok(self.best.gap() <= self.best.target())
    }
}
