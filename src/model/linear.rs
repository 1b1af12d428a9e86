//! A trained linear model: an optional basis, `W x + b`, and the way from scores to answers.

use candle_core::{DType, Device, Tensor};
use serde::{Deserialize, Serialize};

use super::Coding;
use crate::basis::Basis;
use crate::error::refuse;
use crate::predictions::argmax;
use crate::simd::Precision;
use crate::tensor_file::{Reader, Writer};
use crate::{
    BasisKind, Decisions, Inputs, LinearScores, Loss, Matrix, Multiclass, Predictions, Result, Task,
};

/// The part of a linear model that is stored as JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct LinearSettings {
    pub(crate) loss: Loss,
    pub(crate) l2: f64,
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
}

#[derive(Clone, Debug)]
pub(crate) struct Linear {
    pub(crate) settings: LinearSettings,
    pub(crate) basis: Option<Basis>,
    /// Subtracted in `f64` from what `weight` applies to.
    pub(crate) offset: Option<Vec<f64>>,
    /// [outputs, columns].
    pub(crate) weight: Vec<f32>,
    pub(crate) bias: Vec<f32>,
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

    /// [rows, classes], where higher is likelier.
    pub(crate) fn class_scores(&self, scores: &[f32], classes: usize) -> Vec<f64> {
        match &self.coding {
            Some(coding) => coding.class_scores(scores, classes, self.loss),
            None => scores.iter().map(|&score| score.into()).collect(),
        }
    }

    pub(crate) fn decide(&self, scores: Vec<f32>, inputs: &Inputs, probabilities: bool) -> Predictions {
        let (outputs, classes) = (self.outputs(inputs), inputs.names.len());
        let mut values = self.class_scores(&scores, classes);
        let decisions = match inputs.task {
            Task::Classify | Task::Prefer => {
                Decisions::Classes(values.chunks_exact(classes).map(|row| argmax(row) as u32).collect())
            }
            Task::Multilabel => {
                let positive =
                    |row: &[f64]| (0..).zip(row).filter(|pair| *pair.1 > 0.0).map(|pair| pair.0).collect();
                Decisions::LabelSets(values.chunks_exact(classes).map(positive).collect())
            }
            Task::Regress | Task::Rank => Decisions::Values(std::mem::take(&mut values)),
            Task::Outliers => Decisions::Outliers(values.iter().map(|&score| score < 0.0).collect()),
        };
        let wanted = probabilities && matches!(decisions, Decisions::Classes(_) | Decisions::LabelSets(_));
        let probabilities = wanted.then(|| self.probabilities(values, classes));
        Predictions { decisions, scores, outputs, probabilities }
    }

    fn probabilities(&self, mut values: Vec<f64>, classes: usize) -> Vec<f32> {
        let log_sigmoid = |score: f64| score.min(0.0) - (-score.abs()).exp().ln_1p();
        values.iter_mut().for_each(|value| *value *= self.calibration.unwrap_or(1.0));
        let Some(coding) = &self.coding else {
            return values.into_iter().map(|score| log_sigmoid(score).exp() as f32).collect();
        };
        if self.loss == Loss::Logistic && coding.multiclass == Multiclass::OneVsAll && classes > 2 {
            values.iter_mut().for_each(|value| *value = log_sigmoid(*value));
        }
        let mut probabilities = Vec::with_capacity(values.len());
        for row in values.chunks_exact_mut(classes) {
            let top = row[argmax(row)];
            row.iter_mut().for_each(|value| *value = (*value - top).exp());
            let total: f64 = row.iter().sum();
            probabilities.extend(row.iter().map(|value| (value / total) as f32));
        }
        probabilities
    }
}

impl Linear {
    pub(crate) fn layer(&self, device: &Device) -> Result<LinearScores> {
        let weight = Tensor::from_slice(&self.weight, (self.bias.len(), ()), device)?;
        Ok(LinearScores::new(weight, Tensor::new(&self.bias[..], device)?)?)
    }

    /// [rows, outputs].
    pub(crate) fn scores(&self, rows: &Matrix, device: &Device) -> Result<Vec<f32>> {
        let width = self.weight.len() / self.bias.len();
        if self.basis.is_none() && (device.is_cpu() || rows.is_sparse()) {
            return self.head_scores(rows, &Device::Cpu);
        }
        // A basis is expanded, and a card is fed, some rows at a time.
        let (all, mut scores): (Vec<usize>, _) = ((0..rows.rows()).collect(), Vec::new());
        for part in all.chunks((1usize << 24).div_ceil(width)) {
            let part = rows.select(part);
            scores.extend(self.head_scores(
                &self.basis.as_ref().map_or(Ok(part.clone()), |basis| basis.features(&part, device))?,
                device,
            )?);
        }
        Ok(scores)
    }

    /// The scores of features that have been through the basis already.
    pub(crate) fn head_scores(&self, features: &Matrix, device: &Device) -> Result<Vec<f32>> {
        let features = match &self.offset {
            None => features.clone(),
            Some(offset) if features.is_sparse() => {
                Matrix::from_vec(features.to_vec(), features.columns())?.less(offset)
            }
            Some(offset) => features.less(offset),
        };
        if !device.is_cpu() {
            let (stored, unit) = features.to_narrow_tensor(device)?;
            return Ok(self
                .layer(device)?
                .scores(&(stored.to_dtype(DType::F32)? * unit)?)?
                .flatten_all()?
                .to_vec1()?);
        }
        let mut scores = features.times(&mut self.weight.clone(), Precision::Full);
        for row in scores.chunks_exact_mut(self.bias.len()) {
            row.iter_mut().zip(&self.bias).for_each(|(score, bias)| *score += bias);
        }
        Ok(scores)
    }

    pub(super) fn write(&self, file: &mut Writer) {
        file.put("weight", &[self.bias.len(), self.weight.len() / self.bias.len()], &self.weight);
        file.put("bias", &[self.bias.len()], &self.bias);
        if let Some(offset) = &self.offset {
            file.put("offset", &[offset.len()], offset);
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
            || settings.outputs(inputs) == 0
            || settings.calibration.is_some_and(|factor| !(0.0..=1e30).contains(&factor))
        {
            refuse!(Model, "the metadata's task, classes and coding disagree; the file is damaged");
        }
        let basis = Basis::read(settings.basis, file, inputs)?;
        let (outputs, columns) =
            (settings.outputs(inputs), basis.as_ref().map_or(inputs.features, Basis::size));
        let offset = file.has("offset").then(|| file.get("offset", &[columns])).transpose()?;
        Ok(Self {
            weight: file.get("weight", &[outputs, columns])?,
            bias: file.get("bias", &[outputs])?,
            offset,
            basis,
            settings,
        })
    }
}
