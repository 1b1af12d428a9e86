//! The training rows of all processes, as the solver's coordinates see them.

use std::sync::Arc;

use candle_core::Device;
use faer::{Mat, MatRef};

use super::Job;
use super::coordinates::Coordinates;
use crate::Result;
use crate::backend::{Backend, Problem, SimdBackend, TensorBackend};
use crate::cluster::Cluster;
use crate::simd::{InstructionSet, Precision};

pub(super) struct Source<'a> {
    pub(super) problem: Arc<Problem>,
    pub(super) backend: Box<dyn Backend>,
    pub(super) is_simd: bool,
    /// The quickest products that all processes can make alike.
    pub(super) fastest: Precision,
    pub(super) coordinates: Coordinates,
    pub(super) cluster: &'a dyn Cluster,
    /// The rows' weights in the loss.
    pub(super) weights: Option<Arc<[f32]>>,
    /// What sums of losses are divided by.
    pub(super) normaliser: f64,
    /// The rows, and the stored numbers, of all processes.
    pub(super) rows: f64,
    pub(super) entries: f64,
    pub(super) bias: bool,
    /// The typical size of a score.
    pub(super) unit: f64,
    /// Whether the loss has kinks, and how far they are smoothed.
    pub(super) kinked: bool,
    pub(super) mu: f64,
}

impl<'a> Source<'a> {
    /// With a device, passes run on tensors there. Otherwise they run on the SIMD kernels.
    pub(super) fn new(
        job: Job,
        standardise: bool,
        device: Option<&Device>,
        cluster: &'a dyn Cluster,
    ) -> Result<Self> {
        let weights = job.loss_weights();
        let (coordinates, features) = Coordinates::new(
            &job.problem.features,
            job.row_weights.as_deref(),
            standardise,
            job.centred,
            cluster,
        );
        let mut features = features.ready()?;
        if device.is_none() {
            features = features.sketched(job.problem.loss.width(), cluster)?;
        }
        let rounds = device.is_none() && features.gains_by_rounding();
        let kinds = cluster.gather((
            rounds,
            features.roughness().is_some(),
            InstructionSet::current().name().to_owned(),
        ));
        let rounds = rounds && kinds.iter().all(|kind| *kind == kinds[0]);

        let rows = features.rows();
        let mut totals =
            [rows, features.entries(), job.problem.loss.duals_before(rows)].map(|count| count as f64);
        cluster.sum(&mut totals);
        let [rows, entries, duals] = totals;
        let mut unit = job.unit;
        if job.adds_origin {
            // The weights will be near the mean row, so this is the spread of the scores.
            let terms =
                coordinates.origin().zip(&coordinates.spread).map(|(mean, spread)| mean * mean * spread);
            unit = terms.sum::<f64>().sqrt().max(1e-6);
        }
        let problem = Arc::new(Problem { features, ..job.problem });
        let mut source = Self {
            backend: match device {
                Some(device) => Box::new(TensorBackend::new(problem.clone(), device)?),
                None => Box::new(SimdBackend::new(problem.clone())),
            },
            is_simd: device.is_none(),
            fastest: if rounds { Precision::Coarse } else { Precision::Full },
            problem,
            coordinates,
            cluster,
            weights: None,
            normaliser: job.normaliser,
            rows,
            entries,
            bias: job.bias,
            unit,
            kinked: duals > 0.0,
            mu: unit,
        };
        source.weigh(weights)?;
        Ok(source)
    }

    pub(super) fn weigh(&mut self, weights: Option<Arc<[f32]>>) -> Result<()> {
        self.weights.clone_from(&weights);
        self.backend.weigh(weights)
    }

    /// That of the features' sketch, if coarse products read one.
    pub(super) fn roughness(&self) -> Option<f64> {
        self.problem.features.roughness()
    }

    pub(super) fn columns(&self) -> usize {
        self.problem.features.columns()
    }

    pub(super) fn weight_count(&self) -> usize {
        self.problem.outputs * self.columns()
    }

    /// This process's part of a sample of `count` rows.
    pub(super) fn share(&self, count: usize) -> usize {
        (count as f64 * self.problem.features.rows() as f64 / self.rows).ceil() as usize
    }

    /// This process's `rows` times `basis` [columns, rank], as [rows, rank] row by row. A square
    /// basis is the identity.
    pub(super) fn project(&self, rows: &[usize], basis: MatRef<f32>) -> Result<Vec<f32>> {
        let columns = self.columns();
        if basis.ncols() == columns {
            let mut projected = Vec::with_capacity(rows.len() * columns);
            self.problem
                .features
                .select(rows)
                .visit_rows(0..rows.len(), |_, row| projected.extend(self.coordinates.of_row(row)));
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
        let mut projected = self.backend.project(rows, &mut vectors, self.fastest)?;
        let at_centre: Vec<f64> =
            vectors.chunks_exact(columns).map(|vector| self.coordinates.at_centre(vector)).collect();
        for row in projected.chunks_exact_mut(basis.ncols()) {
            row.iter_mut().zip(&at_centre).for_each(|(value, &centre)| *value -= centre as f32);
        }
        Ok(projected)
    }

    /// Sums, over all processes, of `rows` weighted by `coefficients` [rows, rank]: [columns, rank].
    pub(super) fn combine(&self, rows: &[usize], coefficients: &[f32], rank: usize) -> Result<Mat<f32>> {
        let (mut sums, totals) = self.backend.combine(rows, coefficients, rank, self.fastest)?;
        self.coordinates.to_solver(&mut sums, &totals, 1.0, None);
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
