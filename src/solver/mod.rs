//! Minimises `F(W, b) = loss(W, b) + (λ/2)‖W‖²` with no learning rate, and proves how close it got.
//!
//! The solver knows no loss, storage or device. Each evaluation hands it a plane that lies below the
//! loss everywhere. If the plane is level in `b`, adding the penalty gives a bowl below `F`, whose
//! lowest point is `‖∇_W F‖² / 2λ` under its height here. That is a lower bound on the optimum (the
//! dual objective), and the best value seen minus the best bound is the duality gap.
//!
//! A free bias tilts the plane, so before taking a bound the solver minimises over `b` alone, which
//! reads no features.

mod lbfgs;
mod vector;

use lbfgs::{Descent, Position};
use serde::{Deserialize, Serialize};
pub(crate) use vector::dot;

use crate::Result;
use crate::error::refuse;

/// A point is the weights followed by the free biases.
pub(crate) trait Objective {
    /// With `Scope::Bias`, only the biases' gradient is computed and returned.
    fn evaluate(&mut self, point: &[f64], scope: Scope) -> Result<Evaluation>;
    /// Moves the dual centres to their maximisers at the last point, and sets the smoothing `μ`.
    fn recentre(&mut self, mu: f64) -> Result<()>;
    /// Fits the preconditioner to the last point, at a cost in keeping with the `passes` spent so far.
    fn refresh(&mut self, passes: usize) -> Result<()>;
    /// Multiplies a gradient by an estimate of the inverse Hessian.
    fn precondition(&self, gradient: &mut [f64], scope: Scope);
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scope {
    All,
    Bias,
}

#[derive(Clone)]
pub(crate) struct Evaluation {
    /// `F`.
    pub(crate) value: f64,
    /// `F` with its kinks smoothed, which is what steps descend.
    pub(crate) smoothed: f64,
    /// The plane below the loss, plus the penalty.
    pub(crate) minorant: f64,
    /// The gradient of `smoothed`, and of `minorant`.
    pub(crate) gradient: Vec<f64>,
    /// How far rounding may have moved these values.
    pub(crate) rounding: f64,
}

pub(crate) struct Settings {
    pub(crate) l2: f64,
    pub(crate) biases: usize,
    pub(crate) tolerance: f64,
    /// Without this, an estimate of the distance to the optimum is enough.
    pub(crate) certify: bool,
    pub(crate) max_passes: usize,
    /// `F` at zero.
    pub(crate) at_zero: f64,
    /// The typical size of a score.
    pub(crate) unit: f64,
    /// For a loss with kinks, the smoothing to start from.
    pub(crate) mu: Option<f64>,
}

/// Why the solver stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stop {
    /// The duality gap shows that the objective is within the tolerance of the optimum.
    Certified,
    /// The estimated distance to the optimum is small, but nothing is proved, as when λ is 0.
    Estimated,
    /// Rounding hides any further progress, and the tolerance was not shown.
    Stalled,
    /// The passes ran out before the tolerance was shown.
    PassLimit,
}

pub(crate) struct Solution {
    pub(crate) point: Vec<f64>,
    pub(crate) value: f64,
    /// A proven bound on `(F − F*) / |F|`.
    pub(crate) gap: Option<f64>,
    pub(crate) stop: Stop,
    pub(crate) passes: usize,
}

/// `watch` hears the passes so far, the best value and an estimate of the relative gap.
pub(crate) fn minimise(
    objective: &mut dyn Objective,
    start: Vec<f64>,
    settings: &Settings,
    watch: &mut dyn FnMut(usize, f64, f64),
) -> Result<Solution> {
    let at = objective.evaluate(&start, Scope::All)?;
    if !at.value.is_finite() || !dot(&at.gradient, &at.gradient).is_finite() {
        refuse!(Data, "the loss overflows; divide the largest features or targets by a constant");
    }
    let mut solver = Solver {
        descent: Descent::new(start.len()),
        bias_descent: Descent::new(1),
        best: (at.value, start.clone()),
        here: Position { point: start, at },
        bound: f64::NEG_INFINITY,
        passes: 1,
        objective,
        settings,
    };
    let stop = solver.run(watch)?;
    if settings.certify && settings.l2 > 0.0 && stop != Stop::Certified {
        solver.raise_bound()?;
    }
    let stop = if solver.gap() <= solver.target() && settings.certify { Stop::Certified } else { stop };
    let gap = Some(solver.gap() / solver.size()).filter(|gap| gap.is_finite());
    Ok(Solution { point: solver.best.1, value: solver.best.0, gap, stop, passes: solver.passes })
}

