//! Layers for use inside candle models.

mod scores;

pub use scores::LinearScores;
