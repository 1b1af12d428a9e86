//! Whether rows are of the kind that a model was trained on.

use super::pixels::describe_shape;
use super::quote::quote_some;
use super::request::Request;
use crate::error::refuse;
use crate::{Dataset, Result, Schema, Storage, Task};

/// Refuses rows that the model cannot score, and warns of rows that it may misread.
pub(super) fn check_features(data: &Dataset, request: &Request) -> Result<()> {
    let Some(inputs) = request.inputs() else { return Ok(()) };
    let describe = |schema: &Schema, features: usize| match schema {
        Schema::Image(shape) => format!("{features} features ({})", describe_shape(*shape)),
        _ => format!("{features} features"),
    };
    let columns = data.features.columns();
    let other_shape =
        matches!((&data.schema, &inputs.schema), (Schema::Image(a), Schema::Image(b)) if a != b);
    if columns != inputs.features || other_shape {
        refuse!(
            Data,
            "the rows have {}, but the model takes {}; pass data of the kind it was trained on",
            describe(&data.schema, columns),
            describe(&inputs.schema, inputs.features)
        );
    }
    match (&data.schema, &inputs.schema) {
        (Schema::Array, Schema::Image(_)) if data.features.storage() == Some(Storage::U8) => request.warn(
            "the model takes pixel / 255 in channel, row, column order, but these bytes are taken as \
             they are; if they are pixels, divide them by 255",
        ),
        (Schema::Image(_), Schema::Array) => request.note(
            "the model was trained on an array; pictures become pixel / 255 in channel, row, column order",
        ),
        (Schema::Array | Schema::Image(_), Schema::Table(_)) => {
            request.warn("the model was trained on named columns; these features are matched by position");
        }
        _ => {}
    }
    Ok(())
}

/// Refuses rows that have labels, but none that the model knows.
pub(super) fn check_labels(data: &Dataset, request: &Request) -> Result<()> {
    let Some(inputs) = request.inputs() else { return Ok(()) };
    let (labels, known) = (data.targets.names(), &inputs.names);
    let has_classes = matches!(data.targets.task(), Task::Classify | Task::Multilabel | Task::Prefer);
    // One process's share of the training rows need not have every class.
    let knows_all = request.options.share.is_none_or(|share| share.size == 1);
    if has_classes && knows_all && !labels.is_empty() && !labels.iter().any(|label| known.contains(label)) {
        refuse!(
            Data,
            "none of the labels was seen in training, so every row would count as wrong: they are {} here, and \
             {} in training; spell them alike",
            quote_some(labels),
            quote_some(known)
        );
    }
    Ok(())
}
