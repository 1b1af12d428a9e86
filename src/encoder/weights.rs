//! From a checkpoint's tensors to a [`Network`]. Whatever is linear and fixed is folded into the weights.

use candle_core::safetensors::Load;
use candle_core::{DType, Device, Tensor};
use safetensors::SafeTensors;

use super::Reader;
use super::config::{Config, Family};
use super::files::unreadable;
use super::network::{Block, Builder, Network, Pooling, Shape, Stem};
use super::picture::Cropper;
use super::positions;
use crate::Result;
use crate::error::refuse;
use crate::simd::attention::{HEAD_COLUMNS, Heads};

pub(super) const FILE: &str = "model.safetensors";
/// In a shape: a size that the tensor decides.
const ANY: usize = 0;

pub(super) struct Checkpoint<'a> {
    tensors: SafeTensors<'a>,
    /// Such as `bert.`, if the encoder was saved as part of a classifier.
    prefix: String,
    family: Family,
    config: &'a Config,
}

impl<'a> Checkpoint<'a> {
    pub fn open(bytes: &'a [u8], family: Family, config: &'a Config) -> Result<Self> {
        let (tensors, names) = (SafeTensors::deserialize(bytes).map_err(unreadable(FILE))?, family.names());
        let query = format!("{}.0.{}.weight", names.blocks, names.qkv[0]);
        let prefixes = tensors.names().into_iter().filter_map(|name| name.strip_suffix(&query));
        let prefix = prefixes.min().unwrap_or_default().to_owned();
        Ok(Self { tensors, prefix, family, config })
    }

    pub fn network<B: Builder>(&self, reader: &Reader, builder: &B) -> Result<Network<B::Linear, B::Norm>> {
        let (Config { width, heads, blocks, .. }, names) = (*self.config, self.family.names());
        let (stem, positions, pooling) = match reader {
            Reader::Text(text) => {
                let words = self.get("embeddings.word_embeddings.weight", &[ANY, width])?;
                (Stem::Words(builder.table(words)?), self.word_positions(text.most_tokens)?, text.pooling)
            }
            Reader::Pictures(cropper) => {
                let (weight, bias) = self.projection(cropper)?;
                let stem = Stem::Patches(builder.precise_linear(weight, bias)?);
                (stem, self.patch_positions(cropper.side / cropper.patch)?, Pooling::First)
            }
        };
        let (tokens, is_post_norm) = (positions.dim(0)?, !self.family.takes_pictures());
        let bias = (self.family == Family::MpNet).then(|| {
            let buckets = self.get("encoder.relative_attention_bias.weight", &[positions::BUCKETS, heads])?;
            positions::relative_bias(&buckets, tokens + HEAD_COLUMNS)
        });
        let (columns, scale) = (self.head_columns(), ((width / heads) as f32).sqrt().recip());
        let heads = Heads { count: heads, columns, scale, bias: bias.transpose()? };

        // A post-norm network's norms each come after a step, so they belong to the next.
        let name = |block: usize| format!("{}.{block}", names.blocks);
        let mut norms: Vec<_> =
            (0..blocks).flat_map(|block| names.norms.map(|norm| format!("{}.{norm}", name(block)))).collect();
        if is_post_norm {
            norms.insert(0, "embeddings.LayerNorm".to_owned());
        } else {
            norms.push("layernorm".to_owned());
        }
        let norm = |place: usize| self.norm(&norms[place], builder);
        let block = |block| self.block(&name(block), [norm(2 * block)?, norm(2 * block + 1)?], builder);
        Ok(Network {
            stem,
            positions: builder.table(positions)?,
            blocks: (0..blocks).map(block).collect::<Result<_>>()?,
            last_norm: norm(2 * blocks)?,
            shape: Shape { width, tokens, heads, is_post_norm, pooling },
        })
    }

    fn has(&self, name: &str) -> bool {
        self.tensors.tensor(&format!("{}{name}", self.prefix)).is_ok()
    }

    fn get(&self, name: &str, shape: &[usize]) -> Result<Tensor> {
        let Ok(view) = self.tensors.tensor(&format!("{}{name}", self.prefix)) else {
            refuse!(Model, "{FILE} has no tensor `{name}`, which config.json implies; choose another encoder")
        };
        let (tensor, sizes) = (view.load(&Device::Cpu).map_err(unreadable(FILE))?, view.shape());
        let fits = |(&size, &wanted): (&usize, &usize)| size > 0 && (wanted == ANY || size == wanted);
        if sizes.len() != shape.len() || !sizes.iter().zip(shape).all(fits) || !tensor.dtype().is_float() {
            let dtype = view.dtype();
            refuse!(Model, "the tensor `{name}` is {dtype} {sizes:?}, which does not suit config.json");
        }
        Ok(tensor.to_dtype(DType::F32)?)
    }

    /// A layer's weight and bias, which may be absent.
    fn affine(&self, name: &str, shape: &[usize]) -> Result<(Tensor, Tensor)> {
        let (weight, bias) = (self.get(&format!("{name}.weight"), shape)?, format!("{name}.bias"));
        let outputs = weight.dim(0)?;
        let zeros = Tensor::zeros(outputs, DType::F32, &Device::Cpu)?;
        Ok((weight, if self.has(&bias) { self.get(&bias, &[outputs])? } else { zeros }))
    }

