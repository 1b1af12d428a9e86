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

use candle_core::{D, DType, Module, Result, Tensor, bail};
use candle_nn::{Init, VarBuilder};

/// Scores for each class from features [..., features]. A single output is a binary classifier.
#[derive(Clone, Debug)]
pub struct LinearScores {
    weight: Tensor,
    bias: Tensor,
}

impl LinearScores {
    /// From `weight` [outputs, features] and `bias` `[outputs]`.
    pub fn new(weight: Tensor, bias: Tensor) -> Result<Self> {
        if bias.dims() != [weight.dims2()?.0] {
            bail!("a weight of shape {:?} does not go with a bias of shape {:?}", weight.dims(), bias.dims());
        }
        Ok(Self { weight, bias })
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

    /// Scores with a column for each class: a single output `s` stands for `(0, s)`.
    fn class_scores(&self, features: &Tensor) -> Result<Tensor> {
        let scores = self.scores(features)?;
        if self.bias.elem_count() == 1 {
            Tensor::cat(&[scores.zeros_like()?, scores], D::Minus1)
        } else {
            Ok(scores)
        }
    }

    /// The softmax of the scores, [..., classes], with gradients. These are true probabilities after
    /// softmax or binary logistic training; [`Model::predict`](crate::Model::predict) calibrates the rest.
    pub fn probabilities(&self, features: &Tensor) -> Result<Tensor> {
        candle_nn::ops::softmax(&self.class_scores(features)?, D::Minus1)
    }

    /// The number of the class with the top score, as `u32`.
    pub fn predictions(&self, features: &Tensor) -> Result<Tensor> {
        self.class_scores(features)?.argmax(D::Minus1)?.to_dtype(DType::U32)
    }
}

impl Module for LinearScores {
    fn forward(&self, features: &Tensor) -> Result<Tensor> {
        self.scores(features)
    }
}
