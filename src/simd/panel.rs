//! The kernel of [`Panels`](super::Panels): staged rows against one panel of weights.

use super::ahead::Ahead;
use super::format::{BytePairs, ByteQuads, Floats, Format};
use super::outer::Operands;
use super::rotation::SHORT_STEPS;
use super::staged::{STRIDE, Staged, TILE_ROWS, Word};
use super::{Isa, Kernel};

/// Steps between two requests for what will be read next.
pub(super) const BURST: usize = 16;

/// One run of the staged rows against one panel.
pub(super) struct Multiply<'a, 'b, 'c> {
    pub(super) word: Word,
    pub(super) staged: &'a Staged,
    pub(super) weights: &'a [f32],
    pub(super) scales: &'a [f32],
    /// The first run starts from the bias, and the others add to the scores.
    pub(super) bias: Option<&'a [f32]>,
    pub(super) scores: &'a mut [&'b mut [f32]],
    /// Where the panel's outputs begin in each row of `scores`.
    pub(super) first: usize,
    pub(super) ahead: &'a mut Ahead<'c>,
}

impl Kernel for Multiply<'_, '_, '_> {
    type Output = ();
    #[inline(always)]
    unsafe fn run<I: Isa>(mut self) {
        macro_rules! widths {
            ($($vectors:literal)+) => {
                match self.scales.len() / I::LANES {
                    $($vectors if $vectors <= I::REGISTERS / 8 => match self.word {
                        Word::Float => self.sweep::<I, Floats, $vectors>(),
                        Word::Pair => self.sweep::<I, BytePairs, $vectors>(),
                        // Narrower sets do not favour bytes, and are slow to compile.
                        Word::Quad if I::LANES < 8 => unreachable!(),
                        Word::Quad => self.sweep::<I, ByteQuads, $vectors>(),
                    },)+
                    _ => unreachable!(),
                }
            };
        }
        widths!(1 2 3 4);
    }
}

impl Multiply<'_, '_, '_> {
    #[inline(always)]
    unsafe fn sweep<I: Isa, F: Format, const V: usize>(&mut self) {
        for row in (0..self.scores.len()).step_by(TILE_ROWS) {
            match self.scores.len() - row {
                1 => self.tile::<I, F, 1, V>(row),
                2 => self.tile::<I, F, 2, V>(row),
                3 | 4 => self.tile::<I, F, 4, V>(row),
                _ => self.tile::<I, F, TILE_ROWS, V>(row),
            }
        }
    }

    /// `R` rows against `V` vectors of outputs. Rows past the last hold stale numbers, whose sums are dropped.
    #[inline(always)]
    unsafe fn tile<I: Isa, F: Format, const R: usize, const V: usize>(&mut self, row: usize) {
        // SAFETY: `Staged` holds whole tiles of rows that are longer than any run, and `Panels` packed
        // `V` vectors for each step.
        let (words, vectors) = (self.staged.words.as_ptr().add(row * STRIDE), self.weights.as_ptr());
        let operands =
            Operands { words, row_stride: STRIDE, step_stride: 1, vectors, vector_stride: V * I::LANES };
        let steps = self.weights.len() / (V * I::LANES);
        let mut sums = [[I::splat(0.0); V]; R];
        if F::is_short::<I>() {
            const { assert!(SHORT_STEPS == 8) };
            let ones = I::splat(bytemuck::cast([1i16; 2]));
            for part in 0..steps / (1 + SHORT_STEPS) {
                if part % (BURST / SHORT_STEPS) == 0 {
                    self.ahead.fetch::<I>();
                }
                let (mut short, operands) = started::<I, R, V>(Operands {
                    words: words.add(part * SHORT_STEPS),
                    vectors: vectors.add(part * (1 + SHORT_STEPS) * V * I::LANES),
                    ..operands
                });
                operands.add_eight::<I, F, R, V>(&mut short, 0);
                for r in 0..R {
                    for v in 0..V {
                        // Volatile, to leave the registers to the short sums.
                        let sum = &raw mut sums[r][v];
                        sum.write_volatile(I::mul_add_pairs(sum.read_volatile(), short[r][v], ones));
                    }
                }
            }
        } else {
            let (mut operands, mut steps) = (operands, steps);
            if F::DEPTH == 4 {
                ((sums, operands), steps) = (started::<I, R, V>(operands), steps - 1);
            }
            for burst in (0..steps).step_by(BURST) {
                self.ahead.fetch::<I>();
                let mut left = burst..steps.min(burst + BURST);
                while left.len() >= 8 && I::LANES == 8 && R == TILE_ROWS {
                    operands.add_eight::<I, F, R, V>(&mut sums, left.start);
                    left.start += 8;
                }
                operands.add::<I, F, R, V>(&mut sums, left);
            }
        }
        // A copy, because indexing `sums` by a variable would keep them out of registers.
        let mut products = [[I::splat(0.0); V]; R];
        for r in 0..R {
            for v in 0..V {
                let scale = I::load(self.scales.as_ptr().add(v * I::LANES));
                let sum = if F::DEPTH == 1 { sums[r][v] } else { I::i32_to_f32(sums[r][v]) };
                products[r][v] = I::mul_add(I::splat(-0.0), sum, scale);
            }
        }
        for (r, scores) in self.scores[row..].iter_mut().take(R).enumerate() {
            add_row::<I, V>(&mut scores[self.first..], self.bias, &products[r], self.staged.scales[row + r]);
        }
    }
}

/// Sums that start from the first `V` vectors of the weights, and the operands after those.
#[inline(always)]
unsafe fn started<I: Isa, const R: usize, const V: usize>(
    operands: Operands,
) -> ([[I::Vector; V]; R], Operands) {
    let mut starts = [I::splat(0.0); V];
    for v in 0..V {
        starts[v] = I::load(operands.vectors.add(v * I::LANES));
    }
    ([starts; R], Operands { vectors: operands.vectors.add(V * I::LANES), ..operands })
}

/// Sets the first of `scores` to `scale` times the `products`, plus the bias if there is one and else plus
/// themselves. The last vector may reach past their end.
#[inline(always)]
unsafe fn add_row<I: Isa, const V: usize>(
    scores: &mut [f32],
    bias: Option<&[f32]>,
    products: &[I::Vector; V],
    scale: f32,
) {
    let (is_whole, mut spare) = (scores.len() >= V * I::LANES, [0.0; 64]);
    if !is_whole {
        spare[..scores.len()].copy_from_slice(scores);
    }
    // SAFETY: `to` and the bias each hold `V` vectors.
    let to = if is_whole { scores.as_mut_ptr() } else { spare.as_mut_ptr() };
    let from = bias.map_or(to.cast_const(), <[f32]>::as_ptr);
    for v in 0..V {
        I::store(
            to.add(v * I::LANES),
            I::mul_add(I::load(from.add(v * I::LANES)), products[v], I::splat(scale)),
        );
    }
    if !is_whole {
        scores.copy_from_slice(&spare[..scores.len()]);
    }
}
