//! Which columns are features, and which hold targets, weights, groups and identifiers.

use std::collections::HashSet;

use super::cell::{Kind, Notation, is_missing};
use super::contents::Store;
use super::part::Field;
use super::source::{Source, fold};
use crate::error::refuse;
use crate::io::lines::{quote, quote_some};
use crate::io::request::Request;
use crate::io::words::Words;
use crate::io::{Purpose, ReadOptions};
use crate::{Dataset, Event, Matrix, Observer, Result, Schema, TableSchema, Targets, Task};

/// What the label column is called when the user does not say.
pub(super) const LABEL_NAMES: [&str; 3] = ["label", "target", "class"];

/// The columns that are read but are not features.
pub(super) struct Roles {
    /// The task, if targets are read.
    task: Option<Task>,
    pub labels: Vec<String>,
    pub group: Option<String>,
    pub id: Option<String>,
    weight: Option<String>,
}

impl Roles {
    pub fn new(source: &Source, request: &Request, trained: Option<&TableSchema>) -> Result<Self> {
        let Request { purpose, options, observer, .. } = *request;
        let (task, file) = (request.labelled_task(), source.path.display());
        let is_training = matches!(purpose, Purpose::Train);
        if is_training && options.group.is_some() && options.task != Task::Rank {
            refuse!(
                Options,
                "--group is for ranking; add --task rank, or leave the column out with --ignore"
            );
        }
        let mut labels = match (task, trained) {
            (None, _) => Vec::new(),
            _ if !options.label.is_empty() => options.label.clone(),
            (_, Some(trained)) if !trained.labels.is_empty() => trained.labels.clone(),
            _ => vec![default_label(source, options)?],
        };
        if labels.len() > 1 && !matches!(task, Some(Task::Multilabel | Task::Regress)) {
            refuse!(Options, "several --label columns need --task multilabel or --task regress");
        }
        if let Some(inputs) = request.inputs().filter(|_| task == Some(Task::Regress)) {
            if labels.len() != inputs.names.len() {
                refuse!(
                    Data,
                    "{file}: the model has {} outputs; name a --label column for each",
                    inputs.names.len()
                );
            }
        } else if is_training {
            labels = labels
                .iter()
                .map(|name| Ok(source.names[source.find(name)?].clone()))
                .collect::<Result<_>>()?;
        }
        let group = options.group.clone().or(trained.and_then(|trained| trained.group.clone()));
        let id = trained.and_then(|trained| trained.id.clone()).filter(|name| source.has(name));
        let mut weight = options.weight.clone().filter(|_| !matches!(purpose, Purpose::Predict(_)));
        if let Some(name) = weight.take_if(|name| !is_training && !source.has(name)) {
            observer(Event::Note(&format!(
                "{file}: there is no column {}, so rows count equally",
                quote(name)
            )));
        }
        let group = group.filter(|_| task == Some(Task::Rank));
        Ok(Self { task, labels, group, id: options.id.clone().or(id), weight })
    }

    /// The labels, then any group, weight and identifier.
    pub fn fields(&self) -> Vec<Field> {
        let label = |name: &String| match self.task {
            Some(Task::Multilabel) if self.labels.len() == 1 => {
                Field { required: false, ..Field::required(name, Kind::Text) }
            }
            Some(Task::Classify | Task::Prefer) => Field::required(name, Kind::Text),
            _ => Field::required(name, Kind::Number),
        };
        let others = [(&self.group, Kind::Text), (&self.weight, Kind::Number), (&self.id, Kind::Text)];
        let others =
            others.into_iter().filter_map(|(name, kind)| Some(Field::required(name.as_ref()?, kind)));
        self.labels.iter().map(label).chain(others).collect()
    }

    /// The columns that are left to be features when no model names them.
    pub fn other_columns(
        &self,
        source: &Source,
        options: &ReadOptions,
        observer: Observer,
    ) -> Result<Vec<usize>> {
        let mut taken = HashSet::new();
        for field in self.fields() {
            if !taken.insert(source.find(&field.name)?) {
                refuse!(
                    Options,
                    "column {} is named twice among --label, --weight, --group and --id",
                    quote(&field.name)
                );
            }
        }
        for name in options.ignore.iter().chain(&options.label).chain(&options.group) {
            taken.insert(source.find(name)?);
        }
        let mut columns: Vec<usize> =
            (0..source.names.len()).filter(|column| !taken.contains(column)).collect();
        let asked: HashSet<String> = options.categorical.iter().map(|name| fold(name)).collect();
        columns.retain(|&column| {
            let name = fold(&source.names[column]);
            let what = match name.as_str() {
                _ if asked.contains(&name) => return true,
                _ if source.is_index(column) => "an index of the rows",
                "id" => "an identifier",
                name if self.labels.is_empty() && options.label.is_empty() && LABEL_NAMES.contains(&name) => {
                    "a label"
                }
                _ => return true,
            };
            let name = quote(&source.names[column]);
            observer(Event::Note(&format!("column {name} is taken for {what}, so it is not a feature")));
            false
        });
        Ok(columns)
    }

