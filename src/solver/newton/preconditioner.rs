//! The Hessian of a subproblem, whole or in part, factorised.

use faer::Mat;

use super::objective::{Evaluation, Objective};
use crate::problem::Bias;
use crate::simd::vector::zipped;
use crate::solver::cholesky::Cholesky;

const LIFTS: [f64; 4] = [1e-14, 1e-11, 1e-8, 1e-4];

pub(super) enum Preconditioner {
    Diagonal(Vec<f64>),
    /// Of each output's weights followed by its bias: one for all outputs, one for each, or one that they
    /// share.
    Factors(Vec<Cholesky<f64>>),
}

/// The diagonal of the loss's Hessian in the scores.
pub(super) fn score_diagonal(objective: &Objective, at: &Evaluation) -> Vec<f64> {
    let problem = objective.design.problem;
    let mut diagonal = vec![0.0; problem.features.rows() * problem.datafit.outputs];
    for (rows, places, own) in objective.blocks() {
        objective.loss.hessian_diagonal(&rows, &at.curvature[own], &mut diagonal[places]);
    }
    diagonal
}

/// An unknown without any curvature gets a step of its gradient, for the line search to scale.
fn or_one(curvature: f64) -> f64 {
    if curvature > 0.0 { curvature } else { 1.0 }
}

impl Preconditioner {
    pub(super) fn diagonal(objective: &Objective, at: &Evaluation, added: &[f64]) -> Self {
        let own = objective.pull_back(&score_diagonal(objective, at), true);
        Self::Diagonal(zipped(&own, added, |own, added| or_one(own + added)))
    }

    pub(super) fn factors(
        objective: &Objective,
        at: &Evaluation,
        added: &[f64],
        couples_outputs: bool,
        links_rows: bool,
    ) -> Self {
        let (design, datafit) = (&objective.design, &objective.design.problem.datafit);
        let (columns, width) = (design.problem.centre.len(), datafit.outputs);
        let size = columns + usize::from(datafit.bias == Bias::Free);
        let mut matrices = match () {
            () if couples_outputs => vec![coupled_hessian(objective, at, size)],
            () if links_rows => vec![linked_hessian(objective, at)],
            () => {
                let (diagonal, count) =
                    (score_diagonal(objective, at), if datafit.loss.is_separable() { 1 } else { width });
                design.grams(count, |rows| {
                    diagonal[rows.start * width..rows.end * width]
                        .iter()
                        .step_by(width / count)
                        .copied()
                        .collect()
                })
            }
        };
        for matrix in &mut matrices {
            let length = if couples_outputs { width * size } else { size };
            matrix.truncate(length, length);
            *matrix *= faer::Scale(datafit.normaliser.recip());
            for (place, own) in matrix.diagonal_mut().column_vector_mut().iter_mut().enumerate() {
                *own = or_one(
                    *own + if place % size < columns { added[place % size] } else { added[added.len() - 1] },
                );
            }
        }
        Self::Factors(matrices.iter().map(|matrix| Cholesky::new(matrix, &LIFTS)).collect())
    }

    pub(super) fn apply(&self, objective: &Objective, residual: &[f64]) -> Vec<f64> {
        let columns = objective.design.problem.centre.len();
        let factors = match self {
            Self::Diagonal(diagonal) => {
                return zipped(residual, diagonal, |residual, diagonal| residual / diagonal);
            }
            Self::Factors(factors) => factors,
        };
        let (weights, biases) = residual.split_at(objective.weight_count());
        let mut by_output = Vec::with_capacity(residual.len());
        for (output, row) in weights.chunks_exact(columns).enumerate() {
            by_output.extend(row.iter().chain(biases.get(output)));
        }
        by_output
            .chunks_exact_mut(residual.len() / factors.len())
            .zip(factors)
            .for_each(|(part, factor)| factor.solve(part));
        let rows = || by_output.chunks_exact(columns + usize::from(!biases.is_empty()));
        rows()
            .flat_map(|row| &row[..columns])
            .chain(rows().flat_map(|row| &row[columns..]))
            .copied()
            .collect()
    }
}

/// The Hessian of a loss that compares outputs, in blocks of `size`. Each row's Hessian in the scores is a
/// graph Laplacian: its entry for outputs `a > b` is some `−h`, and each of its rows sums to zero.
fn coupled_hessian(objective: &Objective, at: &Evaluation, size: usize) -> Mat<f64> {
    let (loss, datafit) = (&*objective.loss, &objective.design.problem.datafit);
    let width = datafit.outputs;
    let pairs: Vec<_> = (0..width).flat_map(|b| (b + 1..width).map(move |a| (a, b))).collect();
    let grams = objective.design.grams(pairs.len(), |rows| {
        let (mut links, mut product) = (vec![0.0; rows.len() * pairs.len()], vec![0.0; rows.len() * width]);
        for (index, &(a, b)) in pairs.iter().enumerate() {
            if a == b + 1 {
                let unit: Vec<f64> = (0..width).map(|output| f64::from(output == b)).collect();
                loss.hessian_times(
                    &datafit.rows(rows.clone()),
                    &at.curvature[loss.duals_of(&rows)],
                    &unit.repeat(rows.len()),
                    &mut product,
                );
            }
            (0..rows.len()).for_each(|row| links[row * pairs.len() + index] = -product[row * width + a]);
        }
        links
    });
    let mut hessian = Mat::zeros(width * size, width * size);
    for (&(a, b), gram) in pairs.iter().zip(grams) {
        for (i, j) in (0..size).flat_map(|j| (j..size).map(move |i| (i, j))) {
            hessian[(a * size + i, a * size + j)] += gram[(i, j)];
            hessian[(b * size + i, b * size + j)] += gram[(i, j)];
            hessian[(a * size + i, b * size + j)] = -gram[(i, j)];
            hessian[(a * size + j, b * size + i)] = -gram[(i, j)];
        }
    }
    hessian
}

/// The Hessian of a loss of pairs of rows, `Xᵀ (H X)`, with `H` applied to one column at a time.
fn linked_hessian(objective: &Objective, at: &Evaluation) -> Mat<f64> {
    let columns = objective.design.problem.centre.len();
    let identity: Vec<f64> =
        (0..columns * columns).map(|place| f64::from(place % (columns + 1) == 0)).collect();
    let mut matrix = objective.design.times(&identity);
    for column in 0..columns {
        let own: Vec<f64> = matrix.iter().skip(column).step_by(columns).copied().collect();
        let places = matrix.iter_mut().skip(column).step_by(columns);
        places.zip(objective.hessian_times(at, &own)).for_each(|(place, product)| *place = product);
    }
    let sums = objective.design.sums(&matrix, columns, false);
    Mat::from_fn(columns, columns, |i, j| sums[i * columns + j])
}
