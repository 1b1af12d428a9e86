//! An encoder, alone or under a head, as a candle module.

use candle_core::{DType, Device, Module, Tensor, bail};
use image::RgbImage;
use rayon::prelude::*;

use super::{Encoder, Input, Reader};
use crate::Result;
use crate::nn::LinearModel;

impl Encoder {
    /// `u32` [texts, tokens], for [`forward`](Module::forward). Long texts are cut off, and short ones end in
    /// padding, on which no time is spent.
    pub fn tokens(&self, texts: &[impl AsRef<str> + Sync]) -> Result<Tensor> {
        let reader = self.text_reader()?;
        let mut rows =
            texts.par_iter().map(|text| reader.tokens(text.as_ref())).collect::<Result<Vec<_>>>()?;
        let longest = rows.iter().map(Vec::len).max().unwrap_or(1);
        rows.iter_mut().for_each(|row| row.resize(longest, reader.padding));
        Ok(Tensor::from_vec(rows.concat(), (texts.len(), longest), &Device::Cpu)?)
    }

    /// `u8` [pictures, 3, side, side], of the pictures that `load` gives for the numbers below `count`.
    pub(crate) fn crops(
        &self,
        count: usize,
        load: impl Fn(usize) -> Result<RgbImage> + Sync,
    ) -> Result<Tensor> {
        let cropper = self.cropper()?;
        let crops =
            (0..count).into_par_iter().map(|at| cropper.crop(&load(at)?)).collect::<Result<Vec<_>>>()?;
        let pixels = Tensor::from_vec(crops.concat(), (count, cropper.side, cropper.side, 3), &Device::Cpu)?;
        Ok(pixels.permute((0, 3, 1, 2))?)
    }

    fn inputs(&self, batch: &Tensor) -> candle_core::Result<Vec<Input>> {
        let (batch, dims, dtype) = (batch.to_device(&Device::Cpu)?, batch.dims(), batch.dtype());
        match &self.0.reader {
            Reader::Text(_) if dims.len() != 2 || !matches!(dtype, DType::U32 | DType::I64) => {
                bail!("the encoder takes tokens, u32 or i64 [texts, tokens], not {dtype:?} {dims:?}")
            }
            Reader::Text(reader) => {
                let input = |row: Vec<i64>| {
                    let end = row
                        .iter()
                        .rposition(|&token| token != i64::from(reader.padding))
                        .map_or(0, |last| last + 1);
                    let tokens = row[..end].iter().map(|&token| token.try_into().unwrap_or(u32::MAX));
                    self.checked(tokens.collect()).map_err(candle_core::Error::wrap)
                };
                batch.to_dtype(DType::I64)?.to_vec2()?.into_iter().map(input).collect()
            }
            Reader::Pictures(cropper) => {
                let side = cropper.side;
                if dims.get(1..) != Some(&[3, side, side]) || dtype != DType::U8 {
                    bail!(
                        "the encoder takes pixels, u8 [pictures, 3, {side}, {side}], not {dtype:?} {dims:?}"
                    );
                }
                let pixels = batch.permute((0, 2, 3, 1))?.flatten_all()?.to_vec1::<u8>()?;
                Ok(pixels.chunks_exact(3 * side * side).map(|picture| cropper.patches(picture)).collect())
            }
        }
    }
}

impl Module for Encoder {
    fn forward(&self, batch: &Tensor) -> candle_core::Result<Tensor> {
        let inputs = self.inputs(batch)?;
        let embeddings = self.embed(&inputs).map_err(candle_core::Error::wrap)?;
        Tensor::from_vec(embeddings, (inputs.len(), self.id().width), self.device())
    }
}

/// An encoder and the head that was trained on it, from [`Model::network`](crate::Model::network). It takes what the
/// encoder takes, and gives what the head gives.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct EncodedModel {
    /// From tokens or pixels to embeddings.
    pub encoder: Encoder,
    /// From embeddings to logits or values.
    pub head: LinearModel,
}

impl Module for EncodedModel {
    fn forward(&self, batch: &Tensor) -> candle_core::Result<Tensor> {
        batch.apply(&self.encoder)?.apply(&self.head)
    }
}
