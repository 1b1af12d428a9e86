//! Shared, read-only bytes: owned, or a file mapped into memory.
#![allow(unsafe_code)]

use std::path::Path;
use std::sync::Arc;

use crate::{Error, Result};

#[derive(Clone)]
pub(crate) struct Buffer(Arc<dyn AsRef<[u8]> + Send + Sync>);

impl Buffer {
    pub(crate) fn from_vec<T: bytemuck::Pod + Send + Sync>(values: Vec<T>) -> Self {
        struct Owned<T>(Vec<T>);
        impl<T: bytemuck::Pod> AsRef<[u8]> for Owned<T> {
            fn as_ref(&self) -> &[u8] {
                bytemuck::cast_slice(&self.0)
            }
        }
        Self(Arc::new(Owned(values)))
    }

    /// Bytes that `fill` writes. Large pages, where there are any, are quicker to fill and to read.
    pub(crate) fn filled(length: usize, fill: impl FnOnce(&mut [u8])) -> std::io::Result<Self> {
        let mut map = memmap2::MmapMut::map_anon(length)?;
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        fill(&mut map);
        Ok(Self(Arc::new(map)))
    }

    pub(crate) fn map(path: &Path) -> Result<Self> {
        let file = std::fs::File::open(path).map_err(Error::io(path))?;
        // SAFETY: the map is only read. As with any mapped file, the user must not rewrite it in place
        // while it is in use; this crate replaces files by renaming.
        let map = unsafe { memmap2::Mmap::map(&file) }.map_err(Error::io(path))?;
        Ok(Self(Arc::new(map)))
    }
}

impl std::ops::Deref for Buffer {
    type Target = [u8];
    fn deref(&self) -> &[u8] {
        (*self.0).as_ref()
    }
}
