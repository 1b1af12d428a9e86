//! Nearly every loss is a convex function of *margins*, `z = s[plus] − s[minus] − target`: the lead of
//! the label over a rival, a signed score, or a residual. This file derives the loss in `f64` from the
//! list of margins and that function.

use std::hint::select_unpredictable;

use super::exact::{ExactLoss, Rows, Smoothing, Values, rounding};
use crate::simd::real;
use crate::simd::vector::zipped;

/// The place of a score that a margin does not have.
pub(crate) const ABSENT: u32 = u32::MAX;
/// A loss's own evaluation is within this many roundings: `exp` magnifies that of its argument by up
/// to 600.
const EVALUATION: usize = 1000;
/// Cancellation inside a conjugate is relative to at most this multiple of the duals: the slope of
/// `q ln q` is under 40 at any `q = 1 − Σ p` that rounding can tell from zero.
const CANCELLATION: f64 = 40.0;

#[derive(Clone, Copy)]
pub(crate) struct Margin {
    /// Places among the scores of the rows in hand.
    pub(crate) plus: u32,
    pub(crate) minus: u32,
    pub(crate) target: f64,
    pub(crate) weight: f64,
}

impl Margin {
    /// A margin of no scores stands for the label among its rivals. It is infinite, and its dual is zero.
    #[inline(always)]
    pub(crate) fn is_label(&self) -> bool {
        self.plus == ABSENT && self.minus == ABSENT
    }

    #[inline(always)]
    fn difference(&self, scores: &[f64]) -> f64 {
        entry(scores, self.plus) - entry(scores, self.minus)
    }

    #[inline(always)]
    fn at(&self, scores: &[f64]) -> f64 {
        if self.is_label() { f64::INFINITY } else { self.difference(scores) - self.target }
    }

    #[inline(always)]
    fn add_to(&self, scores: &mut [f64], at_plus: f64, at_minus: f64) {
        for (place, amount) in [(self.plus, at_plus), (self.minus, at_minus)] {
            let last = scores.len() - 1;
            *select_unpredictable(place == ABSENT, &mut 0.0, &mut scores[(place as usize).min(last)]) +=
                amount;
        }
    }
}

/// The number at a place, or 0 if that is absent. Signs are random, so a branch would often be mispredicted.
#[inline(always)]
fn entry(values: &[f64], place: u32) -> f64 {
    *select_unpredictable(place == ABSENT, &0.0, &values[(place as usize).min(values.len() - 1)])
}

pub(crate) trait Margins: Sync {
    /// The number of margins that belong to the rows before `row`.
    fn margins_before(&self, row: usize) -> usize;

    fn list(&self, rows: &Rows) -> Vec<Margin>;

    /// Sets the duals of the margins that stand for labels to zero.
    fn clear_labels(&self, _rows: &Rows, _duals: &mut [f64]) {}

    /// The most margins that one score takes part in.
    fn most_per_score(&self) -> usize;

    /// The largest size of a target, if the margins are residuals.
    fn largest_target(&self) -> Option<f64> {
        None
    }
}

/// A convex function of the margins, never below zero. It is a sum over single margins or over rows.
/// A row's margins have one weight, so what belongs to the whole row may go to the place of any of them.
pub(crate) trait Outer: Sync {
    fn is_kinked(&self) -> bool;

    /// Whether it rises with `|z|`. Otherwise it falls with `z`.
    fn is_symmetric(&self) -> bool {
        false
    }

    /// Replaces margins by values, and writes the duals and curvature there.
    fn derive(&self, margins: &mut [f64], smoothing: Smoothing, duals: &mut [f64], curvature: &mut [f64]);

    /// Replaces changes in the duals by the terms of the squared distance that smoothing charges for.
    fn square_changes(&self, changes: &mut [f64]) {
        changes.iter_mut().for_each(|change| *change *= *change);
    }

    /// Multiplies a change in the margins by the Hessian, in place.
    fn hessian_times(&self, curvature: &[f64], change: &mut [f64]);

    /// Replaces duals by the conjugate's values.
    fn conjugate(&self, duals: &mut [f64]);

    fn restrict(&self, duals: &mut [f64]);
}

pub(super) struct OfMargins<'a> {
    pub(super) margins: &'a dyn Margins,
    pub(super) outer: &'a dyn Outer,
}

