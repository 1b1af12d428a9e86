//! The two products with sparse rows. Weights and sums lie column by column, so that an entry meets
//! all its outputs in one place.

use rayon::prelude::*;

use super::format::Aligned;
use super::{InstructionSet, Isa, Kernel, math};

/// A row's rising indices, and its values.
pub(crate) type SparseRow<'a> = (&'a [u32], &'a [f32]);

/// Vectors of outputs that one walk along a row serves.
const VECTORS: usize = 4;
/// Outputs whose sums are skipped together if their slopes are zero.
const FEW: usize = 4;

/// Weights, as [columns, outputs].
pub(crate) struct SparseFactors {
    set: InstructionSet,
    columns: usize,
    outputs: usize,
    /// With room for the last column's vector to run over.
    turned: Aligned,
}

impl SparseFactors {
    /// From `weights` [outputs, columns]. Every score is multiplied by `unit`.
    pub(crate) fn new(set: InstructionSet, weights: &[f32], columns: usize, unit: f32) -> Self {
        const BAND: usize = 256;
        let outputs = weights.len() / columns;
        let mut turned = Aligned::zeros(weights.len() + set.lanes());
        let bands = turned[..weights.len()].par_chunks_mut(BAND * outputs).enumerate();
        bands.with_min_len((1usize << 8).div_ceil(outputs)).for_each(|(band, turned)| {
            for (output, row) in weights.chunks_exact(columns).enumerate() {
                let places = turned[output..].iter_mut().step_by(outputs);
                places.zip(&row[band * BAND..]).for_each(|(place, weight)| *place = unit * weight);
            }
        });
        Self { set, columns, outputs, turned }
    }

    /// Adds each row's products to `scores` [rows, outputs].
    pub(crate) fn add_scores(&self, rows: &[SparseRow], scores: &mut [f32]) {
        assert_eq!(scores.len(), rows.len() * self.outputs);
        self.set.run(Gather { factors: self, rows, scores });
    }
}

struct Gather<'a> {
    factors: &'a SparseFactors,
    rows: &'a [SparseRow<'a>],
    scores: &'a mut [f32],
}

impl Kernel for Gather<'_> {
    type Output = ();
    #[inline(always)]
    unsafe fn run<I: Isa>(self) {
        let factors = self.factors;
        for (index, (&row, scores)) in
            self.rows.iter().zip(self.scores.chunks_exact_mut(factors.outputs)).enumerate()
        {
            if let [score] = scores {
                *score += factors.dot(row);
                continue;
            }
            fetch::<I, f32>(self.rows.get(index + 1), &factors.turned, factors.outputs);
            for (part, scores) in scores.chunks_mut(VECTORS * I::LANES).enumerate() {
                let first = part * VECTORS * I::LANES;
                match scores.len().div_ceil(I::LANES) {
                    1 => factors.gather::<I, 1>(row, first, scores),
                    2 => factors.gather::<I, 2>(row, first, scores),
                    3 => factors.gather::<I, 3>(row, first, scores),
                    _ => factors.gather::<I, VECTORS>(row, first, scores),
                }
            }
        }
    }
}

/// Asks the cache for the columns of `table` that a row will need.
#[inline(always)]
unsafe fn fetch<I: Isa, T>(row: Option<&SparseRow>, table: &[T], stride: usize) {
    let bytes = (stride * size_of::<T>()).min(192);
    for &index in row.map_or(&[][..], |row| row.0) {
        let column = table.as_ptr().wrapping_add(index as usize * stride).cast::<u8>();
        for at in [0, bytes / 2, bytes - 1] {
            I::prefetch(column.wrapping_add(at));
        }
    }
}

