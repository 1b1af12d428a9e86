//! Holds a fit's claims against its saved file and an independent optimum.

use super::formulation::Formulation;
use crate::reference::file_objective;
use crate::*;

/// The relative rounding of [`file_objective`]: `f64` sums of some thousand terms.
const ROUNDING: f64 = 1e-12;
/// The relative error allowed in a reported objective, whose scores need not be compensated.
const REPORTING: f64 = 1e-7;

/// Objectives by their definition. Each is that of an actual model, and so an upper bound on `F*`.
#[derive(Clone, Copy, Debug)]
pub struct Verdict {
    pub saved: f64,
    /// With every tensor zero.
    pub zero: f64,
    /// The barrier method's, started from zero.
    pub independent: f64,
    /// The least of all, and of the barrier method's from the saved model where that could help.
    pub best: f64,
}

impl Verdict {
    pub fn new(model: &Model, data: &Dataset, options: &TrainOptions) -> Self {
        let file = saved(model);
        let value = |file: &Saved| file_objective(file, data, options);
        let formulation = Formulation::new(&file, data, options);
        let solve = |starts: Vec<Vec<f64>>| {
            let programs = formulation.programs.iter().zip(starts);
            let minima: Vec<_> = programs.map(|(program, start)| program.minimise(start)).collect();
            let converged = minima.iter().all(|minimum| minimum.converged);
            (
                value(&formulation.file_of(minima.into_iter().map(|minimum| minimum.point).collect())),
                converged,
            )
        };

        let mut blank = file.clone();
        blank.tensors.values_mut().for_each(|tensor| tensor.2.fill(0));
        let (saved, zero) = (value(&file), value(&blank));
        let (independent, converged) =
            solve(formulation.programs.iter().map(|program| vec![0.0; program.penalty.len()]).collect());
        let mut best = saved.min(zero).min(independent);
        if !converged || best < independent - 1e-9 * independent.abs() {
            best = best.min(solve(formulation.points_of(&file)).0);
        }
        Self { saved, zero, independent, best }
    }

    /// A lower bound on the saved file's `(F − F*) / |F|`.
    pub fn excess(&self) -> f64 {
        if self.saved == self.best { 0.0 } else { (self.saved - self.best) / self.saved.abs() }
    }

    /// Whether the barrier method, unaided, did at least as well as the saved file.
    pub fn is_sharp(&self) -> bool {
        self.independent <= self.saved + 1e-8 * self.saved.abs()
    }

    /// The claims of `fit` that are untrue. A NaN fails every check.
    pub fn faults(&self, fit: &Fit, tolerance: f64) -> Vec<&'static str> {
        let size = self.saved.abs();
        let gap = fit.gap.unwrap_or(f64::INFINITY);
        let checks = [
            (gap >= 0.0 && self.excess() <= gap + ROUNDING, "the gap is below the true excess"),
            (!fit.converged || self.excess() <= tolerance + ROUNDING, "certified beyond the tolerance"),
            (!fit.converged || gap <= tolerance, "converged with a gap above the tolerance"),
            ((fit.objective - self.saved).abs() <= REPORTING * size, "the objective is not the file's"),
            (self.saved <= self.zero + ROUNDING * size, "worse than the all-zero model"),
        ];
        checks.into_iter().filter(|check| !check.0).map(|check| check.1).collect()
    }
}
