//! A row's true and predicted answers, in one form for every task.

use super::html::{name, number};
use crate::{Decisions, Inputs, Predictions, Preference, Targets, Task};

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Answer {
    /// A class, a set of labels, `inlier` or `outlier`.
    Word(String),
    /// A regression output, a ranking score or a relevance.
    Number(f64),
}

impl Answer {
    /// Of several regression outputs, it is the first.
    pub(super) fn predicted(predictions: &Predictions, inputs: &Inputs, row: usize) -> Self {
        match &predictions.decisions {
            Decisions::Classes(classes) => Self::Word(inputs.names[classes[row] as usize].clone()),
            Decisions::LabelSets(sets) => Self::labels(&sets[row], &inputs.names),
            Decisions::Values(values) => Self::Number(values[row * predictions.outputs]),
            Decisions::Outliers(flags) => {
                Self::Word(if flags[row] { "outlier" } else { "inlier" }.to_owned())
            }
        }
    }

    /// The truth that [`predicted`](Self::predicted) aims at, if the row has a single one.
    pub(super) fn actual(targets: &Targets, inputs: &Inputs, row: usize) -> Option<Self> {
        let class = |label: u32| Some(Self::Word(targets.names()[label as usize].clone()));
        match targets {
            _ if inputs.task == Task::Outliers => None,
            Targets::Classes { labels, .. } => class(labels[row]),
            Targets::LabelSets { names, sets } => Some(Self::labels(&sets[row], names)),
            Targets::Values { .. } => target(targets, inputs, row, 0).map(Self::Number),
            Targets::Relevance { relevance, .. } => Some(Self::Number(relevance[row])),
            Targets::Preferences { rows, .. } => match rows[row] {
                Preference::Label(label) => class(label),
                Preference::Pairs(_) => None,
            },
            Targets::Pairs(_) | Targets::Unlabelled => None,
        }
    }

    fn labels(set: &[u32], names: &[String]) -> Self {
        let mut labels: Vec<&str> = set.iter().map(|&label| names[label as usize].as_str()).collect();
        labels.sort_unstable();
        labels.dedup();
        Self::Word(if labels.is_empty() { "(no labels)".to_owned() } else { labels.join("; ") })
    }

    pub(super) fn number(&self) -> Option<f64> {
        if let Self::Number(value) = self { Some(*value) } else { None }
    }

    pub(super) fn markup(&self) -> String {
        match self {
            Self::Word(word) => name(word),
            Self::Number(value) => number(*value),
        }
    }
}

/// The true value of a regression output: the target of that name, or else the one in that place.
pub(super) fn target(targets: &Targets, inputs: &Inputs, row: usize, output: usize) -> Option<f64> {
    let Targets::Values { names, values } = targets else { return None };
    let place = names.iter().position(|name| Some(name) == inputs.names.get(output)).unwrap_or(output);
    values[row * names.len()..][..names.len()].get(place).copied()
}
