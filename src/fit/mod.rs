//! Fits one loss to one set of rows, for one λ after another, each fit starting from the last.

mod budget;
mod coordinates;
mod curvature;
mod follower;
mod hessian;
mod linalg;
mod objective;
mod preconditioner;
mod rehearsal;
mod source;
mod stepper;
mod subspace;

use std::sync::Arc;

use budget::Budget;
use candle_core::Device;
pub(crate) use coordinates::{HUGE_OFFSET, Weights};
use objective::Penalised;
use source::Source;

use crate::Result;
use crate::backend::Problem;
use crate::cluster::Cluster;
use crate::solver::{Descent, Objective, Parts, Scope, Settings, Solution, Watcher, minimise};
use crate::system::pages::zeros;

/// A problem, and what else defines its objective.
pub(crate) struct Job {
    pub(crate) problem: Problem,
    /// The rows' weights, whose mean is one.
    pub(crate) row_weights: Option<Arc<[f32]>>,
    /// Whether the loss has them already, as ranking does in its pairs.
    pub(crate) is_weighted: bool,
    /// What the sum of losses over all processes is divided by.
    pub(crate) normaliser: f64,
    /// The typical size of a score.
    pub(crate) unit: f64,
    /// Whether the score of the origin is added to the objective, as in the one-class SVM.
    pub(crate) adds_origin: bool,
    /// Whether there is a free bias, and whether columns are centred, which a bias or ranking allows.
    pub(crate) bias: bool,
    pub(crate) centred: bool,
    /// What to add to each output's bias, because it was taken off the targets.
    pub(crate) target_centre: Vec<f64>,
}

impl Job {
    /// What each row's loss must be multiplied by.
    pub(crate) fn loss_weights(&self) -> Option<Arc<[f32]>> {
        self.row_weights.clone().filter(|_| !self.is_weighted)
    }
}

/// How precisely to fit.
#[derive(Clone, Copy)]
pub(crate) struct Effort {
    pub(crate) tolerance: f64,
    pub(crate) certify: bool,
    pub(crate) max_passes: usize,
}

pub(crate) struct Fitter<'a> {
    objective: Penalised<'a>,
    point: Vec<f64>,
    descent: Descent,
    at_zero: f64,
    target_centre: Vec<f64>,
}

impl<'a> Fitter<'a> {
    /// With a device, passes run on tensors there. Otherwise they run on the SIMD kernels.
    pub(crate) fn new(
        job: Job,
        standardise: bool,
        device: Option<&Device>,
        seed: u64,
        cluster: &'a dyn Cluster,
    ) -> Result<Self> {
        let (adds_origin, target_centre) = (job.adds_origin, job.target_centre.clone());
        let source = Source::new(job, standardise, device, cluster)?;
        let mut point = zeros(source.problem.outputs * (source.columns() + usize::from(source.bias)));
        let count = if source.problem.loss.is_separable() { source.problem.outputs } else { 1 };
        let parts = Parts { count, length: source.weight_count() / count };
        let descent = Descent::new(Budget::new(&source, 0).history(), parts);
        let mut objective = Penalised::new(source, adds_origin, seed);
        let at_zero = objective.evaluate(&mut point, Scope::Bias)?.value;
        Ok(Self { objective, point, descent, at_zero, target_centre })
    }

    /// Gives the rows other weights, of mean one, for the fits to come.
    pub(crate) fn reweigh(&mut self, weights: Option<Arc<[f32]>>) -> Result<()> {
        self.objective.source.weigh(weights)
    }

    /// A penalty of middling strength for these features, from which to search.
    pub(crate) fn typical_l2(&self) -> f64 {
        let source = &self.objective.source;
        let variance: f64 = source.coordinates.spread.iter().sum();
        let typical = 3e-4 * variance / if source.kinked { source.unit } else { 1.0 };
        if typical.is_normal() { typical } else { 1.0 }
    }

    /// Starts the next fit from the solution of a fit on fewer rows, if that had the same columns.
    pub(crate) fn start_from(&mut self, point: &[f64]) {
        if point.len() == self.point.len() {
            self.point.copy_from_slice(point);
        }
    }

    pub(crate) fn fit(&mut self, l2: f64, effort: Effort, watch: Watcher) -> Result<Solution> {
        let source = &self.objective.source;
        let settings = Settings {
            l2,
            biases: self.point.len() - source.weight_count(),
            tolerance: effort.tolerance,
            certify: effort.certify,
            max_passes: effort.max_passes,
            at_zero: self.at_zero,
            unit: source.unit,
            kinked: source.kinked,
            roughness: source.roughness().unwrap_or(0.0),
        };
        let rise = self.objective.set_l2(l2);

        self.descent.change_penalty(rise, self.objective.source.weight_count());
        let solution =
            minimise(&mut self.objective, self.point.clone(), &mut self.descent, &settings, watch)?;
        self.point.clone_from(&solution.point);
        Ok(solution)
    }

    /// The last fit's scores of the training rows, [rows, outputs], if the backend holds them all.
    /// They give the model's decisions, but may be shifted alike within a row.
    pub(crate) fn scores(&mut self) -> Result<Option<Vec<f32>>> {
        if self.objective.source.problem.segments.len() > 1 {
            return Ok(None);
        }
        self.objective.evaluate(&mut self.point, Scope::Bias)?;
        let [scores, _] = self.objective.source.backend.state()?;
        let mut scores = scores.into_owned();
        scores
            .iter_mut()
            .zip(self.target_centre.iter().cycle())
            .for_each(|(score, &centre)| *score += centre as f32);
        Ok(Some(scores))
    }

    /// The last fit's weights, for the user's features.
    pub(crate) fn weights(&self) -> Weights {
        let (weights, biases) = self.point.split_at(self.objective.source.weight_count());
        let mut folded = self.objective.source.coordinates.fold(weights, biases);
        folded.bias.iter_mut().zip(&self.target_centre).for_each(|(bias, centre)| *bias += centre);
        folded
    }
}
