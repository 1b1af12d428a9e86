//! Conversions between matrices and candle tensors.

use std::ops::Range;

use candle_core::{DType, Device, Tensor};
use half::{bf16, f16};

use super::Matrix;
use crate::Result;
use crate::error::refuse;
use crate::simd::Stored;

impl Matrix {
    /// Copies a tensor from any device. Its first dimension counts rows, and the rest are flattened.
    pub fn from_tensor(tensor: &Tensor) -> Result<Self> {
        if tensor.rank() < 2 {
            refuse!(Data, "features must have the shape [rows, columns], not {:?}", tensor.dims());
        }
        let (flat, columns) = (tensor.flatten_all()?, tensor.dims()[1..].iter().product());
        match tensor.dtype() {
            DType::U8 => Self::from_vec(flat.to_vec1::<u8>()?, columns),
            DType::F16 => Self::from_vec(flat.to_vec1::<f16>()?, columns),
            DType::BF16 => Self::from_vec(flat.to_vec1::<bf16>()?, columns),
            DType::F32 => Self::from_vec(flat.to_vec1::<f32>()?, columns),
            // A card cannot convert `i16` or `i32`.
            _ => {
                Self::from_vec(flat.to_device(&Device::Cpu)?.to_dtype(DType::F64)?.to_vec1::<f64>()?, columns)
            }
        }
    }

    /// Like [`from_tensor`](Self::from_tensor), but it also keeps the tensor, which must not be changed
    /// afterwards. Training and prediction on the tensor's device then read it in place, if it is of `u8`, `f16`,
    /// `bf16` or `f32`. The copy serves what the CPU computes in `f64`: the columns' moments and the duality gap.
    pub fn sharing_tensor(tensor: &Tensor) -> Result<Self> {
        let matrix = Self::from_tensor(tensor)?;
        let shared = tensor.detach().reshape((matrix.rows(), matrix.columns))?;
        Ok(Self { shared: Some(shared), ..matrix })
    }

    /// The shared tensor, if it is on `device` and holds the features but for their unit.
    fn shared_on(&self, device: &Device) -> Option<&Tensor> {
        self.shared.as_ref().filter(|shared| shared.device().same_device(device) && self.direct().is_some())
    }

    /// The stored rows, if they are consecutive.
    fn stored_run(&self) -> Option<Range<usize>> {
        let Some(selection) = &self.selection else { return Some(0..self.rows()) };
        let first = *selection.first()?;
        selection.iter().copied().eq(first..first + self.rows()).then(|| first..first + self.rows())
    }

    /// The memory that [`to_narrow_tensor`](Self::to_narrow_tensor) takes on `device`.
    pub(crate) fn bytes_on(&self, device: &Device) -> usize {
        if self.shared_on(device).is_some() && self.stored_run().is_some() {
            return 0;
        }
        self.rows() * self.columns * self.direct().map_or(size_of::<f32>(), Stored::bytes)
    }

    /// The features as an `f32` tensor [rows, columns].
    pub fn to_tensor(&self, device: &Device) -> Result<Tensor> {
        Ok(Tensor::from_vec(self.to_vec(), (self.rows(), self.columns), device)?)
    }

    /// The numbers as stored, where that is narrower than `f32`, and the unit to multiply them by.
    pub(crate) fn to_narrow_tensor(&self, device: &Device) -> Result<(Tensor, f64)> {
        if let Some(shared) = self.shared_on(device) {
            let listed =
                || Tensor::from_iter((0..self.rows()).map(|row| self.stored_row(row) as u32), device);
            let rows = match self.stored_run() {
                Some(run) => shared.narrow(0, run.start, run.len()),
                None => shared.index_select(&listed()?, 0),
            };
            return Ok((rows?, self.unit));
        }
        let shape = (self.rows(), self.columns);
        let tensor = match self.direct() {
            Some(Stored::U8) => Tensor::from_vec(self.gather::<u8>(), shape, device),
            Some(Stored::F16) => Tensor::from_vec(self.gather::<f16>(), shape, device),
            Some(Stored::Bf16) => Tensor::from_vec(self.gather::<bf16>(), shape, device),
            _ => return Ok((self.to_tensor(device)?, 1.0)),
        };
        Ok((tensor?, self.unit))
    }

    fn gather<T: bytemuck::Pod>(&self) -> Vec<T> {
        let mut values = vec![T::zeroed(); self.rows() * self.columns];
        for (row, values) in values.chunks_exact_mut(self.columns).enumerate() {
            bytemuck::cast_slice_mut(values).copy_from_slice(self.dense_row(row));
        }
        values
    }
}

#[cfg(test)]
mod tests {
    use candle_core::Device::Cpu;

    use super::*;

    #[test]
    fn the_bytes_counted_are_those_that_are_sent() -> Result<()> {
        for dtype in [DType::U8, DType::F16, DType::BF16, DType::F32, DType::F64] {
            let plain = Matrix::from_tensor(&Tensor::ones((3, 2), dtype, &Cpu)?)?;
            for matrix in [plain.less(&[0.5; 2]), plain] {
                let sent = matrix.to_narrow_tensor(&Cpu)?.0;
                assert_eq!(matrix.bytes_on(&Cpu), sent.elem_count() * sent.dtype().size_in_bytes());
            }
        }
        Ok(())
    }

    #[test]
    fn a_shared_tensor_is_read_in_place() -> Result<()> {
        let tensor = Tensor::arange(0f32, 8.0, &Cpu)?.reshape((4, 2))?;
        let matrix = Matrix::sharing_tensor(&tensor)?;
        tensor.slice_set(&(&tensor * 10.0)?, 0, 0)?;
        for (rows, bytes, right) in [([1, 2], 0, [20., 30., 40., 50.]), ([3, 0], 16, [60., 70., 0., 10.])] {
            let part = matrix.select(&rows);
            assert_eq!(part.to_narrow_tensor(&Cpu)?.0.flatten_all()?.to_vec1::<f32>()?, right);
            assert_eq!(part.bytes_on(&Cpu), bytes);
        }
        assert_eq!(Matrix::stack(&[matrix.clone(), matrix])?.to_narrow_tensor(&Cpu)?.0.dims(), [8, 2]);
        Ok(())
    }
}
