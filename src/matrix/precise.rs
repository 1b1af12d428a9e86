//! Products with a block of rows in `f64`, whatever the matrix's storage.

use std::ops::Range;

use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::{Accum, Mat, MatRef, Par};

use super::product::NARROW;
use super::{Matrix, Storage};
use crate::simd::vector::transposed;
use crate::simd::{Doubles, InstructionSet, Panel, real, vectorize};

/// The columns of a dense block, when it need not be whole. The weights of a tile then stay in L1.
const PANEL: usize = 512;
/// Numbers in a dense block: half of a small L2 cache.
const BLOCK: usize = 1 << 15;

/// A block of rows in `f64`, less a centre. It is loaded again and again to walk through a matrix.
#[derive(Clone)]
pub(crate) struct PreciseRows<'a> {
    matrix: &'a Matrix,
    centre: &'a [f64],
    /// The columns whose centre is not zero. In a sparse block they are full.
    moved: Vec<u32>,
    rows: Range<usize>,
    columns: Range<usize>,
    dense: Doubles,
    /// Sparse rows, as `(column, value)`, and where each begins.
    entries: Vec<(usize, f64)>,
    starts: Vec<usize>,
}

impl Matrix {
    /// Lays out a matrix [outputs, columns] for [`PreciseRows`]. For sparse rows it is transposed, so that
    /// an entry meets all its outputs in one place, and kept as one long row.
    pub(crate) fn arranged(&self, matrix: &[f64]) -> Doubles {
        if self.is_sparse() {
            Doubles::new(&transposed(matrix, self.columns), matrix.len())
        } else {
            Doubles::new(matrix, self.columns)
        }
    }

    pub(crate) fn arranged_zeros(&self, outputs: usize) -> Doubles {
        if self.is_sparse() {
            Doubles::zeros(1, outputs * self.columns)
        } else {
            Doubles::zeros(outputs, self.columns)
        }
    }

    /// The way back from [`arranged`](Self::arranged).
    pub(crate) fn unarranged(&self, matrix: &Doubles) -> Vec<f64> {
        if self.is_sparse() {
            transposed(matrix.row(0), matrix.row(0).len() / self.columns)
        } else {
            matrix.to_vec()
        }
    }

    /// The columns to load at a time, and how many rows of them.
    pub(crate) fn panels(&self) -> (Vec<Range<usize>>, usize) {
        let width = if self.is_sparse() {
            self.columns
        } else {
            self.columns.div_ceil(self.columns.div_ceil(PANEL)).next_multiple_of(8)
        };
        let panels = (0..self.columns).step_by(width).map(|first| first..self.columns.min(first + width));
        (panels.collect(), if self.is_sparse() { 256 } else { (BLOCK / width / 8 * 8).min(256) })
    }

    /// Writes `(x − centre) · scale` for a row's columns from `first` on, until `values` is full.
    pub(crate) fn read_scaled(
        &self,
        row: usize,
        first: usize,
        [centre, scale]: [&[f64]; 2],
        values: &mut [f64],
    ) {
        self.read_columns(row, first, values);
        let columns = values.iter_mut().zip(centre[first..].iter().zip(&scale[first..]));
        vectorize(
            #[inline(always)]
            || columns.for_each(|(value, (centre, scale))| *value = (*value - centre) * scale),
        );
    }
}

impl<'a> PreciseRows<'a> {
    /// The matrix must have no offset of its own.
    pub(crate) fn new(matrix: &'a Matrix, centre: &'a [f64]) -> Self {
        assert!(!matrix.is_shifted());
        let moved = (0..).zip(centre).filter(|pair| *pair.1 != 0.0).map(|pair| pair.0).collect();
        Self {
            matrix,
            centre,
            moved,
            rows: 0..0,
            columns: 0..0,
            dense: Doubles::zeros(0, 0),
            entries: Vec::new(),
            starts: Vec::new(),
        }
    }

