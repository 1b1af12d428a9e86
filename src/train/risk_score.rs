//! Trains a risk score. It has nothing to choose, so it is validated only to be measured.

use super::Candidate;
use super::folds::Folds;
use super::out_of_fold::HeldOut;
use super::select::Scorer;
use super::{Context, ROWS_TO_CHOOSE, Trained};
use crate::model::Predictor;
use crate::{Dataset, Predictions, Result, risk};

const DEFAULT_TERMS: usize = 5;

pub(super) fn train(data: &Dataset, context: &Context) -> Result<Trained> {
    let terms = context.options.max_terms.unwrap_or(DEFAULT_TERMS);
    let predictor = Predictor::RiskScore(risk::fit(data, terms)?);
    let held_out = if context.must_validate(data) { validate(data, terms, context)? } else { None };
    Ok(Trained { predictor, fit: None, held_out, predictions: None })
}

fn validate(data: &Dataset, terms: usize, context: &Context) -> Result<Option<HeldOut>> {
    let mut folds = Folds::new(data, ROWS_TO_CHOOSE, context)?;
    let (mut predictors, mut predictions) = (Vec::new(), Vec::new());
    // All rows gave a score, so a fold fails only where it has too little to learn from.
    folds.list.retain(|fold| {
        let [teacher, held] = fold.parts(data);
        let Ok(score) = risk::fit(&teacher, terms) else { return false };
        predictions.push(score.predict(&held.features));
        predictors.push(Predictor::RiskScore(score));
        true
    });
    let Some(predictions) = predictions.into_iter().reduce(Predictions::followed_by) else {
        context.warn_of_too_few_rows();
        return Ok(None);
    };
    let scorer = Scorer::new(data, folds, context);
    let candidates =
        vec![Candidate { score: scorer.score(predictions.clone(), context)?.0, ..Candidate::default() }];
    let [metric, selected_by] = scorer.names(context);
    Ok(Some(HeldOut {
        folds: scorer.folds,
        predictions,
        predictors,
        candidates,
        chosen: 0,
        metric,
        selected_by,
    }))
}
