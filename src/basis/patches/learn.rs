//! Learns the whitening and the filters from a sample of patches. No labels are used.

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatMut, MatRef, Par, Side};
use rand::RngExt;
use rayon::prelude::*;

use super::{CONTRAST_FLOOR, Geometry};
use crate::cluster::Cluster;
use crate::error::refuse;
use crate::simd::correlate::TILE;
use crate::simd::{math, vectorize};
use crate::system::random::{sample, seeded};
use crate::{Matrix, Result};

/// The size of the sample.
const PATCHES_PER_PAIR: usize = 100;
const FEWEST_PATCHES: usize = 20_000;
const MOST_PATCHES: usize = 400_000;
/// The patches taken from each sampled picture, if there are enough pictures.
const PATCHES_PER_PICTURE: usize = 16;
/// Patches that one task multiplies at a time.
const BLOCK: usize = 256;
/// Principal components to keep. On CIFAR-10 twice as many were no more accurate.
const MOST_COMPONENTS: usize = 36;
/// Added to each component's variance, so that whitening does not magnify noise.
const DAMPING: f64 = 0.3;
/// A component of less variance is taken to have none.
const LEAST_VARIANCE: f64 = 1e-4;
/// Rounds of k-means.
const ROUNDS: usize = 8;

/// Enough random patches of all processes' pictures to learn `pairs` filters from, centred and of even
/// contrast: [patches, patch length].
pub(super) fn sample_patches(
    pictures: &Matrix,
    geometry: &Geometry,
    pairs: usize,
    seed: u64,
    cluster: &dyn Cluster,
) -> Vec<f32> {
    let count = (PATCHES_PER_PAIR * pairs).clamp(FEWEST_PATCHES, MOST_PATCHES);
    let counts = cluster.gather(pictures.rows());
    let (before, total) = (counts[..cluster.rank()].iter().sum::<usize>(), counts.iter().sum());
    let (mut random, [down, across], offsets) = (seeded(seed), geometry.positions(), geometry.offsets());
    let rows = sample(&mut random, total, count.div_ceil(PATCHES_PER_PICTURE));
    let (each, mut pixels, mut patches) = (count.div_ceil(rows.len()), Vec::new(), Vec::new());
    for row in rows {
        let mut random = seeded(random.random());
        let Some(row) = row.checked_sub(before).filter(|&row| row < pictures.rows()) else { continue };
        geometry.read(pictures, row, &mut pixels);
        for _ in 0..each {
            let corner =
                random.random_range(0..down) * geometry.shape().width + random.random_range(0..across);
            let patch = offsets.iter().map(|offset| pixels[corner + offset]);
            let mean = patch.clone().sum::<f64>() / offsets.len() as f64;
            let variance =
                patch.clone().map(|pixel| (pixel - mean).powi(2)).sum::<f64>() / offsets.len() as f64;
            let factor = (variance + f64::from(CONTRAST_FLOOR)).sqrt().recip();
            patches.extend(patch.map(|pixel| ((pixel - mean) * factor) as f32));
        }
    }
    bytemuck::pod_collect_to_vec(&cluster.gather_bytes(bytemuck::cast_slice(&patches).to_vec()).concat())
}

/// The leading principal components of the patches and their mirror images, each divided by its spread:
/// [components, patch length]. A mirror keeps the first half and negates the second.
pub(super) fn whitening(patches: &[f32], geometry: &Geometry) -> Result<Vec<f32>> {
    let (length, side) = (geometry.patch_length(), geometry.side);
    let count = patches.len() / length;
    let half = (length / 2).next_multiple_of(TILE).min(MOST_COMPONENTS / 2);
    let (rows, mut moments) =
        (MatRef::from_row_major_slice(patches, count, length), Mat::zeros(length, length));
    matmul(&mut moments, Accum::Replace, rows.transpose(), rows, (count as f32).recip(), Par::Seq);
    let mirror = |j: usize| j / side * side + side - 1 - j % side;
    let mut projection = vec![0.0; 2 * half * length];
    for (sign, projection) in [1.0, -1.0].into_iter().zip(projection.chunks_exact_mut(half * length)) {
        let row = |i: usize, j: usize| f64::from(moments[(i, j)]) + sign * f64::from(moments[(i, mirror(j))]);
        let part = Mat::from_fn(length, length, |i, j| (row(i, j) + sign * row(mirror(i), j)) / 4.0);
        let Ok(eigen) = part.self_adjoint_eigen(Side::Lower) else {
            refuse!(Data, "the patches cannot be whitened; scale the pixels to lie from 0 to 1")
        };
        // Directions without variance are left as zeros: they need be neither centred, even nor odd.
        let strongest = (0..length).rev().filter(|&index| eigen.S()[index] > LEAST_VARIANCE);
        for (index, component) in strongest.zip(projection.chunks_exact_mut(length)) {
            let (vector, spread) = (eigen.U().col(index), (eigen.S()[index] + DAMPING).sqrt());
            let mean = vector.sum() / length as f64;
            component
                .iter_mut()
                .zip(vector.iter())
                .for_each(|(to, value)| *to = ((value - mean) / spread) as f32);
        }
    }
    Ok(projection)
}

