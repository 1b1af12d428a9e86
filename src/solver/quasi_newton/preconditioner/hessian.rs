//! The loss's Hessian in the subspace, from rows drawn in proportion to their curvature.

use faer::Mat;
use rand::RngExt;
use rayon::prelude::*;

use super::linalg::gram;
use super::subspace::Subspace;
use crate::Result;
use crate::loss::Wants;
use crate::solver::quasi_newton::curvature::{draw, visit};
use crate::solver::quasi_newton::design::Design;
use crate::system::random::{Random, seeded};

/// Blocks of `mean(curvature · z zᵀ)`, for `z` a row in the subspace followed by a 1.
pub(super) struct SampledHessian {
    /// Lower triangles, one for each output.
    pub(super) blocks: Vec<Mat<f32>>,
    /// Each of this process's rows' total curvature at the time.
    pub(super) by_row: Vec<f32>,
}

impl SampledHessian {
    pub(super) fn new(
        design: &Design,
        subspace: &Subspace,
        by_row: Vec<f32>,
        random: &mut Random,
    ) -> Result<Self> {
        let (rank, outputs) = (subspace.rank(), design.batch.outputs);
        let size = Subspace::sample_size(rank);
        let pool = draw(&by_row, design.share((2 * size).max(64 * outputs)), random);
        let rows: Vec<usize> = pool.iter().map(|&(row, _)| row).collect();
        let projected = design.project(&rows, subspace.basis.as_ref())?;

        let (mut places, normaliser) = (vec![None; by_row.len()], design.datafit.normaliser as f32);
        (0..).zip(&rows).for_each(|(place, &row)| places[row] = Some(place));
        let parts = visit(
            design,
            Wants::Curvature,
            |found: &mut Vec<(usize, u32, f32)>, segment, row, _, curvature| {
                let Some(place) = places[row] else { return };
                let boost = pool[place as usize].1 / normaliser;
                let curved =
                    segment.outputs.iter().zip(curvature).filter(|&(_, &value)| value > 1e-3 * by_row[row]);
                found.extend(curved.map(|(&output, &own)| (output, place, own * boost)));
            },
        )?;
        let mut by_block = vec![(Vec::new(), Vec::new()); outputs];
        for (block, place, weight) in parts.into_iter().flatten() {
            by_block[block].0.push(place as usize);
            by_block[block].1.push(weight);
        }

        // The blocks together get about twelve samples, and none less than a quarter of one.
        let (seed, count) =
            (random.random::<u64>(), design.share(size.min(12 * size / by_block.len()).max(size / 4)));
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
        design.cluster.sum_lower(&mut blocks, |sum| sum as f32);
        Ok(Self { blocks, by_row })
    }
}
