//! The areas under the ROC and precision-recall curves.
//!
//! Both curves bend only at the scores of positive rows. So a first pass keeps only those, and a second
//! counts the negative rows between them.

use super::share::ratio;

/// A score that positive rows have.
struct Level {
    score: f32,
    /// The weight of those rows.
    positive: f32,
    /// The weight of the negative rows from this score up to the next level.
    negative: f64,
}

/// The rows of one yes/no question.
#[derive(Default)]
pub(super) struct Curve {
    /// The `(score, weight)` of positive rows that are not yet among the levels.
    positives: Vec<(f32, f32)>,
    /// By falling score.
    levels: Vec<Level>,
    /// The weight of the negative rows below every level.
    below: f64,
    /// The weight of the pairs of a positive and a negative row with one score.
    tied_pairs: f64,
}

impl Curve {
    /// Every positive row must be added before any negative one.
    pub fn add_positive(&mut self, score: f32, weight: f64) {
        if weight > 0.0 {
            self.positives.push((score, weight as f32));
        }
    }

    /// Adds rows as `(score, weight)`.
    pub fn add_negatives(&mut self, rows: impl Iterator<Item = (f32, f64)>) {
        self.sort_positives();
        let lowest = self.levels.last().map_or(f32::NAN, |level| level.score);
        for (score, weight) in rows {
            if score >= lowest {
                let at = self.levels.partition_point(|level| level.score > score);
                let level = &mut self.levels[at];
                level.negative += weight;
                self.tied_pairs += f64::from(level.score == score) * weight * f64::from(level.positive);
            } else {
                self.below += weight;
            }
        }
    }

    fn sort_positives(&mut self) {
        let mut positives = std::mem::take(&mut self.positives);
        positives.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
        self.levels.reserve_exact(positives.len());
        self.levels.extend(positives.chunk_by(|a, b| a.0 == b.0).map(|ties| {
            let positive = ties.iter().map(|row| f64::from(row.1)).sum::<f64>() as f32;
            Level { score: ties[0].0, positive, negative: 0.0 }
        }));
    }

    /// The chance that a positive row outscores a negative one. A tie counts half.
    pub fn auc(&self) -> Option<f64> {
        let (mut positive, mut negative, mut ordered) = (0.0, self.below, self.tied_pairs / 2.0);
        for level in self.levels.iter().rev() {
            ordered += f64::from(level.positive) * negative;
            positive += f64::from(level.positive);
            negative += level.negative;
        }
        ratio(ordered, positive * negative)
    }

    /// `Σ (Rₙ − Rₙ₋₁) Pₙ` over thresholds with recall `R` and precision `P`, as in scikit-learn.
    pub fn average_precision(&self) -> Option<f64> {
        let (mut positive, mut negative, mut sum) = (0.0, 0.0, 0.0);
        for level in &self.levels {
            positive += f64::from(level.positive);
            negative += level.negative;
            sum += f64::from(level.positive) * positive / (positive + negative);
        }
        ratio(sum, positive)
    }
}
