//! AVX2, and AVX-512 with its integer dot products (VNNI).

use std::arch::asm;
use std::arch::x86_64::*;

use super::{Isa, Kernel};

#[target_feature(enable = "avx2,fma,f16c")]
pub(super) unsafe fn run_avx2<K: Kernel>(kernel: K) -> K::Output {
    kernel.run::<Avx2>()
}

#[target_feature(enable = "avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl,avx512vnni")]
pub(super) unsafe fn run_avx512<K: Kernel>(kernel: K) -> K::Output {
    kernel.run::<Avx512>()
}

#[inline(always)]
unsafe fn add_halves(value: __m256) -> [f32; 4] {
    bytemuck::cast(_mm_add_ps(_mm256_castps256_ps128(value), _mm256_extractf128_ps::<1>(value)))
}

struct Avx2;

impl Isa for Avx2 {
    type Vector = __m256;
    const LANES: usize = 8;
    const REGISTERS: usize = 16;
    const HAS_SHORT_SUMS: bool = true;

    #[inline(always)]
    unsafe fn splat(value: f32) -> __m256 {
        _mm256_set1_ps(value)
    }
    #[inline(always)]
    unsafe fn load(from: *const f32) -> __m256 {
        _mm256_loadu_ps(from)
    }
    #[inline(always)]
    unsafe fn load_f16(from: *const u8) -> __m256 {
        _mm256_cvtph_ps(_mm_loadu_si128(from.cast()))
    }
    #[inline(always)]
    unsafe fn load_bf16(from: *const u8) -> __m256 {
        _mm256_castsi256_ps(_mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(_mm_loadu_si128(from.cast()))))
    }
    #[inline(always)]
    unsafe fn load_u8(from: *const u8) -> __m256 {
        _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadu_si64(from)))
    }
    #[inline(always)]
    unsafe fn store(to: *mut f32, value: __m256) {
        _mm256_storeu_ps(to, value);
    }
    #[inline(always)]
    unsafe fn mul_add(sum: __m256, a: __m256, b: __m256) -> __m256 {
        _mm256_fmadd_ps(a, b, sum)
    }
    #[inline(always)]
    unsafe fn max(a: __m256, b: __m256) -> __m256 {
        _mm256_max_ps(a, b)
    }
    #[inline(always)]
    unsafe fn min(a: __m256, b: __m256) -> __m256 {
        _mm256_min_ps(a, b)
    }
    #[inline(always)]
    unsafe fn sum(value: __m256) -> f32 {
        let four = _mm_add_ps(_mm256_castps256_ps128(value), _mm256_extractf128_ps::<1>(value));
        let two = _mm_add_ps(four, _mm_movehl_ps(four, four));
        _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)))
    }
    #[inline(always)]
    unsafe fn sums([a, b, c, d]: [__m256; 4]) -> [f32; 4] {
        let ab = _mm256_add_ps(_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b));
        let cd = _mm256_add_ps(_mm256_unpacklo_ps(c, d), _mm256_unpackhi_ps(c, d));
        add_halves(_mm256_add_ps(_mm256_shuffle_ps::<0x44>(ab, cd), _mm256_shuffle_ps::<0xee>(ab, cd)))
    }
    #[inline(always)]
    unsafe fn prefetch(address: *const u8) {
        _mm_prefetch::<_MM_HINT_T1>(address.cast());
    }
    #[inline(always)]
    unsafe fn load_u8_pairs(from: *const u8) -> __m256 {
        _mm256_castsi256_ps(_mm256_cvtepu8_epi16(_mm_loadu_si128(from.cast())))
    }
    #[inline(always)]
    unsafe fn mul_add_pairs(sum: __m256, a: __m256, b: __m256) -> __m256 {
        let products = _mm256_madd_epi16(_mm256_castps_si256(a), _mm256_castps_si256(b));
        _mm256_castsi256_ps(_mm256_add_epi32(_mm256_castps_si256(sum), products))
    }
    #[inline(always)]
    unsafe fn i32_to_f32(value: __m256) -> __m256 {
        _mm256_cvtepi32_ps(_mm256_castps_si256(value))
    }
    #[inline(always)]
    unsafe fn mul_bytes(unsigned: __m256, signed: __m256) -> __m256 {
        _mm256_castsi256_ps(_mm256_maddubs_epi16(_mm256_castps_si256(unsigned), _mm256_castps_si256(signed)))
    }
    #[inline]
    #[target_feature(enable = "avx2")]
    unsafe fn mul_add_bytes(mut sum: __m256, unsigned: __m256, signed: __m256) -> __m256 {
        let more = Self::mul_bytes(unsigned, signed);
        // In assembly, or the compiler reorders a run's sums until they no longer fit in registers.
        asm!("vpaddw {0}, {0}, {1}", inout(ymm_reg) sum, in(ymm_reg) more, options(nomem, nostack, preserves_flags));
        sum
    }
    #[inline(always)]
    unsafe fn interleave([a, b, c, d]: [__m256; 4]) -> [__m256; 4] {
        let [a, b] = [_mm256_castps_si256(a), _mm256_castps_si256(b)];
        let [c, d] = [_mm256_castps_si256(c), _mm256_castps_si256(d)];
        let low = [_mm256_unpacklo_epi8(a, b), _mm256_unpacklo_epi8(c, d)];
        let high = [_mm256_unpackhi_epi8(a, b), _mm256_unpackhi_epi8(c, d)];
        [
            _mm256_castsi256_ps(_mm256_unpacklo_epi16(low[0], low[1])),
            _mm256_castsi256_ps(_mm256_unpackhi_epi16(low[0], low[1])),
            _mm256_castsi256_ps(_mm256_unpacklo_epi16(high[0], high[1])),
            _mm256_castsi256_ps(_mm256_unpackhi_epi16(high[0], high[1])),
        ]
    }
    #[inline(always)]
    unsafe fn mul_add_f64(sum: __m256, a: __m256, b: __m256) -> __m256 {
        _mm256_castpd_ps(_mm256_fmadd_pd(_mm256_castps_pd(a), _mm256_castps_pd(b), _mm256_castps_pd(sum)))
    }
    #[inline(always)]
    unsafe fn max_f64(a: __m256, b: __m256) -> __m256 {
        _mm256_castpd_ps(_mm256_max_pd(_mm256_castps_pd(a), _mm256_castps_pd(b)))
    }
    #[inline(always)]
    unsafe fn sum_f64(value: __m256) -> f64 {
        let [a, b, c, d]: [f64; 4] = bytemuck::cast(value);
        (a + c) + (b + d)
    }
    #[inline(always)]
    unsafe fn abs_f64(value: __m256) -> __m256 {
        _mm256_andnot_ps(Self::splat_u64(1 << 63), value)
    }
    #[inline(always)]
    unsafe fn join_halves(low: __m256, high: __m256) -> __m256 {
        let high = _mm256_slli_epi32::<16>(_mm256_castps_si256(high));
        _mm256_castsi256_ps(_mm256_blend_epi16::<0xaa>(_mm256_castps_si256(low), high))
    }
    #[inline(always)]
    unsafe fn to_exponent(value: __m256) -> __m256 {
        _mm256_castsi256_ps(_mm256_slli_epi32::<23>(_mm256_castps_si256(value)))
    }
    #[inline(always)]
    unsafe fn splat_u64(value: u64) -> __m256 {
        _mm256_castsi256_ps(_mm256_set1_epi64x(value as i64))
    }
    #[inline(always)]
    unsafe fn add_differences(sum: __m256, a: __m256, b: __m256) -> __m256 {
        let differences = _mm256_sad_epu8(_mm256_castps_si256(a), _mm256_castps_si256(b));
        _mm256_castsi256_ps(_mm256_add_epi64(_mm256_castps_si256(sum), differences))
    }
}