    fn norm<B: Builder>(&self, name: &str, builder: &B) -> Result<B::Norm> {
        // The first BERT checkpoints keep TensorFlow's names.
        let parts = if self.has(&format!("{name}.gamma")) { ["gamma", "beta"] } else { ["weight", "bias"] };
        let [weight, bias] = parts.map(|part| self.get(&format!("{name}.{part}"), &[self.config.width]));
        builder.norm(weight?, bias?, self.config.epsilon)
    }

    fn head_columns(&self) -> usize {
        (self.config.width / self.config.heads).next_multiple_of(HEAD_COLUMNS)
    }

    /// Adds zeros to each head along `dim`, as the attention kernel needs.
    fn pad_heads(&self, tensor: Tensor, dim: usize) -> Result<Tensor> {
        let (Config { width, heads, .. }, mut shape) = (*self.config, tensor.dims().to_vec());
        shape.splice(dim..=dim, [heads, width / heads]);
        let padded =
            tensor.reshape(shape)?.pad_with_zeros(dim + 1, 0, self.head_columns() - width / heads)?;
        Ok(padded.flatten(dim, dim + 1)?)
    }

    fn block<B: Builder>(
        &self,
        name: &str,
        norms: [B::Norm; 2],
        builder: &B,
    ) -> Result<Block<B::Linear, B::Norm>> {
        let (width, names) = (self.config.width, self.family.names());
        let affine = |part: &str, shape: [usize; 2]| self.affine(&format!("{name}.{part}"), &shape);
        // DINOv2 multiplies each step's output by a learnt scale.
        let scaled = |(weight, bias): (Tensor, Tensor), step: usize| -> Result<_> {
            if self.family != Family::Dinov2 {
                return Ok((weight, bias));
            }
            let scale = self.get(&format!("{name}.layer_scale{step}.lambda1"), &[width])?;
            Ok((weight.broadcast_mul(&scale.unsqueeze(1)?)?, (bias * scale)?))
        };
        let (mut weights, mut biases) = (Vec::new(), Vec::new());
        for part in names.qkv {
            let (weight, bias) = affine(part, [width, width])?;
            weights.push(self.pad_heads(weight, 0)?);
            biases.push(self.pad_heads(bias, 0)?);
        }
        let (mix, up) = (affine(names.mix, [width, width])?, affine(names.up, [ANY, width])?);
        let mix = scaled((self.pad_heads(mix.0, 1)?, mix.1), 1)?;
        let down = scaled(affine(names.down, [width, up.0.dim(0)?])?, 2)?;
        Ok(Block {
            norms,
            qkv: builder.linear(Tensor::cat(&weights, 0)?, Tensor::cat(&biases, 0)?)?,
            mix: builder.linear(mix.0, mix.1)?,
            // A few hidden units are huge for some tokens. In bytes, DINOv2's cosine with `f32` falls to 0.98.
            down: builder.precise_linear(down.0, down.1)?,
            up: builder.linear(up.0, up.1)?,
        })
    }

    /// Every token is of the first type, so that embedding is added here too.
    fn word_positions(&self, tokens: usize) -> Result<Tensor> {
        const TYPES: &str = "embeddings.token_type_embeddings.weight";
        let Config { width, positions, .. } = *self.config;
        let all = self.get("embeddings.position_embeddings.weight", &[positions, width])?;
        let used = all.narrow(0, self.config.first_position(self.family), tokens)?;
        Ok(if self.has(TYPES) { used.broadcast_add(&self.get(TYPES, &[ANY, width])?.get(0)?)? } else { used })
    }

    /// For pictures of `side` × `side` patches.
    fn patch_positions(&self, side: usize) -> Result<Tensor> {
        let width = self.config.width;
        let all = self.get("embeddings.position_embeddings", &[1, ANY, width])?.squeeze(0)?;
        let (first, patches) =
            (self.get("embeddings.cls_token", &[1, 1, width])?.squeeze(0)?, all.dim(0)? - 1);
        if patches == 0 || patches.isqrt().pow(2) != patches {
            refuse!(Model, "its {patches} patch positions are not a square; choose another encoder");
        }
        let grid = positions::resize(&all.narrow(0, 1, patches)?, side)?;
        Ok(Tensor::cat(&[(first + all.narrow(0, 0, 1)?)?, grid], 0)?)
    }

    /// The convolution as a layer on a patch's bytes, with the pixels' normalisation folded in.
    fn projection(&self, cropper: &Cropper) -> Result<(Tensor, Tensor)> {
        let shape = [self.config.width, 3, cropper.patch, cropper.patch];
        let (weight, bias) = self.affine("embeddings.patch_embeddings.projection", &shape)?;
        let weight = weight.permute((0, 2, 3, 1))?.contiguous()?;
        let times = |channels: &[f32; 3]| {
            weight.broadcast_mul(&Tensor::new(channels, &Device::Cpu)?)?.flatten_from(1)
        };
        Ok((times(&cropper.scale)?, (bias + times(&cropper.shift)?.sum(1)?)?))
    }
}
