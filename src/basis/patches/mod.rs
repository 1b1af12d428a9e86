//! Pooled responses of a picture's patches to learnt filters (Coates, Lee and Ng, 2011).
//!
//! Each patch `p` becomes `z = whitening · p / sqrt(var p + floor)`. For a filter `f`, a sign and a region,
//! the feature is `sqrt(mean over the region of max(0, ±f·z − threshold))`. Filters come in mirrored pairs.
//! A symmetric basis averages each feature with that of the mirrored picture. With several views, a model is
//! trained on each, and predicts from their mean.

mod extract;
mod file;
mod geometry;
mod learn;
mod module;
#[cfg(test)]
mod tests;
mod views;

use candle_core::{DType, Device, Module};
use extract::{Extractor, Scratch};
use geometry::{Geometry, SHORTEST_SIDE};
pub use module::PatchFeatures;
use rayon::prelude::*;
pub(crate) use views::MOST_VIEWS;
use views::Views;

use crate::cluster::Cluster;
use crate::error::refuse;
use crate::message::{message, option, setting};
use crate::system::memory;
use crate::{BasisKind, Dataset, Event, Matrix, Observer, Result, Schema};

/// Added to a patch's variance, so that noise in flat patches is not magnified.
const CONTRAST_FLOOR: f32 = 40.0 / (255.0 * 255.0);
/// Responses weaker than this count for nothing.
const THRESHOLD: f32 = 0.6;
/// Features are stored as bytes, with this many steps to 1.
const LEVELS: f32 = 64.0;
/// The most filters.
const LARGEST_SIZE: usize = 65_536;
/// About how many responses are held on a GPU at a time: 256 MB of them.
const RESPONSES: usize = 1 << 26;
/// Pictures between two reports of progress.
const BATCH: usize = 1024;

#[derive(Clone, Debug)]
pub(crate) struct Patches {
    geometry: Geometry,
    /// [components, patch length]. Each row sums to zero. A mirror negates the second half of the rows.
    whitening: Vec<f32>,
    /// [pairs, components]: one filter of each pair.
    filters: Vec<f32>,
    threshold: f32,
    /// Whether a picture and its mirror image have the same features.
    symmetric: bool,
    views: Views,
}

fn geometry_of(schema: &Schema) -> Result<Geometry> {
    let Schema::Image(shape) = *schema else {
        refuse!(
            Options,
            [
                setting("basis", BasisKind::Patches),
                " needs pictures, and these rows are not; give a folder of pictures, or use ",
                setting("basis", BasisKind::Rbf)
            ]
        );
    };
    if shape.height.min(shape.width) < SHORTEST_SIDE {
        refuse!(
            Options,
            [
                setting("basis", BasisKind::Patches),
                " needs pictures of at least {SHORTEST_SIDE} × {SHORTEST_SIDE} pixels, and these are ",
                format!("{} × {}; use ", shape.width, shape.height),
                setting("basis", BasisKind::Rbf)
            ]
        );
    }
    Ok(Geometry::new(shape))
}

/// A filter for every 32 pictures, in whole blocks of the kernel.
fn default_size(pictures: usize) -> usize {
    (pictures / 32).next_multiple_of(32).clamp(64, 1280)
}

impl Patches {
    /// The number of filters to use on `data`, of whose features `copies` are kept at once, each for so
    /// many `views`. Refuses rows that are not pictures, and a size that cannot fit.
    pub(crate) fn plan(
        data: &Dataset,
        size: Option<usize>,
        copies: usize,
        views: usize,
        cluster: &dyn Cluster,
    ) -> Result<usize> {
        let geometry = geometry_of(&data.schema)?;
        let size = size.unwrap_or(default_size(cluster.total(data.rows() as f64) as usize));
        if size > LARGEST_SIZE {
            refuse!(
                Options,
                ["a patch basis holds at most {LARGEST_SIZE} filters; lower ", option("basis_size")]
            );
        }
        // Beside a byte a row, each column costs the solver its history and its preconditioner.
        let (history, preconditioner) = (400 * data.targets.names().len(), 8000);
        let per_column = views * data.rows() + history + preconditioner;
        let bytes = (2 * geometry.grid.pow(2) * size * copies) as f64 * per_column as f64;
        memory::require(
            bytes,
            &format!("a patch basis of {size} filters"),
            message!["lower ", option("basis_size")],
        )?;
        Ok(size)
    }

