//! What validation compared, and what it says of new rows.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use super::OutOfFold;
use crate::data::method::spelling;
use crate::metrics::{Metrics, figure};
use crate::neighbors::Metric;
use crate::system::text_table::text_table;
use crate::{HeavyTails, Scale};

/// Hyperparameters compared on held-out training rows, and the winner's results there. It displays as a table of
/// the former.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Validation {
    /// The number of folds, or 1 for a hold-out of a fifth of the rows.
    pub folds: usize,
    /// How the rows were split.
    pub split: Split,
    /// The name of the candidates' `score`.
    pub metric: &'static str,
    /// What the winner was chosen by: `loss`, or else `metric`, with ties going to a clearly lower loss.
    pub selected_by: &'static str,
    /// Everything that was tried.
    pub candidates: Vec<Candidate>,
    /// The place of the winner. If regression targets each have their own λ, it is the first one's.
    pub chosen: usize,
    /// The figures of the out-of-fold predictions, all taken together.
    pub metrics: Metrics,
    /// Each figure's standard deviation over the folds, or over five parts of a hold-out.
    pub spread: BTreeMap<&'static str, f64>,
    /// The figures of the best answer that is the same for all those rows.
    pub baseline: Metrics,
    /// Whether the model leads that answer by two standard errors or in each of five folds, in the figure `compared_by`.
    pub beats_baseline: bool,
    /// See `beats_baseline`.
    pub compared_by: &'static str,
    /// The predictions themselves.
    #[serde(skip)]
    pub out_of_fold: OutOfFold,
}

/// How rows are dealt out to folds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Split {
    /// At random, with classes spread evenly.
    Shuffled,
    /// The same, with the copies of a row kept together.
    Copies,
    /// The same, with each group kept whole.
    Groups,
    /// Each fold is later than the rows that were trained on for it.
    Time,
}

/// One setting of the hyperparameters, and how it did on held-out rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Candidate {
    /// The penalty λ.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub l2: Option<f64>,
    /// The penalty λ₁.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub l1: Option<f64>,
    /// With λ₁: how many weights were not zero, on average over the folds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nonzero: Option<usize>,
    /// The RBF kernel's γ, if it was given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gamma: Option<f64>,
    /// The scaling, if several were compared.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scale: Option<Scale>,
    /// The treatment of heavy tails, if several were compared.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub heavy_tails: Option<HeavyTails>,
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

impl Candidate {
    /// The settings other than λ and K that it names, in words.
    #[cfg(feature = "formats")]
    pub(crate) fn variant(&self) -> String {
        let parts = [
            self.gamma.map(|gamma| format!("gamma {gamma:e}")),
            self.heavy_tails.map(|treatment| format!("heavy tails {}", spelling(treatment))),
            self.scale.map(|scale| format!("scale {}", spelling(scale))),
            self.metric.map(spelling),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}

impl Validation {
    /// Which rows were held out, such as `5 folds of the training rows`.
    pub fn rows(&self) -> String {
        let rows = match (self.folds, self.split) {
            (1, Split::Time) => "the latest of the training rows".to_owned(),
            (1, _) => "a held-out fifth of the training rows".to_owned(),
            (folds, _) => format!("{folds} folds of the training rows"),
        };
        rows + match self.split {
            Split::Copies => ", with copies of a row kept together",
            Split::Groups => ", with groups kept whole",
            Split::Time if self.folds > 1 => ", each later than the rows trained on",
            Split::Time | Split::Shuffled => "",
        }
    }

    /// The out-of-fold figures as a table, with their spread and those of a constant answer.
    pub fn results(&self) -> String {
        let title = if self.metrics.is_weighted() { "Out of fold, weighted" } else { "Out of fold" };
        let mut rows = vec![[title, "model", "spread", "constant answer"].map(str::to_owned).into()];
        rows.extend(
            self.result_cells().map(|(key, cells)| [format!("  {key}")].into_iter().chain(cells).collect()),
        );
        text_table(&rows)
    }

    /// Each figure's key, and the cells of its line.
    pub(crate) fn result_cells(&self) -> impl Iterator<Item = (&'static str, [String; 3])> {
        self.metrics.figures().into_iter().map(|(key, value)| {
            let cells = [Some(value), self.spread.get(key).copied(), self.baseline.figure(key)];
            (key, cells.map(|cell| cell.map_or("-".to_owned(), |value| shown(key, value))))
        })
    }

    /// What to tell the user if the model is no better than a constant answer.
    pub(crate) fn doubt(&self) -> Option<String> {
        let key = self.compared_by;
        let [ours, constant] =
            [self.metrics.figure(key)?, self.baseline.figure(key)?].map(|value| shown(key, value));
        (!self.beats_baseline).then(|| {
            format!("on held-out rows the model does not clearly beat a constant answer ({key} {ours} against {constant})")
        })
    }

    /// Whether a candidate is worth a line: one of a losing variant is only if it is that variant's best.
    fn is_listed(&self, candidate: &Candidate) -> bool {
        let by_score = self.selected_by != "loss";
        let sign = if by_score && !crate::metrics::is_lower_better(self.metric) { -1.0 } else { 1.0 };
        let error =
            |candidate: &Candidate| sign * candidate.loss.filter(|_| !by_score).unwrap_or(candidate.score);
        let variant = |candidate: &Candidate| (candidate.scale, candidate.heavy_tails);
        let alike = self.candidates.iter().filter(|other| variant(other) == variant(candidate));
        variant(candidate) == variant(&self.candidates[self.chosen])
            || alike.min_by(|a, b| error(a).total_cmp(&error(b))) == Some(candidate)
    }
}

impl fmt::Display for Validation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let weighted = if self.metrics.is_weighted() { "weighted " } else { "" };
        writeln!(f, "Validation on {}, by {weighted}{}:", self.rows(), self.selected_by)?;
        let mut rows = Vec::new();
        for (place, candidate) in self.candidates.iter().enumerate().filter(|pair| self.is_listed(pair.1)) {
            let cells = [
                ("", Some(String::new())),
                ("gamma", candidate.gamma.map(|gamma| format!("{gamma:e}"))),
                ("heavy tails", candidate.heavy_tails.map(spelling)),
                ("scale", candidate.scale.map(spelling)),
                ("l2", candidate.l2.map(|l2| format!("{l2:e}"))),
                ("l1", candidate.l1.map(|l1| format!("{l1:e}"))),
                ("nonzero", candidate.nonzero.map(|count| count.to_string())),
                ("metric", candidate.metric.map(spelling)),
                ("neighbors", candidate.neighbors.map(|count| count.to_string())),
                (self.metric, Some(format!("{:.4}", candidate.score))),
                ("loss", candidate.loss.map(|loss| format!("{loss:.4}"))),
                ("", Some(if place == self.chosen { "<- chosen" } else { "" }.to_owned())),
            ];
            let (titles, cells): (Vec<_>, Vec<_>) =
                cells.into_iter().filter_map(|(title, cell)| Some((title.to_owned(), cell?))).unzip();
            rows.extend(rows.is_empty().then_some(titles).into_iter().chain([cells]));
        }
        f.write_str(&text_table(&rows))
    }
}

/// A figure without a unit that is nearly zero is rounding.
fn shown(key: &str, value: f64) -> String {
    figure(if value.abs() < 1e-6 && !matches!(key, "rmse" | "mae") { 0.0 } else { value })
}
