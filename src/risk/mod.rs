//! Risk scores: a few yes/no conditions, each worth small whole points, and a table from the total to
//! a risk.
//!
//! ```text
//! risk = sigmoid(intercept + slope · total points)
//! ```
//!
//! Fitting lists round thresholds for every column, searches for the few conditions with the best
//! logistic fit, and turns their coefficients into points. The search is a heuristic, with no
//! certificate of optimality.

mod bins;
mod card;
mod fit;
mod logistic;
mod points;
mod search;
#[cfg(test)]
mod tests;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use self::bins::as_stored;
pub(crate) use self::fit::fit;
use crate::error::refuse;
use crate::matrix::tensor_file::Writer;
use crate::{Decisions, Matrix, Predictions, Result};

/// The most conditions in a score.
pub const MAX_TERMS: usize = 12;
/// The most points that a condition is worth.
pub const MAX_POINTS: u8 = 5;
/// No risk is nearer than this to 0 or 1.
const LEAST_RISK: f64 = 1e-6;
/// A larger intercept or slope could overflow an `f32` score.
const LARGEST_LOG_ODDS: f64 = 1e30;

/// A scorecard for the later of two classes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RiskScore {
    conditions: Vec<Condition>,
    intercept: f64,
    slope: f64,
    /// For each total from 0, the weight of the training rows of each class.
    observed: Vec<[f64; 2]>,
}

/// One line of a scorecard.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Condition {
    /// The feature that it tests.
    pub feature: usize,
    /// What the raw feature is compared with.
    pub threshold: f64,
    /// Whether the points are for `feature ≥ threshold`, or else for `feature < threshold`.
    pub at_least: bool,
    /// Whether the feature was only ever 0 or 1.
    pub indicator: bool,
    /// From 1 to [`MAX_POINTS`].
    pub points: u8,
}

impl RiskScore {
    /// The conditions, most points first.
    pub fn conditions(&self) -> &[Condition] {
        &self.conditions
    }

    /// The log-odds of a total of 0.
    pub fn intercept(&self) -> f64 {
        self.intercept
    }

    /// The log-odds that each point adds.
    pub fn slope(&self) -> f64 {
        self.slope
    }

    /// For each total from 0, the weight of the training rows of each class.
    pub fn observed(&self) -> &[[f64; 2]] {
        &self.observed
    }

    /// The probability of the later class. It never falls as the total rises, and is never 0 or 1.
    pub fn risk(&self, total: usize) -> f64 {
        logistic::sigmoid(self.log_odds(total)).clamp(LEAST_RISK, 1.0 - LEAST_RISK)
    }

    /// Each row's total points.
    ///
    /// # Panics
    /// If the rows lack a feature that a condition tests.
    pub fn totals(&self, features: &Matrix) -> Vec<usize> {
        let total = |values: &mut Vec<f64>, row: usize| {
            features.read_row(row, values);
            let met = |c: &&Condition| (values[c.feature] >= as_stored(c.threshold, features)) == c.at_least;
            self.conditions.iter().filter(met).map(|condition| usize::from(condition.points)).sum()
        };
        let rows = (0..features.rows()).into_par_iter().with_min_len(1024);
        rows.map_init(|| vec![0.0; features.columns()], total).collect()
    }

    /// Each row's class, with the log-odds as its one score.
    pub(crate) fn predict(&self, features: &Matrix) -> Predictions {
        let totals = self.totals(features);
        let scores: Vec<f32> = totals.iter().map(|&total| self.log_odds(total) as f32).collect();
        let risks = totals.iter().map(|&total| self.risk(total));
        Predictions {
            decisions: Decisions::Classes(scores.iter().map(|&score| u32::from(score > 0.0)).collect()),
            scores,
            outputs: 1,
            probabilities: Some(risks.flat_map(|risk| [(1.0 - risk) as f32, risk as f32]).collect()),
        }
    }

    /// Writes the log-odds as a layer on the conditions' 0/1 answers. Loading needs only the metadata.
    pub(crate) fn write(&self, file: &mut Writer) {
        let log_odds = |condition: &Condition| (self.slope * f64::from(condition.points)) as f32;
        let weight: Vec<f32> = self.conditions.iter().map(log_odds).collect();
        file.put("weight", &[1, weight.len()], &weight);
        file.put("bias", &[1], &[self.intercept as f32]);
    }

    /// Refuses loaded values that fitting on `features` features could not have given.
    pub(crate) fn check(&self, features: usize) -> Result<()> {
        let sound = |c: &Condition| {
            c.feature < features && c.threshold.is_finite() && (1..=MAX_POINTS).contains(&c.points)
        };
        let counts = |rows: &f64| rows.is_finite() && *rows >= 0.0;
        let fault = if !(1..=MAX_TERMS).contains(&self.conditions.len()) || !self.conditions.iter().all(sound)
        {
            "conditions"
        } else if !(self.intercept.abs() < LARGEST_LOG_ODDS && (0.0..LARGEST_LOG_ODDS).contains(&self.slope))
        {
            "intercept and slope"
        } else if self.observed.len() != self.most_points() + 1 || !self.observed.iter().flatten().all(counts)
        {
            "observed counts"
        } else {
            return Ok(());
        };
        refuse!(Model, "the risk score's {fault} are damaged; train the model again")
    }

    fn log_odds(&self, total: usize) -> f64 {
        self.intercept + self.slope * total as f64
    }

    /// The total of a row that meets every condition.
    pub(crate) fn most_points(&self) -> usize {
        self.conditions.iter().map(|condition| usize::from(condition.points)).sum()
    }
}
