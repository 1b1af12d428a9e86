//! The fit that is kept, on all rows.

use candle_core::Device;

use super::calibrate::calibrate_on_the_way;
use super::expand::{Expansion, Recipe};
use super::objective::{arranged, datafit, problem};
use super::one_class::settle_threshold;
use super::report::{Fit, Progress};
use super::{Context, lasso, targets};
use crate::error::refuse;
use crate::message::{option, setting};
use crate::model::LinearSettings;
use crate::problem::{Bounds, Ridge, Saved};
use crate::solver::{Fitter, Goal, Solution};
use crate::{Dataset, HeavyTails, Loss, Result, Scale, Stop, Task};

/// The most passes, unless the options set a limit.
const MOST_PASSES: usize = 6000;

pub(super) struct Fitted {
    pub(super) fit: Fit,
    pub(super) saved: Saved,
    /// Of the training rows.
    pub(super) scores: Vec<f32>,
    /// If it was asked for.
    pub(super) calibration: Option<f64>,
}

#[derive(Clone, Copy)]
pub(super) struct FinalFit<'a> {
    pub(super) expansion: &'a Expansion,
    pub(super) recipe: &'a Recipe,
    /// A fold's weights, or the user's.
    pub(super) start: Option<&'a Saved>,
    /// Whether to calibrate on some of the rows on the way.
    pub(super) calibrates: bool,
    /// The values of λ₁ whose weights are wanted, falling.
    pub(super) l1_path: &'a [f64],
    pub(super) context: &'a Context<'a>,
}

