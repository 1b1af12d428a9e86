//! Hand-written losses on candle tensors, differentiable on any device.
//!
//! ```
//! use candle_core::{Device, Tensor, Var};
//! use candle_linear::loss::{self, Options};
//!
//! let scores = Var::new(&[[3.2f32, 5.1, -1.7]], &Device::Cpu)?;
//! let labels = Tensor::new(&[0u32], &Device::Cpu)?;
//! let loss = loss::hinge(&scores, &labels, &Options::default())?;
//! assert!((loss.to_scalar::<f32>()? - 2.9).abs() < 1e-6);
//! let gradients = loss.backward()?;
//! assert_eq!(gradients.get(&scores).unwrap().to_vec2::<f32>()?, [[-1., 1., 0.]]);
//! # Ok::<(), candle_core::Error>(())
//! ```
//!
//! A loss sees scores and targets, never features. Its file states it twice: as a *formula* in tensor
//! operations, for autodiff, and as a *kernel* that gives value, slope and curvature on the CPU. The
//! functions here run the kernel on `f32` CPU tensors, and the formula on all others.
//!
//! Most losses are a curve (`hinge.rs`, `logistic.rs`, ...) applied to some arrangement of the scores:
//! the label against its rivals (`rivals.rs`), each output against a target (`per_output.rs`), or
//! listed pairs (`pairs.rs`).

mod apply;
mod curve;
mod epsilon_insensitive;
pub(crate) mod exact;
#[cfg(test)]
mod exact_tests;
mod groups;
mod hinge;
mod logistic;
pub(crate) mod margins;
mod max_hinge;
mod named;
mod pairs;
mod per_output;
mod rivals;
mod row_loss;
mod simplex;
mod softmax;
mod squared;
mod squared_hinge;
#[cfg(test)]
mod tests;

pub(crate) use apply::Labels;
pub use apply::{Options, Reduction};
pub(crate) use curve::Curve;
pub(crate) use epsilon_insensitive::EpsilonInsensitive;
pub use epsilon_insensitive::epsilon_insensitive;
pub(crate) use groups::Groups;
pub use groups::group_ranking;
pub(crate) use hinge::Hinge;
pub use hinge::{binary_hinge, hinge, one_class, preference};
pub(crate) use logistic::Logistic;
pub use logistic::logistic;
pub(crate) use max_hinge::MaxHinge;
pub use max_hinge::max_hinge;
pub(crate) use named::with_curve;
pub(crate) use pairs::Pairs;
pub use pairs::pair_differences;
pub(crate) use per_output::{Comparison, PerOutput};
pub(crate) use rivals::Rivals;
pub(crate) use row_loss::{Block, CACHED_SCORES, RowLoss, Terms, Wants};
pub(crate) use softmax::Softmax;
pub use softmax::cross_entropy;
pub(crate) use squared::Squared;
pub use squared::squared;
pub(crate) use squared_hinge::SquaredHinge;
pub use squared_hinge::{binary_squared_hinge, squared_hinge};