    /// Spells classes such as `1,5` with a point, so that they sort and match as the numbers they are.
    pub fn read_decimal_commas(&self, stores: &mut [Store]) {
        let (Some(Task::Classify), [Store::Words(labels), ..]) = (self.task, stores) else { return };
        let respell = |name: &String| {
            let number = Notation::Comma.number(name)?;
            Some(if name.contains(',') { number.to_string() } else { name.clone() })
        };
        if let Some(names) = labels.names.iter().map(respell).collect() {
            *labels = Words::coded(names, std::mem::take(&mut labels.codes));
        }
    }

    /// Joins the features with the cells of [`Self::fields`]. `known` are the model's classes or outputs.
    pub fn dataset(
        &self,
        features: Matrix,
        mut stores: Vec<Store>,
        known: &[String],
        observer: Observer,
    ) -> Result<Dataset> {
        let [id, weight, group] =
            [&self.id, &self.weight, &self.group].map(|name| name.as_ref().and_then(|_| stores.pop()));
        let groups = match group {
            Some(Store::Words(words)) => Some(words.groups()),
            _ => None,
        };
        let targets = self.targets(features.rows(), &stores, groups, known, observer)?;
        // Every cell was checked as it was read.
        let mut data = Dataset { features, targets, weights: None, schema: Schema::Array, row_names: None };
        if let Some(Store::Numbers(weights)) = weight {
            data = data.with_weights(weights.iter().map(|&weight| weight as f32).collect())?;
        }
        match id {
            Some(Store::Words(words)) => data.with_row_names(words.spread(&words.names)),
            _ => Ok(data),
        }
    }

    fn targets(
        &self,
        rows: usize,
        labels: &[Store],
        groups: Option<Vec<u32>>,
        known: &[String],
        observer: Observer,
    ) -> Result<Targets> {
        let Some(task) = self.task else { return Ok(Targets::Unlabelled) };
        if let [Store::Words(words)] = labels {
            refuse_missing_labels(words, &self.labels[0])?;
            return words.targets(task, known, observer);
        }
        let columns = labels
            .iter()
            .filter_map(|store| if let Store::Numbers(cells) = store { Some(cells) } else { None });
        let columns: Vec<&Vec<f64>> = columns.collect();
        let values: Vec<f64> =
            (0..rows).flat_map(|row| columns.iter().map(move |cells| cells[row])).collect();
        let names = self.labels.clone();
        Ok(match task {
            Task::Rank => {
                Targets::Relevance { relevance: values, groups: groups.unwrap_or_else(|| vec![0; rows]) }
            }
            Task::Multilabel => {
                if let Some(at) = values.iter().position(|value| ![0.0, 1.0, -1.0].contains(value)) {
                    let (row, name) = (at / names.len() + 1, quote(&names[at % names.len()]));
                    refuse!(
                        Data,
                        "data row {row}: column {name}: the label is {}, but must be 0 or 1",
                        values[at]
                    );
                }
                let set = |row: &[f64]| {
                    row.iter().zip(0..).filter(|(value, _)| **value == 1.0).map(|(_, at)| at).collect()
                };
                let sets = values.chunks_exact(names.len()).map(set).collect();
                let spelling = |name: &String| {
                    known.iter().find(|other| fold(other) == fold(name)).unwrap_or(name).clone()
                };
                let names =
                    names.iter().map(|name| if known.contains(name) { name.clone() } else { spelling(name) });
                Targets::LabelSets { names: names.collect(), sets }.sorted()
            }
            _ => Targets::Values { names: if known.is_empty() { names } else { known.to_vec() }, values },
        })
    }
}

fn default_label(source: &Source, options: &ReadOptions) -> Result<String> {
    let others = [&options.weight, &options.group, &options.id].into_iter().flatten();
    let taken: Vec<String> =
        others.chain(&options.ignore).chain(&options.categorical).map(|name| fold(name)).collect();
    let is_free = |name: &&str| source.has(name) && !taken.iter().any(|taken| taken == name);
    let file = source.path.display();
    match LABEL_NAMES.into_iter().filter(is_free).collect::<Vec<_>>()[..] {
        [name] => Ok(name.to_owned()),
        [] => refuse!(
            Data,
            "{file}: no column is called label, target or class, so name one with --label; {}",
            source.describe()
        ),
        ref names => {
            refuse!(Data, "{file}: each of {} could be the label; name one with --label", quote_some(names))
        }
    }
}

/// Among labels that are numbers, `NA` is a gap rather than a class.
fn refuse_missing_labels(words: &Words, column: &str) -> Result<()> {
    let gap = words.names.iter().position(|name| !name.is_empty() && is_missing(name));
    let mut filled = words.names.iter().filter(|name| !is_missing(name)).peekable();
    let are_numbers = filled.peek().is_some() && filled.all(|name| name.parse::<f64>().is_ok());
    if let Some(code) = gap.filter(|_| are_numbers) {
        let (row, column, label) = (words.first_row(code), quote(column), quote(&words.names[code]));
        refuse!(Data, "data row {row}: column {column}: the label is {label}; fill it in or drop the row");
    }
    Ok(())
}
