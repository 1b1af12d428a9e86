//! The batch-hard triplet loss (Hermans, Beyer and Leibe, 2017): each row is an anchor, with the farthest row of
//! its own label as the positive, and the nearest row of another label as the negative.

use candle_core::{Device, Result, Tensor, bail};
use faer::{Accum, MatMut, MatRef};

use super::Options;
use super::apply::rows_and_width;
use super::fused::runs_kernel;
use super::labels::{integers, zero_padding};
use super::triplet::of_triplets;
use super::weighting::{Weighting, filled};
use crate::simd::{math, vectorize};
use crate::tensors::Elements;
use crate::tensors::multiply;

/// Anchors whose products with all rows are held at a time.
const BLOCK: usize = 256;

/// The [`triplet`](super::triplet()) loss of each row with its hardest positive and negative in the batch, for
/// `embeddings` [..., features] and `labels` `[...]` of any integers.
///
/// A row with no positive or no negative does not count, and the mean of no rows is 0. Padding is neither an
/// anchor nor anyone's partner.
pub fn hardest_triplet(embeddings: &Tensor, labels: &Tensor, options: &Options) -> Result<Tensor> {
    options.check(&[])?;
    let (shape, features) = rows_and_width(embeddings)?;
    let mut weighting = Weighting::new(embeddings, shape, options)?;
    if labels.dims() != shape {
        bail!("these rows need labels of shape {shape:?}, not {:?}", labels.dims());
    }
    let (labels, rows) = (integers(labels)?.flatten_all()?, embeddings.to_dtype(weighting.working)?);
    let mut rows = if rows.rank() == 2 { rows.contiguous()? } else { rows.reshape(((), features))? };
    let partners = if runs_kernel(embeddings, options) {
        Partners::by_kernel(Elements::of(&rows)?.get()?, &labels.to_vec1()?, options.ignore_index)?
    } else {
        let kept = options.ignore_index.map(|padding| labels.ne(padding)).transpose()?;
        rows = zero_padding(&rows, kept.as_ref())?;
        Partners::by_formula(&rows.detach(), &labels, kept.as_ref())?
    };
    weighting.weigh(&partners.has_both)?;
    weighting.mean_of_nothing = 0.0;
    let (positives, negatives) =
        (rows.index_select(&partners.positives, 0)?, rows.index_select(&partners.negatives, 0)?);
    of_triplets([&rows, &positives, &negatives], weighting, options)
}

/// For each anchor, `[rows]`.
struct Partners {
    positives: Tensor,
    negatives: Tensor,
    has_both: Tensor,
}

// Both forms order an anchor's partners by `‖x‖² − 2 a·x`, which is the squared distance less `‖a‖²`. Rows are
// taken about the first, so that a common offset costs no digits.
impl Partners {
    fn by_formula(rows: &Tensor, labels: &Tensor, kept: Option<&Tensor>) -> Result<Self> {
        let rows = rows.broadcast_sub(&rows.narrow(0, 0, 1)?)?;
        let distances = (rows.matmul(&rows.t()?)? * -2.0)?.broadcast_add(&rows.sqr()?.sum(1)?)?;
        let (anchors, numbers) =
            (labels.unsqueeze(1)?, Tensor::arange(0, rows.dim(0)? as u32, rows.device())?);
        let mut is_positive =
            (anchors.broadcast_eq(labels)? * numbers.unsqueeze(1)?.broadcast_ne(&numbers)?)?;
        let mut is_negative = anchors.broadcast_ne(labels)?;
        if let Some(kept) = kept {
            (is_positive, is_negative) = (is_positive.broadcast_mul(kept)?, is_negative.broadcast_mul(kept)?);
        }
        // On a card, the best of no partners need not be a row's number.
        let last = rows.dim(0)? as u32 - 1;
        Ok(Self {
            positives: is_positive
                .where_cond(&distances, &filled(&distances, f64::NEG_INFINITY)?)?
                .argmax(1)?
                .minimum(last)?,
            negatives: is_negative
                .where_cond(&distances, &filled(&distances, f64::INFINITY)?)?
                .argmin(1)?
                .minimum(last)?,
            has_both: (is_positive.max(1)? * is_negative.max(1)?)?,
        })
    }

    fn by_kernel(rows: &[f32], labels: &[i64], padding: Option<i64>) -> Result<Self> {
        let (count, features) = (labels.len(), rows.len() / labels.len());
        let kept: Vec<usize> = (0..count).filter(|&row| Some(labels[row]) != padding).collect();
        let (row, mut moved) =
            (|row: usize| &rows[row * features..][..features], Vec::with_capacity(rows.len()));
        kept.iter()
            .for_each(|&own| moved.extend(row(own).iter().zip(row(kept[0])).map(|(x, first)| x - first)));
        let squares: Vec<f32> = moved.chunks_exact(features).map(|row| math::length(row).powi(2)).collect();
        let labels: Vec<i64> = kept.iter().map(|&row| labels[row]).collect();
        let all = MatRef::from_row_major_slice(&moved, kept.len(), features);

        let (mut positives, mut negatives, mut has_both) =
            (vec![0u32; count], vec![0u32; count], vec![0f32; count]);
        let mut products = vec![0.0; BLOCK.min(kept.len()) * kept.len()];
        for first in (0..kept.len()).step_by(BLOCK) {
            let anchors = BLOCK.min(kept.len() - first);
            let products = &mut products[..anchors * kept.len()];
            let to = MatMut::from_row_major_slice_mut(products, anchors, kept.len());
            multiply(to, Accum::Replace, all.subrows(first, anchors), all.transpose());
            for (anchor, products) in (first..).zip(products.chunks_exact(kept.len())) {
                if let Some([positive, negative]) = hardest(anchor, products, &squares, &labels) {
                    let row = kept[anchor];
                    (positives[row], negatives[row], has_both[row]) =
                        (kept[positive] as u32, kept[negative] as u32, 1.0);
                }
            }
        }
        let places = |places| Tensor::from_vec(places, count, &Device::Cpu);
        let has_both = Tensor::from_vec(has_both, count, &Device::Cpu)?;
        Ok(Self { positives: places(positives)?, negatives: places(negatives)?, has_both })
    }
}

/// An anchor's farthest positive and nearest negative, if it has both.
fn hardest(anchor: usize, products: &[f32], squares: &[f32], labels: &[i64]) -> Option<[usize; 2]> {
    let (mut farthest, mut nearest) = (i64::MIN, i64::MAX);
    vectorize(
        #[inline(always)]
        || {
            let own = labels[anchor];
            for (row, ((product, square), &label)) in products.iter().zip(squares).zip(labels).enumerate() {
                // One integer that orders as the distance does and ends in the row, so that the search vectorises.
                let bits = (square - 2.0 * product).to_bits() as i32;
                let key = i64::from(bits ^ ((bits >> 31) & i32::MAX)) << 32 | row as i64;
                farthest = farthest.max(if (label == own) & (row != anchor) { key } else { i64::MIN });
                nearest = nearest.min(if label == own { i64::MAX } else { key });
            }
        },
    );
    (farthest != i64::MIN && nearest != i64::MAX).then(|| [farthest, nearest].map(|key| key as u32 as usize))
}
