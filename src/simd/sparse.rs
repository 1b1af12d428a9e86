//! The two products with sparse rows. Weights and sums lie column by column, so that an entry meets
//! all its outputs in one place. The cache is the limit here, so plain loops are as fast as any.

use rayon::prelude::*;

use super::format::Aligned;
use super::{math, vectorize};

/// A row's rising indices, and its values.
pub(crate) type SparseRow<'a> = (&'a [u32], &'a [f32]);

/// Outputs lie in eights, unless there is only one.
type Eight = [f32; 8];
/// Outputs that one walk along a row serves.
const WALK: usize = 32;
/// Columns that are transposed at a time.
const BAND: usize = 256;
/// About how many terms a column sums in `f32` before it is emptied.
const TERMS: usize = 256;

/// The room that a column's outputs take.
fn stride(outputs: usize) -> usize {
    if outputs == 1 { 1 } else { outputs.next_multiple_of(8) }
}

/// Calls a function that is generic over the number of eights in a walk.
macro_rules! walk {
    ($outputs:expr, $function:ident $arguments:tt) => {
        match $outputs.div_ceil(8) {
            1 => $function::<1> $arguments,
            2 => $function::<2> $arguments,
            3 => $function::<3> $arguments,
            _ => $function::<4> $arguments,
        }
    };
}

/// Weights, as [columns, outputs].
pub(crate) struct SparseFactors {
    outputs: usize,
    turned: Aligned,
}

impl SparseFactors {
    /// From `weights` [outputs, columns]. Every score is multiplied by `unit`.
    pub(crate) fn new(weights: &[f32], columns: usize, unit: f32) -> Self {
        let outputs = weights.len() / columns;
        let (stride, mut turned) = (stride(outputs), Aligned::zeros(columns * stride(outputs)));
        let bands = turned[..columns * stride].par_chunks_mut(BAND * stride).enumerate();
        bands.with_min_len(256usize.div_ceil(outputs)).for_each(|(band, turned)| {
            for (output, row) in weights.chunks_exact(columns).enumerate() {
                let places = turned.chunks_exact_mut(stride).map(|column| &mut column[output]);
                places.zip(&row[band * BAND..]).for_each(|(place, weight)| *place = unit * weight);
            }
        });
        Self { outputs, turned }
    }

    /// Adds each row's products to `scores` [rows, outputs].
    pub(crate) fn add_scores(&self, rows: &[SparseRow], scores: &mut [f32]) {
        assert_eq!(scores.len(), rows.len() * self.outputs);
        let (eights, stride) = (self.turned.as_chunks().0, stride(self.outputs) / 8);
        vectorize(
            #[inline(always)]
            || {
                for (&row, scores) in rows.iter().zip(scores.chunks_exact_mut(self.outputs)) {
                    if let [score] = scores {
                        *score += dot(&self.turned, row);
                        continue;
                    }
                    for (part, scores) in scores.chunks_mut(WALK).enumerate() {
                        walk!(scores.len(), gather(&eights[part * WALK / 8..], stride, row, scores));
                    }
                }
            },
        );
    }
}

#[inline(always)]
fn dot(weights: &[f32], (indices, values): SparseRow) -> f32 {
    let ((indices, last_indices), (values, last_values)) =
        (indices.as_chunks::<4>(), values.as_chunks::<4>());
    let mut chains = [0.0; 4];
    for (indices, values) in indices.iter().zip(values) {
        (0..4).for_each(|chain| chains[chain] += values[chain] * weights[indices[chain] as usize]);
    }
    let rest = last_indices.iter().zip(last_values).map(|(&index, value)| value * weights[index as usize]);
    chains.into_iter().chain(rest).sum()
}

