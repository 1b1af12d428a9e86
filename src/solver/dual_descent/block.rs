//! The slopes and weights of some outputs, and one sweep over the rows that improves them.

use std::ops::Range;

use rand::seq::SliceRandom;

use super::design::Design;
use crate::loss::proximal::{Proximal, Visit};
use crate::simd::interleaved::{Interleaved, LINE, Line, prefetch};
use crate::simd::{math, vectorize};
use crate::system::pages::zeros;
use crate::system::random::{Random, seeded};

/// A row is left as it is if its gap is below this share of the mean.
const NEGLIGIBLE: f64 = 0.1;
/// The most sweeps for which a row is set aside.
const LONGEST_REST: u8 = 8;
/// Successive over-relaxation: after some plain sweeps, steps are this much longer. What is left by then lies between
/// rows that are nearly alike, and shrinks in proportion to the step. Any factor below 2 still gains.
const PLAIN_SWEEPS: usize = 4;
const RELAXATION: f32 = 1.6;
/// It begins only once a sweep leaves more than this share of the gap.
const SLOW_RATE: f64 = 0.6;
/// It keeps `1 / q` finite for an empty row.
const LEAST_COUPLING: f32 = 1e-20;

/// What all blocks read during a fit.
pub(super) struct Shared<'a> {
    pub(super) design: &'a Design,
    pub(super) loss: &'a dyn Proximal,
    pub(super) row_weights: Option<&'a [f32]>,
    /// `N λ`.
    pub(super) strength: f64,
}

/// What is kept of a row beside its slopes.
#[derive(Clone, Copy, Default)]
struct RowState {
    /// `ℓ*(α)`.
    conjugate: f32,
    /// The length of its last rest, and how much of that is left.
    rest: u8,
    wait: u8,
}

pub(super) struct Block {
    pub(super) outputs: Range<usize>,
    /// `W = −Σ_i weight_i α_i x_iᵀ / (N λ)`.
    pub(super) weights: Interleaved,
    pub(super) bias: Vec<Line>,
    /// `−Σ_i weight_i α_i / (N λ)`, which is zero at the optimum if there is a bias.
    imbalance: Vec<Line>,
    /// `α`, [rows, outputs].
    pub(super) slopes: Vec<f32>,
    rows: Vec<RowState>,
    random: Random,
    /// `‖W‖²`, and `Σ_i weight_i ℓ*(α_i)`.
    square: f64,
    conjugate: f64,
    /// `N` times the gap: each row's Fenchel-Young gap as the last sweep met it, added up.
    pub(super) gap: f64,
    /// What the last sweep left of the gap before it.
    rate: f64,
    /// Whether the last sweep met every row.
    is_complete: bool,
    /// Those of this fit, and what the next one's steps are multiplied by.
    sweeps: usize,
    relaxation: f32,
}

impl Block {
    pub(super) fn new(outputs: Range<usize>, design: &Design, seed: u64) -> Self {
        let (rows, line_zeros) = (design.features.rows(), vec![[0.0; LINE]; outputs.len().div_ceil(LINE)]);
        Self {
            weights: Interleaved::zeros(design.features.columns(), outputs.len()),
            bias: line_zeros.clone(),
            imbalance: line_zeros,
            slopes: zeros(rows * outputs.len()),
            rows: vec![RowState::default(); rows],
            random: seeded(seed),
            square: 0.0,
            conjugate: 0.0,
            gap: f64::INFINITY,
            rate: 1.0,
            is_complete: false,
            sweeps: 0,
            relaxation: 1.0,
            outputs,
        }
    }

    /// `N` times the dual objective.
    pub(super) fn dual(&self, strength: f64) -> f64 {
        -self.conjugate - 0.5 * strength * self.square
    }

    /// `N` times the gap that is expected now. The last sweep met its rows half a sweep ago on average.
    pub(super) fn expected_gap(&self) -> f64 {
        self.gap * self.rate.clamp(0.1, 1.0).sqrt()
    }

