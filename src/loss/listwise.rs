//! The listwise softmax loss of ranking: `−Σ_i (r_i / Σ r) log softmax(s)_i` over the items of a list, with
//! relevances `r` (Bruch et al., 2019). With one relevant item it is that item's cross-entropy.

use candle_core::{Result, Tensor, bail};

use super::Options;
use super::apply::{as_rows, rows_and_width};
use super::cross_entropy::{soft_formula, soft_kernel};
use super::fused::{Evaluation, row_by_row, runs_kernel};
use super::labels::{kept_targets, zero_padding};
use super::weighting::{Weighting, filled};
use crate::simd::{math, vectorize};
use crate::tensors::Elements;
use crate::tensors::cast;

/// The score of padding: so low that it has no probability.
const ABSENT: f32 = -1e30;

/// `−Σ_i (r_i / Σ r) log softmax(s)_i`, for `scores` and `relevance` [..., items]. Each row is a list.
///
/// A relevance is 0 or more. Shorter lists are padded with the `ignore_index`. A list with no relevant item
/// costs nothing, and counts in the mean.
pub fn listwise_softmax(scores: &Tensor, relevance: &Tensor, options: &Options) -> Result<Tensor> {
    options.check(&[])?;
    let (shape, items) = rows_and_width(scores)?;
    let weighting = Weighting::new(scores, shape, options)?;
    if relevance.dims() != scores.dims() {
        bail!("scores {:?} and relevance {:?} must have one shape", scores.dims(), relevance.dims());
    }
    let relevance = cast(relevance, weighting.working)?.reshape(((), items))?;
    let kept = kept_targets(&relevance, 0.0..=f32::MAX, "a relevance must be 0 or more", options)?;
    if !runs_kernel(scores, options) || relevance.track_op() {
        return weighting.reduce(&formula(&as_rows(scores, items)?, &relevance, kept.as_ref())?);
    }
    let padding = options.ignore_index.map_or(f32::NAN, |index| index as f32);
    row_by_row(&[scores], weighting, move |rows, [scores, ..], evaluation| {
        let all = Elements::of(&relevance)?;
        kernel(scores, &all.get()?[rows.start * items..rows.end * items], padding, evaluation);
        Ok(())
    })
}

fn formula(scores: &Tensor, relevance: &Tensor, kept: Option<&Tensor>) -> Result<Tensor> {
    let absent = filled(scores, ABSENT.into())?;
    let scores = kept.map_or(Ok(scores.clone()), |kept| kept.where_cond(scores, &absent))?;
    let relevance = zero_padding(relevance, kept)?;
    let total = relevance.sum_keepdim(1)?;
    let total = total.eq(0.0)?.where_cond(&total.ones_like()?, &total)?;
    soft_formula(&scores, &relevance.broadcast_div(&total)?)
}

fn kernel(scores: &[f32], relevance: &[f32], padding: f32, evaluation: &mut Evaluation) {
    let Evaluation { values, slopes: [slopes, ..], scratch: [present, shares], .. } = evaluation;
    present.resize(scores.len(), 0.0);
    shares.resize(scores.len(), 0.0);
    vectorize(
        #[inline(always)]
        || {
            let places = present.iter_mut().zip(shares.iter_mut());
            for ((present, share), (&score, &relevance)) in places.zip(scores.iter().zip(relevance)) {
                (*present, *share) = if relevance == padding { (ABSENT, 0.0) } else { (score, relevance) };
            }
            for list in shares.chunks_exact_mut(scores.len() / values.len()) {
                let inverse = math::larger(math::sum(list), f32::MIN_POSITIVE).recip();
                list.iter_mut().for_each(|share| *share *= inverse);
            }
        },
    );
    soft_kernel(present, shares, values, slopes);
}
