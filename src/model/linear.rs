//! A trained linear model: an optional basis, `W x + b`, and the way from scores to answers.

use candle_core::{DType, Device, Tensor};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::Coding;
use crate::basis::Basis;
use crate::error::refuse;
use crate::predictions::argmax;
use crate::simd::{Precision, math, vectorize};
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
        let (rows, mut shares) = (scores.len() / outputs, None);
        let decisions = match inputs.task {
            Task::Classify | Task::Prefer => {
                let block = (1usize << 14).div_ceil(outputs).max(16);
                let mut all = vec![0.0; usize::from(probabilities) * rows * classes];
                let mut parts: Vec<_> = all.chunks_mut(block * classes).map(Some).collect();
                parts.resize_with(rows.div_ceil(block), || None);
                let decide = |(scores, shares): (&[f32], Option<&mut [f32]>)| {
                    let values = self.class_scores(scores, classes);
                    let winners: Vec<u32> =
                        values.chunks_exact(classes).map(|row| argmax(row) as u32).collect();
                    if let Some(shares) = shares {
                        self.softmax(values, &winners, shares);
                    }
                    winners
                };
                let winners: Vec<_> = scores.par_chunks(block * outputs).zip(parts).map(decide).collect();
                shares = probabilities.then_some(all);
                Decisions::Classes(winners.concat())
            }
            Task::Multilabel => {
                let share = |&score: &f32| {
                    log_sigmoid(f64::from(score) * self.calibration.unwrap_or(1.0)).exp() as f32
                };
                shares = probabilities.then(|| scores.par_iter().with_min_len(1 << 12).map(share).collect());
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

    /// Writes the probabilities of class scores [rows, classes], whose largest are at `winners`.
    fn softmax(&self, mut values: Vec<f64>, winners: &[u32], shares: &mut [f32]) {
        let (classes, factor) = (values.len() / winners.len(), self.calibration.unwrap_or(1.0));
        let one_vs_all = self.coding.as_ref().is_some_and(|coding| coding.multiclass == Multiclass::OneVsAll);
        if self.loss == Loss::Logistic && one_vs_all && classes > 2 {
            values.iter_mut().for_each(|value| *value = log_sigmoid(*value));
        }
        vectorize(
            #[inline(always)]
            || {
                for ((values, shares), &winner) in
                    values.chunks_exact(classes).zip(shares.chunks_exact_mut(classes)).zip(winners)
                {
                    let top = values[winner as usize];
                    shares
                        .iter_mut()
                        .zip(values)
                        .for_each(|(share, value)| *share = (factor * (value - top)) as f32);
                }
                shares.iter_mut().for_each(|share| *share = math::exp(*share));
                for shares in shares.chunks_exact_mut(classes) {
                    let total = math::sum(shares);
                    shares.iter_mut().for_each(|share| *share /= total);
                }
            },
        );
    }
}

fn log_sigmoid(score: f64) -> f64 {
    score.min(0.0) - (-score.abs()).exp().ln_1p()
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
