//! `GELU(x) = x Φ(x) = max(x, 0) − |x| erfc(|x| / √2) / 2`.

use std::f32::consts::SQRT_2;

use super::lanes::{mul, reciprocal};
use super::{InstructionSet, Isa, Kernel};

/// `erfc(z) = (1 + a₁ z + … + a₆ z⁶)⁻¹⁶`, to within 3e-7 (Abramowitz and Stegun, 7.1.28).
const SERIES: [f32; 7] =
    [1.0, 0.070_523_076, 0.042_282_01, 0.009_270_527, 0.000_152_014_3, 0.000_276_567_2, 0.000_043_063_8];

pub(crate) fn gelu(set: InstructionSet, values: &mut [f32]) {
    let ((whole, rest), mut spare) = (values.as_chunks_mut::<64>(), [0.0; 64]);
    set.run(Gelu(whole.as_flattened_mut()));
    spare[..rest.len()].copy_from_slice(rest);
    set.run(Gelu(&mut spare));
    rest.copy_from_slice(&spare[..rest.len()]);
}

/// Four vectors at a time, since each is one long chain of operations.
struct Gelu<'a>(&'a mut [f32]);

impl Kernel for Gelu<'_> {
    type Output = ();
    #[inline(always)]
    unsafe fn run<I: Isa>(self) {
        for chunk in self.0.chunks_exact_mut(4 * I::LANES) {
            // SAFETY: the chunk holds these vectors.
            let (place, zero) = (chunk.as_mut_ptr(), I::splat(0.0));
            let (mut gains, mut sizes, mut series) = ([zero; 4], [zero; 4], [zero; 4]);
            for v in 0..4 {
                let x = I::load(place.add(v * I::LANES));
                gains[v] = I::max(zero, x);
                // |x| / 2, so that z is √2 times this.
                sizes[v] = I::mul_add(gains[v], x, I::splat(-0.5));
                series[v] = I::splat(coefficient(6));
            }
            for power in (0..6).rev() {
                for v in 0..4 {
                    series[v] = I::mul_add(I::splat(coefficient(power)), series[v], sizes[v]);
                }
            }
            for _ in 0..4 {
                for v in 0..4 {
                    series[v] = mul::<I>(series[v], series[v]);
                }
            }
            for v in 0..4 {
                let loss = mul::<I>(reciprocal::<I>(series[v]), I::splat(-1.0));
                I::store(place.add(v * I::LANES), I::mul_add(gains[v], sizes[v], loss));
            }
        }
    }
}

/// Of a power of `|x| / 2`.
#[inline(always)]
fn coefficient(power: usize) -> f32 {
    SERIES[power] * (1 << (power / 2)) as f32 * if power % 2 == 1 { SQRT_2 } else { 1.0 }
}
