//! Deals rows out to folds at random. Classes are spread evenly, and a group's rows or a row's copies stay together.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::hash::Hash;

use rand::seq::SliceRandom;

use super::Context;
use super::Split;
use super::copies::originals;
use crate::system::random::seeded;
use crate::{Dataset, Targets};

/// The rows of all processes, gathered into units that go to one fold as a whole. Every process deals all the
/// units, so the folds do not depend on how rows are shared.
pub(super) struct Units {
    pub(super) split: Split,
    /// For each of this process's rows, its unit, which is named by its first row among those of all processes.
    own: Vec<usize>,
    /// The units that may be held out, each with its number of rows, in the order of dealing.
    order: Vec<(usize, usize)>,
    /// The rows of all processes.
    pub(super) rows: usize,
}

impl Units {
    pub(super) fn of_rows(data: &Dataset, context: &Context) -> Self {
        let cluster = context.cluster;
        let strata = match &data.targets {
            Targets::Classes { labels, .. } => labels.clone(),
            _ => vec![0; data.rows()],
        };
        let by_query = match &data.targets {
            Targets::Relevance { groups, .. } => {
                let own: Vec<_> = groups.iter().map(|&group| (cluster.rank(), group)).collect();
                // A single ranking group cannot be kept whole, so its rows are split.
                Some(firsts(&cluster.gather(own).concat()))
                    .filter(|firsts| firsts.iter().any(|&first| first > 0))
            }
            _ => None,
        };
        let by_group = || Some(firsts(&cluster.gather(data.groups.clone()?).concat()));
        match by_query.or_else(by_group) {
            Some(units) => Self::new(Split::Groups, Some(units), strata, context),
            None => {
                let units = originals(data, context);
                Self::new(
                    if units.is_some() { Split::Copies } else { Split::Shuffled },
                    units,
                    strata,
                    context,
                )
            }
        }
    }

    /// Listed pairs, in the place of rows.
    pub(super) fn of_pairs(pairs: usize, context: &Context) -> Self {
        Self::new(Split::Shuffled, None, vec![0; pairs], context)
    }

    fn new(split: Split, unit_of: Option<Vec<usize>>, strata: Vec<u32>, context: &Context) -> Self {
        let (cluster, count) = (context.cluster, strata.len());
        let shares = cluster.gather(strata);
        let before: usize = shares[..cluster.rank()].iter().map(Vec::len).sum();
        let strata = shares.concat();
        let unit_of = unit_of.unwrap_or_else(|| (0..strata.len()).collect());
        let mut sizes = vec![0; strata.len()];
        // For each class, one of its units and whether it has another.
        let mut homes = vec![None; strata.iter().max().map_or(0, |&last| last as usize + 1)];
        for (&unit, &class) in unit_of.iter().zip(&strata) {
            sizes[unit] += 1;
            let (home, has_another) = homes[class as usize].get_or_insert((unit, false));
            *has_another |= *home != unit;
        }
        // A class's only row always trains: held out, it could only be wrong. A group is held out all the same,
        // since new groups will bring new classes too.
        for &(unit, _) in homes.iter().flatten().filter(|home| !home.1 && split != Split::Groups) {
            sizes[unit] = 0;
        }
        let mut order: Vec<_> = sizes.into_iter().enumerate().filter(|unit| unit.1 > 0).collect();
        order.shuffle(&mut seeded(context.options.seed));
        order.sort_by_key(|&(unit, size)| (strata[unit], Reverse(size)));
        Self { split, own: unit_of[before..][..count].to_vec(), order, rows: strata.len() }
    }

    /// The number that may be held out.
    pub(super) fn count(&self) -> usize {
        self.order.len()
    }

    /// Which of so many parts holds each of this process's rows, if any does. Each unit goes to the part that has
    /// the fewest rows so far.
    pub(super) fn deal(&self, parts: usize) -> Vec<Option<usize>> {
        let mut emptiest: BinaryHeap<_> = (0..parts).map(|part| Reverse((0, part))).collect();
        let mut part_of = vec![None; self.rows];
        for &(unit, size) in &self.order {
            if let Some(mut top) = emptiest.peek_mut() {
                let Reverse((rows, part)) = &mut *top;
                *rows += size;
                part_of[unit] = Some(*part);
            }
        }
        self.own.iter().map(|&unit| part_of[unit]).collect()
    }
}

/// The first place at which each key occurs.
fn firsts<K: Copy + Eq + Hash>(keys: &[K]) -> Vec<usize> {
    let mut seen = HashMap::new();
    keys.iter().zip(0..).map(|(&key, place)| *seen.entry(key).or_insert(place)).collect()
}
