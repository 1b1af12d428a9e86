//! The number types that a dense matrix can hold.

use half::{bf16, f16};

use crate::simd::Stored;

/// How a dense matrix stores its numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Storage {
    /// Bytes, such as pixels.
    U8,
    /// IEEE half precision.
    F16,
    /// Brain floats.
    Bf16,
    /// Single precision.
    F32,
    /// Double precision. Kernels see it as `f32`, after any large offset is taken off.
    F64,
}

/// A number type that a [`Matrix`](crate::Matrix) holds without conversion: `u8`, `f16`, `bf16`,
/// `f32` or `f64`.
pub trait Element: bytemuck::Pod + Send + Sync + Into<f64> {
    /// Its name at run time.
    const STORAGE: Storage;
}

macro_rules! elements {
    ($($number:ty => $storage:ident),+) => {
        $(impl Element for $number {
            const STORAGE: Storage = Storage::$storage;
        })+
    };
}
elements!(u8 => U8, f16 => F16, bf16 => Bf16, f32 => F32, f64 => F64);

impl Storage {
    /// The size of one number.
    pub fn bytes(self) -> usize {
        self.direct().map_or(8, Stored::bytes)
    }

    /// The kernels' name for it, if they can read it.
    pub(crate) fn direct(self) -> Option<Stored> {
        match self {
            Self::U8 => Some(Stored::U8),
            Self::F16 => Some(Stored::F16),
            Self::Bf16 => Some(Stored::Bf16),
            Self::F32 => Some(Stored::F32),
            Self::F64 => None,
        }
    }

    /// Widens the numbers in `bytes`, which need no alignment, and multiplies them by `unit`.
    #[inline(always)]
    pub(super) fn widen(self, bytes: &[u8], unit: f64, values: &mut [f64]) {
        #[inline(always)]
        fn each<const N: usize>(bytes: &[u8], values: &mut [f64], read: impl Fn([u8; N]) -> f64) {
            for (value, &bytes) in values.iter_mut().zip(bytes.as_chunks().0) {
                *value = read(bytes);
            }
        }
        match self {
            Self::U8 => each(bytes, values, |[byte]| unit * f64::from(byte)),
            Self::F16 => {
                each(bytes, values, |bytes| unit * f64::from(f16::from_ne_bytes(bytes).to_f32_const()))
            }
            Self::Bf16 => each(bytes, values, |bytes| {
                unit * f64::from(f32::from_bits(u32::from(u16::from_ne_bytes(bytes)) << 16))
            }),
            Self::F32 => each(bytes, values, |bytes| unit * f64::from(f32::from_ne_bytes(bytes))),
            Self::F64 => each(bytes, values, |bytes| unit * f64::from_ne_bytes(bytes)),
        }
    }
}
