//! Pictures, from files or from Parquet, decoded on all cores straight into one buffer of bytes.

pub(super) mod decode;
pub(super) mod files;
mod painter;
pub(super) mod parquet;
