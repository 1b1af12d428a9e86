//! Pretrained transformers that turn a text or a picture into an embedding.
//!
//! `config`, `text` and `picture` read what the encoder's own files ask for, and `weights` makes a `network` of
//! its tensors. `packed` computes that on the CPU's integer kernels, and `tensors` in candle's operations.

mod config;
mod files;
mod module;
mod network;
mod packed;
mod picture;
mod positions;
mod rows;
mod tensors;
#[cfg(test)]
mod tests;
mod text;
mod weights;

use std::sync::Arc;

use candle_core::Device;
use candle_nn::{LayerNorm, Linear};
use files::Files;
pub(crate) use files::Locate;
use image::RgbImage;
pub use module::EncodedModel;
pub(crate) use network::Input;
use network::{Network, Stem};
use packed::{Packed, Packer};
use picture::Cropper;
use text::TextReader;
use weights::Checkpoint;

use crate::error::refuse;
use crate::message::option;
use crate::simd::math;
use crate::{EncoderId, InstructionSet, Result};

/// The arithmetic of an encoder's linear layers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum EncoderPrecision {
    /// 8-bit integers: faster, but they distort some inputs, such as line drawings. Without AVX2, 16 bits are used.
    I8,
    /// 16-bit integers on x86, and `f32` on other CPUs.
    I16,
    /// Single precision, in candle's own operations. A GPU has no other.
    F32,
}

/// How an [`Encoder`] is run.
#[derive(Clone, Debug)]
pub struct EncoderOptions {
    /// The side in pixels that pictures are brought to, a multiple of the patch size. By default the encoder's own.
    /// The time is nearly proportional to its square.
    pub side: Option<usize>,
    /// By default 16 bits on the CPU, and `f32` on a GPU.
    pub precision: Option<EncoderPrecision>,
    /// By default the CPU.
    pub device: Device,
}

impl Default for EncoderOptions {
    fn default() -> Self {
        Self { side: None, precision: None, device: Device::Cpu }
    }
}

/// A pretrained network from texts or pictures to embeddings. Clones share the weights.
///
/// As a candle module it takes what [`tokens`](Self::tokens) or [`pixels`](Self::pixels) gives, and returns `f32`
/// [inputs, width]. To train on files, put it in [`ReadOptions::encoder`](crate::io::ReadOptions::encoder).
///
/// ```no_run
/// use candle_core::Module;
/// use candle_linear::Encoder;
///
/// let encoder = Encoder::open("sentence-transformers/all-MiniLM-L6-v2", &Default::default(), &|_| {})?;
/// let embeddings = encoder.forward(&encoder.tokens(&["Where is my card?", "I was charged twice"])?)?;
/// assert_eq!(embeddings.dims(), [2, 384]);
/// # Ok::<(), candle_linear::Error>(())
/// ```
#[derive(Clone)]
pub struct Encoder(Arc<Loaded>);

struct Loaded {
    id: EncoderId,
    reader: Reader,
    engine: Engine,
    precision: EncoderPrecision,
    device: Device,
}

#[allow(clippy::large_enum_variant, reason = "an encoder has only one")]
enum Reader {
    Text(TextReader),
    Pictures(Cropper),
}

#[allow(clippy::large_enum_variant, reason = "an encoder has only one")]
enum Engine {
    Packed(Packed),
    Tensors(Network<Linear, LayerNorm>),
}

impl Encoder {
    /// The weights are asked for last, so that nothing large is downloaded for an encoder that is refused.
    pub(crate) fn load(
        name: &str,
        revision: Option<&str>,
        locate: Locate,
        options: &EncoderOptions,
    ) -> Result<Self> {
        let (precision, mut files) = (options.precision_in_use()?, Files::new(locate));
        let (family, config) = config::read(&mut files)?;
        let (reader, side) = if family.takes_pictures() {
            let cropper = Cropper::new(&mut files, family, config.patch, options.side)?;
            let side = Some(cropper.side);
            (Reader::Pictures(cropper), side)
        } else if options.side.is_some() {
            refuse!(
                Options,
                [option("EncoderOptions::side"), " is for pictures, and {name} takes text; leave it out"]
            )
        } else {
            (Reader::Text(TextReader::new(&mut files, family, &config)?), None)
        };
        let Some(bytes) = files.find(weights::FILE)? else {
            refuse!(
                Model,
                "there is no {}, and weights in other files are not read; convert them",
                weights::FILE
            )
        };
        let checkpoint = Checkpoint::open(&bytes, family, &config)?;
        let engine = match precision {
            EncoderPrecision::F32 => Engine::Tensors(checkpoint.network(&reader, &options.device)?),
            _ => {
                let packer = Packer { in_bytes: precision == EncoderPrecision::I8 };
                Engine::Packed(Packed::new(checkpoint.network(&reader, &packer)?))
            }
        };
        let (name, revision) = (name.to_owned(), revision.map(str::to_owned));
        let id = EncoderId { name, revision, checksum: files.checksum(), width: config.width, side };
        Ok(Self(Arc::new(Loaded { id, reader, engine, precision, device: options.device.clone() })))
    }

