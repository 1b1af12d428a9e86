//! The triplet loss, `max(0, margin + ‖a − p‖ − ‖a − n‖)`: an anchor `a` should be nearer to a positive `p`
//! than to a negative `n`, by the margin (Schroff, Kalenichenko and Philbin, 2015).

use candle_core::{Result, Tensor, bail};

use super::apply::{as_rows, rows_and_width};
use super::fused::{Evaluation, row_by_row, runs_kernel};
use super::weighting::Weighting;
use super::{Block, Curve, Hinge, Options};
use crate::simd::{math, vectorize};

/// Added to every difference, as in PyTorch, so that the distance between equal embeddings has a slope.
const EPSILON: f64 = 1e-6;

/// `max(0, margin + ‖a − p‖ − ‖a − n‖)`, for `anchors`, `positives` and `negatives` [..., features].
///
/// It is PyTorch's `triplet_margin_loss` with Euclidean distances.
pub fn triplet(
    anchors: &Tensor,
    positives: &Tensor,
    negatives: &Tensor,
    options: &Options,
) -> Result<Tensor> {
    options.check(&[])?;
    let weighting = Weighting::new(anchors, rows_and_width(anchors)?.0, options)?;
    let shapes = [anchors.dims(), positives.dims(), negatives.dims()];
    if shapes != [anchors.dims(); 3] {
        bail!("anchors, positives and negatives must have one shape, not {shapes:?}");
    }
    of_triplets([anchors, positives, negatives], weighting, options)
}

pub(super) fn of_triplets(inputs: [&Tensor; 3], weighting: Weighting, options: &Options) -> Result<Tensor> {
    let (hinge, [anchors, positives, negatives]) = (Hinge(options.margin), inputs);
    if runs_kernel(anchors, options) {
        return row_by_row(&inputs, weighting, move |_, inputs, evaluation| {
            kernel(hinge, inputs, evaluation);
            Ok(())
        });
    }
    let features = rows_and_width(anchors)?.1;
    let anchors = as_rows(anchors, features)?;
    let distances = |others| ((&anchors - as_rows(others, features)?)? + EPSILON)?.sqr()?.sum(1)?.sqrt();
    weighting.reduce(&hinge.formula(&(distances(negatives)? - distances(positives)?)?)?)
}

fn kernel(hinge: Hinge, [anchors, positives, negatives]: [&[f32]; 3], evaluation: &mut Evaluation) {
    let Evaluation { values, slopes: [of_anchors, of_positives, of_negatives], .. } = evaluation;
    let features = anchors.len() / values.len();
    vectorize(
        #[inline(always)]
        || {
            // Until the distances are known, the slopes hold the differences.
            for (differences, others) in [(&mut *of_positives, positives), (&mut *of_negatives, negatives)] {
                let pairs = anchors.iter().zip(others);
                differences
                    .iter_mut()
                    .zip(pairs)
                    .for_each(|(to, (anchor, other))| *to = anchor - other + EPSILON as f32);
            }
            let others = of_positives.chunks_exact_mut(features).zip(of_negatives.chunks_exact_mut(features));
            for ((value, anchor), (positive, negative)) in
                values.iter_mut().zip(of_anchors.chunks_exact_mut(features)).zip(others)
            {
                let (near, far) = (math::length(positive), math::length(negative));
                let point = hinge.at(far - near, 0.0, Block::SHARP);
                let (pull, push) =
                    (point.slope / near.max(f32::MIN_POSITIVE), -point.slope / far.max(f32::MIN_POSITIVE));
                *value = point.value;
                for (anchor, (positive, negative)) in anchor.iter_mut().zip(positive.iter_mut().zip(negative))
                {
                    (*positive, *negative) = (pull * *positive, push * *negative);
                    *anchor = -(*positive + *negative);
                }
            }
        },
    );
}
