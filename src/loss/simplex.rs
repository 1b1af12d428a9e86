//! What softmax and the max rule share in `f64`. Both are a maximum over the probability simplex,
//! `max_p ⟨p, m⟩ − Ω(p)`, of each rival's shortfall `m_c = margin − z_c` and the label's 0. A rival's dual
//! is `−p_c`, and the label has the probability that is left.

use candle_core::{Result, Tensor};

use super::exact::rounding;
use crate::simd::real;

/// The shortfall of a margin. The label's margin is infinite.
#[inline(always)]
pub(super) fn shortfall(z: f64, margin: f64) -> f64 {
    if z == f64::INFINITY { 0.0 } else { margin - z }
}

/// The rivals' total probability, or infinity unless one row's duals are certainly in the domain.
#[inline(always)]
pub(super) fn rivals_total(duals: &[f64]) -> f64 {
    let total = -real::sum(duals);
    let is_inside = duals.iter().fold(true, |inside, &dual| inside & (dual <= 0.0));
    if is_inside && total <= 1.0 - rounding(duals.len()) { total } else { f64::INFINITY }
}

/// Moves each row's duals into the domain, with room for the rounding of their sum.
#[inline(always)]
pub(super) fn restrict(duals: &mut [f64], classes: usize) {
    let most = 1.0 - rounding(3 * classes);
    for row in duals.chunks_exact_mut(classes) {
        row.iter_mut().for_each(|dual| *dual = dual.clamp(-1.0, 0.0));
        let total = -real::sum(row);
        if total > most {
            row.iter_mut().for_each(|dual| *dual *= most / total);
        }
    }
}

/// Multiplies by `diag(u) − u uᵀ / Σ u`, where `u` is a row's curvature, the label's included.
pub(super) fn hessian_times(curvature: &[f64], change: &mut [f64], classes: usize) {
    for (curvature, change) in curvature.chunks_exact(classes).zip(change.chunks_exact_mut(classes)) {
        let weighted: f64 = curvature.iter().zip(&*change).map(|(u, change)| u * change).sum();
        let mean = weighted / curvature.iter().sum::<f64>();
        change.iter_mut().zip(curvature).for_each(|(change, u)| *change = u * (*change - mean));
    }
}

/// What to take off each row of `shares` [rows, classes] so that those left above zero sum to one: [rows, 1].
///
/// Michelot's steps are Newton's method on the excess `Σ max(0, share − level) − 1`. Each divides the excess times
/// the number of shares left by at least 4 (Radzik, 1992), and that product starts below `classes²`. So the steps
/// that bring it under 2⁻²⁴ are known beforehand, and a card need not be asked whether the levels have settled.
pub(super) fn levels(shares: &Tensor) -> Result<Tensor> {
    let classes = shares.dim(1)?;
    let mut levels = (shares.max_keepdim(1)? - 1.0)?;
    for _ in 0..classes.min(classes.ilog2() as usize + 13) {
        let kept = shares.broadcast_gt(&levels)?.to_dtype(shares.dtype())?;
        let next = (((shares * &kept)?.sum_keepdim(1)? - 1.0)? / kept.sum_keepdim(1)?)?;
        if shares.device().is_cpu() && next.gt(&levels)?.max_all()?.to_scalar::<u8>()? == 0 {
            break;
        }
        levels = next.maximum(&levels)?;
    }
    Ok(levels)
}
