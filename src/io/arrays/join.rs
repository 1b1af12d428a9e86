//! Joining the targets and the features of several files, as if they were one.

use std::path::Path;

use super::archive::Archive;
use super::array::Array;
use super::shard::{Features, Shard};
use super::targets;
use crate::data::sort_names;
use crate::error::refuse;
use crate::io::request::Request;
use crate::message::option;
use crate::{Matrix, Result, Storage, Targets};

/// The targets of all `count` rows, from the shards or from the file of labels.
pub(super) fn join_targets(shards: &mut [Shard], count: usize, request: &Request) -> Result<Targets> {
    Ok(match (&request.options.labels, request.labelled_task()) {
        (Some(path), Some(task)) => Archive::open(path, "labels")
            .and_then(|archive| targets::read(&archive, count, task, request))
            .map_err(|error| error.in_file(path))?,
        (Some(_), None) => {
            refuse!(Options, [option("labels"), " has no use where rows need no labels; leave it out"])
        }
        (None, _) => stack(shards.iter_mut().map(|shard| std::mem::take(&mut shard.targets)).collect())?,
    })
}

/// The group of each row, if the shards have groups.
pub(super) fn join_groups(shards: &mut [Shard]) -> Result<Option<Vec<u32>>> {
    Ok(match stack(shards.iter_mut().filter_map(|shard| shard.groups.take()).collect())? {
        Targets::Classes { labels, .. } => Some(labels),
        _ => None,
    })
}

/// Joins the targets of consecutive runs of rows. Classes are matched by name and sorted.
fn stack(parts: Vec<Targets>) -> Result<Targets> {
    use Targets::{Classes, LabelSets, Preferences, Relevance, Unlabelled, Values};
    let mut names: Vec<String> = parts.iter().flat_map(Targets::names).cloned().collect();
    sort_names(&mut names);
    let mut parts = parts.into_iter().map(|part| part.renumbered(&names));
    let mut all = parts.next().unwrap_or_default();
    for part in parts {
        match (&mut all, part) {
            (Unlabelled, Unlabelled) => {}
            (Classes { labels, .. }, Classes { labels: more, .. }) => labels.extend(more),
            (LabelSets { sets, .. }, LabelSets { sets: more, .. }) => sets.extend(more),
            (Preferences { rows, .. }, Preferences { rows: more, .. }) => rows.extend(more),
            (Values { values, .. }, Values { values: more, .. }) => values.extend(more),
            (Relevance { relevance, groups }, Relevance { relevance: more, groups: theirs }) => {
                relevance.extend(more);
                groups.extend(theirs);
            }
            _ => refuse!(Data, "the parts do not all have the same kind of labels"),
        }
    }
    Ok(all)
}

/// The features of the given rows, which rise through the shards. No other row is touched.
pub(super) fn join_features(shards: &[Shard], mut rows: &[usize], request: &Request) -> Result<Matrix> {
    let (mut dense, mut sparse, mut before) = (Vec::new(), Vec::new(), 0);
    for shard in shards {
        let own;
        (own, rows) = rows.split_at(rows.partition_point(|&row| row < before + shard.features.rows()));
        let own: Vec<usize> = own.iter().map(|row| row - before).collect();
        match &shard.features {
            _ if own.is_empty() => {}
            Features::Mapped(array) => dense.push((shard.path, array.remapped(shard.path)?, own)),
            Features::Unpacked(array) => dense.push((shard.path, array.clone(), own)),
            Features::Sparse(matrix) => sparse.push(matrix.select(&own)),
        }
        before += shard.features.rows();
    }
    if dense.is_empty() {
        return Matrix::stack(&sparse);
    }
    let storages: Vec<Storage> = dense.iter().map(|(_, array, rows)| array.storage(rows)).collect();
    let mut storage = storages[0];
    if storages.iter().any(|&other| other != storage) {
        storage = if storages.contains(&Storage::F64) { Storage::F64 } else { Storage::F32 };
        request
            .note(format!("the shards differ in number type, so some are copied into memory as {storage:?}"));
    }
    let checked = |(path, array, rows): &(&Path, Array, Vec<usize>)| {
        let matrix = array.matrix(rows, storage).map_err(|error| error.in_file(path))?;
        matrix.check_finite_numbering(|row| rows[row]).map_err(|error| error.in_file(path))?;
        Ok(matrix)
    };
    Matrix::stack(&dense.iter().map(checked).collect::<Result<Vec<_>>>()?)
}
