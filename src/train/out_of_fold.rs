//! How the chosen settings do on rows that were held out, beside what a constant answer would do.

use rayon::prelude::*;

use super::folds::Folds;
use super::pooled::Pooled;
use super::{Candidate, Validation};
use super::{Context, Threshold};
use crate::data::predictions::argmax;
use crate::metrics::{Metrics, deviation, is_lower_better};
use crate::model::Predictor;
use crate::{Dataset, Decisions, Inputs, Model, ModelKind, Predictions, Result, Targets, Task};

/// A model clearly beats the constant answer if it leads by this many standard errors, or in each of this many
/// parts. Either happens by chance about one time in thirty.
const CLEAR_LEAD: f64 = 2.0;
const CLEAR_PARTS: usize = 5;

/// Each held-out row's prediction, by a model that was not trained on it. Under MPI, it has this process's rows.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OutOfFold {
    /// The rows' places in the training data, one fold after another. Where listed pairs are held out and not
    /// rows, every fold has every row.
    pub rows: Vec<usize>,
    /// The fold of each, from 0.
    pub folds: Vec<usize>,
    /// The prediction for each.
    pub predictions: Predictions,
    targets: Targets,
    /// Each fold's model, unless it is as large as the data.
    #[cfg_attr(not(feature = "formats"), expect(dead_code))]
    pub(crate) models: Vec<Model>,
}

impl OutOfFold {
    /// The rows of the training `data` that go with the predictions. Those with no name get their place as one.
    ///
    /// # Panics
    /// If `data` has fewer rows than the training data.
    pub fn select(&self, data: &Dataset) -> Dataset {
        let mut rows = Dataset { targets: self.targets.clone(), ..data.select(&self.rows) };
        rows.row_names.get_or_insert_with(|| self.rows.iter().map(|row| format!("row {row}")).collect());
        rows
    }
}

/// What validating any kind of model gives.
pub(super) struct HeldOut {
    pub(super) folds: Folds,
    /// For the rows of [`Folds::pool`], before any threshold.
    pub(super) predictions: Predictions,
    pub(super) predictors: Vec<Predictor>,
    pub(super) candidates: Vec<Candidate>,
    pub(super) chosen: usize,
    /// The name of the candidates' score, and of what they were chosen by.
    pub(super) metric: &'static str,
    pub(super) selected_by: &'static str,
}

impl HeldOut {
    /// The account of it, and the thresholds for the model. `data` has the user's targets and weights, and its
    /// rows are those at `places` in the user's data, if some were dropped.
    pub(super) fn conclude(
        self,
        data: &Dataset,
        places: Option<&[usize]>,
        context: &Context,
    ) -> Result<(Validation, Vec<f64>)> {
        let Self { folds, predictions, predictors, candidates, chosen, metric, selected_by } = self;
        let (inputs, own, count) = (data.inputs(), folds.pool(data), folds.list.len());
        let mut pooled = Pooled::gather(&own, predictions.clone(), folds.held_by(), count, context)?;
        let thresholds = pooled.apply_threshold(context);
        let mut constant = Pooled {
            predictions: constant_answer(&pooled.data, &inputs, context.options.log_target),
            ..pooled.clone()
        };
        if inputs.task == Task::Multilabel
            && context.options.threshold_for(inputs.task) == Some(Threshold::Auto)
        {
            constant.apply_threshold(context);
        }

        // All the rows, and then each part that has any.
        let measure = |part: Option<usize>| {
            let of = |all: &Pooled| {
                part.map_or_else(|| all.metrics(&inputs), |part| all.part(part).metrics(&inputs))
            };
            Ok([of(&pooled)?, of(&constant)?])
        };
        let parts: Vec<_> = [None]
            .into_iter()
            .chain((0..pooled.parts).filter(|part| pooled.part_of.contains(part)).map(Some))
            .collect();
        let mut parts = parts.into_par_iter().map(measure).collect::<Result<Vec<[Metrics; 2]>>>()?;
        let [metrics, baseline] = parts.remove(0);
        for part in parts.iter_mut().flatten() {
            if let (Metrics::Regress(part), Metrics::Regress(whole)) = (part, &baseline) {
                part.relate_to(whole);
            }
        }
        let spread = |(key, _): (&'static str, f64)| {
            let values: Vec<f64> = parts.iter().filter_map(|[ours, _]| ours.figure(key)).collect();
            (values.len() > 1).then(|| (key, deviation(&values)))
        };

        let mut predictions = predictions;
        if context.cluster.size() == 1 {
            predictions.decisions = pooled.predictions.decisions;
        } else {
            crate::model::threshold::apply(&thresholds, &mut predictions);
        }
        let model = |predictor| Model {
            inputs: inputs.clone(),
            predictor,
            thresholds: thresholds.clone(),
            prefix: String::new(),
            kept: Default::default(),
        };
        let out_of_fold = OutOfFold {
            rows: folds.held_rows().into_iter().map(|row| places.map_or(row, |places| places[row])).collect(),
            folds: folds.held_by(),
            predictions,
            targets: own.targets,
            models: predictors.into_iter().map(model).collect(),
        };
        let compared_by = telling_figure(inputs.task, context);
        let validation = Validation {
            folds: count,
            split: folds.split,
            metric,
            selected_by,
            candidates,
            chosen,
            spread: metrics.figures().into_iter().filter_map(spread).collect(),
            beats_baseline: leads_clearly(compared_by, [&metrics, &baseline], &parts),
            compared_by,
            metrics,
            baseline,
            out_of_fold,
        };
        Ok((validation, thresholds))
    }
}

