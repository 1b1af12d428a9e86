//! Splits the training rows for validation: at random, or so that each fold is tested on its future.

use std::collections::HashMap;

use super::Context;
use super::Split;
use super::deal::Units;
use super::rows::class_totals;
use crate::error::refuse;
use crate::message::option;
use crate::{Dataset, Event, Result, Targets};

const DEFAULT_FOLDS: usize = 5;

/// Places in this process's rows.
#[derive(Clone)]
pub(super) struct Fold {
    pub(super) teacher: Vec<usize>,
    pub(super) held: Vec<usize>,
    /// If listed pairs are split and not rows, those to train on and those held out.
    pairs: Option<[Vec<(u32, u32)>; 2]>,
}

impl Fold {
    /// The rows to train on, and those held out.
    pub(super) fn parts(&self, data: &Dataset) -> [Dataset; 2] {
        match &self.pairs {
            Some(pairs) => {
                pairs.clone().map(|pairs| Dataset { targets: Targets::Pairs(pairs), ..data.clone() })
            }
            None => [&self.teacher, &self.held].map(|rows| data.select(rows)),
        }
    }

    fn held_targets(&self, targets: &Targets) -> Targets {
        self.pairs
            .as_ref()
            .map_or_else(|| targets.select(&self.held), |pairs| Targets::Pairs(pairs[1].clone()))
    }
}

#[derive(Clone)]
pub(super) struct Folds {
    /// None if the rows are too few, and one for a hold-out.
    pub(super) list: Vec<Fold>,
    pub(super) split: Split,
}

impl Folds {
    /// Unless a number of folds was asked for, data of `large` rows or more gets a single hold-out.
    pub(super) fn new(data: &Dataset, large: usize, context: &Context) -> Result<Self> {
        let wanted = context.options.folds.unwrap_or(DEFAULT_FOLDS);
        if let Targets::Classes { names, .. } = &data.targets {
            warn_of_rare_classes(names, &class_totals(data, |_| 1.0, context), wanted, context);
        }
        match data.times() {
            Some(times) => Self::by_time(data, times, large, context),
            None => Self::at_random(data, large, context),
        }
    }

    fn at_random(data: &Dataset, large: usize, context: &Context) -> Result<Self> {
        let (asked, wanted) = (context.options.folds, context.options.folds.unwrap_or(DEFAULT_FOLDS));
        let pairs = if let (Targets::Pairs(pairs), None) = (&data.targets, &data.groups) {
            Some(pairs)
        } else {
            None
        };
        let units = pairs
            .map_or_else(|| Units::of_rows(data, context), |pairs| Units::of_pairs(pairs.len(), context));
        let count = units.count();
        if units.split == Split::Groups && count < 2 {
            refuse!(
                Data,
                ["every row is in one group, so no group can be held out; leave ", option("group"), " out"]
            );
        }
        if asked.is_some() && count < wanted {
            refuse!(
                Options,
                [
                    "{wanted} folds need as many rows or groups to hold out, and there are {count}; lower ",
                    option("folds")
                ]
            );
        }
        let parts = wanted.min(count);
        let folds = match count {
            0 | 1 => 0,
            _ if asked.is_none() && units.rows >= large => 1,
            _ => parts,
        };
        let held_by = units.deal(parts);
        let fold = |fold: usize| {
            let (held, teacher): (Vec<_>, Vec<_>) =
                (0..held_by.len()).partition(|&place| held_by[place] == Some(fold));
            let Some(pairs) = pairs else { return Fold { teacher, held, pairs: None } };
            let pairs = [teacher, held].map(|places| places.into_iter().map(|pair| pairs[pair]).collect());
            Fold { teacher: (0..data.rows()).collect(), held: (0..data.rows()).collect(), pairs: Some(pairs) }
        };
        Ok(Self { list: (0..folds).map(fold).collect(), split: units.split })
    }

