//! How the bytes of one item of an array are read, in any type and byte order.

use half::{bf16, f16};

use crate::Storage;

/// The type of an item, but for its size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Bool,
    Unsigned,
    Signed,
    Float,
    Bfloat,
    Float8E4m3,
    Float8E5m2,
    Utf8,
    Utf32,
}

/// How the items of an array are written.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub kind: Kind,
    /// The bytes of one item: 1, 2, 4 or 8 for a number.
    pub size: usize,
    pub big_endian: bool,
    /// Whether the first index runs fastest.
    pub fortran: bool,
}

impl Layout {
    pub(super) fn is_text(&self) -> bool {
        matches!(self.kind, Kind::Utf8 | Kind::Utf32)
    }

    #[inline]
    fn bits(&self, item: &[u8]) -> u64 {
        let bits = match *item {
            [a] => a.into(),
            [a, b] => u16::from_le_bytes([a, b]).into(),
            [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
            _ => item.try_into().map_or(0, u64::from_le_bytes),
        };
        if self.big_endian { bits.swap_bytes() >> (64 - 8 * item.len()) } else { bits }
    }

    #[inline]
    fn signed(&self, item: &[u8]) -> i64 {
        let spare = 64 - 8 * item.len();
        (self.bits(item) << spare) as i64 >> spare
    }

    /// The value of an item, or NaN for a text.
    #[inline]
    pub(super) fn number(&self, item: &[u8]) -> f64 {
        match (self.kind, item.len()) {
            (Kind::Bool | Kind::Unsigned, _) => self.bits(item) as f64,
            (Kind::Signed, _) => self.signed(item) as f64,
            (Kind::Float, 2) => f16::from_bits(self.bits(item) as u16).to_f64(),
            (Kind::Float, 4) => f32::from_bits(self.bits(item) as u32).into(),
            (Kind::Float, _) => f64::from_bits(self.bits(item)),
            (Kind::Bfloat, _) => bf16::from_bits(self.bits(item) as u16).to_f64(),
            (Kind::Float8E5m2, _) => f16::from_bits(u16::from(item[0]) << 8).to_f64(),
            // All ones but the sign is NaN.
            (Kind::Float8E4m3, _) if item[0] & 0x7f != 0x7f => {
                // The same fields as a half, whose exponent bias is larger by 8.
                let (sign, rest) = (u16::from(item[0] & 0x80), u16::from(item[0] & 0x7f));
                256.0 * f16::from_bits(sign << 8 | rest << 7).to_f64()
            }
            (Kind::Float8E4m3 | Kind::Utf8 | Kind::Utf32, _) => f64::NAN,
        }
    }

    /// An item as the name of a class or group, unless it is blank, unreadable or not finite.
    pub(super) fn name(&self, item: &[u8]) -> Option<String> {
        let text = match self.kind {
            Kind::Bool => (item[0] != 0).to_string(),
            Kind::Unsigned => self.bits(item).to_string(),
            Kind::Signed => self.signed(item).to_string(),
            Kind::Utf8 => str::from_utf8(item).ok()?.to_owned(),
            Kind::Utf32 => {
                item.chunks(4).map(|unit| char::from_u32(self.bits(unit) as u32)).collect::<Option<_>>()?
            }
            // Adding zero turns -0 into 0.
            _ => match self.number(item) + 0.0 {
                number if !number.is_finite() => return None,
                number if item.len() == 8 || number.fract() == 0.0 => number.to_string(),
                number => (number as f32).to_string(),
            },
        };
        Some(text.trim_end_matches('\0').trim().to_owned()).filter(|text| !text.is_empty())
    }

    /// The storage that holds these items bit for bit.
    pub(super) fn native(&self) -> Option<Storage> {
        match (self.kind, self.size) {
            (Kind::Bool | Kind::Unsigned, 1) => Some(Storage::U8),
            (Kind::Float, 2) => Some(Storage::F16),
            (Kind::Bfloat, _) => Some(Storage::Bf16),
            (Kind::Float, 4) => Some(Storage::F32),
            (Kind::Float, 8) => Some(Storage::F64),
            _ => None,
        }
    }
}
