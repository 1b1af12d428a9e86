//! From a linear model's scores to answers and probabilities.

use rayon::prelude::*;

use super::LinearSettings;
use crate::data::predictions::argmax;
use crate::simd::{math, vectorize};
use crate::system::pages::blank;
use crate::{Decisions, Inputs, Loss, Multiclass, Predictions, Task};

/// Scores in one task.
const BLOCK: usize = 1 << 14;

impl LinearSettings {
    /// [rows, classes], where higher is likelier.
    pub(crate) fn class_scores(&self, scores: &[f32], classes: usize) -> Vec<f64> {
        match &self.coding {
            Some(coding) => coding.class_scores(scores, classes, self.loss),
            None => scores.iter().map(|&score| score.into()).collect(),
        }
    }

    pub(crate) fn decide(&self, scores: Vec<f32>, inputs: &Inputs, probabilities: bool) -> Predictions {
        let (outputs, classes) = (self.outputs(inputs), inputs.names.len());
        let (rows, mut shares) = (scores.len() / outputs, None);
        let decisions = match inputs.task {
            Task::Classify | Task::Prefer => {
                let (mut winners, block) = (vec![0; rows], BLOCK.div_ceil(outputs).max(16));
                shares = probabilities.then(|| blank(rows * classes));
                let mut parts = shares.iter_mut().flat_map(|shares| shares.chunks_mut(block * classes));
                let tasks = scores
                    .chunks(block * outputs)
                    .zip(winners.chunks_mut(block))
                    .map(|task| (task, parts.next()));
                let choose = |((scores, winners), shares)| self.choose(scores, classes, winners, shares);
                if rows <= block {
                    tasks.for_each(choose)
                } else {
                    tasks.collect::<Vec<_>>().into_par_iter().for_each(choose)
                }
                Decisions::Classes(winners)
            }
            Task::Multilabel => {
                let share = |&score: &f32| {
                    log_sigmoid(f64::from(score) * self.calibration.unwrap_or(1.0)).exp() as f32
                };
                shares =
                    probabilities.then(|| scores.par_iter().with_min_len(BLOCK / 4).map(share).collect());
                let positive =
                    |row: &[f32]| (0..).zip(row).filter(|pair| *pair.1 > 0.0).map(|pair| pair.0).collect();
                Decisions::LabelSets(scores.chunks_exact(classes).map(positive).collect())
            }
            Task::Regress | Task::Rank => {
                Decisions::Values(scores.iter().map(|&score| score.into()).collect())
            }
            Task::Outliers => Decisions::Outliers(scores.iter().map(|&score| score < 0.0).collect()),
        };
        Predictions { decisions, scores, outputs, probabilities: shares }
    }

    /// Writes each row's class, and its probabilities if there is a place for them.
    fn choose(&self, scores: &[f32], classes: usize, winners: &mut [u32], shares: Option<&mut [f32]>) {
        let factor = self.calibration.unwrap_or(1.0);
        let one_vs_all = self.coding.as_ref().is_some_and(|coding| coding.multiclass == Multiclass::OneVsAll);
        let are_odds = self.loss == Loss::Logistic && one_vs_all && classes > 2;
        if !are_odds && self.coding.as_ref().is_some_and(|coding| coding.is_plain(classes)) {
            return choose(scores, winners, shares, factor as f32);
        }
        // Leads over the winner keep in `f32` the order that codes need `f64` to find.
        let mut leads = Vec::with_capacity(winners.len() * classes);
        for row in self.class_scores(scores, classes).chunks_exact(classes) {
            let weigh = |score: f64| if are_odds { log_sigmoid(score) } else { score };
            let (winner, top) = (argmax(row), weigh(row[argmax(row)]));
            let lead = |(class, &score)| {
                ((weigh(score) - top) as f32).min(if class == winner { 0.0 } else { -1e-30 })
            };
            leads.extend(row.iter().enumerate().map(lead));
        }
        choose(&leads, winners, shares, factor as f32);
    }
}

/// The first maximum of each row of `scores`, and the softmax of `factor` times the row.
fn choose(scores: &[f32], winners: &mut [u32], mut shares: Option<&mut [f32]>, factor: f32) {
    let classes = scores.len() / winners.len().max(1);
    vectorize(
        #[inline(always)]
        || {
            for (row, (scores, winner)) in scores.chunks_exact(classes).zip(winners).enumerate() {
                let top = math::max(scores);
                let places = (0..classes as u32)
                    .zip(scores)
                    .map(|(class, &score)| if score == top { class } else { u32::MAX });
                *winner = places.fold(classes as u32 - 1, u32::min);
                if let Some(shares) = &mut shares {
                    math::map(scores, &mut shares[row * classes..], |score| factor * (score - top));
                }
            }
            let Some(shares) = shares else { return };
            shares.iter_mut().for_each(|share| *share = math::exp(*share));
            for shares in shares.chunks_exact_mut(classes) {
                let inverse = math::sum(shares).recip();
                shares.iter_mut().for_each(|share| *share *= inverse);
            }
        },
    );
}

fn log_sigmoid(score: f64) -> f64 {
    score.min(0.0) - (-score.abs()).exp().ln_1p()
}
