//! The leading principal directions of the stored rows. L2 distance along a few orthonormal
//! directions never exceeds the whole distance, and for correlated features it is most of it.

use std::ops::Range;

use faer::Mat;

use super::Metric;
use crate::Matrix;
use crate::simd::{Factors, InstructionSet, Layout, Precision, Stored};

/// Rounds of subspace iteration. The directions need only be roughly right.
const ROUNDS: usize = 2;

pub(super) struct Projection {
    mean: Vec<f64>,
    directions: Factors,
    width: usize,
}

impl Projection {
    /// Finds `width` directions, which must be fewer than the rows and the columns of `sample`.
    pub(super) fn new(sample: &Matrix, width: usize) -> Option<Self> {
        let columns = sample.columns();
        let (mut mean, mut values) = (vec![0.0; columns], vec![0.0; columns]);
        for row in 0..sample.rows() {
            sample.read_row(row, &mut values);
            mean.iter_mut().zip(&values).for_each(|(mean, value)| *mean += value / sample.rows() as f64);
        }
        let mut centred = sample.less(&mean).to_vec();
        let size = centred.iter().fold(f32::MIN_POSITIVE, |size, value| size.max(value.abs()));
        centred.iter_mut().for_each(|value| *value /= size);
        let mut directions = centred[..width * columns].to_vec();
        let centred = Matrix::from_vec(centred, columns).ok()?;
        for _ in 0..ROUNDS {
            let turned =
                centred.combine(&centred.times(&mut directions, Precision::Full), width, Precision::Full).0;
            let basis = Mat::from_fn(columns, width, |column, at| turned[at * columns + column])
                .qr()
                .compute_thin_Q();
            directions =
                (0..width).flat_map(|at| basis.col_as_slice(at)).map(|&value| value as f32).collect();
        }
        let layout = Layout::new(InstructionSet::current(), Stored::F32, columns, Precision::Full);
        let sound = directions.iter().all(|value| value.is_finite());
        sound.then(|| Self { mean, directions: Factors::new(layout, &mut directions, 1.0), width })
    }

    pub(super) fn width(&self) -> usize {
        self.width
    }

    /// Visits the projections of a few rows, each with a bound on the length of its rounding error.
    pub(super) fn for_each_point(
        &self,
        matrix: &Matrix,
        rows: Range<usize>,
        mut visit: impl FnMut(&mut [f64], f64),
    ) {
        let columns = self.mean.len();
        let (mut values, mut lengths) = (vec![0.0; columns], Vec::new());
        let mut centred = Vec::with_capacity(rows.len() * columns);
        for row in rows {
            matrix.read_row(row, &mut values);
            centred.extend(values.iter().zip(&self.mean).map(|(value, mean)| (value - mean) as f32));
            lengths.push(Metric::L2.sum(&values, &self.mean).sqrt());
        }
        let mut points = vec![0.0; lengths.len() * self.width];
        let rows: Vec<&[u8]> = centred.chunks(columns).map(bytemuck::cast_slice).collect();
        self.directions.add_scores(&rows, &mut points, &[]);
        // In any order, a sum of n products in `f32` errs by under n ε times the lengths of the two
        // vectors, plus what underflows.
        let roundings = (self.width as f64).sqrt() * (columns + 4) as f64;
        let wide = &mut values[..self.width];
        for (point, length) in points.chunks(self.width).zip(lengths) {
            wide.iter_mut().zip(point).for_each(|(wide, &value)| *wide = value.into());
            visit(wide, roundings * (f64::from(f32::EPSILON) * length + f64::from(f32::MIN_POSITIVE)));
        }
    }
}
