//! Fits one loss to one set of rows, for one λ after another, each fit starting from the last.

mod budget;
mod coordinates;
mod curvature;
mod hessian;
mod linalg;
mod objective;
mod preconditioner;
mod source;
mod subspace;

use std::sync::Arc;

use candle_core::Device;
use coordinates::Coordinates;
pub(crate) use coordinates::Weights;
use objective::Penalised;
use preconditioner::Preconditioner;
use source::Source;

use crate::Result;
use crate::backend::{Backend, Problem, SimdBackend, TensorBackend};
use crate::cluster::Cluster;
use crate::solver::{Objective, Scope, Settings, Solution, Watcher, minimise};

/// A problem, and what else defines its objective.
pub(crate) struct Job {
    pub(crate) problem: Problem,
    /// The rows' weights in the columns' means and variances.
    pub(crate) row_weights: Option<Vec<f32>>,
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
        let (coordinates, features) = Coordinates::new(
            &job.problem.features,
            job.row_weights.as_deref(),
            standardise,
            job.centred,
            cluster,
        );
        let problem = Arc::new(Problem { features: features.ready()?, ..job.problem });
        let backend: Box<dyn Backend> = match device {
            Some(device) => Box::new(TensorBackend::new(problem.clone(), device)?),
            None => Box::new(SimdBackend::new(problem.clone())),
        };
        let rows = features.rows();
        let mut totals =
            [rows, features.entries(), problem.loss.duals_before(rows)].map(|count| count as f64);
        cluster.sum(&mut totals);
        let [rows, entries, duals] = totals;
        let mut unit = job.unit;
        if job.adds_origin {
            // The weights will be near the mean row, so this is the spread of the scores.
            unit = coordinates
                .origin()
                .zip(&coordinates.spread)
                .map(|(mean, spread)| mean * mean * spread)
                .sum::<f64>()
                .sqrt()
                .max(1e-6);
        }
        let (weights, biases) =
            (problem.outputs * features.columns(), usize::from(job.bias) * problem.outputs);
        let source = Source {
            problem,
            backend,
            coordinates,
            cluster,
            normaliser: job.normaliser,
            rows,
            entries,
            bias: job.bias,
            mu: unit,
        };
        let preconditioner = Preconditioner::new(&source, seed);
        let last = (vec![0.0; weights], Vec::new());
        let mut objective = Penalised {
            source,
            preconditioner,
            l2: 0.0,
            adds_origin: job.adds_origin,
            unit,
            kinked: duals > 0.0,
            on_kinks: 0.0,
            evaluations: 0,
            last,
        };
        let point = vec![0.0; weights + biases];
        let at_zero = objective.evaluate(&point, Scope::Bias)?.value;
        Ok(Self { objective, point, at_zero, target_centre: job.target_centre })
    }

    /// A penalty of middling strength for these features, from which to search.
    pub(crate) fn typical_l2(&self) -> f64 {
        let variance: f64 = self.objective.source.coordinates.spread.iter().sum();
        let typical = 3e-4 * variance / if self.objective.kinked { self.objective.unit } else { 1.0 };
        if typical.is_normal() { typical } else { 1.0 }
    }

    /// Starts the next fit from the solution of a fit on fewer rows, if that had the same columns.
    pub(crate) fn start_from(&mut self, point: &[f64]) {
        if point.len() == self.point.len() {
            self.point.copy_from_slice(point);
        }
    }

    pub(crate) fn fit(&mut self, l2: f64, effort: Effort, watch: Watcher) -> Result<Solution> {
        self.objective.l2 = l2;
        let settings = Settings {
            l2,
            biases: self.point.len() - self.objective.last.0.len(),
            tolerance: effort.tolerance,
            certify: effort.certify,
            max_passes: effort.max_passes,
            at_zero: self.at_zero,
            unit: self.objective.unit,
            kinked: self.objective.kinked,
        };
        let solution = minimise(&mut self.objective, self.point.clone(), &settings, watch)?;
        self.point.clone_from(&solution.point);
        Ok(solution)
    }

    /// The last fit's scores of the training rows, [rows, outputs], if the backend holds them all.
    /// They give the model's decisions, but may be shifted alike within a row.
    pub(crate) fn scores(&mut self) -> Result<Option<Vec<f32>>> {
        if self.objective.source.problem.segments.len() > 1 {
            return Ok(None);
        }
        self.objective.evaluate(&self.point, Scope::Bias)?;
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
        let (weights, biases) = self.point.split_at(self.objective.last.0.len());
        let mut folded = self.objective.source.coordinates.fold(weights, biases);
        folded.bias.iter_mut().zip(&self.target_centre).for_each(|(bias, centre)| *bias += centre);
        folded
    }
}
