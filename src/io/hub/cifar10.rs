//! `cifar10` from the Hugging Face Hub. Each split is downloaded and decoded once, and kept as a binary
//! batch that later runs map without touching the network.

use std::fs::File;
use std::path::{Path, PathBuf};

use super::explain;
use super::repository::{Kind, Repository};
use crate::error::refuse;
use crate::io::options::{Purpose, ReadOptions};
use crate::io::request::Request;
use crate::io::{cifar, pictures};
use crate::system::files;
use crate::{Dataset, Error, Observer, Result, Schema, Targets};

const REPOSITORY: &str = "uoft-cs/cifar10";
const REVISION: &str = "0b2714987fa478483af9968de7c934580d0bb9a2";
const CLASSES: [&str; 10] =
    ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"];
const LOCAL_COPY: &str = ". To use a local copy, pass its folder in place of `cifar10`: the binary batches \
    (cifar-10-batches-bin, from https://www.cs.toronto.edu/~kriz/cifar.html) or the Hub's Parquet files";

/// Reads the split called `train` or `test`.
pub(in crate::io) fn read(split: &str, request: &Request) -> Result<Dataset> {
    let batch = cached_batch(split, request.observer);
    cifar::read(&[batch.map_err(explain(&format!("cifar10 ({REPOSITORY})"), LOCAL_COPY))?], request)
}

fn cached_batch(split: &str, observer: Observer) -> Result<PathBuf> {
    let repository = Repository::new(Kind::Dataset, REPOSITORY)?;
    let folder = repository.assets().join("cifar10").join(REVISION);
    let (batch, names) = (folder.join(format!("{split}_batch.bin")), folder.join(cifar::NAMES));
    let cached = || names.is_file() && batch.metadata().is_ok_and(|batch| cifar::is_whole(batch.len()));
    if !cached() {
        std::fs::create_dir_all(&folder).map_err(Error::io(&folder))?;
        // Processes that start together wait here for the first to do the work.
        let lock = File::create(folder.join("lock")).map_err(Error::io(&folder))?;
        lock.lock().map_err(Error::io(&folder))?;
        if !cached() {
            let file = format!("plain_text/{split}-00000-of-00001.parquet");
            let records =
                repository.fetch_decoded(REVISION, &file, &|path| records(path, observer), observer)?;
            files::replace(&names, CLASSES.join("\n").as_bytes())?;
            files::replace(&batch, &records)?;
        }
    }
    Ok(batch)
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
