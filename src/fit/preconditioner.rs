//! An estimate of the inverse Hessian, which is what keeps the number of passes small.
//!
//! Within the subspace where the rows vary most it is dense: a block for each output, or one for all
//! of them together. Outside that subspace it is diagonal.

use faer::{Accum, Mat, MatMut, MatRef, Par};
use rayon::prelude::*;

use super::budget::Budget;
use super::curvature::totals;
use super::hessian::SampledHessian;
use super::linalg::Cholesky;
use super::source::Source;
use super::subspace::Subspace;
use crate::Result;
use crate::random::{Random, seeded};
use crate::simd::math;

pub(super) struct Preconditioner {
    subspace: Subspace,
    /// Without one, all rows are taken to bend alike.
    sampled: Option<SampledHessian>,
    /// The Hessian in the subspace and the bias: one block for each output, or one for all.
    blocks: Vec<Cholesky>,
    /// Each output's mean curvature.
    curvature: Vec<f64>,
    /// The variance left outside the subspace in each column.
    outside: Vec<f64>,
    l2: f64,
    compares_outputs: bool,
    random: Random,
}

impl Preconditioner {
    pub(super) fn new(source: &Source, seed: u64) -> Self {
        Self {
            subspace: Subspace::empty(source.columns()),
            sampled: None,
            blocks: Vec::new(),
            curvature: vec![0.0; source.problem.outputs],
            outside: Vec::new(),
            l2: f64::NAN,
            compares_outputs: source.problem.loss.compares_outputs(),
            random: seeded(seed.wrapping_add(source.cluster.rank() as u64)),
        }
    }

    /// The mean curvature of a row, over all its outputs.
    pub(super) fn total_curvature(&self) -> f64 {
        self.curvature.iter().sum()
    }

    /// Rebuilds whatever the last point, the penalty or a larger budget has put out of date. Returns
    /// about how many passes a rebuild costs.
    pub(super) fn refresh(&mut self, source: &Source, l2: f64, passes: usize) -> Result<f64> {
        let budget = Budget::new(source, passes);
        if budget.rank() > self.subspace.rank() {
            self.subspace = Subspace::new(source, budget.rank(), &mut self.random)?;
            (self.sampled, self.l2) = (None, f64::NAN);
        }
        let rank = self.subspace.rank();
        let (by_row, by_output) = totals(source)?;
        let change = self.change(&by_row, source);
        let coupled = budget.couples(rank) || self.sampled.as_ref().is_some_and(|sampled| sampled.coupled);
        // A fit that has gone on for long is one in which a few rows matter much.
        let stale = rank > 0 && change > if passes < 24 { 0.25 } else { 0.02 };
        if stale {
            self.sampled =
                Some(SampledHessian::new(source, &self.subspace, by_row, coupled, &mut self.random)?);
        }

        let floor = (1e-3 * by_output.iter().sum::<f64>() / by_output.len() as f64)
            .max(1e-3 * l2.min(1.0))
            .max(1e-30);
        self.curvature = by_output.iter().map(|curvature| curvature.max(floor)).collect();
        // The variances outside run from the tail down, so the diagonal aims between.
        let tail = 0.5 * self.subspace.tail;
        self.outside =
            source.coordinates.spread.iter().map(|spread| spread.min(tail.max(1e-6 * spread))).collect();
        if stale || l2 != self.l2 || self.sampled.is_none() {
            self.l2 = l2;
            self.factor(source.bias, passes);
        }
        Ok(budget.passes_to_rebuild(rank, coupled))
    }

    /// The share of the rows' curvature that has moved since the blocks were sampled.
    fn change(&self, by_row: &[f32], source: &Source) -> f64 {
        let total = math::sum_f64(by_row);
        let mean = (total / by_row.len() as f64) as f32;
        let before = |row: usize| self.sampled.as_ref().map_or(mean, |sampled| sampled.by_row[row]);
        let mut sums =
            [by_row.iter().enumerate().map(|(row, now)| f64::from(now - before(row)).abs()).sum(), total];
        source.cluster.sum(&mut sums);
        sums[0] / sums[1].max(1e-300)
    }

    fn factor(&mut self, bias: bool, passes: usize) {
        let (rank, moments) = (self.subspace.rank(), &self.subspace.moments);
        let size = rank + usize::from(bias);
        // Some of "all rows bend alike" stays, to guard against a thin sample and against rows that
        // are about to bend. Less is needed as steps get short.
        let prior = if self.sampled.is_some() { (0.2 / (10.0 + passes as f64)).max(1e-3) } else { 1.0 };
        let block = |output: usize| {
            let alike = (prior * self.curvature[output]) as f32;
            let mut block = Mat::from_fn(size, size, |i, j| {
                alike * if i.max(j) < rank { moments[(i, j)] } else { f32::from(i == j) }
            });
            (0..rank).for_each(|index| block[(index, index)] += self.l2 as f32 + 1e-30);
            self.sampled.iter().for_each(|sampled| sampled.add_diagonal(output, &mut block));
            block
        };
        let blocks = (0..self.curvature.len()).into_par_iter().map(block);
        self.blocks = match self.sampled.as_ref().filter(|sampled| sampled.coupled) {
            Some(sampled) => vec![Cholesky::new(&sampled.couple(&blocks.collect::<Vec<_>>()))],
            None if rank == 0 => Vec::new(),
            None => blocks.map(|block| Cholesky::new(&block)).collect(),
        };
    }

