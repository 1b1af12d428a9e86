//! Brings the training rows of all processes to agree, and refuses rows that cannot be learnt from.

use super::Context;
use crate::data::sort_names;
use crate::error::refuse;
use crate::message::{message, setting};
use crate::{Dataset, Event, Result, Targets, Task};

const MOST_CLASSES: usize = 1 << 15;

/// Drops rows of weight 0 and classes left with no rows, and numbers classes alike on all processes. If rows
/// are dropped, it also returns the places of the others.
pub(super) fn prepare(data: &Dataset, context: &Context) -> Result<(Dataset, Option<Vec<usize>>)> {
    let cluster = context.cluster;
    let weights = data.weights().filter(|weights| weights.contains(&0.0));
    let places: Option<Vec<usize>> =
        weights.map(|weights| (0..data.rows()).filter(|&row| weights[row] > 0.0).collect());
    let mut data = places.as_ref().map_or_else(|| data.clone(), |places| data.select(places));
    data.row_names = None;
    let shapes = cluster.gather((data.features.columns(), data.targets.task(), data.schema.clone()));
    if let Some(rank) = shapes.iter().position(|shape| *shape != shapes[0]) {
        refuse!(
            Data,
            "process {rank} has other columns or another kind of labels than process 0 ({} columns against {})",
            shapes[rank].0,
            shapes[0].0
        );
    }
    let rows = cluster.total(data.rows() as f64) as usize;
    if rows == 0 {
        refuse!(Data, "there are no rows to train on, or all have weight 0");
    }
    let task = data.targets.task();
    if !matches!(task, Task::Classify | Task::Prefer | Task::Multilabel) {
        return Ok((data, places));
    }

    let mut used = vec![task != Task::Classify; data.targets.names().len()];
    data.targets.for_each_class(|class| used[*class as usize] = true);
    let own: Vec<String> =
        data.targets.names().iter().zip(used).filter(|pair| pair.1).map(|pair| pair.0.clone()).collect();
    let lists = cluster.gather(own);
    let mut names = lists[0].clone();
    if lists.iter().any(|list| *list != names) {
        names = lists.concat();
        sort_names(&mut names);
    }
    data.targets = data.targets.renumbered(&names);
    if let Targets::Classes { names: all, .. } = &mut data.targets {
        all.truncate(names.len());
    }

    let numbers: Option<Vec<f64>> = names.iter().map(|name| name.parse().ok()).collect();
    if let Some(numbers) = numbers.filter(|_| task == Task::Classify && names.len() > 20) {
        let message = format!("the labels are {} different numbers in {rows} rows", names.len());
        if numbers.iter().any(|number| number.fract() != 0.0)
            && (rows < 50 * names.len() || names.len() > 100)
        {
            refuse!(
                Data,
                [
                    "{message}, which looks like a quantity; to predict it, use ",
                    setting("task", Task::Regress)
                ]
            );
        }
        if rows < 4 * names.len() {
            let warning = message!["{message}; if they are a quantity, use ", setting("task", Task::Regress)];
            (context.observer)(Event::Warning(&warning));
        }
    }
    match &names[..] {
        [] => refuse!(Data, "no row has a label"),
        [only] if task != Task::Multilabel => {
            refuse!(
                Data,
                [
                    "every training row has the class `{only}`; give rows of a second class, or use ",
                    setting("task", Task::Outliers)
                ]
            )
        }
        _ if names.len() > MOST_CLASSES => {
            let count = names.len();
            refuse!(
                Data,
                [
                    "there are {count} classes, and the limit is {MOST_CLASSES}; for a quantity, use ",
                    setting("task", Task::Regress)
                ]
            )
        }
        _ => Ok((data, places)),
    }
}

/// Each class's total of `weight` over all processes.
pub(super) fn class_totals(data: &Dataset, weight: impl Fn(usize) -> f64, context: &Context) -> Vec<f64> {
    let mut totals = vec![0.0; data.targets.names().len()];
    if let Targets::Classes { labels, .. } = &data.targets {
        labels.iter().enumerate().for_each(|(row, &label)| totals[label as usize] += weight(row));
        context.cluster.sum(&mut totals);
    }
    totals
}

/// The same rows, weighted so that every class has the same total.
pub(super) fn balanced(data: &Dataset, context: &Context) -> Dataset {
    let Targets::Classes { labels, .. } = &data.targets else { return data.clone() };
    let weight = |row: usize| data.weight(row);
    let totals = class_totals(data, weight, context);
    let even = totals.iter().sum::<f64>() / totals.len() as f64;
    let weights =
        labels.iter().enumerate().map(|(row, &label)| (weight(row) * even / totals[label as usize]) as f32);
    Dataset { weights: Some(weights.collect()), ..data.clone() }
}
