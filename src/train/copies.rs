//! Finds copies of rows. One that is held out while another is trained on tests only the model's memory.
//!
//! Equal rows are not always copies. A table of a few categories repeats its rows by chance, and new rows will
//! repeat them too. So they count as copies only if chance does not explain them, and their targets agree.

use std::collections::HashMap;
use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use rand::RngExt;
use rayon::prelude::*;

use super::Context;
use crate::system::random::seeded;
use crate::{Dataset, Schema, Targets};

/// The pairs of rows on which each column's chance of a tie is measured.
const PAIRS: usize = 1024;
/// Long sparse rows differ in so many columns that fewer pairs will do: enough for about this many entries.
const SPARSE_ENTRIES: usize = 1 << 15;
/// Rows repeat by chance if each is expected to equal more others than this.
const CHANCE_REPEATS: f64 = 0.05;
/// A row that makes up more than this share of the data could not be held out fairly, and is no copy.
const LARGEST_SHARE: f64 = 0.1;

/// For the rows of all processes, the first row that each is a copy of, or else itself. It is `None` if no row
/// is a copy.
pub(super) fn originals(data: &Dataset, context: &Context) -> Option<Vec<usize>> {
    let own: Vec<_> =
        (0..data.rows()).into_par_iter().with_min_len(1024).map(|row| hashes(data, row)).collect();
    let all = context.cluster.gather(own).concat();
    let mut firsts = HashMap::with_capacity_and_hasher(all.len(), FixedState::default());
    let mut originals: Vec<usize> =
        all.iter().zip(0..).map(|(row, place)| *firsts.entry(row[0]).or_insert(place)).collect();
    if firsts.len() == all.len() {
        return None;
    }

    let rows = all.len() as f64;
    let mut targets = HashMap::with_hasher(FixedState::default());
    all.iter().for_each(|row| *targets.entry(row[1]).or_insert(0.0) += 1.0 / rows);
    let differ_by_chance = 1.0 - targets.values().map(|share| share * share).sum::<f64>();
    let differ = all.iter().zip(&originals).filter(|(row, first)| row[1] != all[**first][1]).count();
    let repeats = all.len() - firsts.len();
    if differ as f64 > 0.5 * differ_by_chance * repeats as f64
        || rows * chance_of_equal_rows(data, context) > CHANCE_REPEATS
    {
        return None;
    }
    let mut sizes = vec![0.0; all.len()];
    originals.iter().for_each(|&first| sizes[first] += 1.0);
    for (row, first) in
        originals.iter_mut().enumerate().filter(|(_, first)| sizes[**first] > LARGEST_SHARE * rows)
    {
        *first = row;
    }
    Some(originals)
}

/// Those of a row's features and of its target.
fn hashes(data: &Dataset, row: usize) -> [u64; 2] {
    let state = FixedState::default();
    let bits = |values: &[f64]| state.hash_one(bytemuck::cast_slice::<_, u8>(values));
    let features = if data.features.is_sparse() {
        let (indices, values) = data.features.sparse_row(row);
        state.hash_one((indices, bytemuck::cast_slice::<_, u8>(values)))
    } else {
        state.hash_one(data.features.dense_row(row))
    };
    let target = match &data.targets {
        Targets::Classes { labels, .. } => labels[row].into(),
        Targets::LabelSets { sets, .. } => state.hash_one(&sets[row]),
        Targets::Values { names, values } => bits(&values[row * names.len()..][..names.len()]),
        Targets::Preferences { names, rows } => state.hash_one(rows[row].pairs(names.len())),
        Targets::Relevance { relevance, .. } => bits(&relevance[row..=row]),
        Targets::Pairs(_) | Targets::Unlabelled => 0,
    };
    [features, target]
}

/// The chance that two rows are equal, if their columns are independent.
fn chance_of_equal_rows(data: &Dataset, context: &Context) -> f64 {
    let (features, mut random) = (&data.features, seeded(context.options.seed));
    let column_of: Vec<usize> = match data.schema {
        Schema::Table(_) => {
            data.schema.columns().zip(0..).flat_map(|((_, own), column)| own.map(move |_| column)).collect()
        }
        _ => (0..features.columns()).collect(),
    };
    // For each column, the pairs that differ in it; and then the number of pairs.
    let mut counts = vec![0.0; features.columns() + 1];
    let (mut wide, mut cells, mut differing) = (Vec::new(), Vec::new(), Vec::new());
    let affordable = SPARSE_ENTRIES * data.rows() / features.entries().max(1);
    let wanted = if features.is_sparse() { affordable.clamp(PAIRS / 16, PAIRS) } else { PAIRS };
    for _ in (0..wanted).filter(|_| data.rows() > 0) {
        for _ in 0..2 {
            let row = random.random_range(0..data.rows());
            features.visit_nonzero(row, &mut wide, |feature, value| cells.push((feature, value.to_bits())));
        }
        // A cell that the two rows share is listed twice.
        cells.sort();
        differing.extend(
            cells.chunk_by(|a, b| a == b).filter(|same| same.len() == 1).map(|cell| column_of[cell[0].0]),
        );
        differing.dedup();
        differing.drain(..).for_each(|column| counts[column] += 1.0);
        counts[features.columns()] += 1.0;
        cells.clear();
    }
    context.cluster.sum(&mut counts);
    let pairs = counts.pop().unwrap_or_default();
    counts.iter().map(|differing| 1.0 - differing / (pairs + 1.0)).product()
}
