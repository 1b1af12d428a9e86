//! Trains a linear model: validation where it is needed, then one certified fit on all rows.

use candle_core::Device;

use super::calibrate::calibrate_on_the_way;
use super::expand::Expansion;
use super::folds::Folds;
use super::objective::{arranged, datafit, problem, target_moments};
use super::report::{Fit, Progress};
use super::search::search;
use super::start::Start;
use super::threshold::settle_threshold;
use super::{Context, Trained};
use crate::error::refuse;
use crate::message::{option, setting};
use crate::model::{Coding, Linear, LinearSettings, Predictor};
use crate::problem::{Bounds, HUGE_OFFSET, Ridge};
use crate::solver::{Fitter, Goal, Solution};
use crate::{BasisKind, Dataset, Event, Loss, Result, Scale, Stop, Targets, Task};

/// From this many rows on, one hold-out is enough to choose hyperparameters by.
pub(super) const ROWS_TO_CHOOSE: usize = 10_000;
/// ... and from this many, to calibrate by.
const ROWS_TO_CALIBRATE: usize = 1_000;
/// The most passes in the final fit, unless the options set a limit.
const MOST_PASSES: usize = 6000;

pub(super) fn train(data: &Dataset, context: &Context) -> Result<Trained> {
    let (options, inputs) = (context.options, data.inputs());
    let (task, mut settings) = (inputs.task, settings(data, context)?);
    let (mut data, target_offset) = without_target_offset(data, context)?;
    let start = options.init.as_ref().map(|model| Start::new(model, &inputs, &settings)).transpose()?;
    let context = &Context { start: start.as_ref(), ..*context };

    let given = if task == Task::Outliers { Some(1.0) } else { options.l2.first().copied() };
    let chooses =
        given.is_none() || options.l2.len() > 1 || options.gamma.len() > 1 || options.folds.is_some();
    let calibrates = settings.needs_calibration(task);
    let is_large = context.cluster.total(data.rows() as f64) >= ROWS_TO_CALIBRATE as f64;
    let validates = chooses || (calibrates && !is_large);
    let mut choice = None;
    if validates {
        if settings.basis == BasisKind::None {
            // All folds share one copy.
            data.features = context.quantised(&data.features, settings.outputs(&inputs))?;
        }
        choice = search(&data, &settings, &Folds::new(&data, ROWS_TO_CHOOSE, context)?, context)?;
    }

    let gamma = choice.as_ref().map_or(options.gamma.first().copied(), |choice| choice.gamma);
    let (expansion, first_fold) = match choice.as_mut().and_then(|choice| choice.start.take()) {
        Some((expansion, first_fold)) => (expansion, Some(first_fold)),
        None => (Expansion::new(&data, &data, &settings, gamma, context)?, None),
    };
    let rows = arranged(&expansion.data, &settings);
    let datafit = datafit(&rows, &settings, context)?;
    if datafit.normaliser == 0.0 {
        refuse!(Data, "there are no pairs to learn from: no group has two rows of different relevance");
    }
    let mut fitter = context.fitter(problem(&rows, datafit, expansion.scaling.clone(), context)?);
    first_fold.iter().for_each(|saved| fitter.start_from(saved));
    settings.l2 = choice.as_ref().map(|choice| choice.l2).or(given).unwrap_or_else(|| fitter.typical_l2());
    match &choice {
        Some(choice) => settings.calibration = choice.calibration,
        None if validates => (context.observer)(Event::Warning(
            &"there are too few rows to hold any out, so nothing was chosen or calibrated by validation"
                .into(),
        )),
        None if calibrates => {
            settings.calibration =
                Some(calibrate_on_the_way(&mut fitter, &expansion.data, &settings, context)?);
        }
        None => {}
    }
    // The user's start has seen all rows, so nothing that is judged on held-out rows began from it.
    start.iter().for_each(|start| fitter.start_from(&start.weights(target_offset.as_deref())));
    let (fit, solution) = final_fit(&mut fitter, &expansion, &settings, context)?;

    // The duality gap computed the scores, but ranking and all-pairs were fitted on rows in another order.
    let is_reordered = task == Task::Rank || fitter.problem.datafit.segments.len() > 1;
    let centres = fitter.problem.datafit.target_centre.clone();
    drop(fitter);
    let head = context.head(solution.saved);
    let scores = match solution.bounds.filter(|_| !is_reordered && task != Task::Outliers) {
        Some(Bounds { mut scores, .. }) => {
            for row in scores.chunks_exact_mut(centres.len()).filter(|_| task == Task::Regress) {
                row.iter_mut().zip(&centres).for_each(|(score, &centre)| *score += centre as f32);
            }
            scores
        }
        None => head.scores(&expansion.data.features, &Device::Cpu)?,
    };
    let model = Linear { settings, basis: expansion.basis, head, target_offset };
    Ok(Trained {
        predictions: Some(model.decide(scores, &inputs, false)),
        predictor: Predictor::Linear(model),
        fit: Some(fit),
        validation: choice.filter(|_| chooses).map(|choice| choice.validation),
    })
}

