//! Downloading one file into hf-hub's cache, with a time limit and a few tries.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use hf_hub::api::Progress;
use hf_hub::api::sync::{ApiBuilder, ApiError, ApiRepo};
use hf_hub::{Cache, Repo};

use crate::error::refuse;
use crate::{Error, Event, Observer, Result};

/// Tries at a download that starts and then breaks off. Each resumes where the last one ended.
const ATTEMPTS: usize = 4;
/// Seconds without a byte after which a download is given up, unless `HF_HUB_DOWNLOAD_TIMEOUT` is set.
const PATIENCE: f64 = 30.0;

/// Downloads `file`, and says where it is. An [`Error::Hub`] gives only the cause.
pub(super) fn download(cache: &Cache, repo: &Repo, file: &str, observer: Observer) -> Result<PathBuf> {
    let is_on = |value: String| ["1", "on", "yes", "true"].contains(&value.to_ascii_lowercase().as_str());
    if std::env::var("HF_HUB_OFFLINE").is_ok_and(is_on) {
        refuse!(Hub, "HF_HUB_OFFLINE is set and it is not in {}", cache.path().display());
    }
    let mut last_cause = String::new();
    for _ in 0..ATTEMPTS {
        match attempt(connect(repo)?, file, observer)? {
            Transfer::Whole(path) => return Ok(path),
            Transfer::BrokenOff(cause) => last_cause = cause,
        }
    }
    refuse!(Hub, "the download of {file} was cut off {ATTEMPTS} times ({last_cause})")
}

/// Removes a file from hf-hub's cache: the link, and the blob behind it.
pub(super) fn discard(link: &Path) -> Result<()> {
    let blob = link.canonicalize().map_err(Error::io(link))?;
    if link.is_symlink() {
        std::fs::remove_file(link).map_err(Error::io(link))?;
    }
    std::fs::remove_file(&blob).map_err(Error::io(&blob))
}

/// How a download that did start came to an end.
enum Transfer {
    Whole(PathBuf),
    BrokenOff(String),
}

/// What the downloading thread sends.
enum News {
    Size(u64),
    Bytes(u64),
    Over(Result<PathBuf, ApiError>),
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

fn connect(repo: &Repo) -> Result<ApiRepo> {
    let mut builder = ApiBuilder::from_env();
    if let Some(token) = std::env::var("HF_TOKEN").ok().filter(|token| !token.trim().is_empty()) {
        builder = builder.with_token(Some(token.trim().to_owned()));
    }
    if let Ok(endpoint) = std::env::var("HF_ENDPOINT") {
        builder = builder.with_endpoint(endpoint.trim_end_matches('/').to_owned());
    }
    let api = builder.build().map_err(|cause| Error::Hub(cause.to_string().into()))?;
    Ok(api.repo(repo.clone()))
}

/// One try. hf-hub has no timeout, so it runs on a thread of its own that is left behind if it stalls.
fn attempt(remote: ApiRepo, file: &str, observer: Observer) -> Result<Transfer> {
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
                    return Ok(Transfer::Whole(path));
                }
                discard(&path)?;
                return Ok(Transfer::BrokenOff(format!("{size} bytes came instead of {total}")));
            }
            Ok(News::Over(Err(cause))) if total > 0 => return Ok(Transfer::BrokenOff(cause.to_string())),
            Ok(News::Over(Err(cause))) => refuse!(Hub, "{url}: {cause}"),
            Err(RecvTimeoutError::Disconnected) => refuse!(Hub, "{url}: the reply made no sense"),
            Err(RecvTimeoutError::Timeout) => {
                refuse!(Hub, "{url} sent nothing for {patience:?} (HF_HUB_DOWNLOAD_TIMEOUT)")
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
