//! One `f32` pass over the rows, for the quasi-Newton solver: weights in; loss and gradient out. It is made
//! by fused kernels on the CPU, or by tensors on any device. These are the two backends.

mod fused;
mod sweep;
mod tensor;
#[cfg(test)]
mod tests;
mod timing;

use std::borrow::Cow;
use std::sync::Arc;

pub(crate) use fused::Fused;
pub(crate) use tensor::Tensors;
pub use timing::softmax_pass;

use crate::loss::RowLoss;
use crate::problem::Segment;
use crate::simd::Precision;
use crate::{Matrix, Result};

/// Up to here, a product fewer saves 6% or more of a pass. With two classes it saves half the arithmetic.
const FEW_OUTPUTS: usize = 16;

/// This process's rows, and what they should score.
pub(crate) struct Batch {
    pub(crate) features: Matrix,
    pub(crate) loss: Arc<dyn RowLoss>,
    pub(crate) outputs: usize,
    pub(crate) segments: Arc<[Segment]>,
}

impl Batch {
    /// Whether the last output needs no products: its weights stay zero, and its gradient is minus the
    /// sum of the others. It gathers all their rounding, so that pays only if they are few.
    pub(crate) fn implies_last(&self) -> bool {
        self.loss.compares_outputs() && self.outputs <= FEW_OUTPUTS
    }

    /// The weight vectors that each row must be multiplied by.
    pub(crate) fn products(&self) -> usize {
        self.loss.width() - usize::from(self.implies_last())
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub(crate) bias: &'a [f64],
    /// The smoothing of kinks.
    pub(crate) mu: f64,
    /// How to bring the weights' gradient up to date. A pass without one moves the multipliers to the duals.
    pub(crate) gradient: Option<Precision>,
    /// Whether a quantised copy has been read since the last restart, this pass included.
    pub(crate) reads_quantised: bool,
}

/// Weighted sums over the rows; see [`RowLoss`] for the terms.
pub(crate) struct Pass {
    pub(crate) value: f64,
    pub(crate) minorant: f64,
    pub(crate) distance: f64,
    pub(crate) bias_gradient: Vec<f64>,
}

impl Pass {
    fn zeros(outputs: usize) -> Self {
        Self { value: 0.0, minorant: 0.0, distance: 0.0, bias_gradient: vec![0.0; outputs] }
    }

    /// Adds the sums over some of a segment's rows.
    fn add(&mut self, segment: &Segment, part: &Self) {
        self.value += part.value;
        self.minorant += part.minorant;
        self.distance += part.distance;
        segment.add_to(&mut self.bias_gradient, &part.bias_gradient);
    }
}

/// It starts with zero weights. Where it is given a precision, it may round the numbers that come with
/// it, in place.
pub(crate) trait Evaluator {
    /// Sets the rows' weights, or makes them all one.
    fn weigh(&mut self, row_weights: Option<Arc<[f32]>>) -> Result<()>;

    /// Makes the next pass add `step` [outputs, columns] to the weights, in place of any step prepared
    /// before. If the last output is implied, its row must be zero.
    fn prepare(&mut self, step: &mut [f32], precision: Precision);

    fn pass(&mut self, request: Request) -> Result<Pass>;

    /// Adds the weights' gradient to `gradient` [outputs, columns]. Returns each output's total of the
    /// slopes behind it.
    fn gradient(&self, gradient: &mut [f64]) -> Vec<f64>;

    /// Goes back to zero weights, and so forgets all rounding. The multipliers stay.
    fn restart(&mut self);

    /// The last pass's scores [rows, width], and the multipliers. If the loss compares
    /// outputs, a row's scores may all be off by one amount.
    fn state(&self) -> Result<[Cow<'_, [f32]>; 2]>;

    /// Some `rows`, in rising order, times `vectors` [count, columns]: [rows, count].
    fn project(&self, rows: &[usize], vectors: &mut [f32], precision: Precision) -> Result<Vec<f32>>;

    /// Sums of some `rows` weighted by `coefficients` [rows, count], as [count, columns], and the
    /// total of the coefficients that each really had.
    fn combine(
        &self,
        rows: &[usize],
        coefficients: &[f32],
        count: usize,
        precision: Precision,
    ) -> Result<(Vec<f64>, Vec<f64>)>;
}
