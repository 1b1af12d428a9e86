//! The duality gap's two products for sparse rows, in `f64`. Such rows often have more weights than entries,
//! so all threads share one table, which holds a few outputs at a time as [columns, outputs].

use std::ops::Range;

use rayon::prelude::*;

use crate::Matrix;
use crate::matrix::split_evenly;
use crate::simd::vector::{Band, bands};
use crate::simd::vectorize;
use crate::system::pages::blank;

/// The outputs in the table: a cache line.
const GROUP: usize = 8;
/// Rows in one task.
const ROWS: usize = 512;
/// The rows from which the columns are shared out among the threads.
const SAMPLE: usize = 32;

/// Calls a method that is generic over the table's stride.
macro_rules! strided {
    ($outputs:expr, $self:ident.$method:ident $arguments:tt) => {
        match $outputs {
            1 => $self.$method::<1> $arguments,
            2 => $self.$method::<2> $arguments,
            3 | 4 => $self.$method::<4> $arguments,
            _ => $self.$method::<GROUP> $arguments,
        }
    };
}

pub(crate) struct SparseProducts<'a> {
    matrix: &'a Matrix,
    outputs: usize,
    table: Vec<f64>,
}

/// Each column's `max_i |x_ij|`, and its `Σ_i c_i |x_ij|`.
pub(super) type ColumnSizes = [f64; 2];

impl<'a> SparseProducts<'a> {
    /// Products are with the stored numbers, whatever the matrix's unit.
    pub(crate) fn new(matrix: &'a Matrix, outputs: usize) -> Self {
        let stride = outputs.next_power_of_two().min(GROUP);
        Self { matrix, outputs, table: blank(stride * matrix.columns() + GROUP) }
    }

    fn groups(&self) -> Vec<Range<usize>> {
        (0..self.outputs).step_by(GROUP).map(|first| first..self.outputs.min(first + GROUP)).collect()
    }

    /// The table, from the start of a cache line.
    fn table<const N: usize>(&mut self) -> &mut [[f64; N]] {
        let skipped = self.table.as_ptr().align_offset(size_of::<[f64; GROUP]>()).min(GROUP);
        &mut self.table[skipped..].as_chunks_mut().0[..self.matrix.columns()]
    }

    /// `X Wᵀ` as [rows, outputs], for `weights` [outputs, columns].
    pub(super) fn scores(&mut self, weights: &[f32]) -> Vec<f64> {
        let mut scores = blank(self.matrix.rows() * self.outputs);
        for group in self.groups() {
            strided!(group.len(), self.group_scores(group, weights, &mut scores));
        }
        scores
    }

    fn group_scores<const N: usize>(&mut self, group: Range<usize>, weights: &[f32], scores: &mut [f64]) {
        const COLUMNS: usize = 1024;
        let (matrix, outputs, table) = (self.matrix, self.outputs, self.table::<N>());
        table.par_chunks_mut(COLUMNS).with_min_len(16).enumerate().for_each(|(chunk, table)| {
            table.fill([0.0; N]);
            for (lane, output) in group.clone().enumerate() {
                let own = &weights[output * matrix.columns() + chunk * COLUMNS..];
                table.iter_mut().zip(own).for_each(|(column, &weight)| column[lane] = weight.into());
            }
        });
        scores.par_chunks_mut(ROWS * outputs).enumerate().for_each(|(chunk, scores)| {
            vectorize(
                #[inline(always)]
                || {
                    for (row, scores) in (chunk * ROWS..).zip(scores.chunks_exact_mut(outputs)) {
                        let ((indices, values), mut sums) = (matrix.sparse_row(row), [0.0; N]);
                        for (&index, &value) in indices.iter().zip(values) {
                            add_multiple(&mut sums, value.into(), &table[index as usize]);
                        }
                        scores[group.clone()].copy_from_slice(&std::hint::black_box(sums)[..group.len()]);
                    }
                },
            );
        });
    }

    /// `Cᵀ X` as [outputs, columns], for `coefficients` [rows, outputs].
    pub(crate) fn sums(&mut self, coefficients: &[f64]) -> Vec<f64> {
        let (columns, shares) = (self.matrix.columns(), self.column_shares());
        let mut sums = blank(self.outputs * columns);
        for (group, sums) in self.groups().into_iter().zip(sums.chunks_mut(GROUP * columns)) {
            strided!(group.len(), self.group_sums(group, coefficients, &shares, sums));
        }
        sums
    }

