//! One pass over the rows: weights in; loss, gradient and dual bound out.

mod simd;
mod tensor;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::ops::Range;

pub(crate) use simd::SimdBackend;
pub(crate) use tensor::TensorBackend;

use crate::loss::RowLoss;
use crate::{Matrix, Result};

/// This process's rows, and what they should score.
pub(crate) struct Problem {
    pub(crate) features: Matrix,
    pub(crate) loss: Box<dyn RowLoss>,
    pub(crate) weights: Option<Vec<f32>>,
    pub(crate) outputs: usize,
    pub(crate) segments: Vec<Segment>,
}

/// Consecutive rows that take part in the same outputs, as many as the loss is wide. All-pairs has a
/// segment for each class, so a row costs nothing in the outputs that leave it out.
pub(crate) struct Segment {
    pub(crate) rows: Range<usize>,
    pub(crate) outputs: Vec<usize>,
}

impl Segment {
    /// This segment's rows of a matrix [outputs, columns].
    fn pick<T: Copy>(&self, all: &[T], columns: usize) -> Vec<T> {
        let mut picked = Vec::with_capacity(self.outputs.len() * columns);
        self.outputs.iter().for_each(|output| picked.extend_from_slice(&all[output * columns..][..columns]));
        picked
    }

    /// Adds this segment's rows to a matrix [outputs, columns].
    pub(crate) fn add_to(&self, all: &mut [f64], picked: &[f64]) {
        let columns = picked.len() / self.outputs.len();
        for (output, picked) in self.outputs.iter().zip(picked.chunks_exact(columns)) {
            all[output * columns..].iter_mut().zip(picked).for_each(|(total, value)| *total += value);
        }
    }
}

/// Where to evaluate.
#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    /// [outputs, columns], or `None` if they have not changed.
    pub(crate) weights: Option<&'a [f64]>,
    pub(crate) bias: &'a [f64],
    /// The smoothing of kinks.
    pub(crate) mu: f64,
    /// Whether the weights' gradient is wanted.
    pub(crate) gradient: bool,
    /// Whether to end by moving the dual centres to their maximisers.
    pub(crate) recentre: bool,
}

/// Weighted sums over the rows; see [`RowLoss`] for the terms.
pub(crate) struct Pass {
    pub(crate) value: f64,
    pub(crate) minorant: f64,
    pub(crate) distance: f64,
    pub(crate) bias_gradient: Vec<f64>,
    /// [outputs, columns], or empty if it was not wanted.
    pub(crate) gradient: Vec<f64>,
}

impl Pass {
    fn zeros(outputs: usize, weights: usize) -> Self {
        Self {
            value: 0.0,
            minorant: 0.0,
            distance: 0.0,
            bias_gradient: vec![0.0; outputs],
            gradient: vec![0.0; weights],
        }
    }
}

pub(crate) trait Backend {
    fn pass(&mut self, request: Request) -> Result<Pass>;

    /// Makes the next pass, which must be given weights, owe nothing to earlier ones.
    fn start_afresh(&mut self) {}

    /// The last pass's scores [rows, width], and the dual centres. If the loss compares
    /// outputs, a row's scores may all be off by one amount.
    fn state(&self) -> Result<[Cow<'_, [f32]>; 2]>;

    /// Some `rows`, in rising order, times `vectors` [count, columns]: [rows, count]. It may be rough.
    fn project(&self, rows: &[usize], vectors: Vec<f32>) -> Result<Vec<f32>>;

    /// Sums of some `rows` weighted by `coefficients` [rows, count]: [count, columns]. It may be rough.
    fn combine(&self, rows: &[usize], coefficients: &[f32], count: usize) -> Result<Vec<f64>>;
}
