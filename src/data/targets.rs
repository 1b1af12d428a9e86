//! What a model should learn to say about each row.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::task::Task;
use crate::Result;
use crate::error::refuse;

/// The right answers for the rows of a data set. Classes are numbered by their place in `names`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Targets {
    /// None: rows to predict, or to find outliers among.
    #[default]
    Unlabelled,
    /// One class for each row.
    Classes {
        /// The classes.
        names: Vec<String>,
        /// Each row's class.
        labels: Vec<u32>,
    },
    /// A set of labels for each row.
    LabelSets {
        /// The labels.
        names: Vec<String>,
        /// Each row's labels.
        sets: Vec<Vec<u32>>,
    },
    /// Numbers to regress on.
    Values {
        /// One name for each output.
        names: Vec<String>,
        /// [rows, outputs].
        values: Vec<f64>,
    },
    /// Preferences between classes.
    Preferences {
        /// The classes.
        names: Vec<String>,
        /// What each row prefers.
        rows: Vec<Preference>,
    },
    /// Within a group, a row should outscore every less relevant one.
    Relevance {
        /// Each row's relevance.
        relevance: Vec<f64>,
        /// Each row's group.
        groups: Vec<u32>,
    },
    /// Row numbers `(winner, loser)`.
    Pairs(Vec<(u32, u32)>),
}

/// What one row says about the order of the classes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Preference {
    /// This class beats every other.
    Label(u32),
    /// Classes `(winner, loser)`.
    Pairs(Vec<(u32, u32)>),
}

impl Preference {
    /// The pairs `(winner, loser)` among `classes` classes.
    pub fn pairs(&self, classes: usize) -> Vec<(u32, u32)> {
        match self {
            Self::Label(label) => (0..classes as u32).filter(|c| c != label).map(|c| (*label, c)).collect(),
            Self::Pairs(pairs) => pairs.clone(),
        }
    }
}

impl Targets {
    /// One number to regress on for each row.
    pub fn values(values: impl IntoIterator<Item = impl Into<f64>>) -> Self {
        Self::Values {
            names: vec!["target".to_owned()],
            values: values.into_iter().map(Into::into).collect(),
        }
    }

    /// The task that such targets pose.
    pub fn task(&self) -> Task {
        match self {
            Self::Unlabelled => Task::Outliers,
            Self::Classes { .. } => Task::Classify,
            Self::LabelSets { .. } => Task::Multilabel,
            Self::Values { .. } => Task::Regress,
            Self::Preferences { .. } => Task::Prefer,
            Self::Relevance { .. } | Self::Pairs(_) => Task::Rank,
        }
    }

    /// The names of the classes, labels or regression outputs.
    pub fn names(&self) -> &[String] {
        match self {
            Self::Classes { names, .. }
            | Self::LabelSets { names, .. }
            | Self::Values { names, .. }
            | Self::Preferences { names, .. } => names,
            Self::Unlabelled | Self::Relevance { .. } | Self::Pairs(_) => &[],
        }
    }

    /// Visits every mention of a class number.
    pub(crate) fn for_each_class(&mut self, mut visit: impl FnMut(&mut u32)) {
        match self {
            Self::Classes { labels, .. } => labels.iter_mut().for_each(visit),
            Self::LabelSets { sets, .. } => sets.iter_mut().flatten().for_each(visit),
            Self::Preferences { rows, .. } => rows.iter_mut().for_each(|row| match row {
                Preference::Label(label) => visit(label),
                Preference::Pairs(pairs) => pairs.iter_mut().flat_map(|(a, b)| [a, b]).for_each(&mut visit),
            }),
            _ => {}
        }
    }

    /// The targets of the given rows. Listed pairs survive if both their rows do.
    pub(crate) fn select(&self, rows: &[usize]) -> Self {
        let names = self.names().to_vec();
        match self {
            Self::Unlabelled => Self::Unlabelled,
            Self::Classes { labels, .. } => Self::Classes { names, labels: pick(labels, rows) },
            Self::LabelSets { sets, .. } => Self::LabelSets { names, sets: pick(sets, rows) },
            Self::Preferences { rows: all, .. } => Self::Preferences { names, rows: pick(all, rows) },
            Self::Values { values, .. } => {
                let values = rows.iter().flat_map(|row| &values[row * names.len()..][..names.len()]);
                Self::Values { values: values.copied().collect(), names }
            }
            Self::Relevance { relevance, groups } => {
                Self::Relevance { relevance: pick(relevance, rows), groups: pick(groups, rows) }
            }
            Self::Pairs(pairs) => {
                let places: HashMap<u32, u32> = rows.iter().map(|&row| row as u32).zip(0..).collect();
                Self::Pairs(
                    pairs.iter().filter_map(|(a, b)| Some((*places.get(a)?, *places.get(b)?))).collect(),
                )
            }
        }
    }

