//! What a model says about some rows.

/// A model's answers, with the scores and probabilities behind them.
#[derive(Clone, Debug, PartialEq)]
pub struct Predictions {
    /// The answer for each row.
    pub decisions: Decisions,
    /// Raw scores, [rows, outputs].
    pub scores: Vec<f32>,
    /// The number of scores for each row.
    pub outputs: usize,
    /// [rows, classes], from every model that has classes. Multi-label rows need not sum to one.
    pub probabilities: Option<Vec<f32>>,
}

/// One answer for each row. Classes are numbered as in [`Inputs::names`](crate::Inputs::names).
#[derive(Clone, Debug, PartialEq)]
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
}

/// The place of the largest value. A tie goes to the first.
pub(crate) fn argmax<T: PartialOrd + Copy>(values: &[T]) -> usize {
    let ahead = |best: (usize, T), next: (usize, T)| if next.1 > best.1 { next } else { best };
    values.iter().copied().enumerate().reduce(ahead).map_or(0, |best| best.0)
}
