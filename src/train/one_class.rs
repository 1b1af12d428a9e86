//! The one-class SVM's threshold `ρ`, exactly.
//!
//! Inside the data, an RBF score is nearly level at `ρ`, so an error in `ρ` that the objective hardly
//! feels flags many ordinary rows. Given the weights, the best `ρ` is the `ν`-quantile of the scores.

use candle_core::Device;

use super::Context;
use crate::problem::Saved;
use crate::{Dataset, Result};

/// The same weights, with the best bias for the rows of `data`.
pub(super) fn settle_threshold(saved: &Saved, data: &Dataset, nu: f64, context: &Context) -> Result<Saved> {
    let products =
        context.head(Saved { bias: vec![0.0], ..saved.clone() }).scores(&data.features, &Device::Cpu)?;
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
    Ok(Saved { bias: vec![-float(high)], ..saved.clone() })
}
