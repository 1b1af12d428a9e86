//! An estimate of the inverse Hessian, which is what keeps the number of passes small.
//!
//! Outputs are treated apart. Within the subspace where the rows vary most, each output has its own
//! dense block, from rows drawn in proportion to their curvature. Outside it there is a diagonal.
//! The subspace grows as passes are spent, so preconditioning never costs much more than they do.

use faer::linalg::solvers::{Llt, Solve};
use faer::{Accum, ColMut, Mat, MatMut, MatRef, Par, Side};
use rand::Rng;
use rayon::prelude::*;

use super::curvature::{draw, totals, visit};
use super::source::Source;
use super::subspace::{Subspace, gram};
use crate::Result;
use crate::random::{Random, seeded};

/// The share of each block that assumes all rows bend alike, which guards against a thin sample.
const PRIOR: f32 = 0.05;
/// The most numbers in all blocks together, and in the basis.
const MOST_NUMBERS: usize = 1 << 25;

pub(super) struct Preconditioner {
    subspace: Subspace,
    /// For each output, the Hessian in the subspace and the bias. `None` if it could not be factored.
    blocks: Vec<Option<Llt<f32>>>,
    /// Each output's mean curvature.
    curvature: Vec<f64>,
    /// The variance left outside the subspace in each column.
    outside: Vec<f64>,
    l2: f64,
    compares_outputs: bool,
    /// The blocks before the penalty, and the rows' curvatures that they were built from.
    sampled: (Vec<Mat<f32>>, Vec<f32>),
    random: Random,
}

/// The largest rank whose set-up costs no more than a few passes, or half of those spent.
fn affordable_rank(source: &Source, passes: usize) -> usize {
    let (columns, outputs) = (source.columns(), source.problem.outputs);
    // Costs are in dense multiply-adds. A sparse one is slower, and so is the loss itself.
    let per_row = source.entries / source.rows * if source.problem.features.is_sparse() { 8.0 } else { 1.0 };
    let pass = source.rows * (2.0 * per_row + 100.0) * source.problem.loss.width() as f64;
    let budget =
        (pass * (passes as f64 * crate::knob("GROW", 0.25)).max(crate::knob("BUDGET", 2.0))).max(3e7);
    let fits = |&rank: &usize| {
        let (r, d, k) = (rank as f64, columns as f64, outputs as f64);
        let sample = (Subspace::sample_size(rank) as f64).min(source.rows);
        let search = if rank < columns { 2.0 * sample * per_row * r + 12.0 * d * r * r } else { 0.0 };
        let blocks = 2.0 * sample * per_row * r + k * (0.3 * sample + r) * r * r;
        search + blocks <= budget
            && 8.0 * d * r * (k + 8.0) <= pass.max(1e7)
            && rank * (rank * outputs).max(columns) <= MOST_NUMBERS
    };
    let ranks = [2048, 1024, 512, 256, 128, 64, 32, 16, 8].into_iter();
    let ranks = ranks.filter(|&rank| rank < columns * 3 / 4 && rank as f64 <= source.rows);
    std::iter::once(columns).chain(ranks).find(fits).unwrap_or(0)
}

/// Removes what the rows of a matrix have in common. A loss that compares outputs cannot see that part,
/// so the optimum has none.
fn centre(matrix: &mut [f64], columns: usize) {
    let (mut mean, share) = (vec![0.0; columns], columns as f64 / matrix.len() as f64);
    matrix.chunks_exact(columns).for_each(|row| mean.iter_mut().zip(row).for_each(|(mean, value)| *mean += share * value));
    matrix.chunks_exact_mut(columns).for_each(|row| row.iter_mut().zip(&mean).for_each(|(value, mean)| *value -= mean));
}

impl Preconditioner {
    pub(super) fn new(source: &Source, seed: u64) -> Self {
        Self {
            subspace: Subspace::empty(source.columns()),
            blocks: Vec::new(),
            curvature: vec![1.0; source.problem.outputs],
            outside: Vec::new(),
            l2: f64::NAN,
compares_outputs: source.problem.loss.compares_outputs(),
            sampled: (Vec::new(), Vec::new()),
            random: seeded(seed.wrapping_add(source.cluster.rank() as u64)),
        }
    }

