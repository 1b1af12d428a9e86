//! `totals += slopesᵀ · rows`, a register tile of two vectors of columns at a time.

use std::ops::Range;

use super::ahead::Ahead;
use super::coarse::{self, BURST, QUAD, each_step};
use super::format::{Aligned, Format, FormatKernel, even_runs};
use super::{Isa, Layout, Rows, vectorize};

/// Bytes of each row that are copied side by side before tiles read them. In place, rows a multiple
/// of 1 KB apart would share a few cache sets and evict each other.
const PANEL: usize = 128;
/// The most rows in a panel.
const HEIGHT: usize = 256;
/// The most outputs in a tile, with 32 registers. With 16 it is half.
const WIDEST: usize = 10;

/// The rows in a coarse run.
#[inline(always)]
fn run_rows(is_short: bool) -> usize {
    if is_short { QUAD * BURST } else { HEIGHT }
}

/// Running `f32` sums of weighted rows, in the kernel's order: [tile of columns, output, 2, lane].
pub(super) struct Tiles {
    layout: Layout,
    outputs: usize,
    groups: Vec<Range<usize>>,
    sums: Aligned,
    panel: Aligned,
    /// The slopes of the rows in hand, [rows, outputs], and then as the kernel reads them:
    /// [group, step, output in group]. Coarse ones have a row of scales after each run.
    slopes: Vec<f32>,
    rounded: Vec<f32>,
    words: Vec<f32>,
    scratch: Vec<f32>,
}

impl Tiles {
    pub(super) fn new(layout: Layout, outputs: usize) -> Self {
        let tall = layout.set.registers() >= 32;
        Self {
            layout,
            outputs,
            groups: even_runs(outputs, if tall { WIDEST } else { WIDEST / 2 }),
            sums: Aligned::zeros(layout.columns.next_multiple_of(PANEL) * outputs),
            panel: Aligned::zeros(HEIGHT * PANEL / 4),
            slopes: Vec::new(),
            rounded: Vec::new(),
            words: Vec::new(),
            scratch: Vec::new(),
        }
    }

    /// Adds the `live` rows, leaving in `slopes` the values really used.
    pub(super) fn add(&mut self, rows: &Rows, slopes: &mut [f32], live: &[usize], upcoming: &Rows) {
        let layout = self.layout;
        let bursts = live.len().div_ceil(BURST * if layout.coarse { QUAD } else { 1 });
        let mut ahead = Ahead::new(
            upcoming,
            bursts * self.groups.len() * layout.columns.div_ceil(2 * layout.set.lanes()),
        );
        for live in live.chunks(HEIGHT) {
            let mut picked: Vec<_> = live.iter().map(|&row| rows[row]).collect();
            picked.resize(live.len().next_multiple_of(if layout.coarse { QUAD } else { 1 }), picked[0]);
            vectorize(
                #[inline(always)]
                || self.pack(live, slopes),
            );
            layout.run(Accumulate { tiles: self, rows: &picked, ahead: &mut ahead });
        }
    }

    #[inline(always)]
    fn pack(&mut self, live: &[usize], slopes: &mut [f32]) {
        let outputs = self.outputs;
        self.slopes.clear();
        let stretches = || {
            live.chunk_by(|a, b| a + 1 == *b).map(|rows| rows[0] * outputs..(rows[0] + rows.len()) * outputs)
        };
        stretches().for_each(|stretch| self.slopes.extend_from_slice(&slopes[stretch]));
        if self.layout.coarse {
            self.slopes.resize(live.len().next_multiple_of(QUAD) * outputs, 0.0);
            self.rounded.clear();
            let is_short = self.layout.set.has_short_sums();
            for run in self.slopes.chunks_mut(run_rows(is_short) * outputs) {
                let first = self.rounded.len();
                self.rounded.resize(first + run.len() / QUAD + outputs, 0.0);
                let (words, scales) = self.rounded[first..].split_at_mut(run.len() / QUAD);
                coarse::round(run, bytemuck::cast_slice_mut(words), scales, is_short, &mut self.scratch);
            }
            let mut used = &self.slopes[..];
            for stretch in stretches() {
                let own;
                (own, used) = used.split_at(stretch.len());
                slopes[stretch].copy_from_slice(own);
            }
        }
        let words = if self.layout.coarse { &mut self.rounded } else { &mut self.slopes };
        // Each group is copied at the greatest width, which takes no loop, and the next writes over the excess.
        let (length, steps) = (words.len(), words.len() / outputs);
        words.resize(length + WIDEST, 0.0);
        self.words.resize(length + WIDEST, 0.0);
        for group in &self.groups {
            for step in 0..steps {
                let to = &mut self.words[group.start * steps + step * group.len()..][..WIDEST];
                to.copy_from_slice(&words[step * outputs + group.start..][..WIDEST]);
            }
        }
        self.words.truncate(length);
    }

