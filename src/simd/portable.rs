//! Plain arrays, for CPUs with none of the other instruction sets.

use std::array::from_fn;

use bytemuck::cast;
use half::{bf16, f16};

use super::Isa;

pub(super) struct Portable<const N: usize>;

impl<const N: usize> Isa for Portable<N> {
    type Vector = [f32; N];
    const LANES: usize = N;
    const REGISTERS: usize = if N == 16 { 32 } else { 16 };

    #[inline(always)]
    unsafe fn splat(value: f32) -> [f32; N] {
        [value; N]
    }
    #[inline(always)]
    unsafe fn load(from: *const f32) -> [f32; N] {
        from.cast::<[f32; N]>().read_unaligned()
    }
    #[inline(always)]
    unsafe fn load_f16(from: *const u8) -> [f32; N] {
        from.cast::<[f16; N]>().read_unaligned().map(f16::to_f32)
    }
    #[inline(always)]
    unsafe fn load_bf16(from: *const u8) -> [f32; N] {
        from.cast::<[bf16; N]>().read_unaligned().map(bf16::to_f32)
    }
    #[inline(always)]
    unsafe fn load_u8(from: *const u8) -> [f32; N] {
        from.cast::<[u8; N]>().read().map(f32::from)
    }
    #[inline(always)]
    unsafe fn store(to: *mut f32, value: [f32; N]) {
        to.cast::<[f32; N]>().write_unaligned(value);
    }
    #[inline(always)]
    unsafe fn mul_add(sum: [f32; N], a: [f32; N], b: [f32; N]) -> [f32; N] {
        from_fn(|lane| sum[lane] + a[lane] * b[lane])
    }
    #[inline(always)]
    unsafe fn max(a: [f32; N], b: [f32; N]) -> [f32; N] {
        from_fn(|lane| a[lane].max(b[lane]))
    }
    #[inline(always)]
    unsafe fn min(a: [f32; N], b: [f32; N]) -> [f32; N] {
        from_fn(|lane| a[lane].min(b[lane]))
    }
    #[inline(always)]
    unsafe fn sum(value: [f32; N]) -> f32 {
        value.iter().sum()
    }
    #[inline(always)]
    unsafe fn load_u8_pairs(from: *const u8) -> [f32; N] {
        from.cast::<[[u8; 2]; N]>().read().map(|pair| cast(pair.map(i16::from)))
    }
    #[inline(always)]
    unsafe fn mul_add_pairs(sum: [f32; N], a: [f32; N], b: [f32; N]) -> [f32; N] {
        from_fn(|lane| {
            let [a, b] = [a[lane], b[lane]].map(|pair| cast::<f32, [i16; 2]>(pair).map(i32::from));
            cast(cast::<f32, i32>(sum[lane]) + a[0] * b[0] + a[1] * b[1])
        })
    }
    #[inline(always)]
    unsafe fn i32_to_f32(value: [f32; N]) -> [f32; N] {
        value.map(|bits| cast::<f32, i32>(bits) as f32)
    }
    #[inline(always)]
    unsafe fn splat_u64(value: u64) -> [f32; N] {
        from_fn(|lane| cast::<u64, [f32; 2]>(value)[lane % 2])
    }
    #[inline(always)]
    unsafe fn add_differences(mut sum: [f32; N], a: [f32; N], b: [f32; N]) -> [f32; N] {
        for (at, sum) in sum.as_chunks_mut::<2>().0.iter_mut().enumerate() {
            let [a, b]: [[u8; 8]; 2] = [a, b].map(|lanes| cast([lanes[2 * at], lanes[2 * at + 1]]));
            let differences: u64 = a.iter().zip(b).map(|(a, b)| u64::from(a.abs_diff(b))).sum();
            *sum = cast(cast::<[f32; 2], u64>(*sum) + differences);
        }
        sum
    }
}
