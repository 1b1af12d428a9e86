//! Cross-entropy of the softmax, `log Σ_c exp(s_c) − s_y`.

use std::ops::Range;

use candle_core::{Device, Result, Tensor};

use super::curve::positive;
use super::exact::{ExactLoss, Smoothing};
use super::margins::{OfMargins, Outer};
use super::{Block, Labels, RowLoss, Terms, Wants, simplex};
use crate::simd::{math, real, vectorize};

pub(crate) struct Softmax(pub(crate) Labels);

// Both forms subtract the row's top score, which changes nothing but keeps `exp` from overflowing.
impl RowLoss for Softmax {
    fn width(&self) -> usize {
        self.0.classes
    }

    fn compares_outputs(&self) -> bool {
        true
    }

    fn proximal(&self) -> Option<&dyn super::proximal::Proximal> {
        Some(self)
    }

    fn exact(&self) -> Box<dyn ExactLoss + '_> {
        Box::new(OfMargins { margins: &self.0, outer: self })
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
    } else if block.wants == Wants::HessianFactors {
        math::map(slopes, curvature, |slope| if slope < 0.0 { 1.0 + slope } else { slope });
    }
}

/// `log(1 + Σ exp(−z_c))` over the label's leads. Its conjugate is the negative entropy `Σ p ln p`.
impl Outer for Softmax {
    fn is_kinked(&self) -> bool {
        false
    }

    fn derive(&self, margins: &mut [f64], _: Smoothing, duals: &mut [f64], curvature: &mut [f64]) {
        let classes = self.0.classes;
        vectorize(
            #[inline(always)]
            || {
                let mut tops = Vec::with_capacity(margins.len() / classes);
                for (leads, lowered) in margins.chunks_exact(classes).zip(curvature.chunks_exact_mut(classes))
                {
                    let top = math::reduce(leads, 0.0, |lead| -lead, |a, b| if b > a { b } else { a });
                    lowered.iter_mut().zip(leads).for_each(|(to, &z)| *to = simplex::shortfall(z, 0.0) - top);
                    tops.push(top);
                }
                for ((dual, odds), &lead) in duals.iter_mut().zip(&mut *curvature).zip(&*margins) {
                    *odds = real::exp(*odds);
                    *dual = if lead == f64::INFINITY { 0.0 } else { -*odds };
                }
                // The sum of the odds, less one. The label is kept apart, so that a tiny loss keeps its digits.
                let mut excesses = Vec::with_capacity(tops.len());
                let rows = duals.chunks_exact_mut(classes).zip(curvature.chunks_exact_mut(classes));
                for ((duals, odds), &top) in rows.zip(&tops) {
                    let total = real::sum(odds);
                    excesses.push(if top == 0.0 { -real::sum(duals) } else { total - 1.0 });
                    let inverse = total.recip();
                    duals.iter_mut().for_each(|dual| *dual *= inverse);
                    odds.iter_mut().for_each(|odds| *odds *= inverse);
                }
                tops.iter_mut().zip(excesses).for_each(|(top, excess)| *top += real::ln_1p(excess));
                margins.fill(0.0);
                margins.iter_mut().step_by(classes).zip(tops).for_each(|(first, value)| *first = value);
            },
        );
    }

    fn hessian_times(&self, curvature: &[f64], change: &mut [f64]) {
        simplex::hessian_times(curvature, change, self.0.classes);
    }

    fn conjugate(&self, duals: &mut [f64]) {
        vectorize(
            #[inline(always)]
            || {
                let mut labels: Vec<f64> =
                    duals.chunks_exact(self.0.classes).map(simplex::rivals_total).collect();
                for total in &mut labels {
                    let entropy = (1.0 - *total) * real::ln_1p(-*total);
                    *total = if *total < 1.0 { entropy } else { f64::INFINITY };
                }
                duals.iter_mut().for_each(|dual| *dual = real::x_ln_x(-*dual));
                duals.iter_mut().step_by(self.0.classes).zip(labels).for_each(|(first, own)| *first += own);
            },
        );
    }

    fn restrict(&self, duals: &mut [f64]) {
        simplex::restrict(duals, self.0.classes);
    }
}
