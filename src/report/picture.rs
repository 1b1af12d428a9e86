//! Colours, and numbers as pictures.

use base64::Engine;
use image::RgbImage;

use super::destination::MARK;
use crate::{Error, ImageShape, Result};

pub(super) type Colour = [u8; 3];

pub(super) const BLUE: Colour = [0x2f, 0x6f, 0xd0];
pub(super) const RED: Colour = [0xd1, 0x49, 0x3f];
pub(super) const GREY: Colour = [0x9a, 0xa3, 0xb2];
pub(super) const INK: Colour = [0x1c, 0x23, 0x30];
pub(super) const WHITE: Colour = [0xff; 3];

/// The most pixels along a side of a picture in a page.
pub(super) const THUMBNAIL: usize = 64;

/// One of 30 colours that can be told apart: ten hues, then darker, then lighter.
pub(super) fn category(place: usize) -> Colour {
    const HUES: [u32; 10] =
        [0x2f6fd0, 0xe8862a, 0x2e9e6b, 0xd1493f, 0x8a5cc9, 0x1fb0c4, 0xd95fae, 0xb5a90f, 0x8c5a3c, 0x5d6778];
    let [_, hue @ ..] = HUES[place % HUES.len()].to_be_bytes();
    [hue, blend(hue, INK, 0.55), blend(hue, WHITE, 0.45)][place / HUES.len() % 3]
}

/// The colour at `share` of the way between two.
pub(super) fn blend(from: Colour, to: Colour, share: f64) -> Colour {
    let share = share.clamp(0.0, 1.0);
    [0, 1, 2].map(|at| (f64::from(from[at]) * (1.0 - share) + f64::from(to[at]) * share).round() as u8)
}

/// Red at 0, white at a half and blue at 1.
pub(super) fn diverging(share: f64) -> Colour {
    blend(WHITE, if share < 0.5 { RED } else { BLUE }, (2.0 * share - 1.0).abs())
}

pub(super) fn greyscale(share: f64) -> Colour {
    blend([0; 3], WHITE, share)
}

pub(super) fn css([red, green, blue]: Colour) -> String {
    format!("#{red:02x}{green:02x}{blue:02x}")
}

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
    encode().map_err(|cause| Error::Data(format!("a picture cannot be encoded as PNG ({cause})")))?;
    Ok(bytes)
}

pub(super) fn data_uri(picture: &RgbImage) -> Result<String> {
    Ok(format!(
        "data:image/png;base64,{}",
        base64::engine::general_purpose::STANDARD.encode(png(picture, false)?)
    ))
}
