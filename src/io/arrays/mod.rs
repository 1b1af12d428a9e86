//! Features and labels in safetensors, npz and npy files, mapped in place where their layout allows.

mod archive;
mod array;
mod labels;

use std::path::{Path, PathBuf};

pub(super) use archive::Archive;
use archive::about;
use array::Array;
use rayon::prelude::*;

use super::Share;
use super::lines::quote_some;
use super::request::{Request, in_order};
use crate::error::refuse;
use crate::{Dataset, Matrix, Result, Schema, Storage, Targets, Task};

/// One file's arrays. Its features are not yet touched.
struct Shard<'a> {
    path: &'a Path,
    features: Array,
    targets: Targets,
    weights: Option<Vec<f32>>,
    /// Ranking groups, held as classes so that shards are joined by name.
    groups: Option<Targets>,
    unused: Vec<String>,
}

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

impl<'a> Shard<'a> {
    fn open(path: &'a Path, request: &Request) -> Result<Self> {
        let archive = Archive::open(path, "features")?;
        let features = archive.require("features")?;
        if features.is_text() {
            refuse!(Data, "`features` holds texts; save numbers, or a table as .csv or .parquet");
        }
        let mut roles = vec!["features"];
        let mut shard = Self {
            path,
            features,
            targets: Targets::Unlabelled,
            weights: None,
            groups: None,
            unused: Vec::new(),
        };
        if let Some(task) = request.labelled_task().filter(|_| request.options.labels.is_none()) {
            shard.targets = read_labels(&archive, shard.features.rows, task, request)?;
            roles.push("labels");
        }
        if request.task().is_none() {
            return Ok(shard);
        }
        if let Some(weights) = shard.column(&archive, "weights")? {
            let weights: Vec<f32> =
                weights.numbers().map_err(about("weights"))?.iter().map(|&weight| weight as f32).collect();
            crate::data::check_weights(&weights)?;
            shard.weights = Some(weights);
            roles.push("weights");
        }
        if request.labelled_task() == Some(Task::Rank)
            && let Some(groups) = shard.column(&archive, "groups")?
        {
            let (names, labels) = labels::named(&groups).map_err(about("groups"))?;
            shard.groups = Some(Targets::Classes { names, labels });
            roles.push("groups");
        }
        shard.unused = archive.others(&roles).into_iter().cloned().collect();
        Ok(shard)
    }

    /// An optional array with one value for each row.
    fn column(&self, archive: &Archive, role: &str) -> Result<Option<Array>> {
        let rows = self.features.rows;
        match archive.get(role)? {
            Some(array) if (array.rows, array.columns) != (rows, 1) => {
                refuse!(
                    Data,
                    "`{role}` has the shape {:?}; save one value for each of {rows} rows",
                    array.shape
                )
            }
            array => Ok(array),
        }
    }
}

fn read_labels(archive: &Archive, rows: usize, task: Task, request: &Request) -> Result<Targets> {
    let labels = archive.require("labels")?;
    if labels.rows != rows {
        refuse!(Data, "there are {rows} rows of features but {} labels; save one for each row", labels.rows);
    }
    labels::targets(&labels, task, request).map_err(about("labels"))
}

fn check_alike(shards: &[Shard]) -> Result<()> {
    let contents = |shard: &Shard| {
        let mut contents = format!("{} features", shard.features.columns);
        if let Targets::Values { names, .. } = &shard.targets {
            contents += &format!(", {} target(s)", names.len());
        }
        contents += if shard.weights.is_some() { ", weights" } else { "" };
        contents + if shard.groups.is_some() { ", groups" } else { "" }
    };
    let first = contents(&shards[0]);
    if let Some(odd) = shards.iter().find(|shard| contents(shard) != first) {
        let (path, other) = (odd.path.display(), shards[0].path.display());
        refuse!(
            Data,
            "{path}: its rows have {}, but those of {other} have {first}; save shards alike",
            contents(odd)
        );
    }
    Ok(())
}

/// The targets of all `count` rows, as if the shards were one file.
fn join_targets(shards: &mut [Shard], count: usize, request: &Request) -> Result<Targets> {
    let mut targets = match (&request.options.labels, request.labelled_task()) {
        (Some(path), Some(task)) => Archive::open(path, "labels")
            .and_then(|archive| read_labels(&archive, count, task, request))
            .map_err(|error| error.in_file(path))?,
        (Some(_), None) => refuse!(Options, "--labels has no use where rows need no labels; leave it out"),
        (None, _) => {
            Targets::stack(shards.iter_mut().map(|shard| std::mem::take(&mut shard.targets)).collect())?
        }
    };
    if let Targets::Relevance { groups, .. } = &mut targets {
        *groups = match Targets::stack(shards.iter_mut().filter_map(|shard| shard.groups.take()).collect())? {
            Targets::Classes { labels, .. } => labels,
            _ => vec![0; count],
        };
    }
    Ok(targets)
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
