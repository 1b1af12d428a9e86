//! A loss's kernel as one node of the autodiff graph.

use std::ops::Range;
use std::sync::Mutex;

use candle_core::{DType, Device, Result, Tensor};

use super::weighting::{Coefficients, Weighting};
use super::{Block, CACHED_SCORES, Options, Reduction, RowLoss, Terms, Wants};
use crate::simd::{math, vectorize};
use crate::system::pages::blank;
use crate::tensors::{Elements, Gradients, INPUTS, Pool, SHARED_ELEMENTS, attach, tracked};

/// Whether a loss of these `scores` runs its kernel. Otherwise it runs its formula.
pub(super) fn runs_kernel(scores: &Tensor, options: &Options) -> bool {
    scores.device().is_cpu() && scores.dtype() != DType::F64 && !options.is_tracked()
}

/// Which of the inputs a gradient is wanted for.
pub(super) type Wanted = [bool; INPUTS];

/// Joins to the graph a function that `evaluate`s its result together with the wanted gradients, given the
/// result's own gradient if that is not 1.
///
/// A scalar's gradients are made in the forward step, and only scaled in the backward one. Any other result
/// is evaluated again there.
pub(super) fn differentiate(
    inputs: &[&Tensor],
    reduction: Reduction,
    evaluate: impl Fn(Option<&Tensor>, Wanted) -> Result<(Tensor, Gradients)> + Send + Sync + 'static,
) -> Result<Tensor> {
    let (wanted, is_scalar) = (tracked(inputs), reduction != Reduction::None);
    let (result, gradients) = evaluate(None, if is_scalar { wanted } else { Wanted::default() })?;
    // The first backward step takes them, so that they do not live as long as the result.
    let ready = Mutex::new(is_scalar.then_some(gradients));
    attach(result, inputs, move |upstream| {
        let Some(mut gradients) = ready.lock().ok().and_then(|mut ready| ready.take()) else {
            return Ok(evaluate(Some(upstream), wanted)?.1);
        };
        let known = match upstream.dtype() {
            _ if !upstream.device().is_cpu() => None,
            DType::F64 => Some(upstream.to_scalar::<f64>()?),
            _ => Some(upstream.to_scalar::<f32>()?.into()),
        };
        for gradient in gradients.iter_mut().flatten().filter(|_| known != Some(1.0)) {
            *gradient = match known {
                Some(factor) => gradient.affine(factor, 0.0)?,
                None => gradient.broadcast_mul(&upstream.to_dtype(gradient.dtype())?)?,
            };
        }
        Ok(gradients)
    })
}

/// A kernel's results for a block of rows, before any weights. It is reused from block to block.
#[derive(Default)]
pub(super) struct Evaluation {
    pub(super) values: Vec<f32>,
    /// The slopes in each input.
    pub(super) slopes: [Vec<f32>; INPUTS],
    pub(super) scratch: [Vec<f32>; 2],
    terms: Terms,
}

impl Evaluation {
    /// Sizes the values and the slopes.
    pub(super) fn prepare(&mut self, rows: usize, inputs: [&[f32]; INPUTS]) {
        self.values.resize(rows, 0.0);
        self.slopes.iter_mut().zip(inputs).for_each(|(slopes, input)| slopes.resize(input.len(), 0.0));
    }

    /// Takes the results from the kernel that training uses.
    pub(super) fn fill(&mut self, loss: &dyn RowLoss, rows: Range<usize>, scores: &[f32]) {
        let multipliers = &mut self.scratch[0];
        multipliers.resize(loss.duals_of(&rows).len(), 0.0);
        self.terms
            .fill(loss, &Block { rows, scores, multipliers, sharpness: Block::SHARP, wants: Wants::Nothing });
        std::mem::swap(&mut self.values, &mut self.terms.value);
        std::mem::swap(&mut self.slopes[0], &mut self.terms.slopes);
    }
}

/// Evaluates some rows, given their part of each input.
pub(super) trait Kernel:
    Fn(Range<usize>, [&[f32]; INPUTS], &mut Evaluation) -> Result<()> + Send + Sync + 'static
{
}
impl<F: Fn(Range<usize>, [&[f32]; INPUTS], &mut Evaluation) -> Result<()> + Send + Sync + 'static> Kernel
    for F
{
}

