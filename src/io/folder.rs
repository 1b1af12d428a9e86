//! What a folder holds: its form, its splits, its classes and its stray files.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::cifar;
use super::form::{FORMS, Form};
use super::options::Format;
use super::quote::quote_some;
use super::request::Request;
use super::source::{Entry, Source};
use crate::error::refuse;
use crate::message::{message, option};
use crate::{Error, Result};

/// The keys of partitions whose values are splits.
const SPLIT_KEYS: [&str; 4] = ["split", "set", "subset", "dataset"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Split {
    Train,
    Validation,
    Test,
}

impl Split {
    fn called(word: &str) -> Option<Self> {
        match word.to_ascii_lowercase().as_str() {
            "train" | "training" => Some(Self::Train),
            "val" | "valid" | "validation" => Some(Self::Validation),
            "test" | "testing" => Some(Self::Test),
            _ => None,
        }
    }

    /// The split that the last telling word of a path names, as in `data/train-00001.parquet`. A
    /// partition such as `transport=train` is data, unless its key speaks of splits.
    fn of_shard(path: &Path) -> Option<Self> {
        let is_data = |folder: &str| {
            folder
                .split_once('=')
                .is_some_and(|(key, _)| !SPLIT_KEYS.contains(&key.to_ascii_lowercase().as_str()))
        };
        let folders = path.parent()?.iter().map(|name| name.to_string_lossy());
        let names =
            folders.filter(|name| !is_data(name)).chain(path.file_name().map(|name| name.to_string_lossy()));
        names
            .rev()
            .find_map(|name| name.rsplit(|letter: char| !letter.is_alphabetic()).find_map(Self::called))
    }
}

/// Finds the data files under `root` and their splits, and warns of those that it leaves out.
pub(super) fn survey(root: &Path, request: &Request) -> Result<Source> {
    let mut files = list(root)?;
    if let Some(labels) = request.options.labels.as_ref().and_then(|path| path.canonicalize().ok()) {
        files.retain(|file| root.join(file).canonicalize().ok().as_ref() != Some(&labels));
    }
    let (unfinished, files): (Vec<_>, Vec<_>) = files.into_iter().partition(|file| is_writers_own(file));
    warn_of_left_out(root, &unfinished, "in folders whose names start with `_`", request);
    let forms: Vec<_> = forms(&files, request.options.format);
    let form = main_form(&forms).map_err(|error| error.in_file(root))?;
    let (mut wanted, mut stray) = (Vec::new(), Vec::new());
    for (file, its_form) in files.into_iter().zip(forms) {
        if its_form == Some(form) {
            wanted.push(file);
        } else if !is_paperwork(&file) {
            stray.push(file);
        }
    }
    warn_of_left_out(root, &stray, &format!("not among the {}", form.name()), request);
    Ok(sort_into_splits(root, wanted, form, request))
}

/// Files of no split are for training, and validation files for testing, unless others say that they are.
/// Within a split, `part-2` comes before `part-10`.
pub(super) fn sort_into_splits(
    root: &Path,
    mut files: Vec<PathBuf>,
    form: Form,
    request: &Request,
) -> Source {
    files.sort_by_cached_key(|file| natural_key(file.as_os_str().as_encoded_bytes()));
    let splits = match form {
        Form::Pictures => picture_splits(&files),
        _ => files.iter().map(|file| Split::of_shard(file)).collect(),
    };
    let has = |split| splits.contains(&Some(split));
    let unmarked_train = !has(Split::Train);
    let test = if has(Split::Test) { Split::Test } else { Split::Validation };
    let mut source = Source { form, train: Vec::new(), test: Vec::new() };
    let mut unused = Vec::new();
    for (file, &split) in files.into_iter().zip(&splits) {
        let class = top_folder(&file, usize::from(split.is_some())).filter(|_| form == Form::Pictures);
        let entry = Entry { class, ..Entry::new(root.join(&file)) };
        match split {
            Some(Split::Train) => source.train.push(entry),
            None if unmarked_train => source.train.push(entry),
            Some(split) if split == test => source.test.push(entry),
            _ => unused.push(file),
        }
    }
    warn_of_left_out(root, &unused, "in neither the training nor the test split", request);
    source
}

/// Whether a folder of this name holds a split or a partition of a data set.
#[cfg(feature = "hub")]
pub(super) fn divides_rows(folder: &str) -> bool {
    Split::called(folder).is_some() || folder.contains('=')
}

/// Warns if files named one by one, perhaps by a wildcard, mix test rows into the training rows.
pub(super) fn warn_of_test_files<'a>(files: impl Iterator<Item = &'a Path>, request: &Request) {
    let files = files.filter_map(|file| file.file_name().map(Path::new));
    let is_test = |file: &&Path| Split::of_shard(file) == Some(Split::Test);
    let (test, other): (Vec<_>, Vec<_>) = files.partition(is_test);
    if !test.is_empty() && !other.is_empty() {
        let test = quote_some(test.iter().map(|file| file.to_string_lossy()));
        request.warn(message![
            "training on {test} too; pass the folder, or use ",
            option("Purpose::Evaluate"),
            ", to hold test rows out"
        ]);
    }
}

