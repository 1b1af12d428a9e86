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
    let free = free_bytes().map_or(ASSUMED_FREE, |bytes| bytes as f64);
    if bytes > free {
        let (needed, free) = (bytes / 1e9, free / 1e9);
        refuse!(Options, ["{what} would need {needed:.1} GB of memory, and {free:.1} GB is free; ", way_out]);
    }
    Ok(())
}

/// What the machine has available, within any limit of the container's control group.
fn free_bytes() -> Option<u64> {
    let mut system = sysinfo::System::new().ok()?;
    system.refresh_memory();
    let available = Some(system.available_memory()).filter(|&bytes| bytes > 0)?;
    // The group's own figure for free memory counts cached files as used, though they give way.
    let allowed = system.cgroup_limits().map(|group| group.total_memory.saturating_sub(group.rss));
    Some(allowed.map_or(available, |allowed| allowed.min(available)))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_system_says_what_is_free() {
        assert!(super::free_bytes().is_some_and(|bytes| bytes > 1 << 20));
        assert!(super::require(1e18, "a job", "shrink it").is_err());
    }
}
