//! Embeddings on disk, keyed by the digest of the text or picture.
//!
//! Each encoder, side and precision has one file of records: the key, a check, and the embedding. Records are only
//! appended, under a lock, so processes can share the file. One that is cut off or damaged is computed again.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use sha2::{Digest, Sha256};

use crate::io::hub;
use crate::message::{message, option};
use crate::{Encoder, Event, Observer};

/// It rises whenever the same input would get another embedding, so that older files are left alone.
const VERSION: u32 = 1;

/// The first half of a SHA-256.
pub(in crate::io) type Key = [u8; 16];
const HEADER: usize = 2 * size_of::<Key>();

pub(super) fn key(kind: &[u8], content: &[u8]) -> Key {
    let digest = Sha256::new().chain_update(kind).chain_update([0]).chain_update(content).finalize();
    std::array::from_fn(|byte| digest[byte])
}

pub(super) struct Cache {
    path: PathBuf,
    /// The bytes in a record.
    size: usize,
    state: Mutex<State>,
}

struct State {
    file: File,
    is_writable: bool,
    /// Where each key's last record begins.
    places: HashMap<Key, u64>,
}

impl Cache {
    /// Work goes on without a cache that cannot be used.
    pub fn open(encoder: &Encoder, is_writable: bool, observer: Observer) -> Option<Self> {
        let (id, precision) = (encoder.id(), encoder.precision());
        let name = format!("{}-{}-{precision:?}-{VERSION}", id.checksum, id.side.unwrap_or(0));
        let path = hub::assets().ok()?.join("embeddings").join(name.to_lowercase());
        let size = HEADER + id.width * size_of::<f32>();
        let state = State::open(&path, size, is_writable).or_else(|cause| {
            if is_writable {
                warn(&path, &cause, observer);
            }
            State::open(&path, size, false)
        });
        Some(Self { state: state.ok()?.into(), path, size })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn get(&self, wanted: Key) -> Option<Vec<f32>> {
        let mut record = vec![0; self.size];
        {
            let State { file, places, .. } = &mut *self.state();
            file.seek(SeekFrom::Start(*places.get(&wanted)?))
                .and_then(|_| file.read_exact(&mut record))
                .ok()?;
        }
        let (header, embedding) = record.split_at(HEADER);
        header.ends_with(&key(&wanted, embedding)).then(|| bytemuck::pod_collect_to_vec(embedding))
    }

    /// Adds `embeddings` [keys, width].
    pub fn put(&self, keys: &[Key], embeddings: &[f32], observer: Observer) {
        let state = &mut *self.state();
        if !state.is_writable || keys.is_empty() {
            return;
        }
        let mut records = Vec::with_capacity(keys.len() * self.size);
        for (own, embedding) in keys.iter().zip(bytemuck::cast_slice(embeddings).chunks(self.size - HEADER)) {
            [own, &key(own, embedding), embedding].into_iter().for_each(|part| records.extend(part));
        }
        match append(&state.file, &records, self.size as u64) {
            Ok(start) => state.places.extend(keys.iter().copied().zip((start..).step_by(self.size))),
            Err(cause) => {
                state.is_writable = false;
                warn(&self.path, &cause, observer);
            }
        }
    }
}

impl State {
    fn open(path: &Path, size: usize, is_writable: bool) -> io::Result<Self> {
        if let Some(folder) = path.parent().filter(|_| is_writable) {
            std::fs::create_dir_all(folder)?;
        }
        let file =
            File::options().read(true).write(is_writable).create(is_writable).truncate(false).open(path)?;
        let (mut reader, mut places) = (BufReader::with_capacity(1 << 18, &file), HashMap::new());
        for record in 0..file.metadata()?.len() / size as u64 {
            let mut own = Key::default();
            reader.read_exact(&mut own)?;
            reader.seek_relative((size - own.len()) as i64)?;
            places.insert(own, record * size as u64);
        }
        Ok(Self { file, is_writable, places })
    }
}

/// Writes after the last whole record, and says where that was.
fn append(mut file: &File, records: &[u8], size: u64) -> io::Result<u64> {
    file.lock()?;
    let written = file.metadata().and_then(|metadata| {
        let start = file.seek(SeekFrom::Start(metadata.len() / size * size))?;
        file.write_all(records).map(|()| start)
    });
    file.unlock().and(written)
}

fn warn(path: &Path, cause: &io::Error, observer: Observer) {
    let path = path.display();
    observer(Event::Warning(&message![
        "new embeddings are not cached, because {path} cannot be written ({cause}); set HF_ASSETS_CACHE, or use ",
        option("no_cache")
    ]));
}