    /// What a model remembers of it.
    pub fn id(&self) -> &EncoderId {
        &self.0.id
    }

    /// The arithmetic that it uses on this machine.
    pub fn precision(&self) -> EncoderPrecision {
        self.0.precision
    }

    /// Where its embeddings are put.
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    fn text_reader(&self) -> Result<&TextReader> {
        match &self.0.reader {
            Reader::Text(reader) => Ok(reader),
            Reader::Pictures(_) => {
                refuse!(Options, "{} takes pictures, not text; choose a text encoder", self.id().name)
            }
        }
    }

    fn cropper(&self) -> Result<&Cropper> {
        match &self.0.reader {
            Reader::Pictures(cropper) => Ok(cropper),
            Reader::Text(_) => {
                refuse!(Options, "{} takes text, not pictures; choose a picture encoder", self.id().name)
            }
        }
    }

    pub(crate) fn prepare_text(&self, text: &str) -> Result<Input> {
        self.checked(self.text_reader()?.tokens(text)?)
    }

    /// The tokens of a text that are not in the vocabulary, and all its tokens. A picture has none.
    pub(crate) fn unknown_tokens(&self, input: &Input) -> (usize, usize) {
        let (Reader::Text(reader), Input::Tokens(tokens)) = (&self.0.reader, input) else { return (0, 0) };
        (tokens.iter().filter(|&&token| Some(token) == reader.unknown).count(), tokens.len())
    }

    pub(crate) fn prepare_picture(&self, picture: &RgbImage) -> Result<Input> {
        self.cropper().and_then(|cropper| Ok(cropper.patches(&cropper.crop(picture)?)))
    }

    fn checked(&self, tokens: Vec<u32>) -> Result<Input> {
        let most = self.text_reader()?.most_tokens;
        let vocabulary = match &self.0.engine {
            Engine::Packed(Packed { network: Network { stem: Stem::Words(table), .. }, .. })
            | Engine::Tensors(Network { stem: Stem::Words(table), .. }) => table.dim(0)?,
            _ => 0,
        };
        if !(1..=most).contains(&tokens.len()) || tokens.iter().any(|&token| token as usize >= vocabulary) {
            refuse!(Data, "{} takes 1 to {most} tokens, each below {vocabulary}", self.id().name);
        }
        Ok(Input::Tokens(tokens))
    }

    /// [inputs, width].
    pub(crate) fn embed(&self, inputs: &[Input]) -> Result<Vec<f32>> {
        let mut embeddings = vec![0.0; inputs.len() * self.id().width];
        match &self.0.engine {
            Engine::Packed(packed) => packed.embed(inputs, &mut embeddings)?,
            Engine::Tensors(network) => network.embed(inputs, &mut embeddings)?,
        }
        if matches!(&self.0.reader, Reader::Text(text) if text.is_normalised) {
            for embedding in embeddings.chunks_exact_mut(self.id().width) {
                let length = math::length(embedding).max(1e-12);
                embedding.iter_mut().for_each(|value| *value /= length);
            }
        }
        if !embeddings.iter().all(|value| value.is_finite()) {
            refuse!(Model, "{} gives NaN or infinity; its weights are damaged", self.id().name);
        }
        Ok(embeddings)
    }
}

impl EncoderOptions {
    fn precision_in_use(&self) -> Result<EncoderPrecision> {
        use EncoderPrecision::{F32, I8, I16};
        Ok(match (self.precision, self.device.is_cpu()) {
            (Some(F32), _) | (None, false) => F32,
            (Some(_), false) => {
                refuse!(Options, [option("EncoderOptions::precision"), " must be f32 on a GPU; leave it out"])
            }
            (Some(I8), true) if InstructionSet::current().favours_bytes() => I8,
            (_, true) => I16,
        })
    }
}

impl std::fmt::Debug for Encoder {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "Encoder({}, {:?})", self.id(), self.precision())
    }
}
