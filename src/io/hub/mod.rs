//! `cifar10` from the Hugging Face Hub. Each split is downloaded and decoded once, and kept as a binary
//! batch that later runs map without touching the network.

mod download;

use std::fs::File;
use std::path::Path;

use download::{discard, download};
use hf_hub::{Cache, Repo, RepoType};

use super::options::{Purpose, ReadOptions};
use super::request::Request;
use super::{cifar, pictures};
use crate::error::refuse;
use crate::system::files;
use crate::{Dataset, Error, Event, Observer, Result, Schema, Targets};

const REPOSITORY: &str = "uoft-cs/cifar10";
const REVISION: &str = "0b2714987fa478483af9968de7c934580d0bb9a2";
const CLASSES: [&str; 10] =
    ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"];

/// Reads the split called `train` or `test`.
pub(super) fn read(split: &str, request: &Request) -> Result<Dataset> {
    if std::env::var("HF_HOME").is_err() && std::env::home_dir().is_none() {
        return Err(unavailable("there is no home folder to cache it in, and HF_HOME is not set"));
    }
    let cache = Cache::from_env();
    let folder = cache.path().with_file_name("assets").join("candle-linear/cifar10").join(REVISION);
    let (batch, names) = (folder.join(format!("{split}_batch.bin")), folder.join(cifar::NAMES));
    let cached = || names.is_file() && batch.metadata().is_ok_and(|batch| cifar::is_whole(batch.len()));
    if !cached() {
        std::fs::create_dir_all(&folder).map_err(Error::io(&folder))?;
        // Processes that start together wait here for the first to do the work.
        let lock = File::create(folder.join("lock")).map_err(Error::io(&folder))?;
        lock.lock().map_err(Error::io(&folder))?;
        if !cached() {
            let records =
                fetch(&cache, &format!("plain_text/{split}-00000-of-00001.parquet"), request.observer)?;
            files::replace(&names, CLASSES.join("\n").as_bytes())?;
            files::replace(&batch, &records)?;
        }
    }
    cifar::read(&[batch], request)
}

/// The records of one of the repository's files. A copy that cannot be decoded is not kept.
fn fetch(cache: &Cache, file: &str, observer: Observer) -> Result<Vec<u8>> {
    let repo = Repo::with_revision(REPOSITORY.to_owned(), RepoType::Dataset, REVISION.to_owned());
    let local = cache.repo(repo.clone());
    let snapshot = Some(local.pointer_path(REVISION).join(file)).filter(|path| path.exists());
    if let Some(path) = snapshot.or_else(|| local.get(file)) {
        match records(&path, observer) {
            Err(Error::Data(cause)) => {
                observer(Event::Warning(&format!("discarding a cached file: {cause}").into()))
            }
            outcome => return outcome,
        }
        discard(&path)?;
    }
    let path = download(cache, &repo, file, observer).map_err(|error| match error {
        Error::Hub(cause) => unavailable(cause),
        other => other,
    })?;
    records(&path, observer).or_else(|cause| {
        discard(&path)?;
        Err(unavailable(cause))
    })
}

/// Decodes a Parquet file into the records of a binary batch.
fn records(path: &Path, observer: Observer) -> Result<Vec<u8>> {
    let options = ReadOptions::default();
    let data =
        pictures::parquet::read(&[path.to_owned()], &Request::new(Purpose::Train, &options, observer)?)?;
    let class = |name: &String| {
        let mut classes = (0u8..).zip(CLASSES);
        classes.find_map(|(number, word)| (name == word || *name == number.to_string()).then_some(number))
    };
    let classes: Option<Vec<u8>> = data.targets.names().iter().map(class).collect();
    let (Some(classes), Targets::Classes { labels, .. }, Schema::Image(cifar::SHAPE)) =
        (classes, &data.targets, &data.schema)
    else {
        refuse!(Data, "{}: these are not CIFAR-10's classes and 32×32 colour pictures", path.display())
    };
    let mut records = Vec::with_capacity(labels.len() * cifar::RECORD);
    for (row, &label) in labels.iter().enumerate() {
        records.push(classes[label as usize]);
        records.extend_from_slice(data.features.dense_row(row));
    }
    Ok(records)
}

fn unavailable(cause: impl std::fmt::Display) -> Error {
    Error::Hub(format!(
        "cannot get cifar10 ({REPOSITORY}) from the Hugging Face Hub: {cause}. To use a local copy, pass its \
         folder in place of `cifar10`: the binary batches (cifar-10-batches-bin, from \
         https://www.cs.toronto.edu/~kriz/cifar.html) or the Hub's Parquet files"
    ).into())
}
