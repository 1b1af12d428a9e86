//! Texts and pictures become an encoder's embeddings as they are read, a chunk at a time.

mod cache;
mod export;
mod open;

use std::borrow::Cow;

use cache::{Cache, Key};
use candle_core::Device;
pub use export::{embed_files, save_embeddings};
use image::RgbImage;
use rayon::prelude::*;

use super::options::{Purpose, ReadOptions};
use super::parallel::in_order;
use super::pictures::decode;
use crate::encoder::Input;
use crate::error::refuse;
use crate::message::option;
use crate::{Encoder, EncoderId, Event, ImageShape, Matrix, Model, Observer, Result};

/// For each thread, what is prepared and embedded at a time: under a second's work, which is then in the cache.
const CHUNK_PICTURES: usize = 32;
const CHUNK_TEXTS: usize = 512;
/// From this percentage of unknown tokens on, among this many, the texts are in a language that the encoder lacks.
const FOREIGN_PERCENT: usize = 15;
const FEWEST_TOKENS: usize = 200;

/// An encoder, and the embeddings that it has made before.
pub(super) struct Embedder {
    encoder: Encoder,
    cache: Option<Cache>,
}

/// A text or picture on its way to an embedding.
pub(super) enum Item {
    Cached(Vec<f32>),
    Fresh(Key, Input),
}

impl Embedder {
    /// The one that a read needs, if any. The `model` that the rows are for keeps its encoder between reads.
    pub fn open(
        purpose: Purpose,
        options: &ReadOptions,
        model: Option<(&Model, &Device)>,
        observer: Observer,
    ) -> Result<Option<Self>> {
        let encoder = match (purpose.inputs().map(|inputs| inputs.schema.encoder()), &options.encoder, model)
        {
            (None | Some(None), None, _) => return Ok(None),
            (None, Some(given), _) => given.clone(),
            (Some(None), Some(_), _) => {
                refuse!(Options, ["the model was trained without an encoder; leave out ", option("encoder")])
            }
            (Some(Some(id)), Some(given), _) => given.clone().matching(id)?,
            (Some(Some(_)), None, Some((model, device))) => model.encoder(device, observer)?,
            (Some(Some(id)), None, None) => Encoder::reopen(id, &Default::default(), observer)?,
        };
        // New rows are seldom seen twice, and nothing of them should stay on the disk.
        let is_writable = !matches!(purpose, Purpose::Predict(_));
        let cache = if options.no_cache { None } else { Cache::open(&encoder, is_writable, observer) };
        Ok(Some(Self { encoder, cache }))
    }

    /// For a few rows, which take less time to embed than the cache takes to open.
    pub fn uncached(model: &Model, observer: Observer) -> Result<Option<Self>> {
        let encoder = model.inputs.schema.encoder().map(|_| model.encoder_in_use(observer));
        Ok(encoder.transpose()?.map(|encoder| Self { encoder, cache: None }))
    }

    pub fn id(&self) -> &EncoderId {
        self.encoder.id()
    }

    /// A row for each text.
    pub fn texts(&self, texts: &[String], observer: Observer) -> Result<Matrix> {
        let mut rows = self.rows(texts.len(), observer);
        rows.extend(texts.len(), |at| {
            self.item(b"text", texts[at].as_bytes(), || self.encoder.prepare_text(&texts[at]))
        })?;
        rows.finish()
    }

    /// From the bytes of a picture file.
    pub fn picture(&self, bytes: &[u8]) -> Result<Item> {
        self.item(b"file", bytes, || self.encoder.prepare_picture(&decode::in_colour(bytes)?))
    }

    /// From bytes in channel, row, column order.
    pub fn pixels(&self, pixels: &[u8], shape: ImageShape) -> Result<Item> {
        let ImageShape { channels, height, width } = shape;
        let pixel = |x: u32, y: u32| {
            [0, 1, 2]
                .map(|channel| pixels[(channel % channels * height + y as usize) * width + x as usize])
                .into()
        };
        self.item(format!("{channels} {height} {width}").as_bytes(), pixels, || {
            self.encoder.prepare_picture(&RgbImage::from_fn(width as u32, height as u32, pixel))
        })
    }

    fn item(&self, kind: &[u8], content: &[u8], prepare: impl FnOnce() -> Result<Input>) -> Result<Item> {
        let key = cache::key(kind, content);
        match self.cache.as_ref().and_then(|cache| cache.get(key)) {
            Some(embedding) => Ok(Item::Cached(embedding)),
            None => Ok(Item::Fresh(key, prepare()?)),
        }
    }

    /// Begins a matrix that will have `total` rows.
    pub fn rows<'a>(&'a self, total: usize, observer: Observer<'a>) -> Rows<'a> {
        Rows { embedder: self, observer, total, cached: 0, unknown_tokens: 0, tokens: 0, values: Vec::new() }
    }
}

/// The embeddings so far.
pub(super) struct Rows<'a> {
    embedder: &'a Embedder,
    observer: Observer<'a>,
    total: usize,
    /// How many were found in the cache.
    cached: usize,
    /// Of the others.
    unknown_tokens: usize,
    tokens: usize,
    values: Vec<f32>,
}

impl Rows<'_> {
    /// Adds the items that `load` gives for the numbers below `count`. It is called on all cores.
    pub fn extend(&mut self, count: usize, load: impl Fn(usize) -> Result<Item> + Sync) -> Result<()> {
        let (Embedder { encoder, cache }, id) = (self.embedder, self.embedder.id());
        let chunk =
            rayon::current_num_threads() * if id.side.is_some() { CHUNK_PICTURES } else { CHUNK_TEXTS };
        for first in (0..count).step_by(chunk) {
            let (mut keys, mut inputs, mut found) = (Vec::new(), Vec::new(), Vec::new());
            for item in in_order((first..count.min(first + chunk)).into_par_iter().map(&load))? {
                found.push(match item {
                    Item::Cached(embedding) => Some(embedding),
                    Item::Fresh(key, input) => {
                        keys.push(key);
                        inputs.push(input);
                        None
                    }
                });
            }
            for (unknown, all) in inputs.iter().map(|input| encoder.unknown_tokens(input)) {
                self.unknown_tokens += unknown;
                self.tokens += all;
            }
            let fresh = encoder.embed(&inputs)?;
            cache.iter().for_each(|cache| cache.put(&keys, &fresh, self.observer));
            self.cached += found.len() - keys.len();
            let mut fresh = fresh.chunks_exact(id.width).map(Cow::from);
            for embedding in
                found.into_iter().filter_map(|found| found.map(Cow::from).or_else(|| fresh.next()))
            {
                self.values.extend_from_slice(&embedding);
            }
            let (done, total) = ((self.values.len() / id.width) as u64, self.total as u64);
            (self.observer)(Event::Step { job: "embedding", done, total });
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Matrix> {
        let (id, cached, total) = (self.embedder.id(), self.cached, self.total);
        if cached > 0 {
            (self.observer)(Event::Note(
                &format!("found {cached} of {total} embeddings in the cache").into(),
            ));
        }
        let percent = 100 * self.unknown_tokens / self.tokens.max(1);
        if self.tokens >= FEWEST_TOKENS && percent >= FOREIGN_PERCENT {
            let warning = format!(
                "{id} does not know {percent}% of the texts' tokens; try a multilingual encoder, or none"
            );
            (self.observer)(Event::Warning(&warning.into()));
        }
        Matrix::from_vec(self.values, id.width)
    }
}
