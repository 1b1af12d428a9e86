//! A score layer and its cross-entropy in one step, a block of rows at a time.
//!
//! With hidden states `H`, a block's scores are `S = H Wᵀ + b`, and its slopes `G = ∂loss/∂S` need no other
//! block. So each block at once gives its share of the gradients: `G W` for `H`, `Gᵀ H` for `W`, and the column
//! sums of `G` for `b`. That is the three products of the unfused layer, and no more.

mod kernel;
mod tensors;

use candle_core::backprop::GradStore;
use candle_core::{DType, Result, Tensor, bail};

use super::apply::rows_and_width;
use super::cross_entropy::CrossEntropy;
use super::fused::{Wanted, differentiate, runs_kernel};
use super::weighting::Weighting;
use super::{Options, cross_entropy};
use crate::tensors::check_layer;
use crate::tensors::{Gradients, attach, tracked};

/// [`cross_entropy`](super::cross_entropy()) of the scores `hidden · weightᵀ + bias`, which never all exist at once.
///
/// `hidden` is [..., features], `weight` [classes, features], `bias` `[classes]` and `labels` `[...]`. It runs on
/// any device, and gives gradients to those of the first three that are tracked. It makes them in the forward
/// step, so `detach` the three where no backward step will follow. On the CPU, padding takes no time.
///
/// If the soft targets or the weights in `options` are tracked too, the scores are made in full.
///
/// ```
/// use candle_core::{DType, Device::Cpu, Tensor, Var};
/// use candle_linear::loss::{Options, linear_cross_entropy};
///
/// let (hidden, weight) = (Tensor::ones((2, 3, 8), DType::F32, &Cpu)?, Var::zeros((1000, 8), DType::F32, &Cpu)?);
/// let labels = Tensor::new(&[[7i64, 999, 4], [7, -100, -100]], &Cpu)?;
/// let loss = linear_cross_entropy(&hidden, &weight, None, &labels, &Options::default())?;
/// assert!((loss.to_scalar::<f32>()? - 1000f32.ln()).abs() < 1e-5);
/// assert_eq!(loss.backward()?.get(&weight).unwrap().dims(), [1000, 8]);
/// # Ok::<(), candle_core::Error>(())
/// ```
pub fn linear_cross_entropy(
    hidden: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    labels: &Tensor,
    options: &Options,
) -> Result<Tensor> {
    let head = Head::new(hidden, weight, bias, labels, options)?;
    if labels.track_op() || options.is_tracked() {
        let (shape, features) = rows_and_width(hidden)?;
        let layer = candle_nn::Linear::new(head.weight, head.bias);
        let scores = head.hidden.reshape(((), features))?.apply(&layer)?;
        return head.weighting.finish(cross_entropy(
            &scores.reshape([shape, &weight.dims()[..1]].concat())?,
            labels,
            options,
        )?);
    }
    let own = head.clone();
    head.weighting.finish(differentiate(&head.inputs(), options.reduction, move |upstream, wanted| {
        own.evaluate(upstream, wanted)
    })?)
}

/// The result of [`linear_cross_entropy`], and the gradients that its `backward` would give.
///
/// candle's `backward` copies every gradient as it stores it. This stores the weight's gradient without that copy,
/// which for a language model is larger than all else that the loss needs.
pub fn linear_cross_entropy_backward(
    hidden: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    labels: &Tensor,
    options: &Options,
) -> Result<(Tensor, GradStore)> {
    let mut head = Head::new(hidden, weight, bias, labels, options)?;
    if labels.track_op() || options.is_tracked() || !weight.is_variable() {
        let loss = linear_cross_entropy(hidden, weight, bias, labels, options)?;
        return Ok((loss.detach(), loss.backward()?));
    }
    let (loss, [of_hidden, of_weight, of_bias]) = head.evaluate(None, tracked(&head.inputs()))?;
    head.weight = weight.detach();
    let others = move |_: &Tensor| Ok([of_hidden.clone(), None, of_bias.clone()]);
    let mut gradients = attach(loss.clone(), &head.inputs(), others)?.backward()?;
    if let Some(own) = of_weight {
        let own = own.to_dtype(weight.dtype())?;
        // A weight that is tied to an embedding has a gradient already.
        let total = gradients.remove(weight).map_or(Ok(own.clone()), |other| other + own)?;
        gradients.insert(weight, total);
    }
    Ok((head.weighting.finish(loss)?, gradients))
}

