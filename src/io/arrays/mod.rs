//! Features and labels in safetensors, npz and npy files, mapped in place where their layout allows.

mod archive;
mod array;
mod join;
mod layout;
mod shard;
mod targets;

use std::path::PathBuf;

pub(super) use archive::Archive;
use join::{join_features, join_targets};
use rayon::prelude::*;
use shard::{Shard, check_alike};

use super::parallel::in_order;
use super::quote::quote_some;
use super::request::Request;
use super::share::Share;
use crate::{Dataset, Result, Schema, Task};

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
        request.note(format!("{}: arrays not used: {}", paths[0].display(), quote_some(&shards[0].unused)));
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
