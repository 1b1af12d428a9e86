//! A trained model as candle layers.

use candle_core::{Device, Tensor};

use super::{Coding, Linear, Model, Predictor};
use crate::basis::Basis;
use crate::error::refuse;
use crate::message::setting;
use crate::nn::{Arithmetic, BasisStep, Code, Decoder, LinearModel, PackedLinear, RbfStep, TailStep, wide};
use crate::{LinearScores, Loss, Multiclass, PatchFeatures, Result, Task};

impl Model {
    /// Any linear model as a candle module that answers as [`predict`](Self::predict) does.
    ///
    /// ```
    /// # use candle_core::{Device::Cpu, Tensor};
    /// # use candle_linear::{Dataset, Matrix, Multiclass, Targets, TrainOptions, Loss, train};
    /// let rows = Tensor::new(&[[0f32, 1.], [1., 0.], [-1., -1.]], &Cpu)?;
    /// let data = Dataset::new(Matrix::from_tensor(&rows)?, Targets::classes(["a", "b", "c"]))?;
    /// let (loss, multiclass) = (Some(Loss::Hinge), Some(Multiclass::AllPairs));
    /// let (model, _) = train(&data, &TrainOptions { loss, multiclass, l2: vec![0.01], ..Default::default() })?;
    /// assert_eq!(model.module(&Cpu)?.predictions(&rows)?.to_vec1::<u32>()?, [0, 1, 2]);
    /// # Ok::<(), candle_linear::Error>(())
    /// ```
    pub fn module(&self, device: &Device) -> Result<LinearModel> {
        let Predictor::Linear(linear) = &self.predictor else {
            refuse!(Model, "only a linear model is a candle module; use `predict`")
        };
        let (features, tails, plain) =
            (self.inputs.features, &linear.settings.tails, linear.head.layer(device)?);
        Ok(LinearModel {
            features,
            tails: (!tails.is_empty()).then(|| TailStep::new(tails, features, device)).transpose()?,
            basis: match &linear.basis {
                Some(Basis::Rbf(basis)) => Some(BasisStep::Rbf(RbfStep::new(basis, device)?)),
                Some(Basis::Patches(basis)) => Some(BasisStep::Patches(basis.module(device)?)),
                None => None,
            },
            offset: linear.head.offset.as_ref().map(|offset| wide(offset, device)).transpose()?,
            layer: PackedLinear::with_arithmetic(
                plain.weight().clone(),
                Some(plain.bias().clone()),
                Arithmetic::F32,
            )?,
            decoder: self.decoder(linear, device)?,
        })
    }

    /// The weights as a candle layer on the raw features. It is refused if the model has another step before them,
    /// or changes their scores into other values; [`module`](Self::module) has every step.
    pub fn layer(&self, device: &Device) -> Result<LinearScores> {
        match &self.predictor {
            Predictor::Linear(linear) if linear.basis.is_none() && linear.is_head_plain() => {
                self.head_layer(linear, device)
            }
            _ => refuse!(
                Model,
                "this model is more than one linear layer, as its description says; use `module` or `predict`"
            ),
        }
    }

    /// A model trained with a patch basis as two candle layers: from pictures to features, and from
    /// those to scores. Any other model is refused.
    pub fn patch_layers(&self, device: &Device) -> Result<(PatchFeatures, LinearScores)> {
        match &self.predictor {
            Predictor::Linear(linear @ Linear { basis: Some(Basis::Patches(patches)), .. })
                if linear.is_head_plain() =>
            {
                Ok((patches.module(device)?, self.head_layer(linear, device)?))
            }
            _ => refuse!(
                Model,
                [
                    "this model has no patch basis; train it with ",
                    setting("basis", crate::BasisKind::Patches)
                ]
            ),
        }
    }

    /// The same model, to be saved with `prefix` before the name of every tensor. With `classifier.`, its file holds
    /// `classifier.weight` and `classifier.bias`, and so can stand beside a network's own. The dot may be left out.
    #[must_use]
    pub fn with_prefix(self, prefix: &str) -> Self {
        let dot = if prefix.is_empty() || prefix.ends_with('.') { "" } else { "." };
        Self { prefix: format!("{prefix}{dot}"), ..self }
    }

    fn head_layer(&self, linear: &Linear, device: &Device) -> Result<LinearScores> {
        let layer = linear.head.layer(device)?;
        Ok(if linear.settings.coding.is_some() {
            layer.with_decoder(self.decoder(linear, device)?)
        } else {
            layer
        })
    }

    fn decoder(&self, linear: &Linear, device: &Device) -> Result<Decoder> {
        let (settings, classes) = (&linear.settings, self.inputs.names.len());
        let calibration = settings.calibration.unwrap_or(1.0);
        Ok(match (&settings.coding, self.inputs.task) {
            (Some(coding), _) => Decoder::Classes {
                code: code(coding, classes, settings.loss, device)?,
                calibration,
                threshold: self.thresholds.first().copied(),
            },
            (None, Task::Multilabel) => {
                let each =
                    || Tensor::from_iter(self.thresholds.iter().map(|&threshold| threshold as f32), device);
                Decoder::Labels {
                    calibration,
                    thresholds: (!self.thresholds.is_empty()).then(each).transpose()?,
                }
            }
            (None, Task::Outliers) => Decoder::Outliers,
            (None, _) => Decoder::Values {
                offset: linear.target_offset.as_ref().map(|offset| wide(offset, device)).transpose()?,
                is_logarithm: settings.log_target,
            },
        })
    }
}

fn code(coding: &Coding, classes: usize, loss: Loss, device: &Device) -> Result<Code> {
    let words = || (0..classes).flat_map(|class| coding.word(class, classes));
    let signs =
        || wide(&words().map(|(_, sign)| sign.into()).collect::<Vec<_>>(), device)?.reshape((classes, ()));
    Ok(match coding.multiclass {
        _ if coding.outputs(classes) == 1 => Code::Binary { sign: coding.word(1, 2)[0].1.into() },
        Multiclass::OneVsAll if loss == Loss::Logistic => Code::Odds,
        Multiclass::Joint | Multiclass::OneVsAll => Code::Plain,
        Multiclass::AllPairs => Code::Votes {
            outputs: Tensor::from_iter(words().map(|(output, _)| output as u32), device)?,
            signs: signs()?,
        },
        Multiclass::Ecoc => Code::Words { signs: signs()?.t()?.contiguous()?, loss },
    })
}