    /// These targets, which are of `rows` rows, and then others of the same kind and names. No pair or ranking
    /// group spans the two.
    pub(crate) fn followed_by(mut self, rows: usize, next: Self) -> Self {
        match (&mut self, next) {
            (Self::Classes { labels, .. }, Self::Classes { labels: more, .. }) => labels.extend(more),
            (Self::LabelSets { sets, .. }, Self::LabelSets { sets: more, .. }) => sets.extend(more),
            (Self::Values { values, .. }, Self::Values { values: more, .. }) => values.extend(more),
            (Self::Preferences { rows, .. }, Self::Preferences { rows: more, .. }) => rows.extend(more),
            (Self::Relevance { relevance, groups }, Self::Relevance { relevance: more, groups: others }) => {
                relevance.extend(more);
                // Numbering each group by the place of its first row keeps those of the two parts apart.
                for (part, start) in [(std::mem::take(groups), 0), (others, rows as u32)] {
                    let mut firsts = HashMap::new();
                    groups.extend(
                        part.into_iter().zip(start..).map(|(group, row)| *firsts.entry(group).or_insert(row)),
                    );
                }
            }
            (Self::Pairs(pairs), Self::Pairs(more)) => {
                pairs.extend(more.into_iter().map(|(a, b)| (a + rows as u32, b + rows as u32)));
            }
            (Self::Unlabelled, Self::Unlabelled) => {}
            _ => unreachable!("the targets are of one kind"),
        }
        self
    }

    /// Refuses targets that do not fit `rows` rows.
    pub(crate) fn check(&self, rows: usize) -> Result<()> {
        let (count, numbers): (usize, &[f64]) = match self {
            Self::Unlabelled => (rows, &[]),
            Self::Classes { labels, .. } => (labels.len(), &[]),
            Self::LabelSets { sets, .. } => (sets.len(), &[]),
            Self::Preferences { rows, .. } => (rows.len(), &[]),
            Self::Values { names, values } if values.len() == rows * names.len() && !names.is_empty() => {
                (rows, values)
            }
            Self::Values { names, values } => {
                refuse!(Data, "{} target values do not fill {rows} rows of {}", values.len(), names.len())
            }
            Self::Relevance { relevance, groups } if groups.len() == rows => (relevance.len(), relevance),
            Self::Relevance { groups, .. } => {
                refuse!(Data, "there are {rows} rows but {} groups", groups.len())
            }
            Self::Pairs(pairs) => {
                if let Some((a, b)) = pairs.iter().find(|(a, b)| a == b || *a.max(b) as usize >= rows) {
                    refuse!(
                        Data,
                        "the pair {a},{b} must name two different rows from 0 to {}",
                        rows.max(1) - 1
                    );
                }
                (rows, &[])
            }
        };
        if count != rows {
            refuse!(Data, "there are {rows} rows of features but {count} labels");
        }
        if let Some(at) = numbers.iter().position(|number| !(*number as f32).is_finite()) {
            let row = at / self.names().len().max(1);
            refuse!(
                Data,
                "the target of row {row} (counting from 0) is {}; fix or drop that row",
                numbers[at]
            );
        }
        let (classes, mut largest) = (self.names().len(), None);
        self.clone().for_each_class(|class| largest = largest.max(Some(*class)));
        if let Some(class) = largest.filter(|&class| class as usize >= classes) {
            refuse!(Data, "class number {class} has no name: there are {classes} names");
        }
        Ok(())
    }
}

/// The values of the given rows.
pub(crate) fn pick<T: Clone>(values: &[T], rows: &[usize]) -> Vec<T> {
    rows.iter().map(|&row| values[row].clone()).collect()
}
