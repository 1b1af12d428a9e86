//! A trained linear model: an optional basis, `W x + b`, and the way from scores to answers.

use candle_core::Device;
use serde::{Deserialize, Serialize};

use super::{Coding, Evidence, Head};
use crate::basis::{Basis, Tails};
use crate::error::refuse;
use crate::matrix::tensor_file::{Reader, Writer};
use crate::{BasisKind, Decisions, Inputs, Loss, Matrix, Multiclass, Predictions, Result, Task};

/// Features that a basis makes, or a card is fed, at a time.
const BATCH: usize = 1 << 24;

/// The part of a linear model that is stored as JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct LinearSettings {
    pub(crate) loss: Loss,
    pub(crate) l2: f64,
    /// Each regression target's own λ, if they were chosen apart. `l2` is then the first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) l2_per_target: Vec<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) l1: Option<f64>,
    /// For tasks that choose among classes.
    #[serde(flatten)]
    pub(crate) coding: Option<Coding>,
    /// What scores are multiplied by to give probabilities, where the loss gives none itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) calibration: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) epsilon: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) nu: Option<f64>,
    pub(crate) basis: BasisKind,
    /// The first step of all.
    #[serde(default, skip_serializing_if = "Tails::is_empty")]
    pub(crate) tails: Tails,
    /// The last step of all: whether a regression answers with the exponential of its scores.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) log_target: bool,
    #[serde(default, skip_serializing_if = "Evidence::is_empty")]
    pub(crate) evidence: Evidence,
}

#[derive(Clone, Debug)]
pub(crate) struct Linear {
    pub(crate) settings: LinearSettings,
    pub(crate) basis: Option<Basis>,
    pub(crate) head: Head,
    /// Added in `f64` to the scores of a regression.
    pub(crate) target_offset: Option<Vec<f64>>,
}

impl LinearSettings {
    pub(crate) fn outputs(&self, inputs: &Inputs) -> usize {
        match (&self.coding, inputs.task) {
            (Some(coding), _) => coding.outputs(inputs.names.len()),
            (None, Task::Rank | Task::Outliers) => 1,
            (None, _) => inputs.names.len(),
        }
    }

    /// Whether probabilities must be calibrated, because the loss is no likelihood of the classes.
    pub(crate) fn needs_calibration(&self, task: Task) -> bool {
        let coded = self
            .coding
            .as_ref()
            .is_some_and(|coding| matches!(coding.multiclass, Multiclass::AllPairs | Multiclass::Ecoc));
        let has_classes = matches!(task, Task::Classify | Task::Multilabel | Task::Prefer);
        has_classes && (coded || !matches!(self.loss, Loss::Softmax | Loss::Logistic))
    }
}

impl Linear {
    /// [rows, outputs].
    pub(crate) fn scores(&self, rows: &Matrix, device: &Device) -> Result<Vec<f32>> {
        if self.basis.is_none() && rows.is_sparse() || !self.has_first_step() && device.is_cpu() {
            return self.head.scores(&self.settings.tails.apply(rows)?, &Device::Cpu);
        }
        let (all, mut scores): (Vec<usize>, _) = ((0..rows.rows()).collect(), Vec::new());
        for part in all.chunks(BATCH.div_ceil(self.head.columns())) {
            let part = self.settings.tails.apply(&rows.select(part))?;
            let features =
                self.basis.as_ref().map_or(Ok(part.clone()), |basis| basis.features(&part, device))?;
            scores.extend(self.head.scores(&features, device)?);
        }
        Ok(scores)
    }

    pub(crate) fn decide(&self, scores: Vec<f32>, inputs: &Inputs, probabilities: bool) -> Predictions {
        let mut predictions = self.settings.decide(scores, inputs, probabilities);
        if let Decisions::Values(values) = &mut predictions.decisions {
            let offsets = self.target_offset.as_deref().unwrap_or_default();
            values.iter_mut().zip(offsets.iter().cycle()).for_each(|(value, offset)| *value += offset);
            if self.settings.log_target {
                values.iter_mut().for_each(|value| *value = value.exp().min(f32::MAX.into()));
            }
        }
        predictions
    }

    /// Whether the head is given other features than the user's.
    pub(crate) fn has_first_step(&self) -> bool {
        self.basis.is_some() || !self.settings.tails.is_empty()
    }

    /// Whether the head and any basis alone give the scores and answers.
    pub(crate) fn is_head_plain(&self) -> bool {
        self.head.offset.is_none()
            && self.target_offset.is_none()
            && self.settings.tails.is_empty()
            && !self.settings.log_target
    }

    pub(super) fn write(&self, file: &mut Writer) {
        self.head.write(file);
        if let Some(offset) = &self.target_offset {
            file.put("target_offset", &[offset.len()], offset);
        }
        if let Some(basis) = &self.basis {
            basis.write(file);
        }
    }

    pub(super) fn read(settings: LinearSettings, file: &Reader, inputs: &Inputs) -> Result<Self> {
        let sound = match &settings.coding {
            Some(coding) => {
                matches!(inputs.task, Task::Classify | Task::Prefer)
                    && coding.fits(inputs.names.len(), settings.loss)
            }
            None => !matches!(inputs.task, Task::Classify | Task::Prefer),
        };
        if !sound
            || !settings.tails.fits(inputs.features)
            || (settings.log_target && inputs.task != Task::Regress)
            || settings.outputs(inputs) == 0
            || settings.calibration.is_some_and(|factor| !(0.0..=1e30).contains(&factor))
        {
            refuse!(Model, "the metadata's task, classes, coding and steps disagree; the file is damaged");
        }
        let basis = Basis::read(settings.basis, file, inputs)?;
        let (outputs, columns) =
            (settings.outputs(inputs), basis.as_ref().map_or(inputs.features, Basis::size));
        let target_offset =
            file.has("target_offset").then(|| file.get("target_offset", &[outputs])).transpose()?;
        Ok(Self { head: Head::read(file, outputs, columns)?, target_offset, basis, settings })
    }
}
