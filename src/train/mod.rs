//! From rows and options to a model.

mod calibrate;
mod check;
mod expand;
mod folds;
mod linear;
mod mirror;
mod objective;
mod options;
mod path;
mod report;
mod rows;
mod search;
mod start;
mod threshold;
mod voters;

pub use options::TrainOptions;
pub use report::{Candidate, Fit, Progress, Training, Validation};

use crate::cluster::{Alone, Cluster};
use crate::error::refuse;
use crate::message::setting;
use crate::metrics::{validation_metric, validation_score};
use crate::model::{Head, Predictor};
use crate::problem::{Problem, Saved};
use crate::solver::{Engine, Fitter, Goal, Solution};
use crate::system::random::{sample, seeded};
use crate::{Dataset, Event, Matrix, Model, ModelKind, Observer, Predictions, Result, Scale, Schema};

/// The most passes in a fit that only serves to choose or to calibrate.
const MOST_TRIAL_PASSES: usize = 200;
/// The most training rows on which a nearest-neighbour model is scored.
const MOST_SEARCHED: usize = 5000;

/// Trains a model for the task that the targets pose, choosing what the options leave open.
///
/// ```
/// use candle_linear::{Dataset, Decisions, Matrix, Targets, TrainOptions, train};
///
/// let features = Matrix::from_slice(&[0f32, 1., 2., 7., 8., 9.], 1)?;
/// let data = Dataset::new(features, Targets::classes(["low", "low", "low", "high", "high", "high"]))?;
/// let (model, training) = train(&data, &TrainOptions { l2: vec![1e-2], ..Default::default() })?;
/// assert!(training.fit.unwrap().converged);
///
/// let answers = model.predict(&Matrix::from_slice(&[8.5f32], 1)?)?;
/// assert_eq!(model.inputs().names, ["high", "low"]);
/// assert_eq!(answers.decisions, Decisions::Classes(vec![0]));
/// # Ok::<(), candle_linear::Error>(())
/// ```
pub fn train(data: &Dataset, options: &TrainOptions) -> Result<(Model, Training)> {
    train_with(data, options, &|_| {}, &Alone)
}

/// Like [`train`], telling `observer` of progress and warnings. Every process of `cluster` calls it
/// with its own share of the rows, and gets the same model; a single process passes [`Alone`].
pub fn train_with(
    data: &Dataset,
    options: &TrainOptions,
    observer: Observer,
    cluster: &dyn Cluster,
) -> Result<(Model, Training)> {
    let context = Context { options, observer, cluster, start: None };
    options.check(data.targets.task())?;
    if cluster.size() > 1 && options.model != ModelKind::Linear {
        refuse!(
            Options,
            [setting("model", options.model), " cannot be split among processes; run it as one"]
        );
    }
    let mut data = rows::prepare(data, &context)?;
    let weighted = if options.balanced { rows::balanced(&data, &context) } else { data.clone() };
    let trained = match options.model {
        ModelKind::Linear => linear::train(&weighted, &context)?,
        ModelKind::Knn => voters::train(&weighted, &context)?,
        ModelKind::RiskScore => {
            let predictor =
                Predictor::RiskScore(crate::risk::fit(&weighted, options.max_terms.unwrap_or(5))?);
            Trained { predictor, fit: None, validation: None, predictions: None }
        }
    };
    let model = Model { inputs: data.inputs(), predictor: trained.predictor };

    let rows_per_rank = cluster.gather(data.rows());
    if options.model == ModelKind::Knn {
        data = data.select(&sample(&mut seeded(options.seed), data.rows(), MOST_SEARCHED));
    }
    let (sum, weight) =
        validation_score(&trained.predictions.map_or_else(|| model.predict(&data.features), Ok)?, &data);
    let mut totals = [sum, weight, data.rows() as f64];
    cluster.sum(&mut totals);
    let (metric, score) = validation_metric(model.inputs.task, totals[0], totals[1]);
    let (fit, validation, rows_scored) = (trained.fit, trained.validation, totals[2] as usize);
    Ok((model, Training { fit, validation, metric, score, rows_scored, rows_per_rank }))
}

/// What training each kind of model gives.
struct Trained {
    predictor: Predictor,
    fit: Option<Fit>,
    validation: Option<Validation>,
    /// For the training rows, if they are at hand.
    predictions: Option<Predictions>,
}

#[derive(Clone, Copy)]
struct Context<'a> {
    options: &'a TrainOptions,
    observer: Observer<'a>,
    cluster: &'a dyn Cluster,
    start: Option<&'a start::Start<'a>>,
}

impl<'a> Context<'a> {
    fn standardises(&self, data: &Dataset) -> bool {
        let shares_a_unit = match &data.schema {
            Schema::Image(_) | Schema::Sparse { .. } => true,
            Schema::Array => data.features.is_sparse(),
            Schema::Table(_) => false,
        };
        self.options.scale.map_or(!shares_a_unit, |scale| scale == Scale::Standard)
    }

    fn fitter(&self, problem: Problem<'a>) -> Fitter<'a> {
        let engine = match self.options.backend {
            _ if self.options.uses_tensors() => Engine::Tensors(self.options.device.clone()),
            Some(_) => Engine::Fused,
            None => Engine::Cheapest,
        };
        Fitter::new(problem, engine, self.options.seed)
    }

    /// A fit that only serves to choose or to calibrate, and so needs no proof.
    fn estimate(&self, fitter: &mut Fitter, l2: f64, tolerance: f64) -> Result<Solution> {
        let goal =
            Goal { tolerance, certify: false, max_passes: self.options.max_passes.min(MOST_TRIAL_PASSES) };
        fitter.fit(l2, goal, false, &mut |pass, objective, gap| self.tell_pass(l2, pass, objective, gap))
    }

    fn head(&self, mut saved: Saved) -> Head {
        // Ranking's bias only centres the scores.
        if !self.options.bias {
            saved.bias.fill(0.0);
        }
        Head::new(saved.weights, saved.bias, saved.offset)
    }

    /// The same features, with the copy in bytes that the fused kernels read if it pays.
    fn quantised(&self, features: &Matrix, outputs: usize) -> Result<Matrix> {
        if self.options.uses_tensors() {
            Ok(features.clone())
        } else {
            features.quantised(outputs, self.cluster)
        }
    }

    fn tell_pass(&self, l2: f64, pass: usize, objective: f64, gap: f64) {
        (self.observer)(Event::Pass { l2, pass, objective, gap });
    }
}
