//! A curve of each output against its own target, summed over the row's outputs.

use std::ops::Range;

use candle_core::{Device, Result, Tensor, bail};

use super::apply::{apply, runs_kernel};
use super::row_loss::Smoothed;
use super::{Block, Curve, Options, RowLoss, Terms};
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
    /// With code words, each row's class.
    pub(crate) labels: Option<Vec<u32>>,
}

impl<C: Curve> PerOutput<C> {
    pub(super) fn apply(
        curve: C,
        comparison: Comparison,
        scores: &Tensor,
        targets: &Tensor,
        options: &Options,
    ) -> Result<Tensor> {
        let columns =
            |tensor: &Tensor| if tensor.rank() == 1 { tensor.unsqueeze(1) } else { Ok(tensor.clone()) };
        let (scores, targets) = (columns(scores)?, columns(targets)?);
        if scores.dims() != targets.dims() {
            bail!("scores {:?} and targets {:?} must have one shape", scores.dims(), targets.dims());
        }
        let mut loss = Self { curve, comparison, width: scores.dims2()?.1, table: Vec::new(), labels: None };
        if !runs_kernel(&scores) || targets.track_op() {
            return apply(loss, &scores, Some(targets), options);
        }
        loss.table = targets.to_dtype(scores.dtype())?.flatten_all()?.to_vec1()?;
        apply(loss, &scores, None, options)
    }

    #[inline(always)]
    fn row(&self, row: usize) -> &[f32] {
        &self.table[self.labels.as_ref().map_or(row, |labels| labels[row] as usize) * self.width..]
            [..self.width]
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

impl<C: Curve> RowLoss for PerOutput<C> {
    fn width(&self) -> usize {
        self.width
    }

    fn is_separable(&self) -> bool {
        true
    }

    fn duals_before(&self, row: usize) -> usize {
        usize::from(C::KINKED) * row * self.width
    }

    fn formula(&self, scores: &Tensor, targets: &[Tensor]) -> Result<Tensor> {
        self.curve.formula(&self.z(scores, &targets[0])?)?.sum(1)
    }

    fn smoothed(&self, scores: &Tensor, targets: &[Tensor], centres: &Tensor, mu: f64) -> Result<Smoothed> {
        self.curve.smoothed(&self.z(scores, &targets[0])?, centres, mu, |each| each.sum(1))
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
