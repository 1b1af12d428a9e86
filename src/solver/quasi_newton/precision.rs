//! Mixed precision: the one place that decides how exactly a pass is made.
//!
//! A pass applies only the change since the last, so its rounding is relative to that change. Steps and
//! changes in the slopes can then be rounded to bytes, and float features read from their quantised copy.
//! At first that copy is fitted as if it were the data. After an exact pass it gives only the changes from
//! there, as in iterative refinement.

use super::design::Design;
use super::step::Step;
use crate::Result;
use crate::pass::{Pass, Request};
use crate::simd::Precision;

/// Refinement is due at this multiple of the distance that the quantised copy cannot cover.
const REFINEMENT_MARGIN: f64 = 3.0;
/// Each round of refinement must cut the distance to this share, or the quantised copy is of no use.
const LEAST_CONTRACTION: f64 = 0.3;

pub(super) struct MixedPrecision {
    step: Step,
    /// The evaluator's bias at the last point.
    bias: Vec<f64>,
    /// The quantised copy's squared error over the variance, if there is a copy.
    quantisation_error: Option<f64>,
    may_round: bool,
    next_is_exact: bool,
    /// Whether an exact pass has been made at this λ, and the distance to the optimum that it showed.
    is_refined: bool,
    refined_distance: f64,
    /// Whether no pass has been made since the last restart, and whether any has read the quantised copy.
    is_restarted: bool,
    has_read_copy: bool,
}

impl MixedPrecision {
    pub(super) fn new(design: &Design) -> Self {
        Self {
            step: Step::new(design),
            bias: vec![0.0; design.batch.outputs],
            quantisation_error: design.batch.features.quantisation_error(),
            may_round: true,
            next_is_exact: false,
            is_refined: false,
            refined_distance: f64::INFINITY,
            is_restarted: true,
            has_read_copy: false,
        }
    }

    /// A new λ means steps that are not small, so refinement starts over.
    pub(super) fn begin_fit(&mut self, design: &mut Design, has_new_l2: bool) {
        (self.may_round, self.refined_distance) = (design.fastest == Precision::Coarse, f64::INFINITY);
        if has_new_l2 && std::mem::take(&mut self.is_refined) && self.quantisation_error.is_some() {
            self.restart(design);
        }
    }

    /// Whether the last values were those of a nearby objective.
    pub(super) fn reads_quantised(&self) -> bool {
        self.has_read_copy
    }

    /// The precision of products with changes.
    pub(super) fn of_changes(&self) -> Precision {
        if self.may_round { Precision::Coarse } else { Precision::Full }
    }

    /// `‖W‖²` at the last point.
    pub(super) fn squared_length(&self) -> f64 {
        self.step.squared_length
    }

    pub(super) fn restart(&mut self, design: &mut Design) {
        design.evaluator.restart();
        self.step.restart();
        (self.is_restarted, self.has_read_copy) = (true, false);
    }

    pub(super) fn refine(&mut self, design: &mut Design) {
        self.restart(design);
        self.next_is_exact = true;
    }

    /// Makes every pass exact for the rest of this fit.
    pub(super) fn stop_rounding(&mut self) {
        self.may_round = false;
    }

    /// The copy covers all but about its squared error of the distance from the last exact pass, or else
    /// of the objective's `size`.
    pub(super) fn needs_refinement(&self, distance: f64, size: f64) -> bool {
        let floor = self.quantisation_error.unwrap_or(0.0) * self.refined_distance.min(size);
        self.has_read_copy && distance <= REFINEMENT_MARGIN * floor
    }

    /// Takes the `distance` that an exact pass has just shown.
    pub(super) fn note_refinement(&mut self, distance: f64, size: f64) {
        self.may_round &= distance < LEAST_CONTRACTION * self.refined_distance.min(size);
        self.refined_distance = distance;
    }

    /// A pass at `weights`. If they `may_move`, rounding the step changes them a little.
    pub(super) fn pass(
        &mut self,
        weights: &mut [f64],
        biases: &[f64],
        may_move: bool,
        design: &mut Design,
    ) -> Result<Pass> {
        let mut is_exact = std::mem::take(&mut self.next_is_exact) || !self.may_round;
        if is_exact && self.has_read_copy {
            self.restart(design);
        }
        let has_step = self.step.aim(weights, design);
        // Rounding is harmless in a change of the slopes, but not in the whole of them.
        let is_whole = std::mem::take(&mut self.is_restarted) && has_step;
        self.is_refined |= is_exact;
        is_exact |= is_whole && self.is_refined;
        let precision = match () {
            () if is_exact => Precision::Full,
            () if !is_whole && (may_move || !has_step) => Precision::Coarse,
            () if self.quantisation_error.is_some() => Precision::Fine,
            () => Precision::Full,
        };
        if has_step {
            design.evaluator.prepare(&mut self.step.change, precision);
        }
        self.step.arrive(weights, design, has_step && precision == Precision::Coarse);
        self.has_read_copy |= precision != Precision::Full && self.quantisation_error.is_some();
        for (output, (bias, at_centre)) in self.bias.iter_mut().zip(&self.step.at_centre).enumerate() {
            *bias = biases.get(output).unwrap_or(&0.0) - at_centre;
        }
        self.request(design, Some(precision))
    }

    /// Moves the multipliers to the duals at the last point, which reads no features.
    pub(super) fn update_multipliers(&self, design: &mut Design) -> Result<()> {
        self.request(design, None).map(drop)
    }

    fn request(&self, design: &mut Design, gradient: Option<Precision>) -> Result<Pass> {
        design.evaluator.pass(Request {
            bias: &self.bias,
            mu: design.mu,
            gradient,
            reads_quantised: self.has_read_copy,
        })
    }
}
