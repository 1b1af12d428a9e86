//! A saved model as the start of a fit. Features and classes are matched by name, so the data may have
//! gained or lost some; those that the model has not seen start at zero.

use std::collections::HashMap;

use crate::basis::{Basis, Tails};
use crate::error::refuse;
use crate::message::{option, setting};
use crate::model::{Linear, LinearSettings, Predictor};
use crate::problem::Saved;
use crate::{BasisKind, Inputs, Model, Result, Schema, Task};

pub(super) struct Start<'a> {
    linear: &'a Linear,
    /// The model's output behind each of ours, and its column behind each of ours.
    outputs: Vec<Option<usize>>,
    columns: Vec<Option<usize>>,
}

impl<'a> Start<'a> {
    /// Refuses a model whose weights mean nothing for these inputs and settings.
    pub(super) fn new(model: &'a Model, inputs: &Inputs, settings: &LinearSettings) -> Result<Self> {
        let (init, old) = (|| option("init"), &model.inputs);
        let Predictor::Linear(linear) = &model.predictor else {
            refuse!(Options, [init(), " needs a linear model, and this one has no weights to start from"])
        };
        if old.task != inputs.task {
            refuse!(
                Options,
                [
                    "the model of ",
                    init(),
                    " was trained with ",
                    setting("task", old.task),
                    "; use the same task"
                ]
            );
        }
        if linear.settings.basis != settings.basis {
            let basis = setting("basis", linear.settings.basis);
            refuse!(Options, ["the model of ", init(), " was trained with ", basis, "; use the same basis"]);
        }

        let (count, codings) = (settings.outputs(inputs), [&linear.settings.coding, &settings.coding]);
        let is_by_name = |(coding, inputs): (&Option<crate::model::Coding>, &Inputs)| {
            coding.as_ref().is_none_or(|coding| coding.is_plain(inputs.names.len()))
        };
        let outputs = if codings[0] == codings[1]
            && (old.names == inputs.names
                || (count == 1 && inputs.task != Task::Classify && linear.head.outputs() == 1))
        {
            (0..count).map(Some).collect()
        } else if codings.into_iter().zip([old, inputs]).all(is_by_name) {
            matched(old.names.iter(), inputs.names.iter())
        } else {
            refuse!(
                Options,
                [
                    "the outputs of the model of ",
                    init(),
                    " stand for other splits of the classes; use the same classes, ",
                    option("loss"),
                    ", ",
                    option("multiclass"),
                    " and ",
                    option("seed")
                ]
            )
        };

        let names = |inputs: &Inputs| {
            (0..inputs.features).map(|feature| inputs.schema.feature_name(feature)).collect::<Vec<_>>()
        };
        let columns = match (&old.schema, &inputs.schema) {
            (before, now) if before == now && old.features == inputs.features => {
                (0..linear.head.columns()).map(Some).collect()
            }
            (Schema::Table(_), Schema::Table(_)) | (Schema::Sparse { .. }, Schema::Sparse { .. })
                if settings.basis == BasisKind::None =>
            {
                matched(names(old).iter(), names(inputs).iter())
            }
            (Schema::Table(_), Schema::Table(_)) if names(old) != names(inputs) => Vec::new(),
            (Schema::Image(_), _) if settings.basis == BasisKind::Patches => Vec::new(),
            _ if old.features == inputs.features => (0..linear.head.columns()).map(Some).collect(),
            _ => Vec::new(),
        };
        if columns.is_empty() && settings.basis != BasisKind::None {
            refuse!(
                Options,
                [
                    "the basis of the model of ",
                    init(),
                    " needs the very features that it was learnt on, in the same order, and these rows have others; leave ",
                    init(),
                    " out"
                ]
            );
        }
        if columns.iter().all(Option::is_none) {
            let (theirs, ours) = (old.features, inputs.features);
            refuse!(
                Options,
                [
                    "the {theirs} features of the model of ",
                    init(),
                    " are not the {ours} of these rows; give a model of the same kind of data"
                ]
            );
        }
        if outputs.iter().all(Option::is_none) {
            refuse!(
                Options,
                ["the model of ", init(), " has none of these labels; give a model of the same kind of data"]
            );
        }
        Ok(Self { linear, outputs, columns })
    }

    /// The weights mean something only on the model's own basis.
    pub(super) fn basis(&self) -> Option<&Basis> {
        self.linear.basis.as_ref()
    }

    /// ... and a basis only after the model's own treatment of heavy tails.
    pub(super) fn tails(&self) -> Option<&Tails> {
        self.basis().map(|_| &self.linear.settings.tails)
    }

    /// The weights, for targets from which `target_offset` has been taken.
    pub(super) fn weights(&self, target_offset: Option<&[f64]>) -> Saved {
        let head = &self.linear.head;
        let weight = |output: Option<usize>, column: Option<usize>| {
            Some(head.weight()[output? * head.columns() + column?])
        };
        let row = |&output| self.columns.iter().map(move |&column| weight(output, column).unwrap_or(0.0));
        let offset_of =
            |offsets: Option<&[f64]>, output: usize| offsets.map_or(0.0, |offsets| offsets[output]);
        let bias = |(ours, theirs): (usize, &Option<usize>)| {
            let moved = |theirs| {
                offset_of(self.linear.target_offset.as_deref(), theirs) - offset_of(target_offset, ours)
            };
            theirs.map_or(0.0, |theirs| (f64::from(head.bias[theirs]) + moved(theirs)) as f32)
        };
        Saved {
            weights: self.outputs.iter().flat_map(row).collect(),
            bias: self.outputs.iter().enumerate().map(bias).collect(),
            offset: head.offset.as_ref().map(|offset| {
                self.columns.iter().map(|column| column.map_or(0.0, |column| offset[column])).collect()
            }),
        }
    }
}

/// The place among the `old` names of each of the `new` ones.
fn matched<'a>(
    old: impl Iterator<Item = &'a String>,
    new: impl Iterator<Item = &'a String>,
) -> Vec<Option<usize>> {
    let places: HashMap<_, _> = old.zip(0..).collect();
    new.map(|name| places.get(name).copied()).collect()
}
