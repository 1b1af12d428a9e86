//! Layers for use inside candle models: [`LinearScores`] to train, [`PackedLinear`] for fast inference, and
//! [`LinearModel`] for a trained model with all its steps.

mod decoder;
mod model;
mod packed;
mod scores;
mod steps;

pub(crate) use decoder::{Code, Decoder, wide};
pub(crate) use model::BasisStep;
pub use model::LinearModel;
pub use packed::PackedLinear;
pub use scores::LinearScores;
pub(crate) use steps::{RbfStep, TailStep};

pub use crate::simd::Arithmetic;
