//! The penalised quadratic model of a proximal Newton step, minimised by coordinate descent in `f32`.
//!
//! A row's Hessian in its scores is `diag(u)`, less `u uᵀ / Σ u` if the loss compares outputs. The model
//! keeps `u ∘ Δs`, for the change `Δs` in the scores, so a coordinate costs a few walks along its column.
//! Every few sweeps the iterates are extrapolated (Bertrand and Massias, *Anderson acceleration of
//! coordinate descent*, 2021). On nearly collinear columns that is still slow, so once the sweeps have cost as much as
//! the Hessian of the weights that are not zero, those are solved for directly.

use faer::linalg::solvers::Solve;
use faer::{Mat, Side};

use super::column::Column;
use super::optimality::Optimality;
use super::orthant::minimise_in_orthant;
use crate::problem::{ElasticNet, Penalty};
use crate::simd::vector::short_dot;
use crate::simd::vectorize;

/// The sweeps between extrapolations.
const MEMORY: usize = 5;
/// The most extrapolations for one model.
const MOST_ROUNDS: usize = 100;
/// It keeps steps finite along a column whose rows have no curvature.
const LEAST_CURVATURE: f64 = 1e-12;

/// A weight or a bias.
pub(super) struct Coordinate<'a> {
    pub(super) column: &'a Column,
    /// What the column is multiplied by.
    pub(super) size: f64,
    /// Among the model's outputs.
    pub(super) output: usize,
    pub(super) is_bias: bool,
    /// Where the model was made, and the loss's slope there.
    pub(super) start: f64,
    pub(super) slope: f64,
}

/// When a model is solved closely enough.
#[derive(Clone, Copy)]
pub(super) struct Aim {
    pub(super) gap: f64,
    /// This model's part of the loss, and of the penalty of other models.
    pub(super) loss: f64,
    pub(super) elsewhere: f64,
    pub(super) score_scale: f64,
}

pub(super) struct Quadratic<'a> {
    coordinates: Vec<Coordinate<'a>>,
    penalty: ElasticNet,
    rows: usize,
    /// `u`, with the rows' weights and the mean's divisor, [outputs, rows].
    factors: &'a [f32],
    /// `u / Σ u`, if the loss compares outputs.
    shares: Option<Vec<f32>>,
    /// The second derivative along each coordinate, or NaN until it is needed.
    curvature: Vec<f64>,
    state: State,
}

#[derive(Clone)]
struct State {
    weights: Vec<f64>,
    /// `u ∘ Δs`, [outputs, rows], and if the loss compares outputs each row's sum of that.
    changes: Vec<f32>,
    totals: Vec<f32>,
}

impl<'a> Quadratic<'a> {
    pub(super) fn new(
        coordinates: Vec<Coordinate<'a>>,
        penalty: ElasticNet,
        factors: &'a [f32],
        rows: usize,
        compares_outputs: bool,
    ) -> Self {
        let shares = compares_outputs.then(|| {
            let mut totals = vec![f32::MIN_POSITIVE; rows];
            factors
                .chunks_exact(rows)
                .for_each(|own| totals.iter_mut().zip(own).for_each(|(sum, u)| *sum += u));
            factors
                .chunks_exact(rows)
                .flat_map(|own| own.iter().zip(&totals).map(|(u, sum)| u / sum))
                .collect()
        });
        let state = State {
            weights: coordinates.iter().map(|coordinate| coordinate.start).collect(),
            changes: vec![0.0; factors.len()],
            totals: vec![0.0; if compares_outputs { rows } else { 0 }],
        };
        Self {
            curvature: vec![f64::NAN; coordinates.len()],
            coordinates,
            penalty,
            rows,
            factors,
            shares,
            state,
        }
    }

