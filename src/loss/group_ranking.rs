//! The public loss of every pair that relevance implies. `groups.rs` has the method.

use candle_core::{DType, Device, Result, Tensor, bail};

use super::labels::integers;
use super::{Groups, Options, Reduction};
use crate::tensors::attach;

/// `max(0, margin − s_i + s_j)²` over all pairs of one group with `relevance_i > relevance_j`.
///
/// `scores`, `relevance` and the integer `groups` have one entry for each row. A row whose relevance is the
/// `ignore_index` is padding. A pair weighs the product of its rows' weights; the reduction is the mean or sum
/// over pairs. It takes `O(n log n)` time by sorting, so it is the one loss that copies its inputs to the CPU.
pub fn group_ranking(
    scores: &Tensor,
    relevance: &Tensor,
    groups: &Tensor,
    options: &Options,
) -> Result<Tensor> {
    options.check(&[])?;
    let on_host = |tensor: &Tensor| tensor.detach().to_device(&Device::Cpu)?.flatten_all();
    let floats = |tensor: &Tensor| on_host(tensor)?.to_dtype(DType::F64)?.to_vec1::<f64>();
    let (relevance, groups, rows) =
        (floats(relevance)?, integers(&on_host(groups)?)?.to_vec1::<i64>()?, scores.elem_count());
    let weights = options.weights.as_ref().map_or(Ok(vec![1.0; rows]), floats)?;
    if [relevance.len(), groups.len(), weights.len()] != [rows; 3] || rows == 0 {
        bail!("scores, relevance, groups and weights must each have one entry for each of {rows} rows");
    }
    let padding = options.ignore_index.map(|index| index as f64);
    let mut order: Vec<usize> = (0..rows).filter(|&row| Some(relevance[row]) != padding).collect();
    order.sort_by_key(|&row| groups[row]);
    let numbered = (0..).zip(order.chunk_by(|&a, &b| groups[a] == groups[b]));
    let members = numbered.flat_map(|(group, rows)| rows.iter().map(move |&row| (group, row)));
    let loss = Groups::new(members.map(|(group, row)| (group, relevance[row], weights[row])), options.margin);
    let divisor = match options.reduction {
        Reduction::Mean => loss.total_weight().max(f64::MIN_POSITIVE),
        Reduction::Sum => 1.0,
        Reduction::None => bail!("group_ranking does not list its pairs; reduce by the mean or the sum"),
    };

    let (values, mut gradient) = (floats(scores)?, vec![0.0; rows]);
    let (sum, slopes) = loss.sum_and_slopes(&order.iter().map(|&row| values[row]).collect::<Vec<_>>());
    order.iter().zip(slopes).for_each(|(&row, slope)| gradient[row] = slope / divisor);
    let like_scores = |tensor: Tensor| tensor.to_dtype(scores.dtype())?.to_device(scores.device());
    let gradient = like_scores(Tensor::from_vec(gradient, scores.shape(), &Device::Cpu)?)?;
    attach(like_scores(Tensor::new(sum / divisor, &Device::Cpu)?)?, &[scores], move |upstream| {
        Ok([Some(gradient.broadcast_mul(upstream)?), None, None])
    })
}
