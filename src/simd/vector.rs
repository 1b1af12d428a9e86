//! Arithmetic on long vectors, on all cores. Results do not depend on the number of threads.

use std::ops::{AddAssign, Div, Range, SubAssign};

use rayon::prelude::*;

use crate::simd::vectorize;
use crate::system::pages::room;

/// Numbers in one task.
pub(crate) const CHUNK: usize = 1 << 16;

pub(crate) trait Number: Copy + Default + Into<f64> + Send + Sync {}
impl Number for f32 {}
impl Number for f64 {}

/// A dot product on this thread, for use inside [`vectorize`].
#[inline(always)]
pub(crate) fn short_dot(a: &[impl Number], b: &[impl Number]) -> f64 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<16>(), b.as_chunks::<16>());
    let mut chains = [0.0; 16];
    for (a, b) in a.iter().zip(b) {
        for lane in 0..16 {
            chains[lane] += a[lane].into() * b[lane].into();
        }
    }
    chains.iter().sum::<f64>() + a_rest.iter().zip(b_rest).map(|(&a, &b)| a.into() * b.into()).sum::<f64>()
}

/// Adds up `work` over the chunks of `values`. It is given each chunk's place, and must be
/// `#[inline(always)]`.
pub(crate) fn sum_over<T: Send>(
    values: &mut [T],
    work: impl Fn(Range<usize>, &mut [T]) -> f64 + Sync,
) -> f64 {
    let part = |(index, chunk): (usize, &mut [T])| {
        vectorize(
            #[inline(always)]
            || work(index * CHUNK..index * CHUNK + chunk.len(), chunk),
        )
    };
    if values.len() <= CHUNK {
        return part((0, values));
    }
    values.par_chunks_mut(CHUNK).enumerate().map(part).collect::<Vec<_>>().iter().sum()
}

/// The same over `0..length`, for work that changes nothing.
pub(crate) fn sum_by_place(length: usize, work: impl Fn(Range<usize>) -> f64 + Sync) -> f64 {
    sum_over(
        &mut vec![(); length],
        #[inline(always)]
        |place, _| work(place),
    )
}

pub(crate) fn dot(a: &[impl Number], b: &[impl Number]) -> f64 {
    assert_eq!(a.len(), b.len());
    sum_by_place(
        a.len(),
        #[inline(always)]
        |place| short_dot(&a[place.clone()], &b[place]),
    )
}

/// Replaces each of `values` by `change` of it and of its partner in `others`.
pub(crate) fn update<T: Number, U: Number>(
    values: &mut [T],
    others: &[U],
    change: impl Fn(T, U) -> T + Sync,
) {
    sum_over(
        values,
        #[inline(always)]
        |place, values| {
            values.iter_mut().zip(&others[place]).for_each(|(value, &other)| *value = change(*value, other));
            0.0
        },
    );
}

/// `join` of each pair of numbers.
pub(crate) fn zipped<A: Number, B: Number, T: Number>(
    a: &[A],
    b: &[B],
    join: impl Fn(A, B) -> T + Sync,
) -> Vec<T> {
    let mut joined = room(a.len());
    a.par_iter().zip(b).with_min_len(CHUNK).map(|(&a, &b)| join(a, b)).collect_into_vec(&mut joined);
    joined
}

pub(crate) fn copied<T: Number>(values: &[T]) -> Vec<T> {
    zipped(values, values, |value, _| value)
}

/// Some columns of a matrix: a piece of each of its rows.
pub(crate) struct Band<'a, T> {
    pub(crate) columns: Range<usize>,
    pub(crate) rows: Vec<&'a mut [T]>,
}

/// Cuts a matrix [rows, columns] into bands that fit in cache. Matrices of one shape are cut alike.
pub(crate) fn bands<T>(matrix: &mut [T], columns: usize) -> Vec<Band<'_, T>> {
    let rows = matrix.len() / columns;
    let width = (CHUNK / 4 / rows.max(1)).max(128).next_multiple_of(16);
    let width = if matrix.len() <= CHUNK / 2 { columns } else { width };
    let empty =
        |first: usize| Band { columns: first..columns.min(first + width), rows: Vec::with_capacity(rows) };
    let mut bands: Vec<_> = (0..columns).step_by(width).map(empty).collect();
    for row in matrix.chunks_exact_mut(columns) {
        bands.iter_mut().zip(row.chunks_mut(width)).for_each(|(band, piece)| band.rows.push(piece));
    }
    bands
}

/// The sum of each column of the matrices [rows, width] that it is shown.
pub(crate) struct ColumnSums {
    width: usize,
    /// Several rows side by side, so that even one column is summed by whole vectors.
    wide: Vec<f64>,
}

impl ColumnSums {
    pub(crate) fn new(width: usize) -> Self {
        Self { width, wide: vec![0.0; width * (256 / width).clamp(1, 32)] }
    }

    #[inline(always)]
    pub(crate) fn add(&mut self, matrix: &[f32]) {
        for rows in matrix.chunks(self.wide.len()) {
            self.wide.iter_mut().zip(rows).for_each(|(sum, &value)| *sum += f64::from(value));
        }
    }

    /// Returns the sums, and starts again from zero.
    pub(crate) fn take(&mut self) -> Vec<f64> {
        let sums =
            (0..self.width).map(|column| self.wide[column..].iter().step_by(self.width).sum()).collect();
        self.wide.fill(0.0);
        sums
    }
}

/// Takes their mean off rows of one length.
#[inline(always)]
pub(crate) fn centre<T: Number + From<f32> + AddAssign + SubAssign + Div<Output = T>>(rows: &mut [&mut [T]]) {
    let length = rows.first().map_or(0, |row| row.len());
    let (mut mean, count) = (vec![T::default(); length], T::from(rows.len() as f32));
    for row in &*rows {
        mean.iter_mut().zip(&**row).for_each(|(mean, &value)| *mean += value);
    }
    mean.iter_mut().for_each(|mean| *mean = *mean / count);
    for row in rows {
        row.iter_mut().zip(&mean).for_each(|(value, &mean)| *value -= mean);
    }
}

/// The transpose of a matrix of so many columns, given row by row.
pub(crate) fn transposed(matrix: &[f64], columns: usize) -> Vec<f64> {
    let (rows, mut turned) = (matrix.len() / columns, room(matrix.len()));
    (0..columns).for_each(|column| turned.extend((0..rows).map(|row| matrix[row * columns + column])));
    turned
}