impl ExactLoss for OfMargins<'_> {
    fn duals_before(&self, row: usize) -> usize {
        self.margins.margins_before(row)
    }

    fn derive(
        &self,
        rows: &Rows,
        scores: &[f64],
        smoothing: Smoothing,
        duals: &mut [f64],
        curvature: &mut [f64],
    ) -> Values {
        let margins = self.margins.list(rows);
        let mut values: Vec<f64> = margins.iter().map(|margin| margin.at(scores)).collect();
        self.outer.derive(&mut values, smoothing, duals, curvature);
        let loss = margins.iter().zip(&values).map(|(margin, value)| margin.weight * value).sum();
        let mut sums = Values { loss, ..Values::default() };
        if self.outer.is_kinked() {
            let mut conjugates = duals.to_vec();
            self.outer.conjugate(&mut conjugates);
            let mut distances = zipped(duals, smoothing.multipliers, |dual, multiplier| dual - multiplier);
            self.outer.square_changes(&mut distances);
            for (index, margin) in margins.iter().enumerate() {
                let line = duals[index] * (margin.difference(scores) - margin.target) - conjugates[index];
                sums.slack += margin.weight * (values[index] - line);
                sums.distance += margin.weight * distances[index];
            }
        }
        sums
    }

    fn slopes(&self, rows: &Rows, duals: &[f64], slopes: &mut [f64]) -> f64 {
        slopes.fill(0.0);
        let mut size = 0.0;
        for (margin, dual) in self.margins.list(rows).iter().zip(duals) {
            let slope = margin.weight * dual;
            margin.add_to(slopes, slope, -slope);
            size += slope.abs();
        }
        rounding(self.margins.most_per_score() + 1) * size
    }

    fn hessian_times(&self, rows: &Rows, curvature: &[f64], direction: &[f64], product: &mut [f64]) {
        let margins = self.margins.list(rows);
        let mut changes: Vec<f64> = margins.iter().map(|margin| margin.difference(direction)).collect();
        self.outer.hessian_times(curvature, &mut changes);
        product.fill(0.0);
        for (margin, change) in margins.iter().zip(changes) {
            margin.add_to(product, margin.weight * change, -margin.weight * change);
        }
    }

    fn hessian_diagonal(&self, rows: &Rows, curvature: &[f64], diagonal: &mut [f64]) {
        diagonal.fill(0.0);
        for (margin, curvature) in self.margins.list(rows).iter().zip(curvature) {
            margin.add_to(diagonal, margin.weight * curvature, margin.weight * curvature);
        }
    }

    fn value_and_bound(&self, rows: &Rows, scores: &[f64], errors: &[f64]) -> [f64; 2] {
        let (margins, is_symmetric) = (self.margins.list(rows), self.outer.is_symmetric());
        // Each margin is moved as far as its errors allow, in the direction that raises the loss.
        let worst = |margin: &Margin| {
            let own = rounding(3) * (margin.difference(scores).abs() + margin.target.abs());
            let error = entry(errors, margin.plus) + entry(errors, margin.minus) + own;
            if is_symmetric { margin.at(scores).abs() + error } else { margin.at(scores) - error }
        };
        let [multipliers, mut duals, mut curvature] = [(); 3].map(|()| vec![0.0; margins.len()]);
        let mut total = |mut values: Vec<f64>| -> f64 {
            self.outer.derive(
                &mut values,
                Smoothing { multipliers: &multipliers, mu: 1.0 },
                &mut duals,
                &mut curvature,
            );
            margins.iter().zip(values).map(|(margin, value)| margin.weight * value).sum()
        };
        let bound = total(margins.iter().map(worst).collect());
        // Errors are usually far too small to show in a reported value, and a second evaluation is saved.
        let is_close = real::sum(errors) <= 1e-9 * bound && rows.weights.is_none();
        let value =
            if is_close { bound } else { total(margins.iter().map(|margin| margin.at(scores)).collect()) };
        [value, bound * (1.0 + rounding(2 * margins.len() + EVALUATION))]
    }

    fn conjugate_at_most(&self, rows: &Rows, duals: &[f64]) -> f64 {
        let (margins, mut conjugates) = (self.margins.list(rows), duals.to_vec());
        self.outer.conjugate(&mut conjugates);
        let cancellation = if self.outer.is_symmetric() { 0.0 } else { CANCELLATION };
        let (mut sum, mut size) = (0.0, 0.0);
        for ((margin, &dual), conjugate) in margins.iter().zip(duals).zip(conjugates) {
            if margin.is_label() && dual != 0.0 {
                return f64::INFINITY;
            }
            sum += margin.weight * (conjugate + dual * margin.target);
            size += margin.weight * (conjugate.abs() + dual.abs() * (margin.target.abs() + cancellation));
        }
        sum + rounding(2 * margins.len() + EVALUATION) * size
    }

    fn restrict(&self, rows: &Rows, duals: &mut [f64]) {
        duals.iter_mut().for_each(|dual| *dual = if dual.is_finite() { *dual } else { 0.0 });
        self.margins.clear_labels(rows, duals);
        self.outer.restrict(duals);
    }

    fn margins(&self) -> Option<&dyn Margins> {
        Some(self.margins)
    }
}
