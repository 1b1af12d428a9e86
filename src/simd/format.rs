//! How stored features reach a register, and how they are multiplied there.

use super::{InstructionSet, Isa, Kernel};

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
    /// They are used as given, and so are the features.
    Full,
    /// They are used as given, but a copy of the features in bytes may stand in for them.
    Fine,
    /// As `Fine`, and against bytes they may be rounded, in place, by up to about 2%; see `coarse.rs`.
    Coarse,
}

/// A block of rows, each the bytes of its elements.
pub(crate) type Rows<'a> = [&'a [u8]];

/// What a kernel must know about its rows.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Layout {
    pub(super) set: InstructionSet,
    pub(crate) stored: Stored,
    pub(super) columns: usize,
    pub(crate) coarse: bool,
}

impl Layout {
    pub(crate) fn new(set: InstructionSet, stored: Stored, columns: usize, precision: Precision) -> Self {
        let coarse = stored == Stored::U8 && precision == Precision::Coarse && set.favours_pairs();
        Self { set, stored, columns, coarse }
    }

    /// The first column that a step of `width` columns reads. The last step backs up to end at the
    /// last column, so that no load is partial.
    pub(super) fn start(&self, step: usize, width: usize) -> usize {
        (step * width).min(self.columns.saturating_sub(width))
    }

    /// Where the columns that are new in a step lie, in the row and in the step. A step that backs up
    /// reads some for the second time.
    pub(super) fn fresh(&self, step: usize, width: usize) -> (std::ops::Range<usize>, usize) {
        (step * width..self.columns.min((step + 1) * width), step * width - self.start(step, width))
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
            Stored::U8 if self.coarse => self.set.run(With(kernel, ByteQuads)),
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
    /// The products that one lane does at once: four of bytes, two of 16-bit integers, or one of floats.
    const DEPTH: usize = 1;

    /// `DEPTH * LANES` consecutive elements.
    unsafe fn load<I: Isa>(from: *const u8) -> I::Vector;

    #[inline(always)]
    unsafe fn mul_add<I: Isa>(sum: I::Vector, a: I::Vector, b: I::Vector) -> I::Vector {
        match Self::DEPTH {
            4 => I::mul_add_bytes(sum, a, b),
            2 => I::mul_add_pairs(sum, a, b),
            _ => I::mul_add(sum, a, b),
        }
    }

    /// Whether sums have room for only one burst of steps.
    #[inline(always)]
    fn is_short<I: Isa>() -> bool {
        Self::DEPTH == 4 && I::HAS_SHORT_SUMS
    }

    /// As `mul_add`, for the `step`th of a burst. A short sum starts from nothing, whatever is in `sum`.
    #[inline(always)]
    unsafe fn step<I: Isa>(step: usize, sum: I::Vector, a: I::Vector, b: I::Vector) -> I::Vector {
        if Self::is_short::<I>() && step == 0 { I::mul_bytes(a, b) } else { Self::mul_add::<I>(sum, a, b) }
    }

    #[inline(always)]
    unsafe fn to_f32<I: Isa>(sum: I::Vector) -> I::Vector {
        match Self::DEPTH {
            1 => sum,
            _ if Self::is_short::<I>() => {
                I::i32_to_f32(I::mul_add_pairs(I::splat(0.0), sum, I::splat(bytemuck::cast([1i16; 2]))))
            }
            _ => I::i32_to_f32(sum),
        }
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
format_of!(ByteQuads, 1, 4, load);
format_of!(BytePairs, 1, 2, load_u8_pairs);
format_of!(Bytes, 1, 1, load_u8);
format_of!(Halves, 2, 1, load_f16);
format_of!(Brains, 2, 1, load_bf16);
format_of!(Floats, 4, 1, load);

/// Splits `0..count` into the fewest runs of at most `most`, as equal as they can be.
#[inline(always)]
pub(super) fn even_runs(count: usize, most: usize) -> Vec<std::ops::Range<usize>> {
    let runs = count.div_ceil(most);
    (0..runs).map(|run| run * count / runs..(run + 1) * count / runs).collect()
}

/// Zeroed floats that start on a cache line, so that no vector load straddles two.
#[derive(Clone)]
pub(crate) struct Aligned(Vec<Line>);

#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
struct Line([f32; 16]);

impl Aligned {
    pub(crate) fn zeros(len: usize) -> Self {
        Self(crate::system::pages::zeros(len.div_ceil(16)))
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
