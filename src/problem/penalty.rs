//! The penalty: a convex function of each weight, in the units of its scaled column.

use crate::simd::vectorize;

/// It must be symmetric about zero, and zero there. `value` and `conjugate` must be `#[inline(always)]`.
pub(crate) trait Penalty: Send + Sync {
    fn value(&self, weight: f64) -> f64;

    /// The convex conjugate, `sup_w (v w − value(w))`, for `|v|` up to [`steepest`](Self::steepest).
    fn conjugate(&self, v: f64) -> f64;

    /// The steepest slope, beyond which the conjugate is infinite.
    fn steepest(&self) -> f64;

    /// Its two strengths, if it has that form.
    fn as_elastic_net(&self) -> Option<ElasticNet>;

    /// λ, if it is `(λ/2) w²`. Solvers that need a gradient take only such a penalty.
    fn as_ridge(&self) -> Option<f64> {
        self.as_elastic_net().filter(|net| net.l1 == 0.0).map(|net| net.l2)
    }

    /// Replaces each weight by its value.
    fn values(&self, weights: &mut [f64]) {
        vectorize(
            #[inline(always)]
            || weights.iter_mut().for_each(|weight| *weight = self.value(*weight)),
        );
    }

    /// Replaces each slope by its conjugate.
    fn conjugates(&self, slopes: &mut [f64]) {
        vectorize(
            #[inline(always)]
            || slopes.iter_mut().for_each(|slope| *slope = self.conjugate(*slope)),
        );
    }
}

/// `(λ/2) w²`. It holds λ.
pub(crate) struct Ridge(pub(crate) f64);

impl Penalty for Ridge {
    #[inline(always)]
    fn value(&self, weight: f64) -> f64 {
        0.5 * self.0 * weight * weight
    }

    #[inline(always)]
    fn conjugate(&self, v: f64) -> f64 {
        if v == 0.0 { 0.0 } else { 0.5 * v * v / self.0 }
    }

    fn steepest(&self) -> f64 {
        if self.0 > 0.0 { f64::INFINITY } else { 0.0 }
    }

    fn as_elastic_net(&self) -> Option<ElasticNet> {
        Some(ElasticNet { l1: 0.0, l2: self.0 })
    }
}

/// `λ₁ |w| + (λ₂/2) w²` (Zou and Hastie, 2005). With `λ₂ = 0` it is the lasso (Tibshirani, 1996).
#[derive(Clone, Copy)]
pub(crate) struct ElasticNet {
    pub(crate) l1: f64,
    pub(crate) l2: f64,
}

impl ElasticNet {
    /// The minimiser of `slope · (w − from) + (curvature/2) (w − from)² + value(w)`: soft thresholding.
    pub(crate) fn proximal_step(self, from: f64, slope: f64, curvature: f64) -> f64 {
        let pull = curvature * from - slope;
        if pull.abs() <= self.l1 { 0.0 } else { (pull - self.l1.copysign(pull)) / (curvature + self.l2) }
    }
}

impl Penalty for ElasticNet {
    #[inline(always)]
    fn value(&self, weight: f64) -> f64 {
        self.l1 * weight.abs() + Ridge(self.l2).value(weight)
    }

    #[inline(always)]
    fn conjugate(&self, v: f64) -> f64 {
        Ridge(self.l2).conjugate(if v.abs() <= self.l1 { 0.0 } else { v.abs() - self.l1 })
    }

    fn steepest(&self) -> f64 {
        self.l1 + Ridge(self.l2).steepest()
    }

    fn as_elastic_net(&self) -> Option<ElasticNet> {
        Some(*self)
    }
}
