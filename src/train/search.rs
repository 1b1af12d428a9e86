//! Chooses λ and γ on held-out rows, along a path on which each fit starts from the last.

use candle_core::Device;

use super::Context;
use super::calibrate::Contests;
use super::expand::{Expansion, head};
use super::folds::Folds;
use super::job::{arranged, job, loss_of};
use super::report::{Candidate, Validation};
use crate::fit::{Effort, Fitter, Job};
use crate::metrics::{validation_metric, validation_score};
use crate::model::LinearSettings;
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

/// The best settings found, and what the final fit can reuse.
pub(super) struct Choice {
    pub(super) l2: f64,
    pub(super) gamma: Option<f64>,
    pub(super) calibration: Option<f64>,
    /// All rows through the first fold's basis, and its solution there, if they suit the final fit.
    pub(super) start: Option<(Expansion, Vec<f64>)>,
    pub(super) validation: Validation,
}

/// One fold's fit, and the rows that judge it.
struct Trial<'a> {
    fitter: Fitter<'a>,
    held_out: Dataset,
    judge: Job,
}

/// How a λ did over all folds.
struct Outcome {
    candidate: Candidate,
    merit: Merit,
    point: Vec<f64>,
    contests: Contests,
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

/// `None` if no fold has both rows to learn from and rows to judge by.
pub(super) fn search(
    data: &Dataset,
    settings: &LinearSettings,
    folds: &Folds,
    context: &Context,
) -> Result<Option<Choice>> {
    let options = context.options;
    let gammas: Vec<Option<f64>> =
        options.gamma.iter().copied().map(Some).chain(options.gamma.is_empty().then_some(None)).collect();
    // On few rows, one row decides between candidates, and close fits are cheap.
    let work =
        context.cluster.total(data.features.entries() as f64) * settings.outputs(&data.inputs()) as f64;
    let tolerance =
        if work < 1e7 && options.l2.len() != 1 && settings.basis == BasisKind::None { 2e-5 } else { 2e-3 };
    let (mut candidates, mut best) = (Vec::new(), None::<(Outcome, Option<Expansion>)>);
    for gamma in gammas {
        let (mut trials, mut reusable) = (Vec::new(), None);
        for fold in 0..folds.count {
            let [teacher, _] = folds.split(data, fold);
            let expansion = Expansion::new(data, &teacher, settings, gamma, context)?;
            let [training, held_out] =
                folds.split(&expansion.data, fold).map(|part| arranged(&part, settings));
            let (training, judge) = (job(&training, settings, context)?, job(&held_out, settings, context)?);
            if training.normaliser > 0.0 && judge.normaliser > 0.0 {
                trials.push(Trial {
                    fitter: context.fitter(training, expansion.standardise)?,
                    held_out,
                    judge,
                });
            }
            let complete = expansion.is_complete(context.cluster.total(teacher.rows() as f64) as usize);
            reusable = reusable.or((trials.len() == 1 && complete).then_some(expansion));
        }
        if trials.is_empty() {
            return Ok(None);
        }
        let mut path =
            Path { trials, settings, gamma, tolerance, context, candidates: Vec::new(), best: None };
        path.walk(data)?;
        path.candidates.sort_by(|a, b| b.l2.partial_cmp(&a.l2).unwrap_or(std::cmp::Ordering::Equal));
        candidates.append(&mut path.candidates);
        if let Some(outcome) =
            path.best.filter(|outcome| best.as_ref().is_none_or(|best| outcome.merit.beats(best.0.merit)))
        {
            best = Some((outcome, reusable));
        }
    }
    let task = data.targets.task();
    Ok(best.map(|(outcome, reusable)| Choice {
        l2: outcome.candidate.l2.unwrap_or_default(),
        gamma: outcome.candidate.gamma,
        calibration: settings.needs_calibration(task).then(|| outcome.contests.factor(context.cluster)),
        start: reusable.map(|expansion| (expansion, outcome.point)),
        validation: Validation::new(task, folds.count, candidates, &outcome.candidate),
    }))
}

struct Path<'a> {
    trials: Vec<Trial<'a>>,
    settings: &'a LinearSettings,
    gamma: Option<f64>,
    tolerance: f64,
    context: &'a Context<'a>,
    candidates: Vec<Candidate>,
    best: Option<Outcome>,
}

impl Path<'_> {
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
        let effort = Effort {
            tolerance: self.tolerance,
            certify: false,
            max_passes: context.options.max_passes.min(200),
        };
        let (mut score, mut loss, mut passes) = ([0.0; 2], [0.0; 2], 0);
        let (mut point, mut contests) = (None, Contests::default());
        let inputs = self.trials[0].held_out.inputs();
        for Trial { fitter, held_out, judge } in &mut self.trials {
            let solution = fitter
                .fit(l2, effort, &mut |pass, objective, gap| context.tell_pass(l2, pass, objective, gap))?;
            passes += solution.passes;
            point.get_or_insert(solution.point);
            let scores = head(fitter.weights(), context).scores(&held_out.features, &Device::Cpu)?;
            let (sum, normaliser) = loss_of(judge, &scores, context);
            loss = [loss[0] + sum, loss[1] + normaliser];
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
            self.best = Some(Outcome { candidate, merit, point: point.unwrap_or_default(), contests });
        }
        Ok(merit)
    }
}
