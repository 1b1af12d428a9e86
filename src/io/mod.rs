//! Reading users' data: built-in and Hub data sets, arrays, pictures, tables and LIBSVM files.
//!
//! A source is a file, a folder, `-` for standard input, `digits`, `cifar10` or `hf://datasets/OWNER/NAME`.
//! Several sources of one form are shards of one data set. `docs/data.md` describes every form.
//!
//! ```
//! use candle_linear::io::{self, Purpose, ReadOptions};
//! let options = ReadOptions::default();
//! let train = io::read_training(&["digits"], &options, &|_| {})?.train;
//! let test = io::read(&["digits"], Purpose::Evaluate(&train.inputs()), &options, &|_| {})?;
//! assert_eq!(train.rows() + test.rows(), 1797);
//! # Ok::<(), candle_linear::Error>(())
//! ```

// Which files to read, and how.
mod folder;
mod form;
mod locate;
mod options;
mod request;
mod share;
mod source;

// A model applied to rows as they are read.
mod apply;
mod blocks;

// Texts and pictures through a pretrained network.
#[cfg_attr(not(feature = "encoders"), path = "embed/absent.rs")]
mod embed;

// A reader for each form.
mod arrays;
mod cifar;
mod digits;
#[cfg(feature = "hub")]
mod hub;
mod libsvm;
mod pictures;
mod table;

// What the readers have in common.
mod guard;
mod labels;
mod lines;
mod mismatch;
mod parallel;
mod parquet_file;
mod pixels;
mod quote;
mod spelling;
mod text;
mod words;

use std::fs::File;
use std::io::Write;
use std::path::Path;

pub use apply::Block;
use embed::Embedder;
#[cfg(feature = "encoders")]
pub use embed::{embed_files, save_embeddings};
use form::Form;
#[cfg(feature = "hub")]
pub use hub::fetch_model_file;
pub use options::{Format, Purpose, ReadOptions};
use rayon::prelude::*;
use request::Request;
pub use share::Share;
use source::{Entry, Source};

use crate::error::refuse;
use crate::message::{message, option};
use crate::system::files;
use crate::{Dataset, Error, Observer, Result, Schema};

/// The rows to train on, and those that the source sets aside for testing.
#[derive(Clone, Debug)]
pub struct Splits {
    /// The training rows.
    pub train: Dataset,
    /// The test rows, if the source has any.
    pub test: Option<Dataset>,
}

/// Reads training rows, and the sources' own test split if they have one.
///
/// With [`ReadOptions::share`], only that share of the training rows is kept, and only rank 0 reads
/// the test split.
pub fn read_training(
    sources: &[impl AsRef<Path>],
    options: &ReadOptions,
    observer: Observer,
) -> Result<Splits> {
    let request = Request::new(Purpose::Train, options, observer)?;
    let source = locate::find(sources, &request)?;
    let embedder = Embedder::open(Purpose::Train, options, None, observer)?;
    read_splits(&source, &request.with(embedder.as_ref()))
}

fn read_splits(source: &Source, request: &Request) -> Result<Splits> {
    let train = read_split(source.form, source.training()?, request)?;
    let mut test = None;
    if !source.test.is_empty() && request.share.rank == 0 {
        if let Some(reason) = source.why_untestable(request) {
            request.warn(message!["the test split is not used, because ", reason]);
        } else {
            let inputs = train.inputs();
            let request = Request::new(Purpose::Evaluate(&inputs), request.options, request.observer)?
                .with(request.embedder);
            test = Some(read_split(source.form, &source.test, &request)?);
        }
    }
    Ok(Splits { train, test })
}

/// Reads one set of rows. To evaluate or predict, that is the sources' test split if they have one.
pub fn read(
    sources: &[impl AsRef<Path>],
    purpose: Purpose,
    options: &ReadOptions,
    observer: Observer,
) -> Result<Dataset> {
    let request = Request::new(purpose, options, observer)?;
    let source = locate::find(sources, &request)?;
    let embedder = Embedder::open(purpose, options, None, observer)?;
    read_split(source.form, source.split_for(&request)?, &request.with(embedder.as_ref()))
}

