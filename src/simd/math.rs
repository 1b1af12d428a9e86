//! Branch-free arithmetic that the compiler can vectorise inside [`vectorize`](super::vectorize).

use std::f32::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

/// The nearest whole number, as a float and as an integer, for `|x| < 2²²`.
#[inline(always)]
pub(crate) fn round(x: f32) -> (f32, i32) {
    // Adding 1.5 · 2²³ pushes the fraction out of the mantissa.
    const SHIFT: f32 = 12_582_912.0;
    let shifted = x + SHIFT;
    (shifted - SHIFT, (shifted.to_bits() as i32).wrapping_sub(SHIFT.to_bits() as i32))
}

/// `eˣ` for `x ≤ 0`, to a relative 2e-7. Below e⁻⁶⁰ it is zero, so that no later product is subnormal.
#[inline(always)]
pub(crate) fn exp(x: f32) -> f32 {
    // ln 2 in two parts, the first short enough to multiply exactly.
    const HIGH: f32 = 355.0 / 512.0;
    const LOW: f32 = (std::f64::consts::LN_2 - HIGH as f64) as f32;
    let (whole, power) = round(x * LOG2_E);
    let r = x - whole * HIGH - whole * LOW;
    let tail = 1.0 / 24.0 + r * (1.0 / 120.0 + r * (1.0 / 720.0 + r * (1.0 / 5040.0)));
    let series = 1.0 + r * (1.0 + r * (0.5 + r * (1.0 / 6.0 + r * tail)));
    if x < -60.0 { 0.0 } else { series * f32::from_bits((power.wrapping_add(127) as u32) << 23) }
}

/// `ln(1 + x)` for `x ≥ 0`, to a relative 4e-7 however small `x` is.
#[inline(always)]
pub(crate) fn ln_1p(x: f32) -> f32 {
    // 1 + x = 2ᵖ m with m near 1, and ln m = 2 artanh((m − 1) / (m + 1)).
    let bits = (1.0 + x).to_bits() as i32;
    let power = bits.wrapping_sub(FRAC_1_SQRT_2.to_bits() as i32) >> 23;
    let excess = if power == 0 { x } else { f32::from_bits(bits.wrapping_sub(power << 23) as u32) - 1.0 };
    let z = excess / (2.0 + excess);
    let zz = z * z + 1e-12;
    let series = 2.0 + zz * (2.0 / 3.0 + zz * (2.0 / 5.0 + zz * (2.0 / 7.0 + zz * (2.0 / 9.0))));
    // The last term passes a NaN on.
    power as f32 * LN_2 + z * series + 0.0 * x
}

/// Combines values in eight independent chains, which a float reduction needs in order to vectorise.
#[inline(always)]
pub(crate) fn reduce<V: Copy, T: Copy>(
    values: &[V],
    start: T,
    map: impl Fn(V) -> T,
    join: impl Fn(T, T) -> T,
) -> T {
    let (chunks, rest) = values.as_chunks::<8>();
    let mut result = start;
    if !chunks.is_empty() {
        let mut chains = [start; 8];
        for chunk in chunks {
            for lane in 0..8 {
                chains[lane] = join(chains[lane], map(chunk[lane]));
            }
        }
        let [a, b, c, d, e, f, g, h] = chains;
        result = join(join(join(a, e), join(c, g)), join(join(b, f), join(d, h)));
    }
    for &value in rest {
        result = join(result, map(value));
    }
    result
}

#[inline(always)]
pub(crate) fn larger(a: f32, b: f32) -> f32 {
    if b > a { b } else { a }
}

#[inline(always)]
pub(crate) fn sum(values: &[f32]) -> f32 {
    reduce(values, 0.0, |value| value, |a, b| a + b)
}

/// The sum of `term` over the pairs of numbers at one place.
#[inline(always)]
pub(crate) fn sum_pairs(a: &[f32], b: &[f32], term: impl Fn(f32, f32) -> f32) -> f32 {
    // Each width leaves its remainder to the next, so that long rows have many chains and short ones few.
    let (long, a, b) = sum_whole_chunks::<32>(a, b, &term);
    let (short, a, b) = sum_whole_chunks::<8>(a, b, &term);
    a.iter().zip(b).fold(long + short, |sum, (&a, &b)| sum + term(a, b))
}

#[inline(always)]
fn sum_whole_chunks<'a, const N: usize>(
    a: &'a [f32],
    b: &'a [f32],
    term: &impl Fn(f32, f32) -> f32,
) -> (f32, &'a [f32], &'a [f32]) {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<N>(), b.as_chunks::<N>());
    let mut chains = [0.0; N];
    for (a, b) in a.iter().zip(b) {
        for lane in 0..N {
            chains[lane] += term(a[lane], b[lane]);
        }
    }
    (if a.is_empty() { 0.0 } else { sum(&chains) }, a_rest, b_rest)
}

/// The Euclidean length.
#[inline(always)]
pub(crate) fn length(values: &[f32]) -> f32 {
    sum_pairs(values, values, |a, b| a * b).sqrt()
}

#[inline(always)]
pub(crate) fn sum_f64(values: &[f32]) -> f64 {
    reduce(values, 0.0, f64::from, |a, b| a + b)
}

#[inline(always)]
pub(crate) fn max(values: &[f32]) -> f32 {
    reduce(values, f32::NEG_INFINITY, |value| value, larger)
}

#[inline(always)]
pub(crate) fn any_nonzero(values: &[f32]) -> bool {
    reduce(values, 0, |value| value.to_bits() << 1, |a, b| a | b) != 0
}

#[inline(always)]
pub(crate) fn max_abs(values: &[f32]) -> f32 {
    reduce(values, 0.0, f32::abs, larger)
}

/// Sets `to` to `change` of each of `from`. Short rows take whole vectors too: the last one backs up.
#[inline(always)]
pub(crate) fn map(from: &[f32], to: &mut [f32], change: impl Fn(f32) -> f32) {
    let to = &mut to[..from.len()];
    if let (8..=32, Some(from_end), Some(to_end)) =
        (from.len(), from.last_chunk::<8>(), to.last_chunk_mut::<8>())
    {
        *to_end = std::array::from_fn(|lane| change(from_end[lane]));
        for (to, from) in to.as_chunks_mut::<8>().0.iter_mut().zip(from.as_chunks::<8>().0) {
            *to = std::array::from_fn(|lane| change(from[lane]));
        }
    } else {
        to.iter_mut().zip(from).for_each(|(to, &from)| *to = change(from));
    }
}