/// The inputs, contiguous and in the type of the products.
#[derive(Clone)]
struct Head {
    hidden: Tensor,
    weight: Tensor,
    bias: Option<Tensor>,
    loss: CrossEntropy,
    weighting: Weighting,
    runs_kernel: bool,
}

impl Head {
    fn new(
        hidden: &Tensor,
        weight: &Tensor,
        bias: Option<&Tensor>,
        labels: &Tensor,
        options: &Options,
    ) -> Result<Self> {
        check_layer(weight, bias)?;
        let ((shape, features), classes) = (rows_and_width(hidden)?, weight.dim(0)?);
        if weight.dim(1)? != features {
            bail!(
                "hidden states {:?} do not go with a weight {:?}, which is [classes, features]",
                hidden.dims(),
                weight.dims()
            );
        }
        let mut weighting = Weighting::new(hidden, shape, options)?;
        let loss = CrossEntropy::new(labels, (shape, classes), hidden, options, &mut weighting)?;
        // A card multiplies `bf16` fastest. In `f16` the slopes would underflow.
        let is_narrow = hidden.dtype() == DType::BF16 && !hidden.device().is_cpu();
        let dtype = if is_narrow { DType::BF16 } else { weighting.working };
        let ready = |tensor: &Tensor| tensor.to_dtype(dtype)?.contiguous();
        Ok(Self {
            hidden: ready(hidden)?,
            weight: ready(weight)?,
            bias: bias.map(ready).transpose()?,
            loss,
            weighting,
            runs_kernel: runs_kernel(hidden, options),
        })
    }

    fn inputs(&self) -> Vec<&Tensor> {
        [&self.hidden, &self.weight].into_iter().chain(&self.bias).collect()
    }

    fn evaluate(&self, upstream: Option<&Tensor>, wanted: Wanted) -> Result<(Tensor, Gradients)> {
        match self.runs_kernel {
            true => self.by_kernel(upstream, wanted, kernel::BLOCK_SCORES),
            false => self.by_tensors(upstream, wanted, tensors::BLOCK_SCORES),
        }
    }
}

/// The rows in each of the fewest equal blocks that hold at most `scores` scores, or else one row.
fn block_rows(rows: usize, classes: usize, scores: usize) -> usize {
    rows.div_ceil(rows.div_ceil((scores / classes).max(1)).max(1)).max(1)
}

#[cfg(test)]
mod tests {
    use candle_core::Device::Cpu;
    use rand::RngExt;

    use super::*;

    #[test]
    fn both_forms_give_one_result_in_blocks_of_any_size() -> Result<()> {
        let mut random = crate::system::random::seeded(0);
        let mut noise = |shape: &[usize]| {
            let values = (0..shape.iter().product()).map(|_| random.random_range(-1f32..1.0));
            Tensor::from_iter(values, &Cpu)?.reshape(shape)
        };
        let (hidden, weight, bias) = (noise(&[23, 5])?, noise(&[7, 5])?, noise(&[7])?);
        let labels = Tensor::from_iter((0..23i64).map(|row| if row % 5 < 2 { -100 } else { row % 7 }), &Cpu)?;
        let soft = noise(&[23, 7])?.abs()?;
        for (labels, label_smoothing) in [(&labels, 0.0), (&labels, 0.2), (&soft, 0.0)] {
            let options = Options { label_smoothing, ..Options::default() };
            let head = Head::new(&hidden, &weight, Some(&bias), labels, &options)?;
            let flat = |(loss, gradients): (Tensor, Gradients)| {
                let all = gradients.into_iter().flatten().chain([loss]).map(|tensor| tensor.flatten_all());
                Tensor::cat(&all.collect::<Result<Vec<_>>>()?, 0)
            };
            let whole = flat(head.by_tensors(None, [true; 3], usize::MAX)?)?;
            for scores in [1, 30, 100, usize::MAX] {
                for found in
                    [head.by_kernel(None, [true; 3], scores)?, head.by_tensors(None, [true; 3], scores)?]
                {
                    assert!((flat(found)? - &whole)?.abs()?.sum_all()?.to_scalar::<f32>()? < 1e-4);
                }
            }
        }
        Ok(())
    }
}
