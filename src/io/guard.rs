//! Keeping a damaged or enormous file from ending the process.

use crate::{Error, Result};

/// The most bytes that one array or set of pictures may be unpacked into. Mapped files have no limit.
const LARGEST_COPY: usize = 1 << 37;

/// Zeros for `rows` rows of `columns` values, or a refusal if they cannot be held.
pub(super) fn zeros<T: bytemuck::Pod>(rows: usize, columns: usize) -> Result<Vec<T>> {
    let count = rows.checked_mul(columns).filter(|&count| count <= LARGEST_COPY / size_of::<T>());
    count.and_then(|count| bytemuck::try_zeroed_vec(count).ok()).ok_or_else(|| {
        Error::Data(
            format!(
                "unpacking needs {:.1} GB, which is more than the memory or the limit of {} GiB; save the \
             features as .safetensors or C-order .npy floats, which are mapped instead",
                rows as f64 * columns as f64 * size_of::<T>() as f64 / 1e9,
                LARGEST_COPY >> 30
            )
            .into(),
        )
    })
}

/// Runs a call into another crate's parser, for those that panic on some damaged files.
pub(super) fn guarded<T, E: ToString>(parse: impl FnOnce() -> Result<T, E>) -> Result<T, String> {
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(parse));
    outcome.map_err(|_| "its parts contradict each other".to_owned())?.map_err(|cause| cause.to_string())
}
