//! Products with a subproblem's centred rows `X`, in `f64`, on all cores and over all processes.

use std::ops::Range;

use faer::Mat;
use rayon::prelude::*;

use super::Subproblem;
use crate::cluster::Cluster;
use crate::matrix::{PreciseRows, split_evenly};
use crate::simd::Doubles;
use crate::simd::vector::zipped;

/// Up to this many features stay in cache, so they are converted once.
const MOST_KEPT: usize = 1 << 19;
/// The rows in a block that are enough for a matrix product to run at full speed.
const BLOCK: usize = 256;

pub(super) struct Design<'a> {
    pub(super) problem: &'a Subproblem,
    pub(super) cluster: &'a dyn Cluster,
    /// Blocks of `BLOCK` rows, or none if rows are converted as they are needed.
    kept: Vec<PreciseRows<'a>>,
}

impl<'a> Design<'a> {
    pub(super) fn streamed(problem: &'a Subproblem, cluster: &'a dyn Cluster) -> Self {
        Self { problem, cluster, kept: Vec::new() }
    }

    pub(super) fn new(problem: &'a Subproblem, cluster: &'a dyn Cluster) -> Self {
        let rows = if problem.features.entries() <= MOST_KEPT { problem.features.rows() } else { 0 };
        let load = |first: usize| {
            let mut block = PreciseRows::new(&problem.features, &problem.centre);
            block.load(first..rows.min(first + BLOCK), 0..problem.centre.len());
            block
        };
        Self { problem, cluster, kept: (0..rows).step_by(BLOCK).map(load).collect() }
    }

    /// Shows `visit` each block, which will be multiplied by `vectors` vectors, whole or in panels. Each of
    /// up to `most_tasks` threads gathers into its own `T`; they are returned in row order.
    pub(super) fn gather<T: Send>(
        &self,
        vectors: usize,
        is_whole: bool,
        most_tasks: usize,
        start: impl Fn() -> T + Sync,
        visit: impl Fn(&mut T, Range<usize>, &PreciseRows) + Sync,
    ) -> Vec<T> {
        let (Subproblem { features, centre, .. }, kept) = (self.problem, &self.kept);
        let blocks = features.rows().div_ceil(BLOCK);
        let mut tasks = split_evenly(0..blocks, BLOCK * features.row_work(vectors) / 2);
        if tasks.len() > most_tasks {
            tasks = (0..most_tasks)
                .map(|task| task * blocks / most_tasks..(task + 1) * blocks / most_tasks)
                .collect();
        }
        let task = |blocks: Range<usize>| {
            let (mut gathered, end) = (start(), features.rows().min(blocks.end * BLOCK));
            if !kept.is_empty() {
                blocks.for_each(|block| {
                    visit(&mut gathered, block * BLOCK..end.min((block + 1) * BLOCK), &kept[block])
                });
                return gathered;
            }
            let mut block = PreciseRows::new(features, centre);
            let (panels, capacity) = if is_whole {
                (std::iter::once(0..centre.len()).collect(), BLOCK)
            } else {
                features.panels()
            };
            for rows in
                (blocks.start * BLOCK..end).step_by(capacity).map(|first| first..end.min(first + capacity))
            {
                for columns in &panels {
                    block.load(rows.clone(), columns.clone());
                    visit(&mut gathered, rows.clone(), &block);
                }
            }
            gathered
        };
        tasks.into_par_iter().map(task).collect()
    }

    /// `X Wᵀ`, [rows, outputs], for `weights` [outputs, columns].
    pub(super) fn times(&self, weights: &[f64]) -> Vec<f64> {
        let (outputs, weights) =
            (weights.len() / self.problem.centre.len(), self.problem.features.arranged(weights));
        let add =
            |(first, scores): &mut (Option<usize>, Vec<f64>), rows: Range<usize>, block: &PreciseRows| {
                let first = *first.get_or_insert(rows.start);
                scores.resize((rows.end - first) * outputs, 0.0);
                block.add_scores(&weights, &mut scores[(rows.start - first) * outputs..]);
            };
        self.gather(outputs, false, usize::MAX, Default::default, add)
            .into_iter()
            .map(|part| part.1)
            .collect::<Vec<_>>()
            .concat()
    }

    /// `Cᵀ X`, [outputs, columns], for `coefficients` [rows, outputs]. The features may be `squared`.
    pub(super) fn sums(&self, coefficients: &[f64], outputs: usize, squared: bool) -> Vec<f64> {
        let features = &self.problem.features;
        let zeros = || features.arranged_zeros(outputs);
        let add = |sums: &mut Doubles, rows: Range<usize>, block: &PreciseRows| {
            let coefficients = &coefficients[rows.start * outputs..rows.end * outputs];
            if squared {
                block.squared().add_sums(coefficients, sums)
            } else {
                block.add_sums(coefficients, sums)
            }
        };
        let parts = self
            .gather(outputs, false, usize::MAX, zeros, add)
            .into_iter()
            .map(|part| features.unarranged(&part));
        let mut sums =
            parts.reduce(|sums, part| zipped(&sums, &part, |sum, part| sum + part)).unwrap_or_default();
        self.cluster.sum(&mut sums);
        sums
    }

    /// The lower triangles of `Σ_i c_i [x_i, 1] [x_i, 1]ᵀ` for `count` sets of coefficients `c ≥ 0`. Given
    /// some rows, `coefficients` returns theirs as [rows, count].
    pub(super) fn grams(
        &self,
        count: usize,
        coefficients: impl Fn(Range<usize>) -> Vec<f64> + Sync,
    ) -> Vec<Mat<f64>> {
        let size = self.problem.centre.len() + 1;
        // Each thread has its own copy of the matrices, so very large ones are shared out within a product.
        let most_tasks = if count * size * size > 1 << 23 { 1 } else { usize::MAX };
        let par = if most_tasks == 1 { faer::Par::rayon(0) } else { faer::Par::Seq };
        let add = |(grams, scratch): &mut (Vec<Mat<f64>>, Vec<f64>),
                   rows: Range<usize>,
                   block: &PreciseRows| {
            let coefficients = coefficients(rows);
            for (index, gram) in grams.iter_mut().enumerate() {
                block.add_gram(coefficients.iter().skip(index).step_by(count).copied(), gram, scratch, par);
            }
        };
        let zeros = || ((0..count).map(|_| Mat::zeros(size, size)).collect(), Vec::new());
        let mut parts = self.gather(count * size, true, most_tasks, zeros, add);
        let mut grams = parts.swap_remove(0).0;
        parts.iter().for_each(|part| grams.iter_mut().zip(&part.0).for_each(|(gram, part)| *gram += part));
        self.cluster.sum_lower(&mut grams, |sum| sum);
        grams
    }
}
