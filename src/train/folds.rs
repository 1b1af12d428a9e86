//! Splits the training rows for validation: stratified by class, with ranking groups kept whole.

use std::collections::HashMap;

use rand::seq::SliceRandom;

use super::Context;
use super::rows::class_totals;
use crate::error::refuse;
use crate::message::option;
use crate::system::random::seeded;
use crate::{Dataset, Event, Result, Targets};

const DEFAULT_FOLDS: usize = 5;

pub(super) struct Folds {
    /// The fold that holds out each row (each pair, if pairs are listed), or `None` if none does.
    held_by: Vec<Option<usize>>,
    /// The folds to run: none if the rows are too few, and one for a hold-out.
    pub(super) count: usize,
}

impl Folds {
    /// Unless a number of folds was asked for, data of `large` rows or more gets a single hold-out.
    pub(super) fn new(data: &Dataset, large: usize, context: &Context) -> Result<Self> {
        let (cluster, asked) = (context.cluster, context.options.folds);
        let wanted = asked.unwrap_or(DEFAULT_FOLDS);
        if let Targets::Classes { names, .. } = &data.targets {
            warn_of_rare_classes(names, &class_totals(data, |_| 1.0, context), wanted, context);
        }
        let (turns, units) = deal(data, context);
        if asked.is_some() && units < wanted {
            refuse!(
                Options,
                [
                    "{wanted} folds need as many rows or groups to hold out, and there are {units}; lower ",
                    option("folds")
                ]
            );
        }
        let parts = wanted.min(units).max(1);
        let holds_out = asked.is_none() && cluster.total(turns.len() as f64) >= large as f64;
        let count = match units {
            0 | 1 => 0,
            _ if holds_out => 1,
            _ => parts,
        };
        Ok(Self { held_by: turns.into_iter().map(|turn| turn.map(|turn| turn % parts)).collect(), count })
    }

    /// This process's part of about `most` rows, or of one fold if that is fewer.
    pub(super) fn hold_out(data: &Dataset, most: usize, context: &Context) -> Vec<usize> {
        let (turns, units) = deal(data, context);
        let parts = (units / most).max(DEFAULT_FOLDS);
        (0..turns.len()).filter(|&row| turns[row].is_some_and(|turn| turn % parts == 0)).collect()
    }

    /// A fold's rows to train on, and those that it holds out.
    pub(super) fn split(&self, data: &Dataset, fold: usize) -> [Dataset; 2] {
        [false, true].map(|held| {
            let chosen = (0..self.held_by.len()).filter(|&place| (self.held_by[place] == Some(fold)) == held);
            match &data.targets {
                Targets::Pairs(pairs) => Dataset {
                    targets: Targets::Pairs(chosen.map(|pair| pairs[pair]).collect()),
                    ..data.clone()
                },
                _ => data.select(&chosen.collect::<Vec<_>>()),
            }
        })
    }
}

/// The turn at which each row (each pair, if pairs are listed) is dealt out, if it is, and the number of turns.
fn deal(data: &Dataset, context: &Context) -> (Vec<Option<usize>>, usize) {
    let cluster = context.cluster;
    // A unit goes to one fold as a whole. Dealing the units out in order of their strata spreads those.
    let (mut unit_of, mut strata): (Vec<usize>, _) = ((0..data.rows()).collect(), vec![Some(0); data.rows()]);
    match &data.targets {
        Targets::Classes { labels, .. } => {
            let counts = class_totals(data, |_| 1.0, context);
            // A class's only row always trains: held out, it could only be wrong.
            strata = labels.iter().map(|&label| (counts[label as usize] > 1.0).then_some(label)).collect();
        }
        Targets::Pairs(pairs) => (unit_of, strata) = ((0..pairs.len()).collect(), vec![Some(0); pairs.len()]),
        Targets::Relevance { groups, .. } => {
            let mut units = HashMap::new();
            let by_group: Vec<usize> = (groups.iter())
                .map(|group| {
                    let next = units.len();
                    *units.entry(group).or_insert(next)
                })
                .collect();
            // One group cannot be kept whole, so its rows are split.
            if cluster.total(units.len() as f64) > 1.0 {
                (unit_of, strata) = (by_group, vec![Some(0); units.len()]);
            }
        }
        _ => {}
    }
    // Every process deals out the units of all, so the folds do not depend on how rows are shared.
    let shares = cluster.gather(strata);
    let before: usize = shares[..cluster.rank()].iter().map(Vec::len).sum();
    let strata = shares.concat();
    let mut order: Vec<usize> = (0..strata.len()).filter(|&unit| strata[unit].is_some()).collect();
    order.shuffle(&mut seeded(context.options.seed));
    order.sort_by_key(|&unit| strata[unit]);
    let mut turns = vec![None; strata.len()];
    order.iter().enumerate().for_each(|(turn, &unit)| turns[unit] = Some(turn));
    (unit_of.into_iter().map(|unit| turns[before + unit]).collect(), order.len())
}

fn warn_of_rare_classes(names: &[String], counts: &[f64], folds: usize, context: &Context) {
    let rare = names.iter().zip(counts).filter(|pair| *pair.1 < folds as f64);
    let rare: Vec<String> = rare.map(|(name, count)| format!("`{name}` ({count})")).collect();
    if !rare.is_empty() {
        let more = if rare.len() > 5 { format!(" and {} more", rare.len() - 5) } else { String::new() };
        let list = rare[..rare.len().min(5)].join(", ");
        let message = format!(
            "some classes have fewer rows than the {folds} folds, so validation says little about them: {list}{more}"
        );
        (context.observer)(Event::Warning(&message.into()));
    }
}
