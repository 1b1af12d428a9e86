//! The features as the lasso reads them: all columns at once for the gradient, and copies of the few that
//! it works on.

use rayon::prelude::*;

use super::column::Column;
use crate::matrix::{Accumulator, split_evenly};
use crate::problem::{Bias, Problem, SparseProducts};
use crate::simd::Precision;
use crate::simd::interleaved::LINE;
use crate::simd::vector::update;
use crate::{Matrix, Result};

/// From this share of the rows on, a sparse column's copy is dense, since whole vectors are then faster. Such a column's
/// squared mean is about this share of its variance, or more.
const DENSE_SHARE: f64 = 0.1;

pub(super) struct Design {
    /// The problem's features. Dense ones have lost their `shift`.
    features: Matrix,
    shift: Vec<f64>,
    /// The mean of each column that is centred, which is nearly any whose copy is dense if there is a bias.
    pub(super) centre: Vec<f64>,
    /// Each column's root mean square about its centre, in the penalty's units.
    pub(super) sizes: Vec<f64>,
    deviation: Vec<f64>,
    /// Those that have been asked for, each centred and with a root mean square of one.
    copies: Vec<Option<Box<Column>>>,
    /// The bias's column.
    pub(super) ones: Column,
}

impl Design {
    pub(super) fn new(problem: &Problem) -> Result<Self> {
        let (columns, has_bias) = (&*problem.columns, problem.datafit.bias == Bias::Free);
        let (mean, variance, count) = (&columns.moments.mean, &columns.moments.variance, columns.count());
        let (mut features, mut shift) = (columns.features.clone(), vec![0.0; count]);
        if !features.is_sparse() && columns.shift.iter().any(|&shift| shift != 0.0) {
            (features, shift) = (features.less(&columns.shift), columns.shift.clone());
        }
        let is_centred =
            |j: usize| has_bias && (!features.is_sparse() || mean[j] * mean[j] > DENSE_SHARE * variance[j]);
        Ok(Self {
            centre: (0..count).map(|j| if is_centred(j) { mean[j] } else { 0.0 }).collect(),
            sizes: (0..count).map(|j| columns.spread_of(j, is_centred(j)).sqrt()).collect(),
            deviation: columns.deviation.clone(),
            copies: (0..count).map(|_| None).collect(),
            ones: Column::Dense(vec![1.0; features.rows()]),
            features: features.ready()?,
            shift,
        })
    }

    /// It must have been copied.
    pub(super) fn column(&self, column: usize) -> &Column {
        self.copies[column].as_ref().expect("the working set's columns are copied")
    }

    /// Copies those of these columns that it has not yet.
    pub(super) fn copy(&mut self, columns: impl Iterator<Item = usize>) {
        let mut missing: Vec<usize> = columns.filter(|&column| self.copies[column].is_none()).collect();
        missing.sort_unstable();
        missing.dedup();
        if missing.is_empty() {
            return;
        }
        let copies =
            if self.features.is_sparse() { self.copy_sparse(&missing) } else { self.copy_dense(&missing) };
        for (column, copy) in missing.into_iter().zip(copies) {
            self.copies[column] = Some(Box::new(copy));
        }
    }

    /// What a column's stored value becomes in its copy.
    fn normaliser(&self, column: usize) -> impl Fn(f64) -> f32 + use<> {
        let (centre, size) = (self.centre[column] - self.shift[column], self.sizes[column]);
        let factor = if size > 0.0 { (size * self.deviation[column]).recip() } else { 0.0 };
        move |value| ((value - centre) * factor) as f32
    }

    fn copy_dense(&self, columns: &[usize]) -> Vec<Column> {
        let (features, rows) = (&self.features, self.features.rows());
        let tasks = split_evenly(0..rows, 16 * columns.len());
        let mut copies: Vec<Vec<f32>> = columns.iter().map(|_| vec![0.0; rows]).collect();
        let mut parts: Vec<Vec<&mut [f32]>> = tasks.iter().map(|_| Vec::new()).collect();
        for mut copy in copies.iter_mut().map(Vec::as_mut_slice) {
            parts
                .iter_mut()
                .zip(&tasks)
                .for_each(|(part, rows)| part.extend(copy.split_off_mut(..rows.len())));
        }
        let normalisers: Vec<_> = columns.iter().map(|&column| self.normaliser(column)).collect();
        tasks.into_par_iter().zip(parts).for_each(|(rows, mut part)| {
            // A line of each copy is written at a time.
            let mut tile = vec![0.0; LINE * columns.len()];
            for first in rows.clone().step_by(LINE) {
                let own = first..rows.end.min(first + LINE);
                features.visit_rows(own.clone(), |row, values| {
                    let picked = tile[(row - first) * columns.len()..].iter_mut().zip(columns);
                    picked.for_each(|(to, &column)| *to = values[column]);
                });
                for (place, (copy, normalise)) in part.iter_mut().zip(&normalisers).enumerate() {
                    let line = copy[first - rows.start..][..own.len()].iter_mut();
                    line.zip(tile.chunks_exact(columns.len()))
                        .for_each(|(to, row)| *to = normalise(row[place].into()));
                }
            }
        });
        copies.into_iter().map(Column::Dense).collect()
    }

