//! `totals += slopesᵀ · rows`, a register tile of two vectors of columns at a time.

use super::format::{Aligned, Format, FormatKernel, MAX_PAIR_STEPS, even_runs, round_to_i16};
use super::{Isa, Layout, Rows, vectorize};

/// Running `f32` sums of weighted rows, in the kernel's order: [step, output, 2, lane].
pub(crate) struct Totals {
    layout: Layout,
    outputs: usize,
    /// Columns in one step.
    width: usize,
    sums: Aligned,
}

impl Totals {
    pub(crate) fn new(layout: Layout, outputs: usize) -> Self {
        let width = 2 * layout.set.lanes();
        let sums = Aligned::zeros(layout.columns.next_multiple_of(width) * outputs);
        Self { layout, outputs, width, sums }
    }

    /// Adds each row times its `slopes` [rows, outputs], leaving in them the values really used.
    /// A row whose slopes are all zero is not read.
    pub(crate) fn add(&mut self, rows: &Rows, slopes: &mut [f32]) {
        let (layout, outputs) = (self.layout, self.outputs);
        assert_eq!(slopes.len(), rows.len() * outputs);
        let most = 2 * MAX_PAIR_STEPS;
        for (rows, slopes) in rows.chunks(most).zip(slopes.chunks_mut(most * outputs)) {
            let (rows, words, unit) = vectorize(
                #[inline(always)]
                || pack(layout.pairs, rows, slopes, outputs),
            );
            if !rows.is_empty() {
                let sums = &mut self.sums[..];
                layout.padded(&rows, self.width, |rows| {
                    layout.run(Accumulate { layout, rows, words: &words, outputs, unit, sums });
                });
            }
        }
    }

    /// Adds the sums, times `unit`, to `totals` [outputs, columns], and starts again from zero.
    pub(crate) fn drain_into(&mut self, totals: &mut [f64], unit: f64) {
        let (width, columns) = (self.width, self.layout.columns);
        // Where `Isa::interleave` leaves each of a step's columns.
        let place = |j: usize| if self.layout.pairs { j / 4 % 2 * width / 2 + j / 8 * 4 + j % 4 } else { j };
        let places: Vec<usize> = (0..width).map(place).collect();
        for (output, totals) in totals.chunks_exact_mut(columns).enumerate() {
            for (step, totals) in totals.chunks_mut(width).enumerate() {
                let sums = &self.sums[(step * self.outputs + output) * width..][..width];
                let repeated = step * width - self.layout.start(step, width);
                for (total, &place) in totals.iter_mut().zip(&places[repeated..]) {
                    *total += unit * f64::from(sums[place]);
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
    layout: Layout,
    rows: &'a Rows<'a>,
    words: &'a [f32],
    outputs: usize,
    unit: f32,
    sums: &'a mut [f32],
}

impl FormatKernel for Accumulate<'_> {
    #[inline(always)]
    unsafe fn run<I: Isa, F: Format>(mut self) {
        let groups = even_runs(self.outputs, if I::REGISTERS >= 32 { 10 } else { 5 });
        for step in 0..self.layout.columns.div_ceil(2 * I::LANES) {
            for group in &groups {
                macro_rules! sizes {
                    ($($size:literal)+) => {
                        match group.len() {
                            $($size if $size <= 5 || I::REGISTERS >= 32 => {
                                self.tile::<I, F, $size>(step, group.start)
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

impl Accumulate<'_> {
    #[inline(always)]
    unsafe fn tile<I: Isa, F: Format, const C: usize>(&mut self, step: usize, output: usize) {
        let at = self.layout.start(step, 2 * I::LANES) * F::BYTES;
        let mut sums = [[I::splat(0.0); 2]; C];
        // SAFETY: `padded` checked that each row holds this step's columns, `pack` wrote `outputs`
        // words for every `DEPTH` rows, and `new` made two vectors for each step and output.
        let mut words = self.words.as_ptr().wrapping_add(output);
        for rows in self.rows.chunks_exact(F::DEPTH) {
            let from = rows[0].as_ptr().add(at);
            let features = if F::DEPTH == 2 {
                I::interleave(F::load::<I>(from), F::load::<I>(rows[F::DEPTH - 1].as_ptr().add(at)))
            } else {
                [F::load::<I>(from), F::load::<I>(from.add(I::LANES * F::BYTES))]
            };
            outer_product::<I, F, C>(&mut sums, features, words);
            words = words.wrapping_add(self.outputs);
        }
        let unit = I::splat(self.unit);
        let to = self.sums.as_mut_ptr().add((step * self.outputs + output) * 2 * I::LANES);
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
