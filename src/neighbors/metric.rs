//! The distances, as they are measured in `f64`.

use serde::{Deserialize, Serialize};

use crate::data::method::spelling;
use crate::simd::vectorize;

/// Partial sums kept side by side. It is fixed, so that rounding does not depend on the vectors' width.
const LANES: usize = 16;

/// How the distance between two rows is measured.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Metric {
    /// Euclidean: the root of the sum of squared differences.
    #[default]
    L2,
    /// Manhattan: the sum of absolute differences.
    L1,
}

impl Metric {
    /// The distance before any root, with the same rounding on every instruction set.
    pub(super) fn sum(self, a: &[f64], b: &[f64]) -> f64 {
        #[inline(always)]
        fn sum(a: &[f64], b: &[f64], term: impl Fn(f64) -> f64) -> f64 {
            let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
            let mut sums = [0.0; LANES];
            for (a, b) in a.iter().zip(b) {
                for lane in 0..LANES {
                    sums[lane] += term(a[lane] - b[lane]);
                }
            }
            sums.into_iter().chain(a_rest.iter().zip(b_rest).map(|(a, b)| term(a - b))).sum()
        }
        vectorize(
            #[inline(always)]
            || match self {
                Self::L2 => sum(a, b, |gap| gap * gap),
                Self::L1 => sum(a, b, f64::abs),
            },
        )
    }

    /// From a sum to a distance.
    pub(super) fn root(self, sum: f64) -> f64 {
        if self == Self::L2 { sum.sqrt() } else { sum }
    }

    /// From a distance to a sum.
    pub(super) fn power(self, distance: f64) -> f64 {
        if self == Self::L2 { distance * distance } else { distance }
    }
}

impl std::fmt::Display for Metric {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&spelling(self))
    }
}
