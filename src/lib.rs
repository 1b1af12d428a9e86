//! Linear classifiers, regressors and rankers for [candle](candle_core), trained to a certified optimum.
//!
//! - [`train`] fits a [`Model`] to a [`Dataset`], with no learning rate to set. It chooses the penalty
//!   by validation, and stops when a duality gap proves that it has arrived.
//! - [`loss`] has hinge, cross-entropy and ranking losses on tensors, for any network and device.
//! - [`LinearScores`] is the score layer. A saved model also loads with plain `candle_nn::linear`.
//!
//! ```
//! use candle_core::{Device, Module, Tensor};
//! use candle_linear::{Dataset, Matrix, Targets, TrainOptions, train};
//!
//! let embeddings = Tensor::new(&[[0f32, 1.], [0., 2.], [1., 0.], [2., 0.]], &Device::Cpu)?;
//! let data = Dataset::new(Matrix::from_tensor(&embeddings)?, Targets::classes(["cat", "cat", "dog", "dog"]))?;
//! let (model, training) = train(&data, &TrainOptions::default())?;
//! println!("{training}");
//!
//! let head = model.layer(&Device::Cpu)?;
//! assert_eq!(head.forward(&embeddings)?.argmax(1)?.to_vec1::<u32>()?, [0, 0, 1, 1]);
//! # Ok::<(), candle_linear::Error>(())
//! ```
//!
//! | Feature | Adds |
//! |---|---|
//! | `formats` | `io` and `report`: tables, arrays, LIBSVM files, pictures; HTML and PNG output |
//! | `hub` | `cifar10`, other data sets and models' files from the Hugging Face Hub |
//! | `encoders` | `Encoder`: pretrained networks that embed texts and pictures |
//! | `cli` (default) | The program, with all of the above |
//! | `cuda` | Training and prediction on NVIDIA cards |
//! | `mpi` | Training across processes |
#![deny(unsafe_code, missing_docs)]

mod basis;
pub mod cluster;
mod data;
#[cfg(feature = "encoders")]
mod encoder;
mod error;
#[cfg(feature = "formats")]
pub mod io;
pub mod loss;
mod matrix;
mod message;
pub mod metrics;
mod model;
pub mod neighbors;
pub mod nn;
mod pass;
mod problem;
#[cfg(feature = "formats")]
pub mod report;
pub mod risk;
mod simd;
mod solver;
mod system;
mod tensors;
mod text;
mod train;

pub use basis::PatchFeatures;
pub use data::method::{Backend, BasisKind, HeavyTails, Loss, ModelKind, Multiclass, Scale, Select};
pub use data::predictions::{Decisions, Predictions};
pub use data::{
    Column, Dataset, EncoderId, ImageShape, Inputs, Preference, Schema, TableSchema, Targets, Task,
};
#[cfg(feature = "encoders")]
pub use encoder::{EncodedModel, Encoder, EncoderOptions, EncoderPrecision};
pub use error::{Error, Result};
pub use matrix::{Element, Matrix, Storage};
pub use message::{Message, Term};
pub use model::{Model, TellingWords, Weight};
pub use nn::LinearScores;
#[doc(hidden)]
pub use pass::softmax_pass;
pub use simd::InstructionSet;
pub use solver::{SolverKind, Stop};
pub use system::device::open_device;
pub use system::events::{Event, Observer};
pub use text::Vocabulary;
pub use train::{
    Candidate, Fit, OutOfFold, PathPoint, PathWeight, Progress, Split, Threshold, TrainOptions, Training,
    Validation, train, train_with,
};