    pub(super) fn drain(&mut self, mut take: impl FnMut(usize, usize, &[f32])) {
        let (lanes, coarse) = (self.layout.set.lanes(), self.layout.coarse);
        // Where each four of a panel's columns lie. `Isa::interleave` deals each 16 out to four vectors.
        let place = |four: usize| {
            let (before, four) = (four / lanes * 4, four % lanes);
            let (vector, lane) =
                if coarse { (four % 4, four / 4 * 4) } else { (4 * four / lanes, 4 * four % lanes) };
            (before + vector) / 2 * 2 * lanes * self.outputs + vector % 2 * lanes + lane
        };
        let (places, mut line): ([usize; PANEL / 4], _) = (std::array::from_fn(place), [[0.0; 4]; PANEL / 4]);
        vectorize(
            #[inline(always)]
            || {
                for (first, sums) in
                    (0..).step_by(PANEL).zip(self.sums.chunks_exact_mut(PANEL * self.outputs))
                {
                    let length = PANEL.min(self.layout.columns - first);
                    for output in 0..self.outputs {
                        for (four, place) in line[..length.div_ceil(4)].iter_mut().zip(places) {
                            four.copy_from_slice(&sums[place + output * 2 * lanes..][..4]);
                        }
                        take(output, first, &line.as_flattened()[..length]);
                    }
                    sums.fill(0.0);
                }
            },
        );
    }
}

struct Accumulate<'a, 'b> {
    tiles: &'a mut Tiles,
    rows: &'a Rows<'a>,
    ahead: &'a mut Ahead<'b>,
}

