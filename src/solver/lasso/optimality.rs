//! An estimate of the duality gap, from each weight and the slope of the loss along it.
//!
//! The duals are a share `t` of the loss's slopes, so that no slope `g` along a weight is above λ₁. The gap
//! is then `Σ (penalty(w) + t g w)`, plus about `(1 − t)²` times the loss. An elastic net may instead keep
//! `t = 1`, and pay its conjugate.

use crate::problem::{ElasticNet, Penalty};

#[derive(Clone, Copy, Default)]
pub(super) struct Optimality {
    /// `max |g|`.
    pub(super) steepest: f64,
    /// `Σ g w`.
    line: f64,
    pub(super) penalty: f64,
    conjugate: f64,
    /// The sum of the sizes of the slopes along the biases, times the size of a score.
    pub(super) imbalance: f64,
}

impl Optimality {
    #[inline(always)]
    pub(super) fn add(&mut self, penalty: ElasticNet, weight: f64, slope: f64) {
        self.steepest = self.steepest.max(slope.abs());
        self.line += slope * weight;
        self.penalty += penalty.value(weight);
        if penalty.l2 > 0.0 {
            self.conjugate += penalty.conjugate(slope);
        }
    }

    pub(super) fn join(self, other: Self) -> Self {
        Self {
            steepest: self.steepest.max(other.steepest),
            line: self.line + other.line,
            penalty: self.penalty + other.penalty,
            conjugate: self.conjugate + other.conjugate,
            imbalance: self.imbalance + other.imbalance,
        }
    }

    /// `elsewhere` is the penalty of other weights, which lose by the share too.
    pub(super) fn gap(&self, penalty: ElasticNet, loss: f64, elsewhere: f64) -> f64 {
        self.scaled_gap(penalty, loss, elsewhere).min(self.whole_gap(penalty)).max(0.0) + self.imbalance
    }

    /// The `t` for a proof. It is lower by as much as adds `allowance` to the gap, since slopes that are computed
    /// exactly may be a little steeper.
    pub(super) fn dual_share(&self, penalty: ElasticNet, loss: f64, allowance: f64) -> f64 {
        if self.whole_gap(penalty) < self.scaled_gap(penalty, loss, 0.0) {
            return 1.0;
        }
        let margin = (allowance / self.penalty).min((allowance / loss).sqrt()).min(0.5);
        self.share(penalty) * (1.0 - margin)
    }

    fn share(&self, penalty: ElasticNet) -> f64 {
        (penalty.l1 / self.steepest).min(1.0)
    }

    fn scaled_gap(&self, penalty: ElasticNet, loss: f64, elsewhere: f64) -> f64 {
        let share = self.share(penalty);
        self.penalty + share * self.line + (1.0 - share) * ((1.0 - share) * loss + elsewhere)
    }

    fn whole_gap(&self, penalty: ElasticNet) -> f64 {
        if penalty.l2 > 0.0 { self.penalty + self.line + self.conjugate } else { f64::INFINITY }
    }
}
