//! Features and labels in safetensors, npz and npy files, mapped in place where their layout allows.

mod archive;
mod array;
mod join;
mod layout;
mod shard;
mod sparse;
mod targets;

use std::path::PathBuf;

pub(super) use archive::Archive;
use join::{join_features, join_groups, join_targets};
use rayon::prelude::*;
use shard::{Features, Shard, check_alike};

use super::blocks::Visitor;
use super::labels::rank_within;
use super::parallel::in_order;
use super::quote::quote_some;
use super::request::Request;
use super::share::Share;
use crate::data::pick;
use crate::{Dataset, Inputs, Result, Targets, Task};

/// The key in a safetensors file's metadata of a JSON list that names the classes, which `labels` numbers from 0.
pub(super) const CLASSES_KEY: &str = "candle_linear_classes";
/// The key of the [`EncoderId`](crate::EncoderId) that made the features.
pub(super) const ENCODER_KEY: &str = "candle_linear_encoder";

/// The most features, and the most rows, in a block.
const BLOCK_VALUES: usize = 1 << 23;
const BLOCK_ROWS: usize = 1 << 16;

/// Reads the files as consecutive rows of one data set.
pub(super) fn read(paths: &[PathBuf], request: &Request) -> Result<Dataset> {
    // Groups and a separate file of labels run across files, so then every process opens them all.
    let across = request.task() == Some(Task::Rank) || request.options.labels.is_some();
    if request.share.size > 1 && paths.len() >= request.share.size && !across {
        let own = open(&paths[request.share.range(paths.len())?], request)?;
        if own[0].groups.is_none() {
            return Joined::new(own, request)?.share(Share::WHOLE, request);
        }
    }
    Joined::new(open(paths, request)?, request)?.share(request.share, request)
}

/// Hands on the rows for a model, a block at a time.
pub(super) fn read_blocks(
    paths: &[PathBuf],
    inputs: &Inputs,
    request: &Request,
    visit: Visitor,
) -> Result<()> {
    let all = Joined::new(open(paths, request)?, request)?;
    let step = match all.shards[0].features {
        Features::Sparse(_) => BLOCK_ROWS,
        _ => BLOCK_VALUES.div_ceil(inputs.features.max(1)).min(BLOCK_ROWS),
    };
    for first in (0..all.count).step_by(step) {
        let rows: Vec<usize> = (first..all.count.min(first + step)).collect();
        visit(all.select(&rows, request)?, Vec::new())?;
    }
    Ok(())
}

fn open<'a>(paths: &'a [PathBuf], request: &Request) -> Result<Vec<Shard<'a>>> {
    let open = |path| Shard::open(path, request).map_err(|error| error.in_file(path));
    let shards = in_order(paths.par_iter().map(PathBuf::as_path).map(open))?;
    check_alike(&shards)?;
    Ok(shards)
}

/// Shards, and all that their rows have besides features.
struct Joined<'a> {
    shards: Vec<Shard<'a>>,
    count: usize,
    targets: Targets,
    weights: Option<Vec<f32>>,
    groups: Option<Vec<u32>>,
    times: Option<Vec<f64>>,
}

impl<'a> Joined<'a> {
    fn new(mut shards: Vec<Shard<'a>>, request: &Request) -> Result<Self> {
        let Shard { path, unused, .. } = &shards[0];
        if !unused.is_empty() {
            request.note(format!("{}: arrays not used: {}", path.display(), quote_some(unused)));
        }
        let count = shards.iter().map(|shard| shard.features.rows()).sum();
        let (mut targets, groups) = (join_targets(&mut shards, count, request)?, join_groups(&mut shards)?);
        if let Some(groups) = &groups {
            rank_within(&mut targets, groups);
        }
        let weights: Option<Vec<_>> = shards.iter_mut().map(|shard| shard.weights.take()).collect();
        let times: Option<Vec<_>> = shards.iter_mut().map(|shard| shard.times.take()).collect();
        let (weights, times) = (weights.map(|parts| parts.concat()), times.map(|parts| parts.concat()));
        Ok(Self { shards, count, targets, weights, groups, times })
    }

    fn share(&self, share: Share, request: &Request) -> Result<Dataset> {
        let rows = share.rows(self.count, &self.targets, self.groups.as_deref());
        self.select(&rows.map_err(|error| error.in_file(self.shards[0].path))?, request)
    }

    /// The given rows, which must rise.
    fn select(&self, rows: &[usize], request: &Request) -> Result<Dataset> {
        Ok(Dataset {
            weights: self.weights.as_ref().map(|weights| pick(weights, rows)),
            groups: self.groups.as_ref().map(|groups| pick(groups, rows)),
            times: self.times.as_ref().map(|times| pick(times, rows)),
            ..Dataset::unchecked(join_features(&self.shards, rows, request)?, self.targets.select(rows))
        })
    }
}