    /// `columns` must be all of them, or one of the matrix's [`panels`](Matrix::panels).
    pub(crate) fn load(&mut self, rows: Range<usize>, columns: Range<usize>) {
        let (matrix, centre, is_moved) = (self.matrix, self.centre, !self.moved.is_empty());
        (self.rows, self.columns) = (rows.clone(), columns.clone());
        if let Some(storage) = matrix.storage() {
            self.dense.reshape(rows.len(), columns.len());
            let pairs = self.dense.rows_mut().zip(matrix.dense_rows(rows));
            return vectorize(
                #[inline(always)]
                || {
                    for (values, bytes) in pairs {
                        storage.widen(&bytes[columns.start * storage.bytes()..], matrix.unit, values);
                        if is_moved {
                            values
                                .iter_mut()
                                .zip(&centre[columns.start..])
                                .for_each(|(value, centre)| *value -= centre);
                        }
                    }
                },
            );
        }
        self.entries.clear();
        self.starts = vec![0];
        for (indices, values) in rows.map(|row| matrix.sparse_row(row)) {
            let absent = self.moved.iter().filter(|column| indices.binary_search(column).is_err());
            let entry = |(&index, &value): (&u32, &f32)| {
                (
                    index as usize,
                    matrix.unit * f64::from(value) - if is_moved { centre[index as usize] } else { 0.0 },
                )
            };
            self.entries.extend(indices.iter().zip(values).map(entry));
            self.entries.extend(absent.map(|index| entry((index, &0.0))));
            self.starts.push(self.entries.len());
        }
    }

    #[inline(always)]
    fn sparse_row(&self, row: usize) -> &[(usize, f64)] {
        &self.entries[self.starts[row]..self.starts[row + 1]]
    }

    /// The block with every feature squared.
    pub(crate) fn squared(&self) -> Self {
        let mut squared = self.clone();
        let dense = squared.dense.rows_mut().flatten();
        dense.chain(squared.entries.iter_mut().map(|entry| &mut entry.1)).for_each(|value| *value *= *value);
        squared
    }

    /// Adds `X Wᵀ` to `scores` [rows, outputs], for [`arranged`](Matrix::arranged) weights.
    pub(crate) fn add_scores(&self, weights: &Doubles, scores: &mut [f64]) {
        if !self.matrix.is_sparse() {
            return self.panel().add_scores(weights, scores);
        }
        let weights = weights.row(0);
        let outputs = weights.len() / self.matrix.columns;
        vectorize(
            #[inline(always)]
            || {
                for (row, scores) in scores.chunks_exact_mut(outputs).enumerate() {
                    let entries = self.sparse_row(row).iter();
                    entries.for_each(|&(column, value)| {
                        add_multiple(scores, value, &weights[column * outputs..][..outputs])
                    });
                }
            },
        );
    }

    /// Adds `Cᵀ X` to [`arranged`](Matrix::arranged) sums, for `coefficients` [rows, outputs].
    pub(crate) fn add_sums(&self, coefficients: &[f64], sums: &mut Doubles) {
        if !self.matrix.is_sparse() {
            return self.panel().add_sums(coefficients, sums, &self.upcoming());
        }
        let sums = sums.row_mut(0);
        let outputs = sums.len() / self.matrix.columns;
        vectorize(
            #[inline(always)]
            || {
                for (row, coefficients) in coefficients.chunks_exact(outputs).enumerate() {
                    let entries = self.sparse_row(row).iter();
                    entries.for_each(|&(column, value)| {
                        add_multiple(&mut sums[column * outputs..][..outputs], value, coefficients)
                    });
                }
            },
        );
    }

