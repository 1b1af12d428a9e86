//! Trains a linear model: validation where it is needed, then a certified fit on all rows.

use super::expand::{Expansion, Recipe};
use super::extremes::Extremes;
use super::final_fit::{FinalFit, Fitted};
use super::folds::Folds;
use super::judge::Judge;
use super::objective::target_moments;
use super::out_of_fold::HeldOut;
use super::search::{Choice, Search};
use super::start::Start;
use super::{Context, ROWS_TO_CHOOSE, Trained, targets, views};
use crate::basis::Basis;
use crate::error::refuse;
use crate::message::setting;
use crate::model::{Coding, Evidence, Linear, LinearSettings, Predictor};
use crate::problem::Saved;
use crate::{BasisKind, Dataset, Loss, Result, Schema, Task};

/// From this many rows on, a few that are held out for the start of the fit are enough to calibrate by.
const ROWS_TO_CALIBRATE: usize = 1_000;

pub(super) fn train(data: &Dataset, context: &Context) -> Result<Trained> {
    let (options, inputs) = (context.options, data.inputs());
    let (task, is_table) = (inputs.task, matches!(data.schema, Schema::Table(_)));
    let (data, target_offset) = targets::as_fitted(data, context)?;
    let units = targets::units(&data, context)?;
    let alike = units.as_ref().map_or_else(|| data.clone(), |units| targets::divided(&data, units));
    let mut settings = settings(&alike, context)?;
    let start = options.init.as_ref().map(|model| Start::new(model, &inputs, &settings)).transpose()?;
    let context = &Context { start: start.as_ref(), ..*context };

    let given = if task == Task::Outliers { Some(1.0) } else { options.l2.first().copied() };
    let reports = given.is_none()
        || options.l2.len() > 1
        || options.chooses_l1()
        || options.gamma.len() > 1
        || context.must_validate(&data);
    let calibrates = settings.needs_calibration(task);
    let is_large = context.cluster.total(data.rows() as f64) >= ROWS_TO_CALIBRATE as f64;
    // Rows that are held out on the way would leave their other views in the fit.
    let has_views = options
        .augment
        .or(start.as_ref().and_then(Start::basis).map(Basis::views))
        .is_some_and(|views| views > 1);
    let validates = reports || (calibrates && (!is_large || has_views));
    let extremes = if is_table || reports { Extremes::find(&data, context) } else { Extremes::default() };
    let mut recipe = Recipe::new(&data, &extremes, context)?;

    let (mut choice, mut held_out, mut l1_path) = (None, None, Vec::new());
    if validates {
        let folds = Folds::new(&data, ROWS_TO_CHOOSE, context)?;
        if let Some(judge) = Judge::new(&alike, folds, &settings, context)? {
            let search = Search { data: &alike, judge: &judge, target_units: units.as_deref(), context };
            let (mut found, candidates, chosen) = search.run(recipe, &extremes)?;
            units.iter().for_each(|units| restore_units(&mut found, units));
            let (scores, [metric, selected_by]) = (found.best.scores.concat(), judge.scorer.names(context));
            let (calibration, folds) = (judge.calibration(&scores, context), judge.scorer.folds);
            (recipe, settings.calibration) = (found.recipe.clone(), calibration);
            let along =
                candidates.iter().filter(|other| other.l2 == candidates[chosen].l2 && options.chooses_l1());
            (settings.l1, l1_path) = (found.best.l1, along.filter_map(|other| other.l1).collect());
            held_out = reports.then_some((folds, scores, candidates, chosen, metric, selected_by));
            choice = Some(found);
        } else {
            context.warn_of_too_few_rows();
        }
    }
    settings.tails = recipe.tails.clone();
    extremes.warn(&data.schema, &settings.tails, context);

    let (expansion, last_fold) = match choice.as_mut().and_then(|choice| choice.reusable.take()) {
        Some(expansion) => (expansion, choice.as_ref().and_then(|choice| choice.best.fits.last())),
        None => {
            let treated = Dataset { features: recipe.tails.apply(&data.features)?, ..data.clone() };
            let last_fold = choice.as_ref().and_then(|choice| choice.best.fits.last());
            let expansion = Expansion::new(&treated, &treated, &settings, &recipe, context)?;
            (expansion, last_fold.filter(|_| settings.basis == BasisKind::None))
        }
    };
    let targets = match expansion.views() {
        1 => data.targets.clone(),
        count => data.targets.select(&views::owners(data.rows(), count)),
    };
    let rows = Dataset { targets, ..expansion.data.clone() };
    let start = start.as_ref().map(|start| start.weights(target_offset.as_deref()));
    let calibrates = calibrates && !validates;
    let job = FinalFit {
        expansion: &expansion,
        recipe: &recipe,
        start: start.as_ref().or(last_fold),
        calibrates,
        l1_path: &l1_path,
        context,
    };
    let Fitted { fit, saved, scores, calibration } = match (&choice, &units) {
        (Some(choice), Some(units)) => job.run_targets(&rows, &settings, &choice.best.l2, units)?,
        _ => job.run(&rows, &settings, choice.as_ref().map(|choice| choice.best.l2[0]).or(given))?,
    };
    let scores = views::mean_scores(scores, expansion.views(), saved.bias.len());
    (settings.l2, settings.l2_per_target) = (fit.l2, fit.l2_per_target.clone());
    settings.l1 = fit.l1;
    settings.calibration = settings.calibration.or(calibration);

    let linear = |saved: Saved, basis: Option<Basis>| Linear {
        settings: settings.clone(),
        basis,
        head: context.head(saved),
        target_offset: target_offset.clone(),
    };
    let of_folds = choice
        .filter(|_| reports)
        .into_iter()
        .flat_map(|choice| choice.best.fits.into_iter().zip(choice.bases));
    let fold_models: Vec<Linear> = of_folds.map(|(saved, basis)| linear(saved, basis)).collect();
    let mut model = linear(saved, expansion.basis);
    // Counting rows takes a pass, which a quick fit of an array is spared.
    if model.basis.is_none() && (is_table || reports) && !matches!(data.schema, Schema::Image(_)) {
        model.settings.evidence = Evidence::gather(&data, &fold_models, context.cluster);
    }
    let held_out = held_out.map(|(folds, scores, candidates, chosen, metric, selected_by)| HeldOut {
        folds,
        predictions: model.decide(scores, &inputs, true),
        predictors: fold_models.into_iter().map(Predictor::Linear).collect(),
        candidates,
        chosen,
        metric,
        selected_by,
    });
    Ok(Trained {
        predictions: Some(model.decide(scores, &inputs, options.threshold_for(task).is_some())),
        predictor: Predictor::Linear(model),
        fit: Some(fit),
        held_out,
    })
}

