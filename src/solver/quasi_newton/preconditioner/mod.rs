//! An estimate of the inverse Hessian, which is what keeps the number of passes small.
//!
//! Within the subspace where the rows vary most it is dense: a block for each output.
//! Outside that subspace it is diagonal.

mod hessian;
mod linalg;
mod subspace;

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatMut, MatRef, Par};
use rayon::prelude::*;

use super::budget::Budget;
use super::curvature::totals;
use super::design::Design;
use crate::Result;
use crate::simd::vector::{CHUNK, bands, centre, short_dot};
use crate::simd::{math, vectorize};
use crate::solver::cholesky::Cholesky;
use crate::system::pages::zeros;
use crate::system::random::Random;
use hessian::SampledHessian;
pub(super) use subspace::Subspace;

/// Collinear columns leave a block singular, to `f32`, until its diagonal is lifted.
const LIFTS: [f32; 4] = [1e-6, 3e-5, 1e-3, 3e-2];
/// The blocks are sampled again once this share of the rows' curvature has moved.
const STALE: f64 = 0.2;

pub(super) struct Preconditioner {
    subspace: Subspace,
    /// Without one, all rows are taken to have the same curvature.
    sampled: Option<SampledHessian>,
    /// The Hessian in the subspace and the bias, one block for each output.
    blocks: Vec<Cholesky<f32>>,
    /// Each output's mean curvature.
    curvature: Vec<f64>,
    /// The variance left outside the subspace in each column.
    outside: Vec<f64>,
    /// The mean of rows that are not centred. With no subspace to hold it, it is by far the stiffest direction.
    mean: Option<Vec<f64>>,
    l2: f64,
    compares_outputs: bool,
}

impl Preconditioner {
    pub(super) fn new(design: &Design) -> Self {
        Self {
            subspace: Subspace::empty(design.columns()),
            sampled: None,
            blocks: Vec::new(),
            curvature: vec![0.0; design.batch.outputs],
            outside: Vec::new(),
            mean: (!design.coordinates.is_centred).then(|| design.coordinates.mean.clone()),
            l2: f64::NAN,
            compares_outputs: design.batch.loss.compares_outputs(),
        }
    }

    /// Each output's mean curvature.
    pub(super) fn curvature(&self) -> &[f64] {
        &self.curvature
    }

    /// Rebuilds whatever the last point, the penalty or a larger budget has put out of date. Returns
    /// about how many passes a rebuild costs.
    pub(super) fn refresh(
        &mut self,
        design: &Design,
        l2: f64,
        passes: usize,
        random: &mut Random,
    ) -> Result<f64> {
        let budget = Budget::new(design, passes);
        if budget.rank() > self.subspace.rank() {
            self.subspace = Subspace::new(design, budget.rank(), random)?;
            (self.sampled, self.l2) = (None, f64::NAN);
        }
        let rank = self.subspace.rank();

        let (by_row, by_output) = totals(design)?;
        let change = self.change(&by_row, design);
        let stale = rank > 0 && change > STALE;
        if stale {
            self.sampled = Some(SampledHessian::new(design, &self.subspace, by_row, random)?);
        }

        // An output without curvature, as a hinge can leave it, would get an endless step.
        let floor = (1e-3 * by_output.iter().sum::<f64>() / by_output.len() as f64)
            .max(1e-3 * l2.min(1.0))
            .max(1e-30);
        self.curvature = by_output.iter().map(|curvature| curvature.max(floor)).collect();
        // The variances outside run from the tail down, so the diagonal aims between.
        let tail = 0.5 * self.subspace.tail;
        self.outside =
            design.coordinates.spread.iter().map(|spread| spread.min(tail.max(1e-6 * spread))).collect();
        if stale || l2 != self.l2 || self.sampled.is_none() {
            self.l2 = l2;
            self.factor(design.coordinates.has_bias, passes);
        }
        Ok(budget.passes_to_rebuild(rank))
    }

    /// The share of the rows' curvature that has moved since the blocks were sampled.
    fn change(&self, by_row: &[f32], design: &Design) -> f64 {
        let total = math::sum_f64(by_row);
        let mean = (total / by_row.len() as f64) as f32;
        let before = |row: usize| self.sampled.as_ref().map_or(mean, |sampled| sampled.by_row[row]);
        let mut sums =
            [by_row.iter().enumerate().map(|(row, now)| f64::from(now - before(row)).abs()).sum(), total];
        design.cluster.sum(&mut sums);
        sums[0] / sums[1].max(1e-300)
    }

    fn factor(&mut self, bias: bool, passes: usize) {
        let (rank, moments) = (self.subspace.rank(), &self.subspace.moments);
        let size = rank + usize::from(bias);
        // Some of the rows' plain second moment stays, to guard against a thin sample and against rows that
        // are about to gain curvature. Less is needed as steps get short.
        let prior = if self.sampled.is_some() { (0.2 / (10.0 + passes as f64)).max(1e-3) } else { 1.0 };
        let block = |output: usize| {
            // So does whatever curvature was spread too thinly to be sampled. A block's corner is what it
            // holds.
            let missing = self.sampled.as_ref().map_or(0.0, |sampled| {
                self.curvature[output] - f64::from(sampled.blocks[output][(rank, rank)])
            });
            let alike = (prior * self.curvature[output]).max(missing) as f32;
            let mut block = Mat::from_fn(size, size, |i, j| {
                alike * if i.max(j) < rank { moments[(i, j)] } else { f32::from(i == j) }
            });
            (0..rank).for_each(|index| block[(index, index)] += self.l2 as f32 + 1e-30);
            self.sampled
                .iter()
                .for_each(|sampled| block += sampled.blocks[output].submatrix(0, 0, size, size));
            Cholesky::new(&block, &LIFTS)
        };
        self.blocks = (0..self.curvature.len()).into_par_iter().filter(|_| rank > 0).map(block).collect();
    }

