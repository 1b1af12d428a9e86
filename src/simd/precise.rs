//! The two products in `f64`, and the sizes that bound their rounding, for a block of rows in cache.

use super::ahead::Ahead;
use super::format::{Aligned, even_runs};
use super::{InstructionSet, Isa, Kernel, Rows};

/// Outputs in one tile.
const GROUP: usize = 5;
/// The lanes of the widest vector, and the most rows or vectors in a tile.
const WIDEST: usize = 8;
const TALLEST: usize = 4;

/// A matrix in `f64`. Each row starts on a cache line, and is followed by zeros up to the next.
#[derive(Clone)]
pub(crate) struct Doubles {
    values: Aligned,
    rows: usize,
    columns: usize,
    stride: usize,
}

impl Doubles {
    pub(crate) fn zeros(rows: usize, columns: usize) -> Self {
        // An odd number of cache lines keeps the rows of a tile in different cache sets.
        let stride = (columns.div_ceil(WIDEST) | 1) * WIDEST;
        Self { values: Aligned::zeros(2 * rows.next_multiple_of(TALLEST) * stride), rows, columns, stride }
    }

    /// From a matrix given row by row.
    pub(crate) fn new(matrix: &[f64], columns: usize) -> Self {
        let mut copy = Self::zeros(matrix.len() / columns, columns);
        copy.rows_mut().zip(matrix.chunks_exact(columns)).for_each(|(to, from)| to.copy_from_slice(from));
        copy
    }

    pub(crate) fn to_vec(&self) -> Vec<f64> {
        (0..self.rows).map(|row| self.row(row)).collect::<Vec<_>>().concat()
    }

    /// Changes the shape, for rows that are about to be written over.
    pub(crate) fn reshape(&mut self, rows: usize, columns: usize) {
        if 2 * rows.next_multiple_of(TALLEST) * self.stride > self.values.len() || columns > self.stride {
            *self = Self::zeros(rows, columns);
        }
        if columns != self.columns {
            let all = bytemuck::cast_slice_mut::<_, f64>(&mut self.values).chunks_exact_mut(self.stride);
            all.for_each(|row| row[columns..columns.next_multiple_of(WIDEST)].fill(0.0));
        }
        (self.rows, self.columns) = (rows, columns);
    }

    #[inline(always)]
    pub(crate) fn row(&self, row: usize) -> &[f64] {
        &bytemuck::cast_slice(&self.values)[row * self.stride..][..self.columns]
    }

    #[inline(always)]
    pub(crate) fn row_mut(&mut self, row: usize) -> &mut [f64] {
        &mut bytemuck::cast_slice_mut(&mut self.values)[row * self.stride..][..self.columns]
    }

    pub(crate) fn rows_mut(&mut self) -> impl Iterator<Item = &mut [f64]> {
        let all = bytemuck::cast_slice_mut(&mut self.values).chunks_exact_mut(self.stride);
        all.take(self.rows).map(|row| &mut row[..self.columns])
    }

    /// # Safety
    /// The row must be in a tile that has one of the matrix's, and the column one of its own and a
    /// multiple of the lanes.
    #[inline(always)]
    unsafe fn load<I: Isa>(&self, row: usize, column: usize) -> I::Vector {
        I::load(self.values.as_ptr().add(2 * (row * self.stride + column)))
    }

    /// # Safety
    /// As for `load`.
    #[inline(always)]
    unsafe fn store<I: Isa>(&mut self, row: usize, column: usize, vector: I::Vector) {
        I::store(self.values.as_mut_ptr().add(2 * (row * self.stride + column)), vector);
    }
}

/// A block of features `X`, whose columns are those of other matrices from the `first` on.
#[derive(Clone, Copy)]
pub(crate) struct Panel<'a> {
    pub(crate) set: InstructionSet,
    pub(crate) features: &'a Doubles,
    pub(crate) first: usize,
}

impl Panel<'_> {
    fn check(&self, other: &Doubles) {
        assert!(self.first.is_multiple_of(WIDEST) && self.first + self.features.columns <= other.columns);
    }

    /// Adds `X Wᵀ` to `scores` [rows, outputs], for `weights` [outputs, columns].
    pub(crate) fn add_scores(self, weights: &Doubles, scores: &mut [f64]) {
        self.check(weights);
        assert_eq!(scores.len(), self.features.rows * weights.rows);
        self.set.run(InGroups(weights.rows, Scores { panel: self, weights, scores }));
    }

    /// Adds `Cᵀ X` to `sums` [outputs, columns], for `coefficients` [rows, outputs]. The `upcoming` rows
    /// are fetched meanwhile.
    pub(crate) fn add_sums(self, coefficients: &[f64], sums: &mut Doubles, upcoming: &Rows) {
        self.check(sums);
        assert_eq!(coefficients.len(), self.features.rows * sums.rows);
        let tiles = sums.rows.div_ceil(GROUP) * self.features.columns.div_ceil(TALLEST * WIDEST);
        let ahead = Ahead::new(upcoming, tiles * self.features.rows.div_ceil(FETCH_ROWS));
        self.set.run(InGroups(sums.rows, Sums { panel: self, coefficients, sums, ahead }));
    }

    /// Raises the first row of `sizes` to each column's `max_i |x_ij|`, and adds `Σ_i c_i |x_ij|` to the
    /// second. Adds each row's `Σ_j |x_ij| w_j` to `products`.
    pub(crate) fn measure(
        self,
        coefficients: &[f64],
        weights: &Doubles,
        sizes: &mut Doubles,
        products: &mut [f64],
    ) {
        [weights, sizes].into_iter().for_each(|other| self.check(other));
        assert!(
            [coefficients.len(), products.len()] == [self.features.rows; 2]
                && (weights.rows, sizes.rows) == (1, 2)
        );
        self.set.run(Measure { panel: self, coefficients, weights, sizes, products });
    }
}