/// The loss whose `kernel` sees each row of the CPU tensors `inputs` on its own.
pub(super) fn row_by_row(inputs: &[&Tensor], weighting: Weighting, kernel: impl Kernel) -> Result<Tensor> {
    let inputs =
        inputs.iter().map(|input| input.to_dtype(DType::F32)?.contiguous()).collect::<Result<Vec<_>>>()?;
    let (held, own) = (inputs.clone(), weighting.clone());
    let evaluate = move |upstream: Option<&Tensor>, wanted| sweep(&held, &own, upstream, wanted, &kernel);
    weighting.finish(differentiate(&inputs.iter().collect::<Vec<_>>(), weighting.reduction, evaluate)?)
}

/// Some rows, and the places for their weighted losses and gradients. Those that are not wanted are empty.
struct Task<'a> {
    rows: Range<usize>,
    values: &'a mut [f32],
    gradients: [&'a mut [f32]; INPUTS],
}

fn sweep(
    inputs: &[Tensor],
    weighting: &Weighting,
    upstream: Option<&Tensor>,
    wanted: Wanted,
    kernel: &impl Kernel,
) -> Result<(Tensor, Gradients)> {
    let (rows, coefficients) = (weighting.rows(), weighting.coefficients(upstream)?);
    let elements = inputs.iter().map(Elements::of).collect::<Result<Vec<_>>>()?;
    let mut numbers: [&[f32]; INPUTS] = Default::default();
    for (numbers, elements) in numbers.iter_mut().zip(&elements) {
        *numbers = elements.get()?;
    }
    let widths = numbers.map(|numbers| numbers.len() / rows);
    let mut values = blank(if weighting.reduction == Reduction::None { rows } else { 0 });
    let mut gradients: [Vec<f32>; INPUTS] =
        std::array::from_fn(|input| blank(if wanted[input] { numbers[input].len() } else { 0 }));

    let block = CACHED_SCORES.div_ceil(widths[0]);
    let mut all =
        Task { rows: 0..rows, values: &mut values, gradients: gradients.each_mut().map(|own| &mut own[..]) };
    let run = |evaluation: &mut Evaluation, mut task: Task| {
        let mut sum = 0.0;
        while !task.rows.is_empty() {
            let part = task.split_off(block, widths);
            let inputs = std::array::from_fn(|at| {
                &numbers[at][part.rows.start * widths[at]..part.rows.end * widths[at]]
            });
            evaluation.prepare(part.rows.len(), inputs);
            kernel(part.rows.clone(), inputs, evaluation)?;
            sum += part.write(&coefficients, evaluation);
        }
        Ok(sum)
    };
    let (scores, share) = (numbers[0].len(), (SHARED_ELEMENTS / 2).div_ceil(widths[0]));
    let size = if scores < SHARED_ELEMENTS { rows } else { share };
    let tasks = (0..rows.div_ceil(size)).map(|_| all.split_off(size, widths)).collect();
    let sum =
        Pool::for_tensors(scores).map(tasks, Evaluation::default, run).into_iter().sum::<Result<f64>>()?;

    let mut tensors = Gradients::default();
    for ((tensor, gradient), input) in tensors.iter_mut().zip(gradients).zip(inputs) {
        *tensor = (!gradient.is_empty())
            .then(|| Tensor::from_vec(gradient, input.shape(), &Device::Cpu))
            .transpose()?;
    }
    Ok((weighting.result_of(&coefficients, values, sum)?, tensors))
}

impl<'a> Task<'a> {
    /// Takes up to `count` rows off the front.
    fn split_off(&mut self, count: usize, widths: [usize; INPUTS]) -> Self {
        let rows = self.rows.start..self.rows.end.min(self.rows.start + count);
        self.rows.start = rows.end;
        let front = |places: &mut &'a mut [f32], width: usize| {
            places.split_off_mut(..rows.len() * width).unwrap_or_default()
        };
        let values = front(&mut self.values, 1);
        let gradients = std::array::from_fn(|input| front(&mut self.gradients[input], widths[input]));
        Self { rows, values, gradients }
    }

    /// Writes the weighted results, and returns the sum of the losses.
    fn write(self, coefficients: &Coefficients, evaluation: &mut Evaluation) -> f64 {
        let Evaluation { values, slopes, scratch: [_, spare], .. } = evaluation;
        spare.resize(values.len(), 0.0);
        let weighted = if self.values.is_empty() { &mut spare[..] } else { self.values };
        vectorize(
            #[inline(always)]
            || {
                for (gradient, slopes) in self.gradients.into_iter().zip(&*slopes) {
                    if !gradient.is_empty() {
                        coefficients.multiply(self.rows.clone(), slopes, gradient);
                    }
                }
                coefficients.multiply(self.rows, values, weighted);
                math::sum_f64(weighted)
            },
        )
    }
}
