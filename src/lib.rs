//! Linear models for candle.
#![deny(unsafe_code, missing_docs)]

pub mod cluster;
mod data;
mod error;
mod files;
#[cfg(feature = "formats")]
pub mod io;
mod matrix;
pub mod metrics;
pub mod neighbors;
mod predictions;
mod progress;
mod random;
pub mod risk;
mod simd;
mod text_table;

pub use data::{Column, Dataset, ImageShape, Inputs, Preference, Schema, TableSchema, Targets, Task};
pub use error::{Error, Result};
pub use matrix::{Element, Matrix, Storage};
pub use predictions::{Decisions, Predictions};
pub use progress::{Event, Observer};
pub use simd::InstructionSet;