    fn copy_sparse(&self, columns: &[usize]) -> Vec<Column> {
        const ABSENT: u32 = u32::MAX;
        let (features, mut places) = (&self.features, vec![ABSENT; self.copies.len()]);
        columns.iter().zip(0..).for_each(|(&column, place)| places[column] = place);
        let parts: Vec<Vec<Vec<(u32, f32)>>> = (split_evenly(0..features.rows(), features.row_work(2))
            .into_par_iter())
        .map(|rows| {
            let (mut part, mut found) = (vec![Vec::new(); columns.len()], Vec::new());
            for row in rows {
                // Entries are found without a branch, which would often be mispredicted.
                let ((indices, values), mut count) = (features.sparse_row(row), 0);
                found.resize(found.len().max(indices.len()), (0, 0.0));
                for (&index, &value) in indices.iter().zip(values) {
                    found[count] = (places[index as usize], value);
                    count += usize::from(places[index as usize] != ABSENT);
                }
                found[..count]
                    .iter()
                    .for_each(|&(place, value)| part[place as usize].push((row as u32, value)));
            }
            part
        })
        .collect();
        let join = |(place, &column): (usize, &usize)| {
            let normalise = self.normaliser(column);
            let entries = parts.iter().flat_map(|part| &part[place]);
            let entries = entries.map(|&(row, value)| (row, normalise(features.unit() * f64::from(value))));
            let count: usize = parts.iter().map(|part| part[place].len()).sum();
            if self.centre[column] == 0.0 && (count as f64) < DENSE_SHARE * features.rows() as f64 {
                return Column::Sparse(entries.collect());
            }
            let mut values = vec![normalise(0.0); features.rows()];
            entries.for_each(|(row, value)| values[row as usize] = value);
            Column::Dense(values)
        };
        columns.par_iter().enumerate().with_min_len(64).map(join).collect()
    }

    /// Whether a gradient that `may_round` is taken on a quantised copy of the features.
    pub(super) fn is_quantised(&self) -> bool {
        self.features.quantisation_error().is_some()
    }

    /// `Σ_i slopes_i (x_i − centre)ᵀ / deviation` as [outputs, columns], for `slopes` [rows, outputs].
    pub(super) fn gradient(&self, slopes: &[f64], outputs: usize, may_round: bool) -> Vec<f64> {
        let (features, columns) = (&self.features, self.centre.len());
        let (mut sums, totals, unit) = if features.is_sparse() {
            let totals =
                (0..outputs).map(|output| slopes.iter().skip(output).step_by(outputs).sum()).collect();
            (SparseProducts::new(features, outputs).sums(slopes), totals, features.unit())
        } else {
            let precision =
                if may_round && self.is_quantised() { Precision::Coarse } else { Precision::Full };
            let Accumulator { settled, totals, .. } = dense_sums(features, slopes, outputs, precision);
            (settled, totals, 1.0)
        };
        sums.par_chunks_mut(columns).zip(totals).for_each(|(sums, total)| {
            let columns = self.centre.iter().zip(&self.shift).zip(&self.deviation);
            for (sum, ((centre, shift), deviation)) in sums.iter_mut().zip(columns) {
                *sum = (unit * *sum - (centre - shift) * total) / deviation;
            }
        });
        sums
    }
}

fn dense_sums(features: &Matrix, slopes: &[f64], outputs: usize, precision: Precision) -> Accumulator {
    let block = features.block_rows(outputs, precision);
    let parts = split_evenly(0..features.rows(), features.row_work(outputs)).into_par_iter().map(|rows| {
        let mut sums = Accumulator::new(features, outputs);
        for own in rows.clone().step_by(block).map(|first| first..rows.end.min(first + block)) {
            let narrow = slopes[own.start * outputs..own.end * outputs].iter().map(|&slope| slope as f32);
            sums.add(features, own, &mut narrow.collect::<Vec<_>>(), precision);
        }
        sums.settle(features);
        sums
    });
    let joined = parts.collect::<Vec<_>>().into_iter().reduce(|mut all, part| {
        update(&mut all.settled, &part.settled, |sum, part| sum + part);
        update(&mut all.totals, &part.totals, |sum, part| sum + part);
        all
    });
    joined.expect("there is at least one task")
}
