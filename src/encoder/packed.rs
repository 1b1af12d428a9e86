//! The network on the CPU's integer kernels.
//!
//! Each thread takes a few inputs through all the blocks. Their tokens are consecutive rows, so nothing is padded,
//! and an embedding does not depend on the other inputs or on the number of threads.

use std::sync::{Mutex, PoisonError};

use candle_core::Tensor;
use rayon::prelude::*;

use super::network::{Block, Builder, Input, Network, Pooling, Shape, Stem};
use super::rows::{Norm, add};
use crate::Result;
use crate::simd::attention::Attention;
use crate::simd::gelu::gelu;
use crate::simd::{Aligned, Arithmetic, InstructionSet, Panels, Staged, Stored, TILE_ROWS};
use crate::tensors::Elements;

/// Rows that go through a step together. The perceptron's hidden layer for them stays in L2.
const ROWS: usize = 96;
/// Tokens that a thread takes at a time, unless one input has more.
const BATCH_TOKENS: usize = 2 * ROWS;

/// Packs the layers for products of bytes, or else of 16 bits.
pub(super) struct Packer {
    pub in_bytes: bool,
}

impl Builder for Packer {
    type Linear = Panels;
    type Norm = Norm;

    fn table(&self, table: Tensor) -> Result<Tensor> {
        Ok(table.contiguous()?)
    }

    fn precise_linear(&self, weight: Tensor, bias: Tensor) -> Result<Panels> {
        Self { in_bytes: false }.linear(weight, bias)
    }

    fn linear(&self, weight: Tensor, bias: Tensor) -> Result<Panels> {
        let (set, weight, bias) = (InstructionSet::current(), weight.contiguous()?, bias.to_vec1()?);
        let weight = Elements::of(&weight)?;
        Ok(if self.in_bytes {
            Panels::in_bytes(set, weight.get()?, &bias)
        } else {
            Panels::new(set, weight.get()?, &bias, Arithmetic::I16)
        })
    }

    fn norm(&self, weight: Tensor, bias: Tensor, epsilon: f64) -> Result<Norm> {
        Ok(Norm { weight: weight.to_vec1()?, bias: bias.to_vec1()?, epsilon: epsilon as f32 })
    }
}

pub(super) struct Packed {
    pub network: Network<Panels, Norm>,
    /// Those that no thread is using.
    workspaces: Mutex<Vec<Workspace>>,
}

/// One thread's memory.
struct Workspace {
    /// For all the tokens of a batch: `x`, the queries, keys and values, and the heads' outputs.
    states: Aligned,
    qkv: Aligned,
    attended: Aligned,
    /// For [`ROWS`] tokens: `h` or a step's output, and the hidden layer.
    narrow: Aligned,
    hidden: Aligned,
    staged: Staged,
    attention: Attention,
}

impl Packed {
    pub fn new(network: Network<Panels, Norm>) -> Self {
        Self { network, workspaces: Mutex::default() }
    }

    /// Fills `embeddings` [inputs, width], on all cores.
    pub fn embed(&self, inputs: &[Input], mut embeddings: &mut [f32]) -> Result<()> {
        let (shape, mut left, mut batches) = (&self.network.shape, inputs, Vec::new());
        while !left.is_empty() {
            let totals = left.iter().scan(0, |total, input| {
                *total += shape.tokens_in(input);
                Some(*total)
            });
            let count = totals.take_while(|&total| total <= BATCH_TOKENS).count().max(1);
            batches.extend(left.split_off(..count).zip(embeddings.split_off_mut(..count * shape.width)));
        }
        let idle = || self.workspaces.lock().unwrap_or_else(PoisonError::into_inner);
        batches.into_par_iter().with_max_len(1).try_for_each(|(inputs, embeddings)| {
            let spare = idle().pop();
            let mut workspace = spare.unwrap_or_else(|| Workspace::new(&self.network));
            workspace.embed(&self.network, inputs, embeddings)?;
            idle().push(workspace);
            Ok(())
        })
    }
}

impl Workspace {
    fn new(Network { shape, blocks, .. }: &Network<Panels, Norm>) -> Self {
        let (tokens, inner) = (shape.tokens.max(BATCH_TOKENS), shape.heads.count * shape.heads.columns);
        Self {
            states: Aligned::zeros(tokens * shape.width),
            qkv: Aligned::zeros(tokens * 3 * inner),
            attended: Aligned::zeros(tokens * inner),
            narrow: Aligned::zeros(ROWS * shape.width),
            hidden: Aligned::zeros(ROWS * blocks.iter().map(|block| block.up.outputs()).max().unwrap_or(0)),
            staged: Staged::new(ROWS),
            attention: Attention::new(),
        }
    }

