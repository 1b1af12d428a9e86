//! Conversions between matrices and candle tensors.

use candle_core::{DType, Device, Tensor};
use half::{bf16, f16};

use super::{Matrix, Storage};
use crate::Result;
use crate::error::refuse;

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
            _ => Self::from_vec(flat.to_dtype(DType::F64)?.to_vec1::<f64>()?, columns),
        }
    }

    /// The features as an `f32` tensor [rows, columns].
    pub fn to_tensor(&self, device: &Device) -> Result<Tensor> {
        Ok(Tensor::from_vec(self.to_vec(), (self.rows(), self.columns), device)?)
    }

    /// The numbers as stored, where that is narrower than `f32`, and the unit to multiply them by.
    pub(crate) fn to_narrow_tensor(&self, device: &Device) -> Result<(Tensor, f64)> {
        let shape = (self.rows(), self.columns);
        let tensor = match self.storage().filter(|_| self.offset.is_none()) {
            Some(Storage::U8) => Tensor::from_vec(self.gather::<u8>(), shape, device),
            Some(Storage::F16) => Tensor::from_vec(self.gather::<f16>(), shape, device),
            Some(Storage::Bf16) => Tensor::from_vec(self.gather::<bf16>(), shape, device),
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
