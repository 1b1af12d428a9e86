//! Asks the cache for the next block's rows, a little at a time, so that reading overlaps arithmetic.

use super::{Isa, Rows};

pub(super) struct Ahead<'a> {
    row: &'a [u8],
    later: &'a Rows<'a>,
    /// Cache lines at a time.
    pace: usize,
}

impl<'a> Ahead<'a> {
    /// More requests than this at once would only queue.
    const FASTEST: usize = 32;

    /// The rows will have been asked for after so many `times` of calling `fetch`.
    pub(super) fn new(rows: &'a Rows<'a>, times: usize) -> Self {
        let lines = rows.len() * rows.first().map_or(0, |row| row.len().div_ceil(64));
        Self { row: &[], later: rows, pace: lines.div_ceil(times.max(1)).min(Self::FASTEST) }
    }

    /// # Safety
    /// The CPU must have the instruction set `I`.
    #[inline(always)]
    pub(super) unsafe fn fetch<I: Isa>(&mut self) {
        for _ in 0..self.pace {
            if self.row.is_empty() {
                let Some(row) = self.later.split_off_first() else { return };
                self.row = row;
            }
            I::prefetch(self.row.as_ptr());
            self.row = self.row.get(64..).unwrap_or_default();
        }
    }
}
