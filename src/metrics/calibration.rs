//! Whether probabilities come true as often as they say.

use super::share::ratio;

/// Bins of equal width, as in Guo et al. (2017), "On calibration of modern neural networks".
const BINS: usize = 15;

/// The expected calibration error: `Σ_bins |Σ_rows w (p − outcome)| / Σ w`.
#[derive(Default)]
pub(super) struct Calibration {
    excess: [f64; BINS],
    weight: f64,
}

impl Calibration {
    pub fn add(&mut self, probability: f32, came_true: bool, weight: f64) {
        let probability = f64::from(probability);
        let bin = ((probability * BINS as f64) as usize).min(BINS - 1);
        self.excess[bin] += weight * (probability - f64::from(came_true));
        self.weight += weight;
    }

    pub fn error(&self) -> Option<f64> {
        ratio(self.excess.iter().map(|excess| excess.abs()).sum(), self.weight)
    }
}
