//! `totals += slopesᵀ · rows`, by the kernel that suits the number of outputs.

use super::tally::Tally;
use super::tiles::Tiles;
use super::{Layout, Rows, math, vectorize};

/// Running `f32` sums of weighted rows.
pub(crate) struct Totals {
    outputs: usize,
    sums: Sums,
    /// The rows in hand that have any slope.
    live: Vec<usize>,
}

enum Sums {
    Few(Tally),
    Many(Tiles),
}

impl Totals {
    pub(crate) fn new(layout: Layout, outputs: usize) -> Self {
        let sums = if outputs <= Tally::MOST_OUTPUTS {
            Sums::Few(Tally::new(layout, outputs))
        } else {
            Sums::Many(Tiles::new(layout, outputs))
        };
        Self { outputs, sums, live: Vec::new() }
    }

    /// Adds each row times its `slopes` [rows, outputs], leaving in them the values really used.
    /// A row whose slopes are all zero is not read. The `upcoming` rows are fetched meanwhile.
    pub(crate) fn add(&mut self, rows: &Rows, slopes: &mut [f32], upcoming: &Rows) {
        assert_eq!(slopes.len(), rows.len() * self.outputs);
        self.live.resize(rows.len() + 1, 0);
        let mut count = 0;
        vectorize(
            #[inline(always)]
            || {
                for (row, slopes) in slopes.chunks_exact(self.outputs).enumerate() {
                    self.live[count] = row;
                    count += usize::from(slopes[0] != 0.0 || math::any_nonzero(&slopes[1..]));
                }
            },
        );
        match &mut self.sums {
            Sums::Few(tally) => tally.add(rows, slopes, &self.live[..count], upcoming),
            Sums::Many(tiles) => tiles.add(rows, slopes, &self.live[..count], upcoming),
        }
    }

    /// Gives `take` each output's sums, some columns at a time with the first of them, and starts again
    /// from zero.
    pub(crate) fn drain(&mut self, take: impl FnMut(usize, usize, &[f32])) {
        match &mut self.sums {
            Sums::Few(tally) => tally.drain(take),
            Sums::Many(tiles) => tiles.drain(take),
        }
    }
}
