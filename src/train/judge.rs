//! Judges a linear model's fits to the folds by the rows that those hold out.

use candle_core::Device;

use super::calibrate::Contests;
use super::folds::Folds;
use super::objective::{datafit, order_keys, problem, target_moments, total_loss};
use super::select::{Criterion, Scorer};
use super::{Context, views};
use crate::model::LinearSettings;
use crate::problem::{Datafit, Saved, Scaling};
use crate::solver::Fitter;
use crate::{Dataset, Loss, Matrix, Result, Targets, Task};

/// One error is clearly lower than another if it is below this share of it.
pub(super) const CLEARLY_LOWER: f64 = 0.995;
/// A smooth error is lower at all if it is below this share.
pub(super) const LOWER: f64 = 0.9998;
/// Held-out losses of classes or pairs below this are alike. On separable rows they fall for ever.
const NEGLIGIBLE_LOSS: f64 = 1e-3;
/// So are squared errors below this share of the targets' variance.
const NEGLIGIBLE_ERROR: f64 = 1e-9;
/// `−ln 1e-15`: as in the metrics, a sure and wrong answer costs no more, so that one wild row cannot choose λ.
const MOST_SURPRISE: f32 = 34.54;

/// How a setting did on held-out rows. Lower is better.
#[derive(Clone, Copy)]
pub(super) struct Errors {
    /// By the criterion.
    pub(super) shortfall: f64,
    pub(super) loss: f64,
}

/// One fold's fit, and the features that it holds out.
pub(super) struct Trial<'a> {
    pub(super) fitter: Fitter<'a>,
    held: Matrix,
    views: usize,
}

impl Trial<'_> {
    pub(super) fn scores(&self, saved: &Saved, context: &Context) -> Result<Vec<f32>> {
        let scores = context.head(saved.clone()).scores(&self.held, &Device::Cpu)?;
        Ok(views::mean_scores(scores, self.views, saved.bias.len()))
    }
}

pub(super) struct Judge<'a> {
    pub(super) scorer: Scorer,
    pub(super) settings: &'a LinearSettings,
    /// Each fold's, of the rows to train on and of those held out.
    datafits: Vec<[Datafit; 2]>,
    /// Those of regression targets.
    variances: Vec<f64>,
}

impl<'a> Judge<'a> {
    /// There is none unless some fold has both rows to learn from and rows to judge by.
    pub(super) fn new(
        data: &Dataset,
        mut folds: Folds,
        settings: &'a LinearSettings,
        context: &Context,
    ) -> Result<Option<Self>> {
        let mut datafits = Vec::new();
        for mut fold in std::mem::take(&mut folds.list) {
            if let Some(keys) = order_keys(data, settings) {
                [&mut fold.teacher, &mut fold.held]
                    .into_iter()
                    .for_each(|rows| rows.sort_by_key(|&row| keys[row]));
            }
            let [teacher, held] = fold.parts(data);
            let pair = [datafit(&teacher, settings, context)?, datafit(&held, settings, context)?];
            if pair.iter().all(|datafit| datafit.normaliser > 0.0) {
                datafits.push(pair);
                folds.list.push(fold);
            }
        }
        let variances = target_moments(data, context)?.variance;
        Ok((!datafits.is_empty()).then(|| Self {
            scorer: Scorer::new(data, folds, context),
            settings,
            datafits,
            variances,
        }))
    }

