//! Sums of rows weighted by slopes, whatever the matrix's storage.

use std::ops::Range;

use rayon::prelude::*;

use super::{Matrix, split_evenly};
use crate::simd::{Precision, SparseTotals, Totals, vectorize};
use crate::vector::{ColumnSums, bands, short_dot};

/// Rows summed in `f32` before the sum moves to `f64`.
const DRAIN_ROWS: usize = 8192;

/// One thread's sums, one for each output. They can be read after [`settle`](Self::settle).
pub(crate) struct Accumulator {
    sums: Sums,
    /// The total of the slopes behind each sum.
    pub(crate) totals: Vec<f64>,
    recent_totals: ColumnSums,
}

enum Sums {
    Dense {
        /// [outputs, columns].
        settled: Vec<f64>,
        recent: Option<Box<Recent>>,
    },
    Sparse {
        sums: SparseTotals,
        unit: f64,
    },
}

/// Rows that are still summed in `f32`.
struct Recent {
    sums: Totals,
    precision: Precision,
    rows: usize,
}

impl Accumulator {
    pub(crate) fn new(matrix: &Matrix, outputs: usize) -> Self {
        let sums = if matrix.is_sparse() {
            Sums::Sparse { sums: SparseTotals::new(matrix.columns, outputs), unit: matrix.unit }
        } else {
            Sums::Dense { settled: vec![0.0; outputs * matrix.columns], recent: None }
        };
        Self { sums, totals: vec![0.0; outputs], recent_totals: ColumnSums::new(outputs) }
    }

    /// Adds a block of rows times `slopes` [rows, outputs], leaving there the values really used. The
    /// precision may change only after settling.
    pub(crate) fn add(
        &mut self,
        matrix: &Matrix,
        rows: Range<usize>,
        slopes: &mut [f32],
        precision: Precision,
    ) {
        let mut is_full = false;
        match &mut self.sums {
            Sums::Sparse { sums, .. } => sums.add(&matrix.sparse_rows(rows), slopes),
            Sums::Dense { recent, .. } => {
                let read = matrix.read_by(precision).0;
                recent.take_if(|recent| recent.precision != precision);
                let empty = || Totals::new(read.layout(precision).0, self.totals.len());
                let recent =
                    recent.get_or_insert_with(|| Box::new(Recent { sums: empty(), precision, rows: 0 }));
                recent.rows += rows.len();
                let upcoming = rows.end..read.rows().min(rows.end + rows.len());
                let upcoming = if recent.sums.looks_ahead() && read.direct().is_some() {
                    read.dense_rows(upcoming)
                } else {
                    Vec::new()
                };
                read.with_rows(rows, |rows| recent.sums.add(rows, slopes, &upcoming));
                is_full = recent.rows >= DRAIN_ROWS && precision != Precision::Coarse;
            }
        }
        vectorize(
            #[inline(always)]
            || self.recent_totals.add(slopes),
        );
        if is_full {
            self.settle(matrix);
        }
    }

    pub(crate) fn settle(&mut self, matrix: &Matrix) {
        let totals = self.recent_totals.take();
        self.totals.iter_mut().zip(&totals).for_each(|(total, recent)| *total += recent);
        let Sums::Dense { settled, recent: Some(recent) } = &mut self.sums else { return };
        let (read, grid) = matrix.read_by(recent.precision);
        let unit = read.layout(recent.precision).1;
        recent.rows = 0;
        recent.sums.drain(
            #[inline(always)]
            |output, first, sums| {
                let settled = settled[output * matrix.columns + first..].iter_mut().zip(sums);
                let Some(grid) = grid else {
                    return settled.for_each(|(settled, &sum)| *settled += unit * f64::from(sum));
                };
                for ((settled, &sum), (&low, &step)) in
                    settled.zip(grid.low[first..].iter().zip(&grid.step[first..]))
                {
                    *settled += f64::from(step) * f64::from(sum) + f64::from(low) * totals[output];
                }
            },
        );
    }

    /// Adds one output's sums, from the column `first` on, to `to`.
    #[inline(always)]
    pub(crate) fn add_to(&self, output: usize, first: usize, to: &mut [f64]) {
        match &self.sums {
            Sums::Dense { settled, .. } => {
                let sums = &settled[output * (settled.len() / self.totals.len()) + first..];
                to.iter_mut().zip(sums).for_each(|(to, sum)| *to += sum);
            }
            Sums::Sparse { sums, unit } => {
                to.iter_mut().zip(sums.of(output, first)).for_each(|(to, sum)| *to += unit * sum);
            }
        }
    }

    /// The product of dense sums with `weights` [outputs, columns].
    pub(crate) fn dot(&self, weights: &[f32]) -> f64 {
        let Sums::Dense { settled, .. } = &self.sums else { unreachable!("the matrix is sparse") };
        vectorize(
            #[inline(always)]
            || short_dot(settled, weights),
        )
    }
}

impl Matrix {
    /// `Cᵀ X` as [outputs, columns], on all cores, and the total of each output's coefficients as they
    /// were used. `coefficients` is [rows, outputs].
    pub(crate) fn combine(
        &self,
        coefficients: &[f32],
        outputs: usize,
        precision: Precision,
    ) -> (Vec<f64>, Vec<f64>) {
        self.combine_by(outputs, precision, |rows, block| {
            block.copy_from_slice(&coefficients[rows.start * outputs..rows.end * outputs]);
        })
    }

    /// The same, with each block's coefficients written by `fill` just before they are needed.
    pub(crate) fn combine_by(
        &self,
        outputs: usize,
        precision: Precision,
        fill: impl Fn(Range<usize>, &mut [f32]) + Sync,
    ) -> (Vec<f64>, Vec<f64>) {
        let size = self.block_rows(outputs, precision);
        let parts = split_evenly(0..self.rows(), self.row_work(outputs)).into_par_iter().map(|rows| {
            let (mut sums, mut block) = (Accumulator::new(self, outputs), vec![0.0; size * outputs]);
            for rows in rows.clone().step_by(size).map(|first| first..rows.end.min(first + size)) {
                let block = &mut block[..rows.len() * outputs];
                fill(rows.clone(), block);
                sums.add(self, rows, block, precision);
            }
            sums.settle(self);
            sums
        });
        let (parts, mut sums): (Vec<_>, _) = (parts.collect(), vec![0.0; outputs * self.columns]);
        bands(&mut sums, self.columns).into_par_iter().for_each(|band| {
            for (output, row) in band.rows.into_iter().enumerate() {
                parts.iter().for_each(|part| part.add_to(output, band.columns.start, row));
            }
        });
        (sums, (0..outputs).map(|output| parts.iter().map(|part| part.totals[output]).sum()).collect())
    }
}
