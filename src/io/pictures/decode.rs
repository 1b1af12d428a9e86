//! From the bytes of one picture file to one row of pixels.

use std::io::Cursor;

use image::imageops::FilterType;
use image::metadata::Orientation;
use image::{ColorType, DynamicImage, ImageDecoder, ImageReader, RgbImage};
use memchr::memmem;

use crate::error::refuse;
use crate::{Error, ImageShape, Result};

/// The most pixels in a picture: above the 200 million of the largest phone cameras.
const MOST_PIXELS: u64 = 1 << 28;
/// The most pixels kept of a training picture.
const KEPT_PIXELS: usize = 64 * 64;
/// A large picture is first shrunk to this many times the stored size.
const THUMBNAIL: u32 = 4;

/// JPEG's markers.
const START_OF_IMAGE: [u8; 2] = [0xff, 0xd8];
const START_OF_SCAN: [u8; 2] = [0xff, 0xda];
const END_OF_IMAGE: [u8; 2] = [0xff, 0xd9];

/// What can be done to a picture to bring it to the stored shape, in the order of [`decode`]'s flags.
pub(super) const CHANGES: [&str; 5] =
    ["resized", "made grey", "given three channels", "laid on white", "reduced to 8 bits"];

/// The shape of a picture as it is shown, from its header.
pub(super) fn measure(bytes: &[u8]) -> Result<ImageShape> {
    use Orientation::{Rotate90, Rotate90FlipH, Rotate270, Rotate270FlipH};
    let (decoder, orientation) = open(bytes)?;
    let (width, height) = decoder.dimensions();
    let turned = matches!(orientation, Rotate90 | Rotate270 | Rotate90FlipH | Rotate270FlipH);
    let (width, height) = if turned { (height, width) } else { (width, height) };
    let channels = if decoder.color_type().has_color() { 3 } else { 1 };
    Ok(ImageShape { channels, height: height as usize, width: width as usize })
}

/// The shape to store: that of the median picture by area, shrunk to at most [`KEPT_PIXELS`], and in
/// colour if any picture is. `sample` must not be empty.
pub(super) fn common_shape(mut sample: Vec<ImageShape>) -> ImageShape {
    let channels = if sample.iter().any(|shape| shape.channels == 3) { 3 } else { 1 };
    sample.sort_unstable_by_key(|shape| (shape.height * shape.width, shape.width));
    let ImageShape { height, width, .. } = sample[sample.len() / 2];
    if height * width <= KEPT_PIXELS {
        return ImageShape { channels, height, width };
    }
    let side = |this: usize, other: usize| (KEPT_PIXELS * this / other).isqrt().clamp(1, KEPT_PIXELS);
    ImageShape { channels, height: side(height, width), width: side(width, height) }
}

/// Fills `row` in channel, row, column order, and says which of [`CHANGES`] that took.
pub(super) fn decode(bytes: &[u8], shape: ImageShape, row: &mut [u8]) -> Result<[bool; CHANGES.len()]> {
    let (mut picture, colour, clear) = as_shown(bytes)?;
    let (width, height) = (shape.width as u32, shape.height as u32);
    let resized = (picture.width(), picture.height()) != (width, height);
    if picture.width() > THUMBNAIL * width && picture.height() > THUMBNAIL * height {
        // Averaging blocks first spares the filter most of a large photo.
        picture = picture.thumbnail_exact(THUMBNAIL * width, THUMBNAIL * height);
    }
    if resized {
        picture = picture.resize_exact(width, height, FilterType::Triangle);
    }
    let grey = shape.channels == 1;
    if grey {
        row.copy_from_slice(&picture.into_luma8());
    } else {
        let pixels = picture.into_rgb8();
        for (channel, plane) in row.chunks_exact_mut(row.len() / 3).enumerate() {
            plane.iter_mut().zip(pixels.as_chunks::<3>().0).for_each(|(byte, pixel)| *byte = pixel[channel]);
        }
    }
    let deep = colour.bytes_per_pixel() > colour.channel_count();
    Ok([resized, grey && colour.has_color(), !grey && !colour.has_color(), clear, deep])
}

/// The whole picture, as an encoder takes it.
#[cfg(feature = "encoders")]
pub(in crate::io) fn in_colour(bytes: &[u8]) -> Result<RgbImage> {
    Ok(as_shown(bytes)?.0.into_rgb8())
}

/// The picture upright and on white, the colours that its file has, and whether any of the white shows.
fn as_shown(bytes: &[u8]) -> Result<(DynamicImage, ColorType, bool)> {
    let (decoder, orientation) = open(bytes)?;
    // The decoder would fill the rest of a JPEG without an end marker with grey.
    if split_jpeg(bytes).is_some_and(|(_, scans)| memmem::rfind(scans, &END_OF_IMAGE).is_none()) {
        return Err(unreadable("the JPEG data is cut off"));
    }
    let mut picture = DynamicImage::from_decoder(decoder).map_err(unreadable)?;
    picture.apply_orientation(orientation);
    let colour = picture.color();
    let mut clear = false;
    if colour.has_alpha() {
        (picture, clear) = on_white(picture);
    }
    Ok((picture, colour, clear))
}

fn open(bytes: &[u8]) -> Result<(impl ImageDecoder, Orientation)> {
    let reader = ImageReader::new(Cursor::new(bytes)).with_guessed_format().map_err(unreadable)?;
    let mut decoder = reader.into_decoder().map_err(unreadable)?;
    let (width, height) = decoder.dimensions();
    if !(1..=MOST_PIXELS).contains(&(u64::from(width) * u64::from(height))) {
        refuse!(Data, "the picture is {width}×{height}, and must have 1 to {MOST_PIXELS} pixels; resize it");
    }
    // Asking parses the headers again, which for a small JPEG costs as much as its pixels.
    let no_exif = |(headers, scans): (&[u8], &[u8])| {
        scans.starts_with(&START_OF_SCAN) && memmem::find(headers, b"Exif").is_none()
    };
    if split_jpeg(bytes).is_some_and(no_exif) {
        return Ok((decoder, Orientation::NoTransforms));
    }
    let orientation = decoder.orientation().map_err(unreadable)?;
    Ok((decoder, orientation))
}

/// The headers of a JPEG file, with any embedded thumbnail, and the scans that follow them.
fn split_jpeg(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut rest = bytes.strip_prefix(&START_OF_IMAGE)?;
    // Each header is a marker and a length that counts itself.
    while let [0xff, 0xc0..=0xcf | 0xdb..=0xfe, high, low, ..] = *rest {
        rest = rest.get(2 + usize::from(u16::from_be_bytes([high, low]))..).unwrap_or_default();
    }
    Some(bytes.split_at(bytes.len() - rest.len()))
}

/// The picture on a white ground, and whether any of that shows.
fn on_white(picture: DynamicImage) -> (DynamicImage, bool) {
    let pixels = picture.into_rgba8();
    let flat = RgbImage::from_fn(pixels.width(), pixels.height(), |x, y| {
        let [red, green, blue, alpha] = pixels[(x, y)].0.map(u32::from);
        [red, green, blue].map(|value| (255 - ((255 - value) * alpha + 127) / 255) as u8).into()
    });
    (flat.into(), pixels.pixels().any(|pixel| pixel[3] < 255))
}

fn unreadable(cause: impl std::fmt::Display) -> Error {
    Error::Data(
        format!("this is not a readable PNG, JPEG, BMP, GIF or WebP picture ({cause}); replace or remove it")
            .into(),
    )
}
