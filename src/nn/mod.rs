//! Layers for use inside candle models.

mod packed;
mod scores;

pub use packed::PackedLinear;
pub use scores::LinearScores;

pub use crate::simd::Arithmetic;
