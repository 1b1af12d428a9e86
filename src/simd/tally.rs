//! `totals += slopesᵀ · rows` for one or two outputs. Each feature is then used too seldom to be worth
//! copying into tiles, so rows are read in place, a few at a time.

use super::ahead::Ahead;
use super::coarse::BURST;
use super::format::{Aligned, Format, FormatKernel};
use super::{Isa, Layout, Rows};

/// Rows in one sweep.
const ROWS: usize = 4;

/// Running `f32` sums of weighted rows: [step, output, lane].
pub(super) struct Tally {
    layout: Layout,
    outputs: usize,
    sums: Aligned,
}

impl Tally {
    pub(super) const MOST_OUTPUTS: usize = 2;

    pub(super) fn new(layout: Layout, outputs: usize) -> Self {
        let sums = Aligned::zeros(layout.columns.next_multiple_of(layout.set.lanes()) * outputs);
        Self { layout: Layout { coarse: false, ..layout }, outputs, sums }
    }

    /// Adds the `live` rows.
    pub(super) fn add(&mut self, rows: &Rows, slopes: &[f32], live: &[usize], upcoming: &Rows) {
        let layout = self.layout;
        let ahead = Ahead::new(
            upcoming,
            live.len().div_ceil(ROWS) * layout.columns.div_ceil(BURST * layout.set.lanes()),
        );
        layout.padded(rows, layout.set.lanes(), |rows| {
            layout.run(Sweep { tally: self, rows, slopes, live, ahead })
        });
    }

    pub(super) fn drain(&mut self, mut take: impl FnMut(usize, usize, &[f32])) {
        let (lanes, mut line) = (self.layout.set.lanes(), Vec::with_capacity(self.layout.columns));
        for output in 0..self.outputs {
            line.clear();
            for (step, sums) in self
                .sums
                .chunks_exact(self.outputs * lanes)
                .take(self.layout.columns.div_ceil(lanes))
                .enumerate()
            {
                let (columns, skip) = self.layout.fresh(step, lanes);
                line.extend(sums[output * lanes + skip..][..columns.len()].iter().copied());
            }
            take(output, 0, &line);
        }
        self.sums.fill(0.0);
    }
}

struct Sweep<'a> {
    tally: &'a mut Tally,
    rows: &'a Rows<'a>,
    slopes: &'a [f32],
    live: &'a [usize],
    ahead: Ahead<'a>,
}

impl FormatKernel for Sweep<'_> {
    #[inline(always)]
    unsafe fn run<I: Isa, F: Format>(self) {
        match self.tally.outputs {
            _ if F::DEPTH > 1 => unreachable!("a tally is never coarse"),
            1 => self.sweep::<I, F, 1>(),
            _ => self.sweep::<I, F, 2>(),
        }
    }
}

impl Sweep<'_> {
    #[inline(always)]
    unsafe fn sweep<I: Isa, F: Format, const C: usize>(mut self) {
        let (layout, sums) = (self.tally.layout, self.tally.sums.as_mut_ptr());
        for live in self.live.chunks(ROWS) {
            // Missing rows are the first again, with no slope.
            let (mut rows, mut slopes) = ([self.rows[live[0]].as_ptr(); ROWS], [[I::splat(0.0); C]; ROWS]);
            for (r, &row) in live.iter().enumerate() {
                rows[r] = self.rows[row].as_ptr();
                for c in 0..C {
                    slopes[r][c] = I::splat(self.slopes[row * C + c]);
                }
            }
            // SAFETY: `padded` checked that each row holds the columns of every step, and `new` made a
            // vector for each step and output.
            for step in 0..layout.columns.div_ceil(I::LANES) {
                if step.is_multiple_of(BURST) {
                    self.ahead.fetch::<I>();
                }
                let (at, to) = (layout.start(step, I::LANES) * F::BYTES, sums.add(step * C * I::LANES));
                let mut parts = [I::splat(0.0); C];
                for c in 0..C {
                    parts[c] = I::load(to.add(c * I::LANES));
                }
                for r in 0..ROWS {
                    let features = F::load::<I>(rows[r].add(at));
                    for c in 0..C {
                        parts[c] = I::mul_add(parts[c], features, slopes[r][c]);
                    }
                }
                for c in 0..C {
                    I::store(to.add(c * I::LANES), parts[c]);
                }
            }
        }
    }
}
