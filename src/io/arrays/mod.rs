//! Features and labels in safetensors, npz and npy files, mapped in place where their layout allows.

mod archive;
mod array;
mod layout;
mod shard;
mod targets;

use std::path::PathBuf;

pub(super) use archive::Archive;
use rayon::prelude::*;
use shard::{Shard, check_alike};

use super::parallel::in_order;
use super::quote::quote_some;
use super::request::Request;
use super::share::Share;
use crate::data::sort_names;
use crate::error::refuse;
use crate::{Dataset, Matrix, Result, Schema, Storage, Targets, Task};

/// Reads the files as consecutive rows of one data set.
pub(super) fn read(paths: &[PathBuf], request: &Request) -> Result<Dataset> {
    // Groups and a separate file of labels run across files, so then every process opens them all.
    let across = request.task() == Some(Task::Rank) || request.options.labels.is_some();
    let (paths, share) = if paths.len() >= request.share.size && !across {
        (&paths[request.share.range(paths.len())?], Share::WHOLE)
    } else {
        (paths, request.share)
    };
    let open = |path| Shard::open(path, request).map_err(|error| error.in_file(path));
    let mut shards = in_order(paths.par_iter().map(PathBuf::as_path).map(open))?;
    check_alike(&shards)?;
    if !shards[0].unused.is_empty() {
        request.note(&format!("{}: arrays not used: {}", paths[0].display(), quote_some(&shards[0].unused)));
    }

    let count = shards.iter().map(|shard| shard.features.rows).sum();
    let targets = join_targets(&mut shards, count, request)?;
    let rows = share.rows(count, &targets).map_err(|error| error.in_file(&paths[0]))?;
    let weights: Option<Vec<_>> = shards.iter_mut().map(|shard| shard.weights.take()).collect();
    let weights = weights.map(|parts| parts.concat()).map(|all| rows.iter().map(|&row| all[row]).collect());
    Ok(Dataset {
        features: join_features(&shards, &rows, request)?,
        targets: if rows.len() == count { targets } else { targets.select(&rows) },
        weights,
        schema: Schema::Array,
        row_names: None,
    })
}

/// The targets of all `count` rows, as if the shards were one file.
fn join_targets(shards: &mut [Shard], count: usize, request: &Request) -> Result<Targets> {
    let mut targets = match (&request.options.labels, request.labelled_task()) {
        (Some(path), Some(task)) => Archive::open(path, "labels")
            .and_then(|archive| targets::read(&archive, count, task, request))
            .map_err(|error| error.in_file(path))?,
        (Some(_), None) => refuse!(Options, "--labels has no use where rows need no labels; leave it out"),
        (None, _) => stack(shards.iter_mut().map(|shard| std::mem::take(&mut shard.targets)).collect())?,
    };
    if let Targets::Relevance { groups, .. } = &mut targets {
        *groups = match stack(shards.iter_mut().filter_map(|shard| shard.groups.take()).collect())? {
            Targets::Classes { labels, .. } => labels,
            _ => vec![0; count],
        };
    }
    Ok(targets)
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
            // The caller joins the groups.
            (Relevance { relevance, .. }, Relevance { relevance: more, .. }) => relevance.extend(more),
            _ => refuse!(Data, "the parts do not all have the same kind of labels"),
        }
    }
    Ok(all)
}

/// The features of the given rows, which rise through the shards. No other row is touched.
fn join_features(shards: &[Shard], mut rows: &[usize], request: &Request) -> Result<Matrix> {
    let (mut parts, mut before) = (Vec::new(), 0);
    for shard in shards {
        let own;
        (own, rows) = rows.split_at(rows.partition_point(|&row| row < before + shard.features.rows));
        if !own.is_empty() {
            parts.push((shard, own.iter().map(|row| row - before).collect::<Vec<_>>()));
        }
        before += shard.features.rows;
    }
    let storages: Vec<Storage> = parts.iter().map(|(shard, rows)| shard.features.storage(rows)).collect();
    let mut storage = storages[0];
    if storages.iter().any(|&other| other != storage) {
        storage = if storages.contains(&Storage::F64) { Storage::F64 } else { Storage::F32 };
        request.note(&format!(
            "the shards differ in number type, so some are copied into memory as {storage:?}"
        ));
    }
    let checked = |(shard, rows): &(&Shard, Vec<usize>)| {
        let matrix = shard.features.matrix(rows, storage).map_err(|error| error.in_file(shard.path))?;
        matrix.check_finite_numbering(|row| rows[row]).map_err(|error| error.in_file(shard.path))?;
        Ok(matrix)
    };
    Matrix::stack(&parts.iter().map(checked).collect::<Result<Vec<_>>>()?)
}
