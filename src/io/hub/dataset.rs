//! `hf://datasets/OWNER/NAME[@REVISION][/FOLDER]`: the Parquet files of a data set, read like a local folder.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::explain;
use super::repository::{Kind, Repository};
use crate::Result;
use crate::error::refuse;
use crate::io::folder;
use crate::io::form::Form;
use crate::io::parquet_file::ParquetFile;
use crate::io::quote::quote_some;
use crate::io::request::Request;
use crate::io::source::Source;

/// Finds the splits, and downloads the files that will be read.
pub(in crate::io) fn locate(address: &str, request: &Request) -> Result<Source> {
    let parts: Vec<&str> = address.trim_end_matches('/').split('/').collect();
    let ["hf:", "", "datasets", owner, name, ref folder @ ..] = parts[..] else {
        refuse!(Options, "{address}: write a data set on the Hub as hf://datasets/OWNER/NAME[/FOLDER]")
    };
    let (name, revision) = name.split_once('@').unwrap_or((name, "main"));
    download(&format!("{owner}/{name}"), revision, &PathBuf::from_iter(folder), request)
        .map_err(explain(address, ""))
}

fn download(name: &str, revision: &str, within: &Path, request: &Request) -> Result<Source> {
    let repository = Repository::new(Kind::Dataset, name)?;
    let commit = repository.commit(revision, request.observer)?;
    let mut names: Vec<String> =
        repository.listing(&commit)?.files.into_iter().map(|file| file.path).collect();
    names.retain(|name| {
        Path::new(name).starts_with(within) && Form::of(Path::new(name)) == Some(Form::Parquet)
    });
    check_one_subset(&names)?;

    let top = if Path::new(&names[0]) == within { within.parent().unwrap_or(within) } else { within };
    let files = names.iter().filter_map(|name| Some(Path::new(name).strip_prefix(top).ok()?.to_owned()));
    let snapshot = repository.snapshot(&commit);
    let source = folder::sort_into_splits(&snapshot.join(top), files.collect(), Form::Parquet, request);
    let needs_training_split = request.is_training() || source.test.is_empty();
    let needed = source.test.iter().chain(source.train.iter().filter(|_| needs_training_split));
    let needed: BTreeSet<&PathBuf> = needed.map(|entry| &entry.path).collect();
    let check = |path: &Path| ParquetFile::open(path).map_err(|error| error.in_file(path));
    for name in names.iter().filter(|name| needed.contains(&snapshot.join(name))) {
        repository.fetch_decoded(&commit, name, &check, request.observer)?;
    }
    Ok(source)
}

/// A repository may hold several data sets, each in a folder. They are not shards of one.
fn check_one_subset(files: &[String]) -> Result<()> {
    let subset = |file: &String| {
        let folders = file.rsplit_once('/').map_or("", |(folders, _)| folders).split('/');
        folders.take_while(|name| !folder::divides_rows(name)).collect::<Vec<_>>().join("/")
    };
    let subsets: BTreeSet<String> = files.iter().map(subset).collect();
    match subsets.len() {
        0 => refuse!(
            Hub,
            "there are no Parquet files there; check the folder, or download other files yourself"
        ),
        1 => Ok(()),
        _ => refuse!(Hub, "it has several subsets; add one of the folders {}", quote_some(subsets)),
    }
}
