//! Sums of rows weighted by slopes, whatever the matrix's storage.

use std::ops::Range;

use rayon::prelude::*;

use super::quantised::Grid;
use super::{Fetch, Matrix, split_evenly};
use crate::simd::vector::{ColumnSums, bands};
use crate::simd::{Precision, SparseTotals, Totals, vectorize};
use crate::system::pages::zeros;

/// Rows summed in `f32` before the sum moves to `f64`.
const DRAIN_ROWS: usize = 8192;

/// One thread's sums, one for each output. They can be read after [`settle`](Self::settle).
pub(crate) struct Accumulator {
    /// [outputs, columns].
    pub(crate) settled: Vec<f64>,
    /// The total of the slopes behind each sum.
    pub(crate) totals: Vec<f64>,
    recent: Option<Recent>,
    recent_totals: ColumnSums,
}

/// Rows that are still summed in `f32`.
struct Recent {
    sums: Sums,
    precision: Precision,
    /// Dense rows only.
    rows: usize,
}

enum Sums {
    Dense(Box<Totals>),
    Sparse(SparseTotals),
}

impl Recent {
    fn new(matrix: &Matrix, outputs: usize, precision: Precision) -> Self {
        let sums = if matrix.is_sparse() {
            Sums::Sparse(SparseTotals::new(matrix.columns, outputs))
        } else {
            Sums::Dense(Box::new(Totals::new(matrix.read_by(precision).0.layout(precision).0, outputs)))
        };
        Self { sums, precision, rows: 0 }
    }
}

impl Accumulator {
    pub(crate) fn new(matrix: &Matrix, outputs: usize) -> Self {
        let (settled, totals) = (zeros(outputs * matrix.columns), vec![0.0; outputs]);
        Self { settled, totals, recent: None, recent_totals: ColumnSums::new(outputs) }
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
        if matrix.is_sparse() && self.totals.len() == 1 {
            return self.add_to_one_output(matrix, rows, slopes);
        }
        self.recent.take_if(|recent| recent.precision != precision);
        let recent = self.recent.get_or_insert_with(|| Recent::new(matrix, self.totals.len(), precision));
        match &mut recent.sums {
            Sums::Sparse(sums) => {
                sums.add(
                    &matrix.sparse_rows(rows),
                    slopes,
                    adding_to(&mut self.settled, matrix.columns, matrix.unit),
                );
            }
            Sums::Dense(sums) => {
                let read = matrix.read_by(precision).0;
                recent.rows += rows.len();
                let upcoming = read.upcoming(&rows, Fetch::SecondHalf);
                read.with_rows(rows, |rows| sums.add(rows, slopes, &upcoming));
            }
        }
        vectorize(
            #[inline(always)]
            || self.recent_totals.add(slopes),
        );
        if recent.rows >= DRAIN_ROWS && precision != Precision::Coarse {
            self.settle(matrix);
        }
    }

    /// Sparse rows with one output are summed straight into `f64`: the table is small, so `f32` would save
    /// nothing.
    fn add_to_one_output(&mut self, matrix: &Matrix, rows: Range<usize>, slopes: &[f32]) {
        self.recent_totals.add(slopes);
        for (row, &slope) in rows.zip(slopes).filter(|pair| *pair.1 != 0.0) {
            let ((indices, values), slope) = (matrix.sparse_row(row), matrix.unit * f64::from(slope));
            indices
                .iter()
                .zip(values)
                .for_each(|(&index, &value)| self.settled[index as usize] += slope * f64::from(value));
        }
    }

    pub(crate) fn settle(&mut self, matrix: &Matrix) {
        let totals = self.recent_totals.take();
        self.totals.iter_mut().zip(&totals).for_each(|(total, recent)| *total += recent);
        let (Some(recent), settled, columns) = (&mut self.recent, &mut self.settled, matrix.columns) else {
            return;
        };
        recent.rows = 0;
        match (&mut recent.sums, matrix.read_by(recent.precision).1) {
            (Sums::Sparse(sums), _) => sums.drain(adding_to(settled, columns, matrix.unit)),
            (Sums::Dense(sums), None) => {
                sums.drain(adding_to(settled, columns, matrix.layout(recent.precision).1))
            }
            (Sums::Dense(sums), Some(Grid { low, step, .. })) => sums.drain(
                #[inline(always)]
                |output, first, sums| {
                    let settled = settled[output * columns + first..].iter_mut().zip(sums);
                    for ((settled, &sum), (&low, &step)) in
                        settled.zip(low[first..].iter().zip(&step[first..]))
                    {
                        *settled += f64::from(step) * f64::from(sum) + f64::from(low) * totals[output];
                    }
                },
            ),
        }
    }

    /// Adds one output's sums, from the column `first` on, to `to`.
    #[inline(always)]
    pub(crate) fn add_to(&self, output: usize, first: usize, to: &mut [f64]) {
        let sums = &self.settled[output * (self.settled.len() / self.totals.len()) + first..];
        to.iter_mut().zip(sums).for_each(|(to, sum)| *to += sum);
    }
}

/// Takes an output's sums from some column on, and adds them times `unit` to `settled` [outputs, columns].
fn adding_to(settled: &mut [f64], columns: usize, unit: f64) -> impl FnMut(usize, usize, &[f32]) {
    #[inline(always)]
    move |output, first, sums| {
        let settled = settled[output * columns + first..].iter_mut();
        settled.zip(sums).for_each(|(settled, &sum)| *settled += unit * f64::from(sum));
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
        let (parts, mut sums): (Vec<_>, _) = (parts.collect(), zeros(outputs * self.columns));
        bands(&mut sums, self.columns).into_par_iter().for_each(|band| {
            for (output, row) in band.rows.into_iter().enumerate() {
                parts.iter().for_each(|part| part.add_to(output, band.columns.start, row));
            }
        });
        (sums, (0..outputs).map(|output| parts.iter().map(|part| part.totals[output]).sum()).collect())
    }
}
