//! Writing a file so that it is either complete or untouched.

use std::io::Write;
use std::path::{Path, PathBuf};

use crate::{Error, Result};

/// A new file beside `path`, removed when dropped.
pub(crate) fn scratch_beside(path: &Path) -> Result<tempfile::NamedTempFile> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let create = |path: &Path| std::fs::File::create_new(path);
    tempfile::Builder::new().prefix(".candle-linear-").make_in(folder, create).map_err(Error::io(path))
}

/// The file that `path` leads to, or `path` itself if there is none yet.
fn behind_links(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

/// Writes `bytes` beside `path` and then renames them over it, through any symbolic link and
/// keeping the old file's permissions.
pub(crate) fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    let target = behind_links(path);
    let mut file = scratch_beside(&target)?;
    let write = || {
        if let Ok(old) = target.metadata() {
            file.as_file().set_permissions(old.permissions())?;
        }
        file.as_file_mut().write_all(bytes)?;
        file.as_file().sync_data()?;
        file.persist(&target).map(drop).map_err(|failure| failure.error)
    };
    write().map_err(Error::io(path))
}

/// Says whether [`replace`] could write to `path`.
pub(crate) fn check_writable(path: &Path) -> Result<()> {
    let refusal =
        |cause: &str| Error::io(path)(std::io::Error::other(format!("{cause}; choose another place")));
    if path.metadata().is_ok_and(|old| old.permissions().readonly()) {
        return Err(refusal("the file is read-only"));
    }
    if path.file_name().is_none() || path.as_os_str().to_string_lossy().ends_with(std::path::is_separator) {
        return Err(refusal("this names a folder, not a file"));
    }
    match scratch_beside(&behind_links(path)) {
        Err(Error::Io { cause, .. }) => Err(refusal(&format!("cannot write there ({cause})"))),
        other => other.map(drop),
    }
}