#[inline(always)]
unsafe fn splat<I: Isa>(value: f64) -> I::Vector {
    I::splat_u64(value.to_bits())
}

/// A product, for `C` outputs from the `first` on, in tiles of `T` rows or `T` vectors of columns.
trait Product {
    /// # Safety
    /// The CPU must have the instruction set `I`, and the outputs must exist.
    unsafe fn group<I: Isa, const T: usize, const C: usize>(&mut self, first: usize);
}

/// Runs a product for so many outputs.
struct InGroups<P>(usize, P);

impl<P: Product> Kernel for InGroups<P> {
    type Output = ();

    #[inline(always)]
    unsafe fn run<I: Isa>(mut self) {
        for group in even_runs(self.0, GROUP) {
            macro_rules! sizes {
                ($($outputs:literal)+) => {
                    match group.len() {
                        $($outputs if I::REGISTERS >= 32 || $outputs <= 2 => self.1.group::<I, TALLEST, $outputs>(group.start),
                        $outputs => self.1.group::<I, 2, $outputs>(group.start),)+
                        _ => unreachable!(),
                    }
                };
            }
            sizes!(1 2 3 4 5);
        }
    }
}

struct Scores<'a> {
    panel: Panel<'a>,
    weights: &'a Doubles,
    scores: &'a mut [f64],
}

impl Product for Scores<'_> {
    #[inline(always)]
    unsafe fn group<I: Isa, const R: usize, const C: usize>(&mut self, first: usize) {
        let features = self.panel.features;
        for row in (0..features.rows).step_by(R) {
            let mut sums = [[splat::<I>(0.0); C]; R];
            for column in (0..features.columns).step_by(I::LANES / 2) {
                let mut values = [splat::<I>(0.0); R];
                for r in 0..R {
                    values[r] = features.load::<I>(row + r, column);
                }
                for c in 0..C {
                    let weight = self.weights.load::<I>(first + c, self.panel.first + column);
                    for r in 0..R {
                        sums[r][c] = I::mul_add_f64(sums[r][c], values[r], weight);
                    }
                }
            }
            for r in 0..R {
                if row + r < features.rows {
                    let scores = &mut self.scores[(row + r) * self.weights.rows + first..][..C];
                    for c in 0..C {
                        scores[c] += I::sum_f64(sums[r][c]);
                    }
                }
            }
        }
    }
}

/// The rows of a tile between fetches.
const FETCH_ROWS: usize = 8;

struct Sums<'a> {
    panel: Panel<'a>,
    coefficients: &'a [f64],
    sums: &'a mut Doubles,
    ahead: Ahead<'a>,
}

impl Product for Sums<'_> {
    #[inline(always)]
    unsafe fn group<I: Isa, const V: usize, const C: usize>(&mut self, first: usize) {
        let (vectors, width) = (self.panel.features.columns.div_ceil(I::LANES / 2), I::LANES / 2);
        for vector in (0..vectors / V * V).step_by(V) {
            self.tile::<I, V, C>(first, vector * width);
        }
        for vector in vectors / V * V..vectors {
            self.tile::<I, 1, C>(first, vector * width);
        }
    }
}

impl Sums<'_> {
    #[inline(always)]
    unsafe fn tile<I: Isa, const V: usize, const C: usize>(&mut self, first: usize, column: usize) {
        let (features, width, outputs) = (self.panel.features, I::LANES / 2, self.sums.rows);
        let mut sums = [[splat::<I>(0.0); V]; C];
        for c in 0..C {
            for v in 0..V {
                sums[c][v] = self.sums.load::<I>(first + c, self.panel.first + column + v * width);
            }
        }
        for rows in (0..features.rows).step_by(FETCH_ROWS) {
            self.ahead.fetch::<I>();
            for row in rows..features.rows.min(rows + FETCH_ROWS) {
                let mut values = [splat::<I>(0.0); V];
                for v in 0..V {
                    values[v] = features.load::<I>(row, column + v * width);
                }
                for c in 0..C {
                    // SAFETY: `add_sums` checked that there is a coefficient for each row and output.
                    let coefficient = splat::<I>(*self.coefficients.get_unchecked(row * outputs + first + c));
                    for v in 0..V {
                        sums[c][v] = I::mul_add_f64(sums[c][v], values[v], coefficient);
                    }
                }
            }
        }
        for c in 0..C {
            for v in 0..V {
                self.sums.store::<I>(first + c, self.panel.first + column + v * width, sums[c][v]);
            }
        }
    }
}

