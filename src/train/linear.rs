//! Trains a linear model: validation where it is needed, then one certified fit on all rows.

use candle_core::Device;

use super::expand::{Expansion, head};
use super::folds::Folds;
use super::job::{arranged, job, target_spread};
use super::report::{Fit, Progress};
use super::search::search;
use super::threshold::settle_threshold;
use super::{Context, Outcome};
use crate::error::refuse;
use crate::fit::Effort;
use crate::model::{Coding, LinearSettings, Predictor};
use crate::{BasisKind, Dataset, Event, Loss, Result, Stop, Task};

/// From this many rows on, one hold-out is enough to choose hyperparameters by.
pub(super) const ROWS_TO_CHOOSE: usize = 10_000;
/// ... and from this many, to calibrate by.
const ROWS_TO_CALIBRATE: usize = 1_000;
/// Targets this many standard deviations from zero lose their detail in an `f32` bias.
const FAR_TARGETS: f64 = 1e4;

pub(super) fn train(data: &Dataset, context: &Context) -> Result<Outcome> {
    let (options, inputs) = (context.options, data.inputs());
    let (task, loss, basis) = (inputs.task, options.loss_for(inputs.task), options.basis_for(inputs.task));
    if data.features.is_sparse() && basis == BasisKind::None && !options.device.is_cpu() {
        refuse!(Options, "sparse features train on the CPU only; use --device cpu");
    }
    let (means, spread) = target_spread(data, context)?;
    if let Some(mean) = means.iter().find(|mean| spread > 0.0 && mean.abs() > FAR_TARGETS * spread) {
        (context.observer)(Event::Warning(&format!(
            "the targets vary by only {spread:.1e} around {mean:.1e}, and predictions keep 7 digits; subtract a constant from them"
        )));
    }
    let tube = options.epsilon.unwrap_or(0.1 * spread);
    let mut settings = LinearSettings {
        loss,
        l2: if task == Task::Outliers { 1.0 } else { options.l2.first().copied().unwrap_or(f64::NAN) },
        coding: options
            .multiclass_for(task)
            .map(|multiclass| Coding::new(multiclass, inputs.names.len(), options.seed)),
        calibration: None,
        epsilon: (loss == Loss::EpsilonInsensitive).then_some(tube),
        nu: (task == Task::Outliers).then_some(options.nu.unwrap_or(0.05)),
        basis,
    };
    if task == Task::Rank && job(&arranged(data, &settings), &settings, context)?.normaliser == 0.0 {
        refuse!(Data, "there are no pairs to learn from: no group has two rows of different relevance");
    }

    let chooses =
        settings.l2.is_nan() || options.l2.len() > 1 || options.gamma.len() > 1 || options.folds.is_some();
    let (mut gamma, mut start, mut validation) = (options.gamma.first().copied(), None, None);
    if chooses || settings.needs_calibration(task) {
        let folds = Folds::new(data, if chooses { ROWS_TO_CHOOSE } else { ROWS_TO_CALIBRATE }, context)?;
        if let Some(choice) = search(data, &settings, &folds, context)? {
            (settings.l2, settings.calibration) = (choice.l2, choice.calibration);
            (gamma, start, validation) = (choice.gamma, choice.start, chooses.then_some(choice.validation));
        } else {
            (context.observer)(Event::Warning(
                "there are too few rows to hold any out, so nothing was chosen or calibrated by validation",
            ));
        }
    }

    let (expansion, point) = match start {
        Some(start) => start,
        None => (Expansion::new(data, data, &settings, gamma, context)?, Vec::new()),
    };
    let mut fitter = context
        .fitter(job(&arranged(&expansion.data, &settings), &settings, context)?, expansion.standardise)?;
    fitter.start_from(&point);
    if settings.l2.is_nan() {
        settings.l2 = fitter.typical_l2();
    }
    let (l2, mut history) = (settings.l2, Vec::new());
    let effort = Effort { tolerance: options.tolerance, certify: true, max_passes: options.max_passes };
    let solution = fitter.fit(l2, effort, &mut |pass, objective, gap| {
        history.push(Progress { pass, objective, gap });
        context.tell_pass(l2, pass, objective, gap);
    })?;
    history.retain(|progress| progress.pass < solution.passes);
    history.extend(solution.gap.map(|gap| Progress {
        pass: solution.passes,
        objective: solution.value,
        gap,
    }));

    let head = head(fitter.weights(), &settings, context);
    // Ranking was fitted on rows in another order, and the outliers' threshold needs the saved scores.
    let scores = fitter.scores()?.filter(|_| !matches!(task, Task::Rank | Task::Outliers));
    drop(fitter);
    if !head.weight.iter().chain(&head.bias).all(|weight| weight.is_finite()) {
        refuse!(
            Data,
            "the weights are too large for f32; rescale the smallest features or the largest targets"
        );
    }
    let mut predictions = settings.decide(
        scores.map_or_else(|| head.head_scores(&expansion.data.features, &Device::Cpu), Ok)?,
        &inputs,
        false,
    );
    let mut fit = Fit {
        objective: solution.value,
        gap: solution.gap,
        converged: solution.stop == Stop::Certified,
        stop: solution.stop,
        passes: solution.passes,
        l2,
        gamma: expansion.gamma(),
        history,
    };
    let mut model = expansion.finish(head);
    if let Some(nu) = settings.nu {
        let (scores, gain) = settle_threshold(&mut model, data, nu, context)?;
        (predictions, fit.objective) = (settings.decide(scores, &inputs, false), fit.objective - gain);
    }
    Ok(Outcome {
        predictor: Predictor::Linear(model),
        fit: Some(fit),
        validation,
        predictions: Some(predictions),
    })
}
