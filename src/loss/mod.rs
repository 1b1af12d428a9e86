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
//! functions here run the formula on a GPU and in `f64`, and otherwise the kernel. Half precision is widened to
//! `f32` on the way.
//!
//! Scores may have any leading shape, such as [batch, time, classes]; a *row* is one place in that shape.
//! [`Options`] has padding, weights and label smoothing, and [`linear_cross_entropy`] includes the score layer.
//!
//! Most losses are a curve (`hinge.rs`, `logistic.rs`, ...) applied to some arrangement of the scores:
//! the label against its rivals (`rivals.rs`), each output against a target (`per_output.rs`), or
//! listed pairs (`pairs.rs`).

mod apply;
mod apply_pairs;
mod apply_per_output;
mod binary_cross_entropy;
mod cross_entropy;
mod curve;
mod epsilon_insensitive;
pub(crate) mod exact;
#[cfg(test)]
mod exact_tests;
mod fused;
mod group_ranking;
mod groups;
mod hardest_triplet;
mod head;
mod hinge;
mod info_nce;
mod labels;
mod listwise;
mod logistic;
mod margin_ranking;
pub(crate) mod margins;
mod max_hinge;
mod named;
mod options;
mod pairs;
mod per_output;
pub(crate) mod proximal;
mod rivals;
mod row_loss;
mod simplex;
mod softmax;
mod squared;
mod squared_hinge;
#[cfg(test)]
mod tests;
mod triplet;
mod weighting;

use apply::working_type;
pub use apply_pairs::pair_differences;
pub use binary_cross_entropy::binary_cross_entropy;
pub use cross_entropy::cross_entropy;
pub(crate) use curve::Curve;
pub(crate) use epsilon_insensitive::EpsilonInsensitive;
pub use epsilon_insensitive::epsilon_insensitive;
pub use group_ranking::group_ranking;
pub(crate) use groups::Groups;
pub use hardest_triplet::hardest_triplet;
pub use head::{linear_cross_entropy, linear_cross_entropy_backward};
pub(crate) use hinge::Hinge;
pub use hinge::{binary_hinge, hinge, one_class, preference};
pub use info_nce::info_nce;
pub(crate) use labels::Labels;
pub use listwise::listwise_softmax;
pub(crate) use logistic::Logistic;
pub use logistic::logistic;
pub use margin_ranking::margin_ranking;
pub(crate) use max_hinge::MaxHinge;
pub use max_hinge::max_hinge;
pub(crate) use named::with_curve;
pub use options::{Options, Reduction};
pub(crate) use pairs::Pairs;
pub(crate) use per_output::{Comparison, PerOutput};
pub(crate) use rivals::Rivals;
pub(crate) use row_loss::{Block, CACHED_SCORES, RowLoss, Terms, Wants};
pub(crate) use softmax::Softmax;
pub(crate) use squared::Squared;
pub use squared::squared;
pub(crate) use squared_hinge::SquaredHinge;
pub use squared_hinge::{binary_squared_hinge, squared_hinge};
pub use triplet::triplet;
