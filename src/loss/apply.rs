//! From a loss that training uses to a public tensor function.

use candle_core::{DType, Result, Tensor, bail};

use super::fused::{row_by_row, runs_kernel};
use super::labels::{ClassLabels, zero_padding};
use super::options::Extra;
use super::weighting::Weighting;
use super::{Labels, Options, RowLoss};

/// Half precision has too little range and too few digits for sums of exponentials.
pub(super) fn working_type(scores: &Tensor) -> DType {
    if scores.dtype() == DType::F64 { DType::F64 } else { DType::F32 }
}

/// The shape of the rows of `scores` [..., width], and that width.
pub(super) fn rows_and_width(scores: &Tensor) -> Result<(&[usize], usize)> {
    match scores.dims().split_last() {
        Some((&width, shape)) => Ok((shape, width)),
        None => bail!("this loss needs a last dimension of classes or features, but was given a scalar"),
    }
}

/// `scores` as a formula takes them: [rows, width], in the working type.
pub(super) fn as_rows(scores: &Tensor, width: usize) -> Result<Tensor> {
    scores.to_dtype(working_type(scores))?.reshape((scores.elem_count() / width, width))
}

/// Runs the kernel of a loss that holds its targets.
pub(super) fn by_kernel(
    loss: impl RowLoss + 'static,
    scores: &Tensor,
    weighting: Weighting,
) -> Result<Tensor> {
    row_by_row(&[scores], weighting, move |rows, [scores, ..], evaluation| {
        evaluation.fill(&loss, rows, scores);
        Ok(())
    })
}

/// The loss that `make` gives for a class in each row of `scores` [..., classes].
pub(super) fn of_classes<L: RowLoss + 'static>(
    make: impl FnOnce(Labels) -> L,
    scores: &Tensor,
    labels: &Tensor,
    options: &Options,
) -> Result<Tensor> {
    options.check(&[Extra::ClassWeights])?;
    let (shape, classes) = rows_and_width(scores)?;
    let mut weighting = Weighting::new(scores, shape, options)?;
    let labels = ClassLabels::read(labels, (shape, classes), options, &mut weighting)?;
    if let Some(class_weights) = options.weights_of_classes(classes, scores)? {
        weighting.weigh(&labels.weights(&class_weights)?)?;
    }
    if runs_kernel(scores, options) {
        return by_kernel(make(labels.to_labels(classes)?), scores, weighting);
    }
    let scores = zero_padding(&as_rows(scores, classes)?, labels.kept.as_ref())?;
    weighting.reduce(&make(Labels { labels: Vec::new(), classes }).formula(&scores, &[labels.classes])?)
}
