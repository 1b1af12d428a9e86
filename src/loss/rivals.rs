//! The sum rule: a curve of the label's lead over each other class, `Σ_{c≠y} curve(s_y − s_c)`.

use std::ops::Range;

use candle_core::{Device, Result, Tensor};

use super::apply::of_classes;
use super::exact::{ExactLoss, Rows};
use super::labels::{Labels, is_label};
use super::margins::{ABSENT, Margin, Margins, OfMargins};
use super::row_loss::Smoothed;
use super::{Block, Curve, Options, RowLoss, Terms, Wants};
use crate::simd::{math, vectorize};

/// The label's lead over itself: so large that it costs nothing.
const UNBEATABLE: f32 = 1e30;

pub(crate) struct Rivals<C> {
    pub(crate) curve: C,
    pub(crate) labels: Labels,
}

impl<C: Curve> Rivals<C> {
    pub(super) fn apply(curve: C, scores: &Tensor, labels: &Tensor, options: &Options) -> Result<Tensor> {
        of_classes(|labels| Self { curve, labels }, scores, labels, options)
    }
}

fn leads(scores: &Tensor, labels: &Tensor) -> Result<Tensor> {
    let leads = scores.gather(labels, 1)?.broadcast_sub(scores)?;
    is_label(scores, labels)?.where_cond(&(leads.zeros_like()? + f64::from(UNBEATABLE))?, &leads)
}

/// The label's lead over each class.
impl Margins for Labels {
    fn margins_before(&self, row: usize) -> usize {
        row * self.classes
    }

    fn list(&self, rows: &Rows) -> Vec<Margin> {
        let mut margins = Vec::with_capacity(rows.range.len() * self.classes);
        for row in rows.range.clone() {
            let (first, weight) = (margins.len() as u32, rows.weight(row));
            let plus = first + self.labels[row];
            let rivals = first..first + self.classes as u32;
            margins.extend(rivals.map(|minus| Margin { plus, minus, target: 0.0, weight }));
            margins[plus as usize] = Margin { plus: ABSENT, minus: ABSENT, target: 0.0, weight };
        }
        margins
    }

    fn clear_labels(&self, rows: &Rows, duals: &mut [f64]) {
        let labels = &self.labels[rows.range.clone()];
        duals
            .chunks_exact_mut(self.classes)
            .zip(labels)
            .for_each(|(duals, &label)| duals[label as usize] = 0.0);
    }

    fn most_per_score(&self) -> usize {
        self.classes
    }
}

impl<C: Curve> RowLoss for Rivals<C> {
    fn width(&self) -> usize {
        self.labels.classes
    }

    fn is_kinked(&self) -> bool {
        C::KINKED
    }

    fn duals_before(&self, row: usize) -> usize {
        usize::from(C::KINKED) * row * self.width()
    }

    fn compares_outputs(&self) -> bool {
        true
    }

    fn proximal(&self) -> Option<&dyn super::proximal::Proximal> {
        Some(self)
    }

    fn exact(&self) -> Box<dyn ExactLoss + '_> {
        Box::new(OfMargins { margins: &self.labels, outer: &self.curve })
    }

    fn formula(&self, scores: &Tensor, targets: &[Tensor]) -> Result<Tensor> {
        self.curve.formula(&leads(scores, &targets[0])?)?.sum(1)
    }

    fn smoothed(
        &self,
        scores: &Tensor,
        targets: &[Tensor],
        multipliers: &Tensor,
        mu: f64,
    ) -> Result<Smoothed> {
        self.curve.smoothed(&leads(scores, &targets[0])?, multipliers, mu, |each| each.sum(1))
    }

    fn targets(&self, rows: Range<usize>, device: &Device) -> Result<Vec<Tensor>> {
        self.labels.tensors(rows, device)
    }

    fn kernel(&self, block: &Block, terms: &mut Terms) {
        let (classes, labels) = (self.width(), &self.labels.labels[block.rows.clone()]);
        terms.points.z.resize(block.scores.len(), 0.0);
        vectorize(
            #[inline(always)]
            || {
                let rows = block.scores.chunks_exact(classes).zip(terms.points.z.chunks_exact_mut(classes));
                for ((scores, leads), &label) in rows.zip(labels) {
                    let own = scores[label as usize];
                    math::map(scores, leads, |score| own - score);
                    leads[label as usize] = UNBEATABLE;
                }
                terms.trace(self.curve, block);
                math::map(&terms.points.slope, &mut terms.slopes, |slope| -slope);
                for (row, &label) in labels.iter().enumerate() {
                    let (all, own) = (row * classes..(row + 1) * classes, row * classes + label as usize);
                    terms.slopes[own] = math::sum(&terms.points.slope[all.clone()]);
                    if matches!(block.wants, Wants::Curvature | Wants::HessianFactors) {
                        // As the label's factor grows, `diag(u) − u uᵀ / Σ u` tends to this loss's Hessian.
                        let growth = if block.wants == Wants::HessianFactors { 200.0 } else { 1.0 };
                        terms.points.curvature[own] =
                            growth * math::sum(&terms.points.curvature[all.clone()]);
                    }
                    terms.total::<C>(row, all, block);
                }
                std::mem::swap(&mut terms.curvature, &mut terms.points.curvature);
            },
        );
    }
}
