//! The public losses of listed pairs. As with labels, only the CPU checks them; see `labels.rs`.

use candle_core::{DType, Result, Tensor, bail};

use super::apply::{as_rows, by_kernel, rows_and_width};
use super::fused::runs_kernel;
use super::labels::{integers, within};
use super::pairs::differences;
use super::weighting::Weighting;
use super::{Curve, Options, Pairs, RowLoss};

/// `s_i − s_j` for each of the `pairs` [pairs, 2] of items `(i, j)`, from `scores` `[items]`.
///
/// Item ranking (RankSVM) is any per-output loss of these, with all signs +1:
///
/// ```
/// # use candle_core::{Device::Cpu, Tensor};
/// # use candle_linear::loss;
/// let leads = loss::pair_differences(&Tensor::new(&[2f32, 1.5, 0.], &Cpu)?, &Tensor::new(&[[0u32, 1], [0, 2]], &Cpu)?)?;
/// let loss = loss::binary_hinge(&leads, &leads.ones_like()?, &Default::default())?;
/// assert_eq!(loss.to_scalar::<f32>()?, 0.25);
/// # Ok::<(), candle_core::Error>(())
/// ```
pub fn pair_differences(scores: &Tensor, pairs: &Tensor) -> Result<Tensor> {
    if pairs.dims2()?.1 != 2 {
        bail!("pairs must have the shape [pairs, 2], not {:?}", pairs.dims());
    }
    let (pairs, items) = (integers(pairs)?, scores.elem_count());
    if pairs.elem_count() == 0 {
        return scores.flatten_all()?.narrow(0, 0, 0);
    }
    if pairs.device().is_cpu() || items == 0 {
        let places = pairs.flatten_all()?.to_vec1::<i64>()?;
        if let Some(place) = places.iter().find(|&&place| place as u64 >= items as u64) {
            bail!("a pair names item {place}, but there are {items} scores");
        }
    }
    let pairs = pairs.to_device(scores.device())?;
    let side = |side| within(&column(&pairs, side)?, items, scores.dtype());
    let ((winners, first), (losers, second)) = (side(0)?, side(1)?);
    differences(scores, &winners.to_dtype(DType::U32)?, &losers.to_dtype(DType::U32)?)? * (first * second)?
}

fn column(table: &Tensor, column: usize) -> Result<Tensor> {
    table.narrow(1, column, 1)?.squeeze(1)?.contiguous()
}

impl<C: Curve> Pairs<C> {
    pub(super) fn apply(curve: C, scores: &Tensor, pairs: &Tensor, options: &Options) -> Result<Tensor> {
        options.check(&[])?;
        let (shape, classes) = rows_and_width(scores)?;
        let weighting = Weighting::new(scores, shape, options)?;
        if pairs.dims2()?.1 != 3 {
            bail!(
                "pairs must have the shape [pairs, 3], listing (row, winner, loser), not {:?}",
                pairs.dims()
            );
        }
        let (size, is_empty) = ((weighting.rows(), classes), pairs.elem_count() == 0);
        let is_checked = pairs.device().is_cpu() && !is_empty;
        let listed = if is_checked { listed(&integers(pairs)?, size, options)? } else { Vec::new() };
        if runs_kernel(scores, options) && (is_checked || is_empty) {
            return by_kernel(Self::new(curve, size, listed), scores, weighting);
        }
        let targets = match is_empty {
            true => vec![pairs.clone()],
            false => {
                on_device(&integers(pairs)?.to_device(scores.device())?, size, options, weighting.working)?
            }
        };
        weighting.reduce(
            &Self::new(curve, (0, classes), Vec::new()).formula(&as_rows(scores, classes)?, &targets)?,
        )
    }
}

/// The pairs as [`Pairs::new`] takes them, checked.
fn listed(
    pairs: &Tensor,
    (rows, classes): (usize, usize),
    options: &Options,
) -> Result<Vec<(usize, usize, f64)>> {
    let mut places = Vec::new();
    for triple in pairs.flatten_all()?.to_vec1::<i64>()?.as_chunks::<3>().0 {
        if Some(triple[1]) == options.ignore_index {
            continue;
        }
        let [row, winner, loser] = triple.map(|index| usize::try_from(index).unwrap_or(usize::MAX));
        if row >= rows || winner.max(loser) >= classes || winner == loser {
            bail!("the pair {triple:?} must name one of {rows} rows and two of {classes} classes");
        }
        places.push((row * classes + winner, row * classes + loser, 1.0));
    }
    Ok(places)
}

/// The pairs as the formula takes them. Padding weighs 0, and a pair that is out of range NaN.
fn on_device(
    pairs: &Tensor,
    (rows, classes): (usize, usize),
    options: &Options,
    dtype: DType,
) -> Result<Vec<Tensor>> {
    let (rows, of_rows) = within(&column(pairs, 0)?, rows, dtype)?;
    let (winners, of_winners) = within(&column(pairs, 1)?, classes, dtype)?;
    let (losers, of_losers) = within(&column(pairs, 2)?, classes, dtype)?;
    let mut weights = ((of_rows * of_winners)? * of_losers)?;
    if let Some(padding) = options.ignore_index {
        weights = column(pairs, 1)?.ne(padding)?.where_cond(&weights, &weights.zeros_like()?)?;
    }
    let starts = rows.broadcast_mul(&Tensor::new(classes as i64, pairs.device())?)?;
    let place = |classes: Tensor| (&starts + classes)?.to_dtype(DType::U32);
    Ok(vec![place(winners)?, place(losers)?, rows.to_dtype(DType::U32)?, weights])
}