/// Every file that is not hidden, relative to `root`.
fn list(root: &Path) -> Result<Vec<PathBuf>> {
    let hidden = |name: &[u8]| name.starts_with(b".") || name == b"__MACOSX";
    let walk = WalkDir::new(root).follow_links(true).min_depth(1).sort_by_file_name().into_iter();
    let mut files = Vec::new();
    for entry in walk.filter_entry(|entry| !hidden(entry.file_name().as_encoded_bytes())) {
        let entry = entry.map_err(|cause| {
            let path = cause.path().unwrap_or(root).to_owned();
            let cause = cause.into_io_error().unwrap_or_else(|| std::io::Error::other("links form a loop"));
            Error::Io { path, cause }
        })?;
        if entry.file_type().is_file() {
            files.push(entry.path().strip_prefix(root).unwrap_or(entry.path()).to_owned());
        }
    }
    Ok(files)
}

/// A name in which each run of digits follows its length, so that numbers sort by size.
fn natural_key(name: &[u8]) -> Vec<u8> {
    let mut key = Vec::with_capacity(name.len() + 8);
    for run in name.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
        if run[0].is_ascii_digit() {
            key.extend([b'0', run.len() as u8]);
        }
        key.extend(run);
    }
    key
}

/// The form of each file that may be data. Workbooks, JSON Lines and compressed files often accompany other
/// data, so they count only where there is none.
fn forms(files: &[PathBuf], format: Option<Format>) -> Vec<Option<Form>> {
    if let Some(format) = format {
        return files.iter().map(|file| (!is_paperwork(file)).then_some(format.into())).collect();
    }
    let is_plain = |file: &Path| {
        let extension = file.extension().unwrap_or_default();
        let mut others = ["xlsx", "jsonl", "ndjson"].into_iter().chain(Format::COMPRESSIONS);
        !others.any(|other| extension.eq_ignore_ascii_case(other))
    };
    let has_plain = files.iter().any(|file| is_plain(file) && Form::of(file).is_some());
    files.iter().map(|file| Form::of(file).filter(|_| !has_plain || is_plain(file))).collect()
}

/// Pictures if most data files are pictures, and otherwise the one form of the others.
fn main_form(forms: &[Option<Form>]) -> Result<Form> {
    let (pictures, others): (Vec<Form>, Vec<Form>) =
        forms.iter().flatten().partition(|&&form| form == Form::Pictures);
    if pictures.len() > others.len() {
        return Ok(Form::Pictures);
    }
    let Some(&form) = others.first() else {
        refuse!(
            Data,
            ["the folder holds no data of a known name; give its ", option("format"), ", or pass {FORMS}"]
        )
    };
    if let Some(other) = others.iter().find(|&&other| other != form) {
        let (form, other) = (form.name(), other.name());
        refuse!(Data, "the folder holds both {form} and {other}; name the files or the subfolder to use");
    }
    Ok(form)
}

/// The name of the folder that `file` lies in, `depth` levels down.
fn top_folder(file: &Path, depth: usize) -> Option<String> {
    Some(file.parent()?.iter().nth(depth)?.to_string_lossy().into_owned())
}

/// The split of each picture. A lone `train` beside `car` and `bus` is a class, not a split.
fn picture_splits(files: &[PathBuf]) -> Vec<Option<Split>> {
    let tops: Vec<Option<String>> = files.iter().map(|file| top_folder(file, 0)).collect();
    let splits: Vec<Option<Split>> = tops.iter().map(|top| Split::called(top.as_ref()?)).collect();
    let has = |split| splits.contains(&Some(split));
    let is_paired = has(Split::Train) && (has(Split::Test) || has(Split::Validation));
    let has_other_folders = tops.iter().zip(&splits).any(|(top, split)| top.is_some() && split.is_none());
    if has_other_folders && !is_paired { vec![None; files.len()] } else { splits }
}

/// Whether a file is in a folder such as Spark's `_temporary`. A class of pictures may have any name.
fn is_writers_own(file: &Path) -> bool {
    let mut folders = file.parent().into_iter().flatten().map(|name| name.as_encoded_bytes());
    folders.any(|name| name.starts_with(b"_") && !name.contains(&b'='))
        && Form::of(file) != Some(Form::Pictures)
}

/// Whether a file describes the data or the folder, and so is no surprise.
fn is_paperwork(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    ["readme", "license", "thumbs.db", "desktop.ini", "_success", cifar::NAMES]
        .iter()
        .any(|start| name.starts_with(start))
}

fn warn_of_left_out(root: &Path, files: &[PathBuf], reason: &str, request: &Request) {
    if !files.is_empty() {
        let names = quote_some(files.iter().map(|file| file.to_string_lossy()));
        request.warn(format!("{}: left out {} file(s) {reason}: {names}", root.display(), files.len()));
    }
}
