//! One repository on the Hub, and its folder in the cache: `refs/BRANCH` names a commit, and
//! `snapshots/COMMIT/` holds that commit's files. An [`Error::Hub`] from here gives only the cause.

use std::fs::File;
use std::io::{BufReader, Seek};
use std::path::{Path, PathBuf};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use super::client::Client;
use super::settings::Settings;
use crate::error::refuse;
use crate::io::quote::quote;
use crate::system::files;
use crate::{Error, Event, Observer, Result};

/// What is escaped in one segment of a URL's path.
const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Model,
    Dataset,
}

/// What the Hub says of one revision.
#[derive(Deserialize, Serialize)]
pub(super) struct Listing {
    #[serde(rename = "sha")]
    pub commit: String,
    #[serde(rename = "siblings", default)]
    pub files: Vec<Listed>,
}

#[derive(Deserialize, Serialize)]
pub(super) struct Listed {
    #[serde(rename = "rfilename")]
    pub path: String,
}

pub(super) struct Repository {
    client: Client,
    /// The paths on the Hub of its files and of its description.
    files_path: String,
    api_path: String,
    folder: PathBuf,
    listings: PathBuf,
}

impl Repository {
    pub fn new(kind: Kind, name: &str) -> Result<Self> {
        let (settings, escaped) = (Settings::from_environment()?, escape(checked(name)?));
        let (plural, files_path) = match kind {
            Kind::Model => ("models", escaped.clone()),
            Kind::Dataset => ("datasets", format!("datasets/{escaped}")),
        };
        let folder = format!("{plural}--{}", name.replace('/', "--"));
        Ok(Self {
            files_path,
            api_path: format!("api/{plural}/{escaped}"),
            listings: settings.assets.join(&folder),
            folder: settings.cache.join(folder),
            client: Client::new(settings),
        })
    }

    pub fn assets(&self) -> &Path {
        &self.client.settings.assets
    }

    pub fn snapshot(&self, commit: &str) -> PathBuf {
        self.folder.join("snapshots").join(commit)
    }

    /// The commit that a revision stands for.
    pub fn commit(&self, revision: &str, observer: Observer) -> Result<String> {
        if is_commit(revision) {
            return Ok(revision.to_owned());
        }
        let reference = self.folder.join("refs").join(checked(revision)?);
        let cause = match self.ask_for_listing(revision) {
            Ok(Listing { commit, .. }) => return save(&reference, commit.as_bytes()).map(|()| commit),
            Err(cause) => cause,
        };
        let last = std::fs::read_to_string(reference).ok().map(|commit| commit.trim().to_owned());
        let Some(last) = last.filter(|commit| is_commit(commit)) else { return Err(cause) };
        if !self.client.settings.offline {
            observer(Event::Warning(&format!("using the cached commit {last}, because of {cause}").into()));
        }
        Ok(last)
    }

    /// All the files of a commit, whether they are cached or not.
    pub fn listing(&self, commit: &str) -> Result<Listing> {
        let saved = std::fs::read(self.listings.join(commit)).ok();
        saved
            .and_then(|json| serde_json::from_slice(&json).ok())
            .map_or_else(|| self.ask_for_listing(commit), Ok)
    }

    fn ask_for_listing(&self, revision: &str) -> Result<Listing> {
        let path = format!("{}/revision/{}", self.api_path, utf8_percent_encode(revision, SEGMENT));
        let scratch = std::env::temp_dir();
        let mut reply = tempfile::tempfile_in(&scratch).map_err(Error::io(&scratch))?;
        self.client.download(&path, &reply, &|_, _| {})?;
        reply.rewind().map_err(Error::io(&scratch))?;
        let listing = serde_json::from_reader::<_, Listing>(BufReader::new(reply));
        let Some(listing) = listing.ok().filter(|listing| is_commit(&listing.commit)) else {
            refuse!(
                Hub,
                "{}/{path} does not describe a revision; check HF_ENDPOINT",
                self.client.settings.endpoint
            )
        };
        save(&self.listings.join(&listing.commit), serde_json::json!(listing).to_string().as_bytes())?;
        Ok(listing)
    }

    /// The place in the cache of a commit's file, which is downloaded unless it is there.
    pub fn fetch(&self, commit: &str, file: &str, observer: Observer) -> Result<PathBuf> {
        let place = self.snapshot(commit).join(checked(file)?);
        if place.is_file() {
            return Ok(place);
        }
        let partial = self.folder.join("blobs").join(commit).join(format!("{file}.incomplete"));
        make_folder_for(&partial)?;
        let options = File::options().create(true).truncate(false).write(true).clone();
        let download = options.open(&partial).map_err(Error::io(&partial))?;
        // Processes that start together wait here for the first to do the work.
        download.lock().map_err(Error::io(&partial))?;
        if !place.is_file() {
            let job = &format!("downloading {file}");
            let path = format!("{}/resolve/{commit}/{}", self.files_path, escape(file));
            self.client
                .download(&path, &download, &|done, total| observer(Event::Step { job, done, total }))?;
            make_folder_for(&place)?;
            download
                .sync_data()
                .and_then(|()| std::fs::rename(&partial, &place))
                .map_err(Error::io(&place))?;
        }
        Ok(place)
    }

    /// What `decode` makes of a file. A copy that it refuses is not kept, and an old one is fetched again.
    pub fn fetch_decoded<T>(
        &self,
        commit: &str,
        file: &str,
        decode: &dyn Fn(&Path) -> Result<T>,
        observer: Observer,
    ) -> Result<T> {
        let was_cached = self.snapshot(commit).join(file).is_file();
        let place = self.fetch(commit, file, observer)?;
        let cause = match decode(&place) {
            Err(Error::Data(cause)) => cause,
            outcome => return outcome,
        };
        std::fs::remove_file(&place).map_err(Error::io(&place))?;
        if !was_cached {
            return Err(Error::Hub(cause));
        }
        observer(Event::Warning(&format!("discarding a cached file: {cause}").into()));
        self.fetch_decoded(commit, file, decode, observer)
    }
}

fn is_commit(revision: &str) -> bool {
    revision.len() == 40 && revision.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Refuses a name that would lead out of its folder in the cache.
fn checked(name: &str) -> Result<&str> {
    let has_drive = cfg!(windows) && name.contains(':');
    if has_drive || name.split(['/', '\\']).any(|part| ["", ".", ".."].contains(&part)) {
        refuse!(Hub, "{} is not a valid name", quote(name));
    }
    Ok(name)
}

fn escape(path: &str) -> String {
    path.split('/').map(|part| utf8_percent_encode(part, SEGMENT).to_string()).collect::<Vec<_>>().join("/")
}

fn make_folder_for(file: &Path) -> Result<()> {
    file.parent().map_or(Ok(()), |folder| std::fs::create_dir_all(folder).map_err(Error::io(folder)))
}

/// Writes only what has changed, so that a complete cache may be read-only.
fn save(file: &Path, bytes: &[u8]) -> Result<()> {
    if std::fs::read(file).is_ok_and(|old| old == bytes) {
        return Ok(());
    }
    make_folder_for(file)?;
    files::replace(file, bytes)
}
