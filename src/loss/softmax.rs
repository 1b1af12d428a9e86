//! Cross-entropy of the softmax, `log Σ_c exp(s_c) − s_y`.

use std::ops::Range;

use candle_core::{Device, Result, Tensor};

use super::apply::{Labels, apply};
use super::curve::positive;
use super::{Block, Options, RowLoss, Terms, Wants};
use crate::simd::{math, vectorize};

/// `log Σ_c exp(s_c) − s_y`, for `scores` [rows, classes] and `labels` `[rows]` of any integer type.
///
/// It is finite for any finite scores, and a score of −∞ rules a class out. It has no margin.
pub fn cross_entropy(scores: &Tensor, labels: &Tensor, options: &Options) -> Result<Tensor> {
    apply(Softmax(Labels::from_tensor(scores, labels)?), scores, None, options)
}

pub(crate) struct Softmax(pub(crate) Labels);

// Both forms subtract the row's top score, which changes nothing but keeps `exp` from overflowing.
impl RowLoss for Softmax {
    fn width(&self) -> usize {
        self.0.classes
    }

    fn compares_outputs(&self) -> bool {
        true
    }

    fn formula(&self, scores: &Tensor, targets: &[Tensor]) -> Result<Tensor> {
        let lowered = scores.broadcast_sub(&scores.detach().max_keepdim(1)?)?;
        (lowered.exp()?.sum_keepdim(1)?.log()? - lowered.gather(&targets[0], 1)?)?.squeeze(1)
    }

    fn targets(&self, rows: Range<usize>, device: &Device) -> Result<Vec<Tensor>> {
        self.0.tensors(rows, device)
    }

    fn kernel(&self, block: &Block, terms: &mut Terms) {
        let labels = &self.0.labels[block.rows.clone()];
        vectorize(
            #[inline(always)]
            || match self.0.classes {
                // Loops this short cost more than their work unless their length is known.
                2 => kernel(2, labels, block, terms),
                3 => kernel(3, labels, block, terms),
                classes => kernel(classes, labels, block, terms),
            },
        );
    }
}

#[inline(always)]
fn kernel(classes: usize, labels: &[u32], block: &Block, terms: &mut Terms) {
    // A smooth loss has no use for two of the buffers, so they serve as scratch.
    let Terms { value, slopes, curvature, minorant: own, distance: rivals, .. } = terms;
    let rows = block.scores.chunks_exact(classes).zip(slopes.chunks_exact_mut(classes));
    for (((scores, lowered), &label), value) in rows.zip(labels).zip(&mut *value) {
        let top = math::max(scores);
        math::map(scores, lowered, |score| score - top);
        *value = top - scores[label as usize];
    }
    slopes.iter_mut().for_each(|lowered| *lowered = math::exp(*lowered));

    // The rivals are summed apart from the label, so that a tiny loss keeps its digits.
    for ((row, &label), own) in slopes.chunks_exact_mut(classes).zip(labels).zip(&mut *own) {
        *own = std::mem::take(&mut row[label as usize]);
    }
    let rows = slopes.chunks_exact(classes).zip(curvature.chunks_exact_mut(classes));
    for (((row, shares), &label), (own, rivals)) in rows.zip(labels).zip(own.iter().zip(&mut *rivals)) {
        *rivals = math::sum(row);
        let inverse = 1.0 / (*own + *rivals);
        math::map(row, shares, |exponential| exponential * inverse);
        shares[label as usize] = -*rivals * inverse;
    }
    for (value, (own, rivals)) in value.iter_mut().zip(own.iter().zip(&*rivals)) {
        *value += math::ln_1p(positive(rivals + (own - 1.0)));
    }
    std::mem::swap(slopes, curvature);
    if block.wants == Wants::Curvature {
        math::map(slopes, curvature, |slope| slope.abs() * (1.0 - slope.abs()));
    } else if block.wants == Wants::Springs {
        math::map(slopes, curvature, |slope| if slope < 0.0 { 1.0 + slope } else { slope });
    }
}