impl FormatKernel for Accumulate<'_, '_> {
    #[inline(always)]
    unsafe fn run<I: Isa, F: Format>(mut self) {
        let (row_bytes, tile_bytes) = (self.tiles.layout.columns * F::BYTES, 2 * I::LANES * F::BYTES);
        let groups = self.tiles.groups.len();
        for first in (0..row_bytes).step_by(PANEL) {
            self.fill_panel::<I, F>(first);
            // Coarse rows deal their columns out to two tiles at a time.
            let length = PANEL.min(row_bytes - first).next_multiple_of(tile_bytes * F::DEPTH.min(2));
            for group in 0..groups {
                let outputs = self.tiles.groups[group].clone();
                for at in (0..length).step_by(tile_bytes) {
                    macro_rules! sizes {
                        ($($size:literal)+) => {
                            match outputs.len() {
                                $($size if $size <= 5 || I::REGISTERS >= 32 => {
                                    self.tile::<I, F, $size>(at, (first + at) / tile_bytes, outputs.start)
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

impl Accumulate<'_, '_> {
    /// Copies the rows' bytes from `first` on, a step after another. A coarse step is four rows, with
    /// each column's bytes side by side.
    #[inline(always)]
    unsafe fn fill_panel<I: Isa, F: Format>(&mut self, first: usize) {
        let panel = bytemuck::cast_slice_mut(&mut self.tiles.panel).as_chunks_mut::<PANEL>().0;
        if F::DEPTH == 1 {
            for (copy, row) in panel.iter_mut().zip(self.rows) {
                match row[first..].first_chunk() {
                    Some(whole) => *copy = *whole,
                    None => copy[..row.len() - first].copy_from_slice(&row[first..]),
                }
            }
            return;
        }
        let mut spares = [[0; PANEL]; QUAD];
        let height = run_rows(I::HAS_SHORT_SUMS);
        for (run, panel) in self.rows.chunks(height).zip(panel.chunks_mut(height)) {
            let steps = run.len() / QUAD;
            for (step, to) in panel.as_chunks_mut::<QUAD>().0.iter_mut().take(steps).enumerate() {
                let mut from = [std::ptr::null(); QUAD];
                for byte in 0..QUAD {
                    from[byte] = piece(&run[byte * steps + step][first..], &mut spares[byte]).as_ptr();
                }
                // SAFETY: each piece has `PANEL` bytes, a whole number of vectors, and `to` has four times that.
                for at in (0..PANEL).step_by(4 * I::LANES) {
                    let mut rows = [I::splat(0.0); QUAD];
                    for byte in 0..QUAD {
                        rows[byte] = F::load::<I>(from[byte].add(at));
                    }
                    for (place, vector) in I::interleave(rows).into_iter().enumerate() {
                        I::store(to.as_mut_ptr().cast::<f32>().add(at + place * I::LANES), vector);
                    }
                }
            }
        }
    }

    /// The `index`th tile of columns, at byte `at` of the panel's rows, against `C` outputs.
    #[inline(always)]
    unsafe fn tile<I: Isa, F: Format, const C: usize>(&mut self, at: usize, index: usize, output: usize) {
        let Tiles { outputs, sums, panel, words, .. } = &mut *self.tiles;
        // SAFETY: the panel holds whole tiles of every step, `pack` wrote `C` words for each step and
        // each run, and `new` made two vectors for each tile and output.
        let to = sums.as_mut_ptr().add((index * *outputs + output) * 2 * I::LANES);
        let mut from = panel.as_ptr().cast::<u8>().add(at * F::DEPTH);
        let mut words = words.as_ptr().add(words.len() / *outputs * output);
        let mut left = self.rows.len() / F::DEPTH;
        while left > 0 {
            let mut sums = [[I::splat(0.0); 2]; C];
            macro_rules! step {
                ($step:literal) => {
                    let features =
                        [F::load::<I>(from), F::load::<I>(from.add(I::LANES * F::BYTES * F::DEPTH))];
                    for c in 0..C {
                        let word = I::splat(*words.add(c));
                        for v in 0..2 {
                            sums[c][v] = F::step::<I>($step, sums[c][v], features[v], word);
                        }
                    }
                    (from, words) = (from.wrapping_add(F::DEPTH * PANEL), words.add(C));
                };
            }
            let steps = if F::is_short::<I>() { left.min(BURST) } else { left };
            for _ in 0..steps / BURST {
                self.ahead.fetch::<I>();
                each_step!(step);
            }
            for _ in 0..steps % BURST {
                step!(1);
            }
            for c in 0..C {
                let scale = I::splat(if F::DEPTH == QUAD { *words.add(c) } else { 1.0 });
                for v in 0..2 {
                    let to = to.add((2 * c + v) * I::LANES);
                    I::store(to, I::mul_add(I::load(to), F::to_f32::<I>(sums[c][v]), scale));
                }
            }
            (left, words) = (left - steps, words.wrapping_add(C));
        }
    }
}

/// The first `PANEL` bytes. Past the row's end they are stale numbers, whose sums are never read.
#[inline(always)]
fn piece<'a>(row: &'a [u8], spare: &'a mut [u8; PANEL]) -> &'a [u8; PANEL] {
    row.first_chunk().unwrap_or_else(|| {
        spare[..row.len()].copy_from_slice(row);
        spare
    })
}

/// Adds to the tile both vectors times each of `C` consecutive words.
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
