//! Results that are computed outside candle's operations, joined to its autodiff graph on any device.

use std::ops::Range;

use candle_core::backend::BackendStorage;
use candle_core::{
    CpuStorage, CudaStorage, CustomOp3, Layout, MetalStorage, Result, Shape, Storage, StorageRef, Tensor,
    WithDType, bail,
};

/// The most inputs that a node of candle's graph can have.
pub(crate) const INPUTS: usize = 3;

/// A gradient for each input that is tracked, in the inputs' order.
pub(crate) type Gradients = [Option<Tensor>; INPUTS];

/// Which of the inputs autodiff tracks.
pub(crate) fn tracked(inputs: &[&Tensor]) -> [bool; INPUTS] {
    std::array::from_fn(|index| inputs.get(index).is_some_and(|input| input.track_op()))
}

/// Makes `value` a function of `inputs`. Given the gradient of `value`, `backward` returns theirs.
pub(crate) fn attach(
    value: Tensor,
    inputs: &[&Tensor],
    backward: impl Fn(&Tensor) -> Result<Gradients> + Send + Sync + 'static,
) -> Result<Tensor> {
    if !tracked(inputs).contains(&true) {
        return Ok(value);
    }
    let is_whole = value.is_contiguous() && value.layout().start_offset() == 0;
    let value = if is_whole { value } else { value.force_contiguous()? };
    let input = |index: usize| *inputs.get(index).unwrap_or(&inputs[0]);
    input(0).apply_op3(input(1), input(2), Node { value, backward })
}

struct Node<F> {
    value: Tensor,
    backward: F,
}

macro_rules! forward {
    ($method:ident, $device:ident, $storage:ty) => {
        fn $method(
            &self,
            _: &$storage,
            _: &Layout,
            _: &$storage,
            _: &Layout,
            _: &$storage,
            _: &Layout,
        ) -> Result<($storage, Shape)> {
            let (storage, layout) = self.value.storage_and_layout();
            let Storage::$device(storage) = &*storage else { bail!("a result is not on its inputs' device") };
            Ok((storage.try_clone(layout)?, layout.shape().clone()))
        }
    };
}

impl<F: Fn(&Tensor) -> Result<Gradients>> CustomOp3 for Node<F> {
    fn name(&self) -> &'static str {
        "candle-linear"
    }

    forward!(cpu_fwd, Cpu, CpuStorage);
    forward!(cuda_fwd, Cuda, CudaStorage);
    forward!(metal_fwd, Metal, MetalStorage);

    fn bwd(
        &self,
        _: &Tensor,
        _: &Tensor,
        _: &Tensor,
        _: &Tensor,
        upstream: &Tensor,
    ) -> Result<(Option<Tensor>, Option<Tensor>, Option<Tensor>)> {
        Ok((self.backward)(upstream)?.into())
    }
}

/// The elements of a contiguous CPU tensor, in place. Nothing can change them while this lives.
pub(crate) struct Elements<'a> {
    storage: StorageRef<'a>,
    places: Range<usize>,
}

impl<'a> Elements<'a> {
    pub(crate) fn of(tensor: &'a Tensor) -> Result<Self> {
        let (storage, layout) = tensor.storage_and_layout();
        let Some((start, end)) = layout.contiguous_offsets() else {
            bail!("a kernel needs a contiguous tensor")
        };
        Ok(Self { storage, places: start..end })
    }

    pub(crate) fn get<T: WithDType>(&self) -> Result<&[T]> {
        let Storage::Cpu(storage) = &*self.storage else { bail!("a kernel needs a tensor on the CPU") };
        Ok(&storage.as_slice()?[self.places.clone()])
    }
}
