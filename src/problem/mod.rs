//! What training minimises, and the proof of how close a model is. Nothing here knows a solver.
//!
//! ```text
//! F(W, b) = (1/N) Σ_i weight_i loss(W x_i + b, target_i) + Σ penalty(weights of the scaled columns)
//! ```

mod balance;
mod columns;
mod datafit;
mod gap;
mod model;
mod penalised;
mod penalty;
mod sparse_products;
mod sums;
#[cfg(test)]
pub(crate) mod tests;
mod totals;

use std::sync::Arc;

pub(crate) use columns::{Columns, HUGE_OFFSET, LARGE_OFFSET, Scaling};
pub(crate) use datafit::{Bias, Datafit, Segment};
pub(crate) use gap::{Bounds, duality_gap};
pub(crate) use penalty::{ElasticNet, Penalty, Ridge};
pub(crate) use sparse_products::SparseProducts;

use crate::cluster::Cluster;
use crate::simd::vector::{dot, zipped};
use crate::system::pages::blank;

/// This process's part of a problem. Cloning it copies no rows.
#[derive(Clone)]
pub(crate) struct Problem<'a> {
    pub(crate) columns: Arc<Columns>,
    pub(crate) datafit: Datafit,
    pub(crate) penalty: Arc<dyn Penalty>,
    pub(crate) cluster: &'a dyn Cluster,
}

/// A solver's unknowns. Scores are `W (x − shift) + b`, for `x` a row of [`Columns::features`], and are
/// compared with centred targets.
#[derive(Clone)]
pub(crate) struct Point {
    /// [outputs, columns].
    pub(crate) weights: Vec<f64>,
    /// Zeros, unless the bias is free.
    pub(crate) bias: Vec<f64>,
    /// A guess at this process's optimal dual variables, or none.
    pub(crate) duals: Vec<f64>,
}

/// Weights exactly as a model file holds them. Scores are `W (x − offset) + b`.
#[derive(Clone)]
pub(crate) struct Saved {
    /// [outputs, columns], with the empty columns of sparse rows.
    pub(crate) weights: Vec<f32>,
    pub(crate) bias: Vec<f32>,
    pub(crate) offset: Option<Vec<f64>>,
}

impl Saved {
    fn weights_of(&self, output: usize) -> std::ops::Range<usize> {
        let columns = self.weights.len() / self.bias.len();
        output * columns..(output + 1) * columns
    }

    /// A model of the given outputs.
    pub(crate) fn of_outputs(&self, outputs: &[usize]) -> Self {
        Self {
            weights: outputs
                .iter()
                .flat_map(|&output| &self.weights[self.weights_of(output)])
                .copied()
                .collect(),
            bias: outputs.iter().map(|&output| self.bias[output]).collect(),
            offset: self.offset.clone(),
        }
    }

    /// Replaces an output by one of a model of the same features.
    pub(crate) fn set_output(&mut self, output: usize, other: &Self, theirs: usize) {
        let places = self.weights_of(output);
        self.weights[places].copy_from_slice(&other.weights[other.weights_of(theirs)]);
        self.bias[output] = other.bias[theirs];
    }
}

impl Problem<'_> {
    pub(crate) fn with_penalty(&self, penalty: impl Penalty + 'static) -> Self {
        Self { penalty: Arc::new(penalty), ..self.clone() }
    }

    pub(crate) fn zero(&self) -> Point {
        let outputs = self.datafit.outputs;
        Point { weights: blank(outputs * self.columns.count()), bias: vec![0.0; outputs], duals: Vec::new() }
    }

    /// `F` at [`zero`](Self::zero), to the precision of `f32`.
    pub(crate) fn at_zero(&self) -> f64 {
        let scores = vec![0.0; self.columns.features.rows() * self.datafit.loss.width()];
        self.cluster.total(self.datafit.total_loss(&scores, f32::INFINITY)) / self.datafit.normaliser
    }

    /// The model nearest to a point times `stretch`. Its bias makes up for the rounding of the weights of
    /// far columns.
    pub(crate) fn save(&self, point: &Point, stretch: f64) -> Saved {
        let (columns, datafit) = (&*self.columns, &self.datafit);
        let rounded = zipped(&point.weights, &point.weights, |weight, _| (stretch * weight) as f32);
        let centre = if datafit.bias == Bias::Irrelevant { &columns.moments.mean } else { &columns.shift };
        let centre = columns.less_offset(centre);
        let is_moved = centre.iter().any(|&distance| distance != 0.0);
        let at_centre = |weights: &[f32]| if is_moved { dot(weights, &centre) } else { 0.0 };
        let bias = |(output, weights): (usize, &[f32])| match datafit.bias {
            Bias::Zero => 0.0,
            _ => (stretch * point.bias[output] + datafit.target_centre[output] - at_centre(weights)) as f32,
        };
        Saved {
            bias: rounded.chunks_exact(columns.count()).enumerate().map(bias).collect(),
            weights: columns.to_saved(rounded),
            offset: columns.saved_offset(),
        }
    }

    /// The point that gives a model's scores. The model may have been fitted to other rows.
    pub(crate) fn point(&self, saved: &Saved) -> Point {
        let (columns, datafit) = (&*self.columns, &self.datafit);
        let mut point = Point { weights: columns.weights_of(&saved.weights), ..self.zero() };
        if datafit.bias == Bias::Free {
            let rows = point.weights.chunks_exact(columns.count());
            let saved_rows = saved.weights.chunks_exact(saved.weights.len() / datafit.outputs);
            for (output, (weights, saved_weights)) in rows.zip(saved_rows).enumerate() {
                let at_offset = saved.offset.as_ref().map_or(0.0, |offset| dot(saved_weights, offset));
                let bias = f64::from(saved.bias[output]) - datafit.target_centre[output];
                point.bias[output] = bias + (dot(weights, &columns.shift) - at_offset);
            }
        }
        point
    }
}