struct Solver<'a> {
    objective: &'a mut dyn Objective,
    settings: &'a Settings,
    here: Position,
    descent: Descent,
    bias_descent: Descent,
    best: (f64, Vec<f64>),
    bound: f64,
    passes: usize,
}

impl Solver<'_> {
    fn run(&mut self, watch: &mut dyn FnMut(usize, f64, f64)) -> Result<Stop> {
        let settings = self.settings;
        let (mut mu, mut since_recentring) = (settings.mu, 0);
        let (mut next_refresh, mut failures) = (0, 0);
        // The last step that made progress, with the promised gap and the value then.
        let mut progress = (0, f64::INFINITY, f64::INFINITY);
        for step in 0.. {
            let provable = settings.certify && settings.l2 > 0.0;
            if provable && (self.is_level() || self.promised_gap() <= 0.8 * self.target()) {
                self.raise_bound()?;
                if self.gap() <= self.target() {
                    return Ok(Stop::Certified);
                }
            }
            if self.passes >= settings.max_passes {
                return Ok(Stop::PassLimit);
            }
            if step >= next_refresh {
                self.objective.refresh(self.passes)?;
                next_refresh = step + 2 + (step as f64 * crate::knob("REFRESH", 0.6)) as usize;
            }
            let (mut direction, decrement) = self.direction();
            let slack = self.here.at.value - self.here.at.minorant;
            let promised = if provable { self.promised_gap().min(self.gap()) } else { decrement + slack };
            watch(self.passes, self.best.0, promised / self.size());
            if crate::knob("TRACE", 0.0) > 0.0 {
                eprintln!(
                    "step {step} passes {} F {:.7} best {:.7} dec {decrement:.2e} slack {slack:.2e} prox {:.2e} bowl {:.2e} promised {promised:.2e} mu {mu:?}",
                    self.passes,
                    self.here.at.value,
                    self.best.0,
                    self.here.at.minorant - self.here.at.smoothed,
                    self.here.at.minorant - self.bowl()
                );
            }
            // At λ = 0 the estimate is all there is, so it is given a wide berth.
            if !provable && step > 0 && promised <= self.target() * if settings.certify { 0.01 } else { 1.0 }
            {
                return Ok(Stop::Estimated);
            }
            if promised < 0.9 * progress.1 || self.best.0 < progress.2 - 4.0 * self.here.at.rounding {
                progress = (step, promised.min(progress.1), self.best.0);
            }
            if failures >= 2 || step > progress.0 + 20 + progress.0 / 2 || promised <= self.here.at.rounding {
                return Ok(if provable { Stop::Stalled } else { Stop::Estimated });
            }

            if let Some(mu) = &mut mu {
                since_recentring += 1;
                let pull = self.here.at.minorant - self.here.at.smoothed;
                if since_recentring > crate::knob("MINSTEPS", 1.0) as usize
                    && decrement <= crate::knob("INNER", 0.1) * pull
                {
                    *mu = (*mu * crate::knob("SHRINK", 0.6)).max(crate::knob("MUMIN", 0.05) * settings.unit);
                    self.objective.recentre(*mu)?;
                    self.stand_at(self.here.point.clone())?;
                    (direction, since_recentring) = (self.direction().0, 0);
                }
            }
            if self.advance(&direction)? {
                failures = 0;
            } else {
                self.descent.forget();
                self.stand_at(self.here.point.clone())?;
                (failures, next_refresh) = (failures + 1, 0);
            }
        }
        unreachable!("the passes are limited")
    }

    fn direction(&self) -> (Vec<f64>, f64) {
        self.descent
            .direction(&self.here, |vector| self.objective.precondition(vector, Scope::All))
    }

    fn advance(&mut self, direction: &[f64]) -> Result<bool> {
        let next = self.descent.search(&self.here, direction, |point| {
            self.passes += 1;
            self.objective.evaluate(point, Scope::All)
        })?;
        Ok(next.map(|next| self.arrive(next)).is_some())
    }

    fn stand_at(&mut self, point: Vec<f64>) -> Result<()> {
        self.descent.interrupt();
        self.passes += 1;
        let at = self.objective.evaluate(&point, Scope::All)?;
        self.arrive(Position { point, at });
        Ok(())
    }

    fn arrive(&mut self, position: Position) {
        // Among values that rounding cannot tell apart, the later point has the smaller gradient.
        if position.at.value <= self.best.0 + 0.1 * position.at.rounding {
            self.best = (position.at.value, position.point.clone());
        }
        self.here = position;
    }

    /// The number of penalised weights, after which the biases start.
    fn weights(&self) -> usize {
        self.here.point.len() - self.settings.biases
    }

    /// What the gap is relative to. An exact fit has no size of its own.
    fn size(&self) -> f64 {
        self.best.0.abs().max(1e-8 * self.settings.at_zero.abs()).max(f64::MIN_POSITIVE)
    }

    /// The gap to reach. It must also be small beside the progress made, or a problem whose optimum is
    /// barely below `F(0)` would be "solved" by weights that have learnt nothing.
    fn target(&self) -> f64 {
        let progress = (0.1 * (self.settings.at_zero - self.best.0)).max(8.0 * self.here.at.rounding);
        (self.settings.tolerance * self.size()).min(progress)
    }

    fn gap(&self) -> f64 {
        (self.best.0 - self.bound).max(0.0) + self.here.at.rounding
    }

    /// The bottom of the bowl under this point, were the plane level in the biases.
    fn bowl(&self) -> f64 {
        let gradient = &self.here.at.gradient[..self.weights()];
        self.here.at.minorant - dot(gradient, gradient) / (2.0 * self.settings.l2)
    }

    fn promised_gap(&self) -> f64 {
        self.best.0 - self.bowl() + self.here.at.rounding
    }

    /// What the tilt that is left could hide, if each optimal bias is as far away as the largest bias
    /// and a typical score together.
    fn tilt(&self, bias: &[f64], slopes: &[f64]) -> f64 {
        let reach = self.settings.unit + bias.iter().fold(0.0, |most, bias| bias.abs().max(most));
        reach * slopes.iter().map(|slope| slope.abs()).sum::<f64>()
    }

    fn tilt_here(&self) -> f64 {
        self.tilt(&self.here.point[self.weights()..], &self.here.at.gradient[self.weights()..])
    }

    fn allowed_tilt(&self) -> f64 {
        (0.05 * self.target()).max(self.here.at.rounding)
    }

    fn is_level(&self) -> bool {
        self.tilt_here() <= self.allowed_tilt()
    }

    /// Levels the plane in the biases, and takes its bound.
    fn raise_bound(&mut self) -> Result<()> {
        if !self.is_level() {
            let (first, mut point) = (self.weights(), self.here.point.clone());
            let at = Evaluation { gradient: self.here.at.gradient[first..].to_vec(), ..self.here.at };
            let mut bias = Position { point: point[first..].to_vec(), at };
            self.bias_descent.interrupt();
            for _ in 0..50 {
                let precondition = |vector: &mut [f64]| self.objective.precondition(vector, Scope::Bias);
                let (direction, _) = self.bias_descent.direction(&bias, precondition);
                let next = self.bias_descent.search(&bias, &direction, |bias| {
                    point[first..].copy_from_slice(bias);
                    self.objective.evaluate(&point, Scope::Bias)
                })?;
                let Some(next) = next else {
                    self.bias_descent.forget();
                    break;
                };
                bias = next;
                if crate::knob("TRACE", 0.0) > 0.0 {
                    eprintln!("  tilt {:.2e}", self.tilt(&bias.point, &bias.at.gradient));
                }
                if self.tilt(&bias.point, &bias.at.gradient) <= 0.9 * self.allowed_tilt() {
                    break;
                }
            }
            point[first..].copy_from_slice(&bias.point);
            self.stand_at(point)?;
        }
        // Rounding in the scores can leave a few times the allowed tilt. More than that proves nothing.
        if self.tilt_here() <= 8.0 * self.allowed_tilt() {
            self.bound = self.bound.max(self.bowl() - self.tilt_here());
        }
        Ok(())
    }
}