    /// Each coordinate's value near the model's minimum. A sweep over all coordinates finds those that are not
    /// zero, and the next few sweep only these.
    pub(super) fn minimise(mut self, aim: Aim) -> Vec<f64> {
        let all: Vec<usize> = (0..self.coordinates.len()).collect();
        let mut sweeps = 0;
        for _ in 0..MOST_ROUNDS {
            if self.sweep(&all, aim) <= aim.gap {
                break;
            }
            let is_active =
                |&index: &usize| self.state.weights[index] != 0.0 || self.coordinates[index].is_bias;
            let active: Vec<usize> = all.iter().copied().filter(is_active).collect();
            let pick = |weights: &[f64]| active.iter().map(|&index| weights[index]).collect::<Vec<_>>();
            let mut iterates = vec![pick(&self.state.weights)];
            while iterates.len() <= MEMORY && self.sweep(&active, aim) > aim.gap {
                iterates.push(pick(&self.state.weights));
            }
            if iterates.len() > MEMORY {
                self.extrapolate(&active, &iterates);
                sweeps += iterates.len();
            }
            if sweeps > active.len() + 2 * MEMORY {
                self.solve_directly(&active);
                sweeps = 0;
            }
        }
        self.state.weights
    }

    fn penalty_of(&self, index: usize) -> ElasticNet {
        if self.coordinates[index].is_bias { ElasticNet { l1: 0.0, l2: 0.0 } } else { self.penalty }
    }

    /// Minimises along each of some coordinates in turn. Returns the gap as it met them.
    fn sweep(&mut self, indices: &[usize], aim: Aim) -> f64 {
        let mut met = Optimality::default();
        vectorize(
            #[inline(always)]
            || {
                for &index in indices {
                    let (weight, slope, penalty) =
                        (self.state.weights[index], self.slope(index), self.penalty_of(index));
                    if self.coordinates[index].is_bias {
                        met.imbalance += slope.abs() * aim.score_scale;
                    } else {
                        met.add(penalty, weight, slope);
                    }
                    if weight != 0.0 || slope.abs() > penalty.l1 {
                        let moved = penalty.proximal_step(weight, slope, self.curvature(index));
                        self.set(index, moved);
                    }
                }
            },
        );
        met.gap(self.penalty, aim.loss, aim.elsewhere)
    }

    fn rows_of(&self, index: usize) -> std::ops::Range<usize> {
        let first = self.coordinates[index].output * self.rows;
        first..first + self.rows
    }

    #[inline(always)]
    fn slope(&self, index: usize) -> f64 {
        let (Coordinate { column, size, slope, .. }, own) = (&self.coordinates[index], self.rows_of(index));
        let changes = &self.state.changes[own.clone()];
        let change = match &self.shares {
            None => column.sum([changes], |x, [change]| x * change),
            Some(shares) => column
                .sum([changes, &shares[own], &self.state.totals], |x, [change, share, total]| {
                    x * (change - share * total)
                }),
        };
        slope + size * change
    }

    #[inline(always)]
    fn curvature(&mut self, index: usize) -> f64 {
        if self.curvature[index].is_nan() {
            let (Coordinate { column, size, .. }, own) = (&self.coordinates[index], self.rows_of(index));
            let factors = &self.factors[own.clone()];
            let sum = match &self.shares {
                None => column.sum([factors], |x, [u]| x * x * u),
                Some(shares) => {
                    column.sum([factors, &shares[own]], |x, [u, share]| x * x * u * (1.0 - share))
                }
            };
            self.curvature[index] = (size * size * sum.max(LEAST_CURVATURE)).max(f64::MIN_POSITIVE);
        }
        self.curvature[index]
    }

    #[inline(always)]
    fn set(&mut self, index: usize, weight: f64) {
        let (Coordinate { column, size, .. }, own) = (&self.coordinates[index], self.rows_of(index));
        let change = (size * (weight - std::mem::replace(&mut self.state.weights[index], weight))) as f32;
        if change != 0.0 {
            column.add_product(change, &self.factors[own.clone()], &mut self.state.changes[own.clone()]);
            if self.shares.is_some() {
                column.add_product(change, &self.factors[own], &mut self.state.totals);
            }
        }
    }

    /// The model's value, less a constant.
    fn value(&self) -> f64 {
        let State { weights, changes, totals } = &self.state;
        let each = self.coordinates.iter().zip(weights).enumerate();
        let linear = each.map(|(index, (own, &weight))| {
            let penalty = self.penalty_of(index);
            own.slope * (weight - own.start) + (penalty.value(weight) - penalty.value(own.start))
        });
        // `Σ u (Δs − m)²`, where `m` is the mean of a row's `Δs` under its shares.
        let square = |change: f32, u: f32| f64::from(change).powi(2) / f64::from(u.max(f32::MIN_POSITIVE));
        let squares: f64 = match &self.shares {
            None => changes.iter().zip(self.factors).map(|(&change, &u)| square(change, u)).sum(),
            Some(shares) => (changes.iter().zip(self.factors).zip(shares.iter().zip(totals.iter().cycle())))
                .map(|((change, &u), (share, total))| square(change - share * total, u))
                .sum(),
        };
        linear.sum::<f64>() + 0.5 * squares
    }

