//! Linear models for candle.
#![deny(unsafe_code, missing_docs)]

mod backend;
mod basis;
pub mod cluster;
mod data;
mod device;
mod error;
mod files;
mod fit;
#[cfg(feature = "formats")]
pub mod io;
mod layer;
pub mod loss;
mod matrix;
mod memory;
mod method;
pub mod metrics;
mod model;
pub mod neighbors;
mod predictions;
mod progress;
mod random;
#[cfg(feature = "formats")]
pub mod report;
pub mod risk;
mod simd;
mod solver;
mod tensor_file;
mod text_table;
mod train;

pub use basis::PatchFeatures;
pub use data::{Column, Dataset, ImageShape, Inputs, Preference, Schema, TableSchema, Targets, Task};
pub use device::open_device;
pub use error::{Error, Result};
pub use layer::LinearScores;
pub use matrix::{Element, Matrix, Storage};
pub use method::{Backend, BasisKind, Loss, ModelKind, Multiclass, Scale};
pub use model::Model;
pub use predictions::{Decisions, Predictions};
pub use progress::{Event, Observer};
pub use simd::InstructionSet;
pub use solver::Stop;
pub use train::{Candidate, Fit, Progress, TrainOptions, Training, Validation, train, train_with};

pub(crate) fn knob(name: &str, default: f64) -> f64 {
    std::env::var(format!("K_{name}")).map_or(default, |value| value.parse().unwrap())
}
