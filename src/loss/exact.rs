//! A loss in `f64`: what Newton's method and the duality gap ask of it.
//!
//! Write `L(s)` for the weighted sum of the losses of some rows. Any *dual variables* `a` give a linear
//! function below it, `L(s) ≥ ⟨α, s⟩ − L*(a)` for all `s`, where the slopes `α` follow from `a` and `L*`
//! is the convex conjugate. The duals taken at `s` make that function touch there.

use std::ops::Range;

use super::margins::Margins;

/// Some consecutive rows, and the weights of all rows.
#[derive(Clone)]
pub(crate) struct Rows<'a> {
    pub(crate) range: Range<usize>,
    pub(crate) weights: Option<&'a [f32]>,
}

impl Rows<'_> {
    #[inline(always)]
    pub(super) fn weight(&self, row: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[row].into())
    }
}

/// How kinks are smoothed; see [`row_loss`](super::row_loss). A smooth loss ignores it.
#[derive(Clone, Copy)]
pub(crate) struct Smoothing<'a> {
    /// The duals `a₀` that the smoothed loss is centred on.
    pub(crate) multipliers: &'a [f64],
    pub(crate) mu: f64,
}

/// Weighted sums over rows.
#[derive(Clone, Copy, Default)]
pub(crate) struct Values {
    pub(crate) loss: f64,
    /// With kinks: the loss less the linear function below it, `L(s) − ⟨α, s⟩ + L*(a)`.
    pub(crate) slack: f64,
    /// With kinks: `‖a − a₀‖²`.
    pub(crate) distance: f64,
}

/// Scores, slopes and directions are [rows, width]. Duals and curvature have one number for each dual
/// variable of the rows.
pub(crate) trait ExactLoss: Sync {
    /// The number of dual variables that belong to the rows before `row`.
    fn duals_before(&self, row: usize) -> usize;

    /// Writes the duals at `scores`, and the `curvature` that the Hessian there is made from.
    fn derive(
        &self,
        rows: &Rows,
        scores: &[f64],
        smoothing: Smoothing,
        duals: &mut [f64],
        curvature: &mut [f64],
    ) -> Values;

    /// Writes the slopes `α` of some duals. Returns a bound on the sum of their rounding errors.
    fn slopes(&self, rows: &Rows, duals: &[f64], slopes: &mut [f64]) -> f64;

    /// Writes the Hessian in the scores times `direction`.
    fn hessian_times(&self, rows: &Rows, curvature: &[f64], direction: &[f64], product: &mut [f64]);

    /// Writes the Hessian's diagonal. If the loss compares outputs, it may be too large.
    fn hessian_diagonal(&self, rows: &Rows, curvature: &[f64], diagonal: &mut [f64]);

    /// `L`, and an upper bound on it, rounding included, if each score is off by at most its entry in `errors`.
    fn value_and_bound(&self, rows: &Rows, scores: &[f64], errors: &[f64]) -> [f64; 2];

    /// An upper bound on `L*`, rounding included. It is infinite outside the conjugate's domain.
    fn conjugate_at_most(&self, rows: &Rows, duals: &[f64]) -> f64;

    /// Moves duals into the conjugate's domain.
    fn restrict(&self, rows: &Rows, duals: &mut [f64]);

    /// The margins, if there is a dual variable for each. Any loss that takes a bias has them.
    fn margins(&self) -> Option<&dyn Margins>;
}

impl dyn ExactLoss + '_ {
    /// Where the duals of `rows` lie among all duals.
    pub(crate) fn duals_of(&self, rows: &Range<usize>) -> Range<usize> {
        self.duals_before(rows.start)..self.duals_before(rows.end)
    }
}

/// A bound on the relative error of a result that has been through so many `f64` roundings. For a sum,
/// in any order, it is relative to the sum of the terms' sizes. It is twice the usual `n u` (Higham,
/// *Accuracy and Stability of Numerical Algorithms*, chapter 3), which leaves room for the terms of
/// higher order, and for the rounding of the bounds themselves.
pub(crate) fn rounding(operations: usize) -> f64 {
    operations as f64 * f64::EPSILON
}
