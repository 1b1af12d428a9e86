//! What dual coordinate descent asks of a loss: the best slopes of one row, while all others stay.
//!
//! Changing a row's slopes from `α₀` to `α` moves its own scores from `s` to `s − q (α − α₀)`, where the
//! *coupling* `q` is its squared length over `N λ`. The dual objective is best at the minimiser of
//!
//! ```text
//! ℓ*(α) − ⟨α, s⟩ + (q/2) ‖α − α₀‖²,    which solves    α = ∇ℓ(s − q (α − α₀)).
//! ```
//!
//! That is the proximal step of the conjugate (Shalev-Shwartz and Zhang, *Stochastic dual coordinate
//! ascent methods for regularized loss minimization*, 2013).

mod curves;
mod softmax;

use std::ops::Range;

use super::Labels;
use crate::simd::interleaved::{LINE, Line};

/// An equation is solved once its residual is this share of the step. The next visit corrects the rest.
const INEXACTNESS: f32 = 0.05;
/// A few roundings of `f32`.
const NOISE: f32 = 1e-6;
/// Newton's method usually takes one or two. From far away it takes about `ln q`.
const MOST_ITERATIONS: usize = 30;
/// A lead so large that it costs nothing.
const UNBEATABLE: f32 = 1e6;

/// Some outputs of one row, in whole lines that end in zeros. They are all of its outputs, or at most a line
/// of them if the loss is separable.
pub(crate) struct Visit {
    pub(crate) row: usize,
    pub(crate) outputs: Range<usize>,
    pub(crate) scores: Vec<Line>,
    /// `α₀`.
    pub(crate) slopes: Vec<Line>,
    /// `α`.
    pub(crate) stepped: Vec<Line>,
    /// Scratch: the label's leads, and how far the step moves the scores.
    leads: Vec<Line>,
    moves: Vec<Line>,
}

impl Visit {
    pub(crate) fn new(outputs: Range<usize>) -> Self {
        let [scores, slopes, stepped, leads, moves] =
            [(); 5].map(|()| vec![[0.0; LINE]; outputs.len().div_ceil(LINE)]);
        Self { row: 0, outputs, scores, slopes, stepped, leads, moves }
    }
}

pub(crate) trait Proximal: Sync {
    /// `ℓ(s)`.
    fn value(&self, visit: &mut Visit) -> f32;

    /// Writes `α`, and returns `ℓ*(α)`.
    fn step(&self, visit: &mut Visit, coupling: f32) -> f32;

    /// Turns slopes [rows, width] into the duals of [`ExactLoss`](super::exact::ExactLoss), from `row` on.
    fn slopes_to_duals(&self, row: usize, slopes: &mut [f64]);
}

#[inline(always)]
fn each(mut value: impl FnMut(usize) -> f32) -> Line {
    let mut line = [0.0; LINE];
    line.iter_mut().enumerate().for_each(|(lane, to)| *to = value(lane));
    line
}

impl Labels {
    /// Writes the label's lead over each rival, and returns the label's line and lane.
    #[inline(always)]
    fn write_leads(&self, visit: &mut Visit) -> (usize, usize) {
        let label = self.labels[visit.row] as usize;
        let own = visit.scores.as_flattened()[label];
        for (line, (leads, scores)) in visit.leads.iter_mut().zip(&visit.scores).enumerate() {
            let is_rival = |class: u32| (class != label as u32) & (class < self.classes as u32);
            let lead = |lane: usize| own - scores[lane];
            *leads = each(|lane| if is_rival((line * LINE + lane) as u32) { lead(lane) } else { UNBEATABLE });
        }
        (label / LINE, label % LINE)
    }
}

/// A rival's dual is the slope in the label's lead over it. The gap ignores the label's own.
fn negate(slopes: &mut [f64]) {
    slopes.iter_mut().for_each(|slope| *slope = -*slope);
}