    pub(super) fn has_reached(&self, gap: f64) -> bool {
        self.is_complete && self.expected_gap() <= gap
    }

    /// Starts the fit of another `N λ`, from the best multiple `t α` of the slopes. With the penalty `P` and
    /// the loss `L` of the last optimum, a parabola through the conjugate at 0 and at `α` puts that at
    /// `t = (L + P) / (L + P / ratio)`. Slopes never grow, which could take them out of their domain.
    pub(super) fn change_strength(&mut self, old: f64, new: f64) {
        let (penalty, ratio) = (0.5 * old * self.square, new / old);
        let loss = (self.dual(old) - penalty).max(0.0);
        let factor = ((loss + penalty) / (loss + penalty / ratio)).min(1.0);
        self.slopes.iter_mut().for_each(|slope| *slope *= factor as f32);
        // By convexity this is too large, until the row's next step.
        self.rows.iter_mut().for_each(|row| row.conjugate *= factor as f32);
        self.conjugate *= factor;
        let growth = factor / ratio;
        self.weights.scale(growth as f32);
        self.square *= growth * growth;
        for value in self.bias.iter_mut().chain(&mut self.imbalance).flatten() {
            *value *= growth as f32;
        }
        self.forget_gap();
    }

    pub(super) fn forget_gap(&mut self) {
        (self.gap, self.rate, self.is_complete) = (f64::INFINITY, 1.0, false);
        (self.sweeps, self.relaxation) = (0, 1.0);
    }

    /// Visits the rows in a random order. Those that had no gap to speak of are set aside for longer and
    /// longer, which is LIBLINEAR's shrinking, unless this sweep may reach the gap that is the `goal`.
    pub(super) fn sweep(&mut self, shared: &Shared, goal: f64) {
        let is_last = !self.gap.is_finite() || self.expected_gap() * self.rate.min(1.0) <= goal;
        let mut order = Vec::with_capacity(self.rows.len());
        for (index, row) in self.rows.iter_mut().enumerate() {
            if row.wait == 0 || is_last {
                order.push(index);
            }
            row.wait = row.wait.saturating_sub(1);
        }
        order.shuffle(&mut self.random);
        // The method of multipliers, for the constraint that the slopes sum to zero.
        let bias_square = shared.design.bias_square;
        add_multiple(&mut self.bias, bias_square, &self.imbalance);

        let likely_gap = if self.gap.is_finite() { self.gap * self.rate.min(0.5) } else { 0.0 };
        let negligible = (NEGLIGIBLE * likely_gap / self.rows.len() as f64) as f32;
        let gap = vectorize(
            #[inline(always)]
            || self.visit_all(&order, shared, negligible),
        );
        // What the multipliers have yet to move is part of the gap.
        let gap =
            gap.max(0.0) + shared.strength * f64::from(bias_square * dot(&self.imbalance, &self.imbalance));
        self.rate = if self.gap.is_finite() && self.gap > 0.0 { gap / self.gap } else { 1.0 };
        (self.gap, self.is_complete) = (gap, order.len() == self.rows.len());
        self.sweeps += 1;
        if self.sweeps >= PLAIN_SWEEPS && self.rate > SLOW_RATE {
            self.relaxation = RELAXATION;
        }
    }

