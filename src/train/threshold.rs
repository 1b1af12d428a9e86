//! The one-class SVM's threshold `ρ`, exactly.
//!
//! Inside the data, an RBF score is nearly level at `ρ`, so an error in `ρ` that the objective hardly
//! feels flags many ordinary rows. Given the weights, the best `ρ` is the `ν`-quantile of the scores.

use candle_core::Device;

use super::Context;
use crate::model::Linear;
use crate::{Dataset, Result};

/// Scores from the fit differ from the model's own by rounding. This share of the rows nearest the
/// threshold, or this many if that is more, are scored again.
const RESCORED: (f64, usize) = (0.1, 2000);

/// Moves the bias to its optimum, given the rows' scores in the fit. Returns the rows' scores there, and how far the objective fell.
pub(super) fn settle_threshold(
    model: &mut Linear,
    data: &Dataset,
    scores: &[f32],
    nu: f64,
    context: &Context,
) -> Result<(Vec<f32>, f64)> {
    let before = -f64::from(std::mem::take(&mut model.head.bias[0]));
    let mut nearest: Vec<usize> = (0..scores.len()).collect();
    nearest.sort_by(|&a, &b| scores[a].abs().total_cmp(&scores[b].abs()));
    nearest.truncate(((RESCORED.0 * scores.len() as f64) as usize).max(RESCORED.1));
    let mut products: Vec<f32> = scores.iter().map(|&score| (f64::from(score) + before) as f32).collect();
    for (&row, product) in nearest.iter().zip(model.scores(&data.features.select(&nearest), &Device::Cpu)?) {
        products[row] = product;
    }
    let total = |term: &dyn Fn(f32) -> f64| {
        let weight = |row: usize| data.weight(row);
        context
            .cluster
            .total(products.iter().enumerate().map(|(row, &product)| weight(row) * term(product)).sum())
    };
    let allowed = nu * total(&|_| 1.0);

    // Bisection over the floats in their order, since no process holds all the scores. It finds the
    // least score that has a share `ν` of the weight at or below it.
    let float = |place: i64| f32::from_bits(place.unsigned_abs() as u32).copysign(place as f32);
    let mut high = i64::from(f32::MAX.to_bits());
    let mut low = -high;
    while high - low > 1 {
        let middle = low.midpoint(high);
        let reached = total(&|product| f64::from(product <= float(middle))) >= allowed;
        (low, high) = if reached { (low, middle) } else { (middle, high) };
    }
    let rho = float(high);
    let objective = |rho: f64| total(&|product| (rho - f64::from(product)).max(0.0)) / allowed - rho;
    model.head.bias[0] = -rho;
    Ok((products.iter().map(|product| product - rho).collect(), objective(before) - objective(rho.into())))
}