    /// For the biases alone.
    pub(super) fn apply_to_bias(&self, gradient: &mut [f64]) {
        gradient.iter_mut().zip(&self.curvature).for_each(|(slope, curvature)| *slope /= curvature);
    }

    /// For the weights [outputs, columns] followed by any biases.
    pub(super) fn apply(&self, gradient: &mut [f64]) {
        let columns = self.outside.len();
        let (weights, biases) = gradient.split_at_mut(self.curvature.len() * columns);
        if self.subspace.rank() == 0 {
            weights.par_chunks_mut(columns).enumerate().for_each(|(output, row)| {
                row.iter_mut().zip(self.diagonal(output)).for_each(|(slope, inverse)| *slope *= inverse);
            });
            self.apply_to_bias(biases);
        } else {
            self.apply_with_subspace(weights, biases);
        }
        if self.compares_outputs {
            centre(weights, columns);
            centre(biases, 1);
        }
    }

    fn diagonal(&self, output: usize) -> impl Iterator<Item = f64> + '_ {
        self.outside.iter().map(move |spread| (self.curvature[output] * spread + self.l2 + 1e-30).recip())
    }

    fn apply_with_subspace(&self, weights: &mut [f64], biases: &mut [f64]) {
        let (basis, outputs) = (self.subspace.basis.as_ref(), self.curvature.len());
        let (columns, rank) = basis.shape();
        let add_product = |to: MatMut<f32>, factor: f32, left: MatRef<f32>, right: MatRef<f32>| {
            let threads = if columns * rank * outputs > 1 << 25 { Par::rayon(0) } else { Par::Seq };
            faer::linalg::matmul::matmul(to, Accum::Add, left, right, factor, threads);
        };
        // Each output's column of `inside` is its gradient in the subspace, followed by its bias's.
        let size = rank + biases.len() / outputs;
        let mut stacked = vec![0.0; size * outputs];
        let mut rest: Vec<f32> = weights.iter().map(|&slope| slope as f32).collect();
        let mut rest = MatMut::from_column_major_slice_mut(&mut rest, columns, outputs);
        let mut inside = MatMut::from_column_major_slice_mut(&mut stacked, size, outputs);
        add_product(inside.as_mut().subrows_mut(0, rank), 1.0, basis.transpose(), rest.as_ref());
        add_product(rest.as_mut(), -1.0, basis, inside.as_ref().subrows(0, rank));
        biases.iter().enumerate().for_each(|(output, &slope)| inside[(rank, output)] = slope as f32);
        for (output, slopes) in rest.as_mut().col_iter_mut().enumerate() {
            let scaled = slopes.iter_mut().zip(self.diagonal(output));
            scaled.for_each(|(slope, inverse)| *slope *= if rank < columns { inverse as f32 } else { 0.0 });
        }

        let parts = stacked.par_chunks_mut(size * outputs / self.blocks.len()).zip(&self.blocks);
        parts.with_min_len((1 << 20) / (size * size) + 1).for_each(|(part, block)| block.solve(part));

        // What the diagonal moved into the subspace is taken out again.
        let mut inside = MatMut::from_column_major_slice_mut(&mut stacked, size, outputs);
        add_product(inside.as_mut().subrows_mut(0, rank), -1.0, basis.transpose(), rest.as_ref());
        add_product(rest.as_mut(), 1.0, basis, inside.as_ref().subrows(0, rank));
        biases.iter_mut().enumerate().for_each(|(output, step)| *step = inside[(rank, output)].into());
        for (row, steps) in weights.chunks_exact_mut(columns).zip(rest.as_ref().col_iter()) {
            row.iter_mut().zip(steps.iter()).for_each(|(slope, &step)| *slope = step.into());
        }
    }
}

/// Removes what the rows of a matrix have in common. A loss that compares outputs cannot see that part,
/// so the optimum has none.
fn centre(matrix: &mut [f64], columns: usize) {
    let (mut mean, share) = (vec![0.0; columns], columns as f64 / matrix.len() as f64);
    for row in matrix.chunks_exact(columns) {
        mean.iter_mut().zip(row).for_each(|(mean, value)| *mean += share * value);
    }
    for row in matrix.chunks_exact_mut(columns) {
        row.iter_mut().zip(&mean).for_each(|(value, mean)| *value -= mean);
    }
}
