//! CIFAR-10's binary batches, used where they lie: each record is a label byte and 3,072 pixels.

use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::request::{Request, picture_rows};
use crate::error::refuse;
use crate::matrix::Buffer;
use crate::{Dataset, Error, ImageShape, Matrix, Result, Storage};

/// The file beside the batches that names the classes, one a line.
pub(super) const NAMES: &str = "batches.meta.txt";
pub(super) const SHAPE: ImageShape = ImageShape { channels: 3, height: 32, width: 32 };
const RECORD: usize = 3073;

pub(super) fn read(paths: &[PathBuf], request: &Request) -> Result<Dataset> {
    let batches = paths.iter().map(|path| open(path)).collect::<Result<Vec<_>>>()?;
    let total = batches.iter().map(|batch| batch.len() / RECORD).sum();
    let own = request.own_rows(total).map_err(|error| error.in_file(&paths[0]))?;
    let names = request.labelled_task().map(|_| class_names(&paths[0], request)).transpose()?;
    let (mut parts, mut labels, mut before) = (Vec::new(), Vec::with_capacity(own.len()), 0);
    for (path, batch) in paths.iter().zip(batches) {
        let count = batch.len() / RECORD;
        let rows = own.start.saturating_sub(before).min(count)..own.end.saturating_sub(before).min(count);
        before += count;
        if let Some(names) = &names {
            // Reading the labels is what brings the pages in, so all cores take part.
            let first = labels.len();
            labels.par_extend(
                rows.clone().into_par_iter().with_min_len(512).map(|row| u32::from(batch[row * RECORD])),
            );
            if let Some((row, label)) =
                rows.clone().zip(&labels[first..]).find(|(_, label)| **label as usize >= names.len())
            {
                refuse!(
                    Data,
                    "{}: record {row} (counting from 0) has the label {label}, but there are {} classes; \
                     the file is damaged, or {NAMES} lacks a name",
                    path.display(),
                    names.len()
                );
            }
        }
        let shape = (rows.len(), SHAPE.features());
        parts.push(Matrix::from_buffer(batch, Storage::U8, shape, rows.start * RECORD + 1, RECORD)?);
    }
    let targets =
        request.targets(&names.unwrap_or_default(), labels).map_err(|error| error.in_file(&paths[0]))?;
    Ok(picture_rows(Matrix::stack(&parts)?, SHAPE, targets))
}

fn open(path: &Path) -> Result<Buffer> {
    let batch = Buffer::map(path)?;
    if batch.is_empty() || !batch.len().is_multiple_of(RECORD) {
        refuse!(
            Data,
            "{}: {} bytes are not a whole number of {RECORD}-byte records; the file is cut off or is not a \
             CIFAR-10 binary batch, so fetch it again",
            path.display(),
            batch.len()
        );
    }
    Ok(batch)
}

fn class_names(batch: &Path, request: &Request) -> Result<Vec<String>> {
    let path = batch.with_file_name(NAMES);
    let text = match std::fs::read_to_string(&path) {
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => {
            request.note(&format!("there is no {}, so the classes are called 0 to 9", path.display()));
            return Ok((0..10).map(|class| class.to_string()).collect());
        }
        text => text.map_err(Error::io(&path))?,
    };
    let lines = text.trim_start_matches('\u{feff}').split(['\n', '\r']).map(str::trim);
    let names: Vec<String> = lines.filter(|line| !line.is_empty()).take(256).map(str::to_owned).collect();
    if let Some((_, name)) = names.iter().enumerate().find(|(at, name)| names[..*at].contains(name)) {
        refuse!(Data, "{}: the class {name:?} is named twice; give one name a line", path.display());
    }
    Ok(names)
}
