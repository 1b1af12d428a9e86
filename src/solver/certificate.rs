//! The proof of how close the best point is.
//!
//! Each evaluation gives a plane that lies below the loss everywhere. If the plane is level in the
//! biases, adding the penalty gives a bowl below `F`, whose lowest point is `‖∇_W F‖² / 2λ` under its
//! height here. That is a lower bound on the optimum (the dual objective), and the best value seen
//! minus the best bound is the duality gap.

use super::{Grade, Position, Settings};
use crate::simd::vector::dot;

pub(super) struct Certificate<'a> {
    settings: &'a Settings,
    pub(super) point: Vec<f64>,
    pub(super) value: f64,
    /// How far rounding may have moved that value.
    pub(super) rounding: f64,
    is_rough: bool,
    bound: f64,
}

impl<'a> Certificate<'a> {
    pub(super) fn new(settings: &'a Settings) -> Self {
        Self {
            settings,
            point: Vec::new(),
            value: f64::INFINITY,
            rounding: 0.0,
            is_rough: false,
            bound: f64::NEG_INFINITY,
        }
    }

    /// Keeps the point if it is the best so far. Rough values and exact ones cannot be compared, so a
    /// change of kind starts again.
    pub(super) fn offer(&mut self, Position { point, at }: &Position) {
        let (rounding, is_rough) = (at.rounding + at.kink_rounding, at.grade == Grade::Rough);
        // Among values that rounding cannot tell apart, the later point has the smaller gradient.
        if is_rough != self.is_rough || at.value + rounding <= self.value + 1.1 * self.rounding {
            self.point.clone_from(point);
            (self.value, self.rounding, self.is_rough) = (at.value, rounding, is_rough);
        }
    }

    /// Takes the bound of an exact position whose plane has been levelled, charging for the tilt that is left.
    pub(super) fn bound_by(&mut self, position: &Position) {
        // The charge is trusted only for a tilt near the level of rounding.
        if self.tilt(position) <= self.target().max(30.0 * position.at.slope_rounding * self.settings.unit) {
            self.bound = self.bound.max(self.bowl(position) - self.tilt(position));
        }
    }

    /// The bottom of the bowl under a position, were its plane level.
    pub(super) fn bowl(&self, position: &Position) -> f64 {
        let gradient = &position.at.gradient[..position.point.len() - self.settings.biases];
        position.at.minorant - dot(gradient, gradient) / (2.0 * self.settings.l2)
    }

    /// What the plane's slope in the biases could hide, if each optimal bias is as far away as the
    /// largest bias and a typical score together. A slope that rounding the scores could undo is none.
    fn tilt(&self, Position { point, at }: &Position) -> f64 {
        let first = point.len() - self.settings.biases;
        let reach = self.settings.unit + point[first..].iter().fold(0.0, |most, bias| bias.abs().max(most));
        reach
            * (at.gradient[first..].iter().map(|slope| slope.abs()).sum::<f64>() - at.slope_rounding).max(0.0)
    }

    /// The position may be the biases alone.
    pub(super) fn is_level(&self, position: &Position) -> bool {
        self.tilt(position) <= (0.05 * self.target()).max(self.rounding)
    }

    /// What the gap is relative to. An exact fit has no size of its own.
    pub(super) fn size(&self) -> f64 {
        self.value.abs().max(1e-8 * self.settings.at_zero.abs())
    }

    /// The gap to reach. It must also be small beside the progress made, or a problem whose optimum is
    /// barely below `F(0)` would be "solved" by weights that have learnt nothing.
    pub(super) fn target(&self) -> f64 {
        let progress = (0.1 * (self.settings.at_zero - self.value)).max(8.0 * self.rounding);
        (self.settings.tolerance * self.size()).min(progress)
    }

    pub(super) fn gap(&self) -> f64 {
        if self.is_rough { f64::INFINITY } else { self.gap_above(self.bound) }
    }

    /// The gap that levelling a position's plane would probably show.
    pub(super) fn gap_in_prospect(&self, position: &Position) -> f64 {
        let own = self.gap_above(self.bowl(position));
        // Of rough points, only the one in hand can be proved.
        if self.is_rough { own + (position.at.value - self.value).max(0.0) } else { own.min(self.gap()) }
    }

    fn gap_above(&self, bound: f64) -> f64 {
        // No loss is below zero, so a start without any loss is the optimum.
        if self.settings.at_zero == 0.0 && self.value == 0.0 && bound >= 0.0 {
            0.0
        } else {
            (self.value - bound).max(0.0) + self.rounding
        }
    }

    /// `gap` over the size of the objective, if that means anything.
    pub(super) fn relative(&self, gap: f64) -> Option<f64> {
        Some(if gap == 0.0 { 0.0 } else { gap / self.size() }).filter(|gap| gap.is_finite())
    }
}
