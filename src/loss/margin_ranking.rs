//! The margin ranking loss, `max(0, margin − t (a − b))`: the hinge of one score's lead over another.

use candle_core::{Result, Tensor, bail};

use super::fused::{Evaluation, row_by_row, runs_kernel};
use super::labels::{kept_signs, zero_padding};
use super::weighting::Weighting;
use super::{Block, Curve, Hinge, Options};
use crate::simd::vectorize;
use crate::tensors::Elements;
use crate::tensors::cast;

/// `max(0, margin − t (a − b))`, for the scores `first` and `second` and the `signs` `t`, all of one shape. A
/// sign is +1 if the first should be higher, and −1 if the second should. Each element is a row.
///
/// It is PyTorch's `margin_ranking_loss`, but the default margin is 1.
pub fn margin_ranking(first: &Tensor, second: &Tensor, signs: &Tensor, options: &Options) -> Result<Tensor> {
    options.check(&[])?;
    let (hinge, mut weighting) = (Hinge(options.margin), Weighting::new(first, first.dims(), options)?);
    if second.dims() != first.dims() || signs.dims() != first.dims() {
        bail!(
            "scores {:?} and {:?} and signs {:?} must have one shape",
            first.dims(),
            second.dims(),
            signs.dims()
        );
    }
    let working = weighting.working;
    let signs = cast(signs, working)?.contiguous()?;
    let kept = kept_signs(&signs, options)?;
    kept.iter().try_for_each(|kept| weighting.weigh(kept))?;
    if runs_kernel(first, options) && !signs.track_op() {
        return row_by_row(&[first, second], weighting, move |rows, [first, second, _], evaluation| {
            kernel(hinge, [first, second, &Elements::of(&signs)?.get()?[rows]], evaluation);
            Ok(())
        });
    }
    let leads = zero_padding(&(first.to_dtype(working)? - second.to_dtype(working)?)?, kept.as_ref())?;
    weighting.reduce(&hinge.formula(&(leads * signs)?)?.flatten_all()?)
}

fn kernel(hinge: Hinge, [first, second, signs]: [&[f32]; 3], evaluation: &mut Evaluation) {
    let Evaluation { values, slopes: [of_first, of_second, _], .. } = evaluation;
    let places = values.iter_mut().zip(of_first.iter_mut().zip(of_second));
    vectorize(
        #[inline(always)]
        || {
            for ((value, (of_first, of_second)), (sign, (a, b))) in
                places.zip(signs.iter().zip(first.iter().zip(second)))
            {
                let point = hinge.at(sign * (a - b), 0.0, Block::SHARP);
                (*value, *of_first, *of_second) = (point.value, sign * point.slope, -sign * point.slope);
            }
        },
    );
}
