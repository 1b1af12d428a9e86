//! What a model says about some rows.

use crate::error::refuse;
use crate::{Inputs, Result, Task};

/// A model's answers, with the scores and probabilities behind them.
#[derive(Clone, Debug, PartialEq)]
pub struct Predictions {
    /// The answer for each row.
    pub decisions: Decisions,
    /// Raw scores, [rows, outputs]. They leave out a regression's `target_offset`, if it has one.
    pub scores: Vec<f32>,
    /// The number of scores for each row.
    pub outputs: usize,
    /// [rows, classes], from every model that has classes. Multi-label rows need not sum to one.
    pub probabilities: Option<Vec<f32>>,
}

/// One answer for each row. Classes are numbered as in [`Inputs::names`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Decisions {
    /// A class: the answer of a classifier, or the most preferred class.
    Classes(Vec<u32>),
    /// The labels with a positive score.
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