/// The figure by which a model is held against the constant answer.
fn telling_figure(task: Task, context: &Context) -> &'static str {
    match task {
        // Votes, and probabilities from balanced classes, are not meant to have a low log-loss.
        Task::Classify if context.options.balanced || context.options.model == ModelKind::Knn => "auc",
        Task::Classify | Task::Multilabel => "log_loss",
        Task::Regress if context.options.log_target => "log_rmse",
        Task::Regress => "r2",
        Task::Prefer | Task::Rank | Task::Outliers => "pairwise_accuracy",
    }
}

/// Whether the first of the `whole` pair of metrics leads the second by more than their lead varies among `parts`,
/// or in all of those.
fn leads_clearly(key: &str, whole: [&Metrics; 2], parts: &[[Metrics; 2]]) -> bool {
    let sign = if is_lower_better(key) { -1.0 } else { 1.0 };
    let lead = |[ours, constant]: [&Metrics; 2]| Some(sign * (ours.figure(key)? - constant.figure(key)?));
    let leads: Vec<f64> = parts.iter().filter_map(|part| lead(part.each_ref())).collect();
    let error = if leads.len() > 1 { deviation(&leads) / (leads.len() as f64).sqrt() } else { 0.0 };
    let leads_throughout = leads.len() >= CLEAR_PARTS && leads.iter().all(|&lead| lead > 0.0);
    leads_throughout || lead(whole).is_some_and(|lead| lead > CLEAR_LEAD * error)
}

/// The best answer for these rows that is the same for all: the targets' means, or the classes' shares.
/// Where logarithms are fitted, the means are geometric.
fn constant_answer(data: &Dataset, inputs: &Inputs, in_logarithms: bool) -> Predictions {
    let (rows, outputs) = (data.rows(), inputs.names.len().max(1));
    let (mut means, total) = (vec![0.0; outputs], (0..rows).map(|row| data.weight(row)).sum::<f64>());
    for row in 0..rows {
        let mut add = |output: usize, value: f64| means[output] += value * data.weight(row) / total;
        match &data.targets {
            Targets::Classes { labels, .. } => add(labels[row] as usize, 1.0),
            Targets::LabelSets { sets, .. } => sets[row].iter().for_each(|&label| add(label as usize, 1.0)),
            Targets::Values { values, .. } => {
                for (output, &value) in values[row * outputs..][..outputs].iter().enumerate() {
                    add(output, if in_logarithms { value.ln() } else { value });
                }
            }
            Targets::Preferences { rows, .. } => {
                for (winner, loser) in rows[row].pairs(outputs) {
                    add(winner as usize, 1.0);
                    add(loser as usize, -1.0);
                }
            }
            Targets::Relevance { .. } | Targets::Pairs(_) | Targets::Unlabelled => {}
        }
    }
    if in_logarithms {
        means.iter_mut().for_each(|mean| *mean = mean.exp());
    }
    let decisions = match inputs.task {
        Task::Classify | Task::Prefer => Decisions::Classes(vec![argmax(&means) as u32; rows]),
        Task::Multilabel => Decisions::LabelSets(vec![
            (0..outputs as u32)
                .filter(|&label| means[label as usize] > 0.5)
                .collect();
            rows
        ]),
        Task::Regress | Task::Rank | Task::Outliers => Decisions::Values(means.repeat(rows)),
    };
    let scores = means.iter().map(|&mean| mean as f32).collect::<Vec<_>>().repeat(rows);
    let probabilities = matches!(inputs.task, Task::Classify | Task::Multilabel).then(|| scores.clone());
    Predictions { decisions, scores, outputs, probabilities }
}
