//! The fused head in `f32` on the CPU. Every product is written in place, and padding is skipped.

use candle_core::{Device, Result, Tensor};
use faer::{Accum, MatMut, MatRef};

use super::{Head, block_rows};
use crate::loss::CACHED_SCORES;
use crate::loss::fused::{Evaluation, Kernel, Wanted};
use crate::loss::weighting::Coefficients;
use crate::simd::{math, vectorize};
use crate::system::pages::blank;
use crate::tensors::{Elements, Gradients};
use crate::tensors::{Pool, SHARED_ELEMENTS, multiply};

/// The most scores in a block: 67 MB. Each block reads the weight twice and rewrites its gradient, so
/// much smaller ones are slower.
pub(super) const BLOCK_SCORES: usize = 1 << 24;

impl Head {
    pub(super) fn by_kernel(
        &self,
        upstream: Option<&Tensor>,
        wanted: Wanted,
        block_scores: usize,
    ) -> Result<(Tensor, Gradients)> {
        let (classes, features) = self.weight.dims2()?;
        let (hidden, weight) = (Elements::of(&self.hidden)?, Elements::of(&self.weight)?);
        let (hidden, weight) =
            (hidden.get::<f32>()?, MatRef::from_row_major_slice(weight.get::<f32>()?, classes, features));
        let step = LossStep {
            kernel: self.loss.clone().kernel()?,
            coefficients: self.weighting.coefficients(upstream)?,
            bias: self.bias.as_ref().map(Tensor::to_vec1).transpose()?,
            classes,
        };
        let live: Vec<usize> =
            (0..self.weighting.rows()).filter(|&row| !step.coefficients.is_zero(row)).collect();
        let size = block_rows(live.len(), classes, block_scores);
        let zeros = |input: usize, length: usize| blank::<f32>(if wanted[input] { length } else { 0 });
        let (mut of_hidden, mut of_weight, mut of_bias) =
            (zeros(0, hidden.len()), zeros(1, classes * features), zeros(2, classes));
        let (mut states, mut scores) = (vec![0.0; size * features], blank(size * classes));
        let (mut values, mut losses) = (vec![0.0; self.weighting.rows()], vec![0.0; size]);

        for (index, rows) in live.chunks(size).enumerate() {
            let (count, place) = (rows.len(), |row: usize| row * features..(row + 1) * features);
            let (states, scores) = (&mut states[..count * features], &mut scores[..count * classes]);
            states
                .chunks_exact_mut(features)
                .zip(rows)
                .for_each(|(to, &row)| to.copy_from_slice(&hidden[place(row)]));
            let block = MatRef::from_row_major_slice(states, count, features);
            multiply(
                MatMut::from_row_major_slice_mut(scores, count, classes),
                Accum::Replace,
                block,
                weight.transpose(),
            );
            step.scores_to_slopes(rows, scores, &mut losses[..count])?;
            rows.iter().zip(&losses).for_each(|(&row, &loss)| values[row] = loss);

            let slopes = MatRef::from_row_major_slice(scores, count, classes);
            if wanted[1] {
                let to = MatMut::from_row_major_slice_mut(&mut of_weight, classes, features);
                multiply(to, if index == 0 { Accum::Replace } else { Accum::Add }, slopes.transpose(), block);
            }
            if wanted[2] {
                add_rows(scores, &mut of_bias);
            }
            if wanted[0] {
                multiply(
                    MatMut::from_row_major_slice_mut(states, count, features),
                    Accum::Replace,
                    slopes,
                    weight,
                );
                states
                    .chunks_exact(features)
                    .zip(rows)
                    .for_each(|(from, &row)| of_hidden[place(row)].copy_from_slice(from));
            }
        }

        let mut gradients = Gradients::default();
        for ((tensor, gradient), input) in
            gradients.iter_mut().zip([of_hidden, of_weight, of_bias]).zip(self.inputs())
        {
            *tensor = (!gradient.is_empty())
                .then(|| Tensor::from_vec(gradient, input.shape(), &Device::Cpu))
                .transpose()?;
        }
        let sum = math::sum_f64(&values);
        Ok((self.weighting.result_of(&step.coefficients, values, sum)?, gradients))
    }
}

/// What comes between the products.
struct LossStep<K> {
    kernel: K,
    coefficients: Coefficients,
    bias: Option<Vec<f32>>,
    classes: usize,
}

impl<K: Kernel> LossStep<K> {
    /// Replaces the `scores` of some `rows`, which lack the bias, by their weighted slopes, and writes their
    /// weighted `losses`.
    fn scores_to_slopes(&self, rows: &[usize], scores: &mut [f32], losses: &mut [f32]) -> Result<()> {
        let (size, count) = (CACHED_SCORES.div_ceil(self.classes), scores.len());
        let mut parts = Vec::new();
        let (mut scores, mut losses) = (scores, losses);
        for run in rows.chunk_by(|a, b| a + 1 == *b).flat_map(|run| run.chunks(size)) {
            let places =
                scores.split_off_mut(..run.len() * self.classes).zip(losses.split_off_mut(..run.len()));
            parts.extend(places.map(|(scores, losses)| (run[0], scores, losses)));
        }
        let run = |evaluation: &mut Evaluation, (first, scores, losses): (usize, &mut [f32], &mut [f32])| {
            let rows = first..first + losses.len();
            if let Some(bias) = &self.bias {
                scores.chunks_exact_mut(self.classes).for_each(|row| add_rows(bias, row));
            }
            evaluation.prepare(rows.len(), [scores, &[], &[]]);
            (self.kernel)(rows.clone(), [scores, &[], &[]], evaluation)?;
            vectorize(
                #[inline(always)]
                || {
                    self.coefficients.multiply(rows.clone(), &evaluation.values, losses);
                    self.coefficients.multiply(rows, &evaluation.slopes[0], scores);
                },
            );
            Ok(())
        };
        if count < SHARED_ELEMENTS {
            let evaluation = &mut Evaluation::default();
            return parts.into_iter().try_for_each(|part| run(evaluation, part));
        }
        Pool::for_tensors(count).map(parts, Evaluation::default, run).into_iter().collect()
    }
}

/// Adds each of the `rows` to `sums`.
fn add_rows(rows: &[f32], sums: &mut [f32]) {
    vectorize(
        #[inline(always)]
        || {
            for row in rows.chunks_exact(sums.len()) {
                sums.iter_mut().zip(row).for_each(|(sum, value)| *sum += value);
            }
        },
    );
}
