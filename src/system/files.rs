//! Writing a file so that it is either complete or untouched.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use crate::{Error, Result};

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Has `make` put a file under a new hidden name beside `path`. The name is removed when dropped.
fn hidden_beside<F>(path: &Path, make: impl FnMut(&Path) -> io::Result<F>) -> io::Result<(F, TempPath)> {
    Ok(tempfile::Builder::new().prefix(".candle-linear-").make_in(folder_of(path), make)?.into_parts())
}

/// A complete file of `bytes` beside `path`, with the permissions of any file at `path`.
///
/// On Linux it has no name until it is complete, so a process that is killed while writing leaves nothing.
fn stage(path: &Path, bytes: &[u8]) -> io::Result<TempPath> {
    let fill = |mut file: &File| {
        if let Ok(old) = path.metadata() {
            file.set_permissions(old.permissions())?;
        }
        file.write_all(bytes)?;
        file.sync_data()
    };
    #[cfg(target_os = "linux")]
    {
        use std::os::fd::AsRawFd;

        use rustix::fs::{AtFlags, CWD, Mode, OFlags, linkat, open};

        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        // Not every file system has unnamed files and links.
        if let Ok(file) = open(folder_of(path), flags, Mode::from(0o666)).map(File::from) {
            fill(&file)?;
            let unnamed = format!("/proc/self/fd/{}", file.as_raw_fd());
            let link = |name: &Path| Ok(linkat(CWD, &unnamed, CWD, name, AtFlags::SYMLINK_FOLLOW)?);
            if let Ok(((), name)) = hidden_beside(path, link) {
                return Ok(name);
            }
        }
    }
    let (file, name) = hidden_beside(path, |name| File::create_new(name))?;
    fill(&file)?;
    Ok(name)
}

/// The file that `path` leads to, or `path` itself if there is none yet.
fn behind_links(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

/// Writes `bytes` beside `path` and then renames them over it, through any symbolic link and
/// keeping the old file's permissions.
pub(crate) fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    let target = behind_links(path);
    stage(&target, bytes).and_then(|file| Ok(file.persist(&target)?)).map_err(Error::io(path))
}

/// Like [`replace`], but fails with [`io::ErrorKind::AlreadyExists`] if `path` is taken at the last moment.
pub(crate) fn create(path: &Path, bytes: &[u8]) -> Result<()> {
    stage(path, bytes).and_then(|file| Ok(file.persist_noclobber(path)?)).map_err(Error::io(path))
}

/// Says whether [`replace`] could write to `path`.
pub(crate) fn check_writable(path: &Path) -> Result<()> {
    let refusal = |cause: &str| Error::io(path)(io::Error::other(format!("{cause}; choose another place")));
    if path.metadata().is_ok_and(|old| old.permissions().readonly()) {
        return Err(refusal("the file is read-only"));
    }
    if path.file_name().is_none() || path.as_os_str().to_string_lossy().ends_with(std::path::is_separator) {
        return Err(refusal("this names a folder, not a file"));
    }
    let probe = tempfile::tempfile_in(folder_of(&behind_links(path)));
    probe.map(drop).map_err(|cause| refusal(&format!("cannot write there ({cause})")))
}
