//! Numbers as pictures, and pictures as PNG.

use base64::Engine;
use image::RgbImage;

use super::colour::{Colour, greyscale};
use super::destination::MARK;
use crate::{Error, ImageShape, Result};

/// The most pixels along a side of a picture in a page.
pub(super) const THUMBNAIL: usize = 64;

/// Values in channel, row, column order as a picture, with `low` darkest and `high` brightest.
/// Three channels are colour, and the mean of any other number goes through `shade`. A side of more
/// than `longest` pixels is shrunk by averaging blocks.
pub(super) fn paint(
    values: &[f64],
    ImageShape { channels, height, width }: ImageShape,
    (low, high): (f64, f64),
    shade: fn(f64) -> Colour,
    longest: usize,
) -> RgbImage {
    let block = height.max(width).div_ceil(longest);
    RgbImage::from_fn(width.div_ceil(block) as u32, height.div_ceil(block) as u32, |x, y| {
        let span = |at: u32, side: usize| at as usize * block..side.min((at as usize + 1) * block);
        let (rows, columns) = (span(y, height), span(x, width));
        let share = |channel: usize| {
            let cells =
                rows.clone().flat_map(|row| &values[(channel * height + row) * width..][columns.clone()]);
            let mean = cells.sum::<f64>() / (rows.len() * columns.len()) as f64;
            if high > low { (mean - low) / (high - low) } else { 0.5 }
        };
        match channels {
            3 => [0, 1, 2].map(|channel| greyscale(share(channel))[0]).into(),
            _ => shade((0..channels).map(share).sum::<f64>() / channels as f64).into(),
        }
    })
}

/// Every pixel of a rectangle, as `(x, y)`.
pub(super) fn area(width: u32, height: u32) -> impl Iterator<Item = (u32, u32)> {
    (0..height).flat_map(move |y| (0..width).map(move |x| (x, y)))
}

/// With `marked`, the file says that it may be replaced by a later one.
pub(super) fn png(picture: &RgbImage, marked: bool) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, picture.width(), picture.height());
    encoder.set_color(png::ColorType::Rgb);
    let encode = || {
        if marked {
            encoder.add_text_chunk("Software".to_owned(), MARK.to_owned())?;
        }
        let mut writer = encoder.write_header()?;
        writer.write_image_data(picture)?;
        writer.finish()
    };
    encode().map_err(|cause| Error::Data(format!("a picture cannot be encoded as PNG ({cause})").into()))?;
    Ok(bytes)
}

pub(super) fn data_uri(picture: &RgbImage) -> Result<String> {
    Ok(format!(
        "data:image/png;base64,{}",
        base64::engine::general_purpose::STANDARD.encode(png(picture, false)?)
    ))
}
