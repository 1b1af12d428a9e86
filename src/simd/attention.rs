//! Self-attention over one sequence, `softmax(scale · Q Kᵀ + bias) V` for each head, with 16-bit products.
//!
//! A vector holds one key's scores for consecutive queries. So the softmax never combines lanes, which would
//! be most of the work for a short text.

use std::f32::consts::LOG2_E;

use super::format::{Aligned, BytePairs};
use super::lanes::{add, exp2, mul, pair, reciprocal, sub};
use super::outer::Operands;
use super::staged::LENGTH;
use super::{InstructionSet, Isa, Kernel, math};

/// A head's columns must be a multiple of this: two of the widest vectors.
pub(crate) const HEAD_COLUMNS: usize = 32;
/// The most queries that are taken at a time, and the most rows in a register tile.
const BAND: usize = 32;
const TILE_ROWS: usize = 8;

/// The heads of an attention layer.
pub(crate) struct Heads {
    pub(crate) count: usize,
    /// The columns of one head.
    pub(crate) columns: usize,
    pub(crate) scale: f32,
    /// [heads, 2 · reach]: what is added to a score, by `reach + query − key`. The reach must be at least
    /// [`HEAD_COLUMNS`] more than the tokens.
    pub(crate) bias: Option<Vec<f32>>,
}

/// Room for one head's factors and scores. It is reused from sequence to sequence.
pub(crate) struct Attention(Aligned);

impl Attention {
    pub(crate) fn new() -> Self {
        Self(Aligned::zeros(0))
    }

    /// From `qkv` [tokens, 3, heads, columns], fills `out` [queries, heads, columns] for the first tokens.
    pub(crate) fn apply(&mut self, set: InstructionSet, heads: &Heads, qkv: &[f32], out: &mut [f32]) {
        let (width, columns) = (heads.count * heads.columns, heads.columns);
        let (tokens, queries) = (qkv.len() / (3 * width), out.len() / width);
        assert!(columns.is_multiple_of(HEAD_COLUMNS) && (1..=tokens).contains(&queries));
        assert!(heads.bias.as_ref().is_none_or(|bias| bias.len() / heads.count >= 2 * (tokens + BAND)));
        let padded = tokens.next_multiple_of(TILE_ROWS);
        let sizes = [padded * columns / 2, padded / 2 * columns, columns / 2 * BAND, padded * BAND];
        if self.0.len() < sizes.iter().sum() {
            self.0 = Aligned::zeros(sizes.iter().sum());
        }
        let mut room = &mut self.0[..];
        let [keys, values, band, scores] =
            sizes.map(|size| room.split_off_mut(..size).expect("there is room").as_mut_ptr());
        let (qkv, out) = (qkv.as_ptr(), out.as_mut_ptr());
        set.run(Sequence { heads, tokens, queries, qkv, out, keys, values, band, scores, steps: [0.0; 3] });
    }
}

/// SAFETY: `Attention::apply` checks the sizes that every access here relies on.
struct Sequence<'a> {
    heads: &'a Heads,
    tokens: usize,
    queries: usize,
    qkv: *const f32,
    out: *mut f32,
    /// [tokens, columns / 2] and [tokens / 2, columns]: pairs along the dimension that is summed over.
    keys: *mut f32,
    values: *mut f32,
    /// [columns / 2, queries in the band].
    band: *mut f32,
    /// [tokens, queries in the band], and later pairs of probabilities [tokens / 2, queries in the band].
    scores: *mut f32,
    /// The queries, keys and values are rounded to whole numbers of these.
    steps: [f32; 3],
}

const QUERY: usize = 0;
const KEY: usize = 1;
const VALUE: usize = 2;

