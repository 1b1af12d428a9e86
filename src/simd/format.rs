//! How stored features reach a register, and how they are multiplied there.

use super::{InstructionSet, Isa, Kernel, math};

/// The element types that kernels read directly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stored {
    U8,
    F16,
    Bf16,
    F32,
}

impl Stored {
    pub(crate) fn bytes(self) -> usize {
        match self {
            Self::U8 => 1,
            Self::F16 | Self::Bf16 => 2,
            Self::F32 => 4,
        }
    }
}

/// Whether a product may round its weights or slopes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Precision {
    /// They are used as given.
    Full,
    /// Against bytes they may be rounded, in place, to 16-bit integers, which multiply twice as fast.
    Rounded,
}

/// A block of rows, each the bytes of its elements.
pub(crate) type Rows<'a> = [&'a [u8]];

/// The most pair products that one `i32` lane can sum: 128 · 2 · 255 · 32767 < 2³¹.
pub(super) const MAX_PAIR_STEPS: usize = 128;

/// What a kernel must know about its rows.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Layout {
    pub(super) set: InstructionSet,
    pub(super) stored: Stored,
    pub(super) columns: usize,
    pub(super) pairs: bool,
}

impl Layout {
    pub(crate) fn new(set: InstructionSet, stored: Stored, columns: usize, precision: Precision) -> Self {
        let pairs = stored == Stored::U8 && precision == Precision::Rounded && set.favours_pairs();
        Self { set, stored, columns, pairs }
    }

    /// The first column that a step of `width` columns reads. The last step backs up to end at the
    /// last column, so that no load is partial.
    pub(super) fn start(&self, step: usize, width: usize) -> usize {
        (step * width).min(self.columns.saturating_sub(width))
    }

    /// Calls `body` with rows from which `max(columns, width)` elements can be read.
    pub(super) fn padded<R>(&self, rows: &Rows, width: usize, body: impl FnOnce(&Rows) -> R) -> R {
        let (bytes, wanted) = (self.columns * self.stored.bytes(), width * self.stored.bytes());
        assert!(rows.iter().all(|row| row.len() == bytes), "a row has the wrong length");
        if bytes >= wanted {
            return body(rows);
        }
        let mut copy = vec![0; rows.len() * wanted];
        for (padded, row) in copy.chunks_exact_mut(wanted).zip(rows) {
            padded[..bytes].copy_from_slice(row);
        }
        body(&copy.chunks_exact(wanted).collect::<Vec<_>>())
    }

    /// Runs the kernel compiled for this instruction set and format.
    pub(super) fn run<K: FormatKernel>(&self, kernel: K) {
        struct With<K, F>(K, F);
        impl<K: FormatKernel, F: Format> Kernel for With<K, F> {
            type Output = ();
            #[inline(always)]
            unsafe fn run<I: Isa>(self) {
                self.0.run::<I, F>();
            }
        }
        match self.stored {
            Stored::U8 if self.pairs => self.set.run(With(kernel, BytePairs)),
            Stored::U8 => self.set.run(With(kernel, Bytes)),
            Stored::F16 => self.set.run(With(kernel, Halves)),
            Stored::Bf16 => self.set.run(With(kernel, Brains)),
            Stored::F32 => self.set.run(With(kernel, Floats)),
        }
    }
}

/// Code to be compiled for each instruction set and format. `run` must be `#[inline(always)]`.
pub(super) trait FormatKernel {
    /// # Safety
    /// The CPU must have the instruction set `I`, and the rows must be in the format `F`.
    unsafe fn run<I: Isa, F: Format>(self);
}

/// A stored type together with the arithmetic used on it. Safety is as for [`Isa`].
pub(super) trait Format {
    const BYTES: usize;
    /// The products that one lane does at once: two for 16-bit integers, else one.
    const DEPTH: usize = 1;

    /// `DEPTH * LANES` consecutive elements.
    unsafe fn load<I: Isa>(from: *const u8) -> I::Vector;

    #[inline(always)]
    unsafe fn mul_add<I: Isa>(sum: I::Vector, a: I::Vector, b: I::Vector) -> I::Vector {
        if Self::DEPTH == 2 { I::mul_add_pairs(sum, a, b) } else { I::mul_add(sum, a, b) }
    }

    #[inline(always)]
    unsafe fn to_f32<I: Isa>(sum: I::Vector) -> I::Vector {
        if Self::DEPTH == 2 { I::i32_to_f32(sum) } else { sum }
    }
}

macro_rules! format_of {
    ($name:ident, $bytes:literal, $depth:literal, $load:ident) => {
        pub(super) struct $name;
        impl Format for $name {
            const BYTES: usize = $bytes;
            const DEPTH: usize = $depth;
            #[inline(always)]
            unsafe fn load<I: Isa>(from: *const u8) -> I::Vector {
                I::$load(from.cast())
            }
        }
    };
}
format_of!(BytePairs, 1, 2, load_u8_pairs);
format_of!(Bytes, 1, 1, load_u8);
format_of!(Halves, 2, 1, load_f16);
format_of!(Brains, 2, 1, load_bf16);
format_of!(Floats, 4, 1, load);

/// Rounds `values` in place to 16-bit multiples of one unit. Returns the multiples and the unit.
#[inline(always)]
pub(super) fn round_to_i16(values: &mut [f32]) -> (Vec<i16>, f32) {
    let unit = (math::max_abs(values) / f32::from(i16::MAX)).max(f32::MIN_POSITIVE);
    let mut multiples = vec![0; values.len()];
    let inverse = unit.recip();
    for (value, multiple) in values.iter_mut().zip(&mut multiples) {
        let (whole, integer) = math::round(*value * inverse);
        (*value, *multiple) = (whole * unit, integer as i16);
    }
    (multiples, unit)
}

/// Splits `0..count` into the fewest runs of at most `most`, as equal as they can be.
#[inline(always)]
pub(super) fn even_runs(count: usize, most: usize) -> Vec<std::ops::Range<usize>> {
    let runs = count.div_ceil(most);
    (0..runs).map(|run| run * count / runs..(run + 1) * count / runs).collect()
}

/// Zeroed floats that start on a cache line, so that no vector load straddles two.
#[derive(Clone)]
pub(super) struct Aligned(Vec<Line>);

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Line([f32; 16]);

impl Aligned {
    pub(super) fn zeros(len: usize) -> Self {
        Self(vec![Line([0.0; 16]); len.div_ceil(16)])
    }
}

impl std::ops::Deref for Aligned {
    type Target = [f32];
    fn deref(&self) -> &[f32] {
        // SAFETY: a `Line` is sixteen floats with no padding.
        unsafe { std::slice::from_raw_parts(self.0.as_ptr().cast(), self.0.len() * 16) }
    }
}

impl std::ops::DerefMut for Aligned {
    fn deref_mut(&mut self) -> &mut [f32] {
        // SAFETY: as in `deref`.
        unsafe { std::slice::from_raw_parts_mut(self.0.as_mut_ptr().cast(), self.0.len() * 16) }
    }
}