    fn embed(
        &mut self,
        network: &Network<Panels, Norm>,
        inputs: &[Input],
        embeddings: &mut [f32],
    ) -> Result<()> {
        let (shape, width) = (&network.shape, network.shape.width);
        let mut lengths: Vec<usize> = inputs.iter().map(|input| shape.tokens_in(input)).collect();
        self.start(network, inputs)?;
        for (place, block) in network.blocks.iter().enumerate() {
            // After the last attention, nothing else affects the first token.
            let is_first_only = shape.pooling == Pooling::First && place + 1 == network.blocks.len();
            self.attend(block, shape, &mut lengths, is_first_only);
            self.finish_block(block, shape, lengths.iter().sum());
        }
        let mut states = &self.states[..];
        for (length, embedding) in lengths.iter().zip(embeddings.chunks_exact_mut(width)) {
            let (own, last) = (states.split_off(..length * width), &mut self.qkv[..length * width]);
            network.last_norm.apply(own.unwrap_or_default(), last);
            shape.pooling.apply(last, embedding);
        }
        Ok(())
    }

    /// Sets the states to the embeddings of the tokens and their positions.
    fn start(&mut self, network: &Network<Panels, Norm>, inputs: &[Input]) -> Result<()> {
        let (width, positions, mut first) = (network.shape.width, Elements::of(&network.positions)?, 0);
        for input in inputs {
            let states = &mut self.states[first..][..network.shape.tokens_in(input) * width];
            match (&network.stem, input) {
                (Stem::Words(table), Input::Tokens(tokens)) => {
                    let table = Elements::of(table)?;
                    for (state, &token) in states.chunks_exact_mut(width).zip(tokens) {
                        state.copy_from_slice(&table.get()?[token as usize * width..][..width]);
                    }
                }
                (Stem::Patches(projection), Input::Patches(patches)) => {
                    let (class, others) = states.split_at_mut(width);
                    class.fill(0.0);
                    let blocks =
                        patches.chunks(ROWS * projection.columns()).zip(others.chunks_mut(ROWS * width));
                    blocks.for_each(|(patches, out)| {
                        projection.apply(patches, Stored::U8, out, &mut self.staged)
                    });
                }
                _ => unreachable!("an encoder prepares only the inputs that it takes"),
            }
            add(states, positions.get()?);
            first += states.len();
        }
        Ok(())
    }

    /// Fills `attended`. If only each input's first token is wanted, the others are dropped.
    fn attend(
        &mut self,
        block: &Block<Panels, Norm>,
        shape: &Shape,
        lengths: &mut [usize],
        is_first_only: bool,
    ) {
        let (width, inner, tokens) = (shape.width, block.mix.columns(), lengths.iter().sum::<usize>());
        let (states, rows) = (&mut self.states[..tokens * width], block_rows(tokens));
        for (states, qkv) in states.chunks_mut(rows * width).zip(self.qkv.chunks_mut(rows * 3 * inner)) {
            let normal = &mut self.narrow[..states.len()];
            begin_step(&block.norms[0], shape, states, normal);
            apply(&block.qkv, normal, qkv, &mut self.staged);
        }
        let (mut read, mut written) = (0, 0);
        for length in lengths {
            let queries = if is_first_only { 1 } else { *length };
            let qkv = &self.qkv[read * 3 * inner..][..*length * 3 * inner];
            let out = &mut self.attended[written * inner..][..queries * inner];
            self.attention.apply(InstructionSet::current(), &shape.heads, qkv, out);
            if is_first_only {
                states.copy_within(read * width..(read + 1) * width, written * width);
            }
            (read, written, *length) = (read + *length, written + queries, queries);
        }
    }

    /// Adds the heads' outputs to the states, and then the perceptron's.
    fn finish_block(&mut self, block: &Block<Panels, Norm>, shape: &Shape, tokens: usize) {
        let (width, inner, rows) = (shape.width, block.mix.columns(), block_rows(tokens));
        let attended = self.attended[..tokens * inner].chunks(rows * inner);
        for (states, attended) in self.states[..tokens * width].chunks_mut(rows * width).zip(attended) {
            let narrow = &mut self.narrow[..states.len()];
            let hidden = &mut self.hidden[..states.len() / width * block.up.outputs()];
            apply(&block.mix, attended, narrow, &mut self.staged);
            add(states, narrow);
            begin_step(&block.norms[1], shape, states, narrow);
            apply(&block.up, narrow, hidden, &mut self.staged);
            gelu(InstructionSet::current(), hidden);
            apply(&block.down, hidden, narrow, &mut self.staged);
            add(states, narrow);
        }
    }
}

/// The size of the fewest equal blocks of rows, in whole register tiles.
fn block_rows(tokens: usize) -> usize {
    tokens.div_ceil(tokens.div_ceil(ROWS)).next_multiple_of(TILE_ROWS)
}

/// Sets `normal` to `h`, and `states` to what the step's output will be added to.
fn begin_step(norm: &Norm, shape: &Shape, states: &mut [f32], normal: &mut [f32]) {
    norm.apply(states, normal);
    if shape.is_post_norm {
        states.copy_from_slice(normal);
    }
}

fn apply(layer: &Panels, rows: &[f32], out: &mut [f32], staged: &mut Staged) {
    layer.apply(bytemuck::cast_slice(rows), Stored::F32, out, staged);
}
