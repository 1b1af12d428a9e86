//! Pictures, from files or from Parquet, decoded on all cores straight into one buffer of bytes.

mod decode;
pub(super) mod files;
mod painter;
pub(super) mod parquet;
