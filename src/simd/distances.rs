//! Exact distances between rows of small integers, a block of rows against many queries.
//!
//! Each lane follows one stored row while a query's codes are broadcast, so no sum crosses lanes and
//! narrow rows run as well as wide ones.

use super::format::Aligned;
use super::{InstructionSet, Isa, Kernel};

/// The rows in a block.
pub(crate) const BLOCK: usize = 64;
/// The queries in a register tile.
pub(crate) const TILE: usize = 4;
/// The bytes of one row that one step compares, under each [`Coding`].
const BYTES_WORD: usize = 8;
const SHORTS_WORD: usize = 4;

/// How codes are stored and compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Coding {
    /// Eight bits, by the sum of absolute differences.
    Bytes,
    /// Sixteen bits, by the sum of squared differences.
    Shorts,
}

impl Coding {
    /// The largest code for which no distance overflows `i32`. The smallest is 0.
    pub(crate) fn largest(self, columns: usize) -> i16 {
        let room = (i32::MAX as usize - 1) / columns;
        match self {
            Self::Bytes => room.min(u8::MAX.into()) as i16,
            // Two squared lengths are added before the products come off.
            Self::Shorts => (room / 2).isqrt().min(i16::MAX as usize / 2) as i16,
        }
    }

    /// The bytes in a row of codes, which is padded to whole words.
    pub(crate) fn row_bytes(self, columns: usize) -> usize {
        (columns * if self == Self::Bytes { 1 } else { 2 }).next_multiple_of(self.word())
    }

    fn word(self) -> usize {
        if self == Self::Bytes { BYTES_WORD } else { SHORTS_WORD }
    }
}

/// Rows of codes, one after another: the form that queries take.
pub(crate) struct Codes {
    coding: Coding,
    row_bytes: usize,
    bytes: Vec<u8>,
    /// Each row's squared length under `Shorts`, else 0.
    squares: Vec<i32>,
}

impl Codes {
    pub(crate) fn new(coding: Coding, columns: usize) -> Self {
        Self { coding, row_bytes: coding.row_bytes(columns), bytes: Vec::new(), squares: Vec::new() }
    }

    /// Adds a row, whose codes lie between 0 and [`Coding::largest`].
    #[inline(always)]
    pub(crate) fn push(&mut self, codes: &[i16]) {
        let start = self.bytes.len();
        self.bytes.resize(start + self.row_bytes, 0);
        let row = &mut self.bytes[start..];
        if self.coding == Coding::Bytes {
            row.iter_mut().zip(codes).for_each(|(byte, &code)| *byte = code as u8);
            self.squares.push(0);
        } else {
            row[..size_of_val(codes)].copy_from_slice(bytemuck::cast_slice(codes));
            self.squares.push(codes.iter().map(|&code| i32::from(code) * i32::from(code)).sum());
        }
    }
}

/// Up to [`BLOCK`] rows of codes, packed as [panel, word, row in panel]. A panel is two vectors wide.
pub(crate) struct Block {
    set: InstructionSet,
    coding: Coding,
    row_bytes: usize,
    packed: Aligned,
    squares: [i32; BLOCK],
}

impl Block {
    /// Places past the last of the `rows` repeat it.
    pub(crate) fn new(set: InstructionSet, rows: &Codes) -> Self {
        fn pack<const WORD: usize>(rows: &Codes, panel: usize, packed: &mut [u8]) {
            let (packed, words) = (packed.as_chunks_mut::<WORD>().0, rows.row_bytes / WORD);
            for row in 0..BLOCK {
                let codes = &rows.bytes.as_chunks().0[row.min(rows.squares.len() - 1) * words..][..words];
                let places = packed[row / panel * panel * words + row % panel..].iter_mut().step_by(panel);
                places.zip(codes).for_each(|(place, word)| *place = *word);
            }
        }
        let Codes { coding, row_bytes, .. } = *rows;
        let mut packed = Aligned::zeros(BLOCK * row_bytes / 4);
        let pack = if coding == Coding::Bytes { pack::<BYTES_WORD> } else { pack::<SHORTS_WORD> };
        let panel = 2 * size_of::<f32>() * set.lanes() / coding.word();
        pack(rows, panel, bytemuck::cast_slice_mut(&mut packed));
        let squares = std::array::from_fn(|row| rows.squares[row.min(rows.squares.len() - 1)]);
        Self { set, coding, row_bytes, packed, squares }
    }

    /// Writes for each query its distance to every row, and the least of those.
    pub(crate) fn distances(&self, queries: &Codes, distances: &mut [[i32; BLOCK]], least: &mut [i32]) {
        assert_eq!((queries.coding, queries.row_bytes), (self.coding, self.row_bytes));
        assert_eq!([distances.len(), least.len()], [queries.squares.len(); 2]);
        self.set.run(Distances { block: self, queries, distances, least });
    }
}

struct Distances<'a> {
    block: &'a Block,
    queries: &'a Codes,
    distances: &'a mut [[i32; BLOCK]],
    least: &'a mut [i32],
}