/// `left · rightᵀ`, for two arrays of rows of `length`.
fn products(left: &[f32], right: &[f32], length: usize) -> Vec<f32> {
    let [left, right] =
        [left, right].map(|rows| MatRef::from_row_major_slice(rows, rows.len() / length, length));
    let mut products = vec![0.0; left.nrows() * right.nrows()];
    let to = MatMut::from_column_major_slice_mut(&mut products, right.nrows(), left.nrows());
    matmul(to, Accum::Replace, right, left.transpose(), 1.0, Par::Seq);
    products
}

/// Spherical k-means (Coates and Ng, 2012) on the whitened patches, in which a filter also stands for its
/// negative and its mirror image. Returns [pairs, components], each of length 1 or 0.
pub(super) fn filters(
    patches: &[f32],
    projection: &[f32],
    length: usize,
    pairs: usize,
    seed: u64,
) -> Vec<f32> {
    let (components, half) = (projection.len() / length, projection.len() / length / 2);
    let whitened: Vec<f32> = patches
        .par_chunks(BLOCK * length)
        .flat_map_iter(|block| products(block, projection, length))
        .collect();
    // Flat patches, such as a plain background, point nowhere.
    let lively: Vec<&[f32]> = whitened.chunks_exact(components).filter(|patch| norm(patch) > 1.0).collect();
    let mut filters = vec![0.0; pairs * components];
    for (filter, index) in
        filters.chunks_exact_mut(components).zip(sample(&mut seeded(seed), lively.len(), pairs))
    {
        filter.copy_from_slice(lively[index]);
    }
    normalise(&mut filters, components);
    let halves = |rows: &[f32]| -> [Vec<f32>; 2] {
        [0, 1].map(|part| rows.chunks_exact(half).skip(part).step_by(2).flatten().copied().collect())
    };
    for _ in 0..ROUNDS {
        let centres = halves(&filters);
        let assign = |block: &[&[f32]]| {
            let block = halves(&block.concat());
            let [even, odd] = [0, 1].map(|part| products(&block[part], &centres[part], half));
            even.chunks_exact(pairs).zip(odd.chunks_exact(pairs)).map(nearest).collect::<Vec<_>>()
        };
        let assigned: Vec<_> = lively.par_chunks(BLOCK / 4).flat_map_iter(assign).collect();
        for (patch, (index, signs)) in lively.iter().zip(assigned) {
            let filter = &mut filters[index * components..][..components];
            for ((filter, patch), sign) in
                filter.chunks_exact_mut(half).zip(patch.chunks_exact(half)).zip(signs)
            {
                filter.iter_mut().zip(patch).for_each(|(sum, value)| *sum += sign * value);
            }
        }
        normalise(&mut filters, components);
    }
    filters
}

/// The filter with the largest of the responses `±even ± odd`, and those two signs.
fn nearest((even, odd): (&[f32], &[f32])) -> (usize, [f32; 2]) {
    let index = vectorize(
        #[inline(always)]
        || {
            let strengths: Vec<f32> =
                even.iter().zip(odd).map(|(even, odd)| even.abs() + odd.abs()).collect();
            let most = math::max(&strengths);
            strengths.iter().position(|&strength| strength == most).unwrap_or(0)
        },
    );
    (index, [even[index].signum(), odd[index].signum()])
}

pub(super) fn norm(values: &[f32]) -> f32 {
    values.iter().map(|value| value * value).sum::<f32>().sqrt()
}

fn normalise(filters: &mut [f32], components: usize) {
    for filter in filters.chunks_exact_mut(components) {
        let length = norm(filter).max(1e-12);
        filter.iter_mut().for_each(|value| *value /= length);
    }
}
