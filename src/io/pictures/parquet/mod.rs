//! Pictures in Parquet files as the Hugging Face Hub writes them: a column of `{bytes, path}` and a
//! column of labels.

mod run;
mod shard;

use std::path::{Path, PathBuf};

use rayon::prelude::*;
use run::{Captions, Pictures, Run, runs};
use shard::{Shard, is_picture};

use super::painter::{Painter, SAMPLE};
use crate::io::form::Form;
use crate::io::guard::zeros;
use crate::io::labels;
use crate::io::options::ReadOptions;
use crate::io::parallel::in_order;
use crate::io::parquet_file::{ParquetFile, damaged};
use crate::io::pixels::embedded_rows;
use crate::io::quote::quote_some;
use crate::io::request::Request;
use crate::{Dataset, Error, Result, Schema, Targets};

/// Whether the file has a column of pictures that is meant to be the features. If not, it is a table.
pub(in crate::io) fn holds_pictures(path: &Path, request: &Request) -> bool {
    let wants_table = request.inputs().is_some_and(|inputs| matches!(inputs.schema, Schema::Table(_)));
    let has_pictures = |file: ParquetFile| {
        let mut fields = file.schema().fields().iter();
        fields.any(|field| is_picture(field) && !request.options.ignore.contains(field.name()))
    };
    !wants_table && ParquetFile::open(path).is_ok_and(has_pictures)
}

/// Decodes the files as consecutive rows of one data set, with a thread for each row group.
pub(in crate::io) fn read(paths: &[PathBuf], request: &Request) -> Result<Dataset> {
    Form::Pictures.check_options(&ReadOptions { label: Vec::new(), ..request.options.clone() })?;
    let open = |path| Shard::open(path, request).map_err(|error| error.in_file(path));
    let shards = paths.iter().map(PathBuf::as_path).map(open).collect::<Result<Vec<_>>>()?;
    let in_first = |error: Error| error.in_file(&paths[0]);
    let count = shards.iter().flat_map(|shard| shard.file.group_sizes()).fold(0, usize::saturating_add);
    if count > u32::MAX as usize {
        return Err(in_first(damaged(format!("it claims {count} rows"))));
    }
    let own = request.own_rows(count).map_err(in_first)?;
    let unused = shards[0].unused();
    if !unused.is_empty() && request.is_training() {
        request.note(format!("{}: columns not used: {}", paths[0].display(), quote_some(&unused)));
    }

    let runs = runs(&shards, own.clone());
    let (data, captions) = if let Some(embedder) = request.picture_embedder()? {
        let mut rows = embedder.rows(own.len(), request.observer);
        let mut embed =
            |all: Pictures| rows.extend(all.len(), |at| all.with(at, |bytes| embedder.picture(bytes)));
        let captions = runs.iter().map(|run| run.read(&mut embed)).collect::<Result<_>>()?;
        (embedded_rows(rows.finish()?, embedder, Targets::Unlabelled), captions)
    } else {
        paint(&shards, &runs, request)?
    };
    let targets = match Targets::classes(captions.iter().flat_map(|captions| &captions.labels)) {
        Targets::Classes { names, labels: codes } => {
            labels::from_codes(&names, codes, request).map_err(in_first)?
        }
        other => other,
    };
    let row_names = captions.into_iter().flat_map(|captions| captions.files).collect();
    Ok(Dataset { row_names, targets, ..data })
}

/// The pixels of this process's `own` runs, in a shape that suits all the `shards`.
fn paint(shards: &[Shard], own: &[Run], request: &Request) -> Result<(Dataset, Vec<Captions>)> {
    let (path, count) = (&shards[0].file.path, own.iter().map(|run| run.rows.len()).sum());
    let sample = || Ok(in_order(runs(shards, 0..SAMPLE).into_par_iter().map(|run| run.measure()))?.concat());
    let painter = Painter::new(request, path, count, sample)?;
    let mut pixels = zeros(count, painter.shape.features()).map_err(|error| error.in_file(path))?;
    let mut rest = pixels.as_mut_slice();
    let with_pixels =
        |run: &Run| rest.split_off_mut(..run.rows.len() * painter.shape.features()).unwrap_or_default();
    let parts: Vec<_> = own.iter().map(with_pixels).collect();
    let captions = in_order(own.par_iter().zip(parts).map(|(run, pixels)| run.paint(&painter, pixels)))?;
    Ok((painter.finish(pixels, Targets::Unlabelled)?, captions))
}

/// Whether a file of pictures has a column of labels.
#[cfg(feature = "encoders")]
pub(in crate::io) fn has_labels(path: &Path, request: &Request) -> bool {
    Shard::open(path, request).is_ok()
}
