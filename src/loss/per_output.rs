//! A curve of each output against its own target, summed over the row's outputs.

use std::hint::select_unpredictable;
use std::ops::Range;

use candle_core::{Device, Result, Tensor};

use super::exact::{ExactLoss, Rows};
use super::margins::{ABSENT, Margin, Margins, OfMargins};
use super::row_loss::Smoothed;
use super::{Block, Curve, RowLoss, Terms};
use crate::simd::{math, vectorize};

/// How a score `s` and its target `t` make the curve's `z`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Comparison {
    /// `t s`, where `t` is ±1. A target of 0 leaves the output out.
    Sign,
    /// `s − t`.
    Residual,
}

pub(crate) struct PerOutput<C> {
    pub(crate) curve: C,
    pub(crate) comparison: Comparison,
    pub(crate) width: usize,
    /// Rows of `width` targets: one for each row of data, or a code word for each class.
    pub(crate) table: Vec<f32>,
    /// The same in `f64`. Only the tensor functions leave it empty.
    pub(crate) exact_table: Vec<f64>,
    /// With code words, each row's class.
    pub(crate) labels: Option<Vec<u32>>,
}

impl<C: Curve> PerOutput<C> {
    pub(crate) fn new(
        curve: C,
        comparison: Comparison,
        width: usize,
        exact_table: Vec<f64>,
        labels: Option<Vec<u32>>,
    ) -> Self {
        let table = exact_table.iter().map(|&target| target as f32).collect();
        Self { curve, comparison, width, table, exact_table, labels }
    }

    #[inline(always)]
    fn first_target(&self, row: usize) -> usize {
        self.labels.as_ref().map_or(row, |labels| labels[row] as usize) * self.width
    }

    #[inline(always)]
    pub(super) fn row(&self, row: usize) -> &[f32] {
        &self.table[self.first_target(row)..][..self.width]
    }

    fn z(&self, scores: &Tensor, targets: &Tensor) -> Result<Tensor> {
        match self.comparison {
            Comparison::Sign => {
                let unbeatable = (scores.zeros_like()? + f64::from(LEFT_OUT))?;
                targets.eq(0.0)?.where_cond(&unbeatable, &(scores * targets)?)
            }
            Comparison::Residual => scores - targets,
        }
    }
}

/// The `z` of an output that is left out: so large that it costs nothing.
const LEFT_OUT: f32 = 1e30;

impl<C: Curve> Margins for PerOutput<C> {
    fn margins_before(&self, row: usize) -> usize {
        row * self.width
    }

    fn list(&self, rows: &Rows) -> Vec<Margin> {
        let is_signed = self.comparison == Comparison::Sign;
        let margin = |place: usize, target: f64, weight: f64| {
            // Signs are random, so a branch would often be mispredicted.
            let place_if = |is_present: bool| select_unpredictable(is_present, place as u32, ABSENT);
            let (plus, minus) = (place_if(!is_signed | (target > 0.0)), place_if(is_signed & (target < 0.0)));
            Margin { plus, minus, target: if is_signed { 0.0 } else { target }, weight }
        };
        if self.width == 1 {
            let each = rows.range.clone().enumerate();
            return each
                .map(|(place, row)| margin(place, self.exact_table[self.first_target(row)], rows.weight(row)))
                .collect();
        }
        let mut margins = Vec::with_capacity(rows.range.len() * self.width);
        for row in rows.range.clone() {
            let (first, weight) = (margins.len(), rows.weight(row));
            let targets = self.exact_table[self.first_target(row)..][..self.width].iter().enumerate();
            margins.extend(targets.map(|(output, &target)| margin(first + output, target, weight)));
        }
        margins
    }

    /// An output that is left out has no scores in its margin either.
    fn clear_labels(&self, rows: &Rows, duals: &mut [f64]) {
        let signed = rows.range.clone().filter(|_| self.comparison == Comparison::Sign);
        for (row, duals) in signed.zip(duals.chunks_exact_mut(self.width)) {
            duals.iter_mut().zip(self.row(row)).filter(|pair| *pair.1 == 0.0).for_each(|pair| *pair.0 = 0.0);
        }
    }

