//! The loss's Hessian in the subspace, from rows drawn in proportion to their curvature.

use faer::Mat;
use rand::Rng;
use rayon::prelude::*;

use super::curvature::{draw, visit};
use super::linalg::gram;
use super::source::Source;
use super::subspace::Subspace;
use crate::Result;
use crate::loss::Wants;
use crate::system::random::{Random, seeded};

/// Blocks of `mean(curvature · z zᵀ)`, for `z` a row in the subspace followed by a 1.
pub(super) struct SampledHessian {
    /// Lower triangles: one for each output, or if `coupled` for each pair of outputs `a > b`.
    blocks: Vec<Mat<f32>>,
    pub(super) coupled: bool,
    outputs: usize,
    /// The curvature of each output that the blocks hold.
    pub(super) held: Vec<f64>,
    /// Each of this process's rows' total curvature at the time.
    pub(super) by_row: Vec<f32>,
}

fn pair(a: usize, b: usize) -> usize {
    a * (a - 1) / 2 + b
}

/// The blocks that add up to an output's own.
fn own_blocks(output: usize, outputs: usize, coupled: bool) -> impl Iterator<Item = usize> {
    let others = (0..outputs).filter(move |&other| coupled && other != output);
    others.map(move |other| pair(output.max(other), output.min(other))).chain((!coupled).then_some(output))
}

impl SampledHessian {
    pub(super) fn new(
        source: &Source,
        subspace: &Subspace,
        by_row: Vec<f32>,
        coupled: bool,
        random: &mut Random,
    ) -> Result<Self> {
        let (rank, outputs) = (subspace.rank(), source.problem.outputs);
        let size = Subspace::sample_size(rank);
        let pool = draw(&by_row, source.share((2 * size).max(64 * outputs)), random);
        let rows: Vec<usize> = pool.iter().map(|&(row, _)| row).collect();
        let projected = source.project(&rows, subspace.basis.as_ref())?;

        let (mut places, normaliser) = (vec![None; by_row.len()], source.normaliser as f32);
        (0..).zip(&rows).for_each(|(place, &row)| places[row] = Some(place));
        let parts = visit(
            source,
            Wants::Curvature,
            |found: &mut Vec<(usize, u32, f32)>, segment, row, _, curvature| {
                let Some(place) = places[row] else { return };
                let boost = pool[place as usize].1 / normaliser;
                let bent =
                    segment.outputs.iter().zip(curvature).filter(|&(_, &value)| value > 1e-3 * by_row[row]);
                for (&a, &own) in bent.clone() {
                    if !coupled {
                        found.push((a, place, own * boost));
                        continue;
                    }
                    // A loss that compares outputs bends along their differences. Sharing each output's
                    // curvature among its pairs like this is exact for the max rule and for two contenders.
                    for (&b, &other) in bent.clone().take_while(|other| *other.0 < a) {
                        let rest = (by_row[row] - own.max(other)).max(own.min(other));
                        found.push((pair(a, b), place, own / rest * other * boost));
                    }
                }
            },
        )?;
        let mut by_block = vec![(Vec::new(), Vec::new()); if coupled { pair(outputs, 0) } else { outputs }];
        for (block, place, weight) in parts.into_iter().flatten() {
            by_block[block].0.push(place as usize);
            by_block[block].1.push(weight);
        }

        let (seed, count) =
            (random.random::<u64>(), source.share(size.min(12 * size / by_block.len()).max(size / 4)));
        let block = |(block, (places, weights)): (usize, (Vec<usize>, Vec<f32>))| {
            let mut scaled = Vec::with_capacity(count.min(places.len()) * (rank + 1));
            for (index, boost) in draw(&weights, count, &mut seeded(seed.wrapping_add(block as u64))) {
                let root = (weights[index] * boost).sqrt();
                scaled.extend(projected[places[index] * rank..][..rank].iter().map(|value| root * value));
                scaled.push(root);
            }
            gram(&scaled, rank + 1)
        };
        let mut blocks: Vec<_> = by_block.into_par_iter().enumerate().map(block).collect();
        source.sum_lower(&mut blocks);
        // A block's corner is its total curvature.
        let corner = |block: usize| f64::from(blocks[block][(rank, rank)]);
        let held =
            (0..outputs).map(|output| own_blocks(output, outputs, coupled).map(corner).sum()).collect();
        Ok(Self { blocks, coupled, outputs, held, by_row })
    }

    /// Adds an output's own block to the lower triangle of `matrix`.
    pub(super) fn add_diagonal(&self, output: usize, matrix: &mut Mat<f32>) {
        let size = matrix.nrows();
        for block in own_blocks(output, self.outputs, self.coupled) {
            *matrix += self.blocks[block].submatrix(0, 0, size, size);
        }
    }

    /// The lower triangle of the Hessian of all outputs together, around the given diagonal blocks.
    pub(super) fn couple(&self, diagonal: &[Mat<f32>]) -> Mat<f32> {
        let size = diagonal[0].nrows();
        let mut all = Mat::zeros(self.outputs * size, self.outputs * size);
        for (a, own) in diagonal.iter().enumerate() {
            all.submatrix_mut(a * size, a * size, size, size).copy_from(own);
            for b in 0..a {
                let shared = &self.blocks[pair(a, b)];
                let full = Mat::from_fn(size, size, |i, j| -shared[(i.max(j), i.min(j))]);
                all.submatrix_mut(a * size, b * size, size, size).copy_from(full);
            }
        }
        all
    }
}
