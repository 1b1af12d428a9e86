//! The files of one commit of a model, each downloaded when it is first asked for.

use std::path::PathBuf;

use super::explain;
use super::repository::{Kind, Repository};
use super::settings::Settings;
use crate::{Observer, Result};

/// The folder for what this crate derives from downloads.
pub(in crate::io) fn assets() -> Result<PathBuf> {
    Ok(Settings::from_environment()?.assets)
}

pub(in crate::io) struct Snapshot<'a> {
    name: &'a str,
    repository: Repository,
    pub commit: String,
    /// The commit's files. If the Hub cannot say, those in the cache are taken for all.
    files: Option<Vec<String>>,
}

impl<'a> Snapshot<'a> {
    pub fn open(name: &'a str, revision: &str, observer: Observer) -> Result<Self> {
        let open = || {
            let repository = Repository::new(Kind::Model, name)?;
            let commit = repository.commit(revision, observer)?;
            let files = match repository.listing(&commit) {
                Ok(listing) => Some(listing.files.into_iter().map(|file| file.path).collect()),
                // Another client has downloaded the model, and it keeps no listing.
                Err(_) if repository.snapshot(&commit).join("model.safetensors").is_file() => None,
                Err(cause) => return Err(cause),
            };
            Ok(Self { name, repository, commit, files })
        };
        open().map_err(explain(name, ""))
    }

    /// Where a file is, if the commit has it.
    pub fn find(&self, file: &str, observer: Observer) -> Result<Option<PathBuf>> {
        let Self { name, repository, commit, files } = self;
        let exists = match files {
            Some(files) => files.iter().any(|path| path == file),
            None => repository.snapshot(commit).join(file).is_file(),
        };
        exists.then(|| repository.fetch(commit, file, observer)).transpose().map_err(explain(name, ""))
    }
}
