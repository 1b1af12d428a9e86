//! Compares values of λ on held-out rows, along a path on which each fit starts from the last.

use candle_core::Device;

use super::Context;
use super::calibrate::Contests;
use super::objective::{arranged, datafit, problem, total_loss};
use super::report::Candidate;
use crate::metrics::{validation_metric, validation_score};
use crate::model::LinearSettings;
use crate::problem::{Datafit, Saved, Scaling};
use crate::solver::Fitter;
use crate::system::random::{sample, seeded};
use crate::{BasisKind, Dataset, Matrix, Result, Task};

/// The automatic path is 1 and 3 times the powers of ten. It stops after this many steps without gain.
const PATIENCE: usize = 2;
/// ... or after this many steps in one direction.
const LONGEST_PATH: i32 = 16;
/// A held-out loss is lower only if it is below this share of the other.
const LOWER: f64 = 0.995;
/// Held-out losses of classes or pairs below this are alike. On separable rows they fall for ever.
const NEGLIGIBLE_LOSS: f64 = 1e-3;

/// One fold's fit, and the rows that judge it.
pub(super) struct Trial<'a> {
    fitter: Fitter<'a>,
    held_out: Dataset,
    judge: Datafit,
}

impl<'a> Trial<'a> {
    /// From the rows to train on and those held out. There is none unless both have something to learn from.
    pub(super) fn new(
        parts: [Dataset; 2],
        scaling: Scaling,
        settings: &LinearSettings,
        context: &Context<'a>,
    ) -> Result<Option<Self>> {
        let [training, held_out] = parts.map(|part| arranged(&part, settings));
        let (own, judge) = (datafit(&training, settings, context)?, datafit(&held_out, settings, context)?);
        if !(own.normaliser > 0.0 && judge.normaliser > 0.0) {
            return Ok(None);
        }
        Ok(Some(Self { fitter: context.fitter(problem(&training, own, scaling, context)?), held_out, judge }))
    }
}

/// The λ that did best over all folds.
pub(super) struct Best {
    pub(super) candidate: Candidate,
    merit: Merit,
    pub(super) first_fold: Saved,
    pub(super) contests: Contests,
}

impl Best {
    pub(super) fn beats(&self, other: &Self) -> bool {
        self.merit.beats(other.merit)
    }
}

#[derive(Clone, Copy)]
struct Merit {
    /// The validation score: higher is better.
    score: f64,
    loss: f64,
}

impl Merit {
    /// Scores that differ only by the order of their sums are a tie, which a lower loss breaks.
    fn beats(self, other: Self) -> bool {
        (self.score as f32, LOWER * other.loss) > (other.score as f32, self.loss)
    }
}

fn path_value(step: i32) -> f64 {
    format!("{}e{}", 1 + 2 * step.rem_euclid(2), step.div_euclid(2)).parse().expect("a float's spelling")
}

fn nearest_step(l2: f64) -> i32 {
    (2.0 * l2.log10()).round().clamp(-40.0, 40.0) as i32
}

/// The median variance of the columns that vary, over their mean variance, in some of the rows.
fn evenness(features: &Matrix, context: &Context) -> f64 {
    let rows = sample(&mut seeded(context.options.seed), features.rows(), 256);
    let mut variances = features.select(&rows).moments(None, context.cluster).variance;
    variances.retain(|&variance| variance > 0.0);
    if variances.is_empty() {
        return 1.0;
    }
    let (mean, middle) = (variances.iter().sum::<f64>() / variances.len() as f64, (variances.len() - 1) / 2);
    *variances.select_nth_unstable_by(middle, f64::total_cmp).1 / mean
}

/// Every λ that was tried, from the largest, and the best. There is none without `trials`.
pub(super) fn walk(
    trials: Vec<Trial>,
    data: &Dataset,
    settings: &LinearSettings,
    gamma: Option<f64>,
    context: &Context,
) -> Result<Option<(Vec<Candidate>, Best)>> {
    if trials.is_empty() {
        return Ok(None);
    }
    // On few rows, one row decides between candidates, and close fits are cheap.
    let work =
        context.cluster.total(data.features.entries() as f64) * settings.outputs(&data.inputs()) as f64;
    let is_close = work < 1e7 && context.options.l2.len() != 1 && settings.basis == BasisKind::None;
    let tolerance = if is_close { 2e-5 } else { 2e-3 };
    let mut path = Path { trials, settings, gamma, tolerance, context, candidates: Vec::new(), best: None };
    path.walk(data)?;
    path.candidates.sort_by(|a, b| b.l2.partial_cmp(&a.l2).unwrap_or(std::cmp::Ordering::Equal));
    Ok(path.best.map(|best| (path.candidates, best)))
}

