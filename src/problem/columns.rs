//! The features of a problem: as solvers read them, as the penalty scales them, and as a model reads them.

use std::borrow::Cow;
use std::sync::Arc;

use faer::MatRef;

use crate::basis::Whitening;
use crate::cluster::Cluster;
use crate::matrix::{Moments, Storage};
use crate::simd::vector::{dot, zipped};
use crate::system::random::{sample, seeded};
use crate::{Matrix, Result};

/// A mean this many standard deviations from zero costs `f32` five bits, so it is subtracted first.
pub(crate) const LARGE_OFFSET: f64 = 32.0;
/// From here on `f32` scores would keep under four digits, so the model keeps an `f64` offset.
pub(crate) const HUGE_OFFSET: f64 = 2000.0;
/// A column that varies less is not standardised, because `f32` could not hold its weights.
const LEAST_DEVIATION: f64 = 1e-36;
/// Rows that give a variance to within a few percent.
const SAMPLE: usize = 2048;

/// The columns on whose weights the penalty acts.
#[derive(Clone)]
pub(crate) enum Scaling {
    None,
    /// Each divided by its standard deviation.
    Standard,
    /// The same, except for the columns that are marked.
    StandardExcept(Arc<[bool]>),
    /// Kernel values times `L⁻¹`.
    Whitened(Arc<Whitening>),
}

pub(crate) struct Columns {
    /// What solvers read: whitened, and without the empty columns of sparse rows.
    pub(crate) features: Matrix,
    pub(crate) moments: Moments,
    /// The penalty acts on each weight times this.
    pub(crate) deviation: Vec<f64>,
    /// The mean of each column that is far from zero, if the bias can make up for it, and otherwise 0.
    pub(crate) shift: Vec<f64>,
    /// The part of `shift` that a model keeps.
    offset: Vec<f64>,
    /// The user's column behind each of ours, if some were left out, and the number of theirs.
    kept: Option<(Vec<usize>, usize)>,
    /// What a model reads in place of `features`.
    pub(super) unwhitened: Option<(Matrix, Arc<Whitening>)>,
}

impl Columns {
    /// `prepare` may attach a quantised copy to the features.
    pub(crate) fn new(
        features: &Matrix,
        row_weights: Option<&[f32]>,
        scaling: Scaling,
        may_shift: bool,
        prepare: &dyn Fn(&Matrix) -> Result<Matrix>,
        cluster: &dyn Cluster,
    ) -> Result<Self> {
        let standardises = matches!(scaling, Scaling::Standard | Scaling::StandardExcept(_));
        let exempt =
            if let Scaling::StandardExcept(exempt) = &scaling { exempt.clone() } else { Arc::default() };
        let (mut features, unwhitened) = match scaling {
            Scaling::Whitened(whitening) => {
                (whitening.apply(features, |wide| wide as f32)?, Some((features.clone(), whitening)))
            }
            _ => (features.clone(), None),
        };
        let mut sampled = None;
        if !standardises && cluster.total(features.rows() as f64) > 2.0 * SAMPLE as f64 {
            features = prepare(&features)?;
            sampled = sampled_moments(&features, row_weights, cluster);
        }
        let mut moments = sampled.unwrap_or_else(|| features.moments(row_weights, cluster));

        let mut kept = None;
        if features.is_sparse() {
            let is_used = |&column: &usize| moments.mean[column] != 0.0 || moments.variance[column] != 0.0;
            let used: Vec<usize> = (0..features.columns()).filter(is_used).collect();
            // The copy pays only if a good part of the columns goes.
            if (1..features.columns() * 3 / 4).contains(&used.len()) {
                moments =
                    Moments { mean: pick(&moments.mean, &used), variance: pick(&moments.variance, &used) };
                let all = features.columns();
                features = features.keep_sparse_columns(&used);
                kept = Some((used, all));
            }
        }

        let deviation = |(column, &variance): (usize, &f64)| {
            let is_exempt = exempt.get(kept.as_ref().map_or(column, |kept| kept.0[column])) == Some(&true);
            if standardises && !is_exempt && variance.sqrt() >= LEAST_DEVIATION {
                variance.sqrt()
            } else {
                1.0
            }
        };
        let may_shift = may_shift && features.storage() != Some(Storage::U8);
        let is_far = |mean: f64, variance: f64| may_shift && mean.abs() > LARGE_OFFSET * variance.sqrt();
        let keeps_offset = may_shift && unwhitened.is_none();
        Ok(Self {
            deviation: moments.variance.iter().enumerate().map(deviation).collect(),
            shift: zipped(
                &moments.mean,
                &moments.variance,
                |mean, variance| if is_far(mean, variance) { mean } else { 0.0 },
            ),
            offset: moments.means_beyond(if keeps_offset { HUGE_OFFSET } else { f64::INFINITY }),
            features,
            moments,
            kept,
            unwhitened,
        })
    }

