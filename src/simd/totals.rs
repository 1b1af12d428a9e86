//! `totals += slopesᵀ · rows`, a register tile of two vectors of columns at a time.

use super::format::{Aligned, Format, FormatKernel, MAX_PAIR_STEPS, even_runs, round_to_i16};
use super::{Isa, Layout, Rows, vectorize};

/// Bytes of each row that are copied side by side before tiles read them. In place, rows a multiple
/// of 1 KB apart would share a few cache sets and evict each other.
const PANEL: usize = 128;

/// Running `f32` sums of weighted rows, in the kernel's order: [step, output, 2, lane].
pub(crate) struct Totals {
    layout: Layout,
    outputs: usize,
    /// Columns in one step.
    width: usize,
    sums: Aligned,
    panel: Aligned,
}

impl Totals {
    pub(crate) fn new(layout: Layout, outputs: usize) -> Self {
        let width = 2 * layout.set.lanes();
        let sums = Aligned::zeros(layout.columns.next_multiple_of(width) * outputs);
        Self { layout, outputs, width, sums, panel: Aligned::zeros(2 * MAX_PAIR_STEPS * PANEL / 4) }
    }

    /// Adds each row times its `slopes` [rows, outputs], leaving in them the values really used.
    /// A row whose slopes are all zero is not read.
    pub(crate) fn add(&mut self, rows: &Rows, slopes: &mut [f32]) {
        let (layout, outputs) = (self.layout, self.outputs);
        assert_eq!(slopes.len(), rows.len() * outputs);
        let most = 2 * MAX_PAIR_STEPS;
        for (rows, slopes) in rows.chunks(most).zip(slopes.chunks_mut(most * outputs)) {
            let next = rows[rows.len() - 1].as_ptr_range().end;
            let (rows, words, unit) = vectorize(
                #[inline(always)]
                || pack(layout.pairs, rows, slopes, outputs),
            );
            if !rows.is_empty() {
                layout.run(Accumulate { totals: self, rows: &rows, words: &words, unit, next });
            }
        }
    }

    /// Adds the sums, times `unit`, to `totals` [outputs, columns], and starts again from zero.
    pub(crate) fn drain_into(&mut self, totals: &mut [f64], unit: f64) {
        let (width, pairs) = (self.width, self.layout.pairs);
        for (output, totals) in totals.chunks_exact_mut(self.layout.columns).enumerate() {
            for (step, totals) in totals.chunks_mut(width).enumerate() {
                let sums = &self.sums[(step * self.outputs + output) * width..][..width];
                for (four, totals) in totals.chunks_mut(4).enumerate() {
                    // `Isa::interleave` deals the columns out to the two vectors in fours.
                    let place = if pairs { four % 2 * width / 2 + four / 2 * 4 } else { four * 4 };
                    totals
                        .iter_mut()
                        .zip(&sums[place..place + 4])
                        .for_each(|(total, &sum)| *total += unit * f64::from(sum));
                }
            }
        }
        self.sums.fill(0.0);
    }
}

/// The rows with any slope, and their slopes as 32-bit words [step down the rows, output]. With
/// `pairs`, a word holds two rows' slopes as multiples of the returned unit.
#[inline(always)]
fn pack<'a>(
    pairs: bool,
    rows: &Rows<'a>,
    slopes: &mut [f32],
    outputs: usize,
) -> (Vec<&'a [u8]>, Vec<f32>, f32) {
    let (multiples, unit) = if pairs { round_to_i16(slopes) } else { (Vec::new(), 1.0) };
    let mut live = Vec::with_capacity(rows.len() + 1);
    let mut words: Vec<f32> = Vec::with_capacity(slopes.len());
    for (index, slopes) in slopes.chunks_exact(outputs).enumerate() {
        if slopes.iter().all(|&slope| slope == 0.0) {
            continue;
        }
        if pairs {
            let half = live.len() % 2;
            words.resize((live.len() / 2 + 1) * outputs, 0.0);
            let words: &mut [[i16; 2]] = bytemuck::cast_slice_mut(&mut words[live.len() / 2 * outputs..]);
            for (word, &multiple) in words.iter_mut().zip(&multiples[index * outputs..]) {
                word[half] = multiple;
            }
        } else {
            words.extend_from_slice(slopes);
        }
        live.push(rows[index]);
    }
    if pairs && live.len() % 2 == 1 {
        live.push(live[0]);
    }
    (live, words, unit)
}

