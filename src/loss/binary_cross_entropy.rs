//! Binary cross-entropy of a score: `−a log σ(s) − b log σ(−s)`, where `a = t` and `b = 1 − t` for the target `t`.
//!
//! Both logarithms are the logistic loss. A weight of the positive class multiplies `a`.

use candle_core::{Result, Tensor, bail};

use super::curve::positive;
use super::fused::{Evaluation, row_by_row, runs_kernel};
use super::labels::{kept_targets, zero_padding};
use super::options::Extra;
use super::weighting::Weighting;
use super::{Curve, Logistic, Options};
use crate::simd::vectorize;
use crate::tensors::Elements;
use crate::tensors::cast;

/// `−t log σ(s) − (1 − t) log σ(−s)`, for `scores` before the sigmoid and `targets` from 0 to 1 of one shape.
///
/// It is PyTorch's `binary_cross_entropy_with_logits`, and is finite and accurate for any score. As there, each
/// score is a row: the mean is over all of them, and `weights` has their shape. The last of two or more
/// dimensions counts outputs, for `class_weights` and `positive_weights`. Smoothing moves targets toward ½.
pub fn binary_cross_entropy(scores: &Tensor, targets: &Tensor, options: &Options) -> Result<Tensor> {
    options.check(&[Extra::Smoothing, Extra::ClassWeights, Extra::PositiveWeights])?;
    let mut weighting = Weighting::new(scores, scores.dims(), options)?;
    if targets.dims() != scores.dims() {
        bail!("scores {:?} and targets {:?} must have one shape", scores.dims(), targets.dims());
    }
    let targets = cast(targets, weighting.working)?.contiguous()?;
    let kept = kept_targets(&targets, 0.0..=1.0, "a target must be from 0 to 1", options)?;
    kept.iter().try_for_each(|kept| weighting.weigh(kept))?;
    let outputs = if scores.rank() < 2 { 1 } else { scores.dims()[scores.rank() - 1] };
    let spread =
        |weights: Tensor| weights.broadcast_left(scores.elem_count() / outputs)?.reshape(scores.shape());
    if let Some(weights) = options.weights_of_classes(outputs, scores)? {
        weighting.scale(&spread(weights)?)?;
    }
    let smoothing = options.label_smoothing;
    let targets = if smoothing > 0.0 { targets.affine(1.0 - smoothing, smoothing / 2.0)? } else { targets };
    let weighted = options.weights_of_positives(outputs, scores)?.map(|weights| spread(weights)? * &targets);
    let positives = weighted.transpose()?.unwrap_or_else(|| targets.clone());

    if runs_kernel(scores, options) && !targets.track_op() {
        return row_by_row(&[scores], weighting, move |rows, [scores, ..], evaluation| {
            let (targets, positives) = (Elements::of(&targets)?, Elements::of(&positives)?);
            kernel(scores, &targets.get()?[rows.clone()], &positives.get()?[rows], evaluation);
            Ok(())
        });
    }
    let scores = zero_padding(&scores.to_dtype(weighting.working)?, kept.as_ref())?;
    let each =
        (Logistic.formula(&scores)? * positives)? + (Logistic.formula(&scores.neg()?)? * (1.0 - targets)?)?;
    weighting.reduce(&each?.flatten_all()?)
}

fn kernel(scores: &[f32], targets: &[f32], positives: &[f32], evaluation: &mut Evaluation) {
    let places = evaluation.values.iter_mut().zip(&mut evaluation.slopes[0]);
    vectorize(
        #[inline(always)]
        || {
            for ((value, slope), (&score, (&target, &a))) in
                places.zip(scores.iter().zip(targets.iter().zip(positives)))
            {
                // The loss of the class that the score favours. The other class costs |s| more.
                let (b, favoured) = (1.0 - target, Logistic.at(score.abs(), 0.0, 0.0));
                *value = (a + b) * favoured.value + a * positive(-score) + b * positive(score);
                let shared = (a + b) * favoured.slope;
                *slope = if score < 0.0 { -shared - a } else { shared + b };
            }
        },
    );
}
