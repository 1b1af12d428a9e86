//! Logistic regression on a handful of numbers, for rows gathered into cells. Newton's method.

use faer::linalg::solvers::DenseSolveCore;
use faer::{Mat, Side};

/// The penalty `RIDGE / 2 · w²` on a condition's log-odds, against the loss summed over rows. It keeps
/// them finite where classes separate, and discourages conditions that few rows meet.
pub(super) const RIDGE: f64 = 0.5;
/// The most Newton steps, and halvings of each.
const STEPS: usize = 100;
const HALVINGS: i32 = 40;
/// A fit ends when a step promises less than this share of the loss.
const TOLERANCE: f64 = 1e-12;

/// Rows that meet the same conditions.
#[derive(Clone, Debug)]
pub(super) struct Cell {
    /// 1 for the intercept, then the features.
    pub(super) x: Vec<f64>,
    /// The weight of each class.
    pub(super) classes: [f64; 2],
}

impl Cell {
    /// The first and second derivative, by the score, of the loss of one row of each class.
    pub(super) fn derivatives(&self, coefficients: &[f64]) -> ([f64; 2], f64) {
        let risk = sigmoid(dot(&self.x, coefficients));
        ([risk, risk - 1.0], risk * (1.0 - risk))
    }
}

#[derive(Clone, Debug)]
pub(super) struct Fit {
    /// The intercept first.
    pub(super) coefficients: Vec<f64>,
    /// The summed loss, with the penalty.
    pub(super) loss: f64,
    /// The inverse of the Hessian.
    pub(super) covariance: Mat<f64>,
}

pub(super) fn sigmoid(score: f64) -> f64 {
    1.0 / (1.0 + (-score).exp())
}

pub(super) fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Minimises the loss plus `ridge / 2` times the squares of all coefficients but the intercept.
pub(super) fn fit(cells: &[Cell], ridge: f64) -> Fit {
    let size = cells[0].x.len();
    let mut coefficients = vec![0.0; size];
    let weight = |class: usize| cells.iter().map(|cell| cell.classes[class]).sum::<f64>();
    coefficients[0] = (weight(1) / weight(0)).ln();
    let mut fit =
        Fit { loss: loss(cells, &coefficients, ridge), coefficients, covariance: Mat::zeros(size, size) };
    for _ in 0..STEPS {
        let (gradient, hessian) = derivatives(cells, &fit.coefficients, ridge);
        let Ok(factors) = hessian.llt(Side::Lower) else { break };
        fit.covariance = factors.inverse();
        let step: Vec<f64> = (0..size).map(|at| dot(fit.covariance.col_as_slice(at), &gradient)).collect();
        if dot(&step, &gradient) <= TOLERANCE * fit.loss {
            break;
        }
        let mut trials = (0..HALVINGS).map(|halvings| {
            let moved =
                fit.coefficients.iter().zip(&step).map(|(from, step)| from - step * 0.5f64.powi(halvings));
            let moved: Vec<f64> = moved.collect();
            (loss(cells, &moved, ridge), moved)
        });
        let Some(better) = trials.find(|trial| trial.0 < fit.loss) else { break };
        (fit.loss, fit.coefficients) = better;
    }
    fit
}

fn loss(cells: &[Cell], coefficients: &[f64], ridge: f64) -> f64 {
    let losses = cells.iter().map(|Cell { x, classes }| {
        let score = dot(x, coefficients);
        let shared = (-score.abs()).exp().ln_1p();
        dot(classes, &[shared + score.max(0.0), shared - score.min(0.0)])
    });
    losses.sum::<f64>() + ridge / 2.0 * dot(&coefficients[1..], &coefficients[1..])
}

/// The gradient and the Hessian of [`loss`].
fn derivatives(cells: &[Cell], coefficients: &[f64], ridge: f64) -> (Vec<f64>, Mat<f64>) {
    let size = coefficients.len();
    let penalty = |at: usize| if at == 0 { 0.0 } else { ridge };
    let mut gradient: Vec<f64> = (0..size).map(|at| penalty(at) * coefficients[at]).collect();
    let mut hessian = Mat::from_fn(size, size, |i, j| if i == j { penalty(i) } else { 0.0 });
    for cell in cells {
        let (slopes, curvature) = cell.derivatives(coefficients);
        let (slope, curvature) =
            (dot(&slopes, &cell.classes), curvature * (cell.classes[0] + cell.classes[1]));
        for (at, &x) in cell.x.iter().enumerate() {
            gradient[at] += slope * x;
            let column = hessian.col_as_slice_mut(at).iter_mut();
            column.zip(&cell.x).for_each(|(entry, other)| *entry += curvature * x * other);
        }
    }
    (gradient, hessian)
}
