//! Trains a linear model: validation where it is needed, then one certified fit on all rows.

use candle_core::Device;

use super::calibrate::calibrate_on_the_way;
use super::expand::{Expansion, head};
use super::folds::Folds;
use super::job::{arranged, job, target_moments};
use super::report::{Fit, Progress};
use super::search::search;
use super::threshold::settle_threshold;
use super::{Context, Outcome};
use crate::error::refuse;
use crate::fit::{Effort, Fitter, HUGE_OFFSET};
use crate::message::setting;
use crate::model::{Coding, Linear, LinearSettings, Predictor};
use crate::{BasisKind, Dataset, Event, Loss, Result, Stop, Targets, Task};

/// From this many rows on, one hold-out is enough to choose hyperparameters by.
pub(super) const ROWS_TO_CHOOSE: usize = 10_000;
/// ... and from this many, to calibrate by.
const ROWS_TO_CALIBRATE: usize = 1_000;

pub(super) fn train(data: &Dataset, context: &Context) -> Result<Outcome> {
    let (options, inputs) = (context.options, data.inputs());
    let (task, mut settings) = (inputs.task, settings(data, context)?);
    let (mut data, target_offset) = without_target_offset(data, context)?;
    if settings.basis == BasisKind::None {
        data.features = context.ready_for_folds(&data.features, settings.outputs(&inputs))?;
    }

    let given = if task == Task::Outliers { Some(1.0) } else { options.l2.first().copied() };
    let chooses =
        given.is_none() || options.l2.len() > 1 || options.gamma.len() > 1 || options.folds.is_some();
    let calibrates = settings.needs_calibration(task);
    let is_large = context.cluster.total(data.rows() as f64) >= ROWS_TO_CALIBRATE as f64;
    let validates = chooses || (calibrates && !is_large);
    let mut choice = None;
    if validates {
        choice = search(&data, &settings, &Folds::new(&data, ROWS_TO_CHOOSE, context)?, context)?;
    }

    let gamma = choice.as_ref().map_or(options.gamma.first().copied(), |choice| choice.gamma);
    let (expansion, point) = match choice.as_mut().and_then(|choice| choice.start.take()) {
        Some(start) => start,
        None => (Expansion::new(&data, &data, &settings, gamma, context)?, Vec::new()),
    };
    let job = job(&arranged(&expansion.data, &settings), &settings, context)?;
    if job.normaliser == 0.0 {
        refuse!(Data, "there are no pairs to learn from: no group has two rows of different relevance");
    }
    let mut fitter = context.fitter(job, expansion.standardise)?;
    fitter.start_from(&point);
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
    let mut fit = Fit { gamma: expansion.gamma(), ..certified_fit(&mut fitter, settings.l2, context)? };

    let head = head(fitter.weights(), context);
    // Ranking was fitted on rows in another order.
    let scores = fitter.scores()?.filter(|_| task != Task::Rank);
    drop(fitter);
    if !head.is_finite() {
        refuse!(
            Data,
            "the weights are too large for f32; rescale the smallest features or the largest targets"
        );
    }
    let mut scores = scores.map_or_else(|| head.scores(&expansion.data.features, &Device::Cpu), Ok)?;
    let (basis, head) = expansion.finish(head);
    let mut model = Linear { settings, basis, head, target_offset };
    if let Some(nu) = model.settings.nu {
        let gain;
        (scores, gain) = settle_threshold(&mut model, &data, &scores, nu, context)?;
        fit.objective -= gain;
    }
    Ok(Outcome {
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

fn certified_fit(fitter: &mut Fitter, l2: f64, context: &Context) -> Result<Fit> {
    let (options, mut history) = (context.options, Vec::new());
    let effort = Effort { tolerance: options.tolerance, certify: true, max_passes: options.max_passes };
    let solution = fitter.fit(l2, effort, &mut |pass, objective, gap| {
        history.push(Progress { pass, objective, gap });
        context.tell_pass(l2, pass, objective, gap);
    })?;
    let (objective, gap, stop, passes) = (solution.value, solution.gap, solution.stop, solution.passes);
    history.retain(|progress| progress.pass < passes);
    history.extend(gap.map(|gap| Progress { pass: passes, objective, gap }));
    Ok(Fit { objective, gap, converged: stop == Stop::Certified, stop, passes, l2, gamma: None, history })
}
