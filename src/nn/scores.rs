//! A linear score layer, `s = x Wᵀ + b`, for use inside candle models.
//!
//! ```
//! use candle_core::{Device::Cpu, Module, Tensor};
//! use candle_linear::LinearScores;
//!
//! let layer = LinearScores::new(Tensor::new(&[[1f32, 0.], [0., 2.]], &Cpu)?, Tensor::new(&[0f32, 1.], &Cpu)?)?;
//! let rows = Tensor::new(&[[5f32, 1.], [1., 1.]], &Cpu)?;
//! assert_eq!(layer.forward(&rows)?.to_vec2::<f32>()?, [[5., 3.], [1., 3.]]);
//! assert_eq!(layer.predictions(&rows)?.to_vec1::<u32>()?, [0, 1]);
//! # Ok::<(), candle_core::Error>(())
//! ```

use candle_core::{Module, Result, Tensor};
use candle_nn::{Init, VarBuilder};

use super::decoder::{Code, Decoder, by_rows};
use crate::tensors::check_layer;

/// Scores for each class from features [..., features]. A single output is a binary classifier.
#[derive(Clone, Debug)]
pub struct LinearScores {
    weight: Tensor,
    bias: Tensor,
    decoder: Decoder,
}

impl LinearScores {
    /// From `weight` [outputs, features] and `bias` `[outputs]`.
    pub fn new(weight: Tensor, bias: Tensor) -> Result<Self> {
        check_layer(&weight, Some(&bias))?;
        let code = if bias.elem_count() == 1 { Code::Binary { sign: 1.0 } } else { Code::Plain };
        Ok(Self { weight, bias, decoder: Decoder::Classes { code, calibration: 1.0, threshold: None } })
    }

    pub(crate) fn with_decoder(self, decoder: Decoder) -> Self {
        Self { decoder, ..self }
    }

    /// Takes `weight` and `bias` from `variables`: a saved model's, or new ones that start at zero.
    pub fn load(features: usize, outputs: usize, variables: VarBuilder) -> Result<Self> {
        let weight = variables.get_with_hints((outputs, features), "weight", Init::Const(0.0))?;
        Self::new(weight, variables.get_with_hints(outputs, "bias", Init::Const(0.0))?)
    }

    /// [outputs, features].
    pub fn weight(&self) -> &Tensor {
        &self.weight
    }

    /// One for each output.
    pub fn bias(&self) -> &Tensor {
        &self.bias
    }

    /// [..., outputs]. The same as `forward`.
    pub fn scores(&self, features: &Tensor) -> Result<Tensor> {
        if features.rank() == 1 {
            return self.scores(&features.unsqueeze(0)?)?.squeeze(0);
        }
        candle_nn::Linear::new(self.weight.clone(), Some(self.bias.clone())).forward(features)
    }

    /// The softmax of the scores, [..., classes], with gradients. A classifier's [`layer`](crate::Model::layer)
    /// gives the model's own probabilities, after its class coding and calibration.
    pub fn probabilities(&self, features: &Tensor) -> Result<Tensor> {
        by_rows(&self.scores(features)?, |scores| self.decoder.probabilities(scores))
    }

    /// The number of the class with the top score, as `u32`. A classifier's [`layer`](crate::Model::layer) gives the
    /// model's own answer, after its class coding and threshold.
    pub fn predictions(&self, features: &Tensor) -> Result<Tensor> {
        by_rows(&self.scores(features)?, |scores| self.decoder.predictions(scores))
    }
}

impl Module for LinearScores {
    fn forward(&self, features: &Tensor) -> Result<Tensor> {
        self.scores(features)
    }
}