impl Kernel for Sequence<'_> {
    type Output = ();
    #[inline(always)]
    unsafe fn run<I: Isa>(mut self) {
        self.find_steps::<I>();
        for head in 0..self.heads.count {
            self.pack::<I>(head);
            for first in (0..self.queries).step_by(2 * I::LANES) {
                match (I::REGISTERS >= 32 && I::LANES >= TILE_ROWS, self.queries - first > I::LANES) {
                    (true, true) => self.attend::<I, TILE_ROWS, 2>(head, first),
                    (true, false) => self.attend::<I, TILE_ROWS, 1>(head, first),
                    (false, true) => self.attend::<I, 4, 2>(head, first),
                    (false, false) => self.attend::<I, 4, 1>(head, first),
                }
            }
        }
    }
}

impl Sequence<'_> {
    /// A token's query, key or value. Tokens past the last repeat it.
    #[inline(always)]
    unsafe fn part(&self, token: usize, part: usize, head: usize) -> *const f32 {
        self.qkv.add(((token.min(self.tokens - 1) * 3 + part) * self.heads.count + head) * self.heads.columns)
    }

    /// Steps in which no token's row is longer than [`LENGTH`], so that its dot products fit an `i32`.
    #[inline(always)]
    unsafe fn find_steps<I: Isa>(&mut self) {
        let mut squares = [1e-30; 3];
        for token in 0..self.tokens {
            let mut sums = [I::splat(0.0); 4];
            for column in (0..self.heads.count * self.heads.columns).step_by(I::LANES) {
                for part in 0..3 {
                    let vector = I::load(self.part(token, part, 0).add(column));
                    sums[part] = I::mul_add(sums[part], vector, vector);
                }
            }
            squares.iter_mut().zip(I::sums(sums)).for_each(|(most, sum)| *most = math::larger(*most, sum));
        }
        self.steps = squares.map(|square| square.sqrt() / LENGTH);
    }

    /// The pairs of the two vectors of a query or key from `column` on.
    #[inline(always)]
    unsafe fn pairs<I: Isa>(row: *const f32, column: usize, scale: I::Vector) -> I::Vector {
        pair::<I>(I::load(row.add(column)), I::load(row.add(column + I::LANES)), scale)
    }

    #[inline(always)]
    unsafe fn pack<I: Isa>(&self, head: usize) {
        let (columns, scale) = (self.heads.columns, I::splat(self.steps[KEY].recip()));
        for token in 0..self.tokens.next_multiple_of(TILE_ROWS) {
            for column in (0..columns).step_by(2 * I::LANES) {
                let pairs = Self::pairs::<I>(self.part(token, KEY, head), column, scale);
                I::store(self.keys.add((token * columns + column) / 2), pairs);
            }
        }
        let scale = I::splat(self.steps[VALUE].recip());
        for token in (0..self.tokens).step_by(2) {
            let (low, high) = (self.part(token, VALUE, head), self.part(token + 1, VALUE, head));
            for column in (0..columns).step_by(I::LANES) {
                let pairs = pair::<I>(I::load(low.add(column)), I::load(high.add(column)), scale);
                I::store(self.values.add(token / 2 * columns + column), pairs);
            }
        }
    }

    /// One head's output for `V` vectors of queries.
    #[inline(always)]
    unsafe fn attend<I: Isa, const R: usize, const V: usize>(&self, head: usize, first: usize) {
        let (band, scale) = (V * I::LANES, I::splat(self.steps[QUERY].recip()));
        let count = band.min(self.queries - first);
        // Lanes past the last query hold stale numbers, whose results are dropped.
        for query in 0..count {
            for column in (0..self.heads.columns).step_by(2 * I::LANES) {
                let mut words = [0.0; 16];
                let pairs = Self::pairs::<I>(self.part(first + query, QUERY, head), column, scale);
                I::store(words.as_mut_ptr(), pairs);
                for lane in 0..I::LANES {
                    *self.band.add((column / 2 + lane) * band + query) = words[lane];
                }
            }
        }
        let largest = self.score::<I, R, V>(head, first);
        self.softmax::<I, V>(largest);
        for query in (0..count).step_by(R) {
            let out = self.out.add(((first + query) * self.heads.count + head) * self.heads.columns);
            self.average::<I, R>(self.scores.add(query), band, out, count - query);
        }
    }

    /// Fills `scores`, in units of ln 2, and returns each query's largest.
    #[inline(always)]
    unsafe fn score<I: Isa, const R: usize, const V: usize>(
        &self,
        head: usize,
        first: usize,
    ) -> [I::Vector; V] {
        let (band, pairs) = (V * I::LANES, self.heads.columns / 2);
        let scale = I::splat(self.heads.scale * self.steps[QUERY] * self.steps[KEY] * LOG2_E);
        let reach = self.heads.bias.as_ref().map_or(0, |bias| bias.len() / self.heads.count / 2);
        let bias = self.heads.bias.as_ref().map(|bias| bias.as_ptr().add((2 * head + 1) * reach + first));
        let mut largest = [I::splat(f32::NEG_INFINITY); V];
        for key in (0..self.tokens).step_by(R) {
            let (words, mut sums) = (self.keys.add(key * pairs), [[I::splat(0.0); V]; R]);
            Operands { words, row_stride: pairs, step_stride: 1, vectors: self.band, vector_stride: band }
                .add::<I, BytePairs, R, V>(&mut sums, 0..pairs);
            for r in 0..R {
                for v in 0..V {
                    let mut score = mul::<I>(I::i32_to_f32(sums[r][v]), scale);
                    if let Some(bias) = bias {
                        let own = bias.add(v * I::LANES).sub((key + r).min(self.tokens - 1));
                        score = I::mul_add(score, I::load(own), I::splat(LOG2_E));
                    }
                    largest[v] = I::max(largest[v], score);
                    I::store(self.scores.add((key + r) * band + v * I::LANES), score);
                }
            }
        }
        largest
    }

    /// Replaces the scores by pairs of probabilities, which sum to [`LENGTH`].
    #[inline(always)]
    unsafe fn softmax<I: Isa, const V: usize>(&self, largest: [I::Vector; V]) {
        let place = |key: usize, v: usize| self.scores.add((key * V + v) * I::LANES);
        let mut totals = [I::splat(0.0); V];
        for key in 0..self.tokens {
            for v in 0..V {
                let power = exp2::<I>(sub::<I>(I::load(place(key, v)), largest[v]));
                totals[v] = add::<I>(totals[v], power);
                I::store(place(key, v), power);
            }
        }
        for v in 0..V {
            totals[v] = mul::<I>(reciprocal::<I>(totals[v]), I::splat(LENGTH));
            if self.tokens % 2 == 1 {
                I::store(place(self.tokens, v), I::splat(0.0));
            }
        }
        for key in (0..self.tokens).step_by(2) {
            for v in 0..V {
                let pairs = pair::<I>(I::load(place(key, v)), I::load(place(key + 1, v)), totals[v]);
                I::store(place(key / 2, v), pairs);
            }
        }
    }

    /// Writes the weighted means of the values for up to `R` of `count` queries, whose probabilities are at `words`.
    #[inline(always)]
    unsafe fn average<I: Isa, const R: usize>(
        &self,
        words: *const f32,
        band: usize,
        out: *mut f32,
        count: usize,
    ) {
        let (columns, scale) = (self.heads.columns, I::splat(self.steps[VALUE] / LENGTH));
        for column in (0..columns).step_by(2 * I::LANES) {
            let (vectors, mut sums) = (self.values.add(column), [[I::splat(0.0); 2]; R]);
            Operands { words, row_stride: 1, step_stride: band, vectors, vector_stride: columns }
                .add::<I, BytePairs, R, 2>(&mut sums, 0..self.tokens.div_ceil(2));
            for r in 0..R {
                for v in 0..2 {
                    if r < count {
                        let to = out.add(r * self.heads.count * columns + column + v * I::LANES);
                        I::store(to, mul::<I>(I::i32_to_f32(sums[r][v]), scale));
                    }
                }
            }
        }
    }
}
