//! Rows unlike the training rows.

use serde::Serialize;

use super::share::Weights;

/// How many rows an outlier detector flags.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Outliers {
    /// The number of rows.
    pub rows: usize,
    /// Whether the rows have weights, by which the figures are then weighted.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub weighted: bool,
    /// The number flagged.
    pub outliers: usize,
    /// Their share of the weight.
    pub outlier_share: f64,
}

impl Outliers {
    pub(super) fn new(flags: &[bool], weights: Weights) -> Self {
        Self {
            rows: flags.len(),
            weighted: weights.are_given(),
            outliers: flags.iter().filter(|&&flag| flag).count(),
            outlier_share: weights.mean(flags.iter().copied()),
        }
    }
}
