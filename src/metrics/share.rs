//! Weighted means, of which nearly every metric is one.

use crate::Dataset;

/// Log-loss takes no probability as less than this.
const LEAST_PROBABILITY: f64 = 1e-15;

/// How many rows were evaluated, and whether they had weights.
#[derive(Clone, Copy, Default)]
pub(super) struct Rows {
    pub(super) count: usize,
    pub(super) weighted: bool,
}

/// The weights of the rows: 1 unless given.
#[derive(Clone, Copy)]
pub(super) struct Weights<'a>(Option<&'a [f32]>);

impl<'a> Weights<'a> {
    pub(super) fn of(data: &'a Dataset) -> Self {
        Self(data.weights())
    }

    pub(super) fn are_given(self) -> bool {
        self.0.is_some()
    }

    pub(super) fn at(self, row: usize) -> f64 {
        self.0.map_or(1.0, |weights| weights[row].into())
    }

    /// The weighted sum of one value for each row.
    pub(super) fn share<T: Into<f64>>(self, values: impl Iterator<Item = T>) -> Share {
        values.enumerate().map(|(row, value)| Share::of(value.into(), self.at(row))).sum()
    }
}

/// A weighted sum and its total weight.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Share {
    pub(super) sum: f64,
    pub(super) weight: f64,
}

impl Share {
    pub(super) fn of(value: f64, weight: f64) -> Self {
        Self { sum: value * weight, weight }
    }

    /// The mean, unless there is no weight.
    pub(super) fn value(self) -> Option<f64> {
        ratio(self.sum, self.weight)
    }
}

impl std::ops::AddAssign for Share {
    fn add_assign(&mut self, other: Self) {
        self.sum += other.sum;
        self.weight += other.weight;
    }
}

impl std::iter::Sum for Share {
    fn sum<I: Iterator<Item = Self>>(shares: I) -> Self {
        shares.fold(Self::default(), |a, b| Self { sum: a.sum + b.sum, weight: a.weight + b.weight })
    }
}

pub(super) fn ratio(part: f64, whole: f64) -> Option<f64> {
    (whole > 0.0).then(|| part / whole)
}

/// The plain mean of the values that are defined.
pub(super) fn mean(values: impl Iterator<Item = Option<f64>>) -> Option<f64> {
    values.flatten().map(|value| Share::of(value, 1.0)).sum::<Share>().value()
}

/// The credit for a pair: 1 if the winner scores higher, and a half for a tie.
pub(super) fn pair_credit<T: PartialOrd>(winner: T, loser: T) -> f64 {
    f64::from(winner > loser) + 0.5 * f64::from(winner == loser)
}

/// `−ln p`, kept finite where a model is certain and wrong.
pub(super) fn surprise(probability: f32) -> f64 {
    // Negating would turn a certain, right answer into −0.
    0.0 - f64::from(probability).max(LEAST_PROBABILITY).ln()
}