    /// Rebuilds whatever the last point, the penalty or a larger budget has put out of date.
    pub(super) fn refresh(&mut self, source: &Source, l2: f64, passes: usize) -> Result<()> {
        let t0 = std::time::Instant::now();
        let rank = affordable_rank(source, passes);
        if rank > self.subspace.rank() {
            self.subspace = Subspace::new(source, rank, &mut self.random)?;
            self.sampled = (Vec::new(), Vec::new());
        }
        let t1 = t0.elapsed();
        let (by_row, by_output) = totals(source)?;
        let mean = crate::simd::math::sum_f64(&by_row) / by_row.len() as f64;
        // With no sample yet, the blocks assume that all rows bend alike.
        let before = |row: usize| self.sampled.1.get(row).map_or(mean, |&before| before.into());
        let change = by_row.iter().enumerate().map(|(row, &now)| (f64::from(now) - before(row)).abs()).sum();
        let mut sums = [change, mean * by_row.len() as f64];
        source.cluster.sum(&mut sums);
        let stale = self.subspace.rank() > 0 && sums[0] > crate::knob("STALE", 0.25) * sums[1];
        if stale {
            self.sampled = (self.sample_blocks(source, &by_row)?, by_row);
        }

        let floor = (1e-3 * by_output.iter().sum::<f64>() / by_output.len() as f64)
            .max(1e-3 * l2.min(1.0))
            .max(1e-30);
        self.curvature = by_output.iter().map(|curvature| curvature.max(floor)).collect();
        let tail = self.subspace.tail * crate::knob("TAIL", 0.5);
        self.outside =
            source.coordinates.spread.iter().map(|spread| spread.min(tail.max(1e-6 * spread))).collect();
        self.l2 = l2;
        let (bias, spread) = (source.bias, &source.coordinates.spread);
        // A thin sample can miss a rare column altogether. Its full variance keeps the step finite.
        let variances: Vec<f32> = (self.subspace.basis.col_iter())
            .map(|vector| {
                vector.iter().zip(spread).map(|(&part, spread)| f64::from(part * part) * spread).sum::<f64>()
                    as f32
            })
            .collect();
        self.blocks = (0..self.curvature.len())
            .into_par_iter()
            .map(|output| self.factor(output, bias, &variances))
            .collect();
        if crate::knob("TRACE", 0.0) > 0.0 {
            eprintln!(
                "  refresh rank {} change {:.2} stale {stale} c {:.4} tail {:.4} {t1:?} {:?}",
                self.subspace.rank(),
                sums[0] / sums[1],
                self.curvature[0],
                self.subspace.tail,
                t0.elapsed()
            );
        }
        Ok(())
    }

    /// Each output's `mean(curvature · z zᵀ)`, for `z` the row in the subspace followed by a 1.
    fn sample_blocks(&mut self, source: &Source, by_row: &[f32]) -> Result<Vec<Mat<f32>>> {
        let (rank, outputs) = (self.subspace.rank(), source.problem.outputs);
        let size = Subspace::sample_size(rank);
        let pool = draw(
            by_row,
            source.share((size * crate::knob("POOL", 2.0) as usize).max(64 * outputs)),
            &mut self.random,
        );
        let rows: Vec<usize> = pool.iter().map(|&(row, _)| row).collect();
        let projected = source.project(&rows, self.subspace.basis.as_ref())?;

        let mut places = vec![usize::MAX; by_row.len()];
        rows.iter().enumerate().for_each(|(place, &row)| places[row] = place);
        let parts = visit(source, |found: &mut Vec<(u32, u32, f32)>, segment, row, curvature| {
            if places[row] != usize::MAX {
                let bent =
                    segment.outputs.iter().zip(curvature).filter(|&(_, &value)| value > 1e-3 * by_row[row]);
                found.extend(bent.map(|(&output, value)| {
                    (output as u32, places[row] as u32, value * pool[places[row]].1)
                }));
            }
        })?;
        let mut by_output = vec![(Vec::new(), Vec::new()); outputs];
        for (output, place, weight) in parts.into_iter().flatten() {
            by_output[output as usize].0.push(place as usize);
            by_output[output as usize].1.push(weight / source.normaliser as f32);
        }

        let (seed, count) =
            (self.random.random::<u64>(), source.share(if outputs == 1 { 2 * size } else { size }));
        let block = |(output, (places, weights)): (usize, (Vec<usize>, Vec<f32>))| {
            let mut scaled = Vec::with_capacity(count.min(places.len()) * (rank + 1));
            for (index, boost) in draw(&weights, count, &mut seeded(seed.wrapping_add(output as u64))) {
                let root = (weights[index] * boost).sqrt();
                scaled.extend(projected[places[index] * rank..][..rank].iter().map(|value| root * value));
                scaled.push(root);
            }
            gram(&scaled, rank + 1)
        };
        let mut blocks: Vec<_> = by_output.into_par_iter().enumerate().map(block).collect();
        source.sum_lower(&mut blocks);
        Ok(blocks)
    }