    fn most_per_score(&self) -> usize {
        1
    }

    fn largest_target(&self) -> Option<f64> {
        let sizes = self.exact_table.iter().map(|target| target.abs());
        (self.comparison == Comparison::Residual).then(|| sizes.fold(0.0, f64::max))
    }
}

impl<C: Curve> RowLoss for PerOutput<C> {
    fn width(&self) -> usize {
        self.width
    }

    fn is_separable(&self) -> bool {
        true
    }

    fn is_kinked(&self) -> bool {
        C::KINKED
    }

    fn duals_before(&self, row: usize) -> usize {
        usize::from(C::KINKED) * row * self.width
    }

    fn is_least_squares(&self) -> bool {
        C::QUADRATIC
    }

    fn of_scores(&self, places: &[usize]) -> Option<Box<dyn RowLoss>> {
        let target =
            |place: &usize| self.exact_table[self.first_target(place / self.width) + place % self.width];
        Some(Box::new(Self::new(self.curve, self.comparison, 1, places.iter().map(target).collect(), None)))
    }

    fn proximal(&self) -> Option<&dyn super::proximal::Proximal> {
        Some(self)
    }

    fn exact(&self) -> Box<dyn ExactLoss + '_> {
        Box::new(OfMargins { margins: self, outer: &self.curve })
    }

    fn formula(&self, scores: &Tensor, targets: &[Tensor]) -> Result<Tensor> {
        self.curve.formula(&self.z(scores, &targets[0])?)?.sum(1)
    }

    fn smoothed(
        &self,
        scores: &Tensor,
        targets: &[Tensor],
        multipliers: &Tensor,
        mu: f64,
    ) -> Result<Smoothed> {
        self.curve.smoothed(&self.z(scores, &targets[0])?, multipliers, mu, |each| each.sum(1))
    }

    fn targets(&self, rows: Range<usize>, device: &Device) -> Result<Vec<Tensor>> {
        let targets: Vec<f32> = rows.clone().flat_map(|row| self.row(row)).copied().collect();
        Ok(vec![Tensor::from_vec(targets, (rows.len(), self.width), device)?])
    }

    fn kernel(&self, block: &Block, terms: &mut Terms) {
        let width = self.width;
        terms.points.z.resize(block.scores.len(), 0.0);
        vectorize(
            #[inline(always)]
            || {
                // The slopes hold the targets until the curve has been traced.
                match &self.labels {
                    None => terms
                        .slopes
                        .copy_from_slice(&self.table[block.rows.start * width..block.rows.end * width]),
                    Some(labels) if width == 1 => {
                        let pairs = terms.slopes.iter_mut().zip(&labels[block.rows.clone()]);
                        pairs.for_each(|(target, &label)| *target = self.table[label as usize]);
                    }
                    Some(_) => {
                        let rows = terms.slopes.chunks_exact_mut(width).zip(block.rows.clone());
                        rows.for_each(|(targets, row)| math::map(self.row(row), targets, |target| target));
                    }
                }
                let signed = self.comparison == Comparison::Sign;
                for ((z, score), &target) in terms.points.z.iter_mut().zip(block.scores).zip(&terms.slopes) {
                    let agreement = if target == 0.0 { LEFT_OUT } else { target * score };
                    *z = if signed { agreement } else { score - target };
                }
                terms.trace(self.curve, block);
                for (target, slope) in terms.slopes.iter_mut().zip(&terms.points.slope) {
                    *target = if signed { *target * slope } else { *slope };
                }
                std::mem::swap(&mut terms.curvature, &mut terms.points.curvature);
                if width == 1 {
                    std::mem::swap(&mut terms.value, &mut terms.points.value);
                    std::mem::swap(&mut terms.minorant, &mut terms.points.minorant);
                    std::mem::swap(&mut terms.distance, &mut terms.points.distance);
                    return;
                }
                for row in 0..block.rows.len() {
                    terms.total::<C>(row, row * width..(row + 1) * width, block);
                }
            },
        );
    }
}
