//! What validation optimises.

use super::Context;
use super::folds::Folds;
use super::pooled::Pooled;
use crate::metrics::{is_lower_better, validation_metric, validation_score};
use crate::{Dataset, Loss, ModelKind, Predictions, Result, Select, Task};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Criterion {
    /// The training loss of the held-out rows.
    Loss,
    /// The task's usual figure, such as accuracy.
    Usual,
    /// Any of [`Metrics::figures`](crate::metrics::Metrics::figures), by its key.
    Figure(&'static str),
}

impl Select {
    pub(super) const ALL: [Self; 14] = {
        use Select::*;
        [
            Loss,
            LogLoss,
            Accuracy,
            BalancedAccuracy,
            Auc,
            AveragePrecision,
            MacroF1,
            MicroF1,
            RowF1,
            Rmse,
            Mae,
            R2,
            PairwiseAccuracy,
            Ndcg,
        ]
    };

    pub(super) fn suits(self, task: Task) -> bool {
        self.meaning().1.contains(&task)
    }

    /// Its key among the metrics, and the tasks that have it.
    fn meaning(self) -> (&'static str, &'static [Task]) {
        use Task::*;
        match self {
            Self::Loss => ("loss", &[Classify, Multilabel, Regress, Prefer, Rank]),
            Self::LogLoss => ("log_loss", &[Classify, Multilabel]),
            Self::Accuracy => ("accuracy", &[Classify, Multilabel]),
            Self::BalancedAccuracy => ("balanced_accuracy", &[Classify]),
            Self::Auc => ("auc", &[Classify, Multilabel]),
            Self::AveragePrecision => ("average_precision", &[Classify, Multilabel]),
            Self::MacroF1 => ("macro_f1", &[Classify, Multilabel]),
            Self::MicroF1 => ("micro_f1", &[Multilabel]),
            Self::RowF1 => ("row_f1", &[Multilabel]),
            Self::Rmse => ("rmse", &[Regress]),
            Self::Mae => ("mae", &[Regress]),
            Self::R2 => ("r2", &[Regress]),
            Self::PairwiseAccuracy => ("pairwise_accuracy", &[Prefer, Rank]),
            Self::Ndcg => ("ndcg", &[Rank]),
        }
    }
}

/// Scores the held-out predictions of one setting after another.
pub(super) struct Scorer {
    pub(super) criterion: Criterion,
    pub(super) folds: Folds,
    /// The held-out rows, weighted as they are trained on.
    pub(super) pool: Dataset,
    /// The same with the user's weights, as the metrics take them.
    unbalanced: Dataset,
}

impl Scorer {
    /// There must be a fold.
    pub(super) fn new(data: &Dataset, folds: Folds, context: &Context) -> Self {
        let (options, task) = (context.options, data.targets.task());
        let loss = (options.model == ModelKind::Linear).then(|| options.loss_for(task));
        let criterion = match options.select {
            Some(Select::Loss) => Criterion::Loss,
            Some(Select::Rmse) => Criterion::Usual,
            Some(select) => Criterion::Figure(select.meaning().0),
            // These are proper scores: the true probabilities minimise them.
            None if matches!(loss, Some(Loss::Softmax | Loss::Logistic)) => Criterion::Loss,
            // Rare labels seldom score above zero, so only the order of their scores tells settings apart.
            None if task == Task::Multilabel => Criterion::Figure("micro_average_precision"),
            None => Criterion::Usual,
        };
        let unbalanced = match criterion {
            Criterion::Figure(_) if options.balanced => {
                Dataset { weights: context.weights.map(<[f32]>::to_vec), ..data.clone() }
            }
            _ => data.clone(),
        };
        Self { criterion, pool: folds.pool(data), unbalanced: folds.pool(&unbalanced), folds }
    }

    /// The names of the score that is shown, and of the one that decides.
    pub(super) fn names(&self, context: &Context) -> [&'static str; 2] {
        let shown = match (self.criterion, validation_metric(self.pool.targets.task(), 0.0, 1.0).0) {
            (Criterion::Figure(key), _) => key,
            (_, "accuracy") if context.options.balanced => "balanced_accuracy",
            (_, "rmse") if context.options.log_target => "log_rmse",
            (_, usual) => usual,
        };
        [shown, if self.criterion == Criterion::Loss { "loss" } else { shown }]
    }

    pub(super) fn needs_probabilities(&self) -> bool {
        matches!(self.criterion, Criterion::Figure(_))
    }

    /// The score to show for predictions of the pool, and how far it falls short of perfect.
    pub(super) fn score(&self, predictions: Predictions, context: &Context) -> Result<(f64, f64)> {
        let inputs = self.pool.inputs();
        let (key, score) = if let Criterion::Figure(key) = self.criterion {
            let mut pooled = Pooled::gather(
                &self.unbalanced,
                predictions,
                self.folds.held_by(),
                self.folds.list.len(),
                context,
            )?;
            pooled.apply_threshold(context);
            (key, pooled.metrics(&inputs)?.figure(key).unwrap_or(f64::NAN))
        } else {
            let mut sums: [f64; 2] = validation_score(&predictions, &self.pool).into();
            context.cluster.sum(&mut sums);
            validation_metric(inputs.task, sums[0], sums[1])
        };
        let shortfall = if is_lower_better(key) { score } else { 1.0 - score };
        Ok((score, if shortfall.is_nan() { f64::INFINITY } else { shortfall }))
    }
}