    /// Adds `Σ_i c_i [x_i, 1] [x_i, 1]ᵀ` to the lower triangle of `gram`, over the rows whose `c` is positive.
    /// The block must have all columns.
    pub(crate) fn add_gram(
        &self,
        coefficients: impl Iterator<Item = f64>,
        gram: &mut Mat<f64>,
        scratch: &mut Vec<f64>,
        par: Par,
    ) {
        let (columns, rows) = (self.matrix.columns, coefficients.enumerate().filter(|pair| pair.1 > 0.0));
        if self.matrix.is_sparse() {
            for (row, coefficient) in rows {
                let entries = || self.sparse_row(row).iter().copied().chain([(columns, 1.0)]);
                for (place, (i, first)) in entries().enumerate() {
                    entries()
                        .take(place + 1)
                        .for_each(|(j, second)| gram[(i.max(j), i.min(j))] += coefficient * first * second);
                }
            }
            return;
        }
        scratch.clear();
        for (row, root) in rows.map(|(row, coefficient)| (row, coefficient.sqrt())) {
            scratch.extend(self.dense.row(row).iter().map(|value| root * value));
            scratch.push(root);
        }
        let scaled = MatRef::from_column_major_slice(scratch, columns + 1, scratch.len() / (columns + 1));
        let (lower, full) = (BlockStructure::TriangularLower, BlockStructure::Rectangular);
        if scaled.ncols() > 0 {
            matmul(gram, lower, Accum::Add, scaled, full, scaled.transpose(), full, 1.0, par);
        }
    }

    /// Raises the first row of `sizes` to each column's `max_i |x_ij|`, and adds `Σ_i c_i |x_ij|` to the
    /// second. Adds each row's `Σ_j |x_ij| w_j` to `products`. Any of these may be too large.
    pub(crate) fn measure(
        &self,
        coefficients: &[f64],
        weights: &Doubles,
        sizes: &mut Doubles,
        products: &mut [f64],
    ) {
        if self.matrix.storage() == Some(Storage::U8) && self.moved.is_empty() {
            // No byte is above 255, which is a close enough bound to save reading them.
            let (most, columns) = (255.0 * self.matrix.unit.abs(), self.columns.clone());
            let (total, product) =
                (most * real::sum(coefficients), most * real::sum(&weights.row(0)[columns.clone()]));
            sizes.row_mut(0)[columns.clone()].fill(most);
            sizes.row_mut(1)[columns].iter_mut().for_each(|weighted| *weighted += total);
            return products.iter_mut().for_each(|sum| *sum += product);
        }
        if !self.matrix.is_sparse() {
            return self.panel().measure(coefficients, weights, sizes, products);
        }
        let (weights, mut rows) = (weights.row(0), sizes.rows_mut());
        let (Some(largest), Some(weighted)) = (rows.next(), rows.next()) else {
            unreachable!("sizes have two rows")
        };
        for (row, (coefficient, product)) in coefficients.iter().zip(products).enumerate() {
            let terms = self.sparse_row(row).iter().map(|&(column, value)| {
                largest[column] = largest[column].max(value.abs());
                weighted[column] += coefficient * value.abs();
                value.abs() * weights[column]
            });
            *product += terms.sum::<f64>();
        }
    }

    fn panel(&self) -> Panel<'_> {
        Panel { set: InstructionSet::current(), features: &self.dense, first: self.columns.start }
    }

    /// The stored bytes of the next panel, or else of the first panel of the next rows.
    fn upcoming(&self) -> Vec<&[u8]> {
        let (matrix, size) = (self.matrix, self.matrix.storage().map_or(0, Storage::bytes));
        let next_rows = self.rows.end..matrix.rows().min(self.rows.end + self.rows.len());
        let (rows, first) = if self.columns.end < matrix.columns {
            (self.rows.clone(), self.columns.end)
        } else {
            (next_rows, 0)
        };
        let bytes = first * size..matrix.columns.min(first + self.columns.len()) * size;
        // The processor fetches narrow rows well enough by itself.
        let rows = if matrix.columns * size < NARROW || rows.is_empty() {
            Vec::new()
        } else {
            matrix.dense_rows(rows)
        };
        rows.into_iter().map(|row| &row[bytes.clone()]).collect()
    }
}

/// In fours, since the compiler's own loop is made for far more outputs than there usually are.
#[inline(always)]
fn add_multiple(sums: &mut [f64], factor: f64, terms: &[f64]) {
    let ((sums, last_sums), (terms, last_terms)) = (sums.as_chunks_mut::<4>(), terms.as_chunks::<4>());
    for (sums, terms) in sums.iter_mut().zip(terms) {
        *sums = std::array::from_fn(|lane| sums[lane] + factor * terms[lane]);
        std::hint::black_box(());
    }
    last_sums.iter_mut().zip(last_terms).for_each(|(sum, term)| *sum += factor * term);
}
