//! The public losses of each output against its own target.

use candle_core::{Result, Tensor, bail};

use super::apply::{as_rows, by_kernel};
use super::fused::runs_kernel;
use super::labels::{kept_signs, zero_padding};
use super::options::Extra;
use super::weighting::Weighting;
use super::{Comparison, Curve, Options, PerOutput, Reduction, RowLoss};
use crate::tensors::cast;

/// The shape of the rows, and the outputs in each. A vector has one output in each row.
fn rows_and_outputs(tensor: &Tensor) -> (&[usize], usize) {
    match tensor.dims() {
        [shape @ .., outputs] if !shape.is_empty() => (shape, *outputs),
        shape => (shape, 1),
    }
}

impl<C: Curve> PerOutput<C> {
    pub(super) fn apply(
        curve: C,
        comparison: Comparison,
        scores: &Tensor,
        targets: &Tensor,
        options: &Options,
    ) -> Result<Tensor> {
        let is_signed = comparison == Comparison::Sign;
        let extras = [Extra::ClassWeights, Extra::Smoothing, Extra::PositiveWeights];
        options.check(if is_signed { &extras } else { &extras[..1] })?;
        let (shape, outputs) = rows_and_outputs(scores);
        if rows_and_outputs(targets) != (shape, outputs) {
            bail!("scores {:?} and targets {:?} must have one shape", scores.dims(), targets.dims());
        }
        let mut weighting = Weighting::new(scores, shape, options)?;
        let targets = cast(targets, weighting.working)?.reshape(((), outputs))?;
        let kept = if is_signed { kept_signs(&targets, options)? } else { None };
        kept.iter().try_for_each(|kept| weighting.weigh(&kept.max(1)?))?;
        let targets = zero_padding(&targets, kept.as_ref())?;
        let loss = |width| Self::new(curve, comparison, width, Vec::new(), None);
        let smoothing = options.label_smoothing;
        let class_weights = options.weights_of_classes(outputs, scores)?;
        let positive_weights = options.weights_of_positives(outputs, scores)?;
        if smoothing == 0.0 && class_weights.is_none() && positive_weights.is_none() {
            return loss(outputs).reduced(scores, &targets, weighting, options);
        }

        // The outputs of a row differ in weight, so each is taken as a row of its own.
        let (scores, apart) =
            (as_rows(scores, 1)?, Options { reduction: Reduction::None, ..Options::default() });
        let terms = |targets: &Tensor| {
            let weighting = Weighting::new(&scores, &[scores.dim(0)?], &apart)?;
            let terms = loss(1)
                .reduced(&scores, &targets.reshape(((), 1))?, weighting, &apart)?
                .reshape(targets.shape())?;
            let Some(weights) = &positive_weights else { return Ok(terms) };
            targets.gt(0.0)?.where_cond(&terms.broadcast_mul(weights)?, &terms)
        };
        let mut all = terms(&targets)?;
        if smoothing > 0.0 {
            all = ((all * (1.0 - smoothing / 2.0))? + (terms(&targets.neg()?)? * (smoothing / 2.0))?)?;
        }
        weighting
            .reduce(&class_weights.map_or(Ok(all.clone()), |weights| all.broadcast_mul(&weights))?.sum(1)?)
    }

    /// The loss of `scores` against `targets` [rows, width].
    fn reduced(
        mut self,
        scores: &Tensor,
        targets: &Tensor,
        weighting: Weighting,
        options: &Options,
    ) -> Result<Tensor> {
        if runs_kernel(scores, options) && !targets.track_op() {
            self.table = targets.flatten_all()?.to_vec1()?;
            return by_kernel(self, scores, weighting);
        }
        weighting.reduce(&self.formula(&as_rows(scores, self.width)?, std::slice::from_ref(targets))?)
    }
}
