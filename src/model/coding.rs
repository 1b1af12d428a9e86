//! How classes map to outputs, and scores back to classes.
//!
//! Apart from the joint losses, each class has a code word: the sign that it wants from each output
//! that it takes part in (Allwein, Schapire and Singer, 2000).

use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use crate::system::random::seeded;
use crate::{Loss, Multiclass};

/// Rows whose losses are computed in one call.
const ROWS_AT_ONCE: usize = 64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Coding {
    pub(crate) multiclass: Multiclass,
    /// For error-correcting codes, [classes][outputs] of ±1.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    code: Vec<Vec<i8>>,
}

impl Coding {
    pub(crate) fn new(multiclass: Multiclass, classes: usize, seed: u64) -> Self {
        let code = if multiclass == Multiclass::Ecoc { far_apart_words(classes, seed) } else { Vec::new() };
        Self { multiclass, code }
    }

    /// Whether a loaded coding can serve these classes.
    pub(crate) fn fits(&self, classes: usize, loss: Loss) -> bool {
        let is_word = |word: &Vec<i8>| {
            word.len() == self.code[0].len() && word.iter().all(|sign| [-1, 1].contains(sign))
        };
        let has_code = loss.is_per_output() && self.code.len() == classes && self.code.iter().all(is_word);
        classes >= 2 && (self.multiclass != Multiclass::Ecoc || has_code)
    }

    pub(crate) fn outputs(&self, classes: usize) -> usize {
        match self.multiclass {
            Multiclass::OneVsAll if classes == 2 => 1,
            Multiclass::Joint | Multiclass::OneVsAll => classes,
            Multiclass::AllPairs => classes * (classes - 1) / 2,
            Multiclass::Ecoc => self.code[0].len(),
        }
    }

    /// Whether each class has one output to itself.
    pub(crate) fn is_plain(&self, classes: usize) -> bool {
        self.multiclass == Multiclass::Joint || (self.multiclass == Multiclass::OneVsAll && classes > 2)
    }

    /// The outputs that a class takes part in, each with the sign that it wants. Of a pair, the later
    /// class is +1, and pairs are in the order (0, 1), (0, 2), ..., (1, 2), ...
    pub(crate) fn word(&self, class: usize, classes: usize) -> Vec<(usize, f32)> {
        let sign = |positive: bool| if positive { 1.0 } else { -1.0 };
        let pair = |a: usize, b: usize| a * (2 * classes - a - 1) / 2 + b - a - 1;
        match self.multiclass {
            Multiclass::OneVsAll if classes == 2 => vec![(0, sign(class == 1))],
            Multiclass::Joint | Multiclass::OneVsAll => {
                (0..classes).map(|output| (output, sign(output == class))).collect()
            }
            Multiclass::AllPairs => {
                let others = (0..classes).filter(|&other| other != class);
                others.map(|other| (pair(class.min(other), class.max(other)), sign(class > other))).collect()
            }
            Multiclass::Ecoc => self.code[class].iter().map(|&sign| f32::from(sign)).enumerate().collect(),
        }
    }

    /// A number for each row and class, whose first maximum is the prediction.
    pub(crate) fn class_scores(&self, scores: &[f32], classes: usize, loss: Loss) -> Vec<f64> {
        let outputs = self.outputs(classes);
        if outputs == 1 {
            let sign = self.word(1, 2)[0].1;
            return scores.iter().flat_map(|&score| [0.0, f64::from(score * sign)]).collect();
        }
        if self.is_plain(classes) {
            return scores.iter().map(|&score| score.into()).collect();
        }
        let words: Vec<_> = (0..classes).map(|class| self.word(class, classes)).collect();
        let mut class_scores = Vec::with_capacity(scores.len() / outputs * classes);
        if self.multiclass == Multiclass::Ecoc {
            for scores in scores.chunks(ROWS_AT_ONCE * outputs) {
                // The loss of every score, were its sign to be negative, and were it to be positive.
                let count = scores.len();
                let costs = [-1.0, 1.0]
                    .map(|sign| loss.per_output(1.0, 1, vec![sign; count], None).values(0..count, scores));
                for first in (0..count).step_by(outputs) {
                    let cost = |&(output, sign): &(usize, f32)| {
                        f64::from(costs[usize::from(sign > 0.0)][first + output])
                    };
                    class_scores.extend(words.iter().map(|word| -word.iter().map(cost).sum::<f64>()));
                }
            }
            return class_scores;
        }
        for scores in scores.chunks_exact(outputs) {
            // Votes decide. The summed scores, squashed to less than half a vote, break ties.
            class_scores.extend(words.iter().map(|word| {
                let votes =
                    word.iter().filter(|&&(output, sign)| (scores[output] > 0.0) == (sign > 0.0)).count();
                let sum: f64 = word.iter().map(|&(output, sign)| f64::from(sign * scores[output])).sum();
                votes as f64 + 0.5 * sum / (sum.abs() + 1.0)
            }));
        }
        class_scores
    }
}

