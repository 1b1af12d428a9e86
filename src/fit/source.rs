//! The training rows of all processes, as the solver's coordinates see them.

use std::sync::Arc;

use faer::{Mat, MatRef};

use super::coordinates::Coordinates;
use crate::Result;
use crate::backend::{Backend, Problem};
use crate::cluster::Cluster;

pub(super) struct Source<'a> {
    pub(super) problem: Arc<Problem>,
    pub(super) backend: Box<dyn Backend>,
    pub(super) coordinates: Coordinates,
    pub(super) cluster: &'a dyn Cluster,
    /// What sums of losses are divided by.
    pub(super) normaliser: f64,
    /// The rows, and the stored numbers, of all processes.
    pub(super) rows: f64,
    pub(super) entries: f64,
    pub(super) bias: bool,
    /// The smoothing of kinks.
    pub(super) mu: f64,
}

impl Source<'_> {
    pub(super) fn columns(&self) -> usize {
        self.problem.features.columns()
    }

    /// This process's part of a sample of `count` rows.
    pub(super) fn share(&self, count: usize) -> usize {
        (count as f64 * self.problem.features.rows() as f64 / self.rows).ceil() as usize
    }

    /// This process's `rows` times `basis` [columns, rank], as [rows, rank] row by row.
    pub(super) fn project(&self, rows: &[usize], basis: MatRef<f32>) -> Result<Vec<f32>> {
        let vectors: Vec<f32> = basis.col_iter().flat_map(|vector| vector.iter().copied()).collect();
        let (vectors, at_centre) = self.coordinates.to_backend(&vectors);
        let mut projected =
            self.backend.project(rows, vectors.iter().map(|&value| value as f32).collect())?;
        for row in projected.chunks_exact_mut(basis.ncols()) {
            row.iter_mut().zip(&at_centre).for_each(|(value, &centre)| *value -= centre as f32);
        }
        Ok(projected)
    }

    /// Sums, over all processes, of `rows` weighted by `coefficients` [rows, rank]: [columns, rank].
    pub(super) fn combine(&self, rows: &[usize], coefficients: &[f32], rank: usize) -> Result<Mat<f32>> {
        let (mut sums, mut totals) = (self.backend.combine(rows, coefficients, rank)?, vec![0.0; rank]);
        for row in coefficients.chunks_exact(rank) {
            totals.iter_mut().zip(row).for_each(|(total, &value)| *total += f64::from(value));
        }
        self.coordinates.to_solver(&mut sums, &totals);
        self.cluster.sum(&mut sums);
        let columns = self.columns();
        Ok(Mat::from_fn(columns, rank, |column, vector| sums[vector * columns + column] as f32))
    }

    /// Sums symmetric matrices, of which only the lower triangles count, over all processes.
    pub(super) fn sum_lower(&self, matrices: &mut [Mat<f32>]) {
        if self.cluster.size() == 1 {
            return;
        }
        fn lower(matrices: &mut [Mat<f32>]) -> impl Iterator<Item = &mut f32> {
            let columns = matrices.iter_mut().flat_map(|matrix| matrix.col_iter_mut().enumerate());
            columns.flat_map(|(index, column)| column.iter_mut().skip(index))
        }
        let mut sums: Vec<f64> = lower(matrices).map(|value| f64::from(*value)).collect();
        self.cluster.sum(&mut sums);
        lower(matrices).zip(sums).for_each(|(value, sum)| *value = sum as f32);
    }
}
