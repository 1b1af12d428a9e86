//! Operations on vectors that are built from those of [`Isa`], and which compile to one or two instructions.
//! Safety is as for `Isa`.

use super::Isa;
use super::isa::{fill, spill};

/// Adding 1.5 · 2²³ rounds a number below 2²² to a whole one, which the low bits then hold.
const ROUNDER: f32 = 12_582_912.0;

#[inline(always)]
pub(super) unsafe fn add<I: Isa>(a: I::Vector, b: I::Vector) -> I::Vector {
    I::mul_add(a, b, I::splat(1.0))
}

#[inline(always)]
pub(super) unsafe fn sub<I: Isa>(a: I::Vector, b: I::Vector) -> I::Vector {
    I::mul_add(a, b, I::splat(-1.0))
}

#[inline(always)]
pub(super) unsafe fn mul<I: Isa>(a: I::Vector, b: I::Vector) -> I::Vector {
    I::mul_add(I::splat(-0.0), a, b)
}

/// In each lane a pair of `i16`: `low` and `high` times `scale`, rounded. Both must fit.
#[inline(always)]
pub(super) unsafe fn pair<I: Isa>(low: I::Vector, high: I::Vector, scale: I::Vector) -> I::Vector {
    I::join_halves(I::mul_add(I::splat(ROUNDER), low, scale), I::mul_add(I::splat(ROUNDER), high, scale))
}

/// `2ˣ` for `x ≤ 0`, to a relative 4e-6. It is never below 2⁻⁶⁰, so that no later product is subnormal.
#[inline(always)]
pub(super) unsafe fn exp2<I: Isa>(x: I::Vector) -> I::Vector {
    // The Chebyshev interpolant of 2ʳ on [−½, ½].
    const SERIES: [f32; 5] = [1.0, 0.693_121, 0.240_223_5, 0.055_921_976, 0.009_666_368];
    let (x, biased) = (I::max(I::splat(-60.0), x), I::splat(ROUNDER + 127.0));
    let rounded = add::<I>(x, biased);
    let r = sub::<I>(x, sub::<I>(rounded, biased));
    let mut series = I::splat(SERIES[4]);
    for power in (0..4).rev() {
        series = I::mul_add(I::splat(SERIES[power]), series, r);
    }
    mul::<I>(series, I::to_exponent(rounded))
}

#[inline(always)]
pub(super) unsafe fn reciprocal<I: Isa>(value: I::Vector) -> I::Vector {
    let mut lanes: [f32; 16] = spill::<I, _>(value);
    lanes[..I::LANES].iter_mut().for_each(|lane| *lane = lane.recip());
    fill::<I, _>(lanes)
}
