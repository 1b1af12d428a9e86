//! The training rows of all processes in the solver's coordinates, with the evaluator that passes over them.

use std::sync::Arc;

use candle_core::Device;
use faer::{Mat, MatRef};
use rayon::prelude::*;

use super::coordinates::Coordinates;
use crate::Result;
use crate::cluster::Cluster;
use crate::pass::{Batch, Evaluator, Fused, Tensors};
use crate::problem::{Datafit, Problem};
use crate::simd::{InstructionSet, Precision};
use crate::system::pages::blank;

const ROWS_IN_TASK: usize = 512;

pub(super) struct Design<'a> {
    pub(super) batch: Arc<Batch>,
    pub(super) datafit: Datafit,
    pub(super) evaluator: Box<dyn Evaluator>,
    pub(super) is_fused: bool,
    /// The quickest products that all processes can make alike.
    pub(super) fastest: Precision,
    pub(super) coordinates: Coordinates,
    pub(super) cluster: &'a dyn Cluster,
    /// The rows, and the stored numbers, of all processes.
    pub(super) rows: f64,
    pub(super) entries: f64,
    /// The typical size of a score, and how far kinks are smoothed.
    pub(super) score_scale: f64,
    pub(super) mu: f64,
}

impl<'a> Design<'a> {
    /// With a device, passes run on tensors there. Otherwise they run on the fused kernels.
    pub(super) fn new(problem: &Problem<'a>, device: Option<&Device>) -> Result<Self> {
        let (cluster, datafit) = (problem.cluster, problem.datafit.clone());
        let (coordinates, features) = Coordinates::new(problem);
        let mut features = features.ready()?;
        if device.is_none() {
            features = features.quantised(datafit.loss.width(), cluster)?;
        }
        let rounds = device.is_none() && features.gains_by_rounding();
        let is_quantised = features.quantisation_error().is_some();
        let kinds = cluster.gather((rounds, is_quantised, InstructionSet::current().name().to_owned()));
        let rounds = rounds && kinds.iter().all(|kind| *kind == kinds[0]);

        let [rows, entries] = [features.rows(), features.entries()].map(|count| cluster.total(count as f64));
        let (loss, segments) = (datafit.loss.clone(), datafit.segments.clone());
        let batch = Arc::new(Batch { features, loss, outputs: datafit.outputs, segments });
        Ok(Self {
            evaluator: match device {
                Some(device) => Box::new(Tensors::new(batch.clone(), device)?),
                None => Box::new(Fused::new(batch.clone())),
            },
            is_fused: device.is_none(),
            fastest: if rounds { Precision::Coarse } else { Precision::Full },
            score_scale: datafit.score_scale,
            mu: datafit.score_scale,
            batch,
            datafit,
            coordinates,
            cluster,
            rows,
            entries,
        })
    }

    /// Takes on the rows' weights of `datafit`.
    pub(super) fn weigh(&mut self, datafit: &Datafit) -> Result<()> {
        self.datafit = datafit.clone();
        self.evaluator.weigh(datafit.row_weights.clone())
    }

    pub(super) fn columns(&self) -> usize {
        self.batch.features.columns()
    }

    pub(super) fn weight_count(&self) -> usize {
        self.batch.outputs * self.columns()
    }

    /// This process's part of a sample of `count` rows.
    pub(super) fn share(&self, count: usize) -> usize {
        (count as f64 * self.batch.features.rows() as f64 / self.rows).ceil() as usize
    }

    /// This process's `rows` times `basis` [columns, rank], as [rows, rank] row by row. A square
    /// basis is the identity.
    pub(super) fn project(&self, rows: &[usize], basis: MatRef<f32>) -> Result<Vec<f32>> {
        let columns = self.columns();
        if basis.ncols() == columns {
            let (mut projected, coordinates) = (blank(rows.len() * columns), &self.coordinates);
            let features = self.batch.features.select(rows);
            projected.par_chunks_mut(ROWS_IN_TASK * columns).enumerate().for_each(|(task, block)| {
                let first = task * ROWS_IN_TASK;
                features.visit_rows(
                    first..first + block.len() / columns,
                    #[inline(always)]
                    |row, values| coordinates.write_row(values, &mut block[(row - first) * columns..]),
                );
            });
            return Ok(projected);
        }
        let mut vectors = Vec::with_capacity(columns * basis.ncols());
        for vector in basis.col_iter() {
            vectors.extend(
                vector
                    .iter()
                    .zip(&self.coordinates.scale)
                    .map(|(&part, scale)| (f64::from(part) * scale) as f32),
            );
        }
        let mut projected = self.evaluator.project(rows, &mut vectors, self.fastest)?;
        let at_centre: Vec<f64> =
            vectors.chunks_exact(columns).map(|vector| self.coordinates.at_centre(vector)).collect();
        for row in projected.chunks_exact_mut(basis.ncols()) {
            row.iter_mut().zip(&at_centre).for_each(|(value, &centre)| *value -= centre as f32);
        }
        Ok(projected)
    }

    /// Sums, over all processes, of `rows` weighted by `coefficients` [rows, rank]: [columns, rank].
    pub(super) fn combine(&self, rows: &[usize], coefficients: &[f32], rank: usize) -> Result<Mat<f32>> {
        let (mut sums, totals) = self.evaluator.combine(rows, coefficients, rank, self.fastest)?;
        self.coordinates.to_solver(&mut sums, &totals, 1.0, None);
        self.cluster.sum(&mut sums);
        let columns = self.columns();
        Ok(Mat::from_fn(columns, rank, |column, vector| sums[vector * columns + column] as f32))
    }
}
