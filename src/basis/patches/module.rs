//! The patch basis in plain tensor operations.

use candle_core::{D, DType, Device, Module, Result, Tensor};

use super::views::Pooling;
use super::{CONTRAST_FLOOR, Geometry, LEVELS, Patches};

/// A model's patch basis as a candle layer, from [`Model::patch_layers`](crate::Model::patch_layers).
///
/// It takes pixels from 0 to 1, as [pictures, channels, height, width] or with each picture flattened,
/// and gives `f32` features [pictures, features]. They are those of the vector kernels before rounding.
/// Each picture's response maps are held in memory, a few megabytes each, so feed it small batches.
#[derive(Clone, Debug)]
pub struct PatchFeatures {
    geometry: Geometry,
    /// [components, channels, side, side].
    whitening: Tensor,
    /// [1, channels, side, side]: a patch's mean.
    average: Tensor,
    /// [components, mirror · pairs].
    filters: Tensor,
    /// [regions, positions]: each region's mean.
    pooling: Tensor,
    /// [views · regions of the grid]: a row of `pooling`.
    places: Tensor,
    /// The same for each one's mirror image, if the features are to be the same in a mirror.
    opposites: Option<Tensor>,
    threshold: f64,
}

impl PatchFeatures {
    pub(super) fn new(basis: &Patches, device: &Device) -> Result<Self> {
        let (geometry, components) = (basis.geometry, basis.components());
        let (channels, side, [down, across]) = (geometry.input.channels, geometry.side, geometry.positions());
        let plain = Tensor::from_slice(&basis.filters, (basis.pairs(), components), device)?;
        let halves = plain.chunk(2, 1)?;
        let mirrored = Tensor::cat(&[&halves[0], &halves[1].neg()?], 1)?;
        let (Pooling { regions, places }, mut pooling) = (basis.views.pooling(&geometry), Vec::new());
        for [rows, columns] in &regions {
            let share = ((rows.len() * columns.len()) as f32).recip();
            let inside = |at: usize| rows.contains(&(at / across)) && columns.contains(&(at % across));
            pooling.extend((0..down * across).map(|at| if inside(at) { share } else { 0.0 }));
        }
        let listed = |side: usize| Tensor::from_iter(places.iter().map(|pair| pair[side] as u32), device);
        Ok(Self {
            geometry,
            whitening: Tensor::from_slice(&basis.whitening, (components, channels, side, side), device)?,
            average: (Tensor::ones((1, channels, side, side), DType::F32, device)?
                / geometry.patch_length() as f64)?,
            filters: Tensor::cat(&[plain, mirrored], 0)?.t()?.contiguous()?,
            pooling: Tensor::from_vec(pooling, (regions.len(), down * across), device)?,
            places: listed(0)?,
            opposites: basis.symmetric.then(|| listed(1)).transpose()?,
            threshold: basis.threshold.into(),
        })
    }

    /// [pictures, positions, components]: each patch centred, of even contrast and whitened.
    fn whitened(&self, pictures: &Tensor) -> Result<Tensor> {
        let Geometry { input, shrink, .. } = self.geometry;
        let (shape, [top, left]) = (self.geometry.shape(), self.geometry.margins());
        let dimensions = [pictures.dim(0)?, input.channels, input.height, input.width];
        if pictures.dims() != dimensions && pictures.dims() != [dimensions[0], input.features()] {
            candle_core::bail!(
                "the patch basis takes pictures of the shape {dimensions:?}, not {:?}",
                pictures.dims()
            );
        }
        if !pictures.dtype().is_float() {
            candle_core::bail!(
                "the patch basis takes floats from 0 to 1; convert the pixels and divide by 255"
            );
        }
        let pixels = pictures.to_dtype(DType::F32)?.reshape(&dimensions)?;
        let pixels = pixels.narrow(2, top, shape.height * shrink)?.narrow(3, left, shape.width * shrink)?;
        let pixels = pixels.contiguous()?.avg_pool2d(shrink)?;
        let pixels = pixels.broadcast_sub(&pixels.mean_keepdim((1, 2, 3))?)?;
        let convolve = |maps: &Tensor, kernel: &Tensor| maps.conv2d(kernel, 0, 1, 1, 1);
        let variance =
            (convolve(&pixels.sqr()?, &self.average)? - convolve(&pixels, &self.average)?.sqr()?)?;
        let contrast = (variance.relu()? + f64::from(CONTRAST_FLOOR))?.sqrt()?;
        convolve(&pixels, &self.whitening)?.broadcast_div(&contrast)?.flatten_from(2)?.t()?.contiguous()
    }

    /// [pictures, views, features].
    pub(super) fn views(&self, pictures: &Tensor) -> Result<Tensor> {
        let whitened = self.whitened(pictures)?;
        let (count, positions, _) = whitened.dims3()?;
        let responses = whitened.flatten_to(1)?.matmul(&self.filters)?.reshape((count, positions, ()))?;
        let pool = |sign: f64| {
            let means = self.pooling.broadcast_matmul(&responses.affine(sign, -self.threshold)?.relu()?)?;
            // The tiny term keeps the square root's slope finite.
            (means + 1e-12)?.sqrt()?.reshape((count, self.pooling.dim(0)?, 2, ()))
        };
        // [pictures, region, mirror, sign, filter].
        let all = Tensor::stack(&[pool(1.0)?, pool(-1.0)?], D::Minus2)?.contiguous()?;
        let mut features = all.index_select(&self.places, 1)?;
        if let Some(opposites) = &self.opposites {
            let mirrored = all.index_select(opposites, 1)?.narrow(2, 1, 1)?;
            features = ((features.narrow(2, 0, 1)? + mirrored)? * 0.5)?;
        }
        let views = self.places.dim(0)? / self.geometry.grid.pow(2);
        features.reshape((count, views, ()))?.minimum(255.0 / LEVELS)
    }
}

impl Module for PatchFeatures {
    fn forward(&self, pictures: &Tensor) -> Result<Tensor> {
        self.views(pictures)?.mean(1)
    }
}
