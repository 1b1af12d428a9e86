//! The search: code a slab of stored rows, bound every distance to it, and measure what is left.

use std::ops::{Range, RangeInclusive};

use rayon::prelude::*;

use super::grid::Grid;
use super::projection::Projection;
use super::shortlist::Shortlist;
use super::{Metric, sample};
use crate::matrix::split_evenly;
use crate::simd::distances::{BLOCK, Block, TILE};
use crate::{InstructionSet, Matrix};

/// The most bytes of codes, and blocks, held at a time.
const SLAB_BYTES: usize = 16 << 20;
const SLAB_BLOCKS: usize = 1024;
/// The most queries that share one reading of a slab.
const GROUP: usize = 48;
/// With fewer queries, coding the rows costs more than measuring them all.
const FEWEST_TO_CODE: usize = 4;
/// With fewer queries or stored rows, a projection cannot repay its making.
const QUERIES_TO_PROJECT: usize = 512;
const ROWS_TO_PROJECT: usize = 8192;
/// Narrower rows gain too little from a projection, and wider ones make its sample too large.
const COLUMNS_TO_PROJECT: RangeInclusive<usize> = 96..=16_384;
/// The most directions in a projection, and the sampled rows that each is learnt from.
const DIRECTIONS: usize = 128;
const ROWS_PER_DIRECTION: usize = 8;
/// The size of the search on which a projection is tried.
const TRIAL_ROWS: usize = 4096;
const TRIAL_QUERIES: usize = 16;
/// Roughly how many rows are bounded in the time that one is fetched and measured.
const MEASURING_COST: usize = 30;
/// Takes the place of a row's bound once it has been measured. No bound is negative.
const MEASURED: i32 = -1;

#[derive(Clone, Copy)]
pub(super) struct Search<'a> {
    pub(super) stored: &'a Matrix,
    pub(super) queries: &'a Matrix,
    pub(super) k: usize,
    pub(super) metric: Metric,
}

/// The codes of some consecutive stored rows.
struct Coded {
    rows: Range<usize>,
    block: Block,
    /// The largest slack of any of them.
    slack: f64,
}

