//! One transformer for every family, whatever computes it.
//!
//! Each block has two steps, attention and then a two-layer perceptron. With `h = norm(x)`, a step `f` sets `x`
//! to `x + f(h)` in a pre-norm network such as ViT, and to `h + f(h)` in a post-norm one such as BERT. One
//! more norm ends both.

use candle_core::Tensor;

use crate::Result;
use crate::simd::attention::Heads;

/// One text or picture, ready for the network.
pub(crate) enum Input {
    Tokens(Vec<u32>),
    /// [patches, row, column, channel].
    Patches(Vec<u8>),
}

/// A network whose linear layers are `L`, and whose norms are `N`.
pub(super) struct Network<L, N> {
    pub stem: Stem<L>,
    /// [tokens, width]: what is added to each place. A picture's first place is its class token alone.
    pub positions: Tensor,
    pub blocks: Vec<Block<L, N>>,
    pub last_norm: N,
    pub shape: Shape,
}

pub(super) enum Stem<L> {
    /// [vocabulary, width].
    Words(Tensor),
    /// From a patch's bytes.
    Patches(L),
}

pub(super) struct Block<L, N> {
    pub norms: [N; 2],
    /// To the queries, keys and values, side by side.
    pub qkv: L,
    /// From the heads' outputs.
    pub mix: L,
    pub up: L,
    pub down: L,
}

pub(super) struct Shape {
    pub width: usize,
    /// The most tokens in a text, or the tokens in every picture.
    pub tokens: usize,
    pub heads: Heads,
    pub is_post_norm: bool,
    pub pooling: Pooling,
}

/// Makes the layers of a network from their weights, which are `f32` on the CPU.
pub(super) trait Builder {
    type Linear;
    type Norm;
    fn table(&self, table: Tensor) -> Result<Tensor>;
    /// A layer that is never computed in 8 bits.
    fn precise_linear(&self, weight: Tensor, bias: Tensor) -> Result<Self::Linear>;
    fn linear(&self, weight: Tensor, bias: Tensor) -> Result<Self::Linear>;
    fn norm(&self, weight: Tensor, bias: Tensor, epsilon: f64) -> Result<Self::Norm>;
}

/// How the tokens' last states become one embedding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pooling {
    First,
    Mean,
    Max,
    /// The sum over the square root of the number of tokens.
    RootMean,
}

impl Shape {
    pub fn tokens_in(&self, input: &Input) -> usize {
        match input {
            Input::Tokens(tokens) => tokens.len(),
            Input::Patches(_) => self.tokens,
        }
    }
}

impl Pooling {
    /// Pools `states` [tokens, width].
    pub fn apply(self, states: &[f32], embedding: &mut [f32]) {
        let (first, others) = states.split_at(embedding.len());
        embedding.copy_from_slice(first);
        let tokens = (states.len() / embedding.len()) as f32;
        for state in others.chunks_exact(first.len()) {
            let pairs = embedding.iter_mut().zip(state);
            match self {
                Self::First => return,
                Self::Max => pairs.for_each(|(most, &value)| *most = most.max(value)),
                Self::Mean | Self::RootMean => pairs.for_each(|(sum, value)| *sum += value),
            }
        }
        let divisor = match self {
            Self::First | Self::Max => return,
            Self::Mean => tokens,
            Self::RootMean => tokens.sqrt(),
        };
        embedding.iter_mut().for_each(|value| *value /= divisor);
    }
}
