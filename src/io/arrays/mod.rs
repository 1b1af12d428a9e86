//! Features and labels in safetensors, npz and npy files, mapped in place where their layout allows.

mod archive;
mod array;
mod join;
mod layout;
mod shard;
mod targets;

use std::path::PathBuf;

pub(super) use archive::Archive;
use join::{join_features, join_groups, join_targets};
use rayon::prelude::*;
use shard::{Shard, check_alike};

use super::labels::rank_within;
use super::parallel::in_order;
use super::quote::quote_some;
use super::request::Request;
use super::share::Share;
use crate::data::pick;
use crate::{Dataset, Result, Task};

/// Reads the files as consecutive rows of one data set.
pub(super) fn read(paths: &[PathBuf], request: &Request) -> Result<Dataset> {
    // Groups and a separate file of labels run across files, so then every process opens them all.
    let across = request.task() == Some(Task::Rank) || request.options.labels.is_some();
    if request.share.size > 1 && paths.len() >= request.share.size && !across {
        let own = open(&paths[request.share.range(paths.len())?], request)?;
        if own[0].groups.is_none() {
            return join(own, Share::WHOLE, request);
        }
    }
    join(open(paths, request)?, request.share, request)
}

fn open<'a>(paths: &'a [PathBuf], request: &Request) -> Result<Vec<Shard<'a>>> {
    let open = |path| Shard::open(path, request).map_err(|error| error.in_file(path));
    let shards = in_order(paths.par_iter().map(PathBuf::as_path).map(open))?;
    check_alike(&shards)?;
    Ok(shards)
}

/// One share of the rows of all the shards.
fn join(mut shards: Vec<Shard>, share: Share, request: &Request) -> Result<Dataset> {
    let first = shards[0].path;
    if !shards[0].unused.is_empty() {
        request.note(format!("{}: arrays not used: {}", first.display(), quote_some(&shards[0].unused)));
    }
    let count = shards.iter().map(|shard| shard.features.rows).sum();
    let (mut targets, groups) = (join_targets(&mut shards, count, request)?, join_groups(&mut shards)?);
    if let Some(groups) = &groups {
        rank_within(&mut targets, groups);
    }
    let rows = share.rows(count, &targets, groups.as_deref()).map_err(|error| error.in_file(first))?;
    let weights: Option<Vec<_>> = shards.iter_mut().map(|shard| shard.weights.take()).collect();
    let times: Option<Vec<_>> = shards.iter_mut().map(|shard| shard.times.take()).collect();
    let targets = if rows.len() == count { targets } else { targets.select(&rows) };
    Ok(Dataset {
        weights: weights.map(|parts| pick(&parts.concat(), &rows)),
        times: times.map(|parts| pick(&parts.concat(), &rows)),
        groups: groups.map(|groups| pick(&groups, &rows)),
        ..Dataset::unchecked(join_features(&shards, &rows, request)?, targets)
    })
}
