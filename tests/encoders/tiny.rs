//! The tiny encoders with random weights, and what transformers and sentence-transformers make of a few inputs.

use std::path::{Path, PathBuf};

use anyhow::Result;
use candle_core::{Device, Module, Tensor};
use candle_linear::{Encoder, EncoderOptions};
use serde_json::Value;

pub const FAMILIES: [&str; 6] = ["bert", "distilbert", "roberta", "mpnet", "vit", "dinov2"];

pub fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/encoders").join(name)
}

pub fn open(family: &str, options: &EncoderOptions) -> Result<Encoder> {
    Ok(Encoder::open(&path(family).to_string_lossy(), options, &|_| {})?)
}

pub fn expected<T: serde::de::DeserializeOwned>(key: &str) -> Result<T> {
    let mut all: Value = serde_json::from_str(include_str!("../fixtures/encoders/expected.json"))?;
    Ok(serde_json::from_value(all[key].take())?)
}

/// The texts or the pictures, as the encoder takes them.
pub fn inputs(encoder: &Encoder) -> Result<Tensor> {
    Ok(match encoder.id().side {
        Some(_) => encoder.pixels(&["0.png", "1.png", "2.png", "3.png"].map(path))?,
        None => encoder.tokens(&expected::<Vec<String>>("texts")?)?,
    })
}

pub fn embed(encoder: &Encoder) -> Result<Tensor> {
    Ok(encoder.forward(&inputs(encoder)?)?)
}

/// The largest distance of a row from the right one, over that one's length.
pub fn error(ours: &Tensor, right: &Tensor) -> Result<f32> {
    let length = |rows: &Tensor| rows.sqr()?.sum(1)?.sqrt();
    let errors = (length(&(ours.to_device(&Device::Cpu)? - right)?)? / length(right)?)?;
    Ok(errors.max(0)?.to_scalar()?)
}

/// The same, from the Python reference's embeddings under `key`.
pub fn error_from_python(encoder: &Encoder, key: &str) -> Result<f32> {
    error(&embed(encoder)?, &Tensor::new(expected::<Vec<Vec<f32>>>(key)?, &Device::Cpu)?)
}
