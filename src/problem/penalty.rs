//! The penalty: a convex function of each weight, in the units of its scaled column.

/// It must be symmetric about zero, and zero there.
pub(crate) trait Penalty: Send + Sync {
    fn value(&self, weight: f64) -> f64;

    /// The convex conjugate, `sup_w (v w − value(w))`, for `|v|` up to [`steepest`](Self::steepest).
    fn conjugate(&self, v: f64) -> f64;

    /// The steepest slope, beyond which the conjugate is infinite. For the lasso it is λ₁.
    fn steepest(&self) -> f64;

    /// λ, if it is `(λ/2) w²`. Solvers that need a gradient take only such a penalty.
    fn as_ridge(&self) -> Option<f64>;
}

/// `(λ/2) w²`. It holds λ.
pub(crate) struct Ridge(pub(crate) f64);

impl Penalty for Ridge {
    fn value(&self, weight: f64) -> f64 {
        0.5 * self.0 * weight * weight
    }

    fn conjugate(&self, v: f64) -> f64 {
        if v == 0.0 { 0.0 } else { 0.5 * v * v / self.0 }
    }

    fn steepest(&self) -> f64 {
        if self.0 > 0.0 { f64::INFINITY } else { 0.0 }
    }

    fn as_ridge(&self) -> Option<f64> {
        Some(self.0)
    }
}
