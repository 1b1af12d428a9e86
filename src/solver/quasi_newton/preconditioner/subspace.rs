//! The directions in which the rows vary most, from one round of subspace iteration on a sample
//! (Halko, Martinsson and Tropp, 2011).

use faer::Mat;

use super::linalg::{gram, orthonormal};
use crate::Result;
use crate::solver::quasi_newton::design::Design;
use crate::system::random::{Random, sample};

pub(in crate::solver::quasi_newton) struct Subspace {
    /// Orthonormal, [columns, rank]. At full rank it is the identity.
    pub(super) basis: Mat<f32>,
    /// The lower triangle of the rows' second moments in that basis.
    pub(super) moments: Mat<f32>,
    /// About the largest variance that is left outside.
    pub(super) tail: f64,
}

impl Subspace {
    pub(super) fn empty(columns: usize) -> Self {
        Self { basis: Mat::zeros(columns, 0), moments: Mat::zeros(0, 0), tail: f64::INFINITY }
    }

    pub(super) fn rank(&self) -> usize {
        self.basis.ncols()
    }

    /// The rows to sample for a given rank.
    pub(in crate::solver::quasi_newton) fn sample_size(rank: usize) -> usize {
        (16 * rank).max(1024)
    }

    pub(super) fn new(design: &Design, rank: usize, random: &mut Random) -> Result<Self> {
        let (columns, own) = (design.columns(), design.batch.features.rows());
        let mut draw = |count| sample(random, own, design.share(count));
        let mut basis = Mat::identity(columns, rank);
        if rank < columns {
            // Rows of the data lean toward the top directions already, so they are the start.
            let (rows, first) = (draw(rank), design.cluster.rank() * rank / design.cluster.size());
            let mut picks = vec![0.0; rows.len() * rank];
            (0..rows.len()).for_each(|row| picks[row * rank + (first + row) % rank] = 1.0);
            let start = orthonormal(design.combine(&rows, &picks, rank)?);
            let rows = draw(Self::sample_size(rank));
            basis = orthonormal(design.combine(&rows, &design.project(&rows, start.as_ref())?, rank)?);
        }
        let rows = draw(Self::sample_size(rank));
        let mut moments = [gram(&design.project(&rows, basis.as_ref())?, rank)];
        design.cluster.sum_lower(&mut moments, |sum| sum as f32);
        let [moments] = moments;
        let mut moments = moments * faer::Scale(design.cluster.total(rows.len() as f64).recip() as f32);
        let last = rank - rank.div_ceil(8)..rank;
        let tail =
            last.clone().map(|index| f64::from(moments[(index, index)])).sum::<f64>() / last.len() as f64;

        // A sample can miss a rare column altogether. Some of its full variance keeps steps finite.
        for (index, vector) in basis.col_iter().enumerate() {
            let variance: f64 = vector
                .iter()
                .zip(&design.coordinates.spread)
                .map(|(&part, spread)| f64::from(part * part) * spread)
                .sum();
            moments[(index, index)] = moments[(index, index)].max(1e-2 * variance as f32);
        }
        Ok(Self { basis, moments, tail })
    }
}
