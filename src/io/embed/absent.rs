//! Stands in for the embedder where the feature `encoders` is off. No value of it can exist.

use candle_core::Device;

use super::options::{Purpose, ReadOptions};
use crate::error::refuse;
use crate::{EncoderId, ImageShape, Matrix, Model, Observer, Result};

#[derive(Clone, Copy)]
pub(super) enum Embedder {}

impl Embedder {
    pub fn open(
        purpose: Purpose,
        _: &ReadOptions,
        _: Option<(&Model, &Device)>,
        _: Observer,
    ) -> Result<Option<Self>> {
        match purpose.inputs().and_then(|inputs| inputs.schema.encoder()) {
            Some(id) => refuse!(Model, "the model's encoder, {id}, needs the `encoders` feature"),
            None => Ok(None),
        }
    }

    pub fn uncached(model: &Model, observer: Observer) -> Result<Option<Self>> {
        Self::open(Purpose::Predict(&model.inputs), &ReadOptions::default(), None, observer)
    }

    pub fn id(&self) -> &EncoderId {
        match *self {}
    }

    pub fn texts(self, _: &[String], _: Observer) -> Result<Matrix> {
        match self {}
    }

    pub fn picture(self, _: &[u8]) -> Result<()> {
        match self {}
    }

    pub fn pixels(self, _: &[u8], _: ImageShape) -> Result<()> {
        match self {}
    }

    pub fn rows(self, _: usize, _: Observer) -> Self {
        self
    }

    pub fn extend(&mut self, _: usize, _: impl Fn(usize) -> Result<()>) -> Result<()> {
        match *self {}
    }

    pub fn finish(self) -> Result<Matrix> {
        match self {}
    }
}
