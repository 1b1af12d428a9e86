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
    /// The first level in each bucket of scores. Searching all levels for every row would take most of the time.
    buckets: Vec<u32>,
    /// A bucket spans `2^shift` consecutive `f32` numbers.
    shift: u32,
    /// The weight of the negative rows below every level.
    below: f64,
    /// The weight of the pairs of a positive and a negative row with one score.
    tied_pairs: f64,
}

/// A number's place among all `f32` numbers, with −0 as 0.
fn rank(score: f32) -> u32 {
    let bits = (score + 0.0).to_bits();
    if bits >> 31 == 1 { !bits } else { bits | 1 << 31 }
}

impl Curve {
    /// Every positive row must be added before any negative one.
    pub fn add_positive(&mut self, score: f32, weight: f64) {
        if weight > 0.0 && !score.is_nan() {
            self.positives.push((score, weight as f32));
        }
    }

    /// Adds rows as `(score, weight)`.
    pub fn add_negatives(&mut self, rows: impl Iterator<Item = (f32, f64)>) {
        if !self.positives.is_empty() {
            self.make_levels();
        }
        let lowest = self.levels.last().map_or(f32::NAN, |level| level.score);
        for (score, weight) in rows {
            if score >= lowest {
                let bucket = self.bucket(score);
                let [from, to] = [bucket, bucket + 1].map(|bucket| self.buckets[bucket] as usize);
                let at = from + self.levels[from..to].partition_point(|level| level.score > score);
                let level = &mut self.levels[at];
                level.negative += weight;
                self.tied_pairs += f64::from(level.score == score) * weight * f64::from(level.positive);
            } else {
                self.below += weight;
            }
        }
    }

    /// Buckets count down from the highest level.
    #[inline]
    fn bucket(&self, score: f32) -> usize {
        (rank(self.levels[0].score).saturating_sub(rank(score)) >> self.shift) as usize
    }

    fn make_levels(&mut self) {
        let mut positives = std::mem::take(&mut self.positives);
        positives.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
        self.levels.reserve_exact(positives.len());
        self.levels.extend(positives.chunk_by(|a, b| a.0 == b.0).map(|ties| {
            let positive = ties.iter().map(|row| f64::from(row.1)).sum::<f64>() as f32;
            Level { score: ties[0].0, positive, negative: 0.0 }
        }));
        let last = self.levels.len() - 1;
        let span = rank(self.levels[0].score).saturating_sub(rank(self.levels[last].score));
        self.shift = (span as usize / self.levels.len()).max(1).ilog2();
        let mut buckets = Vec::new();
        for (at, level) in (0..).zip(&self.levels) {
            buckets.resize(self.bucket(level.score) + 1, at);
        }
        buckets.push(self.levels.len() as u32);
        self.buckets = buckets;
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
