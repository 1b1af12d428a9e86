//! Fewer rows than columns. The optimal weights are a combination of the rows (the representer theorem).
//! With `Z` the scaled rows and `Z Zᵀ = L Lᵀ`, the rows of `L` pose the same problem in as many columns
//! as there are rows, and its solution `V` gives the weights `V L⁻¹ Z`.

use std::ops::Range;

use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::linalg::triangular_solve::{solve_lower_triangular_in_place, solve_upper_triangular_in_place};
use faer::{Accum, Mat, MatMut, Par};
use rayon::prelude::*;

use super::Subproblem;
use super::design::Design;
use crate::Matrix;
use crate::cluster::Alone;
use crate::matrix::split_evenly;
use crate::simd::vector::transposed;
use crate::solver::cholesky::Cholesky;
use crate::solver::cost::Shape;

/// Columns that are multiplied at a time.
const BAND: usize = 256;
/// `Z Zᵀ` is rounded relative to its largest entries, so it hides small columns beside large ones. That is
/// harmless while the error stays under this share of the penalty.
const HARMLESS: f64 = 1e-3;

pub(super) struct RowSpace<'a> {
    problem: &'a Subproblem,
    lower: Mat<f64>,
}

impl<'a> RowSpace<'a> {
    /// Also returns the smaller problem. There is none if it would not pay, or not be accurate.
    pub(super) fn new(problem: &'a Subproblem) -> Option<(Self, Subproblem)> {
        let (features, datafit) = (&problem.features, &problem.datafit);
        let (rows, columns) = (features.rows(), features.columns());
        let shape = Shape::new(&*datafit.loss, rows as f64, columns as f64, features.entries() as f64, 0.0);
        if rows == 0 || !shape.has_fewer_rows() || datafit.adds_origin || problem.ridge.contains(&0.0) {
            return None;
        }
        // Columns are scaled so that the ridge is one.
        let scale: Vec<f64> = problem.ridge.iter().map(|ridge| ridge.sqrt().recip()).collect();
        let part = |bands: Range<usize>| {
            let (mut gram, mut band) = (Mat::zeros(rows, rows), Mat::zeros(0, 0));
            for first in bands.map(|band| band * BAND) {
                band.resize_with(BAND.min(columns - first), rows, |_, _| 0.0);
                for row in 0..rows {
                    features.read_scaled(row, first, [&problem.centre, &scale], band.col_as_slice_mut(row));
                }
                let (lower, full) = (BlockStructure::TriangularLower, BlockStructure::Rectangular);
                matmul(&mut gram, lower, Accum::Add, band.transpose(), full, &band, full, 1.0, Par::Seq);
            }
            gram
        };
        let tasks = split_evenly(0..columns.div_ceil(BAND), BAND * rows * rows);
        let mut gram =
            tasks.into_par_iter().map(part).collect::<Vec<_>>().into_iter().reduce(|a, b| a + b)?;

        let weight = |row: usize| datafit.row_weights.as_ref().map_or(1.0, |weights| f64::from(weights[row]));
        let largest = (0..rows).map(|row| gram[(row, row)]).fold(f64::MIN_POSITIVE, f64::max);
        let lift = 4.0 * rows as f64 * f64::EPSILON * largest;
        let heaviest = (0..rows).map(weight).fold(0.0, f64::max) / datafit.normaliser;
        if lift * heaviest > HARMLESS {
            return None;
        }
        (0..rows).for_each(|row| gram[(row, row)] += lift);
        let lower = Cholesky::new(&gram, &[0.0]).0?;
        let values = (0..rows).flat_map(|row| (0..rows).map(move |column| (row, column)));
        let values = values.map(|(row, column)| if column <= row { lower[(row, column)] } else { 0.0 });
        let features = Matrix::from_vec::<f64>(values.collect(), rows).ok()?;
        let reduced = Subproblem {
            features,
            centre: vec![0.0; rows],
            ridge: vec![1.0; rows],
            datafit: datafit.clone(),
        };
        Some((Self { problem, lower }, reduced))
    }

    /// The `V` that gives the same scores as some weights.
    pub(super) fn coordinates_of(&self, weights: &[f64]) -> Vec<f64> {
        let (rows, outputs) = (self.lower.nrows(), self.problem.datafit.outputs);
        if weights.iter().all(|&weight| weight == 0.0) {
            return vec![0.0; outputs * rows];
        }
        let scores = Design::streamed(self.problem, &Alone).times(weights);
        let mut coordinates = transposed(&scores, outputs);
        solve_lower_triangular_in_place(
            self.lower.as_ref(),
            MatMut::from_column_major_slice_mut(&mut coordinates, rows, outputs),
            Par::Seq,
        );
        coordinates
    }

    pub(super) fn weights_of(&self, coordinates: &[f64]) -> Vec<f64> {
        let (rows, outputs, mut shares) =
            (self.lower.nrows(), self.problem.datafit.outputs, coordinates.to_vec());
        solve_upper_triangular_in_place(
            self.lower.transpose(),
            MatMut::from_column_major_slice_mut(&mut shares, rows, outputs),
            Par::Seq,
        );
        let sums = Design::streamed(self.problem, &Alone).sums(&transposed(&shares, rows), outputs, false);
        sums.iter().zip(self.problem.ridge.iter().cycle()).map(|(sum, ridge)| sum / ridge).collect()
    }
}
