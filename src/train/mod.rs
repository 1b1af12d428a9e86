//! From rows and options to a model.

mod calibrate;
mod check;
mod expand;
mod folds;
mod job;
mod linear;
mod mirror;
mod options;
mod report;
mod rows;
mod search;
mod threshold;
mod voters;

pub use options::TrainOptions;
pub use report::{Candidate, Fit, Progress, Training, Validation};

use crate::cluster::{Alone, Cluster};
use crate::error::refuse;
use crate::fit::{Fitter, Job};
use crate::message::setting;
use crate::metrics::{validation_metric, validation_score};
use crate::model::Predictor;
use crate::system::random::{sample, seeded};
use crate::{Dataset, Event, Matrix, Model, ModelKind, Observer, Predictions, Result, Scale, Schema};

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
    let context = Context { options, observer, cluster };
    options.check(data.targets.task())?;
    if cluster.size() > 1 && options.model != ModelKind::Linear {
        refuse!(
            Options,
            [setting("model", options.model), " cannot be split among processes; run it as one"]
        );
    }
    let mut data = rows::prepare(data, &context)?;
    let weighted = if options.balanced { rows::balanced(&data, &context) } else { data.clone() };
    let outcome = match options.model {
        ModelKind::Linear => linear::train(&weighted, &context)?,
        ModelKind::Knn => voters::train(&weighted, &context)?,
        ModelKind::RiskScore => {
            let predictor =
                Predictor::RiskScore(crate::risk::fit(&weighted, options.max_terms.unwrap_or(5))?);
            Outcome { predictor, fit: None, validation: None, predictions: None }
        }
    };
    let model = Model { inputs: data.inputs(), predictor: outcome.predictor };

    let rows_per_rank = cluster.gather(data.rows());
    if options.model == ModelKind::Knn {
        data = data.select(&sample(&mut seeded(options.seed), data.rows(), MOST_SEARCHED));
    }
    let (sum, weight) =
        validation_score(&outcome.predictions.map_or_else(|| model.predict(&data.features), Ok)?, &data);
    let mut totals = [sum, weight, data.rows() as f64];
    cluster.sum(&mut totals);
    let (metric, score) = validation_metric(model.inputs.task, totals[0], totals[1]);
    let (fit, validation, rows_scored) = (outcome.fit, outcome.validation, totals[2] as usize);
    Ok((model, Training { fit, validation, metric, score, rows_scored, rows_per_rank }))
}

/// What training each kind of model gives.
struct Outcome {
    predictor: Predictor,
    fit: Option<Fit>,
    validation: Option<Validation>,
    /// For the training rows, if they are at hand.
    predictions: Option<Predictions>,
}

struct Context<'a> {
    options: &'a TrainOptions,
    observer: Observer<'a>,
    cluster: &'a dyn Cluster,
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

    fn fitter(&self, job: Job, standardise: bool) -> Result<Fitter<'a>> {
        let device = self.options.uses_tensors().then_some(&self.options.device);
        Fitter::new(job, standardise, device, self.options.seed, self.cluster)
    }

    /// The same features with the sketch that fitters want, so that all folds share one.
    fn ready_for_folds(&self, features: &Matrix, outputs: usize) -> Result<Matrix> {
        if self.options.uses_tensors() {
            Ok(features.clone())
        } else {
            features.sketched(outputs, self.cluster)
        }
    }

    fn tell_pass(&self, l2: f64, pass: usize, objective: f64, gap: f64) {
        (self.observer)(Event::Pass { l2, pass, objective, gap });
    }
}
