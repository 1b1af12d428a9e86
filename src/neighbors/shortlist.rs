//! The best rows found so far for one query.

use std::collections::BinaryHeap;

pub(super) struct Shortlist {
    k: usize,
    /// The bits of a sum, which order as sums do since none is negative, and its row.
    heap: BinaryHeap<(u64, usize)>,
    /// How many rows have been offered.
    pub(super) offered: usize,
}

impl Shortlist {
    pub(super) fn new(k: usize) -> Self {
        Self { k, heap: BinaryHeap::with_capacity(k), offered: 0 }
    }

    pub(super) fn offer(&mut self, row: usize, sum: f64) {
        let entry = (sum.to_bits(), row);
        self.offered += 1;
        if self.heap.len() < self.k {
            self.heap.push(entry);
        } else if let Some(mut worst) = self.heap.peek_mut().filter(|worst| entry < **worst) {
            *worst = entry;
        }
    }

    /// No row with a larger sum can enter.
    pub(super) fn bar(&self) -> f64 {
        let worst = self.heap.peek().filter(|_| self.heap.len() == self.k);
        worst.map_or(f64::INFINITY, |&(bits, _)| f64::from_bits(bits))
    }

    /// Rows and their sums, best first.
    pub(super) fn into_sorted(self) -> impl Iterator<Item = (usize, f64)> {
        self.heap.into_sorted_vec().into_iter().map(|(bits, row)| (row, f64::from_bits(bits)))
    }
}