struct Accumulate<'a> {
    totals: &'a mut Totals,
    rows: &'a Rows<'a>,
    words: &'a [f32],
    unit: f32,
    /// The memory after these rows. It most likely holds the next block, so tiles fetch it as they go.
    next: *const u8,
}

impl FormatKernel for Accumulate<'_> {
    #[inline(always)]
    unsafe fn run<I: Isa, F: Format>(mut self) {
        let groups = even_runs(self.totals.outputs, if I::REGISTERS >= 32 { 10 } else { 5 });
        let (row_bytes, step_bytes) = (self.totals.layout.columns * F::BYTES, 2 * I::LANES * F::BYTES);
        let pace = (step_bytes * F::DEPTH).div_ceil(groups.len()).min(64);
        for first in (0..row_bytes).step_by(PANEL) {
            // Past the last column the panel keeps stale numbers, whose sums are never read.
            let length = PANEL.min(row_bytes - first);
            let panel: &mut [u8] = bytemuck::cast_slice_mut(&mut self.totals.panel);
            for (copy, row) in panel.as_chunks_mut::<PANEL>().0.iter_mut().zip(self.rows) {
                match row[first..].first_chunk() {
                    Some(whole) => *copy = *whole,
                    None => copy[..length].copy_from_slice(&row[first..]),
                }
            }
            for at in (0..length).step_by(step_bytes) {
                for group in &groups {
                    macro_rules! sizes {
                        ($($size:literal)+) => {
                            match group.len() {
                                $($size if $size <= 5 || I::REGISTERS >= 32 => {
                                    self.tile::<I, F, $size>(at, (first + at) / step_bytes, group.start, pace)
                                })+
                                _ => unreachable!(),
                            }
                        };
                    }
                    sizes!(1 2 3 4 5 6 7 8 9 10);
                }
            }
        }
    }
}

impl Accumulate<'_> {
    /// One step of columns, at byte `at` of the panel, against `C` outputs.
    #[inline(always)]
    unsafe fn tile<I: Isa, F: Format, const C: usize>(
        &mut self,
        at: usize,
        step: usize,
        output: usize,
        pace: usize,
    ) {
        let outputs = self.totals.outputs;
        let mut sums = [[I::splat(0.0); 2]; C];
        // SAFETY: the panel has room for the most rows that `add` passes and holds whole steps, `pack`
        // wrote `outputs` words for every `DEPTH` rows, and `new` made two vectors for each step and output.
        let mut from = self.totals.panel.as_ptr().cast::<u8>().add(at);
        let (mut words, mut next) = (self.words.as_ptr().add(output), self.next);
        for _ in 0..self.rows.len() / F::DEPTH {
            let features = if F::DEPTH == 2 {
                I::interleave(F::load::<I>(from), F::load::<I>(from.add(PANEL)))
            } else {
                [F::load::<I>(from), F::load::<I>(from.add(I::LANES * F::BYTES))]
            };
            outer_product::<I, F, C>(&mut sums, features, words);
            I::prefetch(next);
            (from, words, next) =
                (from.wrapping_add(F::DEPTH * PANEL), words.wrapping_add(outputs), next.wrapping_add(pace));
        }
        self.next = next;
        let unit = I::splat(self.unit);
        let to = self.totals.sums.as_mut_ptr().add((step * outputs + output) * 2 * I::LANES);
        for c in 0..C {
            for v in 0..2 {
                let to = to.add((2 * c + v) * I::LANES);
                I::store(to, I::mul_add(I::load(to), F::to_f32::<I>(sums[c][v]), unit));
            }
        }
    }
}

/// Adds to the tile each of `C` consecutive words times both vectors.
#[inline(always)]
pub(super) unsafe fn outer_product<I: Isa, F: Format, const C: usize>(
    sums: &mut [[I::Vector; 2]; C],
    vectors: [I::Vector; 2],
    words: *const f32,
) {
    for c in 0..C {
        let word = I::splat(*words.add(c));
        for v in 0..2 {
            sums[c][v] = F::mul_add::<I>(sums[c][v], vectors[v], word);
        }
    }
}
