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

/// A complete file beside `path`, which `write` fills, with the permissions of any file at `path`.
///
/// On Linux it has no name until it is complete, so a process that is killed while writing leaves nothing.
fn stage(path: &Path, write: impl FnOnce(&File) -> Result<()>) -> Result<TempPath> {
    let finish = |file: &File| {
        if let Ok(old) = path.metadata() {
            file.set_permissions(old.permissions())?;
        }
        file.sync_data()
    };
    let named = || hidden_beside(path, |name| File::create_new(name));
    #[cfg(target_os = "linux")]
    {
        use std::io::Seek;
        use std::os::fd::AsRawFd;

        use rustix::fs::{AtFlags, CWD, Mode, OFlags, linkat, open};

        let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
        // Not every file system has unnamed files and links.
        if let Ok(mut file) = open(folder_of(path), flags, Mode::from(0o666)).map(File::from) {
            write(&file)?;
            finish(&file).map_err(Error::io(path))?;
            let unnamed = format!("/proc/self/fd/{}", file.as_raw_fd());
            let link = |name: &Path| Ok(linkat(CWD, &unnamed, CWD, name, AtFlags::SYMLINK_FOLLOW)?);
            let copy = |_| {
                let (mut copy, name) = named()?;
                file.rewind()?;
                io::copy(&mut file, &mut copy)?;
                finish(&copy).map(|()| name)
            };
            return hidden_beside(path, link).map(|((), name)| name).or_else(copy).map_err(Error::io(path));
        }
    }
    let (file, name) = named().map_err(Error::io(path))?;
    write(&file)?;
    finish(&file).map_err(Error::io(path))?;
    Ok(name)
}

/// The file that `path` leads to, or `path` itself if there is none yet.
fn behind_links(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

/// Writes `bytes` beside `path` and then renames them over it, through any symbolic link and
/// keeping the old file's permissions.
pub(crate) fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    replace_with(path, |mut file| file.write_all(bytes).map_err(Error::io(path)))
}

/// Like [`replace`], with what `write` writes.
pub(crate) fn replace_with(path: &Path, write: impl FnOnce(&File) -> Result<()>) -> Result<()> {
    let target = behind_links(path);
    stage(&target, write)?.persist(&target).map_err(|failure| Error::io(path)(failure.error))
}

/// Like [`replace`], but fails with [`io::ErrorKind::AlreadyExists`] if `path` is taken at the last moment.
pub(crate) fn create(path: &Path, bytes: &[u8]) -> Result<()> {
    let file = stage(path, |mut file| file.write_all(bytes).map_err(Error::io(path)))?;
    file.persist_noclobber(path).map_err(|failure| Error::io(path)(failure.error))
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
