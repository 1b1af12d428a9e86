//! What kernels need to work on candle tensors, and operations that avoid the slow or missing kernels of
//! candle's CUDA backend.

mod autodiff;
mod places;
mod pool;

pub(crate) use autodiff::{Elements, Gradients, INPUTS, attach, tracked};
use candle_core::{DType, Device, Result, Tensor, bail};
pub(crate) use places::{add_at, pick};
pub(crate) use pool::{Pool, SHARED_ELEMENTS, multiply};

/// The rows that [`sum_rows`] adds up in one step.
const SUM_ROWS: usize = 1024;

/// The sum over the first dimension. A card gives each output of a sum one block of threads, however long
/// the sum is. So a long one is taken in steps, each of which has many outputs.
pub(crate) fn sum_rows(values: &Tensor) -> Result<Tensor> {
    let rows = values.dim(0)?;
    if rows < 2 * SUM_ROWS {
        return values.sum(0);
    }
    let (parts, left) = (rows / SUM_ROWS, rows % SUM_ROWS);
    let whole =
        values.narrow(0, 0, rows - left)?.reshape([&[parts, SUM_ROWS], &values.dims()[1..]].concat())?;
    let sum = sum_rows(&whole.sum(1)?)?;
    if left == 0 { Ok(sum) } else { sum + values.narrow(0, rows - left, left)?.sum(0)? }
}

/// `to_dtype` for any type. A card has no kernels that read `i16` or `i32`, so those go through the host.
pub(crate) fn cast(tensor: &Tensor, dtype: DType) -> Result<Tensor> {
    match tensor.dtype() {
        DType::I16 | DType::I32 => {
            tensor.to_device(&Device::Cpu)?.to_dtype(dtype)?.to_device(tensor.device())
        }
        _ => tensor.to_dtype(dtype),
    }
}

/// Refuses a `weight` and a `bias` that are no score layer.
pub(crate) fn check_layer(weight: &Tensor, bias: Option<&Tensor>) -> Result<()> {
    if weight.rank() != 2 || weight.elem_count() == 0 || !weight.dtype().is_float() {
        bail!(
            "a weight must be floats of the shape [outputs, features], not {:?} {:?}",
            weight.dtype(),
            weight.dims()
        );
    }
    match bias {
        Some(bias) if bias.dims() != &weight.dims()[..1] => {
            bail!("a weight of shape {:?} does not go with a bias of shape {:?}", weight.dims(), bias.dims())
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sum_in_steps_is_the_sum() -> Result<()> {
        for rows in [1, 2 * SUM_ROWS, 3 * SUM_ROWS + 5, 2 * SUM_ROWS * SUM_ROWS + 7] {
            let values = Tensor::arange(0, 2 * rows as i64, &Device::Cpu)?.reshape((rows, 2))?;
            let even = (rows * (rows - 1)) as i64;
            assert_eq!(sum_rows(&values)?.to_vec1::<i64>()?, [even, even + rows as i64]);
        }
        Ok(())
    }
}
