//! `f32` and `f64` under one name, so that a formula is written once for both. As in
//! [`math`](super::math), nothing branches or calls, so loops over these functions vectorise.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};
use std::ops::{Add, Div, Mul, Neg, Sub};

use super::math;

pub(crate) trait Real:
    Copy
    + PartialOrd
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
    const ZERO: Self;
    const ONE: Self;

    fn of(value: f64) -> Self;
    fn abs(self) -> Self;
    fn clamp(self, low: Self, high: Self) -> Self;
    /// `eˣ` for `x ≤ 0`.
    fn exp(self) -> Self;
    /// `ln(1 + x)` for `x ≥ 0`.
    fn ln_1p(self) -> Self;
}

macro_rules! real {
    ($float:ty, $exp:path, $ln_1p:path) => {
        impl Real for $float {
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;

            #[inline(always)]
            fn of(value: f64) -> Self {
                value as Self
            }
            #[inline(always)]
            fn abs(self) -> Self {
                self.abs()
            }
            #[inline(always)]
            fn clamp(self, low: Self, high: Self) -> Self {
                self.clamp(low, high)
            }
            #[inline(always)]
            fn exp(self) -> Self {
                $exp(self)
            }
            #[inline(always)]
            fn ln_1p(self) -> Self {
                $ln_1p(self)
            }
        }
    };
}
real!(f32, math::exp, math::ln_1p);
real!(f64, exp, ln_1p);

#[inline(always)]
pub(crate) fn sum(values: &[f64]) -> f64 {
    math::reduce(values, 0.0, |value| value, |a, b| a + b)
}

/// `eˣ` for `x ≤ 0`, to a relative 1e-15. Below e⁻⁶⁰⁰ it is zero.
#[inline(always)]
pub(crate) fn exp(x: f64) -> f64 {
    // x = p ln 2 + r with |r| ≤ ½ ln 2. Adding 1.5 · 2⁵² rounds p, and the first part of ln 2 is short
    // enough to multiply it exactly.
    const SHIFT: f64 = 6_755_399_441_055_744.0;
    const HIGH: f64 = 0.693_147_180_369_123_8;
    const LOW: f64 = 1.908_214_929_270_587_7e-10;
    /// `1 / n!`, up to the last term of the Taylor series that matters.
    const TAYLOR: [f64; 14] = {
        let (mut terms, mut n) = ([1.0; 14], 1);
        while n < 14 {
            terms[n] = terms[n - 1] / n as f64;
            n += 1;
        }
        terms
    };
    let shifted = x * LOG2_E + SHIFT;
    let r = x - (shifted - SHIFT) * HIGH - (shifted - SHIFT) * LOW;
    let power = f64::from_bits(shifted.to_bits().wrapping_add(1023) << 52);
    if x < -600.0 { 0.0 } else { polynomial(&TAYLOR, r) * power }
}

/// `ln(1 + x)` for `x > −1`, to a relative 1e-15 however small `x` is.
#[inline(always)]
pub(crate) fn ln_1p(x: f64) -> f64 {
    logarithm(1.0 + x, x)
}

/// `x ln x` for `x` from 0 to 1, to a relative 1e-15. Below 1e-300 it is too large, by at most 1e-298.
#[inline(always)]
pub(crate) fn x_ln_x(x: f64) -> f64 {
    x * logarithm(if x < 1e-300 { 1e-300 } else { x }, x - 1.0)
}

/// `ln x`, given also `x − 1` with all its digits.
#[inline(always)]
fn logarithm(x: f64, x_less_one: f64) -> f64 {
    // x = 2ᵖ m with m near 1, and ln m = 2 artanh z for z = (m − 1) / (m + 1).
    const ARTANH: [f64; 11] = {
        let (mut terms, mut n) = ([0.0; 11], 0);
        while n < 11 {
            terms[n] = 2.0 / (2 * n + 1) as f64;
            n += 1;
        }
        terms
    };
    let bits = x.to_bits() as i64;
    let power = (bits.wrapping_sub(FRAC_1_SQRT_2.to_bits() as i64) >> 32) as i32 >> 20;
    let mantissa = f64::from_bits(bits.wrapping_sub(i64::from(power) << 52) as u64);
    let excess = if power == 0 { x_less_one } else { mantissa - 1.0 };
    let z = excess / (2.0 + excess);
    // The last term passes a NaN on.
    f64::from(power) * LN_2 + z * polynomial(&ARTANH, z * z + 1e-30) + 0.0 * x
}

/// Horner's rule, from the constant term up.
#[inline(always)]
fn polynomial<const N: usize>(coefficients: &[f64; N], x: f64) -> f64 {
    let mut sum = coefficients[N - 1];
    for index in (0..N - 1).rev() {
        sum = sum * x + coefficients[index];
    }
    sum
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;

    #[test]
    fn double_precision_functions_match_the_standard_library() {
        let mut random = crate::system::random::seeded(0);
        let is_near = |ours: f64, right: f64| (ours - right).abs() <= 1e-15 * right.abs();
        for _ in 0..100_000 {
            let x = 10f64.powf(random.random_range(-20.0..2.77));
            assert!(is_near(exp(-x), (-x).exp()) && is_near(ln_1p(x), x.ln_1p()), "{x}");
            let p = (-x).exp();
            assert!(is_near(x_ln_x(p), p * p.ln()), "{p}");
            assert!(x >= 1.0 || is_near(ln_1p(-x), (-x).ln_1p()), "{x}");
        }
        assert_eq!([exp(0.0), exp(f64::NEG_INFINITY), ln_1p(0.0), x_ln_x(0.0)], [1.0, 0.0, 0.0, 0.0]);
        assert!(exp(f64::NAN).is_nan() && ln_1p(f64::NAN).is_nan());
    }
}