/// All but what validation and the final fit find.
fn settings(data: &Dataset, context: &Context) -> Result<LinearSettings> {
    let (options, task) = (context.options, data.targets.task());
    let (loss, basis) = (options.loss_for(task), options.basis_for(task));
    if data.features.is_sparse() && basis == BasisKind::None && !options.device.is_cpu() {
        refuse!(
            Options,
            ["sparse features train on the CPU only; use ", setting("device", candle_core::Device::Cpu)]
        );
    }
    let coding = |multiclass| Coding::new(multiclass, data.targets.names().len(), options.seed);
    let tube = options.epsilon.unwrap_or(0.1 * target_moments(data, context)?.spread());
    Ok(LinearSettings {
        loss,
        l2: 0.0,
        l1: options.l1.as_ref().and_then(|values| values.first().copied()),
        l2_per_target: Vec::new(),
        coding: options.multiclass_for(task).map(coding),
        calibration: None,
        epsilon: (loss == Loss::EpsilonInsensitive).then_some(tube),
        nu: (task == Task::Outliers).then_some(options.nu.unwrap_or(0.05)),
        basis,
        tails: Default::default(),
        log_target: options.log_target,
        evidence: Evidence::default(),
    })
}

/// Multiplies the folds' weights and scores by the units that their targets were divided by.
fn restore_units(choice: &mut Choice, units: &[f64]) {
    let Choice { best, .. } = choice;
    for values in best.scores.iter_mut().chain(best.fits.iter_mut().map(|fit| &mut fit.bias)) {
        values.iter_mut().zip(units.iter().cycle()).for_each(|(value, &unit)| *value *= unit as f32);
    }
    for fit in &mut best.fits {
        let columns = fit.weights.len() / units.len();
        for (weights, &unit) in fit.weights.chunks_exact_mut(columns).zip(units) {
            weights.iter_mut().for_each(|weight| *weight *= unit as f32);
        }
    }
}
