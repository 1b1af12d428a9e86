//! Errors from parallel work, reported as one thread would have met them.

use rayon::iter::ParallelIterator;

use crate::Result;

/// Every value, or the error that comes first in order, whichever thread meets one first.
pub(super) fn in_order<T: Send>(results: impl ParallelIterator<Item = Result<T>>) -> Result<Vec<T>> {
    results.collect::<Vec<_>>().into_iter().collect()
}

/// As [`in_order`], but it stops early and keeps no values.
pub(super) fn first_error(results: impl ParallelIterator<Item = Result<()>>) -> Result<()> {
    results.find_map_first(Result::err).map_or(Ok(()), Err)
}