    /// `data` has the rows that the folds were made of, as the weights will see them, in so many `views` each.
    pub(super) fn trial<'c>(
        &self,
        fold: usize,
        data: &Dataset,
        views: usize,
        scaling: Scaling,
        context: &Context<'c>,
    ) -> Result<Trial<'c>> {
        let own = &self.scorer.folds.list[fold];
        let ([teacher, held], datafit) = if views == 1 {
            (own.parts(data), self.datafits[fold][0].clone())
        } else {
            let parts = [&own.teacher, &own.held].map(|rows| data.select(&views::places(rows, views)));
            let datafit = datafit(&parts[0], self.settings, context)?;
            (parts, datafit)
        };
        let problem = problem(&teacher, datafit, scaling, context)?;
        Ok(Trial { fitter: context.fitter(problem), held: held.features, views })
    }

    /// Whether the criterion changes smoothly with λ, as a count of mistakes does not.
    pub(super) fn is_smooth(&self) -> bool {
        self.scorer.criterion == Criterion::Loss || self.scorer.pool.targets.task() == Task::Regress
    }

    pub(super) fn beats(&self, one: Errors, other: Errors) -> bool {
        if self.is_smooth() {
            return one.shortfall < LOWER * other.shortfall;
        }
        // Scores that differ only by the order of their sums are a tie, which a lower loss breaks.
        (one.shortfall as f32, one.loss) < (other.shortfall as f32, CLEARLY_LOWER * other.loss)
    }

    /// The factor that makes probabilities of these held-out scores, if the loss needs one.
    pub(super) fn calibration(&self, scores: &[f32], context: &Context) -> Option<f64> {
        let pool = &self.scorer.pool;
        self.settings.needs_calibration(pool.targets.task()).then(|| {
            let mut contests = Contests::default();
            contests.add(pool, &self.settings.class_scores(scores, pool.targets.names().len()));
            contests.factor(context.cluster)
        })
    }

    /// From each fold's held-out scores: the score and the mean loss to show, and the errors to compare.
    pub(super) fn assess(&self, scores: &[Vec<f32>], context: &Context) -> Result<([f64; 2], Errors)> {
        let inputs = self.scorer.pool.inputs();
        let most = match (inputs.task, self.settings.loss) {
            (Task::Classify, Loss::Softmax) => MOST_SURPRISE,
            (Task::Classify | Task::Multilabel, Loss::Logistic) => {
                MOST_SURPRISE * self.datafits[0][1].loss.width() as f32
            }
            _ => f32::INFINITY,
        };
        let held = || self.datafits.iter().map(|pair| &pair[1]);
        let total: f64 =
            held().zip(scores).map(|(datafit, scores)| total_loss(datafit, scores, most, context)).sum();
        let loss = total / held().map(|datafit| datafit.normaliser).sum::<f64>();

        let (scores, needs_probabilities) = (scores.concat(), self.scorer.needs_probabilities());
        let calibration = needs_probabilities.then(|| self.calibration(&scores, context)).flatten();
        let predictions = LinearSettings { calibration, ..self.settings.clone() }.decide(
            scores,
            &inputs,
            needs_probabilities,
        );
        let (score, shortfall) = self.scorer.score(predictions, context)?;

        let variance = self.variances.iter().sum::<f64>() / self.variances.len().max(1) as f64;
        let floored = loss.max(if inputs.task == Task::Regress {
            NEGLIGIBLE_ERROR * variance
        } else {
            NEGLIGIBLE_LOSS
        });
        let shortfall = match self.scorer.criterion {
            Criterion::Loss => floored,
            Criterion::Usual if inputs.task == Task::Regress => {
                shortfall.powi(2).max(NEGLIGIBLE_ERROR * variance)
            }
            _ => shortfall,
        };
        Ok(([score, loss], Errors { shortfall, loss: floored }))
    }

    /// Each regression target's mean squared error, and the same as a share of its variance.
    pub(super) fn target_errors(&self, scores: &[Vec<f32>], context: &Context) -> [Vec<f64>; 2] {
        let (pool, outputs) = (&self.scorer.pool, self.variances.len());
        let Targets::Values { values, .. } = &pool.targets else { return Default::default() };
        let mut sums = vec![0.0; outputs + 1];
        let rows =
            scores.iter().flat_map(|scores| scores.chunks_exact(outputs)).zip(values.chunks_exact(outputs));
        for (row, (scores, values)) in rows.enumerate() {
            let terms = scores
                .iter()
                .zip(values)
                .map(|(&score, value)| (f64::from(score) - value).powi(2))
                .chain([1.0]);
            sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += pool.weight(row) * term);
        }
        context.cluster.sum(&mut sums);
        let errors: Vec<f64> = sums[..outputs].iter().map(|sum| sum / sums[outputs]).collect();
        let share = |(error, &variance): (&f64, &f64)| {
            if variance > 0.0 { (error / variance).max(NEGLIGIBLE_ERROR) } else { 0.0 }
        };
        let shares = errors.iter().zip(&self.variances).map(share).collect();
        [errors, shares]
    }
}