/// Distinct code words of about `10 log₂ classes` signs, with no column constant or repeated: the
/// best of several random codes by least Hamming distance.
fn far_apart_words(classes: usize, seed: u64) -> Vec<Vec<i8>> {
    let splits = 2usize.saturating_pow(classes as u32 - 1) - 1;
    let length = ((10.0 * (classes as f64).log2()).ceil() as usize).min(splits).min(128);
    let (mut random, mut best) = (seeded(seed), (0, Vec::new()));
    let attempts = (20_000_000 / (classes * classes)).clamp(1, 50);
    for attempt in 1.. {
        let mut columns: Vec<Vec<bool>> = Vec::new();
        while columns.len() < length {
            // Few classes have too few even splits, so they take uneven ones as well.
            let positive = if classes < 8 {
                1 + rand::RngExt::random_range(&mut random, 0..classes - 1)
            } else {
                classes / 2
            };
            let mut column: Vec<bool> = (0..classes).map(|class| class < positive).collect();
            column.shuffle(&mut random);
            let column: Vec<bool> = column.iter().map(|&side| side != column[0]).collect();
            if !columns.contains(&column) {
                columns.push(column);
            }
        }
        let word =
            |class: usize| columns.iter().fold(0u128, |word, column| word << 1 | u128::from(column[class]));
        let words: Vec<u128> = (0..classes).map(word).collect();
        let nearest =
            |class: usize| words[..class].iter().map(|other| (other ^ words[class]).count_ones()).min();
        let distance = (1..classes).filter_map(nearest).min().unwrap_or(0);
        if distance > best.0 {
            best = (distance, words);
        }
        if attempt >= attempts && best.0 > 0 {
            break;
        }
    }
    best.1
        .iter()
        .map(|word| (0..length).map(|bit| if word >> bit & 1 == 1 { 1 } else { -1 }).collect())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::predictions::argmax;

    #[test]
    fn code_words_are_distinct_and_no_column_is_constant() {
        for (classes, seeds) in [(2, 3), (3, 100), (4, 10), (6, 10), (8, 10), (10, 10), (300, 1)] {
            for seed in 0..seeds {
                let mut words = far_apart_words(classes, seed);
                assert!(
                    (0..words[0].len())
                        .all(|column| words.iter().any(|word| word[column] != words[0][column]))
                );
                words.sort();
                words.dedup();
                assert_eq!(words.len(), classes);
            }
        }
    }

    #[test]
    fn a_circle_of_votes_goes_to_the_summed_scores_and_a_full_tie_to_the_first_class() {
        let winner = |multiclass, scores: &[f32]| {
            argmax(&Coding::new(multiclass, 3, 0).class_scores(scores, 3, Loss::Hinge))
        };
        // 1 beats 0, 0 beats 2, and 2 beats 1 by the most.
        assert_eq!(winner(Multiclass::AllPairs, &[1.0, -1.0, 5.0]), 2);
        assert_eq!(winner(Multiclass::AllPairs, &[1.0, -1.0, 1.0]), 0);
        // Two narrow votes outweigh any score.
        assert_eq!(winner(Multiclass::AllPairs, &[0.01, 900.0, -0.01]), 1);
        for multiclass in [Multiclass::Joint, Multiclass::OneVsAll, Multiclass::AllPairs, Multiclass::Ecoc] {
            assert_eq!(winner(multiclass, &[0.0; 3]), 0);
        }
    }
}
