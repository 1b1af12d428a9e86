//! A trained model of any kind.

mod coding;
mod decide;
mod describe;
mod file;
mod head;
mod layers;
mod linear;
mod text;
pub(crate) mod threshold;
mod voters;
mod weights;

use candle_core::Device;
pub(crate) use coding::Coding;
pub(crate) use head::Head;
pub(crate) use linear::{Linear, LinearSettings};
pub use text::TellingWords;
pub(crate) use voters::{VoterSettings, Voters};
pub(crate) use weights::Evidence;
pub use weights::Weight;

use crate::error::refuse;
use crate::message::setting;
use crate::metrics::{self, Metrics};
use crate::risk::RiskScore;
use crate::simd::vector::sum_by_place;
use crate::{Dataset, Inputs, Matrix, Observer, Predictions, Result};

/// What [`train`](crate::train) makes and [`Model::load`] reads. It displays as a description.
#[derive(Clone, Debug)]
pub struct Model {
    pub(crate) inputs: Inputs,
    pub(crate) predictor: Predictor,
    pub(crate) thresholds: Vec<f64>,
    /// What comes before the name of every tensor in its file.
    pub(crate) prefix: String,
    #[cfg_attr(not(feature = "encoders"), expect(dead_code))]
    pub(crate) kept: Kept,
}

/// What a model loads when it is first needed.
#[derive(Clone, Debug, Default)]
pub(crate) struct Kept {
    #[cfg(feature = "encoders")]
    pub(crate) encoder: std::sync::OnceLock<crate::Encoder>,
}

#[derive(Clone, Debug)]
#[allow(clippy::large_enum_variant, reason = "a model has only one")]
pub(crate) enum Predictor {
    Linear(Linear),
    Knn(Voters),
    RiskScore(RiskScore),
}

impl Model {
    /// The task, classes and features that it was trained on.
    pub fn inputs(&self) -> &Inputs {
        &self.inputs
    }

    /// Answers, scores and probabilities for each row, on all cores.
    pub fn predict(&self, rows: &Matrix) -> Result<Predictions> {
        self.predict_on(rows, &Device::Cpu)
    }

    /// Like [`predict`](Self::predict), with a dense linear model's scores computed on `device`.
    pub fn predict_on(&self, rows: &Matrix, device: &Device) -> Result<Predictions> {
        if rows.columns() != self.inputs.features {
            refuse!(
                Data,
                "the model takes {} features, but the rows have {}",
                self.inputs.features,
                rows.columns()
            );
        }
        if !device.is_cpu() && (rows.is_sparse() || !matches!(self.predictor, Predictor::Linear(_))) {
            refuse!(
                Options,
                [
                    "only linear models on dense features run on a GPU; use ",
                    setting("device", candle_core::Device::Cpu)
                ]
            );
        }
        // A plain layer passes a bad number on to its scores, so its rows need not be read twice.
        if !matches!(&self.predictor, Predictor::Linear(linear) if !linear.has_first_step()) {
            rows.check_finite()?;
        }
        let mut predictions = match &self.predictor {
            Predictor::Linear(linear) => {
                let scores = linear.scores(rows, device)?;
                if let Some(place) = first_broken(&scores) {
                    rows.check_finite()?;
                    refuse!(
                        Data,
                        "the score of row {} (counting from 0) overflows; check its features",
                        place / linear.head.outputs()
                    );
                }
                linear.decide(scores, &self.inputs, true)
            }
            Predictor::RiskScore(score) => score.predict(rows),
            Predictor::Knn(voters) => {
                voters.vote(&voters.search(rows)?, voters.settings.neighbors, self.inputs.names.len())
            }
        };
        threshold::apply(&self.thresholds, &mut predictions);
        Ok(predictions)
    }

    /// The metrics that suit the task. A class that training never saw counts as wrong, and `observer`
    /// is warned of it.
    pub fn evaluate(&self, data: &Dataset, observer: Observer) -> Result<Metrics> {
        metrics::evaluate(&self.predict(&data.features)?, &self.inputs, data, observer)
    }

    /// The scorecard, if this is a risk score.
    pub fn risk_score(&self) -> Option<&RiskScore> {
        if let Predictor::RiskScore(score) = &self.predictor { Some(score) } else { None }
    }
}

/// The place of the first score that is not finite.
fn first_broken(scores: &[f32]) -> Option<usize> {
    let total = sum_by_place(
        scores.len(),
        #[inline(always)]
        |place| scores[place].iter().fold(0, |broken, score| broken | u32::from(!score.is_finite())).into(),
    );
    if total == 0.0 { None } else { scores.iter().position(|score| !score.is_finite()) }
}