impl FinalFit<'_> {
    /// Fits `data`, which has the expansion's features, at `l2` or else at a typical λ.
    pub(super) fn run(&self, data: &Dataset, settings: &LinearSettings, l2: Option<f64>) -> Result<Fitted> {
        let (context, task) = (self.context, data.targets.task());
        let rows = arranged(data, settings);
        let datafit = datafit(&rows, settings, context)?;
        if datafit.normaliser == 0.0 {
            refuse!(Data, "there are no pairs to learn from: no group has two rows of different relevance");
        }
        let mut fitter = context.fitter(problem(&rows, datafit, self.expansion.scaling.clone(), context)?);
        let settings = &LinearSettings { l2: l2.unwrap_or_else(|| fitter.typical_l2()), ..settings.clone() };
        fitter.l1 = match settings.l1 {
            // There were too few rows to choose by.
            None if context.options.l1.is_some() => 0.1 * fitter.largest_useful_l1()?,
            given => given.unwrap_or(0.0),
        };
        // The user's start has seen all rows, so calibration does not begin from it.
        let calibration = self
            .calibrates
            .then(|| calibrate_on_the_way(&mut fitter, data, settings, context))
            .transpose()?;
        let (path, on_path) = lasso::trace(&mut fitter, self.l1_path, settings.l2, context)?;
        let start = on_path.as_ref().filter(|_| context.start.is_none()).or(self.start);
        start.into_iter().for_each(|saved| fitter.start_from(saved));
        let (fit, Solution { saved, bounds, .. }) = self.certify(&mut fitter, data, settings)?;
        let fit = Fit { path, ..fit };

        // The duality gap computed the scores, but ranking and all-pairs were fitted on rows in another order.
        let is_reordered = task == Task::Rank || fitter.problem.datafit.segments.len() > 1;
        let centres = fitter.problem.datafit.target_centre.clone();
        drop(fitter);
        let scores = match bounds.filter(|_| !is_reordered && task != Task::Outliers) {
            Some(Bounds { mut scores, .. }) => {
                for row in scores.chunks_exact_mut(centres.len()).filter(|_| task == Task::Regress) {
                    row.iter_mut().zip(&centres).for_each(|(score, &centre)| *score += centre as f32);
                }
                scores
            }
            None => context.head(saved.clone()).scores(&data.features, &Device::Cpu)?,
        };
        Ok(Fitted { fit, saved, scores, calibration })
    }

    /// Fits regression targets that each have a λ, which was chosen with the target divided by its unit. Those
    /// that share both are fitted together. The objective is the sum of these fits', so its gap is at most their
    /// largest.
    pub(super) fn run_targets(
        &self,
        data: &Dataset,
        settings: &LinearSettings,
        l2: &[f64],
        units: &[f64],
    ) -> Result<Fitted> {
        let (outputs, mut whole) = (units.len(), None::<Fitted>);
        let mut order: Vec<usize> = (0..outputs).collect();
        order.sort_by(|&a, &b| (l2[a], units[a]).partial_cmp(&(l2[b], units[b])).expect("they are numbers"));
        let mut penalties = vec![0.0; outputs];
        for alike in order.chunk_by(|&a, &b| (l2[a], units[a]) == (l2[b], units[b])) {
            // The squared loss grows with the square of the unit, as the penalty does. SVR's grows with the unit.
            let unit = if settings.loss == Loss::EpsilonInsensitive { units[alike[0]] } else { 1.0 };
            let settings =
                LinearSettings { epsilon: settings.epsilon.map(|tube| tube * unit), ..settings.clone() };
            let start = self.start.map(|start| start.of_outputs(alike));
            let part = FinalFit { start: start.as_ref(), ..*self }.run(
                &targets::only(data, alike),
                &settings,
                Some(l2[alike[0]] / unit),
            )?;

            let whole = whole.get_or_insert_with(|| Fitted {
                fit: Fit { objective: 0.0, passes: 0, history: Vec::new(), ..part.fit.clone() },
                saved: part.saved.of_outputs(&vec![0; outputs]),
                scores: vec![0.0; data.rows() * outputs],
                calibration: None,
            });
            for (place, &output) in alike.iter().enumerate() {
                penalties[output] = part.fit.l2;
                whole.saved.set_output(output, &part.saved, place);
                (0..data.rows()).for_each(|row| {
                    whole.scores[row * outputs + output] = part.scores[row * alike.len() + place]
                });
            }
            let fit = &mut whole.fit;
            (fit.objective, fit.passes) = (fit.objective + part.fit.objective, fit.passes + part.fit.passes);
            fit.gap = fit.gap.zip(part.fit.gap).map(|(so_far, gap)| so_far.max(gap));
            if !part.fit.converged {
                (fit.converged, fit.stop) = (false, part.fit.stop);
            }
        }
        let mut whole = whole.expect("there are targets");
        (whole.fit.l2, whole.fit.l2_per_target) = (penalties[0], penalties);
        Ok(whole)
    }

    /// It is an error if it ends far from certified, unless the options set the passes.
    fn certify(
        &self,
        fitter: &mut Fitter,
        data: &Dataset,
        settings: &LinearSettings,
    ) -> Result<(Fit, Solution)> {
        let context = self.context;
        let (options, l2, mut history) = (context.options, settings.l2, Vec::new());
        let has_limit = options.max_passes != usize::MAX;
        let max_passes = if has_limit { options.max_passes } else { MOST_PASSES };
        let goal = Goal { tolerance: options.tolerance, certify: true, max_passes };
        let mut solution = fitter.fit(l2, goal, context.start.is_some(), &mut |pass, objective, gap| {
            history.push(Progress { pass, objective, gap });
            context.tell_pass(l2, pass, objective, gap);
        })?;
        if let Some(nu) = settings.nu {
            let settled = settle_threshold(&solution.saved, data, nu, context)?;
            solution.replace(settled, &fitter.problem.with_penalty(Ridge(l2)), options.tolerance);
        }

        let Solution { stop, passes, solver, .. } = solution;
        let objective = solution.bounds.as_ref().map_or(f64::INFINITY, |bounds| bounds.value);
        let gap = solution
            .bounds
            .as_ref()
            .map(Bounds::relative_gap)
            .filter(|gap| l2 + fitter.l1 > 0.0 && gap.is_finite());
        history.retain(|progress| progress.pass < passes);
        history.extend(gap.map(|gap| Progress { pass: passes, objective, gap }));
        let converged = stop == Stop::Certified;
        let fit = Fit {
            objective,
            gap,
            converged,
            stop,
            solver,
            passes,
            l2,
            l2_per_target: Vec::new(),
            l1: options.l1.as_ref().map(|_| fitter.l1),
            nonzero: options.l1.as_ref().map(|_| lasso::nonzero(&solution.saved)),
            path: Vec::new(),
            gamma: self.expansion.gamma(),
            scale: self.recipe.scale,
            heavy_tails: if self.recipe.tails.is_empty() { HeavyTails::Keep } else { self.recipe.treatment },
            history,
        };
        if !objective.is_finite() || (solution.is_far && !has_limit) {
            refuse!(
                NotConverged,
                [
                    "training ended far from a certified optimum, so there is no model (",
                    fit.outcome(),
                    "); look for huge cells or columns in very different units, use ",
                    setting("scale", Scale::Standard),
                    " or a larger ",
                    option(fit.penalty_name()),
                    ", or set ",
                    option("max_passes"),
                    " to keep whatever is reached"
                ]
            );
        }
        Ok((fit, solution))
    }
}
