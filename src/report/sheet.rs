//! A model's templates side by side, with their names, as one PNG.

use std::path::Path;

use image::RgbImage;
use rayon::prelude::*;

use super::colour::{GREY, WHITE};
use super::destination::SHEET;
use super::lettering::{LETTER, Lettering};
use super::picture::{area, png};
use super::templates::Templates;
use crate::{Model, Result};

/// The most templates on a sheet.
const MOST: usize = 1000;
/// The pixels around each template.
const GAP: u32 = 12;
/// Up to this many templates get a large square, and more get a small one.
const FEW: usize = 100;
const LARGE_SIDE: u32 = 160;
const SMALL_SIDE: u32 = 64;
/// A line holds at least this many templates, if there are as many.
const FEWEST_COLUMNS: usize = 5;

/// A PNG of what a picture model looks for in each class, for up to 1,000 classes.
///
/// A linear model's templates are its weights, slightly blurred and with muted colours. A risk score's are
/// its points, and a nearest-neighbour model's its mean pictures. Models with a basis, and those of other
/// data, are refused. A name outside the Latin, Greek and hiragana scripts is shown with its class number.
pub fn templates_png(model: &Model) -> Result<Vec<u8>> {
    let templates = Templates::of(model)?;
    let (all, count) = (templates.names.len(), templates.names.len().min(MOST));
    let side = if count <= FEW { LARGE_SIDE } else { SMALL_SIDE };
    let pictures: Vec<_> =
        (0..count).into_par_iter().map(|place| templates.picture(place, side as usize)).collect();
    let zoom = side / pictures[0].width().max(pictures[0].height());
    let (width, height) = (pictures[0].width() * zoom, pictures[0].height() * zoom);

    let labels: Vec<_> =
        templates.names[..count].iter().enumerate().map(|(place, name)| label(place, name)).collect();
    let size = if labels.iter().all(|label| 2 * label.width() <= side) { 2 } else { 1 };
    let footer = (count < all).then(|| Lettering::new(&format!("The first {count} of {all} classes")));
    let columns = count.min((2 * count).isqrt().max(FEWEST_COLUMNS)) as u32;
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
        let label = label.shortened(side / size);
        label.draw(&mut sheet, size, left + (side - size * label.width()) / 2, top + height + GAP / 2);
    }
    if let Some(footer) = footer {
        footer.draw(&mut sheet, 2, GAP, foot);
    }
    png(&sheet, true)
}

/// Writes [`templates_png`], completely or not at all. It replaces an earlier one, and no other file.
pub fn save_templates(model: &Model, path: impl AsRef<Path>) -> Result<()> {
    SHEET.write(path.as_ref(), &templates_png(model)?)
}

fn label(place: usize, name: &str) -> Lettering {
    if Lettering::covers(name) { Lettering::new(name) } else { Lettering::new(&format!("#{place} {name}")) }
}
