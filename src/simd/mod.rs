//! Vector kernels. Each is written once over the [`Isa`] trait, and the instruction set is chosen
//! at run time.
//!
//! Two products do nearly all the work of training: [`Factors`] multiplies rows by weights, and
//! [`Totals`] sums rows weighted by slopes. Both read features as stored; sparse rows have their own pair.
//! [`Panels`] multiplies rows by weights that stay fixed.
#![allow(unsafe_code, unsafe_op_in_unsafe_fn, clippy::needless_range_loop)]

mod ahead;
#[cfg(any(test, feature = "encoders"))]
pub(crate) mod attention;
mod coarse;
pub(crate) mod correlate;
pub(crate) mod distances;
mod format;
#[cfg(any(test, feature = "encoders"))]
pub(crate) mod gelu;
pub(crate) mod interleaved;
mod isa;
#[cfg_attr(not(feature = "encoders"), allow(dead_code))]
mod lanes;
pub(crate) mod math;
#[cfg(target_arch = "aarch64")]
mod neon;
#[cfg(test)]
mod network_tests;
mod outer;
mod panel;
mod panels;
pub(crate) mod patches;
mod portable;
mod precise;
pub(crate) mod real;
mod rotation;
mod scores;
mod sparse;
mod staged;
mod tally;
#[cfg(test)]
mod tests;
mod tiles;
mod totals;
pub(crate) mod vector;
#[cfg(target_arch = "x86_64")]
mod x86;

pub(crate) use format::{Layout, Precision, Rows, Stored};
pub use isa::InstructionSet;
pub(crate) use isa::vectorize;
use isa::{Isa, Kernel};
pub use panels::Arithmetic;
pub(crate) use panels::{Panels, StoredRows};
pub(crate) use precise::{Doubles, Panel};
pub(crate) use scores::Factors;
pub(crate) use sparse::{SparseFactors, SparseRow, SparseTotals};
pub(crate) use staged::Staged;
pub(crate) use totals::Totals;
#[cfg(feature = "encoders")]
pub(crate) use {format::Aligned, staged::TILE_ROWS};
