//! Trains a nearest-neighbour model: keeps the rows, and chooses K and the metric by validation.

use super::Candidate;
use super::folds::Folds;
use super::out_of_fold::HeldOut;
use super::select::Scorer;
use super::{Context, ROWS_TO_CHOOSE, Trained};
use crate::basis::Scaling;
use crate::error::refuse;
use crate::message::setting;
use crate::model::{Predictor, VoterSettings, Voters};
use crate::neighbors::{Metric, vote};
use crate::{Dataset, Matrix, ModelKind, Predictions, Result, Targets};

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
    let mut counts =
        if options.neighbors.is_empty() { NEIGHBORS.to_vec() } else { options.neighbors.clone() };
    let metrics = if options.metric.is_empty() { &[Metric::L2][..] } else { &options.metric };
    let (mut neighbors, mut metric, mut held_out) = (counts[0], metrics[0], None);
    let validates = counts.len() * metrics.len() > 1 || context.must_validate(data);
    let folds = validates.then(|| Folds::new(data, ROWS_TO_CHOOSE, context)).transpose()?;
    if let Some(folds) = folds.filter(|folds| !folds.list.is_empty()) {
        let scorer = Scorer::new(data, folds, context);
        let (mut candidates, mut best) = (Vec::new(), None::<(f64, usize, Predictions)>);
        counts.retain(|&count| count <= data.rows());
        while let Some(&most) = counts.iter().max() {
            for &tried in metrics {
                let votes = fold_votes(data, &scorer.folds, most, tried, context)?;
                for &count in &counts {
                    let predictions = votes(count);
                    let (score, shortfall) = scorer.score(predictions.clone(), context)?;
                    if best.as_ref().is_none_or(|best| shortfall < best.0) {
                        (best, neighbors, metric) =
                            (Some((shortfall, candidates.len(), predictions)), count, tried);
                    }
                    candidates.push(Candidate {
                        neighbors: Some(count),
                        metric: Some(tried),
                        score,
                        ..Candidate::default()
                    });
                }
            }
            // The automatic list goes on while its largest K is the best.
            let goes_on =
                options.neighbors.is_empty() && neighbors == most && most >= NEIGHBORS[NEIGHBORS.len() - 1];
            counts = [(3 * most / 2) | 1, 2 * most + 1]
                .into_iter()
                .filter(|&count| goes_on && 2 * count <= data.rows())
                .collect();
        }
        let [metric, selected_by] = scorer.names(context);
        held_out = best.map(|(_, chosen, predictions)| HeldOut {
            folds: scorer.folds,
            predictions,
            predictors: Vec::new(),
            candidates,
            chosen,
            metric,
            selected_by,
        });
    }
    Ok(Trained {
        predictor: Predictor::Knn(voters(data, neighbors, metric, context)?),
        fit: None,
        held_out,
        predictions: None,
    })
}

/// Searches once in each fold, and returns the held-out predictions as a function of K, up to `most`. A K above
/// a fold's rows is tried with all of them.
fn fold_votes(
    data: &Dataset,
    folds: &Folds,
    most: usize,
    metric: Metric,
    context: &Context,
) -> Result<impl Fn(usize) -> Predictions + use<>> {
    let (classes, mut searches) = (data.targets.names().len(), Vec::new());
    for fold in &folds.list {
        let [teacher, held] = fold.parts(data);
        let voters = voters(&teacher, most.min(teacher.rows()), metric, context)?;
        searches.push((voters.search(&held.features)?, voters.labels, voters.weights));
    }
    Ok(move |count: usize| {
        let votes = searches.iter().map(|(found, labels, weights)| {
            vote(found, count.min(labels.len()), labels, weights.as_deref(), classes)
        });
        votes.reduce(Predictions::followed_by).expect("there is a fold")
    })
}
