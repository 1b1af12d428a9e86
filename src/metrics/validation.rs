//! The one cheap figure by which hyperparameters are chosen.

use super::share::{Share, Weights};
use super::{classification, multilabel, preference, ranking};
use crate::{Dataset, Decisions, Predictions, Targets, Task};

/// A weighted sum in which higher is better, and its total weight. Both add across folds and processes.
///
/// The classes of `data` must be numbered as the model's are. Probabilities are not used.
pub(crate) fn validation_score(predictions: &Predictions, data: &Dataset) -> (f64, f64) {
    let weights = Weights::of(data);
    let Share { sum, weight } = match (&data.targets, &predictions.decisions) {
        (Targets::Classes { labels, .. }, Decisions::Classes(decided)) => {
            classification::accuracy(labels, decided, weights)
        }
        (Targets::LabelSets { sets, .. }, Decisions::LabelSets(decided)) => {
            multilabel::row_f1(sets, decided, weights)
        }
        (Targets::Values { names, values }, Decisions::Values(predicted)) => {
            let rows = values.chunks(names.len()).zip(predicted.chunks(names.len()));
            let squared = rows.map(|(a, b)| a.iter().zip(b).map(|(a, b)| (a - b).powi(2)).sum::<f64>());
            weights.share(squared.map(|squared| -squared / names.len() as f64))
        }
        (Targets::Preferences { rows, .. }, _) => preference::ordered_pairs(rows, predictions, weights),
        (Targets::Relevance { relevance, groups }, Decisions::Values(scores)) => {
            ranking::Items::new(relevance, groups, scores, weights).ordered_pairs()
        }
        (Targets::Pairs(pairs), Decisions::Values(scores)) => ranking::listed_pairs(pairs, scores, weights),
        (_, Decisions::Outliers(flags)) => weights.share(flags.iter().map(|flag| !flag)),
        _ => unreachable!("a model is validated on the kind of targets that it was trained on"),
    };
    (sum, weight)
}

/// Names summed validation scores, and puts them in the units that people read. NaN if there is no weight.
pub(crate) fn validation_metric(task: Task, sum: f64, weight: f64) -> (&'static str, f64) {
    let mean = sum / weight;
    match task {
        Task::Classify => ("accuracy", mean),
        Task::Multilabel => ("row_f1", mean),
        Task::Regress => ("rmse", mean.abs().sqrt()),
        Task::Prefer | Task::Rank => ("pairwise_accuracy", mean),
        Task::Outliers => ("inlier_share", mean),
    }
}
