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
            let difference = |anchor: f32, other: f32| anchor - other + EPSILON as f32;
            for (row, value) in values.iter_mut().enumerate() {
                let own = row * features..(row + 1) * features;
                let (a, p, n) = (&anchors[own.clone()], &positives[own.clone()], &negatives[own.clone()]);
                let near = math::sum_pairs(a, p, |a, p| difference(a, p).powi(2)).sqrt();
                let far = math::sum_pairs(a, n, |a, n| difference(a, n).powi(2)).sqrt();
                let point = hinge.at(far - near, 0.0, Block::SHARP);
                let pull = point.slope / near.max(f32::MIN_POSITIVE);
                let push = -point.slope / far.max(f32::MIN_POSITIVE);
                *value = point.value;
                let others = of_positives[own.clone()].iter_mut().zip(&mut of_negatives[own.clone()]);
                let slopes = of_anchors[own].iter_mut().zip(others);
                for ((of_a, (of_p, of_n)), (&a, (&p, &n))) in slopes.zip(a.iter().zip(p.iter().zip(n))) {
                    let (pulled, pushed) = (pull * difference(a, p), push * difference(a, n));
                    (*of_a, *of_p, *of_n) = (-(pulled + pushed), pulled, pushed);
                }
            }
        },
    );
}
