//! Refusing a job that cannot fit in memory before it starts.

use crate::error::refuse;
use crate::{Message, Result};

/// A job of fewer bytes is not worth asking the system about.
const SMALL: f64 = 1e9;
/// The bytes taken to be free on a system that does not say.
const ASSUMED_FREE: f64 = 1e12;

/// Refuses to make `what` if it needs more `bytes` than are free.
pub(crate) fn require(bytes: f64, what: &str, way_out: impl Into<Message>) -> Result<()> {
    if bytes < SMALL {
        return Ok(());
    }
    let report = std::fs::read_to_string("/proc/meminfo").unwrap_or_default();
    let line = report.lines().find_map(|line| line.strip_prefix("MemAvailable:"));
    let kilobytes = line.and_then(|line| line.split_whitespace().next()?.parse::<f64>().ok());
    let free = kilobytes.map_or(ASSUMED_FREE, |kilobytes| kilobytes * 1024.0);
    if bytes > free {
        let (needed, free) = (bytes / 1e9, free / 1e9);
        refuse!(Options, ["{what} would need {needed:.1} GB of memory, and {free:.1} GB is free; ", way_out]);
    }
    Ok(())
}
