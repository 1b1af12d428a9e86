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
use crate::{Dataset, Result};

/// The automatic path is 1 and 3 times the powers of ten. It stops after this many steps without gain.
const PATIENCE: usize = 2;
/// ... or after this many steps in one direction.
const LONGEST_PATH: i32 = 16;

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
    /// Higher is better: the validation score, then minus the held-out loss.
    merit: (f64, f64),
    point: Vec<f64>,
    contests: Contests,
}

fn path_value(step: i32) -> f64 {
    format!("{}e{}", 1 + 2 * step.rem_euclid(2), step.div_euclid(2)).parse().expect("a float's spelling")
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
    let (mut candidates, mut best) = (Vec::new(), None::<(Outcome, Option<Expansion>)>);
    for gamma in gammas {
        let (mut trials, mut reusable) = (Vec::new(), None);
        for fold in 0..folds.count {
            let [teacher, _] = folds.split(data, fold);
            let expansion = Expansion::new(data, &teacher, settings.basis, gamma, context)?;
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
        let mut path = Path { trials, settings, gamma, context, candidates: Vec::new(), best: None };
        path.walk()?;
        path.candidates.sort_by(|a, b| b.l2.partial_cmp(&a.l2).unwrap_or(std::cmp::Ordering::Equal));
        candidates.append(&mut path.candidates);
        if let Some(outcome) =
            path.best.filter(|outcome| best.as_ref().is_none_or(|best| outcome.merit > best.0.merit))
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
    context: &'a Context<'a>,
    candidates: Vec<Candidate>,
    best: Option<Outcome>,
}

impl Path<'_> {
    fn walk(&mut self) -> Result<()> {
        let mut listed = self.context.options.l2.clone();
        if !listed.is_empty() {
            listed.sort_by(|a, b| b.total_cmp(a));
            listed.dedup();
            return listed.into_iter().try_for_each(|l2| self.try_l2(l2).map(drop));
        }
        let first = (2.0 * self.trials[0].fitter.typical_l2().log10()).round().clamp(-40.0, 40.0) as i32;
        let (mut top, mut least_loss) = self.try_l2(path_value(first))?;
        for direction in [-1, 1] {
            // Strong penalties can all score alike, so a falling loss counts as a gain too.
            let mut idle = 0;
            for step in 1..=LONGEST_PATH {
                let (score, loss) = self.try_l2(path_value(first + direction * step))?;
                let gained = score > top + 1e-4 * top.abs() || loss < least_loss * 0.995;
                (top, least_loss, idle) =
                    (top.max(score), least_loss.min(loss), if gained { 0 } else { idle + 1 });
                if idle >= PATIENCE {
                    break;
                }
            }
            if self.best.as_ref().is_some_and(|best| best.candidate.l2 != Some(path_value(first))) {
                break;
            }
        }
        Ok(())
    }

    /// Returns the validation score and the held-out loss.
    fn try_l2(&mut self, l2: f64) -> Result<(f64, f64)> {
        let (context, settings) = (self.context, self.settings);
        let effort = Effort {
            tolerance: crate::knob("LOOSE", 2e-3),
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
            let scores =
                head(fitter.weights(), settings, context).head_scores(&held_out.features, &Device::Cpu)?;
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
        // Scores that differ only by the order of their sums are a tie.
        let merit = (f64::from(mean as f32), -loss);
        if self.best.as_ref().is_none_or(|best| merit > best.merit) {
            self.best = Some(Outcome { candidate, merit, point: point.unwrap_or_default(), contests });
        }
        Ok((mean, loss))
    }
}
