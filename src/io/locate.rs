//! From the names that a user gave to the files of each split.

use std::path::Path;

use super::folder;
use super::form::{FORMS, Form};
use super::request::Request;
use super::source::{Entry, Source};
use super::text::STANDARD_INPUT;
use crate::error::refuse;
use crate::{Error, Result};

/// Gathers the shards that `names` stand for.
pub(super) fn find(names: &[impl AsRef<Path>], request: &Request) -> Result<Source> {
    let Some((first, others)) = names.split_first() else { refuse!(Data, "no data given; pass {FORMS}") };
    let first = first.as_ref();
    let mut all = named(first, request)?;
    for name in others.iter().map(AsRef::as_ref) {
        let more = named(name, request)?;
        if more.form != all.form || all.form.is_public() {
            refuse!(
                Data,
                "{} ({}) and {} ({}) cannot be shards of one data set; pass files of one form",
                first.display(),
                all.form.name(),
                name.display(),
                more.form.name()
            );
        }
        all.train.extend(more.train);
        all.test.extend(more.test);
    }
    if !others.is_empty() && all.form != Form::Pictures && request.is_training() {
        let files = names.iter().map(AsRef::as_ref).filter(|name| name.is_file());
        folder::warn_of_test_files(files, request);
    }
    Ok(all)
}

/// The public data set, folder or file of this name.
fn named(path: &Path, request: &Request) -> Result<Source> {
    if let Some(name @ ("digits" | "cifar10")) = path.to_str() {
        if path.exists() {
            request.warn(format!("`{name}` is the public data set; for the local one, write ./{name}"));
        }
        let form = match name {
            "digits" => Form::Digits,
            #[cfg(feature = "hub")]
            "cifar10" => Form::Hub,
            _ => refuse!(Hub, "`{name}` needs the `hub` feature; or pass the folder of a local copy"),
        };
        return Ok(Source { form, train: vec![Entry::new("train")], test: vec![Entry::new("test")] });
    }
    if let Some(address) = path.to_str().filter(|name| name.starts_with("hf://")) {
        #[cfg(feature = "hub")]
        return super::hub::dataset::locate(address, request);
        #[cfg(not(feature = "hub"))]
        refuse!(Hub, "{address} needs the `hub` feature; or pass the folder of a local copy");
    }
    if path == Path::new(STANDARD_INPUT) {
        return file(path, request);
    }
    let metadata = match path.metadata() {
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => {
            refuse!(Data, "{}: there is no such file or folder; pass {FORMS}", path.display())
        }
        found => found.map_err(Error::io(path))?,
    };
    if metadata.is_dir() {
        return folder::survey(path, request);
    }
    file(path, request)
}

/// One file, whose form follows from the options, or else its name, or else its contents.
fn file(path: &Path, request: &Request) -> Result<Source> {
    if request.share.size > 1 && !path.is_file() {
        refuse!(Options, "{}: a pipe cannot be read by several processes; save it as a file", path.display());
    }
    let mut entry = Entry::new(path);
    let form = match request.options.format.map(Form::from).or(Form::of(path)) {
        Some(form) => form,
        None => entry.opened.insert(entry.open(request)?).format.into(),
    };
    Ok(Source { form, train: vec![entry], test: Vec::new() })
}
