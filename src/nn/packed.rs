//! A score layer for inference, `s = x Wᵀ + b`, with its weights packed once for the vector kernels.

use std::sync::Arc;

use candle_core::{D, DType, Module, Result, Tensor, WithDType, bail};
use candle_nn::{Linear, VarBuilder};
use half::{bf16, f16};

use super::Arithmetic;
use crate::Element;
use crate::matrix::{BorrowedRows, Packed};
use crate::tensors::{Elements, Pool, attach, check_layer};

/// A faster [`candle_nn::Linear`] for weights that no longer change.
///
/// It takes features [..., features] of `f32`, `f16` or `bf16`, and gives scores [..., outputs] of the same
/// type. By default it multiplies in 16 bits; see [`Arithmetic`]. A row's scores do not depend on the rest of
/// its batch. Gradients reach the features, but not the weights. On a GPU, and in `f64`, it is candle's own layer.
///
/// ```
/// use candle_core::{Device::Cpu, Module, Tensor};
/// use candle_linear::nn::PackedLinear;
///
/// let layer = PackedLinear::new(Tensor::new(&[[1f32, 0.], [0., 2.]], &Cpu)?, Some(Tensor::new(&[0f32, 1.], &Cpu)?))?;
/// let scores = layer.forward(&Tensor::new(&[5f32, 1.], &Cpu)?)?.to_vec1::<f32>()?;
/// assert!((scores[0] - 5.0).abs() < 1e-3 && (scores[1] - 3.0).abs() < 1e-3);
/// # Ok::<(), candle_core::Error>(())
/// ```
#[derive(Clone)]
pub struct PackedLinear {
    plain: Linear,
    packed: Option<Arc<Packed>>,
}

impl PackedLinear {
    /// From `weight` [outputs, features] and `bias` `[outputs]`.
    pub fn new(weight: Tensor, bias: Option<Tensor>) -> Result<Self> {
        Self::with_arithmetic(weight, bias, Arithmetic::default())
    }

    /// Like [`new`](Self::new), with a choice of precision.
    pub fn with_arithmetic(weight: Tensor, bias: Option<Tensor>, arithmetic: Arithmetic) -> Result<Self> {
        check_layer(&weight, bias.as_ref())?;
        // An optimiser changes a variable in place, and the packed weights would not follow.
        let frozen = |tensor: Tensor| if tensor.track_op() { tensor.detach().copy() } else { Ok(tensor) };
        let plain = Linear::new(frozen(weight)?, bias.map(frozen).transpose()?);
        if !plain.weight().device().is_cpu() || plain.weight().dtype() == DType::F64 {
            return Ok(Self { plain, packed: None });
        }
        let weight = plain.weight().to_dtype(DType::F32)?.contiguous()?;
        let bias = match plain.bias() {
            Some(bias) => bias.to_dtype(DType::F32)?.to_vec1()?,
            None => vec![0.0; weight.dim(0)?],
        };
        let packed = Packed::new(Elements::of(&weight)?.get()?, &bias, arithmetic);
        Ok(Self { plain, packed: Some(Arc::new(packed)) })
    }

    /// Takes `weight` from `variables`, and `bias` if it is there, under the names of [`candle_nn::linear()`].
    pub fn load(features: usize, outputs: usize, variables: VarBuilder) -> Result<Self> {
        let bias = variables.contains_tensor("bias").then(|| variables.get(outputs, "bias")).transpose()?;
        Self::new(variables.get((outputs, features), "weight")?, bias)
    }

    /// [outputs, features], as it was given.
    pub fn weight(&self) -> &Tensor {
        self.plain.weight()
    }

    /// One for each output, if there is a bias.
    pub fn bias(&self) -> Option<&Tensor> {
        self.plain.bias()
    }

    /// The arithmetic that the kernels use on this machine, or `None` where candle's own layer runs.
    pub fn arithmetic(&self) -> Option<Arithmetic> {
        self.packed.as_ref().map(|packed| packed.arithmetic())
    }
}

impl TryFrom<&Linear> for PackedLinear {
    type Error = candle_core::Error;

    fn try_from(layer: &Linear) -> Result<Self> {
        Self::new(layer.weight().clone(), layer.bias().cloned())
    }
}

impl Module for PackedLinear {
    fn forward(&self, features: &Tensor) -> Result<Tensor> {
        let (outputs, columns) = self.weight().dims2()?;
        if features.dims().last() != Some(&columns) {
            bail!("the layer takes features of the shape [..., {columns}], not {:?}", features.dims());
        }
        let shape = [&features.dims()[..features.rank() - 1], &[outputs]].concat();
        let rows = features.elem_count() / columns;
        let Some(packed) = &self.packed else {
            return self.plain.forward(&features.reshape((rows, columns))?)?.reshape(shape);
        };
        let (fixed, dtype) = (features.detach().contiguous()?, features.dtype());
        let scores = match dtype {
            DType::F32 => scores::<f32>(packed, &fixed),
            DType::F16 => scores::<f16>(packed, &fixed),
            DType::BF16 => scores::<bf16>(packed, &fixed),
            _ => bail!("the layer takes features of f32, f16 or bf16, not {dtype:?}"),
        };
        let weight = self.weight().clone();
        attach(
            Tensor::from_vec(scores?, shape, features.device())?.to_dtype(dtype)?,
            &[features],
            move |upstream| {
                let upstream = upstream.to_dtype(DType::F32)?.reshape((rows, outputs))?;
                let gradient = upstream.matmul(&weight.to_dtype(DType::F32)?)?;
                Ok([Some(gradient.reshape(fixed.shape())?.to_dtype(dtype)?), None, None])
            },
        )
    }
}

fn scores<T: Element + WithDType>(packed: &Packed, features: &Tensor) -> Result<Vec<f32>> {
    let elements = Elements::of(features)?;
    match BorrowedRows::new(elements.get::<T>()?, features.dim(D::Minus1)?) {
        Some(rows) => Ok(packed.scores(&rows, Pool::for_tensors(features.elem_count()))),
        None => bail!("the kernels do not read {:?}", features.dtype()),
    }
}

impl std::fmt::Debug for PackedLinear {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "PackedLinear({:?}, {:?})", self.weight().dims(), self.arithmetic())
    }
}
