//! From rows and options to a model.

mod calibrate;
mod check;
mod copies;
mod deal;
mod expand;
mod extremes;
mod final_fit;
mod folds;
mod judge;
mod lasso;
mod leaks;
mod linear;
mod mirror;
mod objective;
mod one_class;
mod options;
mod out_of_fold;
mod path;
mod pooled;
mod report;
mod risk_score;
mod rows;
mod search;
mod select;
mod start;
mod targets;
mod threshold;
mod validation;
mod views;
mod voters;

pub use lasso::{PathPoint, PathWeight};
pub use options::{Threshold, TrainOptions};
pub use out_of_fold::OutOfFold;
pub use report::{Fit, Progress, Training};
pub use validation::{Candidate, Split, Validation};

use crate::cluster::{Alone, Cluster};
use crate::error::refuse;
use crate::message::{option, setting};
use crate::metrics::{validation_metric, validation_score};
use crate::model::{self, Head, Predictor};
use crate::problem::{Problem, Saved};
use crate::solver::{Engine, Fitter, Goal, Solution};
use crate::system::random::{sample, seeded};
use crate::{Dataset, Event, Matrix, Model, ModelKind, Observer, Predictions, Result, Scale, Schema, Task};

/// From this many rows on, one hold-out is enough to choose hyperparameters by.
const ROWS_TO_CHOOSE: usize = 10_000;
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
    options.check(data.targets.task())?;
    let options = &*options.with_implied_l2();
    let context = Context { options, observer, cluster, weights: None, start: None };
    if cluster.size() > 1 && options.l1.is_some() {
        refuse!(Options, [option("l1"), " cannot be split among processes; run it as one"]);
    }
    if cluster.size() > 1 && options.model != ModelKind::Linear {
        refuse!(
            Options,
            [setting("model", options.model), " cannot be split among processes; run it as one"]
        );
    }
    let (data, places) = rows::prepare(data, &context)?;
    let (inputs, context) = (data.inputs(), Context { weights: data.weights(), ..context });
    options.check_classes(&inputs)?;
    leaks::warn(&data, &context);
    if !options.log_target {
        extremes::warn_of_targets(&data, &context)?;
    }
    let weighted = if options.balanced { rows::balanced(&data, &context) } else { data.clone() };
    if options.model != ModelKind::Linear {
        extremes::Extremes::find(&data, &context).warn(&data.schema, &Default::default(), &context);
    }
    let Trained { predictor, fit, held_out, predictions } = match options.model {
        ModelKind::Linear => linear::train(&weighted, &context)?,
        ModelKind::Knn => voters::train(&weighted, &context)?,
        ModelKind::RiskScore => risk_score::train(&weighted, &context)?,
    };
    let concluded = held_out.map(|held_out| held_out.conclude(&data, places.as_deref(), &context));
    let (validation, thresholds) = concluded.transpose()?.unzip();
    let thresholds = thresholds.unwrap_or_else(|| Threshold::fixed(options.threshold));
    let model = Model { inputs, predictor, thresholds, prefix: String::new(), kept: Default::default() };
    if let Some(doubt) = validation.as_ref().and_then(Validation::doubt) {
        observer(Event::Warning(&doubt.into()));
    }

    let rows_per_rank = cluster.gather(data.rows());
    let scored = match options.model {
        ModelKind::Knn => &data.select(&sample(&mut seeded(options.seed), data.rows(), MOST_SEARCHED)),
        _ => &data,
    };
    let mut predictions = predictions.map_or_else(|| model.predict(&scored.features), Ok)?;
    model::threshold::apply(&model.thresholds, &mut predictions);
    let (sum, weight) = validation_score(&predictions, scored);
    let mut totals = [sum, weight, scored.rows() as f64];
    cluster.sum(&mut totals);
    let (metric, score) = validation_metric(model.inputs.task, totals[0], totals[1]);
    let (rows_scored, weighted) = (totals[2] as usize, data.weights.is_some());
    Ok((model, Training { fit, validation, metric, score, weighted, rows_scored, rows_per_rank }))
}

/// What training each kind of model gives.
struct Trained {
    predictor: Predictor,
    fit: Option<Fit>,
    held_out: Option<out_of_fold::HeldOut>,
    /// For the training rows, if they are at hand.
    predictions: Option<Predictions>,
}

#[derive(Clone, Copy)]
struct Context<'a> {
    options: &'a TrainOptions,
    observer: Observer<'a>,
    cluster: &'a dyn Cluster,
    /// The user's weights of the rows, before any balancing of classes.
    weights: Option<&'a [f32]>,
    start: Option<&'a start::Start<'a>>,
}

impl<'a> Context<'a> {
    fn standardises(&self, data: &Dataset) -> bool {
        let shares_a_unit = match &data.schema {
            Schema::Image(_) | Schema::Sparse { .. } => true,
            Schema::Array => data.features.is_sparse(),
            Schema::Table(_) | Schema::Embedding(_) => false,
        };
        self.options.scale.map_or(!shares_a_unit, |scale| scale != Scale::None)
    }

    /// Whether validation is wanted even if there is nothing to choose.
    fn must_validate(&self, data: &Dataset) -> bool {
        let TrainOptions { validate, folds, select, threshold, .. } = self.options;
        let task = data.targets.task();
        let has_own_folds = data.times.is_some() || (data.groups.is_some() && task != Task::Rank);
        let is_asked =
            *validate || folds.is_some() || select.is_some() || *threshold == Some(Threshold::Auto);
        (is_asked || has_own_folds) && task != Task::Outliers
    }

    fn warn_of_too_few_rows(&self) {
        let warning =
            "there are too few rows to hold any out, so nothing was chosen or calibrated by validation";
        (self.observer)(Event::Warning(&warning.into()));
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
        Ok(self.estimate_each(vec![fitter], l2, tolerance)?.remove(0))
    }

    fn estimate_each(&self, fitters: Vec<&mut Fitter>, l2: f64, tolerance: f64) -> Result<Vec<Solution>> {
        let (observer, max_passes) = (self.observer, self.options.max_passes.min(MOST_TRIAL_PASSES));
        let watch = |pass, objective, gap| observer(Event::Pass { l2, pass, objective, gap });
        Fitter::estimate_each(fitters, l2, Goal { tolerance, certify: false, max_passes }, &watch)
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