impl Search<'_> {
    pub(super) fn run(&self) -> Vec<Shortlist> {
        if self.queries.rows() < FEWEST_TO_CODE {
            return (0..self.queries.rows()).map(|query| self.measure_all(query)).collect();
        }
        self.filtered(self.useful_projection().as_ref())
    }

    /// Measures every row, for a query that is nearly alone.
    fn measure_all(&self, query: usize) -> Shortlist {
        let parts =
            split_evenly(0..self.stored.rows(), 4 * self.stored.columns()).into_par_iter().map(|rows| {
                let (mut list, mut measure) = (Shortlist::new(self.k), self.measurer(query));
                rows.for_each(|row| list.offer(row, measure(row)));
                list
            });
        let merge = |mut all: Shortlist, part: Shortlist| {
            part.into_sorted().for_each(|(row, sum)| all.offer(row, sum));
            all
        };
        parts.reduce(|| Shortlist::new(self.k), merge)
    }

    /// Gives the true sum from a query to any stored row.
    fn measurer(&self, query: usize) -> impl FnMut(usize) -> f64 {
        let [mut own, mut other] = std::array::from_fn(|_| vec![0.0; self.stored.columns()]);
        self.queries.read_row(query, &mut own);
        move |row| {
            self.stored.read_row(row, &mut other);
            self.metric.sum(&own, &other)
        }
    }

    /// A projection, if a small trial search finds that it rules out enough rows.
    fn useful_projection(&self) -> Option<Projection> {
        let (rows, columns) = (self.stored.rows(), self.stored.columns());
        let large = self.queries.rows() >= QUERIES_TO_PROJECT && rows >= ROWS_TO_PROJECT;
        if self.metric != Metric::L2 || !large || !COLUMNS_TO_PROJECT.contains(&columns) {
            return None;
        }
        let width = (columns / 4).min(DIRECTIONS);
        let projection = Projection::new(&sample(self.stored, ROWS_PER_DIRECTION * width), width)?;
        let (stored, queries) = (&sample(self.stored, TRIAL_ROWS), &sample(self.queries, TRIAL_QUERIES));
        let trial = Search { stored, queries, k: (self.k * stored.rows()).div_ceil(rows), ..*self };
        let measured: usize = trial.filtered(Some(&projection)).iter().map(|list| list.offered).sum();
        let spent = measured * MEASURING_COST * columns;
        let saved = stored.rows() * queries.rows() * (columns - width);
        (spent < saved).then_some(projection)
    }

    /// Measures only the rows that their codes cannot rule out.
    pub(super) fn filtered(&self, projection: Option<&Projection>) -> Vec<Shortlist> {
        let grid = Grid::new(self.stored, self.metric, projection);
        let mut lists: Vec<_> = (0..self.queries.rows()).map(|_| Shortlist::new(self.k)).collect();
        // Narrow rows are cheap to read again, and smaller groups keep their bounds in cache.
        let share = lists.len().div_ceil(rayon::current_num_threads());
        let group = (grid.row_bytes() / 16).min(share).clamp(1, GROUP).next_multiple_of(TILE);
        let slab_rows = BLOCK * (SLAB_BYTES / (BLOCK * grid.row_bytes())).clamp(1, SLAB_BLOCKS);
        for first in (0..self.stored.rows()).step_by(slab_rows) {
            let slab = self.code(&grid, first..self.stored.rows().min(first + slab_rows));
            lists.par_chunks_mut(group).enumerate().for_each_init(
                || (vec![[0; BLOCK]; group * slab.len()], vec![0; group * slab.len()]),
                |(bounds, least), (index, lists)| {
                    self.scan(&grid, &slab, index * group, lists, bounds, least)
                },
            );
        }
        lists
    }

    /// The codes of a slab of stored rows, block by block.
    fn code(&self, grid: &Grid, slab: Range<usize>) -> Vec<Coded> {
        let end = slab.end;
        let code_block = |first: usize| {
            let rows = first..end.min(first + BLOCK);
            let (codes, slacks) = grid.encode(self.stored, rows.clone());
            let block = Block::new(InstructionSet::current(), &codes);
            Coded { rows, block, slack: slacks.into_iter().fold(0.0, f64::max) }
        };
        slab.into_par_iter().step_by(BLOCK).map(code_block).collect()
    }

    /// Offers a slab to the queries from `first` on. `bounds` and `least` are room for [block, query].
    fn scan(
        &self,
        grid: &Grid,
        slab: &[Coded],
        first: usize,
        lists: &mut [Shortlist],
        bounds: &mut [[i32; BLOCK]],
        least: &mut [i32],
    ) {
        let count = lists.len();
        let (codes, slacks) = grid.encode(self.queries, first..first + count);
        for ((coded, bounds), least) in slab.iter().zip(bounds.chunks_mut(count)).zip(least.chunks_mut(count))
        {
            coded.block.distances(&codes, bounds, least);
        }
        for (query, (list, slack)) in lists.iter_mut().zip(slacks).enumerate() {
            let mut measure = self.measurer(first + query);
            let limit = |reach: f64, block: usize| grid.limit(reach + slack + slab[block].slack);
            let mut reach = grid.reach(list.bar());
            let mut blocks: Vec<(i32, usize)> =
                least[query..].iter().step_by(count).copied().zip(0..slab.len()).collect();
            // The best row of each of the most promising blocks goes first, to lower the bar early.
            let early = (2 * self.k).min(blocks.len());
            blocks.select_nth_unstable(early - 1).0.sort_unstable();
            let passes = [(&blocks[..early], true), (&blocks[..], false)];
            for (blocks, only_best) in passes {
                for &(least, block) in blocks {
                    if f64::from(least) > limit(reach, block) {
                        continue;
                    }
                    let most = if only_best { least } else { limit(reach, block) as i32 };
                    for (row, bound) in slab[block].rows.clone().zip(&mut bounds[block * count + query]) {
                        if (0..=most).contains(bound) && f64::from(*bound) <= limit(reach, block) {
                            list.offer(row, measure(row));
                            reach = grid.reach(list.bar());
                            *bound = MEASURED;
                        }
                    }
                }
            }
        }
    }
}
