//! Pictures that each have a file, in folders named after their classes.

use std::path::Path;

use rayon::prelude::*;

use super::decode;
use super::painter::{Painter, SAMPLE};
use crate::error::refuse;
use crate::io::guard::zeros;
use crate::io::labels;
use crate::io::parallel::{first_error, in_order};
use crate::io::pixels::embedded_rows;
use crate::io::request::Request;
use crate::io::source::Entry;
use crate::{Dataset, Error, Result, Targets};

/// The most bytes in a picture file.
const LARGEST_FILE: u64 = 1 << 30;

pub(in crate::io) fn read(entries: &[Entry], request: &Request) -> Result<Dataset> {
    let in_first = |error: Error| error.in_file(&entries[0].path);
    let own = &entries[request.own_rows(entries.len()).map_err(in_first)?];
    let (mut names, mut codes) = (Vec::<String>::new(), Vec::new());
    if request.labelled_task().is_some() {
        for entry in own {
            let Some(class) = &entry.class else {
                let path = entry.path.display();
                refuse!(
                    Data,
                    "{path}: the picture has no class; lay pictures out as FOLDER/CLASS/*.png and pass FOLDER"
                )
            };
            if names.last() != Some(class) {
                names.push(class.clone());
            }
            codes.push(names.len() as u32 - 1);
        }
    }
    let targets = labels::from_codes(&names, codes, request).map_err(in_first)?;

    let data = if let Some(embedder) = request.picture_embedder()? {
        let mut rows = embedder.rows(own.len(), request.observer);
        rows.extend(own.len(), |at| with_file(&own[at].path, |bytes| embedder.picture(bytes)))?;
        embedded_rows(rows.finish()?, embedder, targets)
    } else {
        paint(entries, own, targets, request)?
    };
    data.with_row_names(own.iter().map(|entry| entry.path.display().to_string()).collect())
}

/// The pixels of this process's `own` pictures, in a shape that suits all the `entries`.
fn paint(entries: &[Entry], own: &[Entry], targets: Targets, request: &Request) -> Result<Dataset> {
    let count = entries.len().min(SAMPLE);
    let measure = |at: usize| with_file(&entries[at * entries.len() / count].path, decode::measure);
    let sample = || in_order((0..count).into_par_iter().map(measure));
    let painter = Painter::new(request, &entries[0].path, own.len(), sample)?;
    let mut pixels =
        zeros(own.len(), painter.shape.features()).map_err(|error| error.in_file(&entries[0].path))?;
    let rows = pixels.par_chunks_mut(painter.shape.features()).zip(own);
    first_error(rows.map(|(row, entry)| with_file(&entry.path, |bytes| painter.paint(bytes, row))))?;
    painter.finish(pixels, targets)
}

/// Calls `read` with a file's bytes, and names the file in any error.
pub(in crate::io) fn with_file<T>(path: &Path, read: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
    if path.metadata().map_err(Error::io(path))?.len() > LARGEST_FILE {
        refuse!(Data, "{}: a picture file may have {LARGEST_FILE} bytes at most; shrink it", path.display());
    }
    read(&std::fs::read(path).map_err(Error::io(path))?).map_err(|error| error.in_file(path))
}
