//! The figures by which models are compared on held-out rows.

use super::share::{Share, Weights};
use super::{Metrics, classification, multilabel, preference, ranking};
use crate::{Dataset, Decisions, Predictions, Targets, Task};

impl Metrics {
    /// The overall figures that are defined, by their keys in the JSON.
    pub fn figures(&self) -> Vec<(&'static str, f64)> {
        let figures = match self {
            Self::Classify(m) => vec![
                ("accuracy", Some(m.accuracy)),
                ("balanced_accuracy", Some(m.balanced_accuracy)),
                ("top_2_accuracy", m.top_2_accuracy),
                ("top_3_accuracy", m.top_3_accuracy),
                ("top_5_accuracy", m.top_5_accuracy),
                ("log_loss", m.log_loss),
                ("auc", m.per_class.auc),
                ("average_precision", m.average_precision),
                ("macro_f1", m.per_class.macro_f1),
                ("mean_confidence", m.mean_confidence),
                ("calibration_error", m.calibration_error),
            ],
            Self::Multilabel(m) => vec![
                ("micro_f1", m.per_class.micro_f1),
                ("macro_f1", m.per_class.macro_f1),
                ("row_f1", Some(m.row_f1)),
                ("accuracy", Some(m.accuracy)),
                ("hamming_loss", Some(m.hamming_loss)),
                ("log_loss", m.log_loss),
                ("auc", m.per_class.auc),
                ("average_precision", m.average_precision),
                ("micro_average_precision", m.micro_average_precision),
            ],
            Self::Regress(m) => {
                vec![("rmse", Some(m.rmse)), ("mae", Some(m.mae)), ("log_rmse", m.log_rmse), ("r2", m.r2)]
            }
            Self::Prefer(m) => vec![("pairwise_accuracy", m.pairwise_accuracy), ("accuracy", m.accuracy)],
            Self::Rank(m) => {
                vec![
                    ("pairwise_accuracy", m.pairwise_accuracy),
                    ("ndcg", m.ndcg),
                    ("ndcg_at_10", m.ndcg_at_10),
                ]
            }
            Self::Outliers(m) => vec![("outlier_share", Some(m.outlier_share))],
        };
        figures.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
    }

    /// One of the [`figures`](Self::figures).
    pub fn figure(&self, key: &str) -> Option<f64> {
        self.figures().into_iter().find(|figure| figure.0 == key).map(|figure| figure.1)
    }
}

/// Whether the figure with this key is an error, and not a merit.
pub(crate) fn is_lower_better(key: &str) -> bool {
    key.ends_with("loss") || key.ends_with("rmse") || matches!(key, "mae" | "calibration_error")
}

/// The sample standard deviation of two or more values.
pub(crate) fn deviation(values: &[f64]) -> f64 {
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0)).sqrt()
}

/// The task's usual figure, cheaply: a weighted sum in which higher is better, and its total weight. Both add across folds and processes.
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
