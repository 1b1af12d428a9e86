//! What happened in training.

use std::fmt;

use serde::Serialize;

use super::{PathPoint, Validation};
use crate::message::{message, option, setting};
use crate::{HeavyTails, Message, Scale, SolverKind, Stop};

/// The most regression targets whose λ are listed.
const LISTED_TARGETS: usize = 8;

/// How a model was trained. It displays as a short account.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Training {
    /// The final fit of a linear model.
    pub fit: Option<Fit>,
    /// The hyperparameters that were compared and the results on held-out rows, if any were held out.
    pub validation: Option<Validation>,
    /// The name of `score`, such as `accuracy` or `rmse`.
    pub metric: &'static str,
    /// How the model does on its own training rows.
    pub score: f64,
    /// Whether `score` is weighted by the rows' weights.
    pub weighted: bool,
    /// The rows behind `score`: all, except that nearest neighbours are scored on at most 5,000.
    pub rows_scored: usize,
    /// The training rows that each process held.
    pub rows_per_rank: Vec<usize>,
}

/// The solver's result.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Fit {
    /// The mean loss plus the penalty, `F`, of the weights as they are saved.
    pub objective: f64,
    /// The duality gap: a bound on `(F − F*) / |F|`. There is none at λ = 0.
    pub gap: Option<f64>,
    /// Whether the gap is within the tolerance.
    pub converged: bool,
    /// Why the solver stopped.
    pub stop: Stop,
    /// The method that ended the fit.
    pub solver: SolverKind,
    /// Passes over the rows.
    pub passes: usize,
    /// The penalty λ.
    pub l2: f64,
    /// Each regression target's own λ, if they were chosen apart. `l2` is then the first, and `objective` the sum
    /// over the targets.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub l2_per_target: Vec<f64>,
    /// The penalty λ₁, if there is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub l1: Option<f64>,
    /// With λ₁: how many weights are not zero.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nonzero: Option<usize>,
    /// If λ₁ was chosen: the weights at each value that was tried, from the largest.
    #[serde(skip)]
    pub path: Vec<PathPoint>,
    /// The units in which the penalty saw the columns.
    pub scale: Scale,
    /// What was done about heavy-tailed columns.
    pub heavy_tails: HeavyTails,
    /// The RBF kernel's γ.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gamma: Option<f64>,
    /// The way there.
    #[serde(skip)]
    pub history: Vec<Progress>,
}

/// The solver's state after some passes.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// Passes so far.
    pub pass: usize,
    /// The best objective so far.
    pub objective: f64,
    /// An estimate of the relative gap.
    pub gap: f64,
}

impl Fit {
    /// The objective and the gap in a few words.
    pub(super) fn outcome(&self) -> String {
        let gap = self.gap.map_or(String::new(), |gap| format!(" and gap {gap:.1e}"));
        format!("objective {:.6e}{gap} after {} passes", self.objective, self.passes)
    }

    /// The option that makes the problem easier when it is raised.
    pub(super) fn penalty_name(&self) -> &'static str {
        if self.l1.is_some() { "l1" } else { "l2" }
    }

    /// What it displays as.
    pub fn message(&self) -> Message {
        let penalties: Vec<_> = self.l2_per_target.iter().map(|l2| format!("{l2:e}")).collect();
        let l2 = match penalties.len() {
            0 => format!("l2 {:e}", self.l2),
            1..=LISTED_TARGETS => format!("l2 {} (one for each target)", penalties.join(", ")),
            _ => "an l2 for each target".to_owned(),
        };
        let l2 = match self.l1.zip(self.nonzero) {
            Some((l1, count)) if self.l2 == 0.0 => format!("l1 {l1:e} ({count} weights are not zero)"),
            Some((l1, count)) => format!("l1 {l1:e} and {l2} ({count} weights are not zero)"),
            None => l2,
        };
        // This scaling is the default only when λ is searched for, so a run with this λ must name it.
        let scale = if self.scale == Scale::Numbers {
            message![" with ", setting("scale", self.scale)]
        } else {
            Message::default()
        };
        let (objective, passes) = (self.objective as f32, self.passes);
        let start = message!["objective {objective:?} at {l2}", scale, " after {passes} passes: "];
        let shown = self.gap.map_or("nothing is proved".to_owned(), |gap| format!("the gap is {gap:.1e}"));
        let raise =
            |name| message!["{shown} (raise ", option(name), " or ", option(self.penalty_name()), ")"];
        let verdict = match self.stop {
            Stop::Certified => {
                format!("certified within {:.1e} of the optimum", self.gap.unwrap_or_default()).into()
            }
            Stop::Estimated => {
                "not certified, since that needs l2 above 0; steps had become negligible".into()
            }
            Stop::Stalled => {
                message!["not certified; rounding hides further progress, and ", raise("tolerance")]
            }
            Stop::PassLimit => message!["not certified; the passes ran out, and ", raise("max_passes")],
        };
        message![start, verdict]
    }
}

impl fmt::Display for Fit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message())
    }
}

impl Training {
    /// What it displays as.
    pub fn message(&self) -> Message {
        let validation = self.validation.as_ref().map_or(String::new(), |table| format!("{table}\n"));
        let fit = self.fit.as_ref().map_or(Message::default(), |fit| fit.message().then("\n"));
        let mut score = format!("train {} {:.4}", self.metric, self.score);
        if self.weighted {
            score += " (weighted)";
        }
        if self.rows_scored < self.rows_per_rank.iter().sum() {
            score += &format!(" (on a sample of {} rows)", self.rows_scored);
        }
        message![validation, fit, score]
    }
}

impl fmt::Display for Training {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message())
    }
}
