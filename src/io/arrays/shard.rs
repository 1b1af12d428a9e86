//! The arrays of one file, by their roles.

use std::path::Path;

use super::archive::{Archive, about};
use super::array::Array;
use super::targets;
use crate::data::{check_times, check_weights};
use crate::error::refuse;
use crate::io::request::Request;
use crate::{Result, Targets, Task};

/// One file's arrays. Its features are not yet touched.
pub(super) struct Shard<'a> {
    pub path: &'a Path,
    pub features: Array,
    pub targets: Targets,
    pub weights: Option<Vec<f32>>,
    /// Groups, held as classes so that shards are joined by name.
    pub groups: Option<Targets>,
    pub times: Option<Vec<f64>>,
    /// The names of the arrays that have no role.
    pub unused: Vec<String>,
}

impl<'a> Shard<'a> {
    pub fn open(path: &'a Path, request: &Request) -> Result<Self> {
        let archive = Archive::open(path, "features")?;
        let features = archive.require("features")?;
        if features.layout.is_text() {
            refuse!(Data, "`features` holds texts; save numbers, or a table as .csv or .parquet");
        }
        let mut roles = vec!["features", "weights", "groups", "times"];
        let mut shard = Self {
            path,
            features,
            targets: Targets::Unlabelled,
            weights: None,
            groups: None,
            times: None,
            unused: Vec::new(),
        };
        if let Some(task) = request.labelled_task().filter(|_| request.options.labels.is_none()) {
            shard.targets = targets::read(&archive, shard.features.rows, task, request)?;
            roles.push("labels");
        }
        if request.task().is_none() {
            return Ok(shard);
        }
        if let Some(weights) = shard.column(&archive, "weights")? {
            let weights: Vec<f32> =
                weights.numbers().map_err(about("weights"))?.iter().map(|&weight| weight as f32).collect();
            check_weights(&weights)?;
            shard.weights = Some(weights);
        }
        if (request.is_training() || request.labelled_task() == Some(Task::Rank))
            && let Some(groups) = shard.column(&archive, "groups")?
        {
            let (names, labels) = targets::named(&groups).map_err(about("groups"))?;
            shard.groups = Some(Targets::Classes { names, labels });
        }
        if request.is_training()
            && let Some(times) = shard.column(&archive, "times")?
        {
            let times = times.numbers().map_err(about("times"))?;
            check_times(&times)?;
            shard.times = Some(times);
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

/// Refuses shards that cannot be joined.
pub(super) fn check_alike(shards: &[Shard]) -> Result<()> {
    let contents = |shard: &Shard| {
        let mut contents = format!("{} features", shard.features.columns);
        if let Targets::Values { names, .. } = &shard.targets {
            contents += &format!(", {} target(s)", names.len());
        }
        contents += if shard.weights.is_some() { ", weights" } else { "" };
        contents += if shard.times.is_some() { ", times" } else { "" };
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
