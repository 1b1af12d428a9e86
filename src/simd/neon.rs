//! NEON, which every 64-bit Arm CPU has.

use std::arch::aarch64::*;

use super::Isa;

pub(super) struct Neon;

impl Isa for Neon {
    type Vector = float32x4_t;
    const LANES: usize = 4;
    const REGISTERS: usize = 32;

    #[inline(always)]
    unsafe fn splat(value: f32) -> float32x4_t {
        vdupq_n_f32(value)
    }
    #[inline(always)]
    unsafe fn load(from: *const f32) -> float32x4_t {
        vreinterpretq_f32_u8(vld1q_u8(from.cast()))
    }
    #[inline(always)]
    unsafe fn load_f16(from: *const u8) -> float32x4_t {
        let wide;
        std::arch::asm!(
            "fcvtl {0:v}.4s, {1:v}.4h",
            out(vreg) wide,
            in(vreg) vld1_u8(from),
            options(pure, nomem, nostack),
        );
        wide
    }
    #[inline(always)]
    unsafe fn load_bf16(from: *const u8) -> float32x4_t {
        vreinterpretq_f32_u32(vshll_n_u16::<16>(vreinterpret_u16_u8(vld1_u8(from))))
    }
    #[inline(always)]
    unsafe fn load_u8(from: *const u8) -> float32x4_t {
        let bytes = vcreate_u8(from.cast::<u32>().read_unaligned().into());
        vcvtq_f32_u32(vmovl_u16(vget_low_u16(vmovl_u8(bytes))))
    }
    #[inline(always)]
    unsafe fn store(to: *mut f32, value: float32x4_t) {
        vst1q_f32(to, value);
    }
    #[inline(always)]
    unsafe fn mul_add(sum: float32x4_t, a: float32x4_t, b: float32x4_t) -> float32x4_t {
        vfmaq_f32(sum, a, b)
    }
    #[inline(always)]
    unsafe fn max(a: float32x4_t, b: float32x4_t) -> float32x4_t {
        vmaxq_f32(a, b)
    }
    #[inline(always)]
    unsafe fn min(a: float32x4_t, b: float32x4_t) -> float32x4_t {
        vminq_f32(a, b)
    }
    #[inline(always)]
    unsafe fn sum(value: float32x4_t) -> f32 {
        vaddvq_f32(value)
    }
    #[inline(always)]
    unsafe fn load_u8_pairs(from: *const u8) -> float32x4_t {
        vreinterpretq_f32_u16(vmovl_u8(vld1_u8(from)))
    }
    #[inline(always)]
    unsafe fn mul_add_pairs(sum: float32x4_t, a: float32x4_t, b: float32x4_t) -> float32x4_t {
        let (a, b) = (vreinterpretq_s16_f32(a), vreinterpretq_s16_f32(b));
        let products = vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b));
        vreinterpretq_f32_s32(vaddq_s32(vreinterpretq_s32_f32(sum), products))
    }
    #[inline(always)]
    unsafe fn i32_to_f32(value: float32x4_t) -> float32x4_t {
        vcvtq_f32_s32(vreinterpretq_s32_f32(value))
    }
    #[inline(always)]
    unsafe fn mul_add_f64(sum: float32x4_t, a: float32x4_t, b: float32x4_t) -> float32x4_t {
        vreinterpretq_f32_f64(vfmaq_f64(
            vreinterpretq_f64_f32(sum),
            vreinterpretq_f64_f32(a),
            vreinterpretq_f64_f32(b),
        ))
    }
    #[inline(always)]
    unsafe fn max_f64(a: float32x4_t, b: float32x4_t) -> float32x4_t {
        vreinterpretq_f32_f64(vmaxq_f64(vreinterpretq_f64_f32(a), vreinterpretq_f64_f32(b)))
    }
    #[inline(always)]
    unsafe fn sum_f64(value: float32x4_t) -> f64 {
        vaddvq_f64(vreinterpretq_f64_f32(value))
    }
    #[inline(always)]
    unsafe fn abs_f64(value: float32x4_t) -> float32x4_t {
        vreinterpretq_f32_f64(vabsq_f64(vreinterpretq_f64_f32(value)))
    }
    #[inline(always)]
    unsafe fn splat_u64(value: u64) -> float32x4_t {
        vreinterpretq_f32_u64(vdupq_n_u64(value))
    }
    #[inline(always)]
    unsafe fn add_differences(sum: float32x4_t, a: float32x4_t, b: float32x4_t) -> float32x4_t {
        let differences = vabdq_u8(vreinterpretq_u8_f32(a), vreinterpretq_u8_f32(b));
        vreinterpretq_f32_u64(vpadalq_u32(vreinterpretq_u64_f32(sum), vpaddlq_u16(vpaddlq_u8(differences))))
    }
}