/// Has `write` write a file, which replaces any at `path` only once it is complete. A device or a named pipe is
/// written directly.
pub fn write_file(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    if path.metadata().is_ok_and(|old| !old.is_file()) {
        return write(&mut File::create(path).map_err(Error::io(path))?);
    }
    files::check_writable(path)?;
    files::replace_with(path, |mut file| write(&mut file))
}

/// Says whether [`write_file`] could write to `path`, so that no work is wasted.
pub fn check_writable(path: &Path) -> Result<()> {
    if path.metadata().is_ok_and(|old| !old.is_file() && !old.is_dir()) {
        Ok(())
    } else {
        files::check_writable(path)
    }
}

/// The 1,797 handwritten 8×8 digits of Alpaydin and Kaynak (CC BY 4.0), with every fifth picture of
/// each digit set aside for testing. Ink counts from 0 to 16 become pixels from 0 to 255.
///
/// ```
/// let digits = candle_linear::io::digits();
/// assert_eq!((digits.train.rows(), digits.train.features().columns()), (1442, 64));
/// ```
pub fn digits() -> Splits {
    read_training(&["digits"], &ReadOptions::default(), &|_| {}).expect("the built-in digits are sound")
}

/// Hands one split to the reader for its form.
fn read_split(form: Form, entries: &[Entry], request: &Request) -> Result<Dataset> {
    let options = request.options;
    form.check_options(options)?;
    if request.embedder.is_some() && request.is_training() && matches!(form, Form::Arrays | Form::Libsvm) {
        refuse!(
            Options,
            [option("encoder"), " is for pictures and text, not for ", form.name(), "; leave it out"]
        );
    }
    let paths: Vec<_> = entries.iter().map(|entry| entry.path.clone()).collect();
    let open = || parallel::in_order(entries.par_iter().map(|entry| entry.open(request)));
    let mut data = match form {
        Form::Digits => digits::read(&paths[0].to_string_lossy(), request)?,
        #[cfg(feature = "hub")]
        Form::Hub => hub::cifar10::read(&paths[0].to_string_lossy(), request)?,
        Form::Pictures => pictures::files::read(entries, request)?,
        Form::Parquet if pictures::parquet::holds_pictures(&paths[0], request) => {
            pictures::parquet::read(&paths, request)?
        }
        Form::Batches => cifar::read(&paths, request)?,
        Form::Arrays => arrays::read(&paths, request)?,
        Form::Text | Form::Parquet => request.share.keep(table::read(&open()?, request)?)?,
        Form::Libsvm => request.share.keep(libsvm::read(&open()?, request)?)?,
    };
    if let Schema::Image(shape) = data.schema
        && let Some(embedder) = request.picture_embedder()?
    {
        let mut rows = embedder.rows(data.rows(), request.observer);
        rows.extend(data.rows(), |row| embedder.pixels(data.features.dense_row(row), shape))?;
        data = pixels::embedded_rows(rows.finish()?, embedder, data.targets);
    }
    if let Some(pairs) = options.pairs.as_ref().filter(|_| request.task().is_some()) {
        let ids = data.row_names().filter(|_| matches!(data.schema, Schema::Table(_)));
        let pairs = text::RowFile::open(pairs, None, options.encoding.as_deref(), request.observer)?;
        data.targets = table::read_pairs(&pairs, data.rows(), ids)?;
    }
    let checked =
        mismatch::check_features(&data, request).and_then(|()| mismatch::check_labels(&data, request));
    checked
        .map_err(|error| error.in_file(if form.is_public() { Path::new(form.name()) } else { &paths[0] }))?;
    Ok(data)
}
