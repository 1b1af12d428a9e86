//! What a model should learn to say about each row.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::error::refuse;

/// The kind of question that a model answers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "kebab-case")]
pub enum Task {
    /// One class for each row.
    #[default]
    Classify,
    /// Any number of labels for each row.
    Multilabel,
    /// One or more numbers for each row.
    Regress,
    /// An order of the classes for each row, learnt from pairs "a beats b".
    Prefer,
    /// An order of the rows.
    Rank,
    /// Whether a row is unlike the training rows.
    Outliers,
}

/// The right answers for the rows of a data set. Classes are numbered by their place in `names`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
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

/// Sorts class names, numerically if all are numbers, and drops repeats.
pub(crate) fn sort_names(names: &mut Vec<String>) {
    names.sort_unstable();
    names.dedup();
    let number = |name: &String| name.parse::<f64>().ok().filter(|number| number.is_finite());
    if names.iter().all(|name| number(name).is_some()) {
        names.sort_by(|a, b| number(a).partial_cmp(&number(b)).unwrap_or(std::cmp::Ordering::Equal));
    }
}

impl Targets {
    /// Classes from one label for each row. They sort numerically if all are numbers, else by name.
    ///
    /// ```
    /// let targets = candle_linear::Targets::classes([10, 2, 10]);
    /// assert_eq!(targets.names(), ["2", "10"]);
    /// ```
    pub fn classes<L: std::fmt::Display>(labels: impl IntoIterator<Item = L>) -> Self {
        use std::fmt::Write;
        let (mut names, mut numbers, mut name) = (Vec::new(), HashMap::new(), String::new());
        let number = |label: L| {
            name.clear();
            write!(name, "{label}").expect("writing to a string succeeds");
            numbers.get(&name).copied().unwrap_or_else(|| {
                numbers.insert(name.clone(), names.len() as u32);
                names.push(name.clone());
                names.len() as u32 - 1
            })
        };
        let labels = labels.into_iter().map(number).collect();
        Self::Classes { names, labels }.sorted()
    }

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

    /// The same targets with their classes in sorted order.
    #[must_use]
    pub fn sorted(self) -> Self {
        let mut names = self.names().to_vec();
        sort_names(&mut names);
        self.renumbered(&names)
    }

    /// The same targets with classes numbered as in `known`. Other classes follow those.
    #[must_use]
    pub fn renumbered(mut self, known: &[String]) -> Self {
        let mut all = known.to_vec();
        let numbers: HashMap<&String, u32> = known.iter().zip(0..).collect();
        let place = |name: &String| {
            numbers.get(name).copied().unwrap_or_else(|| {
                all.push(name.clone());
                all.len() as u32 - 1
            })
        };
        let places: Vec<u32> = self.names().iter().map(place).collect();
        self.for_each_class(|class| *class = places[*class as usize]);
        if let Self::Classes { names, .. } | Self::LabelSets { names, .. } | Self::Preferences { names, .. } =
            &mut self
        {
            *names = all;
        }
        self
    }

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
    ///
    /// # Panics
    /// If a row does not exist.
    #[must_use]
    pub fn select(&self, rows: &[usize]) -> Self {
        fn pick<T: Clone>(values: &[T], rows: &[usize]) -> Vec<T> {
            rows.iter().map(|&row| values[row].clone()).collect()
        }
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

    /// Joins the targets of consecutive runs of rows. Classes are matched by name and sorted; groups
    /// of different parts stay apart. Listed pairs cannot be joined.
    pub fn stack(parts: Vec<Self>) -> Result<Self> {
        let mut names: Vec<String> = parts.iter().flat_map(Self::names).cloned().collect();
        sort_names(&mut names);
        let mut parts = parts.into_iter().map(|part| part.renumbered(&names));
        let mut all = parts.next().unwrap_or_default();
        for part in parts {
            match (&mut all, part) {
                (Self::Unlabelled, Self::Unlabelled) => {}
                (Self::Classes { labels, .. }, Self::Classes { labels: more, .. }) => labels.extend(more),
                (Self::LabelSets { sets, .. }, Self::LabelSets { sets: more, .. }) => sets.extend(more),
                (Self::Preferences { rows, .. }, Self::Preferences { rows: more, .. }) => rows.extend(more),
                (Self::Values { names, values }, Self::Values { names: same, values: more })
                    if *names == same =>
                {
                    values.extend(more);
                }
                (
                    Self::Relevance { relevance, groups },
                    Self::Relevance { relevance: more, groups: others },
                ) => {
                    let taken = groups.iter().max().map_or(0, |last| last + 1);
                    relevance.extend(more);
                    groups.extend(others.iter().map(|group| group + taken));
                }
                _ => refuse!(Data, "the parts do not all have the same kind of labels"),
            }
        }
        Ok(all)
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