    /// Returns the sum of the rows' gaps.
    #[inline(always)]
    fn visit_all(&mut self, order: &[usize], shared: &Shared, negligible: f32) -> f64 {
        let (features, width) = (&shared.design.features, self.outputs.len());
        let (mut visit, mut total) = (Visit::new(self.outputs.clone()), 0.0);
        for (place, &row) in order.iter().enumerate() {
            if let Some(&later) = order.get(place + 2) {
                let (indices, values) = features.sparse_row(later);
                prefetch(indices);
                prefetch(values);
                prefetch(&self.slopes[later * width..][..width]);
                prefetch(&self.rows[later..=later]);
                prefetch(&shared.design.squares[later..=later]);
            }
            let weight = shared.row_weights.map_or(1.0, |weights| weights[row]);
            if weight == 0.0 {
                continue;
            }
            visit.row = row;
            visit.slopes.as_flattened_mut()[..width].copy_from_slice(&self.slopes[row * width..][..width]);
            self.weights.scores(features.sparse_row(row), &mut visit.scores);
            if let Some(&next) = order.get(place + 1) {
                self.weights.prefetch(features.sparse_row(next).0);
            }
            add_multiple(&mut visit.scores, 1.0, &self.bias);
            let (line, state) = (dot(&visit.slopes, &visit.scores), &mut self.rows[row]);
            let gap = weight * (shared.loss.value(&mut visit) + state.conjugate - line);
            total += f64::from(gap);
            if gap.abs() <= negligible {
                (state.wait, state.rest) = (state.rest, (2 * state.rest).clamp(1, LONGEST_REST));
            } else {
                (state.wait, state.rest) = (0, 0);
                self.step(&mut visit, weight, shared);
            }
        }
        total
    }

    #[inline(always)]
    fn step(&mut self, visit: &mut Visit, weight: f32, shared: &Shared) {
        let (design, row, width) = (shared.design, visit.row, self.outputs.len());
        let reach = weight / shared.strength as f32;
        let coupling = reach * (design.squares[row] + design.bias_square) / self.relaxation;
        let conjugate = shared.loss.step(visit, coupling.max(LEAST_COUPLING));
        self.conjugate += f64::from(weight * (conjugate - self.rows[row].conjugate));
        self.rows[row].conjugate = conjugate;
        self.slopes[row * width..][..width].copy_from_slice(&visit.stepped.as_flattened()[..width]);

        let change = &mut visit.slopes;
        for (change, new) in change.iter_mut().zip(&visit.stepped) {
            *change = std::array::from_fn(|lane| reach * (change[lane] - new[lane]));
        }
        let along = dot(change, &visit.scores) - dot(change, &self.bias);
        self.square += f64::from(2.0 * along + design.squares[row] * dot(change, change));
        self.weights.add(design.features.sparse_row(row), change);
        add_multiple(&mut self.imbalance, 1.0, change);
        add_multiple(&mut self.bias, design.bias_square, change);
    }

    /// Gives the rows other weights. A row whose weight changes starts again from no slopes.
    pub(super) fn reweigh(&mut self, shared: &Shared, new: Option<&[f32]>) {
        let (design, width) = (shared.design, self.outputs.len());
        let (mut visit, weight) = (Visit::new(self.outputs.clone()), |all: Option<&[f32]>, row: usize| {
            all.map_or(1.0, |weights| weights[row])
        });
        for row in (0..self.rows.len()).filter(|&row| weight(shared.row_weights, row) != weight(new, row)) {
            let (old, change) = (weight(shared.row_weights, row), &mut visit.slopes);
            for (change, slope) in
                change.as_flattened_mut().iter_mut().zip(&mut self.slopes[row * width..][..width])
            {
                *change = old / shared.strength as f32 * std::mem::take(slope);
            }
            self.conjugate -= f64::from(old * std::mem::take(&mut self.rows[row]).conjugate);
            self.weights.scores(design.features.sparse_row(row), &mut visit.scores);
            self.square +=
                f64::from(2.0 * dot(change, &visit.scores) + design.squares[row] * dot(change, change));
            self.weights.add(design.features.sparse_row(row), change);
            add_multiple(&mut self.imbalance, 1.0, change);
        }
        self.forget_gap();
    }
}

#[inline(always)]
fn dot(a: &[Line], b: &[Line]) -> f32 {
    let mut sums = [0.0; LINE];
    for (a, b) in a.iter().zip(b) {
        sums = std::array::from_fn(|lane| sums[lane] + a[lane] * b[lane]);
    }
    math::sum(&sums)
}

#[inline(always)]
fn add_multiple(sums: &mut [Line], factor: f32, terms: &[Line]) {
    for (sums, terms) in sums.iter_mut().zip(terms) {
        *sums = std::array::from_fn(|lane| sums[lane] + factor * terms[lane]);
    }
}
