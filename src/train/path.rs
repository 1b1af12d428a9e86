//! Compares values of λ on held-out rows, along a path on which each fit starts from the last.

use super::Candidate;
use super::Context;
use super::judge::{CLEARLY_LOWER, Errors, Judge, LOWER, Trial};
use super::lasso;
use crate::problem::Saved;
use crate::system::random::{sample, seeded};
use crate::{BasisKind, Dataset, Matrix, Result};

/// The automatic path is 1 and 3 times the powers of ten. It stops after this many steps without gain, or when a
/// smooth error has clearly risen.
const PATIENCE: usize = 2;
/// The steps of 1e-30 and 1e30.
const STEPS: std::ops::RangeInclusive<i32> = -60..=60;

/// The λ that did best over all folds, and what it gave in each.
pub(super) struct Best {
    /// One, or one for each regression target.
    pub(super) l2: Vec<f64>,
    pub(super) l1: Option<f64>,
    pub(super) errors: Errors,
    pub(super) fits: Vec<Saved>,
    pub(super) scores: Vec<Vec<f32>>,
    /// If each target has its own λ, its error as a share of its variance.
    shares: Vec<f64>,
}

impl Best {
    /// Takes over the targets for which `other`, which has one λ, is better. Returns whether there were any.
    fn improve_targets(&mut self, other: &Self) -> bool {
        let outputs = self.shares.len();
        let better: Vec<usize> =
            (0..outputs).filter(|&output| other.shares[output] < LOWER * self.shares[output]).collect();
        for &output in &better {
            (self.l2[output], self.shares[output]) = (other.l2[output], other.shares[output]);
            for (ours, theirs) in self.fits.iter_mut().zip(&other.fits) {
                ours.set_output(output, theirs, output);
            }
            for (ours, theirs) in self.scores.iter_mut().zip(&other.scores) {
                (output..ours.len()).step_by(outputs).for_each(|place| ours[place] = theirs[place]);
            }
        }
        self.errors = mean_errors(&self.shares);
        !better.is_empty()
    }
}

fn mean_errors(shares: &[f64]) -> Errors {
    let mean = shares.iter().sum::<f64>() / shares.len() as f64;
    Errors { shortfall: mean, loss: mean }
}

fn path_value(step: i32) -> f64 {
    format!("{}e{}", 1 + 2 * step.rem_euclid(2), step.div_euclid(2)).parse().expect("a float's spelling")
}