struct Measure<'a> {
    panel: Panel<'a>,
    coefficients: &'a [f64],
    weights: &'a Doubles,
    sizes: &'a mut Doubles,
    products: &'a mut [f64],
}

impl Kernel for Measure<'_> {
    type Output = ();

    #[inline(always)]
    unsafe fn run<I: Isa>(self) {
        let (features, sizes, weights) = (self.panel.features, self.sizes, self.weights);
        for first in (0..features.rows).step_by(TALLEST) {
            // Past the last row, that row is read again with a coefficient of zero.
            let rows: [usize; TALLEST] = std::array::from_fn(|r| (first + r).min(features.rows - 1));
            let (mut sums, mut coefficients) = ([splat::<I>(0.0); TALLEST], [splat::<I>(0.0); TALLEST]);
            for r in 0..TALLEST {
                coefficients[r] = splat::<I>(self.coefficients.get(first + r).copied().unwrap_or(0.0));
            }
            for column in (0..features.columns).step_by(I::LANES / 2) {
                let place = self.panel.first + column;
                let (weight, mut largest, mut total) =
                    (weights.load::<I>(0, place), sizes.load::<I>(0, place), sizes.load::<I>(1, place));
                for r in 0..TALLEST {
                    let size = I::abs_f64(features.load::<I>(rows[r], column));
                    sums[r] = I::mul_add_f64(sums[r], size, weight);
                    total = I::mul_add_f64(total, size, coefficients[r]);
                    largest = I::max_f64(largest, size);
                }
                sizes.store::<I>(0, place, largest);
                sizes.store::<I>(1, place, total);
            }
            for r in 0..TALLEST {
                if let Some(product) = self.products.get_mut(first + r) {
                    *product += I::sum_f64(sums[r]);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Small whole numbers make every sum exact, in any order.
    #[test]
    fn every_instruction_set_matches_plain_loops_at_every_tail() {
        let numbers = |count: usize, seed: usize| {
            (0..count).map(|i| ((i * 7 + seed) % 11) as f64 - 5.0).collect::<Vec<_>>()
        };
        for (set, columns) in InstructionSet::available()
            .into_iter()
            .flat_map(|set| (1..42).chain([103]).map(move |columns| (set, columns)))
        {
            let mut block = Doubles::zeros(0, 0);
            for (rows, outputs) in [(9, 1), (8, 2), (7, 3), (1, 4), (6, 5), (2, 11)] {
                let (x, w, c) = (
                    numbers(rows * columns, rows),
                    numbers(outputs * columns, 2),
                    numbers(rows * outputs, 3),
                );
                let (mut scores, mut products) = (vec![1.0; rows * outputs], vec![0.0; rows]);
                let [mut sums, mut sizes] =
                    [outputs, 2].map(|rows| Doubles::new(&vec![1.0; rows * columns], columns));
                for first in (0..columns).step_by(40) {
                    let width = 40.min(columns - first);
                    block.reshape(rows, width);
                    block
                        .rows_mut()
                        .zip(x.chunks(columns))
                        .for_each(|(to, from)| to.copy_from_slice(&from[first..][..width]));
                    let panel = Panel { set, features: &block, first };
                    panel.add_scores(&Doubles::new(&w, columns), &mut scores);
                    panel.add_sums(&c, &mut sums, &[]);
                    panel.measure(
                        &c[..rows],
                        &Doubles::new(&w[..columns], columns),
                        &mut sizes,
                        &mut products,
                    );
                }
                let (sums, largest, weighted) = (sums.to_vec(), sizes.row(0), sizes.row(1));
                for (i, k) in (0..rows).flat_map(|i| (0..outputs).map(move |k| (i, k))) {
                    assert_eq!(
                        scores[i * outputs + k],
                        1.0 + (0..columns).map(|j| x[i * columns + j] * w[k * columns + j]).sum::<f64>()
                    );
                    assert_eq!(
                        products[i],
                        (0..columns).map(|j| x[i * columns + j].abs() * w[j]).sum::<f64>()
                    );
                }
                for (j, k) in (0..columns).flat_map(|j| (0..outputs).map(move |k| (j, k))) {
                    assert_eq!(
                        sums[k * columns + j],
                        1.0 + (0..rows).map(|i| x[i * columns + j] * c[i * outputs + k]).sum::<f64>()
                    );
                    assert_eq!(
                        weighted[j],
                        1.0 + (0..rows).map(|i| x[i * columns + j].abs() * c[i]).sum::<f64>()
                    );
                    assert_eq!(largest[j], (0..rows).map(|i| x[i * columns + j].abs()).fold(1.0, f64::max));
                }
            }
        }
    }
}
