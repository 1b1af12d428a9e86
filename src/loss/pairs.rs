//! A curve of listed differences `s_winner − s_loser`, between a row's classes or between rows.

use std::ops::Range;

use candle_core::{Device, Result, Tensor};

use super::exact::{ExactLoss, Rows};
use super::margins::{Margin, Margins, OfMargins};
use super::row_loss::Smoothed;
use super::{Block, Curve, RowLoss, Terms};
use crate::simd::vectorize;
use crate::tensors::{add_at, pick};

pub(super) fn differences(scores: &Tensor, winners: &Tensor, losers: &Tensor) -> Result<Tensor> {
    let scores = scores.contiguous()?.flatten_all()?;
    pick(&scores, winners)? - pick(&scores, losers)?
}

/// A pair belongs to its winner's row.
pub(crate) struct Pairs<C> {
    curve: C,
    width: usize,
    /// Places among all scores, and the pair's weight, in order of the winner's row.
    pairs: Vec<(usize, usize, f64)>,
    /// The first pair of each row, and the end of the last.
    starts: Vec<usize>,
    /// The rows at which no pair reaches across, and the end.
    boundaries: Vec<usize>,
    /// The most pairs that one score takes part in.
    most_per_score: usize,
}

impl<C: Curve> Pairs<C> {
    /// `pairs` are `(winner, loser, weight)`, as places among the scores [rows, width].
    pub(crate) fn new(curve: C, (rows, width): (usize, usize), mut pairs: Vec<(usize, usize, f64)>) -> Self {
        pairs.sort_by_key(|pair| pair.0 / width);
        let (mut starts, mut reach) = (vec![0; rows + 1], vec![0; rows + 1]);
        let mut counts = vec![0u32; rows * width];
        for &(winner, loser, _) in &pairs {
            counts[winner] += 1;
            counts[loser] += 1;
            starts[winner / width + 1] += 1;
            let low = winner.min(loser) / width;
            reach[low] = reach[low].max(winner.max(loser) / width);
        }
        let mut boundaries = vec![0];
        for row in 1..=rows {
            starts[row] += starts[row - 1];
            if reach[row - 1] < row {
                boundaries.push(row);
            }
            reach[row] = reach[row].max(reach[row - 1]);
        }
        let most_per_score = counts.into_iter().max().unwrap_or(0) as usize;
        Self { curve, width, pairs, starts, boundaries, most_per_score }
    }

    fn of(&self, rows: &Range<usize>) -> &[(usize, usize, f64)] {
        &self.pairs[self.starts[rows.start]..self.starts[rows.end]]
    }
}

/// Adds each pair's weighted term to its row.
fn by_row(each: Tensor, rows: usize, targets: &[Tensor]) -> Result<Tensor> {
    let weighted = (&each * targets[3].to_dtype(each.dtype())?)?;
    add_at(&weighted, &targets[2], rows)
}

impl<C: Curve> Margins for Pairs<C> {
    fn margins_before(&self, row: usize) -> usize {
        self.starts[row]
    }

    fn list(&self, rows: &Rows) -> Vec<Margin> {
        let mut margins = Vec::with_capacity(self.of(&rows.range).len());
        let place = |score: usize| (score - rows.range.start * self.width) as u32;
        for row in rows.range.clone() {
            margins.extend(self.of(&(row..row + 1)).iter().map(|&(winner, loser, weight)| Margin {
                plus: place(winner),
                minus: place(loser),
                target: 0.0,
                weight: weight * rows.weight(row),
            }));
        }
        margins
    }

    fn most_per_score(&self) -> usize {
        self.most_per_score
    }
}

impl<C: Curve> RowLoss for Pairs<C> {
    fn width(&self) -> usize {
        self.width
    }

    fn is_kinked(&self) -> bool {
        C::KINKED
    }

    fn duals_before(&self, row: usize) -> usize {
        usize::from(C::KINKED) * self.starts[row]
    }

    fn compares_outputs(&self) -> bool {
        self.width > 1 && self.boundaries.len() == self.starts.len()
    }

    fn has_hessian_factors(&self) -> bool {
        false
    }

    fn boundary(&self, row: usize) -> usize {
        self.boundaries[self.boundaries.partition_point(|&boundary| boundary < row)]
    }

    fn exact(&self) -> Box<dyn ExactLoss + '_> {
        Box::new(OfMargins { margins: self, outer: &self.curve })
    }

    fn formula(&self, scores: &Tensor, targets: &[Tensor]) -> Result<Tensor> {
        if targets[0].elem_count() == 0 {
            // Multiplying by zero instead would cut the scores out of the autodiff graph.
            let zeros = scores.zeros_like()?;
            return zeros.gt(0.0)?.where_cond(scores, &zeros)?.sum(1);
        }
        by_row(self.curve.formula(&differences(scores, &targets[0], &targets[1])?)?, scores.dim(0)?, targets)
    }

    fn smoothed(
        &self,
        scores: &Tensor,
        targets: &[Tensor],
        multipliers: &Tensor,
        mu: f64,
    ) -> Result<Smoothed> {
        let z = differences(scores, &targets[0], &targets[1])?;
        self.curve.smoothed(&z, multipliers, mu, |each| by_row(each, scores.dim(0)?, targets))
    }

    /// Winners, losers, rows and weights.
    fn targets(&self, rows: Range<usize>, device: &Device) -> Result<Vec<Tensor>> {
        let (pairs, first) = (self.of(&rows), rows.start * self.width);
        let column = |place: &dyn Fn(&(usize, usize, f64)) -> usize| {
            Tensor::from_iter(pairs.iter().map(|pair| place(pair) as u32), device)
        };
        Ok(vec![
            column(&|pair| pair.0 - first)?,
            column(&|pair| pair.1 - first)?,
            column(&|pair| (pair.0 - first) / self.width)?,
            Tensor::from_iter(pairs.iter().map(|pair| pair.2 as f32), device)?,
        ])
    }

    fn kernel(&self, block: &Block, terms: &mut Terms) {
        let (pairs, first) = (self.of(&block.rows), block.rows.start * self.width);
        terms.points.z.clear();
        terms
            .points
            .z
            .extend(pairs.iter().map(|pair| block.scores[pair.0 - first] - block.scores[pair.1 - first]));
        terms.slopes.fill(0.0);
        terms.curvature.fill(0.0);
        vectorize(
            #[inline(always)]
            || terms.trace(self.curve, block),
        );
        let points = &mut terms.points;
        for (index, &(winner, loser, weight)) in pairs.iter().enumerate() {
            let weight = weight as f32;
            for (place, sign) in [(winner - first, weight), (loser - first, -weight)] {
                terms.slopes[place] += sign * points.slope[index];
                terms.curvature[place] += weight * points.curvature[index];
            }
            for each in [&mut points.value, &mut points.minorant, &mut points.distance] {
                each[index] *= weight;
            }
        }
        let before = self.starts[block.rows.start];
        for (row, ends) in self.starts[block.rows.start..=block.rows.end].windows(2).enumerate() {
            terms.total::<C>(row, ends[0] - before..ends[1] - before, block);
        }
    }
}
