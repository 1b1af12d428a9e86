//! The areas under the ROC and precision-recall curves.
//!
//! Both curves bend only at the scores of positive rows. So only those are sorted and kept, and the negative
//! rows are counted between them.

use super::share::ratio;

/// The weight of the rows at one score that a positive row has.
struct Level {
    positive: f64,
    /// Negative rows with the same score.
    tied: f64,
    /// Negative rows between this score and the next higher level.
    above: f64,
}

/// The rows of one yes/no question, by falling score.
pub(super) struct Curve {
    scores: Vec<f64>,
    levels: Vec<Level>,
    /// Negative rows below every level.
    below: f64,
}

impl Curve {
    /// Starts from the `(score, weight)` of every positive row.
    pub fn new(mut positives: Vec<(f64, f64)>) -> Self {
        positives.retain(|&(_, weight)| weight > 0.0);
        positives.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
        let level = |ties: &[(f64, f64)]| {
            (ties[0].0, Level { positive: ties.iter().map(|row| row.1).sum(), tied: 0.0, above: 0.0 })
        };
        let (scores, levels) = positives.chunk_by(|a, b| a.0 == b.0).map(level).unzip();
        Self { scores, levels, below: 0.0 }
    }

    #[inline]
    pub fn add_negative(&mut self, score: f64, weight: f64) {
        if !self.scores.last().is_some_and(|&lowest| score >= lowest) {
            self.below += weight;
            return;
        }
        let at = self.scores.partition_point(|&level| level > score);
        if self.scores[at] == score {
            self.levels[at].tied += weight;
        } else {
            self.levels[at].above += weight;
        }
    }

    /// The chance that a positive row outscores a negative one. A tie counts half.
    pub fn auc(&self) -> Option<f64> {
        let (mut positive, mut negative, mut ordered) = (0.0, self.below, 0.0);
        for level in self.levels.iter().rev() {
            ordered += level.positive * (negative + level.tied / 2.0);
            positive += level.positive;
            negative += level.tied + level.above;
        }
        ratio(ordered, positive * negative)
    }

    /// `Σ (Rₙ − Rₙ₋₁) Pₙ` over thresholds with recall `R` and precision `P`, as in scikit-learn.
    pub fn average_precision(&self) -> Option<f64> {
        let (mut positive, mut negative, mut sum) = (0.0, 0.0, 0.0);
        for level in &self.levels {
            positive += level.positive;
            negative += level.tied + level.above;
            sum += level.positive * positive / (positive + negative);
        }
        ratio(sum, positive)
    }
}
