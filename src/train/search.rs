//! Chooses γ and λ on held-out rows. Each γ gets a basis in every fold, and a path of λ.

use super::Context;
use super::expand::Expansion;
use super::folds::Folds;
use super::path::{Best, Trial, walk};
use super::report::Validation;
use crate::model::LinearSettings;
use crate::problem::Saved;
use crate::{Dataset, Result};

/// The best settings found, and what the final fit can reuse.
pub(super) struct Choice {
    pub(super) l2: f64,
    pub(super) gamma: Option<f64>,
    pub(super) calibration: Option<f64>,
    /// All rows through the first fold's basis, and its solution there, if they suit the final fit.
    pub(super) start: Option<(Expansion, Saved)>,
    pub(super) validation: Validation,
}

/// `None` if no fold has both rows to learn from and rows to judge by.
pub(super) fn search(
    data: &Dataset,
    settings: &LinearSettings,
    folds: &Folds,
    context: &Context,
) -> Result<Option<Choice>> {
    let options = context.options;
    let gammas = options.gamma.iter().copied().map(Some).chain(options.gamma.is_empty().then_some(None));
    let (mut candidates, mut best) = (Vec::new(), None::<(Best, Option<Expansion>)>);
    for gamma in gammas {
        let (mut trials, mut reusable) = (Vec::new(), None);
        for fold in 0..folds.count {
            let [teacher, _] = folds.split(data, fold);
            let expansion = Expansion::new(data, &teacher, settings, gamma, context)?;
            trials.extend(Trial::new(
                folds.split(&expansion.data, fold),
                expansion.scaling.clone(),
                settings,
                context,
            )?);
            let is_complete = expansion.is_complete(context.cluster.total(teacher.rows() as f64) as usize);
            reusable = reusable.or((trials.len() == 1 && is_complete).then_some(expansion));
        }
        let Some((tried, own)) = walk(trials, data, settings, gamma, context)? else { return Ok(None) };
        candidates.extend(tried);
        if best.as_ref().is_none_or(|best| own.beats(&best.0)) {
            best = Some((own, reusable));
        }
    }
    let task = data.targets.task();
    Ok(best.map(|(best, reusable)| Choice {
        l2: best.candidate.l2.unwrap_or_default(),
        gamma: best.candidate.gamma,
        calibration: settings.needs_calibration(task).then(|| best.contests.factor(context.cluster)),
        start: reusable.map(|expansion| (expansion, best.first_fold)),
        validation: Validation::new(task, folds.count, candidates, &best.candidate),
    }))
}