struct Path<'a, 't> {
    trials: Vec<Trial<'t>>,
    settings: &'a LinearSettings,
    gamma: Option<f64>,
    tolerance: f64,
    context: &'a Context<'a>,
    candidates: Vec<Candidate>,
    best: Option<Best>,
}

impl Path<'_, '_> {
    fn walk(&mut self, data: &Dataset) -> Result<()> {
        let mut listed = self.context.options.l2.clone();
        if !listed.is_empty() {
            listed.sort_by(|a, b| b.total_cmp(a));
            listed.dedup();
            return listed.into_iter().try_for_each(|l2| self.try_l2(l2).map(drop));
        }
        let typical = self.trials[0].fitter.typical_l2();
        let first = nearest_step(typical);
        let start = self.try_l2(path_value(first))?;
        let last = self.follow(first, start, -1)?;
        if self.best.as_ref().is_some_and(|best| best.candidate.l2 == Some(path_value(first))) {
            self.follow(first, start, 1)?;
        }
        // A few columns in large units set a λ under which the rest count for nothing, so nothing
        // changes for many steps. The rest get a path of their own.
        if self.settings.basis == BasisKind::None && !self.context.standardises(data) {
            let evenness = evenness(&data.features, self.context);
            let second = nearest_step(typical * evenness);
            if evenness < 1e-3 && second < last {
                let start = self.try_l2(path_value(second))?;
                self.follow(second, start, -1)?;
            }
        }
        Ok(())
    }

    /// Goes on from `step`, which had the merit `top`, while there are gains. Returns the last step.
    fn follow(&mut self, mut step: i32, mut top: Merit, direction: i32) -> Result<i32> {
        let mut idle = 0;
        for _ in 0..LONGEST_PATH {
            step += direction;
            let Merit { score, loss } = self.try_l2(path_value(step))?;
            // Strong penalties can all score alike, so a falling loss counts as a gain too.
            let gained = score > top.score + 1e-4 * top.score.abs() || loss < LOWER * top.loss;
            top = Merit { score: top.score.max(score), loss: top.loss.min(loss) };
            idle = if gained { 0 } else { idle + 1 };
            if idle >= PATIENCE {
                break;
            }
        }
        Ok(step)
    }

    fn try_l2(&mut self, l2: f64) -> Result<Merit> {
        let (context, settings) = (self.context, self.settings);
        let (mut score, mut loss, mut passes) = ([0.0; 2], [0.0; 2], 0);
        let (mut first_fold, mut contests) = (None, Contests::default());
        let inputs = self.trials[0].held_out.inputs();
        for Trial { fitter, held_out, judge } in &mut self.trials {
            let solution = context.estimate(fitter, l2, self.tolerance)?;
            passes += solution.passes;
            first_fold.get_or_insert_with(|| solution.saved.clone());
            let scores = context.head(solution.saved).scores(&held_out.features, &Device::Cpu)?;
            loss = [loss[0] + total_loss(judge, &scores, context), loss[1] + judge.normaliser];
            if settings.needs_calibration(inputs.task) {
                contests.add(held_out, &settings.class_scores(&scores, inputs.names.len()));
            }
            let (sum, weight) = validation_score(&settings.decide(scores, &inputs, false), held_out);
            score = [score[0] + sum, score[1] + weight];
        }
        context.cluster.sum(&mut score);
        let (mean, loss) = (score[0] / score[1], loss[0] / loss[1]);
        let shown = validation_metric(inputs.task, score[0], score[1]).1;
        let candidate = Candidate {
            l2: Some(l2),
            gamma: self.gamma,
            score: shown,
            loss: Some(loss),
            passes: Some(passes),
            ..Candidate::default()
        };
        self.candidates.push(candidate);
        let floor = if inputs.task == Task::Regress { 0.0 } else { NEGLIGIBLE_LOSS };
        let merit = Merit { score: mean, loss: loss.max(floor) };
        if self.best.as_ref().is_none_or(|best| merit.beats(best.merit)) {
            self.best = first_fold.map(|first_fold| Best { candidate, merit, first_fold, contests });
        }
        Ok(merit)
    }
}