    /// Time is cut into periods of about equal rows, and each but the first is held out from a fit to all before
    /// it. With groups too, a fold holds out only its own groups, and trains only on the others.
    fn by_time(data: &Dataset, times: &[f64], large: usize, context: &Context) -> Result<Self> {
        let mut times = times.to_vec();
        if let Targets::Relevance { groups, .. } = &data.targets
            && groups.iter().any(|group| *group != groups[0])
        {
            // A ranking group stays whole, at the time of its last row.
            let mut last = HashMap::new();
            for (group, &time) in groups.iter().zip(&times) {
                last.entry(group).and_modify(|last: &mut f64| *last = last.max(time)).or_insert(time);
            }
            times = groups.iter().map(|group| last[group]).collect();
        }
        let mut all = context.cluster.gather(times.clone()).concat();
        all.sort_unstable_by(f64::total_cmp);
        let (asked, latest) = (context.options.folds, all[all.len() - 1]);
        if all[0] == latest {
            refuse!(
                Data,
                [
                    "every row has the same time, so none is later than the others; leave ",
                    option("time"),
                    " out"
                ]
            );
        }
        let holds_out = asked.is_none() && all.len() >= large;
        let periods = if holds_out { DEFAULT_FOLDS } else { asked.unwrap_or(DEFAULT_FOLDS) + 1 };
        // Rows of one time stay in one period.
        let start = |period: usize| {
            let before = all[(all.len() * period / periods).saturating_sub(1)];
            all.get(all.partition_point(|&time| time <= before)).copied().unwrap_or(latest)
        };
        let mut starts: Vec<f64> = (if holds_out { periods - 1 } else { 1 }..periods).map(start).collect();
        starts.dedup();

        let has_groups = data.groups.is_some() && !matches!(data.targets, Targets::Relevance { .. });
        let units = has_groups.then(|| Units::of_rows(data, context));
        let parts = units.as_ref().map_or(1, |units| starts.len().max(DEFAULT_FOLDS).min(units.count()));
        let part_of = units.map(|units| units.deal(parts));
        let fold = |(fold, &start): (usize, &f64)| {
            let end = starts.get(fold + 1).copied().unwrap_or(f64::INFINITY);
            let rows = |is_held: bool, period: std::ops::Range<f64>| {
                let suits =
                    |row: usize| part_of.as_ref().is_none_or(|of| (of[row] == Some(fold % parts)) == is_held);
                (0..times.len()).filter(|&row| period.contains(&times[row]) && suits(row)).collect()
            };
            Fold { teacher: rows(false, f64::NEG_INFINITY..start), held: rows(true, start..end), pairs: None }
        };
        let mut list: Vec<Fold> = starts.iter().enumerate().map(fold).collect();
        list.retain(|fold| {
            [&fold.teacher, &fold.held].iter().all(|rows| context.cluster.total(rows.len() as f64) > 0.0)
        });
        Ok(Self { list, split: Split::Time })
    }

    /// This process's part of about `most` rows, or of one fold if that is fewer.
    pub(super) fn hold_out(data: &Dataset, most: usize, context: &Context) -> Vec<usize> {
        let units = Units::of_rows(data, context);
        let held_by = units.deal((units.rows / most).max(DEFAULT_FOLDS));
        (0..data.rows()).filter(|&row| held_by[row] == Some(0)).collect()
    }

    /// The rows that the folds hold out, one fold after another.
    pub(super) fn held_rows(&self) -> Vec<usize> {
        self.list.iter().flat_map(|fold| &fold.held).copied().collect()
    }

    /// The fold of each of those rows.
    pub(super) fn held_by(&self) -> Vec<usize> {
        self.list.iter().zip(0..).flat_map(|(fold, number)| fold.held.iter().map(move |_| number)).collect()
    }

    /// Those rows of `data`. There must be a fold.
    pub(super) fn pool(&self, data: &Dataset) -> Dataset {
        let parts = self.list.iter().map(|fold| (fold.held_targets(&data.targets), fold.held.len()));
        let joined = parts.reduce(|(all, rows), (next, more)| (all.followed_by(rows, next), rows + more));
        let rows = Dataset { targets: Targets::Unlabelled, ..data.clone() }.select(&self.held_rows());
        Dataset { targets: joined.unwrap_or_default().0, ..rows }
    }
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
