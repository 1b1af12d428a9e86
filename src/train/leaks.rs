//! Warns of a table's column that gives the target away, as one that was filled in after the outcome does.
//!
//! With the rows in the order of such a column, neighbours nearly always share their target. The test is Geary's
//! ratio (1954): how much neighbours differ, over how much any two rows do.

use rand::seq::SliceRandom;
use rayon::prelude::*;

use super::Context;
use crate::message::{message, option};
use crate::system::random::{sample, seeded};
use crate::{Column, Dataset, Event, Targets};

/// The ratios below which a column decides a class, and a number. The latter is an R² of 99.5%.
const CLASS_RATIO: f64 = 0.04;
const VALUE_RATIO: f64 = 0.005;
/// A chance below which a pattern is no accident.
const UNLIKELY: f64 = 1e-8;
/// The test needs about this many differences between rows in a random order.
const FEWEST_DIFFERENCES: f64 = 20.0;
/// It reads about this many cells, from at least the fewest and at most the most rows.
const CELLS: usize = 400_000;
const ROWS: [usize; 2] = [200, 2000];
/// If more columns than this decide the target alone, the task is simply easy.
const MOST_LEAKS: usize = 3;

pub(super) fn warn(data: &Dataset, context: &Context) {
    let columns: Vec<_> = data
        .schema
        .columns()
        .filter(|(column, _)| {
            !matches!(column, Column::List { .. } | Column::Embedding { .. } | Column::FreeText { .. })
        })
        .collect();
    if columns.is_empty()
        || columns.len() + data.schema.vocabularies().count() < 2
        || !matches!(data.targets, Targets::Classes { .. } | Targets::Values { .. })
    {
        return;
    }
    // Ties must fall at random, since the file may be sorted by its target.
    let mut random = seeded(context.options.seed);
    let mut rows = sample(&mut random, data.rows(), (CELLS / columns.len()).clamp(ROWS[0], ROWS[1]));
    rows.shuffle(&mut random);

    // A category's cell is its place in its column. Cells that are marked as empty come after all numbers.
    let (mut cells, mut wide) = (vec![vec![0.0; rows.len()]; columns.len()], Vec::new());
    let mut column_of = vec![None; data.features.columns()];
    columns
        .iter()
        .enumerate()
        .for_each(|(column, (_, features))| column_of[features.clone()].fill(Some(column)));
    for (place, &row) in rows.iter().enumerate() {
        data.features.visit_nonzero(row, &mut wide, |feature, value| {
            if let Some(column) = column_of[feature] {
                let (kind, features) = &columns[column];
                cells[column][place] = match kind {
                    Column::NumberOrEmpty { .. } if feature > features.start => f64::INFINITY,
                    _ => value * (1 + feature - features.start) as f64,
                };
            }
        });
    }
    let targets = data.targets.select(&rows);
    let leaks: Vec<_> = columns
        .par_iter()
        .zip(cells)
        .with_min_len(4)
        .filter(|(_, cells)| gives_away(cells, &targets))
        .collect();
    for ((column, _), _) in leaks.iter().filter(|_| leaks.len() <= MOST_LEAKS) {
        let name = column.name();
        let warning = message![
            "column {name:?} alone gives the target away; if it is not known before the outcome, every figure is \
             too good, so list it under ",
            option("ignore")
        ];
        (context.observer)(Event::Warning(&warning));
    }
}

fn gives_away(cells: &[f64], targets: &Targets) -> bool {
    let mut order: Vec<(f64, usize)> = cells.iter().copied().zip(0..).collect();
    order.sort_by(|a, b| a.0.total_cmp(&b.0));
    let rows = order.len() as f64;
    let neighbours = || order.windows(2).map(|pair| (pair[0].1, pair[1].1));
    match targets {
        Targets::Classes { names, labels } => {
            let mut counts = vec![0.0; names.len()];
            labels.iter().for_each(|&label| counts[label as usize] += 1.0);
            let by_chance = rows - counts.iter().map(|count| count * count).sum::<f64>() / rows;
            let least = counts.iter().filter(|&&count| count > 0.0).count() as f64 - 1.0;
            let changes = neighbours().filter(|&(a, b)| labels[a] != labels[b]).count() as f64;
            let is_decisive = by_chance - least >= FEWEST_DIFFERENCES
                && changes - least <= CLASS_RATIO * (by_chance - least);
            is_decisive || is_filled_for_one_class(&order, labels, &counts)
        }
        Targets::Values { names, values } => (0..names.len()).any(|output| {
            let squared = |(a, b): (usize, usize)| {
                (values[a * names.len() + output] - values[b * names.len() + output]).powi(2)
            };
            let by_chance: f64 = (1..order.len()).map(|row| squared((row - 1, row))).sum();
            rows >= FEWEST_DIFFERENCES && neighbours().map(squared).sum::<f64>() < VALUE_RATIO * by_chance
        }),
        _ => false,
    }
}

/// Whether the cells that differ from the column's commonest are all of one class, and are a good part of it.
fn is_filled_for_one_class(order: &[(f64, usize)], labels: &[u32], counts: &[f64]) -> bool {
    let Some(blank) = order.chunk_by(|a, b| a.0 == b.0).max_by_key(|run| run.len()) else { return false };
    let mut filled = order.iter().filter(|cell| cell.0 != blank[0].0).map(|cell| labels[cell.1]);
    let (Some(class), count) = (filled.next(), (order.len() - blank.len()) as f64) else { return false };
    let share = counts[class as usize] / order.len() as f64;
    filled.all(|other| other == class)
        && 3.0 * count >= counts[class as usize]
        && share.powf(count) < UNLIKELY
}
