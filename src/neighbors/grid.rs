//! Rounds rows to integer codes whose distances bound the true ones from below.
//!
//! A row is projected (if that pays), clamped to a box and rounded. The first two steps never move
//! two rows apart, and the last moves each by a known *slack*. So by the triangle inequality
//!
//! ```text
//! distance(x, q) / step  ≥  distance(code(x), code(q)) − slack(x) − slack(q)
//! ```
//!
//! A badly chosen box or projection therefore costs time, and never a neighbour.

use std::ops::Range;

use super::projection::Projection;
use super::{Metric, sample};
use crate::Matrix;
use crate::simd::distances::{Codes, Coding};
use crate::simd::vectorize;

/// The most rows, and numbers, that the box is fitted to.
const SAMPLE_ROWS: usize = 512;
const SAMPLE_NUMBERS: usize = 1 << 21;
/// One in this many values may lie beyond each side of the box, so that outliers do not coarsen it.
const TRIM: usize = 256;
/// Covers, many times over, the rounding of `f64` sums and of a projection's directions.
const MARGIN: f64 = 1e-5;
/// A narrower box is taken for a point, since its step could not be inverted safely.
const NARROWEST: f64 = 1e-100;

pub(super) struct Grid<'a> {
    metric: Metric,
    projection: Option<&'a Projection>,
    coding: Coding,
    /// The value of code 0 in each column.
    low: Vec<f64>,
    step: f64,
}

impl<'a> Grid<'a> {
    pub(super) fn new(stored: &Matrix, metric: Metric, projection: Option<&'a Projection>) -> Self {
        let columns = projection.map_or(stored.columns(), Projection::width);
        let sample = sample(stored, (SAMPLE_NUMBERS / columns).clamp(2, SAMPLE_ROWS));
        let mut values = Vec::new();
        for_each_point(&sample, 0..sample.rows(), projection, |point, _| values.extend_from_slice(point));
        let ends = |column: usize| {
            let mut values: Vec<f64> = values[column..].iter().step_by(columns).copied().collect();
            let trimmed = values.len() / TRIM;
            [trimmed, values.len() - 1 - trimmed]
                .map(|rank| *values.select_nth_unstable_by(rank, f64::total_cmp).1)
        };
        let ends: Vec<[f64; 2]> = (0..columns).map(ends).collect();
        let coding = if metric == Metric::L1 { Coding::Bytes } else { Coding::Shorts };
        let largest = f64::from(coding.largest(columns));
        let widest = ends.iter().map(|[low, high]| high - low).fold(0.0, f64::max);
        let side = if widest > NARROWEST { widest } else { 1.0 };
        let step = side / largest.max(1.0);
        // Narrower columns are centred by whole steps, which keeps bytes and zeros on the grid.
        let spare = |low: f64, high: f64| ((largest - (high - low) / step) / 2.0).floor().max(0.0);
        let low = ends.iter().map(|&[low, high]| low - step * spare(low, high)).collect();
        Self { metric, projection, coding, low, step }
    }

    pub(super) fn row_bytes(&self) -> usize {
        self.coding.row_bytes(self.low.len())
    }

    /// The codes of some rows, and the slack of each.
    pub(super) fn encode(&self, matrix: &Matrix, rows: Range<usize>) -> (Codes, Vec<f64>) {
        /// Adding this rounds a number to a whole one, and leaves that in the low bits.
        const ROUNDER: f64 = (1u64 << 52) as f64;
        let columns = self.low.len();
        let (largest, inverse) = (f64::from(self.coding.largest(columns)), self.step.recip());
        let (mut all, mut slacks) = (Codes::new(self.coding, columns), Vec::new());
        let (mut codes, mut rounded) = (vec![0; columns], vec![0.0; columns]);
        for_each_point(matrix, rows, self.projection, |point, error| {
            vectorize(
                #[inline(always)]
                || {
                    for (((value, low), rounded), code) in
                        point.iter_mut().zip(&self.low).zip(&mut rounded).zip(&mut codes)
                    {
                        *value = ((*value - low) * inverse).clamp(0.0, largest);
                        *code = (*value + ROUNDER).to_bits() as i16;
                        *rounded = *value + ROUNDER - ROUNDER;
                    }
                    all.push(&codes);
                },
            );
            slacks.push(self.metric.root(self.metric.sum(point, &rounded)) + error * inverse);
        });
        (all, slacks)
    }

    /// How far apart, slack aside, the codes of two rows can be if their true sum is at most `bar`.
    pub(super) fn reach(&self, bar: f64) -> f64 {
        self.metric.root(bar) / self.step
    }

    /// The largest sum that the kernel can give for codes at most `distance` apart.
    pub(super) fn limit(&self, distance: f64) -> f64 {
        self.metric.power(distance * (1.0 + MARGIN)) + 0.5
    }
}

/// Visits the rows, projected or not, each with a bound on the error in computing it.
fn for_each_point(
    matrix: &Matrix,
    rows: Range<usize>,
    projection: Option<&Projection>,
    mut visit: impl FnMut(&mut [f64], f64),
) {
    if let Some(projection) = projection {
        return projection.for_each_point(matrix, rows, visit);
    }
    let mut values = vec![0.0; matrix.columns()];
    for row in rows {
        matrix.read_row(row, &mut values);
        visit(&mut values, 0.0);
    }
}
