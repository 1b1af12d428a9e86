//! The operations that kernels need from an instruction set, and the choice of one at run time.

use std::array::from_fn;
use std::sync::LazyLock;

use bytemuck::{Pod, cast};

use super::portable::Portable;

/// A register of 32-bit lanes. A lane holds an `f32`, an `i32`, a pair of `i16` or four bytes, and a
/// pair of lanes an `f64`.
///
/// # Safety
/// Every method needs the CPU to have the instruction set, and pointers to be valid for the lanes
/// that they load or store. No pointer needs alignment.
pub(super) trait Isa {
    type Vector: Copy;
    const LANES: usize;
    const REGISTERS: usize;
    /// Whether a lane's sum of byte products is kept as two `i16`, each for two of its bytes. Both must fit.
    const HAS_SHORT_SUMS: bool = false;

    unsafe fn splat(value: f32) -> Self::Vector;
    unsafe fn load(from: *const f32) -> Self::Vector;
    unsafe fn load_f16(from: *const u8) -> Self::Vector;
    unsafe fn load_bf16(from: *const u8) -> Self::Vector;
    /// `LANES` bytes, as floats.
    unsafe fn load_u8(from: *const u8) -> Self::Vector;
    unsafe fn store(to: *mut f32, value: Self::Vector);
    /// `sum + a * b`.
    unsafe fn mul_add(sum: Self::Vector, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    unsafe fn max(a: Self::Vector, b: Self::Vector) -> Self::Vector;
    unsafe fn min(a: Self::Vector, b: Self::Vector) -> Self::Vector;
    unsafe fn sum(value: Self::Vector) -> f32;
    /// The sum of each vector.
    #[inline(always)]
    unsafe fn sums([a, b, c, d]: [Self::Vector; 4]) -> [f32; 4] {
        [Self::sum(a), Self::sum(b), Self::sum(c), Self::sum(d)]
    }
    /// A hint that the address will be read soon. It may point anywhere.
    #[inline(always)]
    unsafe fn prefetch(_address: *const u8) {}

    /// `2 * LANES` bytes, as pairs of `i16`.
    unsafe fn load_u8_pairs(from: *const u8) -> Self::Vector;
    /// Adds to each `i32` of `sum` the dot product of the `i16` pairs in that lane.
    unsafe fn mul_add_pairs(sum: Self::Vector, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    unsafe fn i32_to_f32(value: Self::Vector) -> Self::Vector;

    /// Adds to each `i32` of `sum` the dot product of the four bytes in that lane.
    #[inline(always)]
    unsafe fn mul_add_bytes(sum: Self::Vector, unsigned: Self::Vector, signed: Self::Vector) -> Self::Vector {
        let (a, b): ([u8; 64], [i8; 64]) = (spill::<Self, _>(unsigned), spill::<Self, _>(signed));
        let mut sums: [i32; 16] = spill::<Self, _>(sum);
        (0..64).for_each(|byte| sums[byte / 4] += i32::from(a[byte]) * i32::from(b[byte]));
        fill::<Self, _>(sums)
    }
    /// The same, from zero.
    #[inline(always)]
    unsafe fn mul_bytes(unsigned: Self::Vector, signed: Self::Vector) -> Self::Vector {
        Self::mul_add_bytes(Self::splat(0.0), unsigned, signed)
    }
    /// Makes each lane the four vectors' bytes at one place. In each 128 bits, the first result takes
    /// places 0 to 3, the second 4 to 7, and so on.
    #[inline(always)]
    unsafe fn interleave(rows: [Self::Vector; 4]) -> [Self::Vector; 4] {
        let rows: [[u8; 64]; 4] = rows.map(|row| spill::<Self, _>(row));
        from_fn(|result| {
            fill::<Self, [u8; 64]>(from_fn(|byte| {
                rows[byte % 4][byte / 16 * 16 + 4 * result + byte % 16 / 4]
            }))
        })
    }

    /// As `mul_add`, `max` and `sum`, and the absolute value, for an `f64` in each pair of lanes.
    #[inline(always)]
    unsafe fn mul_add_f64(sum: Self::Vector, a: Self::Vector, b: Self::Vector) -> Self::Vector {
        let [sum, a, b]: [[f64; 8]; 3] = [spill::<Self, _>(sum), spill::<Self, _>(a), spill::<Self, _>(b)];
        fill::<Self, [f64; 8]>(from_fn(|lane| sum[lane] + a[lane] * b[lane]))
    }
    #[inline(always)]
    unsafe fn max_f64(a: Self::Vector, b: Self::Vector) -> Self::Vector {
        let [a, b]: [[f64; 8]; 2] = [spill::<Self, _>(a), spill::<Self, _>(b)];
        fill::<Self, [f64; 8]>(from_fn(|lane| a[lane].max(b[lane])))
    }
    #[inline(always)]
    unsafe fn sum_f64(value: Self::Vector) -> f64 {
        spill::<Self, [f64; 8]>(value)[..Self::LANES / 2].iter().sum()
    }
    #[inline(always)]
    unsafe fn abs_f64(value: Self::Vector) -> Self::Vector {
        fill::<Self, [f64; 8]>(spill::<Self, [f64; 8]>(value).map(f64::abs))
    }

    /// In each lane, the low 16 bits of `low` below those of `high`.
    #[inline(always)]
    unsafe fn join_halves(low: Self::Vector, high: Self::Vector) -> Self::Vector {
        let [low, high]: [[u32; 16]; 2] = [spill::<Self, _>(low), spill::<Self, _>(high)];
        fill::<Self, [u32; 16]>(from_fn(|lane| low[lane] & 0xffff | high[lane] << 16))
    }
    /// The float whose biased exponent is the low bits of each lane.
    #[inline(always)]
    unsafe fn to_exponent(value: Self::Vector) -> Self::Vector {
        fill::<Self, [u32; 16]>(spill::<Self, [u32; 16]>(value).map(|bits| bits << 23))
    }
    /// Lane `i` takes lane `i ^ distance`. The distance is a power of two below `LANES`.
    #[inline(always)]
    unsafe fn swap_lanes(value: Self::Vector, distance: usize) -> Self::Vector {
        let lanes: [f32; 16] = spill::<Self, _>(value);
        fill::<Self, [f32; 16]>(from_fn(|lane| lanes[lane ^ distance]))
    }

    /// The same eight bytes in every pair of lanes.
    unsafe fn splat_u64(value: u64) -> Self::Vector;
    /// Adds to each `u64` of `sum` the absolute differences of the eight bytes in that pair of lanes.
    unsafe fn add_differences(sum: Self::Vector, a: Self::Vector, b: Self::Vector) -> Self::Vector;
}

/// A vector's bytes, padded with zeros to 64.
#[inline(always)]
pub(super) unsafe fn spill<I: Isa + ?Sized, T: Pod>(value: I::Vector) -> T {
    let mut lanes = [0f32; 16];
    I::store(lanes.as_mut_ptr(), value);
    cast(lanes)
}

/// A vector of the first of 64 bytes.
#[inline(always)]
pub(super) unsafe fn fill<I: Isa + ?Sized, T: Pod>(bytes: T) -> I::Vector {
    I::load(cast::<T, [f32; 16]>(bytes).as_ptr())
}

/// Code to be compiled once for each instruction set. `run` must be `#[inline(always)]`.
pub(super) trait Kernel {
    type Output;
    /// # Safety
    /// The CPU must have the instruction set `I`.
    unsafe fn run<I: Isa>(self) -> Self::Output;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "aarch64")]
    Neon,
    Portable,
    /// Plain arrays in the shape of AVX-512, so that any machine tests the widest tiles.
    #[cfg(test)]
    PortableWide,
}

