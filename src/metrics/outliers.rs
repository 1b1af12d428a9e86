//! Rows unlike the training rows.

use serde::Serialize;

use super::share::{Rows, Share, Weights};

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

/// The sums behind [`Outliers`].
#[derive(Default)]
pub(super) struct Tally {
    outliers: usize,
    share: Share,
}

impl Tally {
    pub fn add(&mut self, flags: &[bool], weights: Weights) {
        self.outliers += flags.iter().filter(|&&flag| flag).count();
        self.share += weights.share(flags.iter().copied());
    }

    pub fn finish(self, Rows { count, weighted }: Rows) -> Outliers {
        Outliers {
            rows: count,
            weighted,
            outliers: self.outliers,
            outlier_share: self.share.value().unwrap_or_default(),
        }
    }
}