    pub(crate) fn count(&self) -> usize {
        self.features.columns()
    }

    /// The features, without the rounding that whitening them in `f32` has left.
    pub(crate) fn exact_features(&self) -> Result<Matrix> {
        self.unwhitened
            .as_ref()
            .map_or(Ok(self.features.clone()), |(values, whitening)| whitening.apply(values, |wide| wide))
    }

    /// The variance of each scaled column, or its mean square if it cannot be `centred`.
    pub(crate) fn spread(&self, centred: bool) -> Vec<f64> {
        (0..self.count()).map(|column| self.spread_of(column, centred)).collect()
    }

    pub(crate) fn spread_of(&self, column: usize, centred: bool) -> f64 {
        let (mean, variance) = (self.moments.mean[column], self.moments.variance[column]);
        (variance + if centred { 0.0 } else { mean * mean }) / self.deviation[column].powi(2)
    }

    pub(super) fn less_offset(&self, row: &[f64]) -> Vec<f64> {
        zipped(row, &self.offset, |value, offset| value - offset)
    }

    pub(super) fn saved_offset(&self) -> Option<Vec<f64>> {
        self.offset.iter().any(|&offset| offset != 0.0).then(|| self.with_empty_columns(self.offset.clone()))
    }

    /// A model's weights, from a solver's.
    pub(super) fn to_saved(&self, mut weights: Vec<f32>) -> Vec<f32> {
        let Some((_, whitening)) = &self.unwhitened else { return self.with_empty_columns(weights) };
        // Back substitution for `saved · L = weights`, in which each weight makes up for the rounding of those
        // after it. They are large and cancel, so rounding them one by one would show in the scores.
        for row in weights.chunks_exact_mut(self.count()) {
            for column in (0..row.len()).rev() {
                let lower = &whitening.lower.col_as_slice(column)[column..];
                row[column] =
                    ((f64::from(row[column]) - dot(&row[column + 1..], &lower[1..])) / lower[0]) as f32;
            }
        }
        weights
    }

    /// A solver's weights, from a model's.
    pub(super) fn weights_of(&self, saved: &[f32]) -> Vec<f64> {
        let narrow = self.without_empty_columns(saved);
        let weights = zipped(&narrow, &narrow, |weight, _| f64::from(weight));
        let Some((_, whitening)) = &self.unwhitened else { return weights };
        times(&weights, whitening.lower.as_ref())
    }

    /// Our columns of a matrix that has the user's.
    pub(super) fn without_empty_columns<'a, T: Copy>(&self, rows: &'a [T]) -> Cow<'a, [T]> {
        let Some((kept, all)) = &self.kept else { return rows.into() };
        rows.chunks_exact(*all).flat_map(|row| kept.iter().map(|&column| row[column])).collect()
    }

    fn with_empty_columns<T: Copy + Default>(&self, rows: Vec<T>) -> Vec<T> {
        let Some((kept, columns)) = &self.kept else { return rows };
        let mut all = vec![T::default(); rows.len() / kept.len() * columns];
        for (all, row) in all.chunks_exact_mut(*columns).zip(rows.chunks_exact(kept.len())) {
            kept.iter().zip(row).for_each(|(&column, &value)| all[column] = value);
        }
        all
    }
}

fn pick(row: &[f64], columns: &[usize]) -> Vec<f64> {
    columns.iter().map(|&column| row[column]).collect()
}

/// A matrix, given row by row, times a square one.
pub(super) fn times(rows: &[f64], square: MatRef<f64>) -> Vec<f64> {
    let product = MatRef::from_row_major_slice(rows, rows.len() / square.nrows(), square.nrows()) * square;
    product.row_iter().flat_map(|row| row.iter().copied()).collect()
}

/// The objective does not depend on the moments of unscaled columns; only solvers' speed does. A sample
/// serves, if no column has wild values (bytes cannot, nor can what was quantised) or needs shifting.
fn sampled_moments(features: &Matrix, weights: Option<&[f32]>, cluster: &dyn Cluster) -> Option<Moments> {
    let is_bytes = features.storage() == Some(Storage::U8);
    let is_tame = (is_bytes || features.quantisation_error().is_some()) && weights.is_none();
    if cluster.total(f64::from(!is_tame)) > 0.0 {
        return None;
    }
    let mut moments =
        features.select(&sample(&mut seeded(0), features.rows(), SAMPLE)).moments(None, cluster);
    let is_near = |(mean, variance): (&f64, &f64)| mean.abs() <= 0.5 * LARGE_OFFSET * variance.sqrt();
    if !is_bytes && !moments.mean.iter().zip(&moments.variance).all(is_near) {
        return None;
    }
    // A column that is constant in the sample may be a rare one, along which steps must stay finite.
    let rare = 0.01 * moments.spread().powi(2);
    moments.variance.iter_mut().filter(|variance| **variance == 0.0).for_each(|variance| *variance = rare);
    (rare > 0.0).then_some(moments)
}