/// All but λ and the calibration, which are found later.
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
        coding: options.multiclass_for(task).map(coding),
        calibration: None,
        epsilon: (loss == Loss::EpsilonInsensitive).then_some(tube),
        nu: (task == Task::Outliers).then_some(options.nu.unwrap_or(0.05)),
        basis,
    })
}

/// Takes their means off regression targets that are too far from zero for `f32` scores to keep their detail.
fn without_target_offset(data: &Dataset, context: &Context) -> Result<(Dataset, Option<Vec<f64>>)> {
    let (mut data, offset) = (data.clone(), target_moments(data, context)?.means_beyond(HUGE_OFFSET));
    let is_far = context.options.bias && offset.iter().any(|&offset| offset != 0.0);
    if is_far && let Targets::Values { values, .. } = &mut data.targets {
        values.iter_mut().zip(offset.iter().cycle()).for_each(|(value, offset)| *value -= offset);
    }
    Ok((data, is_far.then_some(offset)))
}

/// The fit that is kept. It is an error if it ends far from certified, unless the options set the passes.
fn final_fit(
    fitter: &mut Fitter,
    expansion: &Expansion,
    settings: &LinearSettings,
    context: &Context,
) -> Result<(Fit, Solution)> {
    let (options, l2, mut history) = (context.options, settings.l2, Vec::new());
    let has_limit = options.max_passes != usize::MAX;
    let max_passes = if has_limit { options.max_passes } else { MOST_PASSES };
    let goal = Goal { tolerance: options.tolerance, certify: true, max_passes };
    let mut solution = fitter.fit(l2, goal, context.start.is_some(), &mut |pass, objective, gap| {
        history.push(Progress { pass, objective, gap });
        context.tell_pass(l2, pass, objective, gap);
    })?;
    if let Some(nu) = settings.nu {
        let settled = settle_threshold(&solution.saved, &expansion.data, nu, context)?;
        solution.replace(settled, &fitter.problem.with_penalty(Ridge(l2)), options.tolerance);
    }

    let Solution { stop, passes, solver, .. } = solution;
    let objective = solution.bounds.as_ref().map_or(f64::INFINITY, |bounds| bounds.value);
    let gap = solution.bounds.as_ref().map(Bounds::relative_gap).filter(|gap| l2 > 0.0 && gap.is_finite());
    history.retain(|progress| progress.pass < passes);
    history.extend(gap.map(|gap| Progress { pass: passes, objective, gap }));
    let converged = stop == Stop::Certified;
    let fit = Fit { objective, gap, converged, stop, solver, passes, l2, gamma: expansion.gamma(), history };
    if !objective.is_finite() || (solution.is_far && !has_limit) {
        refuse!(
            NotConverged,
            [
                "training ended far from a certified optimum, so there is no model (",
                fit.outcome(),
                "); look for huge cells or columns in very different units, use ",
                setting("scale", Scale::Standard),
                " or a larger ",
                option("l2"),
                ", or set ",
                option("max_passes"),
                " to keep whatever is reached"
            ]
        );
    }
    Ok((fit, solution))
}
