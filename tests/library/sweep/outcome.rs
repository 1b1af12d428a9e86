//! Trains one problem and judges the result.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::families::Problem;
use super::judge::Verdict;
use crate::*;

pub struct Outcome {
    pub problem: Problem,
    /// The error of `train`, if it gave one.
    refusal: Option<String>,
    /// After a refusal, of a second run that asks for the model however the fit ends.
    pub judged: Option<(Fit, Verdict)>,
    pub faults: Vec<&'static str>,
}

impl Outcome {
    pub fn new(problem: Problem) -> Self {
        let mut outcome = Self { problem, refusal: None, judged: None, faults: Vec::new() };
        if catch_unwind(AssertUnwindSafe(|| outcome.train_and_judge())).is_err() {
            outcome.faults.push("a panic");
        }
        outcome
    }

    fn train_and_judge(&mut self) {
        let Problem { data, options, .. } = &self.problem;
        let result = train(data, options).or_else(|error| {
            self.refusal = Some(error.to_string());
            train(data, &TrainOptions { max_passes: options.max_passes + 1, ..options.clone() })
        });
        let Ok((model, training)) = result else { return };
        let (fit, verdict) = (training.fit.unwrap(), Verdict::new(&model, data, options));
        self.faults = verdict.faults(&fit, options.tolerance);
        self.judged = Some((fit, verdict));
    }

    pub fn is_certified(&self) -> bool {
        self.refusal.is_none() && self.judged.as_ref().is_some_and(|(fit, _)| fit.converged)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.problem)?;
        if let Some((fit, verdict)) = &self.judged {
            let gap = fit.gap.unwrap_or(f64::INFINITY);
            write!(f, ": {:?} after {} passes, gap {gap:.2e}", fit.stop, fit.passes)?;
            write!(f, ", true excess {:.2e}; reported {:.9e}", verdict.excess(), fit.objective)?;
            write!(f, ", file {:.9e}, independent {:.9e}", verdict.saved, verdict.independent)?;
        }
        self.refusal.iter().try_for_each(|refusal| write!(f, "; refused: {refusal}"))?;
        self.faults.iter().try_for_each(|fault| write!(f, "; FAULT: {fault}"))
    }
}
