//! A trained model as candle layers.

use candle_core::Device;

use super::{Linear, Model, Predictor};
use crate::basis::Basis;
use crate::error::refuse;
use crate::message::setting;
use crate::{LinearScores, PatchFeatures, Result};

impl Model {
    /// The weights as a candle layer on the raw features. It is refused if the model has another step.
    pub fn layer(&self, device: &Device) -> Result<LinearScores> {
        match &self.predictor {
            Predictor::Linear(linear) if linear.basis.is_none() && linear.is_head_plain() => {
                linear.head.layer(device)
            }
            _ => refuse!(
                Model,
                "this model is more than one linear layer, as its description says; use `predict`"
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
                Ok((patches.module(device)?, linear.head.layer(device)?))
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
}