#[inline(always)]
fn gather<const N: usize>(
    weights: &[Eight],
    stride: usize,
    (indices, values): SparseRow,
    scores: &mut [f32],
) {
    let mut sums = [[0.0; 8]; N];
    for (&index, &value) in indices.iter().zip(values) {
        add_multiple(&mut sums, value, &weights[index as usize * stride..][..N]);
    }
    // Seen through, this loop would make the compiler split the one above into odd pieces.
    scores.iter_mut().zip(std::hint::black_box(sums).as_flattened()).for_each(|(score, sum)| *score += sum);
}

#[inline(always)]
fn scatter<const N: usize>(sums: &mut [Eight], stride: usize, (indices, values): SparseRow, slopes: &[f32]) {
    let mut padded = [[0.0; 8]; N];
    padded.as_flattened_mut()[..slopes.len()].copy_from_slice(slopes);
    for (&index, &value) in indices.iter().zip(values) {
        add_multiple(&mut sums[index as usize * stride..][..N], value, &padded);
    }
}

#[inline(always)]
fn add_multiple(sums: &mut [Eight], factor: f32, terms: &[Eight]) {
    for (sums, terms) in sums.iter_mut().zip(terms) {
        *sums = std::array::from_fn(|lane| sums[lane] + factor * terms[lane]);
    }
}

/// Running `f32` sums of weighted rows for two outputs or more, as [columns, outputs]. They are given out as in
/// [`Totals::drain`](super::Totals::drain).
pub(crate) struct SparseTotals {
    columns: usize,
    outputs: usize,
    sums: Aligned,
    /// Rows to go until one's columns are emptied, and how often that has happened.
    wait: usize,
    emptied: usize,
}

impl SparseTotals {
    pub(crate) fn new(columns: usize, outputs: usize) -> Self {
        assert!(outputs > 1);
        Self { columns, outputs, sums: Aligned::zeros(columns * stride(outputs)), wait: TERMS, emptied: 0 }
    }

    /// Adds each row times its `slopes` [rows, outputs]. Now and then a row's columns are emptied into
    /// `take`. That meets each column as often as it fills, so its sums are about as short as dense ones.
    pub(crate) fn add(
        &mut self,
        rows: &[SparseRow],
        slopes: &[f32],
        mut take: impl FnMut(usize, usize, &[f32]),
    ) {
        let stride = stride(self.outputs);
        vectorize(
            #[inline(always)]
            || {
                let rows = rows.iter().zip(slopes.chunks_exact(self.outputs));
                for (&row, slopes) in rows.filter(|pair| math::any_nonzero(pair.1)) {
                    for (part, slopes) in
                        slopes.chunks(WALK).enumerate().filter(|part| math::any_nonzero(part.1))
                    {
                        let sums = self.sums[part * WALK..].as_chunks_mut().0;
                        walk!(slopes.len(), scatter(sums, stride / 8, row, slopes));
                    }
                    self.wait -= 1;
                    if self.wait == 0 {
                        self.empty(row.0, &mut take);
                    }
                }
            },
        );
    }

    fn empty(&mut self, columns: &[u32], take: &mut impl FnMut(usize, usize, &[f32])) {
        for &column in columns {
            let sums = &mut self.sums[column as usize * stride(self.outputs)..][..self.outputs];
            for (output, sum) in sums.iter_mut().enumerate() {
                take(output, column as usize, &[std::mem::take(sum)]);
            }
        }
        // Waits differ, so that rows which repeat in a cycle all have their turn.
        self.emptied += 1;
        self.wait = TERMS / 2 + self.emptied * 101 % TERMS;
    }

    pub(crate) fn drain(&mut self, mut take: impl FnMut(usize, usize, &[f32])) {
        let (stride, mut line) = (stride(self.outputs), Vec::with_capacity(BAND));
        vectorize(
            #[inline(always)]
            || {
                for (band, sums) in self.sums[..self.columns * stride].chunks_mut(BAND * stride).enumerate() {
                    for output in 0..self.outputs {
                        line.clear();
                        line.extend(sums.chunks_exact(stride).map(|column| column[output]));
                        take(output, band * BAND, &line);
                    }
                    sums.fill(0.0);
                }
            },
        );
    }
}
