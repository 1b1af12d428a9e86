//! The files of an encoder, and their checksum.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use crate::error::refuse;
use crate::matrix::Buffer;
use crate::{Error, Result};

/// Says where the file of a name is, if the encoder has one. It may download the file.
pub(crate) type Locate<'a> = &'a dyn Fn(&str) -> Result<Option<PathBuf>>;

/// Opens files by name, and remembers the digest of each.
pub(super) struct Files<'a> {
    locate: Locate<'a>,
    digests: BTreeMap<String, String>,
}

impl<'a> Files<'a> {
    pub fn new(locate: Locate<'a>) -> Self {
        Self { locate, digests: BTreeMap::new() }
    }

    pub fn find(&mut self, name: &str) -> Result<Option<Buffer>> {
        let Some(path) = (self.locate)(name)? else { return Ok(None) };
        let bytes = Buffer::map(&path)?;
        self.digests.insert(name.to_owned(), sha256(&bytes));
        Ok(Some(bytes))
    }

    pub fn find_json<T: DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>> {
        self.find(name)?.map(|bytes| serde_json::from_slice(&bytes).map_err(unreadable(name))).transpose()
    }

    pub fn json<T: DeserializeOwned>(&mut self, name: &str) -> Result<T> {
        let Some(contents) = self.find_json(name)? else {
            refuse!(Model, "there is no {name}; choose an encoder that transformers has saved")
        };
        Ok(contents)
    }

    /// The SHA-256 of what `sha256sum` prints for the files that were read, in the order of their names.
    pub fn checksum(&self) -> String {
        let lines: String = self.digests.iter().map(|(name, digest)| format!("{digest}  {name}\n")).collect();
        sha256(lines.as_bytes())
    }
}

fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// For `map_err`: names the file that could not be understood.
pub(super) fn unreadable<E: std::fmt::Display>(name: &str) -> impl Fn(E) -> Error {
    move |cause| Error::Model(format!("{name} cannot be read ({cause}); fetch or save it again").into())
}