    /// Learns `size` filters, each of which gives a feature for each sign and region.
    pub(crate) fn fit(
        data: &Dataset,
        size: usize,
        symmetric: bool,
        seed: u64,
        cluster: &dyn Cluster,
    ) -> Result<Self> {
        let geometry = geometry_of(&data.schema)?;
        let pairs = if symmetric { size } else { size.div_ceil(2) };
        let patches = learn::sample_patches(&data.features, &geometry, pairs, seed, cluster);
        let whitening = learn::whitening(&patches, &geometry)?;
        let filters = learn::filters(&patches, &whitening, geometry.patch_length(), pairs, seed);
        // Processes on different CPUs round differently, so all take the first one's.
        let (whitening, filters) = cluster.gather((whitening, filters)).swap_remove(0);
        Ok(Self { geometry, whitening, filters, threshold: THRESHOLD, symmetric, views: Views::ONE })
    }

    /// The same filters, with up to [`MOST_VIEWS`] shifted views of each picture.
    pub(crate) fn with_views(self, count: usize) -> Self {
        Self { views: if count > 1 { Views::new(count, &self.geometry) } else { Views::ONE }, ..self }
    }

    pub(crate) fn views(&self) -> usize {
        self.views.count
    }

    fn components(&self) -> usize {
        self.whitening.len() / self.geometry.patch_length()
    }

    fn pairs(&self) -> usize {
        self.filters.len() / self.components()
    }

    /// The number of features.
    pub(crate) fn size(&self) -> usize {
        self.geometry.grid.pow(2) * self.pairs() * if self.symmetric { 2 } else { 4 }
    }

    pub(crate) fn module(&self, device: &Device) -> Result<PatchFeatures> {
        Ok(PatchFeatures::new(self, device)?)
    }

    /// Each picture's features, as the mean of its views.
    pub(crate) fn features(&self, pictures: &Matrix, device: &Device, observer: Observer) -> Result<Matrix> {
        self.extract(pictures, 1, device, observer)
    }

    /// A row of features for each view of the first picture, then for each of the second, and so on.
    pub(crate) fn features_of_views(
        &self,
        pictures: &Matrix,
        device: &Device,
        observer: Observer,
    ) -> Result<Matrix> {
        self.extract(pictures, self.views.count, device, observer)
    }

    /// So many `rows` of bytes for each picture: from the vector kernels on the CPU, and from tensors on any other device.
    fn extract(&self, pictures: &Matrix, rows: usize, device: &Device, observer: Observer) -> Result<Matrix> {
        pictures.check_finite()?;
        let (size, extractor) = (rows * self.size(), Extractor::new(self));
        let module = (!device.is_cpu()).then(|| self.module(device)).transpose()?;
        let mut features = vec![0u8; pictures.rows() * size];
        for (batch, features) in features.chunks_mut(BATCH * size).enumerate() {
            let first = batch * BATCH;
            match &module {
                Some(module) => self.extract_on(module, device, pictures, first, rows, features)?,
                None => features
                    .par_chunks_mut(size)
                    .with_min_len(8)
                    .enumerate()
                    .for_each_init(Scratch::default, |scratch, (row, features)| {
                        extractor.extract(pictures, first + row, scratch, features)
                    }),
            }
            let (done, total) = ((first + features.len() / size) as u64, pictures.rows() as u64);
            observer(Event::Step { job: "computing patch features", done, total });
        }
        Ok(Matrix::from_vec(features, self.size())?.with_unit(f64::from(LEVELS).recip()))
    }

    /// Fills `features` with so many `rows` for each picture from the `first` on, with tensors on `device`.
    fn extract_on(
        &self,
        module: &PatchFeatures,
        device: &Device,
        pictures: &Matrix,
        first: usize,
        rows: usize,
        features: &mut [u8],
    ) -> Result<()> {
        let (size, [down, across]) = (rows * self.size(), self.geometry.positions());
        let step = RESPONSES.div_ceil(down * across * (2 * self.pairs()).max(self.geometry.patch_length()));
        for (part, features) in features.chunks_mut(step * size).enumerate() {
            let own: Vec<usize> = (first + part * step..).take(features.len() / size).collect();
            let own = pictures.select(&own).to_tensor(device)?;
            let values = if rows > 1 { module.views(&own)? } else { module.forward(&own)? };
            let levels = (values * f64::from(LEVELS))?.round()?;
            features.copy_from_slice(&levels.to_dtype(DType::U8)?.flatten_all()?.to_vec1()?);
        }
        Ok(())
    }

    pub(crate) fn describe(&self) -> String {
        let Geometry { shrink, side, grid, .. } = self.geometry;
        let filters = self.size() / (2 * grid * grid);
        let shrunk =
            if shrink > 1 { format!(" of the picture shrunk {shrink} times") } else { String::new() };
        let mirror = if self.symmetric { "the same" } else { "different" };
        let Views { count, shift } = self.views;
        let views = if count > 1 {
            format!(", averaged over {count} views with shifts of {shift}")
        } else {
            String::new()
        };
        format!(
            "a patch basis of {filters} filters on {side} x {side} patches{shrunk}, pooled over {grid} x {grid} regions{views}: {} features, {mirror} for a mirror image",
            self.size()
        )
    }
}
