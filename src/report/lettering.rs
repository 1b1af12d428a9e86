//! Words drawn into a picture, in an 8 × 8 bitmap font.

use font8x8::{BASIC_FONTS, GREEK_FONTS, HIRAGANA_FONTS, LATIN_FONTS, UnicodeFonts};
use image::RgbImage;

use super::colour::INK;
use super::picture::area;

/// The height of a letter, before it is enlarged.
pub(super) const LETTER: u32 = 8;
/// The width of a space.
const SPACE: usize = 4;

/// Words as columns of pixels, each a byte with the top pixel in its lowest bit.
pub(super) struct Lettering(Vec<u8>);

impl Lettering {
    /// A letter that the font lacks becomes `?`.
    pub(super) fn new(words: &str) -> Self {
        let columns = |letter: char| {
            let rows = glyph(letter).or_else(|| glyph('?')).unwrap_or_default();
            let column = |x: u32| rows.iter().rev().fold(0, |column, row| column << 1 | (row >> x & 1));
            let inked: Vec<u8> = (0..LETTER).map(column).filter(|&column| column != 0).collect();
            let space = if inked.is_empty() { SPACE } else { 1 };
            inked.into_iter().chain(std::iter::repeat_n(0, space))
        };
        Self(words.chars().flat_map(columns).collect())
    }

    /// Whether the font has every letter.
    pub(super) fn covers(words: &str) -> bool {
        words.chars().all(|letter| glyph(letter).is_some())
    }

    pub(super) fn width(&self) -> u32 {
        self.0.len() as u32
    }

    /// At most `room` pixels wide, ending in dots if it had to be cut.
    pub(super) fn shortened(mut self, room: u32) -> Self {
        if self.width() > room {
            let dots = Self::new("...");
            self.0.truncate((room - dots.width()) as usize);
            self.0.extend(dots.0);
        }
        self
    }

    /// Draws it `size` times enlarged.
    pub(super) fn draw(&self, picture: &mut RgbImage, size: u32, left: u32, top: u32) {
        for (x, y) in area(size * self.width(), size * LETTER) {
            if self.0[(x / size) as usize] >> (y / size) & 1 == 1 {
                picture[(left + x, top + y)] = INK.into();
            }
        }
    }
}

fn glyph(letter: char) -> Option<[u8; 8]> {
    let fonts: [&dyn UnicodeFonts; 4] = [&BASIC_FONTS, &LATIN_FONTS, &GREEK_FONTS, &HIRAGANA_FONTS];
    fonts.iter().find_map(|font| font.get(letter))
}