    /// Moves to the affine combination of the iterates whose steps cancel best, if that lowers the model. A
    /// weight that would change sign stops at zero.
    fn extrapolate(&mut self, active: &[usize], iterates: &[Vec<f64>]) {
        let step = |pair: &[Vec<f64>]| -> Vec<f64> {
            let lengths = active.iter().map(|&index| self.curvature[index].max(0.0).sqrt());
            pair[1]
                .iter()
                .zip(&pair[0])
                .zip(lengths)
                .map(|((new, old), length)| length * (new - old))
                .collect()
        };
        let steps: Vec<Vec<f64>> = iterates.windows(2).map(step).collect();
        let lift = |i: usize, j: usize| if i == j { 1.0 + 1e-10 } else { 1.0 };
        let gram =
            Mat::from_fn(steps.len(), steps.len(), |i, j| lift(i, j) * short_dot(&steps[i], &steps[j]));
        let Ok(factor) = gram.llt(Side::Lower) else { return };
        let solved = factor.solve(Mat::full(steps.len(), 1, 1.0));
        let (shares, total) = (solved.col_as_slice(0), solved.sum());

        let combined = active.iter().enumerate().map(|(place, &index)| {
            let terms = iterates[1..].iter().zip(shares).map(|(iterate, share)| share * iterate[place]);
            let weight = terms.sum::<f64>() / total;
            let keeps_sign = weight * self.state.weights[index] > 0.0 || self.coordinates[index].is_bias;
            if keeps_sign { weight } else { 0.0 }
        });
        self.try_weights(active, &combined.collect::<Vec<_>>());
    }

    /// Newton's method on some coordinates, in which the penalty is smooth while none changes sign.
    fn solve_directly(&mut self, active: &[usize]) {
        let weights: Vec<f64> = active.iter().map(|&index| self.state.weights[index]).collect();
        let slope = |(&index, weight): (&usize, &f64)| {
            let penalty = self.penalty_of(index);
            self.slope(index) + penalty.l1 * weight.signum() + penalty.l2 * weight
        };
        let gradient = active.iter().zip(&weights).map(slope).collect();
        let is_free: Vec<bool> = active.iter().map(|&index| self.coordinates[index].is_bias).collect();
        let solved = minimise_in_orthant(&self.hessian(active), gradient, weights, &is_free);
        self.try_weights(active, &solved);
    }

    /// The lower triangle for some coordinates. Each column is the change in slopes that a step along one makes.
    fn hessian(&mut self, active: &[usize]) -> Mat<f64> {
        let (before, mut hessian) = (self.state.clone(), Mat::zeros(active.len(), active.len()));
        vectorize(
            #[inline(always)]
            || {
                for (column, &moved) in active.iter().enumerate() {
                    let size = self.coordinates[moved].size;
                    self.state.changes.fill(0.0);
                    self.state.totals.fill(0.0);
                    self.state.weights[moved] = 0.0;
                    self.set(moved, size.recip());
                    hessian[(column, column)] = self.curvature(moved) + self.penalty_of(moved).l2;
                    for (row, &index) in active.iter().enumerate().skip(column + 1) {
                        hessian[(row, column)] = size * (self.slope(index) - self.coordinates[index].slope);
                    }
                }
            },
        );
        self.state = before;
        hessian
    }

    /// Moves some coordinates to these `weights`, if that lowers the model.
    fn try_weights(&mut self, active: &[usize], weights: &[f64]) {
        let (before, value) = (self.state.clone(), self.value());
        vectorize(
            #[inline(always)]
            || {
                for (&index, &weight) in active.iter().zip(weights) {
                    self.set(index, weight);
                }
            },
        );
        if self.value().partial_cmp(&value).is_none_or(std::cmp::Ordering::is_ge) {
            self.state = before;
        }
    }
}