    fn group_sums<const N: usize>(
        &mut self,
        group: Range<usize>,
        coefficients: &[f64],
        shares: &[Range<usize>],
        sums: &mut [f64],
    ) {
        let (matrix, outputs, table) = (self.matrix, self.outputs, self.table::<N>());
        scatter(
            matrix,
            shares,
            table,
            #[inline(always)]
            |row| {
                let mut own = [0.0; N];
                own[..group.len()].copy_from_slice(&coefficients[row * outputs..][group.clone()]);
                own.iter().any(|&coefficient| coefficient != 0.0).then(|| std::hint::black_box(own))
            },
            #[expect(clippy::redundant_closure, reason = "it must be inlined to be vectorised")]
            #[inline(always)]
            |sums, value, own| add_multiple(sums, value, own),
        );
        bands(sums, matrix.columns()).into_par_iter().for_each(|Band { columns, rows }| {
            for (lane, row) in rows.into_iter().enumerate() {
                row.iter_mut().zip(&table[columns.clone()]).for_each(|(sum, column)| *sum = column[lane]);
            }
        });
    }

    /// Each row's `Σ_j |x_ij| w_j`.
    pub(super) fn row_sizes(&self, weights: &[f64]) -> Vec<f64> {
        let size = |row: usize| {
            let (indices, values) = self.matrix.sparse_row(row);
            indices
                .iter()
                .zip(values)
                .map(|(&j, &value)| f64::from(value).abs() * weights[j as usize])
                .sum::<f64>()
        };
        (0..self.matrix.rows()).into_par_iter().with_min_len(ROWS).map(size).collect()
    }

    pub(super) fn column_sizes(&self, coefficients: &[f64]) -> Vec<ColumnSizes> {
        let mut sizes = vec![[0.0; 2]; self.matrix.columns()];
        scatter(
            self.matrix,
            &self.column_shares(),
            &mut sizes,
            #[inline(always)]
            |row| Some(coefficients[row]),
            #[inline(always)]
            |[largest, weighted], value, coefficient| {
                *largest = if value.abs() > *largest { value.abs() } else { *largest };
                *weighted += coefficient * value.abs();
            },
        );
        sizes
    }

    /// A range of columns for each thread, with about as many entries in each.
    fn column_shares(&self) -> Vec<Range<usize>> {
        let (matrix, rows) = (self.matrix, self.matrix.rows());
        let sampled = (0..rows).step_by(rows.div_ceil(SAMPLE).max(1));
        let mut indices: Vec<u32> = sampled.flat_map(|row| matrix.sparse_row(row).0).copied().collect();
        indices.sort_unstable();
        let count = split_evenly(0..rows, matrix.row_work(1)).len();
        let start = |share: usize| match indices.get(share * indices.len() / count) {
            _ if share == 0 => 0,
            Some(&index) => index as usize,
            None => matrix.columns(),
        };
        (0..count).map(|share| start(share)..start(share + 1)).collect()
    }
}

/// Clears a table, and lets each entry `update` its column, given what `of_row` makes of its row, if anything.
/// Each thread walks all rows for its own share of the columns.
fn scatter<const N: usize, T>(
    matrix: &Matrix,
    shares: &[Range<usize>],
    mut table: &mut [[f64; N]],
    of_row: impl Fn(usize) -> Option<T> + Sync,
    update: impl Fn(&mut [f64; N], f64, &T) + Sync,
) {
    let parts: Vec<_> = shares.iter().filter_map(|share| table.split_off_mut(..share.len())).collect();
    parts.into_par_iter().zip(shares).for_each(|(table, share)| {
        table.fill([0.0; N]);
        vectorize(
            #[inline(always)]
            || {
                for row in 0..matrix.rows() {
                    let (Some(own), (indices, values)) = (of_row(row), matrix.sparse_row(row)) else {
                        continue;
                    };
                    let first = indices.partition_point(|&index| (index as usize) < share.start);
                    for (&index, &value) in indices[first..].iter().zip(&values[first..]) {
                        let Some(column) = table.get_mut(index as usize - share.start) else { break };
                        update(column, value.into(), &own);
                    }
                }
            },
        );
    });
}

#[inline(always)]
fn add_multiple<const N: usize>(sums: &mut [f64; N], factor: f64, terms: &[f64; N]) {
    *sums = std::array::from_fn(|lane| sums[lane] + factor * terms[lane]);
}
