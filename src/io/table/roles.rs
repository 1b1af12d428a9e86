//! Which columns are features, and which hold targets, weights, groups, times and identifiers.

use std::collections::HashSet;

use super::cell::Kind;
use super::field::Field;
use super::file::TableFile;
use crate::error::refuse;
use crate::io::options::{Purpose, ReadOptions};
use crate::io::quote::{quote, quote_some};
use crate::io::request::Request;
use crate::io::spelling::fold;
use crate::message::{message, option, setting};
use crate::{Result, TableSchema, Task};

/// What the label column is called when the user does not say.
pub(super) const LABEL_NAMES: [&str; 3] = ["label", "target", "class"];

/// The columns that are read but are not features.
pub(super) struct Roles {
    /// The task, if targets are read.
    task: Option<Task>,
    pub labels: Vec<String>,
    pub group: Option<String>,
    pub id: Option<String>,
    pub weight: Option<String>,
    pub time: Option<Field>,
}

impl Roles {
    /// Takes each role from the options, or else from the model's table.
    pub fn new(file: &TableFile, request: &Request, trained: Option<&TableSchema>) -> Result<Self> {
        let (options, task) = (request.options, request.labelled_task());
        let trained_group = trained.and_then(|trained| trained.group.clone());
        let trained_id = trained.and_then(|trained| trained.id.clone()).filter(|name| file.has(name));
        let needs_groups = request.is_training() || task == Some(Task::Rank);
        let time = options.time.as_ref().filter(|_| request.is_training());
        Ok(Self {
            time: time.map(|name| time_field(file, name)).transpose()?,
            labels: label_columns(file, request, trained)?,
            group: options.group.clone().or(trained_group).filter(|_| needs_groups),
            id: options.id.clone().or(trained_id),
            weight: weight_column(file, request),
            task,
        })
    }

    /// The labels, then any group, weight, identifier and time.
    pub fn fields(&self) -> Vec<Field> {
        self.exclusive_fields().into_iter().chain(self.time.clone()).collect()
    }

    /// The fields that may not share a column. The time may: rows can be ranked within each day.
    fn exclusive_fields(&self) -> Vec<Field> {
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
    pub fn other_columns(&self, file: &TableFile, request: &Request) -> Result<Vec<usize>> {
        let options = request.options;
        let mut taken = HashSet::new();
        for field in self.exclusive_fields() {
            if !taken.insert(file.find(&field.name)?) {
                let [label, weight, group, id] = ["label", "weight", "group", "id"].map(option);
                let roles = message![label, ", ", weight, ", ", group, " and ", id];
                refuse!(Options, ["column ", quote(&field.name), " is named twice among ", roles]);
            }
        }
        let is_numeric = |name: &String| options.numeric.iter().any(|other| fold(other) == fold(name));
        let time = options.time.iter().filter(|name| !is_numeric(name));
        for name in options.ignore.iter().chain(&options.label).chain(&options.group).chain(time) {
            taken.insert(file.find(name)?);
        }
        let mut columns: Vec<usize> =
            (0..file.names.len()).filter(|column| !taken.contains(column)).collect();
        let asked: HashSet<String> = options
            .categorical
            .iter()
            .chain(&options.numeric)
            .chain(&options.text)
            .map(|name| fold(name))
            .collect();
        columns.retain(|&column| {
            let name = fold(&file.names[column]);
            let what = match name.as_str() {
                _ if asked.contains(&name) => return true,
                _ if file.is_index(column) => "an index of the rows",
                "id" => "an identifier",
                name if self.labels.is_empty() && options.label.is_empty() && LABEL_NAMES.contains(&name) => {
                    "a label"
                }
                _ => return true,
            };
            let name = quote(&file.names[column]);
            request.note(format!("column {name} is taken for {what}, so it is not a feature"));
            false
        });
        Ok(columns)
    }
}

fn label_columns(file: &TableFile, request: &Request, trained: Option<&TableSchema>) -> Result<Vec<String>> {
    let Some(task) = request.labelled_task() else { return Ok(Vec::new()) };
    let labels = match trained {
        _ if !request.options.label.is_empty() => request.options.label.clone(),
        Some(trained) if !trained.labels.is_empty() => trained.labels.clone(),
        _ => vec![default_label(file, request.options)?],
    };
    if labels.len() > 1 && !matches!(task, Task::Multilabel | Task::Regress) {
        refuse!(
            Options,
            [
                "several ",
                option("label"),
                " columns need ",
                setting("task", Task::Multilabel),
                " or ",
                setting("task", Task::Regress)
            ]
        );
    }
    if request.is_training() {
        // The model stores them as the file spells them.
        return labels.iter().map(|name| Ok(file.names[file.find(name)?].clone())).collect();
    }
    let outputs = request.known_names().len();
    if task == Task::Regress && labels.len() != outputs {
        let path = file.source.path.display();
        refuse!(
            Data,
            ["{path}: the model has {outputs} outputs; name a ", option("label"), " column for each"]
        );
    }
    Ok(labels)
}

/// Times are numbers or dates. Any other column is read as dates, so that its first cell is refused.
fn time_field(file: &TableFile, name: &str) -> Result<Field> {
    let column = file.find(name)?;
    let kind = if file.guess(column)? == Kind::Number { Kind::Number } else { Kind::Time };
    Ok(Field::required(&file.names[column], kind))
}

/// Predictions need no weights, and test rows may lack them.
fn weight_column(file: &TableFile, request: &Request) -> Option<String> {
    let name = request.options.weight.as_ref()?;
    match request.purpose {
        Purpose::Predict(_) => None,
        Purpose::Evaluate(_) if !file.has(name) => {
            let path = file.source.path.display();
            request.note(format!("{path}: there is no column {}, so rows count equally", quote(name)));
            None
        }
        _ => Some(name.clone()),
    }
}

/// The one column that has a label's name and no other role.
fn default_label(file: &TableFile, options: &ReadOptions) -> Result<String> {
    let others = [&options.weight, &options.group, &options.time, &options.id].into_iter().flatten();
    let taken: Vec<String> = others
        .chain(&options.ignore)
        .chain(&options.categorical)
        .chain(&options.numeric)
        .chain(&options.text)
        .map(|name| fold(name))
        .collect();
    let is_free = |name: &&str| file.has(name) && !taken.iter().any(|taken| taken == name);
    let path = file.source.path.display();
    match LABEL_NAMES.into_iter().filter(is_free).collect::<Vec<_>>()[..] {
        [name] => Ok(name.to_owned()),
        [] => refuse!(
            Data,
            [
                "{path}: no column is called label, target or class, so name one with ",
                option("label"),
                "; ",
                file.describe()
            ]
        ),
        ref names => {
            refuse!(
                Data,
                [
                    "{path}: each of ",
                    quote_some(names),
                    " could be the label; name one with ",
                    option("label")
                ]
            )
        }
    }
}
