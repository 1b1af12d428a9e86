//! The network in candle's own operations, in `f32` on any device.

use candle_core::{D, DType, Device, Module, Tensor};
use candle_nn::{LayerNorm, Linear};

use super::network::{Block, Builder, Input, Network, Pooling, Stem};
use crate::Result;

/// The most tokens in a batch, padding included, and the most scores that a head computes for it.
const BATCH_TOKENS: usize = 1 << 14;
const BATCH_SCORES: usize = 1 << 22;

impl Builder for Device {
    type Linear = Linear;
    type Norm = LayerNorm;

    fn table(&self, table: Tensor) -> Result<Tensor> {
        Ok(table.contiguous()?.to_device(self)?)
    }

    fn precise_linear(&self, weight: Tensor, bias: Tensor) -> Result<Linear> {
        self.linear(weight, bias)
    }

    fn linear(&self, weight: Tensor, bias: Tensor) -> Result<Linear> {
        Ok(Linear::new(self.table(weight)?, Some(self.table(bias)?)))
    }

    fn norm(&self, weight: Tensor, bias: Tensor, epsilon: f64) -> Result<LayerNorm> {
        Ok(LayerNorm::new(self.table(weight)?, self.table(bias)?, epsilon))
    }
}

impl Network<Linear, LayerNorm> {
    /// Fills `embeddings` [inputs, width]. Inputs of like length share a batch, so that little of it is padding.
    pub fn embed(&self, inputs: &[Input], embeddings: &mut [f32]) -> Result<()> {
        let (shape, width) = (&self.shape, self.shape.width);
        let mut rows: Vec<_> = inputs.iter().zip(embeddings.chunks_exact_mut(width)).collect();
        rows.sort_by_key(|(input, _)| std::cmp::Reverse(shape.tokens_in(input)));
        let mut left = &mut rows[..];
        while let Some((longest, _)) = left.first() {
            let tokens = shape.tokens_in(longest);
            let count = (BATCH_TOKENS / tokens).min(BATCH_SCORES / (tokens * tokens)).clamp(1, left.len());
            let batch = left.split_off_mut(..count).unwrap_or_default();
            let states = self.states(&batch.iter().map(|(input, _)| *input).collect::<Vec<_>>(), tokens)?;
            let kept = if shape.pooling == Pooling::First { 1 } else { tokens };
            let states = states.narrow(1, 0, kept)?.contiguous()?.flatten_all()?.to_vec1::<f32>()?;
            for ((input, embedding), states) in batch.iter_mut().zip(states.chunks_exact(kept * width)) {
                shape.pooling.apply(&states[..kept.min(shape.tokens_in(input)) * width], embedding);
            }
        }
        Ok(())
    }

    /// The last states [inputs, tokens, width].
    fn states(&self, inputs: &[&Input], tokens: usize) -> Result<Tensor> {
        let mut states = self.stem(inputs, tokens)?.broadcast_add(&self.positions.narrow(0, 0, tokens)?)?;
        let bias = self.bias(inputs, tokens)?;
        for block in &self.blocks {
            let normal = block.norms[0].forward(&states)?;
            let step = self.attend(block, &normal, bias.as_ref())?;
            states = (step + if self.shape.is_post_norm { normal } else { states })?;
            let normal = block.norms[1].forward(&states)?;
            let step = normal.apply(&block.up)?.gelu_erf()?.apply(&block.down)?;
            states = (step + if self.shape.is_post_norm { normal } else { states })?;
        }
        Ok(self.last_norm.forward(&states)?)
    }

    fn stem(&self, inputs: &[&Input], tokens: usize) -> Result<Tensor> {
        let (device, mut words, mut pixels) = (self.positions.device(), Vec::<u32>::new(), Vec::<u8>::new());
        for input in inputs {
            match input {
                Input::Tokens(own) => words.extend(own.iter().chain(std::iter::repeat(&0)).take(tokens)),
                Input::Patches(own) => pixels.extend(own),
            }
        }
        Ok(match &self.stem {
            Stem::Words(table) => {
                let words = Tensor::from_vec(words, inputs.len() * tokens, device)?;
                table.index_select(&words, 0)?.reshape((inputs.len(), tokens, ()))?
            }
            Stem::Patches(projection) => {
                let patches = Tensor::from_vec(pixels, (inputs.len(), tokens - 1, ()), device)?;
                patches.to_dtype(DType::F32)?.apply(projection)?.pad_with_zeros(1, 1, 0)?
            }
        })
    }

    /// What is added to the scores [inputs, heads, queries, keys] of texts: −∞ for padding, and any bias by distance.
    fn bias(&self, inputs: &[&Input], tokens: usize) -> Result<Option<Tensor>> {
        let (Stem::Words(_), device, heads) = (&self.stem, self.positions.device(), &self.shape.heads) else {
            return Ok(None);
        };
        let lengths = inputs.iter().map(|input| self.shape.tokens_in(input));
        let mask = lengths.flat_map(|own| (0..tokens).map(move |key| if key < own { 0.0 } else { f32::MIN }));
        let mask = Tensor::from_iter(mask, device)?.reshape((inputs.len(), 1, 1, tokens))?;
        let Some(bias) = &heads.bias else { return Ok(Some(mask)) };
        let reach = bias.len() / heads.count / 2;
        let places = (0..tokens * tokens).map(|pair| (reach + pair / tokens - pair % tokens) as u32);
        let bias = Tensor::from_slice(bias, (heads.count, 2 * reach), device)?;
        let bias = bias.index_select(&Tensor::from_iter(places, device)?, 1)?;
        Ok(Some(mask.broadcast_add(&bias.reshape((1, heads.count, tokens, tokens))?)?))
    }

    fn attend(
        &self,
        block: &Block<Linear, LayerNorm>,
        normal: &Tensor,
        bias: Option<&Tensor>,
    ) -> Result<Tensor> {
        let ((inputs, tokens, _), heads) = (normal.dims3()?, &self.shape.heads);
        let qkv = normal.apply(&block.qkv)?.reshape((inputs, tokens, 3, heads.count, heads.columns))?;
        let qkv = qkv.permute((2, 0, 3, 1, 4))?.contiguous()?;
        let mut scores = (qkv.get(0)? * f64::from(heads.scale))?.matmul(&qkv.get(1)?.t()?)?;
        if let Some(bias) = bias {
            scores = scores.broadcast_add(bias)?;
        }
        let attended = candle_nn::ops::softmax_last_dim(&scores)?.matmul(&qkv.get(2)?)?;
        Ok(attended.transpose(1, 2)?.contiguous()?.flatten_from(D::Minus2)?.apply(&block.mix)?)
    }
}
