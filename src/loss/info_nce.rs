//! InfoNCE (van den Oord, Li and Vinyals, 2018): `−log softmax_j(cos(q_i, k_j) / τ)` at `j = i`. Each query must
//! pick its own key from all the keys of the batch.

use candle_core::{Device, Result, Tensor, bail};

use super::apply::{as_rows, rows_and_width};
use super::fused::runs_kernel;
use super::options::Extra;
use super::{Options, linear_cross_entropy, working_type};
use crate::simd::{math, vectorize};
use crate::tensors::{Elements, attach};

/// The least length that a row is divided by, as in PyTorch's `normalize`.
const SHORTEST: f64 = 1e-12;

/// The cross-entropy of each query's cosines with all keys, over the `temperature`, against its own key.
///
/// `queries` and `keys` are [..., features]. The first keys belong to the queries, in order; any more are
/// negatives for all. It is sentence-transformers' `MultipleNegativesRankingLoss`, whose temperature is 0.05.
/// For CLIP's loss, average it with the arguments swapped.
pub fn info_nce(queries: &Tensor, keys: &Tensor, temperature: f64, options: &Options) -> Result<Tensor> {
    options.check(&[Extra::Smoothing])?;
    if !(temperature > 0.0 && temperature.is_finite()) {
        bail!("the temperature must be above 0, not {temperature}");
    }
    let (shape, features) = rows_and_width(queries)?;
    let are_floats = queries.dtype().is_float() && keys.dtype().is_float();
    if !are_floats
        || rows_and_width(keys)?.1 != features
        || !(1..=keys.elem_count()).contains(&queries.elem_count())
    {
        bail!(
            "queries and keys must be floats of one width, with a key for each query, not {:?} {:?} and {:?} {:?}",
            queries.dtype(),
            queries.dims(),
            keys.dtype(),
            keys.dims()
        );
    }
    let labels =
        Tensor::arange(0, (queries.elem_count() / features) as u32, queries.device())?.reshape(shape)?;
    let with_length = if runs_kernel(queries, options) { by_kernel } else { by_formula };
    let working = working_type(queries);
    let hidden = with_length(&queries.to_dtype(working)?, features, temperature.recip())?;
    let weight = with_length(&keys.to_dtype(working)?, features, 1.0)?;
    let weight = if weight.rank() == 2 { weight } else { weight.reshape(((), features))? };
    let options = Options { ignore_index: None, ..options.clone() };
    linear_cross_entropy(&hidden, &weight, None, &labels, &options)?.to_dtype(queries.dtype())
}

/// Scales each row to the given `length`.
fn by_formula(rows: &Tensor, features: usize, length: f64) -> Result<Tensor> {
    let flat = as_rows(rows, features)?;
    let lengths = flat.sqr()?.sum_keepdim(1)?.maximum(SHORTEST * SHORTEST)?.sqrt()?;
    flat.broadcast_div(&(lengths / length)?)?.reshape(rows.shape())
}

/// The same. With `y = f x` and `f = length / ‖x‖`, a gradient `g` of `y` gives `f (g − y (g·y) / length²)`.
fn by_kernel(rows: &Tensor, features: usize, length: f64) -> Result<Tensor> {
    let (mut scaled, mut factors) = (rows.detach().flatten_all()?.to_vec1::<f32>()?, Vec::new());
    vectorize(
        #[inline(always)]
        || {
            for row in scaled.chunks_exact_mut(features) {
                let factor = length as f32 / math::length(row).max(SHORTEST as f32);
                row.iter_mut().for_each(|value| *value *= factor);
                factors.push(factor);
            }
        },
    );
    let scaled = Tensor::from_vec(scaled, rows.shape(), &Device::Cpu)?;
    attach(scaled.clone(), &[rows], move |upstream| {
        let (mut gradient, elements) = (upstream.flatten_all()?.to_vec1::<f32>()?, Elements::of(&scaled)?);
        let rows = gradient.chunks_exact_mut(features).zip(elements.get::<f32>()?.chunks_exact(features));
        vectorize(
            #[inline(always)]
            || {
                for ((gradient, row), factor) in rows.zip(&factors) {
                    let along = math::sum_pairs(gradient, row, |g, y| g * y) / (length * length) as f32;
                    gradient.iter_mut().zip(row).for_each(|(g, y)| *g = factor * (*g - along * y));
                }
            },
        );
        Ok([Some(Tensor::from_vec(gradient, scaled.shape(), &Device::Cpu)?), None, None])
    })
}
