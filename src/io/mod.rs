//! Reading users' data.

mod options;

pub use options::{Purpose, ReadOptions};
