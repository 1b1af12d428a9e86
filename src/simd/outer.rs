//! The innermost loop of a matrix product by outer products, whose sums stay in registers.

use std::ops::Range;

use super::Isa;
use super::format::Format;

/// Where the two factors lie. Strides count 32-bit words.
#[derive(Clone, Copy)]
pub(super) struct Operands {
    /// The left factor, whose words are each spread over all lanes.
    pub(super) words: *const f32,
    pub(super) row_stride: usize,
    pub(super) step_stride: usize,
    /// The right factor: consecutive vectors for each step.
    pub(super) vectors: *const f32,
    pub(super) vector_stride: usize,
}

impl Operands {
    /// Adds the products of some `steps` to the sums of `R` rows and `V` vectors. Of bytes, the left factor's
    /// are unsigned.
    ///
    /// # Safety
    /// The CPU must have the instruction set `I`, and both factors must reach that far.
    #[inline(always)]
    pub(super) unsafe fn add<I: Isa, F: Format, const R: usize, const V: usize>(
        self,
        sums: &mut [[I::Vector; V]; R],
        steps: Range<usize>,
    ) {
        for step in steps {
            let mut vectors = [I::splat(0.0); V];
            for v in 0..V {
                vectors[v] = I::load(self.vectors.add(step * self.vector_stride + v * I::LANES));
            }
            for r in 0..R {
                let word = I::splat(*self.words.add(r * self.row_stride + step * self.step_stride));
                for v in 0..V {
                    sums[r][v] = F::mul_add::<I>(sums[r][v], word, vectors[v]);
                }
            }
        }
    }

    /// The same for eight steps from the `first`, unrolled. With AVX2's small tiles that is a tenth faster.
    #[inline(always)]
    pub(super) unsafe fn add_eight<I: Isa, F: Format, const R: usize, const V: usize>(
        self,
        sums: &mut [[I::Vector; V]; R],
        first: usize,
    ) {
        macro_rules! steps {
            ($($step:literal)+) => { $(self.add::<I, F, R, V>(sums, first + $step..first + $step + 1);)+ };
        }
        steps!(0 1 2 3 4 5 6 7);
    }
}
