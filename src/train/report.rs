//! What happened in training.

use std::fmt;

use serde::Serialize;

use crate::data::method::spelling;
use crate::message::{message, option};
use crate::metrics::validation_metric;
use crate::neighbors::Metric;
use crate::system::text_table::text_table;
use crate::{Message, SolverKind, Stop, Task};

/// How a model was trained. It displays as a short account.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Training {
    /// The final fit of a linear model.
    pub fit: Option<Fit>,
    /// The hyperparameters that were compared, if any were.
    pub validation: Option<Validation>,
    /// The name of `score`, such as `accuracy` or `rmse`.
    pub metric: &'static str,
    /// How the model does on its own training rows.
    pub score: f64,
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

/// Hyperparameters compared on held-out training rows. It displays as a table.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Validation {
    /// The number of folds, or 1 for a hold-out of a fifth of the rows.
    pub folds: usize,
    /// The name of the candidates' `score`.
    pub metric: &'static str,
    /// Everything that was tried.
    pub candidates: Vec<Candidate>,
    /// The place of the winner: the best score, with ties going to a clearly lower loss.
    pub chosen: usize,
}

/// One setting of the hyperparameters, and how it did on held-out rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Candidate {
    /// The penalty λ.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub l2: Option<f64>,
    /// The RBF kernel's γ, if it was given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gamma: Option<f64>,
    /// The number of neighbours.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub neighbors: Option<usize>,
    /// The neighbours' distance.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metric: Option<Metric>,
    /// The validation metric.
    pub score: f64,
    /// The mean loss.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub loss: Option<f64>,
    /// The passes that it took, over all folds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub passes: Option<usize>,
}

impl Validation {
    pub(super) fn new(task: Task, folds: usize, candidates: Vec<Candidate>, winner: &Candidate) -> Self {
        let chosen = candidates.iter().position(|candidate| candidate == winner).unwrap_or(0);
        Self { folds, metric: validation_metric(task, 0.0, 1.0).0, candidates, chosen }
    }
}

impl fmt::Display for Validation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.folds {
            1 => writeln!(f, "Validation on a held-out fifth of the training rows:")?,
            folds => writeln!(f, "Validation on {folds} folds of the training rows:")?,
        }
        let mut rows = Vec::new();
        for (place, candidate) in self.candidates.iter().enumerate() {
            let cells = [
                ("", Some(String::new())),
                ("gamma", candidate.gamma.map(|gamma| format!("{gamma:e}"))),
                ("l2", candidate.l2.map(|l2| format!("{l2:e}"))),
                ("metric", candidate.metric.map(spelling)),
                ("neighbors", candidate.neighbors.map(|count| count.to_string())),
                (self.metric, Some(format!("{:.4}", candidate.score))),
                ("loss", candidate.loss.map(|loss| format!("{loss:.4}"))),
                ("", Some(if place == self.chosen { "<- chosen" } else { "" }.to_owned())),
            ];
            let (titles, cells): (Vec<_>, Vec<_>) =
                cells.into_iter().filter_map(|(title, cell)| Some((title.to_owned(), cell?))).unzip();
            rows.extend((place == 0).then_some(titles).into_iter().chain([cells]));
        }
        f.write_str(&text_table(&rows))
    }
}

impl Fit {
    /// The objective and the gap in a few words.
    pub(super) fn outcome(&self) -> String {
        let gap = self.gap.map_or(String::new(), |gap| format!(" and gap {gap:.1e}"));
        format!("objective {:.6e}{gap} after {} passes", self.objective, self.passes)
    }

    /// What it displays as.
    pub fn message(&self) -> Message {
        let start = format!(
            "objective {:?} at l2 {:e} after {} passes: ",
            self.objective as f32, self.l2, self.passes
        );
        let shown = self.gap.map_or("nothing is proved".to_owned(), |gap| format!("the gap is {gap:.1e}"));
        let raise = |name| message!["{shown} (raise ", option(name), " or ", option("l2"), ")"];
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
