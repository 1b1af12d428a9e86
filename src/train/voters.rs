//! Trains a nearest-neighbour model: keeps the rows, and chooses K and the metric by validation.

use super::folds::Folds;
use super::linear::ROWS_TO_CHOOSE;
use super::report::{Candidate, Validation};
use super::{Context, Trained};
use crate::basis::Scaling;
use crate::error::refuse;
use crate::message::setting;
use crate::metrics::validation_score;
use crate::model::{Predictor, VoterSettings, Voters};
use crate::neighbors::Metric;
use crate::{Dataset, Matrix, ModelKind, Result, Targets, Task};

/// The numbers of neighbours to choose from by default.
const NEIGHBORS: [usize; 8] = [1, 3, 5, 7, 11, 15, 21, 31];

fn voters(data: &Dataset, neighbors: usize, metric: Metric, context: &Context) -> Result<Voters> {
    let Targets::Classes { labels, .. } = &data.targets else { unreachable!("only classes are voted on") };
    let scaling = context.standardises(data).then(|| Scaling::fit(data, true, context.cluster).0);
    let scaled = scaling
        .as_ref()
        .map(|scaling| Matrix::from_vec(scaling.apply(&data.features), data.features.columns()));
    let rows = scaled.transpose()?.unwrap_or_else(|| data.features.clone());
    let settings = VoterSettings { neighbors, metric, unit: rows.unit() };
    Ok(Voters { settings, scaling, rows, labels: labels.clone(), weights: data.weights.clone() })
}

pub(super) fn train(data: &Dataset, context: &Context) -> Result<Trained> {
    let options = context.options;
    if data.features.is_sparse() {
        refuse!(
            Options,
            [
                setting("model", ModelKind::Knn),
                " needs dense features, and these are sparse; use ",
                setting("model", ModelKind::Linear)
            ]
        );
    }
    if let Some(count) = options.neighbors.iter().find(|&&count| count > data.rows()) {
        let rows = data.rows();
        refuse!(
            Options,
            [setting("neighbors", count), " is more than the {rows} training rows; ask for 1 to {rows}"]
        );
    }
    let counts = if options.neighbors.is_empty() { &NEIGHBORS[..] } else { &options.neighbors };
    let metrics = if options.metric.is_empty() { &[Metric::L2][..] } else { &options.metric };
    let (mut neighbors, mut metric, mut validation) = (counts[0], metrics[0], None);
    if counts.len() * metrics.len() > 1 || options.folds.is_some() {
        let folds = Folds::new(data, ROWS_TO_CHOOSE, context)?;
        let mut candidates = Vec::new();
        for &metric in metrics.iter().filter(|_| folds.count > 0) {
            let mut sums = vec![(0.0, 0.0); counts.len()];
            for fold in 0..folds.count {
                // One search serves every K. A K above a fold's rows is tried with all of them.
                let [training, held_out] = folds.split(data, fold);
                let most = counts.iter().fold(1, |most, &count| count.max(most)).min(training.rows());
                let voters = voters(&training, most, metric, context)?;
                let found = voters.search(&held_out.features)?;
                for (&count, total) in counts.iter().zip(&mut sums) {
                    let votes = voters.vote(&found, count.min(most), data.targets.names().len());
                    let (sum, weight) = validation_score(&votes, &held_out);
                    *total = (total.0 + sum, total.1 + weight);
                }
            }
            let tried = counts.iter().zip(sums).filter(|(count, _)| **count <= data.rows());
            candidates.extend(tried.map(|(&count, (sum, weight))| Candidate {
                neighbors: Some(count),
                metric: Some(metric),
                score: sum / weight,
                ..Candidate::default()
            }));
        }
        if let Some(best) = candidates
            .iter()
            .copied()
            .reduce(|best, other| if other.score > best.score { other } else { best })
        {
            (neighbors, metric) = (best.neighbors.unwrap_or(neighbors), best.metric.unwrap_or(metric));
            validation = Some(Validation::new(Task::Classify, folds.count, candidates, &best));
        }
    }
    Ok(Trained {
        predictor: Predictor::Knn(voters(data, neighbors, metric, context)?),
        fit: None,
        validation,
        predictions: None,
    })
}
