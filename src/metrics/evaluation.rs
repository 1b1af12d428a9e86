//! Metrics of rows that come a block at a time.

use super::share::{Rows, Weights};
use super::{Metrics, Ranking, classification, multilabel, outliers, preference, regression};
use crate::error::refuse;
use crate::{Dataset, Decisions, Event, Inputs, Observer, Predictions, Preference, Result, Targets, Task};

/// Give every block to [`add`](Self::add), and then, if it needs a second pass, to
/// [`add_again`](Self::add_again). Rows that are ranked against each other must come as one block.
pub(crate) struct Evaluation<'a> {
    inputs: &'a Inputs,
    /// The model's classes, then any that it never saw.
    names: Vec<String>,
    rows: Rows,
    has_weight: bool,
    // Only the task's own is used.
    classes: classification::Tally,
    label_sets: multilabel::Tally,
    values: regression::Tally,
    preferences: preference::Tally,
    outliers: outliers::Tally,
    ranking: Option<Ranking>,
}

impl<'a> Evaluation<'a> {
    pub fn new(inputs: &'a Inputs) -> Self {
        Self {
            inputs,
            names: inputs.names.clone(),
            rows: Rows::default(),
            has_weight: false,
            classes: Default::default(),
            label_sets: Default::default(),
            values: Default::default(),
            preferences: Default::default(),
            outliers: Default::default(),
            ranking: None,
        }
    }

    /// The targets of `data`, with classes numbered as in all other blocks.
    fn targets(&mut self, predictions: &Predictions, data: &Dataset) -> Result<Targets> {
        predictions.check(self.inputs, data.rows())?;
        let targets = widened(data.targets.clone(), self.inputs.task).renumbered(&self.names);
        if matches!(self.inputs.task, Task::Classify | Task::Multilabel | Task::Prefer) {
            self.names.extend_from_slice(targets.names().get(self.names.len()..).unwrap_or_default());
        }
        Ok(targets)
    }

    pub fn add(&mut self, predictions: &Predictions, data: &Dataset) -> Result<()> {
        let (inputs, weights) = (self.inputs, Weights::of(data));
        self.rows = Rows { count: self.rows.count + data.rows(), weighted: weights.are_given() };
        self.has_weight |= (0..data.rows()).any(|row| weights.at(row) > 0.0);
        match (inputs.task, &self.targets(predictions, data)?, &predictions.decisions) {
            (Task::Classify, Targets::Classes { labels, .. }, Decisions::Classes(decided)) => {
                self.classes.add(labels, decided, predictions, inputs.names.len(), weights);
            }
            (Task::Multilabel, Targets::LabelSets { sets, .. }, Decisions::LabelSets(decided)) => {
                self.label_sets.add(sets, decided, predictions, weights);
            }
            (Task::Regress, Targets::Values { names, values }, Decisions::Values(predicted)) => {
                self.values.add(names, values, &inputs.names, predicted, weights)?;
            }
            (Task::Prefer, Targets::Preferences { rows, .. }, Decisions::Classes(decided)) => {
                self.preferences.add(rows, decided, predictions, weights);
            }
            (Task::Rank, Targets::Relevance { relevance, groups }, Decisions::Values(scores)) => {
                self.ranking = Some(Ranking::within_groups(relevance, groups, scores, weights));
            }
            (Task::Rank, Targets::Pairs(pairs), Decisions::Values(scores)) => {
                self.ranking = Some(Ranking::of_pairs(pairs, scores, weights));
            }
            (Task::Outliers, _, Decisions::Outliers(flags)) => self.outliers.add(flags, weights),
            (task, targets, _) => refuse!(
                Data,
                "evaluating this model needs {}, but the rows have {}; give rows labelled like the training rows",
                describe(task),
                describe(targets.task())
            ),
        }
        Ok(())
    }

    /// AUC and average precision do, since they compare each row with the others.
    pub fn needs_second_pass(&self) -> bool {
        matches!(self.inputs.task, Task::Classify | Task::Multilabel)
    }

    pub fn add_again(&mut self, predictions: &Predictions, data: &Dataset) -> Result<()> {
        let (known, weights) = (self.inputs.names.len(), Weights::of(data));
        match self.targets(predictions, data)? {
            Targets::Classes { labels, .. } => self.classes.add_again(&labels, predictions, known, weights),
            Targets::LabelSets { sets, .. } => self.label_sets.add_again(&sets, predictions, weights),
            _ => {}
        }
        Ok(())
    }

    pub fn finish(self, observer: Observer) -> Result<Metrics> {
        if !self.has_weight {
            refuse!(Data, "there are no rows to evaluate, or every row has weight 0");
        }
        let (names, known, rows) = (&self.names, self.inputs.names.len(), self.rows);
        warn_of_unseen(&names[known..], observer);
        Ok(match self.inputs.task {
            Task::Classify => Metrics::Classify(self.classes.finish(names, known, rows)),
            Task::Multilabel => Metrics::Multilabel(self.label_sets.finish(names, rows)),
            Task::Regress => Metrics::Regress(self.values.finish(names, rows)),
            Task::Prefer => Metrics::Prefer(self.preferences.finish(rows)),
            Task::Rank => Metrics::Rank(self.ranking.expect("rows with weight were added")),
            Task::Outliers => Metrics::Outliers(self.outliers.finish(rows)),
        })
    }
}

/// Plain classes are also sets of one label, and preferences for one class.
fn widened(targets: Targets, task: Task) -> Targets {
    match (targets, task) {
        (Targets::Classes { names, labels }, Task::Multilabel) => {
            Targets::LabelSets { names, sets: labels.into_iter().map(|label| vec![label]).collect() }
        }
        (Targets::Classes { names, labels }, Task::Prefer) => {
            Targets::Preferences { names, rows: labels.into_iter().map(Preference::Label).collect() }
        }
        (targets, _) => targets,
    }
}

fn describe(task: Task) -> &'static str {
    match task {
        Task::Classify => "one class each",
        Task::Multilabel => "sets of labels",
        Task::Regress => "numbers to regress on",
        Task::Prefer => "preferences between classes",
        Task::Rank => "relevance or listed pairs",
        Task::Outliers => "no labels",
    }
}

fn warn_of_unseen(names: &[String], observer: Observer) {
    const SHOWN: usize = 5;
    if names.is_empty() {
        return;
    }
    let mut list = names.iter().take(SHOWN).map(|name| format!("{name:?}")).collect::<Vec<_>>().join(", ");
    if names.len() > SHOWN {
        list += &format!(" and {} more", names.len() - SHOWN);
    }
    observer(Event::Warning(&format!("labels never seen in training count as wrong: {list}").into()));
}
