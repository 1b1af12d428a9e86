//! A copy of float features in one byte each, on which most of training can be done four times as fast.

use std::sync::Arc;

use rayon::prelude::*;

use super::{Buffer, Matrix, Storage, split_evenly};
use crate::Result;
use crate::cluster::Cluster;
use crate::error::refuse;
use crate::simd::{InstructionSet, math, vectorize};
use crate::system::random::{sample, seeded};

/// Narrower rows, or fewer multiply-adds in a pass, gain too little from bytes.
const FEWEST_COLUMNS: usize = 48;
const LEAST_WORK: f64 = 1e7;
/// A larger copy is not made, since the features may be larger than memory.
const MOST_BYTES: usize = 1 << 28;
/// The most squared error that is of any use, relative to the variance.
const MOST_ERROR: f64 = 3e-3;

#[derive(Clone)]
pub(super) struct Quantised {
    pub(super) bytes: Matrix,
    pub(super) grid: Arc<Grid>,
}

/// A feature is about `low + step · byte`, with a `low` and a `step` for each column.
pub(super) struct Grid {
    pub(super) low: Vec<f32>,
    pub(super) step: Vec<f32>,
    /// The squared error over the variance.
    error: f64,
}

impl Matrix {
    /// The same features with a quantised copy, if that would speed up products with `outputs` vectors. All
    /// processes get one on the same grid, or none does.
    pub(crate) fn quantised(&self, outputs: usize, cluster: &dyn Cluster) -> Result<Self> {
        let (columns, set) = (self.columns, InstructionSet::current());
        let is_able = self.copy.is_none()
            && self.storage() != Some(Storage::U8)
            && self.direct().is_some()
            && set.favours_pairs()
            && columns >= FEWEST_COLUMNS
            && (1..=MOST_BYTES).contains(&self.entries());
        let work = cluster.total((self.rows() * self.row_work(outputs + 4)) as f64);
        // With more columns than rows a fit takes about three times the passes.
        let is_wide = columns as f64 > cluster.total(self.rows() as f64);
        if cluster.total(f64::from(!is_able)) > 0.0 || work < LEAST_WORK / if is_wide { 3.0 } else { 1.0 } {
            return Ok(self.clone());
        }
        let [low, high] = self.ranges(cluster);
        let step: Vec<f32> = low.iter().zip(&high).map(|(low, high)| (high - low) / 255.0).collect();
        let variance: f64 = self
            .select(&sample(&mut seeded(0), self.rows(), 256))
            .moments(None, cluster)
            .variance
            .iter()
            .sum();
        if step.iter().map(|&step| f64::from(step).powi(2) / 12.0).sum::<f64>() >= MOST_ERROR * variance {
            return Ok(self.clone());
        }
        // Nothing divides by a constant column's step.
        let step = step.into_iter().map(|step| if step.is_normal() { step } else { 0.0 }).collect();
        let mut grid = Grid { low, step, error: 0.0 };
        let (bytes, error) = self.rounded_to(&grid)?;
        grid.error = cluster.total(error) / cluster.total(self.rows() as f64) / variance;
        Ok(Self { copy: Some(Arc::new(Quantised { bytes, grid: Arc::new(grid) })), ..self.clone() })
    }

    /// If coarse products read a quantised copy, its squared error over the features' variance.
    pub(crate) fn quantisation_error(&self) -> Option<f64> {
        self.copy.as_ref().map(|copy| copy.grid.error)
    }

    /// Each column's least and greatest feature, over all processes.
    fn ranges(&self, cluster: &dyn Cluster) -> [Vec<f32>; 2] {
        #[inline(always)]
        fn widen([low, high]: &mut [Vec<f32>; 2], values: &[f32]) {
            for ((low, high), &value) in low.iter_mut().zip(high).zip(values) {
                (*low, *high) = (-math::larger(-*low, -value), math::larger(*high, value));
            }
        }
        let empty = || [f32::INFINITY, f32::NEG_INFINITY].map(|end| vec![end; self.columns]);
        let tasks = split_evenly(0..self.rows(), self.row_work(4)).into_par_iter().map(|rows| {
            let mut ranges = empty();
            self.visit_rows(
                rows,
                #[inline(always)]
                |_, values| widen(&mut ranges, values),
            );
            ranges
        });
        let mut ranges = empty();
        for ends in cluster.gather(tasks.collect::<Vec<_>>()).iter().flatten().flatten() {
            widen(&mut ranges, ends);
        }
        ranges
    }

    /// The bytes, and their total squared error.
    fn rounded_to(&self, Grid { low, step, .. }: &Grid) -> Result<(Self, f64)> {
        const BLOCK: usize = 64;
        let (columns, stride) = (self.columns, self.columns.next_multiple_of(32));
        let inverse: Vec<f32> =
            step.iter().map(|&step| if step > 0.0 { step.recip() } else { 0.0 }).collect();
        let mut errors = Vec::new();
        let buffer = Buffer::filled(self.rows() * stride, |bytes| {
            let blocks = bytes.par_chunks_mut(BLOCK * stride).enumerate().map(|(block, bytes)| {
                let (first, mut squares) = (block * BLOCK, vec![0.0; columns]);
                self.visit_rows(
                    first..first + bytes.len() / stride,
                    #[inline(always)]
                    |row, values| {
                        round(values, low, &inverse, &mut bytes[(row - first) * stride..], &mut squares)
                    },
                );
                vectorize(
                    #[inline(always)]
                    || {
                        squares
                            .iter()
                            .zip(step)
                            .map(|(&square, &step)| f64::from(square) * f64::from(step).powi(2))
                            .sum()
                    },
                )
            });
            errors = blocks.collect::<Vec<f64>>();
        });
        let Ok(buffer) = buffer else { refuse!(Data, "there is no memory left to train in; use fewer rows") };
        Ok((Self::from_buffer(buffer, Storage::U8, (self.rows(), columns), 0, stride)?, errors.iter().sum()))
    }
}

#[inline(always)]
fn round(values: &[f32], low: &[f32], inverse: &[f32], bytes: &mut [u8], squares: &mut [f32]) {
    let places = values.iter().zip(low).zip(inverse).map(|((value, low), inverse)| (value - low) * inverse);
    for (place, (byte, square)) in places.zip(bytes.iter_mut().zip(squares)) {
        let (whole, integer) = math::round(place);
        *byte = integer as u8;
        *square += (place - whole) * (place - whole);
    }
}
