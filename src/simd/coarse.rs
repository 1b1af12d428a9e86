//! Rounds weights and slopes to signed bytes, which multiply bytes four times as fast as floats do.
//!
//! Products are summed as integers for a *run* of steps, and the numbers that one lane meets in a run
//! share a scale. AVX-512 sums in 32 bits, so runs are long and the error is under 1% of a typical
//! number. AVX2 sums in 16: a run is one burst, and a scale that rules out overflow leaves about 2%.

use super::math;

/// Steps that are written out one after another.
pub(super) const BURST: usize = 8;
/// Bytes that a lane multiplies in one step.
pub(super) const QUAD: usize = 4;
/// The most that the 16 multiples in one 16-bit sum may come to, in either sign, before each is
/// rounded by up to a half: (120 + 8) · 255 < 2¹⁵.
const ROOM: f32 = 120.0;

/// Calls a macro with the number of each step of a burst. The compiler would not unroll a loop this long.
macro_rules! each_step {
    ($step:ident) => {
        $step!(0);
        $step!(1);
        $step!(2);
        $step!(3);
        $step!(4);
        $step!(5);
        $step!(6);
        $step!(7);
    };
}
pub(super) use each_step;

/// Rounds each column of `values` [QUAD, steps, width] in place, to multiples of its entry in
/// `scales`. A word of `words` [steps, width] gets the four multiples that lie above one another.
#[inline(always)]
pub(super) fn round(
    values: &mut [f32],
    words: &mut [u32],
    scales: &mut [f32],
    is_short: bool,
    scratch: &mut Vec<f32>,
) {
    let (width, quarter) = (scales.len(), words.len());
    scratch.resize(4 * quarter, 0.0);
    scales.fill(f32::MIN_POSITIVE);
    if is_short {
        fit_sums(values, scales, scratch);
    } else {
        scratch.iter_mut().zip(&*values).for_each(|(size, value)| *size = value.abs());
        widen(scales, fold(scratch, width, math::larger), 127.0);
    }

    let (units, inverses) = scratch[..2 * quarter].split_at_mut(quarter);
    units.chunks_exact_mut(width).for_each(|units| units.copy_from_slice(scales));
    inverses.iter_mut().zip(&*units).for_each(|(inverse, unit)| *inverse = unit.recip());
    words.fill(0);
    for (byte, values) in values.chunks_exact_mut(quarter).enumerate() {
        for ((value, word), (unit, inverse)) in
            values.iter_mut().zip(&mut *words).zip(units.iter().zip(&*inverses))
        {
            let (whole, multiple) = math::round(*value * inverse);
            *value = whole * unit;
            *word |= (multiple as u32 & 0xff) << (8 * byte);
        }
    }
}

/// Widens the scales until no 16-bit sum can overflow. The first two bytes of a word go to one sum, and
/// the last two to another.
#[inline(always)]
fn fit_sums(values: &[f32], scales: &mut [f32], scratch: &mut [f32]) {
    let quarter = values.len() / QUAD;
    for (half, room) in values.chunks_exact(2 * quarter).zip(scratch.chunks_exact_mut(2 * quarter)) {
        let ((first, second), (gains, losses)) = (half.split_at(quarter), room.split_at_mut(quarter));
        for ((&a, &b), (gain, loss)) in first.iter().zip(second).zip(gains.iter_mut().zip(&mut *losses)) {
            *gain = math::larger(0.0, a) + math::larger(0.0, b);
            *loss = *gain - (a + b);
        }
    }
    for sums in scratch.chunks_exact_mut(quarter) {
        widen(scales, fold(sums, scales.len(), |a, b| a + b), ROOM);
    }
}

/// Makes each size at most so many `multiples` of its scale.
#[inline(always)]
fn widen(scales: &mut [f32], sizes: &[f32], multiples: f32) {
    scales.iter_mut().zip(sizes).for_each(|(scale, size)| *scale = math::larger(*scale, size / multiples));
}

/// Joins the rows of a matrix into its first.
#[inline(always)]
fn fold(mut matrix: &mut [f32], width: usize, join: impl Fn(f32, f32) -> f32) -> &[f32] {
    let mut rows = matrix.len() / width;
    while rows > 1 {
        rows = rows.div_ceil(2);
        let (front, back) = matrix.split_at_mut(rows * width);
        front.iter_mut().zip(&*back).for_each(|(joined, &value)| *joined = join(*joined, value));
        matrix = front;
    }
    matrix
}
