//! The arrays of one file, by their roles.

use std::path::Path;

use super::archive::{Archive, about};
use super::array::Array;
use super::{sparse, targets};
use crate::data::{check_times, check_weights};
use crate::error::refuse;
use crate::io::request::Request;
use crate::message::option;
use crate::{Matrix, Result, Targets, Task};

/// One file's arrays. Its features are not yet touched.
pub(super) struct Shard<'a> {
    pub path: &'a Path,
    pub features: Features,
    pub targets: Targets,
    pub weights: Option<Vec<f32>>,
    /// Groups, held as classes so that shards are joined by name.
    pub groups: Option<Targets>,
    pub times: Option<Vec<f64>>,
    /// The names of the arrays that have no role.
    pub unused: Vec<String>,
}

/// Where a file's features are.
pub(super) enum Features {
    Mapped(Array),
    Unpacked(Array),
    Sparse(Matrix),
}

impl Features {
    fn of(archive: &Archive, request: &Request) -> Result<Self> {
        if sparse::is_held_by(archive) {
            return sparse::read(archive, request).map(Self::Sparse);
        }
        let array = archive.require("features")?;
        if array.layout.is_text() {
            refuse!(Data, "`features` holds texts; save numbers, or a table as .csv or .parquet");
        }
        Ok(if archive.maps(&array) { Self::Mapped(array) } else { Self::Unpacked(array) })
    }

    pub fn rows(&self) -> usize {
        match self {
            Self::Mapped(array) | Self::Unpacked(array) => array.rows,
            Self::Sparse(matrix) => matrix.rows(),
        }
    }
}

impl<'a> Shard<'a> {
    pub fn open(path: &'a Path, request: &Request) -> Result<Self> {
        let archive = Archive::open(path, "features")?;
        if let Some(wanted) = request.inputs().and_then(|inputs| inputs.schema.encoder())
            && let Some(found) = archive.metadata::<crate::EncoderId>(super::ENCODER_KEY)
            && (&found.checksum, found.side) != (&wanted.checksum, wanted.side)
        {
            refuse!(
                Data,
                "the embeddings are by {found}, but the model was trained on {wanted}; pass the raw input"
            );
        }
        let features = Features::of(&archive, request)?;
        let mut roles = vec!["features", "weights", "groups", "times"];
        if let Features::Sparse(_) = features {
            roles.extend(sparse::PARTS);
        }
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
            if matches!(shard.features, Features::Sparse(_)) && !archive.has("labels") {
                refuse!(Data, ["a sparse matrix holds no labels; pass ", option("ReadOptions::labels")]);
            }
            shard.targets = targets::read(&archive, shard.features.rows(), task, request)?;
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
        let rows = self.features.rows();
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
        let mut contents = match &shard.features {
            Features::Mapped(array) | Features::Unpacked(array) => format!("{} features", array.columns),
            Features::Sparse(matrix) => format!("{} sparse features", matrix.columns()),
        };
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