/// A vector instruction set that this CPU is known to have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InstructionSet(Kind);

impl InstructionSet {
    /// The one in use: the widest, unless the environment variable `CANDLE_LINEAR_SIMD` names
    /// another that the CPU has.
    pub fn current() -> Self {
        static CURRENT: LazyLock<InstructionSet> = LazyLock::new(|| {
            let all = InstructionSet::available();
            let wanted = std::env::var("CANDLE_LINEAR_SIMD").unwrap_or_default();
            *all.iter().find(|set| set.name().eq_ignore_ascii_case(&wanted)).unwrap_or(&all[0])
        });
        *CURRENT
    }

    /// All that this CPU has, widest first.
    pub(crate) fn available() -> Vec<Self> {
        let mut kinds = Vec::new();
        #[cfg(target_arch = "x86_64")]
        {
            use std::arch::is_x86_feature_detected as has;
            if has!("avx2") && has!("fma") && has!("f16c") {
                if has!("avx512vnni") && has!("avx512bw") && has!("avx512dq") && has!("avx512vl") {
                    kinds.push(Kind::Avx512);
                }
                kinds.push(Kind::Avx2);
            }
        }
        #[cfg(target_arch = "aarch64")]
        kinds.push(Kind::Neon);
        kinds.push(Kind::Portable);
        #[cfg(test)]
        kinds.push(Kind::PortableWide);
        kinds.into_iter().map(Self).collect()
    }

