//! The search: code a slab of stored rows, bound every distance to it, and measure what is left.

use std::ops::Range;

use rayon::prelude::*;

use super::Metric;
use super::grid::Grid;
use super::projection::Projection;
use super::shortlist::Shortlist;
use crate::matrix::split_evenly;
use crate::simd::distances::{BLOCK, Block, TILE};
use crate::{InstructionSet, Matrix, random};

/// The most bytes of codes, and blocks, held at a time.
const SLAB: (usize, usize) = (16 << 20, 1024);
/// The most queries that share one reading of a slab.
const GROUP: usize = 48;
/// With fewer queries, coding the rows costs more than measuring them all.
const FEWEST_TO_CODE: usize = 4;
/// With fewer queries, stored rows or columns, a projection cannot repay its making.
const FEWEST_TO_PROJECT: (usize, usize, usize) = (512, 8192, 96);
/// The most directions in a projection, and the most columns worth holding a sample of.
const PROJECTION: (usize, usize) = (128, 16_384);
/// Roughly how many rows are bounded in the time that one is fetched and measured.
const MEASURING_COST: usize = 30;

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

/// At most `count` of the rows, always the same ones.
pub(super) fn sample(matrix: &Matrix, count: usize) -> Matrix {
    matrix.select(&random::sample(&mut random::seeded(0), matrix.rows(), count))
}

impl Search<'_> {
    pub(super) fn run(&self) -> Vec<Shortlist> {
        if self.queries.rows() < FEWEST_TO_CODE {
            return (0..self.queries.rows()).map(|query| self.measure_all(query)).collect();
        }
        self.filtered(self.useful_projection().as_ref())
    }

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
        let [mut own, mut other] = [(); 2].map(|()| vec![0.0; self.stored.columns()]);
        self.queries.read_row(query, &mut own);
        move |row| {
            self.stored.read_row(row, &mut other);
            self.metric.sum(&own, &other)
        }
    }

    /// A projection, if a small trial search finds that it rules out enough rows.
    fn useful_projection(&self) -> Option<Projection> {
        let (rows, columns) = (self.stored.rows(), self.stored.columns());
        let (fewest_queries, fewest_rows, fewest_columns) = FEWEST_TO_PROJECT;
        let large = self.queries.rows() >= fewest_queries && rows >= fewest_rows;
        if self.metric != Metric::L2 || !large || !(fewest_columns..=PROJECTION.1).contains(&columns) {
            return None;
        }
        let width = (columns / 4).min(PROJECTION.0);
        let projection = Projection::new(&sample(self.stored, 8 * width), width)?;
        let (stored, queries) = (&sample(self.stored, fewest_rows / 2), &sample(self.queries, 16));
        let trial = Search { stored, queries, k: (self.k * stored.rows()).div_ceil(rows), ..*self };
        let measured: usize = trial.filtered(Some(&projection)).iter().map(|list| list.offered).sum();
        (measured * MEASURING_COST * columns < stored.rows() * queries.rows() * (columns - width))
            .then_some(projection)
    }

    pub(super) fn filtered(&self, projection: Option<&Projection>) -> Vec<Shortlist> {
        let grid = Grid::new(self.stored, self.metric, projection);
        let mut lists: Vec<_> = (0..self.queries.rows()).map(|_| Shortlist::new(self.k)).collect();
        // Narrow rows are cheap to read again, and smaller groups keep their bounds in cache.
        let share = lists.len().div_ceil(rayon::current_num_threads());
        let group = (grid.row_bytes() / 16).min(share).clamp(1, GROUP).next_multiple_of(TILE);
        let slab_rows = BLOCK * (SLAB.0 / (BLOCK * grid.row_bytes())).clamp(1, SLAB.1);
        for first in (0..self.stored.rows()).step_by(slab_rows) {
            let end = self.stored.rows().min(first + slab_rows);
            let code = |first: usize| {
                let rows = first..end.min(first + BLOCK);
                let (codes, slacks) = grid.encode(self.stored, rows.clone());
                let block = Block::new(InstructionSet::current(), &codes);
                Coded { rows, block, slack: slacks.into_iter().fold(0.0, f64::max) }
            };
            let slab: Vec<Coded> = (first..end).into_par_iter().step_by(BLOCK).map(code).collect();
            lists.par_chunks_mut(group).enumerate().for_each_init(
                || (vec![[0; BLOCK]; group * slab.len()], vec![0; group * slab.len()]),
                |(bounds, least), (index, lists)| {
                    self.scan(&grid, &slab, index * group, lists, bounds, least)
                },
            );
        }
        lists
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
                            // A negative bound marks a row as measured.
                            *bound = -1;
                        }
                    }
                }
            }
        }
    }
}
