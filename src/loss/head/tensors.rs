//! The fused head in tensor operations, for any device. Autodiff gives each block's slopes.

use candle_core::{Result, Tensor, Var};

use super::{Head, block_rows};
use crate::loss::fused::Wanted;
use crate::loss::labels::zero_padding;
use crate::tensors::Gradients;
use crate::tensors::sum_rows;

/// The most scores in a block. Autodiff holds about a dozen arrays of that size.
pub(super) const BLOCK_SCORES: usize = 1 << 23;

impl Head {
    pub(super) fn by_tensors(
        &self,
        upstream: Option<&Tensor>,
        wanted: Wanted,
        block_scores: usize,
    ) -> Result<(Tensor, Gradients)> {
        let ((classes, features), rows) = (self.weight.dims2()?, self.weighting.rows());
        let (dtype, working) = (self.weight.dtype(), self.weighting.working);
        let coefficients = self.weighting.slopes(self.hidden.device())?;
        let hidden =
            zero_padding(&self.hidden.detach().reshape((rows, features))?, Some(&coefficients.ne(0.0)?))?;
        let coefficients = upstream
            .map_or(Ok(coefficients.clone()), |all| coefficients.broadcast_mul(&all.flatten_all()?))?;
        let (weight, bias) =
            (self.weight.detach(), self.bias.as_ref().map(|bias| bias.detach().to_dtype(working)));
        let (bias, size) = (bias.transpose()?, block_rows(rows, classes, block_scores));

        let (mut values, mut of_hidden, mut of_weight, mut of_bias) = (Vec::new(), Vec::new(), None, None);
        let add = |sum: &mut Option<Tensor>, part: Tensor| -> Result<()> {
            *sum = Some(sum.take().map_or(Ok(part.clone()), |sum| sum + part)?);
            Ok(())
        };
        for first in (0..rows).step_by(size) {
            let count = size.min(rows - first);
            let block = hidden.narrow(0, first, count)?;
            let products = block.matmul(&weight.t()?)?.to_dtype(working)?;
            let scores = Var::from_tensor(
                &bias.as_ref().map_or(Ok(products.clone()), |bias| products.broadcast_add(bias))?,
            )?;
            let losses = self.loss.formula(&scores, first..first + count)?;
            values.push(losses.detach());
            if !wanted.contains(&true) {
                continue;
            }
            let slopes = (losses * coefficients.narrow(0, first, count)?)?.backward()?.remove(&scores);
            let slopes = slopes.map_or_else(|| scores.zeros_like(), Ok)?.detach();
            let narrow = slopes.to_dtype(dtype)?;
            if wanted[0] {
                of_hidden.push(narrow.matmul(&weight)?);
            }
            if wanted[1] {
                add(&mut of_weight, narrow.t()?.matmul(&block)?.to_dtype(working)?)?;
            }
            if wanted[2] {
                add(&mut of_bias, sum_rows(&slopes)?)?;
            }
        }

        let of_hidden =
            wanted[0].then(|| Tensor::cat(&of_hidden, 0)?.reshape(self.hidden.shape())).transpose()?;
        let narrow = |sum: Option<Tensor>| sum.map(|sum| sum.to_dtype(dtype)).transpose();
        let result = self.weighting.reduce(&Tensor::cat(&values, 0)?)?.to_dtype(working)?;
        Ok((result, [of_hidden, narrow(of_weight)?, narrow(of_bias)?]))
    }
}
