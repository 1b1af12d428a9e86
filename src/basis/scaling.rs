//! Centred, scaled copies of rows, for methods that measure distances.

use rayon::prelude::*;

use crate::cluster::Cluster;
use crate::matrix::tensor_file::{Reader, Writer};
use crate::simd::vectorize;
use crate::{Dataset, Matrix, Result};

/// Scaled values are kept within this, so that sums of their squares fit an `f32`.
pub(crate) const LARGEST: f64 = 1e15;

/// `(x − offset) · scale`, column by column.
#[derive(Clone, Debug)]
pub(crate) struct Scaling {
    pub(crate) offset: Vec<f64>,
    pub(crate) scale: Vec<f64>,
}

impl Scaling {
    /// Also returns the total variance of the scaled rows.
    pub(crate) fn fit(data: &Dataset, standardise: bool, cluster: &dyn Cluster) -> (Self, f64) {
        let moments = data.features.moments(data.weights(), cluster);
        let factor =
            |&variance: &f64| if standardise && variance > 0.0 { variance.sqrt().recip() } else { 1.0 };
        let mut scale: Vec<f64> = moments.variance.iter().map(factor).collect();
        // TF-IDF is a scaling of its own.
        data.schema.vocabularies().for_each(|(.., terms)| scale[terms].fill(1.0));
        let total =
            moments.variance.iter().zip(&scale).map(|(variance, scale)| variance * scale * scale).sum();
        (Self { offset: moments.mean, scale }, total)
    }

    /// [rows, columns].
    pub(crate) fn apply(&self, features: &Matrix) -> Vec<f32> {
        let columns = self.scale.len();
        let mut scaled = vec![0.0; features.rows() * columns];
        let rows = scaled.par_chunks_mut(columns).with_min_len(256).enumerate();
        rows.for_each_with(vec![0.0; columns], |wide, (row, scaled)| {
            features.read_row(row, wide);
            let columns = scaled.iter_mut().zip(wide).zip(self.offset.iter().zip(&self.scale));
            vectorize(
                #[inline(always)]
                || {
                    for ((scaled, value), (offset, scale)) in columns {
                        *scaled = ((*value - offset) * scale).clamp(-LARGEST, LARGEST) as f32;
                    }
                },
            );
        });
        scaled
    }

    pub(crate) fn write(&self, file: &mut Writer) {
        file.put("scaling.offset", &[self.offset.len()], &self.offset);
        file.put("scaling.scale", &[self.scale.len()], &self.scale);
    }

    pub(crate) fn read(file: &Reader, columns: usize) -> Result<Self> {
        Ok(Self {
            offset: file.get("scaling.offset", &[columns])?,
            scale: file.get("scaling.scale", &[columns])?,
        })
    }
}