    fn factor(&self, output: usize, bias: bool, variances: &[f32]) -> Option<Llt<f32>> {
        let (rank, sampled) = (self.subspace.rank(), self.sampled.0.get(output));
        let size = rank + usize::from(bias);
        let prior = self.curvature[output] as f32
            * if sampled.is_some() { crate::knob("PRIOR", PRIOR as f64) as f32 } else { 1.0 };
        let mut block = Mat::from_fn(size, size, |i, j| {
            let alike = if i.max(j) < rank { self.subspace.moments[(i, j)] } else { f32::from(i == j) };
            prior * alike + sampled.map_or(0.0, |sampled| sampled[(i, j)])
        });
        for (index, variance) in variances.iter().enumerate() {
            let unseen = (1e-2 * variance - self.subspace.moments[(index, index)]).max(0.0);
            block[(index, index)] += self.l2 as f32 + prior * unseen + 1e-30;
        }
        // Collinear columns leave it singular, to `f32`, until the diagonal is lifted.
        [1e-6, 1e-4, 1e-2].into_iter().find_map(|lift| {
            (0..size).for_each(|index| block[(index, index)] *= 1.0 + lift);
            block.llt(Side::Lower).ok()
        })
    }

    /// For the biases alone.
    pub(super) fn apply_to_bias(&self, gradient: &mut [f64]) {
        gradient.iter_mut().zip(&self.curvature).for_each(|(slope, curvature)| *slope /= curvature);
    }

    /// For the weights [outputs, columns] followed by any biases.
    pub(super) fn apply(&self, gradient: &mut [f64]) {
        self.apply_by_output(gradient);
        if self.compares_outputs {
            let (weights, biases) = gradient.split_at_mut(self.curvature.len() * self.outside.len());
            centre(weights, self.outside.len());
            centre(biases, 1);
        }
    }

    fn apply_by_output(&self, gradient: &mut [f64]) {
        let (basis, outputs) = (self.subspace.basis.as_ref(), self.curvature.len());
        let (columns, rank) = basis.shape();
        let (weights, biases) = gradient.split_at_mut(outputs * columns);
        let diagonal =
            |output: usize, spread: f64| (self.curvature[output] * spread + self.l2).max(1e-30).recip();
        if rank == 0 {
            weights.par_chunks_mut(columns).enumerate().for_each(|(output, row)| {
                row.iter_mut()
                    .zip(&self.outside)
                    .for_each(|(slope, &spread)| *slope *= diagonal(output, spread));
            });
            return self.apply_to_bias(biases);
        }
        let product = |to: MatMut<f32>, accum, left: MatRef<f32>, right: MatRef<f32>, factor: f32| {
            faer::linalg::matmul::matmul(to, accum, left, right, factor, Par::Seq);
        };
        let mut rest =
            Mat::from_fn(columns, outputs, |column, output| weights[output * columns + column] as f32);
        let mut inside = Mat::zeros(rank, outputs);
        product(inside.as_mut(), Accum::Replace, basis.transpose(), rest.as_ref(), 1.0);
        product(rest.as_mut(), Accum::Add, basis, inside.as_ref(), -1.0);
        for output in 0..outputs {
            let pairs = rest.col_as_slice_mut(output).iter_mut().zip(&self.outside);
            pairs.for_each(|(slope, &spread)| {
                *slope *= if rank < columns { diagonal(output, spread) as f32 } else { 0.0 }
            });

            let mut solved = inside.col_as_slice(output).to_vec();
            solved.extend(biases.get(output).map(|&slope| slope as f32));
            if let Some(block) = &self.blocks[output] {
                block.solve_in_place(ColMut::from_slice_mut(&mut solved));
            }
            inside.col_as_slice_mut(output).copy_from_slice(&solved[..rank]);
            if let Some(bias) = biases.get_mut(output) {
                *bias = solved[rank].into();
            }
        }
        // What the diagonal moved into the subspace is taken out again.
        product(inside.as_mut(), Accum::Add, basis.transpose(), rest.as_ref(), -1.0);
        product(rest.as_mut(), Accum::Add, basis, inside.as_ref(), 1.0);
        for (output, row) in weights.chunks_exact_mut(columns).enumerate() {
            row.iter_mut().zip(rest.col_as_slice(output)).for_each(|(slope, &step)| *slope = step.into());
        }
    }
}
