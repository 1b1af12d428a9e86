//! Weights that one sparse row at a time reads and changes. They lie column by column, so that an entry
//! meets all its outputs in one place.

use super::format::Aligned;
use super::{InstructionSet, Isa, Kernel, SparseRow};

/// The `f32` in a cache line, and in the widest vector.
pub(crate) const LINE: usize = 16;
pub(crate) type Line = [f32; LINE];
/// The most lines that one walk along a row serves.
const WALK: usize = 5;

/// The `f32` in an L2 cache.
const CACHED: usize = 1 << 18;

/// Weights as [columns, stride].
pub(crate) struct Interleaved {
    /// A power of two up to a line, and whole lines from there on.
    stride: usize,
    values: Aligned,
}

impl Interleaved {
    pub(crate) fn zeros(columns: usize, outputs: usize) -> Self {
        let stride =
            if outputs < LINE { outputs.next_power_of_two() } else { outputs.next_multiple_of(LINE) };
        Self { stride, values: Aligned::zeros(columns * stride) }
    }

    /// One output's weights, from the column `first` on.
    pub(crate) fn output(&self, output: usize, first: usize) -> impl Iterator<Item = f32> {
        self.values[first * self.stride..].chunks_exact(self.stride).map(move |column| column[output])
    }

    pub(crate) fn scale(&mut self, factor: f32) {
        self.values.iter_mut().for_each(|weight| *weight *= factor);
    }

    /// Asks the cache for the weights of some columns, unless all are in it anyway. Several lines of a column
    /// are already fetched together.
    #[inline(always)]
    pub(crate) fn prefetch(&self, indices: &[u32]) {
        if self.values.len() > CACHED && self.stride <= LINE {
            InstructionSet::current().run(Columns(self, indices));
        }
    }

    /// Writes the row's product with each output's weights, followed by zeros.
    #[inline(always)]
    pub(crate) fn scores(&self, row: SparseRow, scores: &mut [Line]) {
        InstructionSet::current().run(Walks(self.stride, Scores { weights: self, row, scores }));
    }

    /// Adds to each output's weights the row times its factor. Factors past the last output must be zero.
    #[inline(always)]
    pub(crate) fn add(&mut self, row: SparseRow, factors: &[Line]) {
        InstructionSet::current().run(Walks(self.stride, Add { weights: self, row, factors }));
    }
}

/// Asks the cache for values that will be read soon.
#[inline(always)]
pub(crate) fn prefetch<T>(values: &[T]) {
    struct Prefetch<'a, T>(&'a [T]);
    impl<T> Kernel for Prefetch<'_, T> {
        type Output = ();
        #[inline(always)]
        unsafe fn run<I: Isa>(self) {
            for byte in (0..size_of_val(self.0)).step_by(size_of::<Line>()) {
                I::prefetch(self.0.as_ptr().cast::<u8>().add(byte));
            }
        }
    }
    InstructionSet::current().run(Prefetch(values));
}

struct Columns<'a>(&'a Interleaved, &'a [u32]);

impl Kernel for Columns<'_> {
    type Output = ();

    #[inline(always)]
    unsafe fn run<I: Isa>(self) {
        let Self(Interleaved { stride, values }, indices) = self;
        for &index in indices {
            I::prefetch(values.as_ptr().wrapping_add(index as usize * stride).cast());
        }
    }
}

/// A walk along a row.
trait Walk {
    /// For a stride of `N`, which is less than a line.
    fn narrow<const N: usize>(&mut self);

    /// For `N` lines of each column, from the line `first` on.
    ///
    /// # Safety
    /// The CPU must have the instruction set `I`.
    unsafe fn wide<I: Isa, const N: usize>(&mut self, first: usize);
}

/// Runs the walks that cover a stride.
struct Walks<W>(usize, W);

impl<W: Walk> Kernel for Walks<W> {
    type Output = ();

    #[inline(always)]
    unsafe fn run<I: Isa>(self) {
        let Self(stride, mut walk) = self;
        match stride {
            1 => walk.narrow::<1>(),
            2 => walk.narrow::<2>(),
            4 => walk.narrow::<4>(),
            8 => walk.narrow::<8>(),
            _ => {
                for first in (0..stride / LINE).step_by(WALK) {
                    match stride / LINE - first {
                        1 => walk.wide::<I, 1>(first),
                        2 => walk.wide::<I, 2>(first),
                        3 => walk.wide::<I, 3>(first),
                        4 => walk.wide::<I, 4>(first),
                        _ => walk.wide::<I, WALK>(first),
                    }
                }
            }
        }
    }
}

/// The most vectors in a line.
const PARTS: usize = LINE / 4;

struct Scores<'a> {
    weights: &'a Interleaved,
    row: SparseRow<'a>,
    scores: &'a mut [Line],
}