struct Avx512;

impl Isa for Avx512 {
    type Vector = __m512;
    const LANES: usize = 16;
    const REGISTERS: usize = 32;

    #[inline(always)]
    unsafe fn splat(value: f32) -> __m512 {
        _mm512_set1_ps(value)
    }
    #[inline(always)]
    unsafe fn load(from: *const f32) -> __m512 {
        _mm512_loadu_ps(from)
    }
    #[inline(always)]
    unsafe fn load_f16(from: *const u8) -> __m512 {
        _mm512_cvtph_ps(_mm256_loadu_si256(from.cast()))
    }
    #[inline(always)]
    unsafe fn load_bf16(from: *const u8) -> __m512 {
        _mm512_castsi512_ps(_mm512_slli_epi32::<16>(_mm512_cvtepu16_epi32(_mm256_loadu_si256(from.cast()))))
    }
    #[inline(always)]
    unsafe fn load_u8(from: *const u8) -> __m512 {
        _mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(_mm_loadu_si128(from.cast())))
    }
    #[inline(always)]
    unsafe fn store(to: *mut f32, value: __m512) {
        _mm512_storeu_ps(to, value);
    }
    #[inline(always)]
    unsafe fn mul_add(sum: __m512, a: __m512, b: __m512) -> __m512 {
        _mm512_fmadd_ps(a, b, sum)
    }
    #[inline(always)]
    unsafe fn max(a: __m512, b: __m512) -> __m512 {
        _mm512_max_ps(a, b)
    }
    #[inline(always)]
    unsafe fn min(a: __m512, b: __m512) -> __m512 {
        _mm512_min_ps(a, b)
    }
    #[inline(always)]
    unsafe fn sum(value: __m512) -> f32 {
        _mm512_reduce_add_ps(value)
    }
    #[inline(always)]
    unsafe fn sums([a, b, c, d]: [__m512; 4]) -> [f32; 4] {
        let ab = _mm512_add_ps(_mm512_unpacklo_ps(a, b), _mm512_unpackhi_ps(a, b));
        let cd = _mm512_add_ps(_mm512_unpacklo_ps(c, d), _mm512_unpackhi_ps(c, d));
        let all = _mm512_add_ps(_mm512_shuffle_ps::<0x44>(ab, cd), _mm512_shuffle_ps::<0xee>(ab, cd));
        add_halves(_mm256_add_ps(_mm512_castps512_ps256(all), _mm512_extractf32x8_ps::<1>(all)))
    }
    #[inline(always)]
    unsafe fn prefetch(address: *const u8) {
        Avx2::prefetch(address);
    }
    #[inline(always)]
    unsafe fn load_u8_pairs(from: *const u8) -> __m512 {
        _mm512_castsi512_ps(_mm512_cvtepu8_epi16(_mm256_loadu_si256(from.cast())))
    }
    #[inline(always)]
    unsafe fn mul_add_pairs(sum: __m512, a: __m512, b: __m512) -> __m512 {
        let (a, b) = (_mm512_castps_si512(a), _mm512_castps_si512(b));
        _mm512_castsi512_ps(_mm512_dpwssd_epi32(_mm512_castps_si512(sum), a, b))
    }
    #[inline(always)]
    unsafe fn i32_to_f32(value: __m512) -> __m512 {
        _mm512_cvtepi32_ps(_mm512_castps_si512(value))
    }
    #[inline(always)]
    unsafe fn mul_add_bytes(sum: __m512, unsigned: __m512, signed: __m512) -> __m512 {
        let (unsigned, signed) = (_mm512_castps_si512(unsigned), _mm512_castps_si512(signed));
        _mm512_castsi512_ps(_mm512_dpbusd_epi32(_mm512_castps_si512(sum), unsigned, signed))
    }
    #[inline(always)]
    unsafe fn interleave([a, b, c, d]: [__m512; 4]) -> [__m512; 4] {
        let [a, b] = [_mm512_castps_si512(a), _mm512_castps_si512(b)];
        let [c, d] = [_mm512_castps_si512(c), _mm512_castps_si512(d)];
        let low = [_mm512_unpacklo_epi8(a, b), _mm512_unpacklo_epi8(c, d)];
        let high = [_mm512_unpackhi_epi8(a, b), _mm512_unpackhi_epi8(c, d)];
        [
            _mm512_castsi512_ps(_mm512_unpacklo_epi16(low[0], low[1])),
            _mm512_castsi512_ps(_mm512_unpackhi_epi16(low[0], low[1])),
            _mm512_castsi512_ps(_mm512_unpacklo_epi16(high[0], high[1])),
            _mm512_castsi512_ps(_mm512_unpackhi_epi16(high[0], high[1])),
        ]
    }
    #[inline(always)]
    unsafe fn mul_add_f64(sum: __m512, a: __m512, b: __m512) -> __m512 {
        _mm512_castpd_ps(_mm512_fmadd_pd(_mm512_castps_pd(a), _mm512_castps_pd(b), _mm512_castps_pd(sum)))
    }
    #[inline(always)]
    unsafe fn max_f64(a: __m512, b: __m512) -> __m512 {
        _mm512_castpd_ps(_mm512_max_pd(_mm512_castps_pd(a), _mm512_castps_pd(b)))
    }
    #[inline(always)]
    unsafe fn sum_f64(value: __m512) -> f64 {
        _mm512_reduce_add_pd(_mm512_castps_pd(value))
    }
    #[inline(always)]
    unsafe fn abs_f64(value: __m512) -> __m512 {
        _mm512_castpd_ps(_mm512_abs_pd(_mm512_castps_pd(value)))
    }
    #[inline(always)]
    unsafe fn join_halves(low: __m512, high: __m512) -> __m512 {
        let high = _mm512_slli_epi32::<16>(_mm512_castps_si512(high));
        _mm512_castsi512_ps(_mm512_mask_blend_epi16(0xaaaa_aaaa, _mm512_castps_si512(low), high))
    }
    #[inline(always)]
    unsafe fn to_exponent(value: __m512) -> __m512 {
        _mm512_castsi512_ps(_mm512_slli_epi32::<23>(_mm512_castps_si512(value)))
    }
    #[inline(always)]
    unsafe fn swap_lanes(value: __m512, distance: usize) -> __m512 {
        match distance {
            1 => _mm512_permute_ps::<0xb1>(value),
            2 => _mm512_permute_ps::<0x4e>(value),
            4 => _mm512_shuffle_f32x4::<0xb1>(value, value),
            _ => _mm512_shuffle_f32x4::<0x4e>(value, value),
        }
    }
    #[inline(always)]
    unsafe fn splat_u64(value: u64) -> __m512 {
        _mm512_castsi512_ps(_mm512_set1_epi64(value as i64))
    }
    #[inline(always)]
    unsafe fn add_differences(sum: __m512, a: __m512, b: __m512) -> __m512 {
        let differences = _mm512_sad_epu8(_mm512_castps_si512(a), _mm512_castps_si512(b));
        _mm512_castsi512_ps(_mm512_add_epi64(_mm512_castps_si512(sum), differences))
    }
}
