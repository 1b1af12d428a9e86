//! Chooses how precisely each pass is made, and when the backend starts afresh.
//!
//! A step is coarse if rounding it would move the point by less than the solver allows. Float features
//! are then read through their sketch. At first the sketch is fitted as if it were the data. Once an
//! exact pass has *anchored* the scores and the gradient, the sketch gives only their changes, as in
//! iterative refinement.

use super::follower::{Diagonal, Follower};
use super::source::Source;
use crate::simd::Precision;
use crate::solver::{Grade, Scope};

/// A step this many times the weights that it leads to, as after a rejected trial, would leave its
/// rounding in the scores. So would a bias this many times the next.
const FAR_STEP: f32 = 6.0;
const FAR_BIAS: f64 = 16.0;

pub(super) struct Stepper {
    pub(super) follower: Follower,
    /// That of the last step that was free to be coarse.
    pub(super) last_step: Precision,
    largest_bias: f64,
    is_anchored: bool,
    /// Whether whole gradients need `f64`, and whether the pass in hand makes one.
    needs_f64: bool,
    pub(super) in_f64: bool,
    pub(super) since_fresh: History,
}

/// What the backend has done since it last started afresh.
#[derive(Default)]
pub(super) struct History {
    pub(super) passes: usize,
    has_gradient: bool,
    pub(super) has_read_sketch: bool,
}

impl Stepper {
    pub(super) fn new(source: &Source) -> Self {
        Self {
            follower: Follower::new(source),
            last_step: source.fastest,
            largest_bias: 0.0,
            is_anchored: false,
            needs_f64: false,
            in_f64: false,
            since_fresh: History::default(),
        }
    }

    pub(super) fn start_afresh(&mut self, source: &mut Source) {
        source.backend.start_afresh();
        self.follower.reset();
        self.since_fresh = History::default();
    }

    /// Starts afresh, and from now on sums every whole gradient in `f64`.
    pub(super) fn sharpen(&mut self, source: &mut Source) {
        self.needs_f64 = true;
        self.start_afresh(source);
    }

    /// Goes back to the sketch alone, because changes that are not small lie ahead.
    pub(super) fn unanchor(&mut self, source: &mut Source) {
        if std::mem::take(&mut self.is_anchored) && source.roughness().is_some() {
            self.start_afresh(source);
        }
    }

    /// Readies the backend's step to `weights`, which may move them. Returns the precision for the
    /// gradient, and the grade that the pass will have.
    pub(super) fn step_to(
        &mut self,
        (weights, biases): (&mut [f64], &[f64]),
        scope: Scope,
        source: &mut Source,
        diagonal: Diagonal,
    ) -> (Precision, Grade) {
        let allowance = match scope {
            Scope::Rough { allowance } if source.fastest == Precision::Coarse => Some(allowance),
            _ => None,
        };
        let (mut reach, bias) =
            (self.follower.aim(weights, source), biases.iter().fold(0.0, |most, bias| bias.abs().max(most)));
        let last_bias = std::mem::replace(&mut self.largest_bias, bias);
        let is_far = reach.step > FAR_STEP * reach.weights || last_bias > FAR_BIAS * (source.unit + bias);
        if is_far || (allowance.is_none() && self.since_fresh.has_read_sketch) {
            self.start_afresh(source);
            reach = self.follower.aim(weights, source);
        }

        // Rounding is harmless in a change of the slopes, but not in the whole of them.
        let is_whole = !self.since_fresh.has_gradient && reach.weights > 0.0;
        self.is_anchored |= allowance.is_none() && reach.weights > 0.0;
        let allowance = allowance.filter(|_| !(is_whole && self.is_anchored));
        let careful = if allowance.is_some() && source.roughness().is_some() {
            Precision::Fine
        } else {
            Precision::Full
        };
        let mut is_rounded = false;
        if reach.step > 0.0 {
            if let Some(allowance) = allowance.filter(|&allowance| allowance > 0.0) {
                source.backend.prepare(&mut self.follower.step, Precision::Coarse);
                is_rounded = self.follower.measure_rounding(weights, source, diagonal) <= allowance;
                self.last_step = if is_rounded { Precision::Coarse } else { careful };
                if !is_rounded {
                    self.follower.aim(weights, source);
                }
            }
            if !is_rounded {
                source.backend.prepare(&mut self.follower.step, careful);
            }
        }
        self.follower.arrive(weights, source, is_rounded);

        let is_quick = if reach.step > 0.0 {
            is_rounded
        } else {
            allowance.is_some() && self.last_step == Precision::Coarse
        };
        let precision = if is_quick && !is_whole { Precision::Coarse } else { careful };
        self.in_f64 = self.needs_f64 && is_whole && precision == Precision::Full;
        let history = &mut self.since_fresh;
        history.passes += 1;
        history.has_gradient |= scope != Scope::Bias;
        history.has_read_sketch |= precision != Precision::Full && source.roughness().is_some();
        let grade = match precision {
            _ if history.has_read_sketch => Grade::Rough,
            Precision::Coarse => Grade::RoughGradient,
            _ => Grade::Exact,
        };
        (precision, grade)
    }
}
