//! A block of rows as [`Panels`](super::Panels) reads it: floats, or integers with a scale for each row.

use super::format::{Aligned, Format, FormatKernel};
use super::rotation::{Round, Side};
use super::{InstructionSet, Isa, Layout, Precision, Rows, Stored, math};

/// The most 32-bit words of a row that are multiplied in one run. Their weights then stay in L2.
pub(super) const RUN: usize = 512;
/// Words from one staged row to the next. The extra cache line spreads the rows over the cache's sets.
pub(super) const STRIDE: usize = RUN + 16;
/// Rows in a register tile.
pub(crate) const TILE_ROWS: usize = 6;

/// The Euclidean length that a run of features is scaled to. Rounding `2 · RUN` numbers adds at most 16 to
/// it, so each fits an `i16`. Weights may be twice as long: by the Cauchy-Schwarz inequality, a dot product
/// still fits an `i32`.
pub(super) const LENGTH: f32 = 32_750.0;

/// The numbers in a 32-bit word: an `f32`, two `i16` or four bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Word {
    Float = 1,
    Pair = 2,
    Quad = 4,
}

/// One run of columns of some rows. It is reused from block to block.
pub(crate) struct Staged {
    /// [rows, `STRIDE`], in whole tiles.
    pub(super) words: Aligned,
    /// What each row's words are multiplied by to give its features.
    pub(super) scales: Vec<f32>,
}

impl Staged {
    pub(crate) fn new(rows: usize) -> Self {
        let rows = rows.next_multiple_of(TILE_ROWS);
        Self { words: Aligned::zeros(rows * STRIDE), scales: vec![0.0; rows] }
    }

    /// Takes `run.length` columns of each row from `run.first` on, with zeros past the row's end.
    pub(super) fn fill(&mut self, set: InstructionSet, rows: &Rows, run: Run) {
        assert!(rows.len() <= self.scales.len() && run.length <= RUN * if run.is_paired { 2 } else { 1 });
        Layout::new(set, run.stored, run.length, Precision::Full).run(Fill { staged: self, rows, run });
    }

    /// Takes a column of each row of `f32` for each of `factors`, from `first` on, as rotated bytes.
    pub(super) fn fill_rotated(&mut self, set: InstructionSet, rows: &Rows, first: usize, factors: &[f32]) {
        assert!(rows.len() <= self.scales.len());
        let rows = rows.iter().map(|row| bytemuck::cast_slice::<u8, f32>(row));
        let runs = rows.map(|row| &row[first..row.len().min(first + factors.len())]);
        let bytes =
            self.words.as_chunks_mut::<STRIDE>().0.iter_mut().map(|row| bytemuck::cast_slice_mut(row));
        set.run(Round { side: Side::Features, factors, rows: runs.zip(bytes.zip(&mut self.scales)) });
    }
}

#[derive(Clone, Copy)]
pub(super) struct Run {
    pub(super) stored: Stored,
    /// What the stored numbers are multiplied by.
    pub(super) unit: f32,
    pub(super) first: usize,
    pub(super) length: usize,
    /// Whether a word is two `i16`.
    pub(super) is_paired: bool,
}

struct Fill<'a> {
    staged: &'a mut Staged,
    rows: &'a Rows<'a>,
    run: Run,
}

impl FormatKernel for Fill<'_> {
    #[inline(always)]
    unsafe fn run<I: Isa, F: Format>(self) {
        let Run { unit, first, length, is_paired, .. } = self.run;
        let mut wide = [0.0; 2 * RUN];
        let places = self.staged.words.as_chunks_mut::<STRIDE>().0.iter_mut().zip(&mut self.staged.scales);
        for (row, (words, scale)) in self.rows.iter().zip(places) {
            let bytes = &row[first * F::BYTES..row.len().min((first + length) * F::BYTES)];
            let floats =
                &mut (if is_paired { &mut wide[..] } else { &mut *words })[..length.next_multiple_of(16)];
            let square = widen::<I, F>(bytes, floats);
            *scale = unit;
            if is_paired {
                let floats = &wide[..length.next_multiple_of(16)];
                let step = step_for(floats, square, LENGTH);
                round(floats, step, bytemuck::cast_slice_mut(words));
                *scale *= step;
            }
        }
    }
}

/// Fills `floats`, a whole number of vectors, with the stored numbers and then zeros. Returns the sum of
/// their squares.
#[inline(always)]
unsafe fn widen<I: Isa, F: Format>(bytes: &[u8], floats: &mut [f32]) -> f32 {
    let (whole, mut spare) = (bytes.len() / (I::LANES * F::BYTES), [0u8; 64]);
    let rest = &bytes[whole * I::LANES * F::BYTES..];
    spare[..rest.len()].copy_from_slice(rest);
    let mut squares = [I::splat(0.0); 2];
    for (index, to) in floats.chunks_exact_mut(I::LANES).enumerate() {
        // SAFETY: `bytes` holds `whole` vectors, and `spare` one.
        let vector = match index {
            _ if index < whole => F::load::<I>(bytes.as_ptr().add(index * I::LANES * F::BYTES)),
            _ if index == whole => F::load::<I>(spare.as_ptr()),
            _ => I::splat(0.0),
        };
        I::store(to.as_mut_ptr(), vector);
        squares = [squares[1], I::mul_add(squares[0], vector, vector)];
    }
    I::sum(squares[0]) + I::sum(squares[1])
}

/// The step in which `values` have the Euclidean length `length`, given their `square` as summed in `f32`.
/// It is not finite if a value is not.
#[inline(always)]
pub(super) fn step_for(values: &[f32], square: f32, length: f32) -> f32 {
    if (1e-30..1e30).contains(&square) {
        return square.sqrt() / length;
    }
    let square: f64 = values.iter().map(|&value| f64::from(value).powi(2)).sum();
    ((square.sqrt() / f64::from(length)) as f32).clamp(f32::MIN_POSITIVE, f32::INFINITY)
}

/// Writes each value as the nearest whole number of steps.
#[inline(always)]
pub(super) fn round(values: &[f32], step: f32, whole: &mut [i16]) {
    let inverse = step.recip();
    whole.iter_mut().zip(values).for_each(|(to, value)| *to = math::round(value * inverse).1 as i16);
}