    fn divide_by_curvature(&self, gradient: &mut [f32]) {
        for (slope, curvature) in gradient.iter_mut().zip(&self.curvature) {
            *slope = (f64::from(*slope) / curvature) as f32;
        }
    }

    /// For the weights [outputs, columns] followed by any biases.
    pub(super) fn apply(&self, gradient: &mut [f32]) {
        let columns = self.outside.len();
        let (weights, biases) = gradient.split_at_mut(self.curvature.len() * columns);
        if self.subspace.rank() == 0 {
            self.apply_diagonal(weights);
            self.divide_by_curvature(biases);
        } else {
            self.apply_with_subspace(weights, biases);
        }
        self.drop_common(weights, columns);
        self.drop_common(biases, 1);
    }

    /// A loss that compares outputs cannot see what they have in common, so the optimum has none of that.
    fn drop_common(&self, matrix: &mut [f32], columns: usize) {
        if self.compares_outputs && !matrix.is_empty() {
            vectorize(
                #[inline(always)]
                || {
                    for mut band in bands(matrix, columns) {
                        centre(&mut band.rows);
                    }
                },
            );
        }
    }

    fn apply_diagonal(&self, weights: &mut [f32]) {
        let columns = self.outside.len();
        let rows = weights.par_chunks_mut(columns).zip(&self.curvature).with_min_len(CHUNK.div_ceil(columns));
        rows.for_each(|(row, &curvature)| {
            let inverse = |spread: &f64| (curvature * spread + self.l2 + 1e-30).recip();
            vectorize(
                #[inline(always)]
                || {
                    row.iter_mut()
                        .zip(&self.outside)
                        .for_each(|(slope, spread)| *slope = (f64::from(*slope) * inverse(spread)) as f32);
                    // The Sherman–Morrison formula adds `curvature · mean meanᵀ` to the diagonal.
                    let Some(mean) = self.mean.as_ref().filter(|_| self.subspace.rank() == 0) else { return };
                    let solved: Vec<f64> =
                        mean.iter().zip(&self.outside).map(|(mean, spread)| mean * inverse(spread)).collect();
                    let share = short_dot(mean, row) / (curvature.recip() + short_dot(mean, &solved));
                    row.iter_mut().zip(solved).for_each(|(step, solved)| *step -= (share * solved) as f32);
                },
            );
        });
    }

    fn apply_with_subspace(&self, weights: &mut [f32], biases: &mut [f32]) {
        let (basis, outputs) = (self.subspace.basis.as_ref(), self.curvature.len());
        let (columns, rank) = basis.shape();
        // Each output's column of `inside` is its gradient in the subspace, followed by its bias's.
        let size = rank + biases.len() / outputs;
        let mut inside = zeros(size * outputs);
        let project = |inside: &mut [f32], factor: f32, weights: &[f32]| {
            let inside = MatMut::from_column_major_slice_mut(inside, size, outputs).subrows_mut(0, rank);
            let weights = MatRef::from_column_major_slice(weights, columns, outputs);
            matmul(inside, Accum::Add, basis.transpose(), weights, factor, Par::Seq);
        };
        let expand = |weights: &mut [f32], factor: f32, inside: &[f32]| {
            let inside = MatRef::from_column_major_slice(inside, size, outputs).subrows(0, rank);
            let weights = MatMut::from_column_major_slice_mut(weights, columns, outputs);
            matmul(weights, Accum::Add, basis, inside, factor, Par::Seq);
        };
        inside.chunks_exact_mut(size).zip(&*biases).for_each(|(inside, &slope)| inside[rank] = slope);
        if rank < columns {
            project(&mut inside, 1.0, weights);
            expand(weights, -1.0, &inside);
            self.apply_diagonal(weights);
            self.solve_blocks(&mut inside);
            // What the diagonal moved into the subspace is taken out again.
            project(&mut inside, -1.0, weights);
            expand(weights, 1.0, &inside);
        } else {
            inside
                .chunks_exact_mut(size)
                .zip(weights.chunks_exact(rank))
                .for_each(|(to, from)| to[..rank].copy_from_slice(from));
            self.solve_blocks(&mut inside);
            weights
                .chunks_exact_mut(rank)
                .zip(inside.chunks_exact(size))
                .for_each(|(to, from)| to.copy_from_slice(&from[..rank]));
        }
        inside.chunks_exact(size).zip(biases).for_each(|(inside, step)| *step = inside[rank]);
    }

    fn solve_blocks(&self, inside: &mut [f32]) {
        let size = inside.len() / self.blocks.len();
        let parts = inside.par_chunks_mut(size).zip(&self.blocks);
        parts.with_min_len((1 << 20) / (size * size) + 1).for_each(|(part, block)| block.solve(part));
    }
}