fn nearest_step(l2: f64) -> i32 {
    ((2.0 * l2.log10()).round() as i32).clamp(*STEPS.start(), *STEPS.end())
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

pub(super) struct Path<'a, 't> {
    trials: Vec<Trial<'t>>,
    judge: &'a Judge<'a>,
    /// If regression targets each get their own λ, what they have been divided by.
    target_units: Option<&'a [f64]>,
    tolerance: f64,
    /// That of the next fits.
    l1: Option<f64>,
    context: &'a Context<'a>,
    candidates: Vec<Candidate>,
    best: Option<Best>,
}

impl<'a, 't> Path<'a, 't> {
    /// There is a trial for each of the judge's folds of `data`.
    pub(super) fn new(
        trials: Vec<Trial<'t>>,
        data: &Dataset,
        judge: &'a Judge<'a>,
        target_units: Option<&'a [f64]>,
        context: &'a Context<'a>,
    ) -> Self {
        // On few rows close fits are cheap, and where mistakes are counted, one row decides between candidates.
        let work = context.cluster.total(data.features.entries() as f64)
            * judge.settings.outputs(&data.inputs()) as f64;
        let is_close = work < 1e7
            && (context.options.l2.len() != 1 || context.options.chooses_l1())
            && judge.settings.basis == BasisKind::None;
        let tolerance = match (is_close, judge.is_smooth()) {
            (true, false) => 2e-5,
            (true, true) => 2e-4,
            (false, _) => 2e-3,
        };
        Self { trials, judge, target_units, tolerance, l1: None, context, candidates: Vec::new(), best: None }
    }

    /// A penalty of middling strength for these features.
    pub(super) fn typical_l2(&self) -> f64 {
        self.trials[0].fitter.typical_l2()
    }

    /// Tries the options' values of λ, or else searches from near `first`. `unscaled` are the features, if the
    /// penalty sees them as they are. Returns every λ that was tried, from the largest, and the best.
    pub(super) fn walk(mut self, first: f64, unscaled: Option<&Matrix>) -> Result<(Vec<Candidate>, Best)> {
        let mut listed = self.context.options.l2.clone();
        listed.sort_by(|a, b| b.total_cmp(a));
        listed.dedup();
        listed.iter().try_for_each(|&l2| self.try_each_l1(l2))?;
        if listed.is_empty() {
            self.search(nearest_step(first), unscaled)?;
        }
        self.candidates.sort_by(|a, b| b.l2.partial_cmp(&a.l2).unwrap_or(std::cmp::Ordering::Equal));
        Ok((self.candidates, self.best.expect("a λ was tried")))
    }

    fn try_each_l1(&mut self, l2: f64) -> Result<()> {
        let Some(listed) = &self.context.options.l1 else { return self.try_l2(l2).map(drop) };
        let mut largest_useful = 0.0;
        for trial in self.trials.iter_mut().filter(|_| listed.is_empty()) {
            largest_useful = trial.fitter.largest_useful_l1()?.max(largest_useful);
        }
        lasso::walk(listed, largest_useful, self.judge, |l1| {
            self.l1 = Some(l1);
            self.trials.iter_mut().for_each(|trial| trial.fitter.l1 = l1);
            Ok(self.try_l2(l2)?.0)
        })
    }

    fn search(&mut self, first: i32, unscaled: Option<&Matrix>) -> Result<()> {
        let (start, _) = self.try_l2(path_value(first))?;
        let last = self.follow(first, start, -1)?;
        if self.best.as_ref().is_some_and(|best| best.l2.contains(&path_value(first))) {
            self.follow(first, start, 1)?;
        }
        // A few columns in large units set a λ under which the rest count for nothing, so nothing
        // changes for many steps. The rest get a path of their own.
        if let Some(features) = unscaled {
            let evenness = evenness(features, self.context);
            let second = nearest_step(self.typical_l2() * evenness);
            if evenness < 1e-3 && second < last {
                let (start, _) = self.try_l2(path_value(second))?;
                self.follow(second, start, -1)?;
            }
        }
        Ok(())
    }

    /// Goes on from `step`, which had the errors `least`, while there are gains. Returns the last step.
    fn follow(&mut self, mut step: i32, mut least: Errors, direction: i32) -> Result<i32> {
        let mut idle = 0;
        while idle < PATIENCE && STEPS.contains(&(step + direction)) {
            step += direction;
            let (errors, is_best) = self.try_l2(path_value(step))?;
            // Strong penalties can all score alike, so a falling loss counts as a gain too.
            let has_gained =
                is_best || self.judge.beats(errors, least) || errors.loss < CLEARLY_LOWER * least.loss;
            let has_risen = self.judge.is_smooth() && CLEARLY_LOWER * errors.shortfall > least.shortfall;
            idle = match () {
                () if has_gained => 0,
                () if has_risen && self.target_units.is_none() => PATIENCE,
                () => idle + 1,
            };
            least = Errors {
                shortfall: least.shortfall.min(errors.shortfall),
                loss: least.loss.min(errors.loss),
            };
        }
        Ok(step)
    }

    /// Also returns whether it is the best so far, for any target.
    fn try_l2(&mut self, l2: f64) -> Result<(Errors, bool)> {
        let (context, mut fits, mut scores, mut passes) = (self.context, Vec::new(), Vec::new(), 0);
        let fitters = self.trials.iter_mut().map(|trial| &mut trial.fitter).collect();
        let solutions = context.estimate_each(fitters, l2, self.tolerance)?;
        for (trial, solution) in self.trials.iter().zip(solutions) {
            passes += solution.passes;
            scores.push(trial.scores(&solution.saved, context)?);
            fits.push(solution.saved);
        }
        let (l1, nonzero) =
            (self.l1, self.l1.map(|_| fits.iter().map(lasso::nonzero).sum::<usize>() / fits.len()));
        let mut candidate =
            Candidate { l2: Some(l2), l1, nonzero, passes: Some(passes), ..Candidate::default() };
        let tried = if let Some(units) = self.target_units {
            let [errors, shares] = self.judge.target_errors(&scores, context);
            let total: f64 = errors.iter().zip(units).map(|(error, unit)| error * unit * unit).sum();
            candidate.score = (total / units.len() as f64).sqrt();
            Best { l2: vec![l2; units.len()], l1, errors: mean_errors(&shares), fits, scores, shares }
        } else {
            let ([score, loss], errors) = self.judge.assess(&scores, context)?;
            (candidate.score, candidate.loss) = (score, Some(loss));
            Best { l2: vec![l2], l1, errors, fits, scores, shares: Vec::new() }
        };
        self.candidates.push(candidate);

        let errors = tried.errors;
        let is_best = match &mut self.best {
            Some(best) if self.target_units.is_some() => best.improve_targets(&tried),
            Some(best) if !self.judge.beats(errors, best.errors) => false,
            best => {
                *best = Some(tried);
                true
            }
        };
        Ok((errors, is_best))
    }
}
