//! ResNet-18 (He, Zhang, Ren and Sun, 2016) without its last layer, under timm's tensor names.

use candle_core::{Module, Result, Tensor};
use candle_nn::{Conv2d, Conv2dConfig, VarBuilder};

/// The numbers in an embedding.
pub const WIDTH: usize = 512;

/// A convolution with the batch normalisation that follows it folded in.
fn convolution(
    weights: &VarBuilder,
    [conv, norm]: [&str; 2],
    [from, to]: [usize; 2],
    size: usize,
    stride: usize,
) -> Result<Conv2d> {
    let config = Conv2dConfig { padding: size / 2, stride, ..Default::default() };
    let norm = candle_nn::batch_norm(to, 1e-5, weights.pp(norm))?;
    let folded = candle_nn::conv2d_no_bias(from, to, size, config, weights.pp(conv))?.absorb_bn(&norm)?;
    // The running statistics are variables, so without `detach` every embedding would keep all its maps.
    Ok(Conv2d::new(folded.weight().detach(), folded.bias().map(Tensor::detach), config))
}

struct Block {
    first: Conv2d,
    second: Conv2d,
    shortcut: Option<Conv2d>,
}

impl Block {
    /// A block that widens also halves the height and width.
    fn load(weights: &VarBuilder, from: usize, to: usize) -> Result<Self> {
        let stride = to / from;
        let shortcut = || convolution(weights, ["downsample.0", "downsample.1"], [from, to], 1, stride);
        Ok(Self {
            first: convolution(weights, ["conv1", "bn1"], [from, to], 3, stride)?,
            second: convolution(weights, ["conv2", "bn2"], [to, to], 3, 1)?,
            shortcut: (stride > 1).then(shortcut).transpose()?,
        })
    }
}

impl Module for Block {
    fn forward(&self, maps: &Tensor) -> Result<Tensor> {
        (maps.apply(&self.first)?.relu()?.apply(&self.second)? + maps.apply(&self.shortcut.as_ref())?)?.relu()
    }
}

/// From pictures [rows, 3, height, width] between 0 and 1 to embeddings [rows, `WIDTH`].
pub struct Backbone {
    stem: Conv2d,
    blocks: Vec<Block>,
}

impl Backbone {
    pub fn load(weights: &VarBuilder) -> Result<Self> {
        let (mut blocks, mut from) = (Vec::new(), 64);
        for (layer, to) in (1..).zip([64, 128, 256, WIDTH]) {
            blocks.push(Block::load(&weights.pp(format!("layer{layer}.0")), from, to)?);
            blocks.push(Block::load(&weights.pp(format!("layer{layer}.1")), to, to)?);
            from = to;
        }
        Ok(Self { stem: convolution(weights, ["conv1", "bn1"], [3, 64], 7, 2)?, blocks })
    }
}

impl Module for Backbone {
    fn forward(&self, pictures: &Tensor) -> Result<Tensor> {
        let per_channel = |values: [f32; 3]| Tensor::from_slice(&values, (3, 1, 1), pictures.device());
        let (mean, deviation) = (per_channel([0.485, 0.456, 0.406])?, per_channel([0.229, 0.224, 0.225])?);
        let maps = pictures.broadcast_sub(&mean)?.broadcast_div(&deviation)?.apply(&self.stem)?.relu()?;
        // Nothing is negative here, so zeros pad the maximum correctly.
        let maps = maps.pad_with_zeros(2, 1, 1)?.pad_with_zeros(3, 1, 1)?.max_pool2d_with_stride(3, 2)?;
        self.blocks.iter().try_fold(maps, |maps, block| maps.apply(block))?.mean((2, 3))
    }
}
