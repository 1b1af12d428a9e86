//! The built-in data set: Optical Recognition of Handwritten Digits, by E. Alpaydin and C. Kaynak
//! (UCI Machine Learning Repository, CC BY 4.0).
//!
//! `digits.npz` is scikit-learn's `load_digits()`, saved by `numpy.savez_compressed` with `data` as
//! `features` and `target` as `labels`, both as bytes.

use super::arrays::Archive;
use super::request::{Request, picture_rows};
use super::{ReadOptions, Splits};
use crate::matrix::Buffer;
use crate::{Dataset, ImageShape, Matrix, Result};

const SHAPE: ImageShape = ImageShape { channels: 1, height: 8, width: 8 };

/// The 1,797 handwritten 8×8 digits of Alpaydin and Kaynak (CC BY 4.0), with every fifth picture of
/// each digit set aside for testing. Ink counts from 0 to 16 become pixels from 0 to 255.
///
/// ```
/// let digits = candle_linear::io::digits();
/// assert_eq!((digits.train.rows(), digits.train.features().columns()), (1442, 64));
/// ```
pub fn digits() -> Splits {
    let options = ReadOptions::default();
    let split = |name: &str| {
        Request::new(super::Purpose::Train, &options, &|_| {})
            .and_then(|request| read(name, &request))
            .expect("the built-in digits are sound")
    };
    Splits { train: split("train"), test: Some(split("test")) }
}

/// Reads the split called `train` or `test`.
pub(super) fn read(split: &str, request: &Request) -> Result<Dataset> {
    let archive = Archive::npz(Buffer::from_vec(include_bytes!("digits.npz").to_vec()))?;
    let (counts, digits) = (archive.require("features")?, archive.require("labels")?);
    let (testing, mut seen) = (split == "test", [0; 10]);
    let mut rows: Vec<_> = digits.bytes().iter().zip(counts.bytes().chunks(SHAPE.features())).collect();
    rows.retain(|&(&digit, _)| {
        seen[usize::from(digit)] += 1;
        (seen[usize::from(digit)] % 5 == 0) == testing
    });
    let rows = &rows[request.own_rows(rows.len())?];
    let pixels = rows.iter().flat_map(|row| row.1).map(|&count| ((u16::from(count) * 255 + 8) / 16) as u8);
    let names: Vec<String> = (0..10).map(|digit| digit.to_string()).collect();
    let targets = request.targets(&names, rows.iter().map(|row| u32::from(*row.0)).collect())?;
    Ok(picture_rows(Matrix::from_vec(pixels.collect(), SHAPE.features())?, SHAPE, targets))
}
