//! Pictures, from files or from Parquet, decoded on all cores straight into one buffer of bytes.

mod decode;
pub(super) mod parquet;

use std::path::Path;
use std::sync::Mutex;

use decode::CHANGES;
use rayon::prelude::*;

use super::request::{Request, describe_shape, in_order, picture_rows, zeros};
use super::source::Entry;
use crate::error::refuse;
use crate::{Dataset, Error, Event, ImageShape, Matrix, Result, Schema, Targets};

/// How many pictures' headers decide the stored shape.
const SAMPLE: usize = 256;
/// The most bytes in a picture file.
const LARGEST_FILE: u64 = 1 << 30;

pub(super) fn read(entries: &[Entry], request: &Request) -> Result<Dataset> {
    let in_first = |error: Error| error.in_file(&entries[0].path);
    let own = &entries[request.own_rows(entries.len()).map_err(in_first)?];
    let (mut names, mut labels) = (Vec::<String>::new(), Vec::new());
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
            labels.push(names.len() as u32 - 1);
        }
    }
    let targets = request.targets(&names, labels).map_err(in_first)?;

    let count = entries.len().min(SAMPLE);
    let measure = |at: usize| with_file(&entries[at * entries.len() / count].path, decode::measure);
    let sample = || in_order((0..count).into_par_iter().map(measure));
    let painter = Painter::new(request, &entries[0].path, own.len(), sample)?;
    let mut pixels = zeros(own.len(), painter.shape.features()).map_err(in_first)?;
    let rows = pixels.par_chunks_mut(painter.shape.features()).zip(own);
    first_error(rows.map(|(row, entry)| with_file(&entry.path, |bytes| painter.paint(bytes, row))))?;
    painter
        .finish(pixels, targets)?
        .with_row_names(own.iter().map(|entry| entry.path.display().to_string()).collect())
}

fn with_file<T>(path: &Path, read: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
    if path.metadata().map_err(Error::io(path))?.len() > LARGEST_FILE {
        refuse!(Data, "{}: a picture file may have {LARGEST_FILE} bytes at most; shrink it", path.display());
    }
    read(&std::fs::read(path).map_err(Error::io(path))?).map_err(|error| error.in_file(path))
}

fn first_error(results: impl ParallelIterator<Item = Result<()>>) -> Result<()> {
    results.find_map_first(Result::err).map_or(Ok(()), Err)
}

/// Decodes pictures to one shape, from any thread, and tells the user what that took.
struct Painter<'a> {
    request: &'a Request<'a>,
    shape: ImageShape,
    total: usize,
    /// Pictures done, and how many needed each of [`CHANGES`].
    counts: Mutex<(usize, [usize; CHANGES.len()])>,
}

impl<'a> Painter<'a> {
    /// Takes the model's shape if it has one, and otherwise one that suits the sample.
    fn new(
        request: &'a Request<'a>,
        path: &Path,
        total: usize,
        sample: impl FnOnce() -> Result<Vec<ImageShape>>,
    ) -> Result<Self> {
        let shape = match request.inputs().map(|inputs| (&inputs.schema, inputs.features)) {
            Some((&Schema::Image(shape), _)) => shape,
            Some((_, features)) => sample()?.into_iter().find(|shape| shape.features() == features).ok_or_else(|| {
                Error::Data(format!(
                    "{}: the model takes {features} features and was not trained on pictures; pass data of \
                     the kind it was trained on",
                    path.display()
                ))
            })?,
            None => decode::common_shape(sample()?),
        };
        let sides = 1..1 << 16;
        if !(matches!(shape.channels, 1 | 3) && sides.contains(&shape.height) && sides.contains(&shape.width))
        {
            refuse!(
                Model,
                "no picture can be brought to {shape:?}; it needs 1 or 3 channels and sides of 1 to 65,535"
            );
        }
        Ok(Self { request, shape, total, counts: Mutex::default() })
    }

    fn paint(&self, bytes: &[u8], row: &mut [u8]) -> Result<()> {
        let changes = decode::decode(bytes, self.shape, row)?;
        let (done, counts) = &mut *self.counts.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        counts.iter_mut().zip(changes).for_each(|(count, changed)| *count += usize::from(changed));
        *done += 1;
        if done.is_multiple_of(self.total.div_ceil(200)) || *done == self.total {
            let (done, total) = (*done as u64, self.total as u64);
            (self.request.observer)(Event::Step { job: "decoding pictures", done, total });
        }
        Ok(())
    }

    fn finish(self, pixels: Vec<u8>, targets: Targets) -> Result<Dataset> {
        let (_, counts) = self.counts.into_inner().unwrap_or_else(|poisoned| poisoned.into_inner());
        let made = counts.iter().zip(CHANGES).filter(|(count, _)| **count > 0);
        let changes: Vec<String> = made.map(|(count, change)| format!("{count} {change}")).collect();
        if !changes.is_empty() {
            let (total, shape) = (self.total, describe_shape(self.shape));
            self.request.note(&format!("read {total} as {shape}: {}", changes.join(", ")));
        }
        Ok(picture_rows(Matrix::from_vec(pixels, self.shape.features())?, self.shape, targets))
    }
}
