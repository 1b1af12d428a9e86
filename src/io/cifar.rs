//! CIFAR-10's binary batches, used where they lie: each record is a label byte and 3,072 pixels.

use std::ops::Range;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::labels;
use super::parallel::in_order;
use super::pixels::picture_rows;
use super::request::Request;
use super::share::within;
use crate::error::refuse;
use crate::matrix::Buffer;
use crate::{Dataset, Error, ImageShape, Matrix, Result, Storage, Targets};

/// The file beside the batches that names the classes, one a line.
pub(super) const NAMES: &str = "batches.meta.txt";
pub(super) const SHAPE: ImageShape = ImageShape { channels: 3, height: 32, width: 32 };
/// The bytes of one label and its picture.
pub(super) const RECORD: usize = 1 + SHAPE.features();
const CLASSES: usize = 10;

/// Maps the batches as consecutive rows of one data set.
pub(super) fn read(paths: &[PathBuf], request: &Request) -> Result<Dataset> {
    warn_of_gaps(paths, request);
    let batches = paths.iter().map(|path| open(path)).collect::<Result<Vec<_>>>()?;
    let total = batches.iter().map(|batch| batch.len() / RECORD).sum();
    let own = request.own_rows(total).map_err(|error| error.in_file(&paths[0]))?;
    let (mut parts, mut own_rows, mut before) = (Vec::new(), Vec::new(), 0);
    for batch in &batches {
        let rows = within(&own, before, batch.len() / RECORD);
        let (shape, start) = ((rows.len(), SHAPE.features()), rows.start * RECORD + 1);
        parts.push(Matrix::from_buffer(batch.clone(), Storage::U8, shape, start, RECORD)?);
        own_rows.push(rows);
        before += batch.len() / RECORD;
    }
    let mut targets = Targets::Unlabelled;
    if request.labelled_task().is_some() {
        let names = class_names(&paths[0], request)?;
        let each = (paths, &batches, own_rows).into_par_iter();
        let codes = in_order(each.map(|(path, batch, rows)| read_labels(path, batch, rows, names.len())))?;
        targets =
            labels::from_codes(&names, codes.concat(), request).map_err(|error| error.in_file(&paths[0]))?;
    }
    Ok(picture_rows(Matrix::stack(&parts)?, SHAPE, targets))
}

/// Reading the labels is what brings the pages in, so all cores take part.
fn read_labels(path: &Path, batch: &[u8], rows: Range<usize>, classes: usize) -> Result<Vec<u32>> {
    let each = rows.clone().into_par_iter().with_min_len(1024);
    let labels: Vec<u32> = each.map(|row| batch[row * RECORD].into()).collect();
    if let Some((row, label)) = rows.zip(&labels).find(|(_, label)| **label as usize >= classes) {
        refuse!(
            Data,
            "{}: record {row} (counting from 0) has the label {label}, but there are {classes} classes; \
             the file is damaged, or {NAMES} lacks a name",
            path.display()
        );
    }
    Ok(labels)
}

/// Whether a file of this many bytes can be a batch.
pub(super) fn is_whole(bytes: u64) -> bool {
    bytes > 0 && bytes.is_multiple_of(RECORD as u64)
}

fn open(path: &Path) -> Result<Buffer> {
    let batch = Buffer::map(path)?;
    if !is_whole(batch.len() as u64) {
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

/// Warns if the numbers of the training batches skip one.
fn warn_of_gaps(paths: &[PathBuf], request: &Request) {
    let number =
        |path: &PathBuf| path.file_stem()?.to_str()?.strip_prefix("data_batch_")?.parse::<u16>().ok();
    for pair in paths.windows(2) {
        if let (Some(before), Some(after)) = (number(&pair[0]), number(&pair[1]))
            && after.saturating_sub(before) > 1
        {
            let skipped = pair[0].with_file_name(format!("data_batch_{}.bin", before + 1));
            request.warn(format!("{} is missing, so its rows are not used", skipped.display()));
        }
    }
}

fn class_names(batch: &Path, request: &Request) -> Result<Vec<String>> {
    let path = batch.with_file_name(NAMES);
    let text = match std::fs::read_to_string(&path) {
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => {
            request.note(format!("there is no {}, so the classes are called 0 to 9", path.display()));
            return Ok((0..CLASSES).map(|class| class.to_string()).collect());
        }
        text => text.map_err(Error::io(&path))?,
    };
    let lines = text.trim_start_matches('\u{feff}').split(['\n', '\r']).map(str::trim);
    let names: Vec<String> = lines.filter(|line| !line.is_empty()).map(str::to_owned).collect();
    if names.len() > CLASSES {
        refuse!(
            Data,
            "{}: there are {} names for {CLASSES} classes; keep one a line and nothing else",
            path.display(),
            names.len()
        );
    }
    if let Some((_, name)) = names.iter().enumerate().find(|(at, name)| names[..*at].contains(name)) {
        refuse!(Data, "{}: the class {name:?} is named twice; give one name a line", path.display());
    }
    Ok(names)
}