    /// `avx512`, `avx2`, `neon` or `portable`.
    pub fn name(self) -> &'static str {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512 => "avx512",
            #[cfg(target_arch = "x86_64")]
            Kind::Avx2 => "avx2",
            #[cfg(target_arch = "aarch64")]
            Kind::Neon => "neon",
            Kind::Portable => "portable",
            #[cfg(test)]
            Kind::PortableWide => "portable-wide",
        }
    }

    pub(super) fn lanes(self) -> usize {
        self.sizes().0
    }

    pub(super) fn registers(self) -> usize {
        self.sizes().1
    }

    pub(super) fn has_short_sums(self) -> bool {
        self.sizes().2
    }

    fn sizes(self) -> (usize, usize, bool) {
        struct Sizes;
        impl Kernel for Sizes {
            type Output = (usize, usize, bool);
            #[inline(always)]
            unsafe fn run<I: Isa>(self) -> Self::Output {
                (I::LANES, I::REGISTERS, I::HAS_SHORT_SUMS)
            }
        }
        self.run(Sizes)
    }

    /// Whether integer products are faster than floats. Only x86 does several in one lane at once.
    pub(crate) fn favours_pairs(self) -> bool {
        cfg!(test) || (cfg!(target_arch = "x86_64") && self.0 != Kind::Portable)
    }

    /// Whether long sums of products of bytes are faster still, as they are with AVX2 and AVX-512.
    #[cfg(any(test, feature = "encoders"))]
    pub(crate) fn favours_bytes(self) -> bool {
        self.lanes() >= 8
    }

    #[inline(always)]
    pub(super) fn run<K: Kernel>(self, kernel: K) -> K::Output {
        // SAFETY: only `available` makes an `InstructionSet`, after asking the CPU.
        unsafe {
            match self.0 {
                #[cfg(target_arch = "x86_64")]
                Kind::Avx512 => super::x86::run_avx512(kernel),
                #[cfg(target_arch = "x86_64")]
                Kind::Avx2 => super::x86::run_avx2(kernel),
                #[cfg(target_arch = "aarch64")]
                Kind::Neon => kernel.run::<super::neon::Neon>(),
                Kind::Portable => kernel.run::<Portable<4>>(),
                #[cfg(test)]
                Kind::PortableWide => kernel.run::<Portable<16>>(),
            }
        }
    }
}

/// Compiles plain loops for the current instruction set. The closure, and whatever it calls in its
/// loops, must be `#[inline(always)]`.
#[inline(always)]
pub(crate) fn vectorize<R>(body: impl FnOnce() -> R) -> R {
    struct Plain<F>(F);
    impl<R, F: FnOnce() -> R> Kernel for Plain<F> {
        type Output = R;
        #[inline(always)]
        unsafe fn run<I: Isa>(self) -> R {
            (self.0)()
        }
    }
    InstructionSet::current().run(Plain(body))
}
