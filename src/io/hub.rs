//! `cifar10` from the Hugging Face Hub. Each split is downloaded and decoded once, and kept as a binary
//! batch that later runs map without touching the network.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use hf_hub::api::Progress;
use hf_hub::api::sync::{ApiBuilder, ApiError};
use hf_hub::{Cache, Repo, RepoType};

use super::request::Request;
use super::{Purpose, ReadOptions, cifar, pictures};
use crate::error::refuse;
use crate::{Dataset, Error, Event, Observer, Result, Schema, Targets, files};

const REPOSITORY: &str = "uoft-cs/cifar10";
const REVISION: &str = "0b2714987fa478483af9968de7c934580d0bb9a2";
const CLASSES: [&str; 10] =
    ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"];
/// Tries at a download that starts and then breaks off. Each resumes where the last one ended.
const ATTEMPTS: usize = 4;
/// Seconds without a byte after which a download is given up, unless `HF_HUB_DOWNLOAD_TIMEOUT` is set.
const PATIENCE: f64 = 30.0;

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
                observer(Event::Warning(&format!("discarding a cached file: {cause}")))
            }
            outcome => return outcome,
        }
        discard(&path)?;
    }
    let set = |value: String| ["1", "on", "yes", "true"].contains(&value.to_ascii_lowercase().as_str());
    if std::env::var("HF_HUB_OFFLINE").is_ok_and(set) {
        return Err(unavailable(format!(
            "HF_HUB_OFFLINE is set and it is not in {}",
            cache.path().display()
        )));
    }
    let mut cause = String::new();
    for _ in 0..ATTEMPTS {
        match download(&repo, file, observer)? {
            Ok(path) => {
                let outcome = records(&path, observer);
                return outcome.or_else(|error| discard(&path).and(Err(unavailable(error))));
            }
            Err(broken) => cause = broken,
        }
    }
    Err(unavailable(format!("the download of {file} was cut off {ATTEMPTS} times ({cause})")))
}

enum News {
    Size(u64),
    Bytes(u64),
    Over(std::result::Result<PathBuf, ApiError>),
}

struct Reporter(mpsc::Sender<News>);

// A failed send means that the download was given up, and nobody is listening.
impl Progress for Reporter {
    fn init(&mut self, size: usize, _: &str) {
        let _ = self.0.send(News::Size(size as u64));
    }
    fn update(&mut self, bytes: usize) {
        let _ = self.0.send(News::Bytes(bytes as u64));
    }
    fn finish(&mut self) {}
}

/// One try. The inner error is a transfer that broke off, which is worth another.
///
/// hf-hub has no timeout, so it runs on a thread of its own that is left behind if it stalls.
fn download(repo: &Repo, file: &str, observer: Observer) -> Result<std::result::Result<PathBuf, String>> {
    let mut builder = ApiBuilder::from_env();
    if let Some(token) = std::env::var("HF_TOKEN").ok().filter(|token| !token.trim().is_empty()) {
        builder = builder.with_token(Some(token.trim().to_owned()));
    }
    if let Ok(endpoint) = std::env::var("HF_ENDPOINT") {
        builder = builder.with_endpoint(endpoint.trim_end_matches('/').to_owned());
    }
    let remote = builder.build().map_err(unavailable)?.repo(repo.clone());
    let (url, name, patience) = (remote.url(file), file.to_owned(), patience()?);
    let (sender, news) = mpsc::channel();
    std::thread::spawn(move || {
        sender.send(News::Over(remote.download_with_progress(&name, Reporter(sender.clone())))).is_ok()
    });

    let job = format!("downloading {file}");
    let (mut done, mut total) = (0, 0);
    loop {
        match news.recv_timeout(patience) {
            Ok(News::Size(size)) => (done, total) = (0, size),
            Ok(News::Bytes(0)) => {}
            Ok(News::Bytes(bytes)) => {
                done += bytes;
                observer(Event::Step { job: &job, done: done.min(total), total });
            }
            Ok(News::Over(Ok(path))) => {
                // hf-hub takes a body that ends early without an error for the whole file.
                let size = path.metadata().map_err(Error::io(&path))?.len();
                if size == total {
                    return Ok(Ok(path));
                }
                discard(&path)?;
                return Ok(Err(format!("{size} bytes came instead of {total}")));
            }
            Ok(News::Over(Err(cause))) if total > 0 => return Ok(Err(cause.to_string())),
            Ok(News::Over(Err(cause))) => return Err(unavailable(format!("{url}: {cause}"))),
            Err(RecvTimeoutError::Disconnected) => {
                return Err(unavailable(format!("{url}: the reply made no sense")));
            }
            Err(RecvTimeoutError::Timeout) => {
                return Err(unavailable(format!(
                    "{url} sent nothing for {patience:?} (HF_HUB_DOWNLOAD_TIMEOUT)"
                )));
            }
        }
    }
}

fn patience() -> Result<Duration> {
    let seconds = std::env::var("HF_HUB_DOWNLOAD_TIMEOUT").map_or(Some(PATIENCE), |text| text.parse().ok());
    match seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()) {
        Some(patience) if !patience.is_zero() => Ok(patience),
        _ => refuse!(Options, "HF_HUB_DOWNLOAD_TIMEOUT must be a positive number of seconds"),
    }
}

/// Decodes a Parquet file into the records of a binary batch.
fn records(path: &Path, observer: Observer) -> Result<Vec<u8>> {
    let options = ReadOptions::default();
    let data =
        pictures::parquet::read(&[path.to_owned()], &Request::new(Purpose::Train, &options, observer)?)?;
    let class = |name: &String| {
        (0..10).find(|&class: &u8| *name == CLASSES[usize::from(class)] || *name == class.to_string())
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

/// Removes a file from hf-hub's cache: the link, and the blob behind it.
fn discard(link: &Path) -> Result<()> {
    let blob = link.canonicalize().map_err(Error::io(link))?;
    if link.is_symlink() {
        std::fs::remove_file(link).map_err(Error::io(link))?;
    }
    std::fs::remove_file(&blob).map_err(Error::io(&blob))
}

fn unavailable(cause: impl std::fmt::Display) -> Error {
    Error::Hub(format!(
        "cannot get cifar10 ({REPOSITORY}) from the Hugging Face Hub: {cause}. To use a local copy, pass its \
         folder in place of `cifar10`: the binary batches (cifar-10-batches-bin, from \
         https://www.cs.toronto.edu/~kriz/cifar.html) or the Hub's Parquet files"
    ))
}
