//! From a picture to patches: the resizing and cropping of `preprocessor_config.json`.

use fast_image_resize::images::{TypedImage, TypedImageRef};
use fast_image_resize::pixels::U8x3;
use fast_image_resize::{FilterType, ResizeAlg, ResizeOptions, Resizer};
use image::RgbImage;
use serde_json::Value;

use super::config::{Family, MOST_TOKENS};
use super::files::{Files, unreadable};
use super::network::Input;
use crate::error::refuse;
use crate::message::option;
use crate::{Error, Result};

const FILE: &str = "preprocessor_config.json";
/// The longest side in pixels that a picture is resized to.
const LONGEST_SIDE: usize = 4096;
/// A taller picture has its columns resized first, which bounds the memory.
const MOST_ROWS: u32 = 1 << 14;

pub(super) struct Cropper {
    /// The side of the central square that is kept, and of a patch, in pixels.
    pub side: usize,
    pub patch: usize,
    /// The shorter side before cropping.
    resized: usize,
    keeps_proportions: bool,
    filter: FilterType,
    /// The network takes `byte · scale + shift` in each channel.
    pub scale: [f32; 3],
    pub shift: [f32; 3],
}

impl Cropper {
    /// With another `side` than the encoder's own, the same share of a picture is kept.
    pub fn new(files: &mut Files, family: Family, patch: usize, side: Option<usize>) -> Result<Self> {
        let (json, is_dinov2): (Value, _) = (files.json(FILE)?, family == Family::Dinov2);
        let (size, is_on) = (&json["size"], |key: &str| json[key] != false);
        let keeps_proportions = size["shortest_edge"].is_u64() || (size.is_u64() && is_dinov2);
        let resized = side_of(size).filter(|_| is_on("do_resize"));
        let is_cropped = json["do_center_crop"] == true;
        let own =
            if is_cropped { side_of(&json["crop_size"]) } else { resized.filter(|_| !keeps_proportions) };
        let Some((resized, own)) = resized.zip(own).filter(|(resized, own)| own <= resized) else {
            refuse!(Model, "{FILE} does not bring pictures to a square; choose another encoder")
        };
        let (side, most) = (side.unwrap_or(own), LONGEST_SIDE.min((MOST_TOKENS - 1).isqrt() * patch));
        if !(patch..=most).contains(&side) || (side != own && !side.is_multiple_of(patch)) {
            refuse!(
                Options,
                [option("EncoderOptions::side"), " must be a multiple of {patch}, up to {most}, not {side}"]
            );
        }
        // Pillow's numbers.
        let filter = match json["resample"].as_u64().unwrap_or(if is_dinov2 { 3 } else { 2 }) {
            1 => FilterType::Lanczos3,
            2 => FilterType::Bilinear,
            3 => FilterType::CatmullRom,
            other => refuse!(Model, "its resample is {other}, and only 1, 2 and 3 are supported"),
        };
        let unit =
            if is_on("do_rescale") { json["rescale_factor"].as_f64().unwrap_or(1.0 / 255.0) } else { 1.0 };
        let channels = |key: &str, neutral: f32| match is_on("do_normalize") {
            true => serde_json::from_value::<[f32; 3]>(json[key].clone()).map_err(unreadable(FILE)),
            false => Ok([neutral; 3]),
        };
        let (mean, deviation) = (channels("image_mean", 0.0)?, channels("image_std", 1.0)?);
        Ok(Self {
            side,
            patch,
            resized: (resized * side + own / 2) / own,
            keeps_proportions,
            filter,
            scale: deviation.map(|deviation| unit as f32 / deviation),
            shift: std::array::from_fn(|channel| -mean[channel] / deviation[channel]),
        })
    }

    /// The centre of the resized picture, as [side, side, 3]. The rest is never computed.
    pub fn crop(&self, picture: &RgbImage) -> Result<Vec<u8>> {
        let (width, height) = picture.dimensions();
        let span = |length: u32| {
            let (length, shorter) = (length as usize, width.min(height).max(1) as usize);
            let resized = if self.keeps_proportions { self.resized * length / shorter } else { self.resized };
            let in_source = |pixels: usize| (pixels * length) as f64 / resized as f64;
            let start = in_source(resized.saturating_sub(self.side) / 2);
            (start, in_source(self.side).min(length as f64 - start))
        };
        let ((left, across), (top, down)) = (span(width), span(height));
        let side = self.side as u32;
        if height > MOST_ROWS {
            return self.resize(picture, [left, top, across, down], side).map(RgbImage::into_raw);
        }
        // Pillow resizes the rows first, and rounds them to bytes. DINOv2 sees the difference: in the other order, an
        // enlarged picture's embedding can have a cosine as low as 0.93 with the reference.
        let rows = self.resize(picture, [left, 0.0, across, height.into()], height)?;
        self.resize(&rows, [0.0, top, side.into(), down], side).map(RgbImage::into_raw)
    }

    /// Brings a region to `height` rows of `side` pixels.
    fn resize(
        &self,
        picture: &RgbImage,
        [left, top, across, down]: [f64; 4],
        height: u32,
    ) -> Result<RgbImage> {
        fn failure(cause: impl std::fmt::Display) -> Error {
            Error::Data(format!("the picture cannot be resized ({cause})").into())
        }
        let (side, filter) = (self.side as u32, ResizeAlg::Convolution(self.filter));
        let options = ResizeOptions::new().resize_alg(filter).crop(left, top, across, down);
        let mut resized = RgbImage::new(side, height);
        let from = TypedImageRef::<U8x3>::from_buffer(picture.width(), picture.height(), picture)
            .map_err(failure)?;
        let mut to = TypedImage::<U8x3>::from_buffer(side, height, &mut resized).map_err(failure)?;
        Resizer::new().resize_typed(&from, &mut to, &options).map_err(failure)?;
        Ok(resized)
    }

    /// Cuts up `pixels` [side, side, 3].
    pub fn patches(&self, pixels: &[u8]) -> Input {
        let (line, piece, mut patches) = (3 * self.side, 3 * self.patch, Vec::with_capacity(pixels.len()));
        for band in pixels.chunks_exact(self.patch * line) {
            for column in 0..self.side / self.patch {
                band.chunks_exact(line).for_each(|line| patches.extend(&line[column * piece..][..piece]));
            }
        }
        Input::Patches(patches)
    }
}

/// The side in a number, `{shortest_edge}` or a square `{height, width}`.
fn side_of(size: &Value) -> Option<usize> {
    let square = size["height"].as_u64().filter(|&height| size["width"] == height);
    let side = size.as_u64().or(size["shortest_edge"].as_u64()).or(square)? as usize;
    (1..=LONGEST_SIDE).contains(&side).then_some(side)
}
