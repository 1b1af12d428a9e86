//! The palette.

pub(super) type Colour = [u8; 3];

pub(super) const BLUE: Colour = [0x2f, 0x6f, 0xd0];
pub(super) const RED: Colour = [0xd1, 0x49, 0x3f];
pub(super) const GREY: Colour = [0x9a, 0xa3, 0xb2];
pub(super) const INK: Colour = [0x1c, 0x23, 0x30];
pub(super) const WHITE: Colour = [0xff; 3];

/// How many colours [`category`] has.
pub(super) const CATEGORIES: usize = 30;

/// Colours that can be told apart: ten hues, then darker, then lighter.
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

/// From dark violet at 0 through teal to yellow at 1.
pub(super) fn ramp(share: f64) -> Colour {
    let [low, middle, high] = [[0x45, 0x2a, 0x7a], [0x22, 0x94, 0x8c], [0xf2, 0xd8, 0x35]];
    if share < 0.5 { blend(low, middle, 2.0 * share) } else { blend(middle, high, 2.0 * share - 1.0) }
}

pub(super) fn css([red, green, blue]: Colour) -> String {
    format!("#{red:02x}{green:02x}{blue:02x}")
}
