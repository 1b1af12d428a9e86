//! Where a report may be written: a free name, or over an earlier report, which carries a mark.

use std::io::Read;
use std::path::Path;

use crate::error::refuse;
use crate::system::files;
use crate::{Error, Result};

/// What a page's `generator` and a sheet's `Software` say.
pub(super) const MARK: &str = "candle-linear report";
/// The mark lies within this many bytes of a file's start.
const HEAD: u64 = 256;

pub(super) struct Kind {
    noun: &'static str,
    extensions: &'static [&'static str],
    magic: &'static [u8],
}

pub(super) const PAGE: Kind =
    Kind { noun: "report", extensions: &["html", "htm"], magic: b"<!doctype html>" };
pub(super) const SHEET: Kind = Kind { noun: "picture of templates", extensions: &["png"], magic: b"\x89PNG" };

impl Kind {
    pub(super) fn check(&self, path: &Path) -> Result<()> {
        let (noun, shown) = (self.noun, path.display());
        if let Ok(old) = path.metadata()
            && !(old.is_file() && (old.len() == 0 || self.is_ours(path)?))
        {
            refuse!(
                Options,
                "{shown}: this is not a {noun} that candle-linear wrote, so it will not be replaced; choose another name"
            );
        }
        let extension = path.extension().unwrap_or_default();
        if !self.extensions.iter().any(|known| extension.eq_ignore_ascii_case(known)) {
            refuse!(Options, "{shown}: the name of a {noun} must end in .{}", self.extensions[0]);
        }
        files::check_writable(path)
    }

    pub(super) fn write(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        self.check(path)?;
        files::replace(path, bytes)
    }

    fn is_ours(&self, path: &Path) -> Result<bool> {
        let mut head = Vec::new();
        std::fs::File::open(path)
            .and_then(|file| file.take(HEAD).read_to_end(&mut head))
            .map_err(Error::io(path))?;
        Ok(head.starts_with(self.magic) && memchr::memmem::find(&head, MARK.as_bytes()).is_some())
    }
}
