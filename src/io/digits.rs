//! The built-in data set: Optical Recognition of Handwritten Digits, by E. Alpaydin and C. Kaynak
//! (UCI Machine Learning Repository, CC BY 4.0).
//!
//! `digits.npz` is scikit-learn's `load_digits()`, saved by `numpy.savez_compressed` with `data` as
//! `features` and `target` as `labels`, both as bytes.

use super::arrays::Archive;
use super::labels;
use super::pixels::picture_rows;
use super::request::Request;
use crate::matrix::Buffer;
use crate::{Dataset, ImageShape, Matrix, Result};

const SHAPE: ImageShape = ImageShape { channels: 1, height: 8, width: 8 };
/// The ink count of a full pixel.
const FULL_INK: u16 = 16;
/// One in so many pictures of each digit is a test row.
const TEST_EVERY: usize = 5;

/// Reads the split called `train` or `test`.
pub(super) fn read(split: &str, request: &Request) -> Result<Dataset> {
    let archive = Archive::npz(Buffer::from_vec(include_bytes!("digits.npz").to_vec()))?;
    let (counts, digits) = (archive.require("features")?, archive.require("labels")?);
    let (testing, mut seen) = (split == "test", [0; 10]);
    let mut rows: Vec<_> = digits.bytes().iter().zip(counts.bytes().chunks(SHAPE.features())).collect();
    rows.retain(|&(&digit, _)| {
        seen[usize::from(digit)] += 1;
        (seen[usize::from(digit)] % TEST_EVERY == 0) == testing
    });
    let rows = &rows[request.own_rows(rows.len())?];
    let pixel = |&count: &u8| ((u16::from(count) * 255 + FULL_INK / 2) / FULL_INK) as u8;
    let pixels = rows.iter().flat_map(|&(_, counts)| counts).map(pixel);
    let names: Vec<String> = (0..10).map(|digit| digit.to_string()).collect();
    let targets =
        labels::from_codes(&names, rows.iter().map(|&(&digit, _)| digit.into()).collect(), request)?;
    Ok(picture_rows(Matrix::from_vec(pixels.collect(), SHAPE.features())?, SHAPE, targets))
}
