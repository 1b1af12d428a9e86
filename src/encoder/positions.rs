//! Position embeddings that are computed from a checkpoint's own.

use candle_core::{Device, Tensor};

use crate::Result;

/// MPNet's buckets of distances, half for each direction, and the distance from which all share the last.
pub(super) const BUCKETS: usize = 32;
const FARTHEST: f32 = 128.0;

/// A square grid of embeddings [places, width] at another `side`, by PyTorch's bicubic interpolation.
pub(super) fn resize(grid: &Tensor, side: usize) -> Result<Tensor> {
    let (old, width) = (grid.dim(0)?.isqrt(), grid.dim(1)?);
    let mut weights = vec![0f32; side * old];
    for (place, weights) in weights.chunks_exact_mut(old).enumerate() {
        let centre = (place as f32 + 0.5) * old as f32 / side as f32 - 0.5;
        for source in (-1..=2).map(|offset| centre.floor() + offset as f32) {
            weights[(source.max(0.0) as usize).min(old - 1)] += cubic((source - centre).abs());
        }
    }
    let weights = Tensor::from_vec(weights, (side, old), &Device::Cpu)?;
    let rows = weights.matmul(&grid.reshape((old, old * width))?)?.reshape((side, old, width))?;
    Ok(weights.broadcast_matmul(&rows)?.reshape((side * side, width))?)
}

/// The cubic convolution kernel of Keys (1981), up to a distance of 2.
fn cubic(distance: f32) -> f32 {
    const A: f32 = -0.75;
    if distance <= 1.0 {
        ((A + 2.0) * distance - (A + 3.0)) * distance * distance + 1.0
    } else {
        A * (((distance - 5.0) * distance + 8.0) * distance - 4.0)
    }
}

/// From `buckets` [buckets, heads], each head's bias by `reach + query − key`. Near distances have a bucket each,
/// and far ones share buckets of growing width (Raffel et al., 2020).
pub(super) fn relative_bias(buckets: &Tensor, reach: usize) -> Result<Vec<f32>> {
    let (half, near) = (BUCKETS / 2, BUCKETS / 4);
    let bucket = |place: usize| {
        let distance = place.abs_diff(reach);
        let growth = (distance as f32 / near as f32).log2() / (FARTHEST / near as f32).log2();
        let own = if distance < near { distance } else { near + (growth * (half - near) as f32) as usize };
        (own.min(half - 1) + if place < reach { half } else { 0 }) as u32
    };
    let places = Tensor::from_iter((0..2 * reach).map(bucket), &Device::Cpu)?;
    Ok(buckets.index_select(&places, 0)?.t()?.flatten_all()?.to_vec1()?)
}