impl SparseFactors {
    /// With one output.
    #[inline(always)]
    fn dot(&self, (indices, values): SparseRow) -> f32 {
        let (weights, mut chains) = (&self.turned[..], [0.0; 4]);
        let ((indices, last_indices), (values, last_values)) =
            (indices.as_chunks::<4>(), values.as_chunks::<4>());
        for (indices, values) in indices.iter().zip(values) {
            (0..4).for_each(|chain| chains[chain] += values[chain] * weights[indices[chain] as usize]);
        }
        let rest =
            last_indices.iter().zip(last_values).map(|(&index, value)| value * weights[index as usize]);
        chains.into_iter().chain(rest).sum()
    }

    /// `V` vectors of outputs from `first` on. Lanes past the last output are computed and dropped.
    #[inline(always)]
    unsafe fn gather<I: Isa, const V: usize>(
        &self,
        (indices, values): SparseRow,
        first: usize,
        scores: &mut [f32],
    ) {
        let (mut sums, weights) = ([I::splat(0.0); V], self.turned.as_ptr().add(first));
        for (&index, &value) in indices.iter().zip(values) {
            // SAFETY: the index is held to the last column, after which there is room for a vector.
            let weights = weights.add((index as usize).min(self.columns - 1) * self.outputs);
            for v in 0..V {
                sums[v] = I::mul_add(sums[v], I::splat(value), I::load(weights.add(v * I::LANES)));
            }
        }
        let mut lanes = [0.0; 16 * VECTORS];
        for v in 0..V {
            I::store(lanes.as_mut_ptr().add(v * I::LANES), sums[v]);
        }
        scores.iter_mut().zip(lanes).for_each(|(score, sum)| *score += sum);
    }
}

/// Running sums of weighted rows, as [columns, outputs].
pub(crate) struct SparseTotals {
    outputs: usize,
    /// The room that a column's outputs take.
    stride: usize,
    sums: Vec<f64>,
}

impl SparseTotals {
    pub(crate) fn new(columns: usize, outputs: usize) -> Self {
        let stride = if outputs == 1 { 1 } else { outputs.next_multiple_of(FEW) };
        Self { outputs, stride, sums: vec![0.0; columns * stride] }
    }

    /// Adds each row times its `slopes` [rows, outputs].
    pub(crate) fn add(&mut self, rows: &[SparseRow], slopes: &[f32]) {
        InstructionSet::current().run(Scatter { totals: self, rows, slopes });
    }

    /// One output's sums, from the column `first` on.
    pub(crate) fn of(&self, output: usize, first: usize) -> impl Iterator<Item = f64> {
        self.sums[first * self.stride..].chunks_exact(self.stride).map(move |column| column[output])
    }
}

struct Scatter<'a> {
    totals: &'a mut SparseTotals,
    rows: &'a [SparseRow<'a>],
    slopes: &'a [f32],
}

impl Kernel for Scatter<'_> {
    type Output = ();
    #[inline(always)]
    unsafe fn run<I: Isa>(self) {
        let SparseTotals { outputs, stride, ref mut sums } = *self.totals;
        for (index, (&(indices, values), slopes)) in
            self.rows.iter().zip(self.slopes.chunks_exact(outputs)).enumerate()
        {
            let entries = || indices.iter().zip(values).map(|(&at, &value)| (at as usize, f64::from(value)));
            if let &[slope] = slopes {
                if slope != 0.0 {
                    entries().for_each(|(index, value)| sums[index] += value * f64::from(slope));
                }
                continue;
            }
            fetch::<I, f64>(self.rows.get(index + 1), sums, stride);
            for (few, slopes) in slopes.chunks(FEW).enumerate().filter(|few| math::any_nonzero(few.1)) {
                let (mut wide, sums) = ([0.0; FEW], &mut sums.as_chunks_mut::<FEW>().0[few..]);
                wide.iter_mut().zip(slopes).for_each(|(wide, &slope)| *wide = slope.into());
                for (index, value) in entries() {
                    let mut four = sums[index * (stride / FEW)];
                    for lane in 0..FEW {
                        four[lane] += value * wide[lane];
                    }
                    sums[index * (stride / FEW)] = four;
                }
            }
        }
    }
}
