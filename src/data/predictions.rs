//! What a model says about some rows.

use serde::{Deserialize, Serialize};

use super::pick;
use crate::error::refuse;
use crate::{Inputs, Result, Task};

/// A model's answers, with the scores and probabilities behind them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Predictions {
    /// The answer for each row.
    pub decisions: Decisions,
    /// Raw scores, [rows, outputs]. A regression's leave out any `target_offset`, and are logarithms if its
    /// target's logarithm was fitted.
    pub scores: Vec<f32>,
    /// The number of scores for each row.
    pub outputs: usize,
    /// [rows, classes], from every model that has classes. Multi-label rows need not sum to one.
    pub probabilities: Option<Vec<f32>>,
}

/// One answer for each row. Classes are numbered as in [`Inputs::names`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Decisions {
    /// A class: the answer of a classifier, or the most preferred class.
    Classes(Vec<u32>),
    /// The labels that reach their thresholds, or else those with a positive score.
    LabelSets(Vec<Vec<u32>>),
    /// Regression outputs or ranking scores, [rows, outputs].
    Values(Vec<f64>),
    /// Whether the row is an outlier.
    Outliers(Vec<bool>),
}

impl Predictions {
    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.scores.len() / self.outputs
    }

    /// Those of the given rows.
    pub(crate) fn select(&self, rows: &[usize]) -> Self {
        fn of_rows<T: Copy>(all: &[T], count: usize, rows: &[usize]) -> Vec<T> {
            let width = all.len() / count.max(1);
            rows.iter().flat_map(|row| &all[row * width..][..width]).copied().collect()
        }
        let count = self.rows();
        Self {
            decisions: match &self.decisions {
                Decisions::Classes(classes) => Decisions::Classes(pick(classes, rows)),
                Decisions::LabelSets(sets) => Decisions::LabelSets(pick(sets, rows)),
                Decisions::Values(values) => Decisions::Values(of_rows(values, count, rows)),
                Decisions::Outliers(flags) => Decisions::Outliers(pick(flags, rows)),
            },
            scores: of_rows(&self.scores, count, rows),
            outputs: self.outputs,
            probabilities: self.probabilities.as_ref().map(|all| of_rows(all, count, rows)),
        }
    }

    /// These rows, and then those of a model of the same shape.
    pub(crate) fn followed_by(mut self, next: Self) -> Self {
        match (&mut self.decisions, next.decisions) {
            (Decisions::Classes(all), Decisions::Classes(more)) => all.extend(more),
            (Decisions::LabelSets(all), Decisions::LabelSets(more)) => all.extend(more),
            (Decisions::Values(all), Decisions::Values(more)) => all.extend(more),
            (Decisions::Outliers(all), Decisions::Outliers(more)) => all.extend(more),
            _ => unreachable!("the models have one task"),
        }
        self.scores.extend(next.scores);
        self.probabilities.iter_mut().zip(next.probabilities).for_each(|(all, more)| all.extend(more));
        self
    }

    /// Refuses any shape but the one that a model with these `inputs` gives for `rows` rows.
    pub(crate) fn check(&self, inputs: &Inputs, rows: usize) -> Result<()> {
        let classes = inputs.names.len();
        let named = |numbers: &[u32]| numbers.iter().all(|&class| (class as usize) < classes);
        let decisions_fit = match (inputs.task, &self.decisions) {
            (Task::Classify | Task::Prefer, Decisions::Classes(all)) => all.len() == rows && named(all),
            (Task::Multilabel, Decisions::LabelSets(sets)) => {
                sets.len() == rows && sets.iter().all(|s| named(s))
            }
            (Task::Regress, Decisions::Values(values)) => values.len() == rows * classes,
            (Task::Rank, Decisions::Values(values)) => values.len() == rows,
            (Task::Outliers, Decisions::Outliers(flags)) => flags.len() == rows,
            _ => false,
        };
        let scores_fit = self.outputs > 0
            && (self.outputs == classes || !matches!(inputs.task, Task::Multilabel | Task::Prefer))
            && Some(self.scores.len()) == rows.checked_mul(self.outputs);
        let probabilities_fit = self.probabilities.as_ref().is_none_or(|all| all.len() == rows * classes);
        if !(decisions_fit && scores_fit && probabilities_fit) {
            refuse!(
                Data,
                "the predictions are not this model's for these {rows} rows; predict on the same rows"
            );
        }
        Ok(())
    }
}

/// The place of the largest value. A tie goes to the first.
pub(crate) fn argmax<T: PartialOrd + Copy>(values: &[T]) -> usize {
    let ahead = |best: (usize, T), next: (usize, T)| if next.1 > best.1 { next } else { best };
    values.iter().copied().enumerate().reduce(ahead).map_or(0, |best| best.0)
}
