//! An order of the classes for each row.

use serde::Serialize;

use super::share::{Rows, Share, Weights, pair_credit};
use crate::{Predictions, Preference};

/// The figures of a model of preferences between classes.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Preferences {
    /// The number of rows.
    pub rows: usize,
    /// Whether the rows have weights, by which the figures are then weighted.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub weighted: bool,
    /// The share of pairs put in order; a tie counts half. A plain label beats every other class.
    pub pairwise_accuracy: Option<f64>,
    /// The share of the rows with a plain label that are given it.
    pub accuracy: Option<f64>,
}

/// The sums behind [`Preferences`].
#[derive(Default)]
pub(super) struct Tally {
    pairs: Share,
    labelled: Share,
}

impl Tally {
    pub fn add(&mut self, rows: &[Preference], decided: &[u32], predictions: &Predictions, weights: Weights) {
        self.pairs += ordered_pairs(rows, predictions, weights);
        for (row, preference) in rows.iter().enumerate() {
            if let Preference::Label(label) = preference {
                self.labelled += Share::of(f64::from(*label == decided[row]), weights.at(row));
            }
        }
    }

    pub fn finish(self, Rows { count, weighted }: Rows) -> Preferences {
        Preferences {
            rows: count,
            weighted,
            pairwise_accuracy: self.pairs.value(),
            accuracy: self.labelled.value(),
        }
    }
}

pub(super) fn ordered_pairs(rows: &[Preference], predictions: &Predictions, weights: Weights) -> Share {
    let classes = predictions.outputs;
    let scored = rows.iter().zip(predictions.scores.chunks(classes)).enumerate();
    let pairs = scored.flat_map(|(row, (preference, scores))| {
        preference.pairs(classes).into_iter().map(move |(winner, loser)| {
            let both = scores.get(winner as usize).zip(scores.get(loser as usize));
            Share::of(both.map_or(0.0, |(winner, loser)| pair_credit(winner, loser)), weights.at(row))
        })
    });
    pairs.sum()
}