impl Kernel for Distances<'_> {
    type Output = ();
    #[inline(always)]
    unsafe fn run<I: Isa>(mut self) {
        if self.block.coding == Coding::Bytes {
            self.sweep::<I, BYTES_WORD>()
        } else {
            self.sweep::<I, SHORTS_WORD>()
        }
        for ((distances, least), square) in
            self.distances.iter_mut().zip(self.least).zip(&self.queries.squares)
        {
            if self.block.coding == Coding::Shorts {
                for row in 0..BLOCK {
                    distances[row] = square + self.block.squares[row] - 2 * distances[row];
                }
            }
            *least = distances.iter().fold(i32::MAX, |least, &distance| least.min(distance));
        }
    }
}

impl Distances<'_> {
    /// Leaves in `distances` the sums of differences of bytes, or the dot products of shorts.
    #[inline(always)]
    unsafe fn sweep<I: Isa, const WORD: usize>(&mut self) {
        let (row_bytes, count) = (self.block.row_bytes, self.distances.len());
        let rows_in_vector = 4 * I::LANES / WORD;
        for row in (0..BLOCK).step_by(2 * rows_in_vector) {
            // SAFETY: `Block::new` packed two vectors for each word of each panel, and `distances`
            // checked that there are `count` queries as wide as the rows.
            let panel = self.block.packed.as_ptr().add(row * row_bytes / 4);
            for first in (0..count).step_by(TILE) {
                let mut queries = [std::ptr::null(); TILE];
                for q in 0..TILE {
                    queries[q] = self.queries.bytes.as_ptr().add((first + q).min(count - 1) * row_bytes);
                }
                let sums = tile::<I, WORD>(panel, queries, row_bytes / WORD);
                for q in 0..TILE {
                    let distances =
                        &mut self.distances[(first + q).min(count - 1)][row..][..2 * rows_in_vector];
                    for half in 0..2 {
                        let mut lanes = [0u64; 8];
                        I::store(lanes.as_mut_ptr().cast(), sums[q][half]);
                        for at in 0..rows_in_vector {
                            distances[half * rows_in_vector + at] = if WORD == BYTES_WORD {
                                lanes[at] as i32
                            } else {
                                lanes.as_ptr().cast::<i32>().add(at).read()
                            };
                        }
                    }
                }
            }
        }
    }
}

/// The sums of [`TILE`] queries against the two vectors of rows in a panel.
#[inline(always)]
unsafe fn tile<I: Isa, const WORD: usize>(
    panel: *const f32,
    queries: [*const u8; TILE],
    words: usize,
) -> [[I::Vector; 2]; TILE] {
    let mut sums = [[I::splat(0.0); 2]; TILE];
    for word in 0..words {
        let rows = [I::load(panel.add(2 * word * I::LANES)), I::load(panel.add((2 * word + 1) * I::LANES))];
        for q in 0..TILE {
            let codes = queries[q].add(word * WORD);
            for half in 0..2 {
                sums[q][half] = if WORD == BYTES_WORD {
                    I::add_differences(
                        sums[q][half],
                        rows[half],
                        I::splat_u64(codes.cast::<u64>().read_unaligned()),
                    )
                } else {
                    I::mul_add_pairs(
                        sums[q][half],
                        rows[half],
                        I::splat(codes.cast::<f32>().read_unaligned()),
                    )
                };
            }
        }
    }
    sums
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;

    #[test]
    fn every_instruction_set_matches_naive_sums_at_every_tail_length() {
        let mut random = crate::system::random::seeded(1);
        for (coding, power) in [(Coding::Bytes, 1), (Coding::Shorts, 2)] {
            for columns in (1..=70).chain([3001]) {
                let largest = coding.largest(columns);
                let mut draw = |count: usize| {
                    let mut rows = vec![vec![largest; columns], vec![0; columns]];
                    rows.resize_with(count, || {
                        (0..columns).map(|_| random.random_range(0..=largest)).collect()
                    });
                    let mut codes = Codes::new(coding, columns);
                    rows.iter().for_each(|row| codes.push(row));
                    (rows, codes)
                };
                let ((rows, row_codes), (queries, query_codes)) =
                    (draw(1 + columns % BLOCK), draw(1 + columns % 9));
                for set in InstructionSet::available() {
                    let (mut found, mut least) = (vec![[0; BLOCK]; queries.len()], vec![0; queries.len()]);
                    Block::new(set, &row_codes).distances(&query_codes, &mut found, &mut least);
                    for ((query, found), least) in queries.iter().zip(found).zip(least) {
                        let gap = |(&a, &b): (&i16, &i16)| i64::from(a - b).abs().pow(power);
                        let naive: Vec<i64> =
                            rows.iter().map(|row| row.iter().zip(query).map(gap).sum()).collect();
                        assert_eq!(found.map(i64::from)[..rows.len()], naive, "{set:?} {coding:?} {columns}");
                        assert_eq!(Some(i64::from(least)), naive.into_iter().min());
                    }
                }
            }
        }
    }
}
