//! Pictures as rows of features.

use super::embed::Embedder;
use crate::{Dataset, ImageShape, Matrix, Schema, Targets};

/// A shape in words, width first as people give it.
pub(super) fn describe_shape(shape: ImageShape) -> String {
    let colours = if shape.channels == 1 { "grey" } else { "colour" };
    format!("{}×{} {colours} pictures", shape.width, shape.height)
}

/// Pictures from their bytes, which need no check.
pub(super) fn picture_rows(pixels: Matrix, shape: ImageShape, targets: Targets) -> Dataset {
    let features = pixels.with_unit(1.0 / 255.0);
    Dataset { schema: Schema::Image(shape), ..Dataset::unchecked(features, targets) }
}

/// Pictures from their embeddings, which have been checked.
pub(super) fn embedded_rows(embeddings: Matrix, embedder: &Embedder, targets: Targets) -> Dataset {
    Dataset { schema: Schema::Embedding(embedder.id().clone()), ..Dataset::unchecked(embeddings, targets) }
}