impl Walk for Scores<'_> {
    #[inline(always)]
    fn narrow<const N: usize>(&mut self) {
        let (weights, (indices, values)) = (self.weights.values.as_chunks::<N>().0, self.row);
        let ((indices, last_indices), (values, last_values)) =
            (indices.as_chunks::<2>(), values.as_chunks::<2>());
        let (mut even, mut odd) = ([0.0; N], [0.0; N]);
        for (indices, values) in indices.iter().zip(values) {
            add_multiple(&mut even, values[0], &weights[indices[0] as usize]);
            add_multiple(&mut odd, values[1], &weights[indices[1] as usize]);
        }
        for (&index, &value) in last_indices.iter().zip(last_values) {
            add_multiple(&mut even, value, &weights[index as usize]);
        }
        add_multiple(&mut even, 1.0, &odd);
        self.scores[0] = [0.0; LINE];
        self.scores[0][..N].copy_from_slice(&even);
    }

    #[inline(always)]
    unsafe fn wide<I: Isa, const N: usize>(&mut self, first: usize) {
        let (weights, lines) = (self.weights.values.as_chunks::<LINE>().0, self.weights.stride / LINE);
        let mut sums = [[I::splat(0.0); PARTS]; N];
        for (&index, &value) in self.row.0.iter().zip(self.row.1) {
            let (start, value) = (index as usize * lines + first, I::splat(value));
            let column = &weights[start..start + N];
            for line in 0..N {
                for part in 0..LINE / I::LANES {
                    let weight = I::load(column[line].as_ptr().add(part * I::LANES));
                    sums[line][part] = I::mul_add(sums[line][part], value, weight);
                }
            }
        }
        for line in 0..N {
            for part in 0..LINE / I::LANES {
                I::store(self.scores[first + line].as_mut_ptr().add(part * I::LANES), sums[line][part]);
            }
        }
    }
}

struct Add<'a> {
    weights: &'a mut Interleaved,
    row: SparseRow<'a>,
    factors: &'a [Line],
}

impl Walk for Add<'_> {
    #[inline(always)]
    fn narrow<const N: usize>(&mut self) {
        let weights = self.weights.values.as_chunks_mut::<N>().0;
        let factors: [f32; N] = std::array::from_fn(|lane| self.factors[0][lane]);
        for (&index, &value) in self.row.0.iter().zip(self.row.1) {
            add_multiple(&mut weights[index as usize], value, &factors);
        }
    }

    #[inline(always)]
    unsafe fn wide<I: Isa, const N: usize>(&mut self, first: usize) {
        let (lines, weights) = (self.weights.stride / LINE, self.weights.values.as_chunks_mut::<LINE>().0);
        let mut factors = [[I::splat(0.0); PARTS]; N];
        for line in 0..N {
            for part in 0..LINE / I::LANES {
                factors[line][part] = I::load(self.factors[first + line].as_ptr().add(part * I::LANES));
            }
        }
        for (&index, &value) in self.row.0.iter().zip(self.row.1) {
            let (start, value) = (index as usize * lines + first, I::splat(value));
            let column = &mut weights[start..start + N];
            for line in 0..N {
                for part in 0..LINE / I::LANES {
                    let place = column[line].as_mut_ptr().add(part * I::LANES);
                    I::store(place, I::mul_add(I::load(place), value, factors[line][part]));
                }
            }
        }
    }
}

#[inline(always)]
fn add_multiple<const N: usize>(sums: &mut [f32; N], factor: f32, terms: &[f32; N]) {
    *sums = std::array::from_fn(|lane| sums[lane] + factor * terms[lane]);
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Small whole numbers make every sum exact, in any order.
    #[test]
    fn every_instruction_set_matches_plain_loops_at_every_width() {
        let (added, read): (SparseRow, SparseRow) =
            ((&[0, 2, 5], &[1., 2., 3.]), (&[2, 3, 5], &[4., 5., 6.]));
        for set in InstructionSet::available() {
            for outputs in (1..=100).chain([177]) {
                let mut weights = Interleaved::zeros(6, outputs);
                let mut factors = vec![[0.0; LINE]; outputs.div_ceil(LINE)];
                (0..outputs).for_each(|output| factors[output / LINE][output % LINE] = output as f32 - 2.0);
                let mut scores = vec![[f32::NAN; LINE]; factors.len()];
                set.run(Walks(weights.stride, Add { weights: &mut weights, row: added, factors: &factors }));
                set.run(Walks(weights.stride, Scores { weights: &weights, row: read, scores: &mut scores }));
                let expected = factors.as_flattened().iter().map(|factor| (2.0 * 4.0 + 3.0 * 6.0) * factor);
                assert!(expected.eq(scores.as_flattened().iter().copied()));
                assert_eq!(weights.output(0, 2).take(4).collect::<Vec<_>>(), [-4.0, 0.0, 0.0, -6.0]);
            }
        }
    }
}
