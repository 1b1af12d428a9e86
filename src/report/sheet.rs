//! A model's templates side by side, with their names, as one PNG.

use std::path::Path;

use font8x8::{BASIC_FONTS, GREEK_FONTS, HIRAGANA_FONTS, LATIN_FONTS, UnicodeFonts};
use image::RgbImage;
use rayon::prelude::*;

use super::destination::SHEET;
use super::picture::{GREY, INK, WHITE, png};
use super::templates::Templates;
use crate::{Model, Result};

/// The most templates on a sheet.
const MOST: usize = 1000;
/// The pixels around each template.
const GAP: u32 = 12;
/// The height of a letter, before it is enlarged.
const LETTER: u32 = 8;

/// A PNG of what a picture model looks for in each class, for up to 1,000 classes.
///
/// A linear model's templates are its weights, a risk score's its points, and a nearest-neighbour
/// model's its mean pictures. Models with a basis, and those of other data, are refused. A name outside
/// the Latin, Greek and hiragana scripts is shown with its class number.
pub fn templates_png(model: &Model) -> Result<Vec<u8>> {
    let templates = Templates::of(model)?;
    let (all, count) = (templates.names.len(), templates.names.len().min(MOST));
    let side: u32 = if count <= 100 { 160 } else { 64 };
    let pictures: Vec<_> =
        (0..count).into_par_iter().map(|place| templates.picture(place, side as usize)).collect();
    let zoom = side / pictures[0].width().max(pictures[0].height());
    let (width, height) = (pictures[0].width() * zoom, pictures[0].height() * zoom);

    let labels: Vec<_> =
        templates.names[..count].iter().enumerate().map(|(place, name)| label(place, name)).collect();
    let size = if labels.iter().all(|label| 2 * label.len() as u32 <= side) { 2 } else { 1 };
    let footer = (count < all).then(|| lettering(&format!("The first {count} of {all} classes")));
    let columns = count.min((2 * count).isqrt().max(5)) as u32;
    let (across, down) = (side + GAP, height + size * LETTER + 2 * GAP);
    let foot = (count as u32).div_ceil(columns) * down + GAP;
    let footer_height = if footer.is_some() { 2 * LETTER + GAP } else { 0 };

    let mut sheet = RgbImage::from_pixel(columns * across + GAP, foot + footer_height, WHITE.into());
    for (place, (picture, label)) in (0..).zip(pictures.iter().zip(labels)) {
        let (left, top) = (GAP + place % columns * across, GAP + place / columns * down);
        let edge = left + (side - width) / 2;
        area(width + 2, height + 2).for_each(|(x, y)| sheet[(edge - 1 + x, top - 1 + y)] = GREY.into());
        for (x, y) in area(width, height) {
            sheet[(edge + x, top + y)] = picture[(x / zoom, y / zoom)];
        }
        let label = shortened(label, (side / size) as usize);
        write(
            &mut sheet,
            &label,
            size,
            left + (side - size * label.len() as u32) / 2,
            top + height + GAP / 2,
        );
    }
    if let Some(footer) = footer {
        write(&mut sheet, &footer, 2, GAP, foot);
    }
    png(&sheet, true)
}

/// Writes [`templates_png`], completely or not at all. It replaces an earlier one, and no other file.
pub fn save_templates(model: &Model, path: impl AsRef<Path>) -> Result<()> {
    SHEET.write(path.as_ref(), &templates_png(model)?)
}

fn area(width: u32, height: u32) -> impl Iterator<Item = (u32, u32)> {
    (0..height).flat_map(move |y| (0..width).map(move |x| (x, y)))
}

fn glyph(letter: char) -> Option<[u8; 8]> {
    let fonts: [&dyn UnicodeFonts; 4] = [&BASIC_FONTS, &LATIN_FONTS, &GREEK_FONTS, &HIRAGANA_FONTS];
    fonts.iter().find_map(|font| font.get(letter))
}

fn label(place: usize, name: &str) -> Vec<u8> {
    let readable = name.chars().all(|letter| glyph(letter).is_some());
    lettering(&if readable { name.to_owned() } else { format!("#{place} {name}") })
}

/// Words as columns of pixels, each a byte with the top pixel in its lowest bit.
fn lettering(words: &str) -> Vec<u8> {
    let columns = |letter: char| {
        let rows = glyph(letter).or_else(|| glyph('?')).unwrap_or_default();
        let column = |x: u32| rows.iter().rev().fold(0, |column, row| column << 1 | (row >> x & 1));
        let inked: Vec<u8> = (0..LETTER).map(column).filter(|&column| column != 0).collect();
        let space = if inked.is_empty() { 4 } else { 1 };
        inked.into_iter().chain(std::iter::repeat_n(0, space))
    };
    words.chars().flat_map(columns).collect()
}

fn shortened(mut label: Vec<u8>, room: usize) -> Vec<u8> {
    if label.len() > room {
        let dots = lettering("...");
        label.truncate(room - dots.len());
        label.extend(dots);
    }
    label
}

fn write(sheet: &mut RgbImage, columns: &[u8], size: u32, left: u32, top: u32) {
    for (x, y) in area(size * columns.len() as u32, size * LETTER) {
        if columns[(x / size) as usize] >> (y / size) & 1 == 1 {
            sheet[(left + x, top + y)] = INK.into();
        }
    }
}
