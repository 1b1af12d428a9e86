//! Columns that are stored in the names of folders, as Hive, Spark and pandas write `city=Oslo/part-0.parquet`.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use percent_encoding::percent_decode_str;

use super::cell::Kind;
use crate::io::text::RowFile;

/// How an empty cell is written.
const EMPTY: &str = "__HIVE_DEFAULT_PARTITION__";

/// A column with one value in all rows of a file.
pub(super) struct Partition {
    pub name: String,
    pub value: String,
    /// Judged from the values of all files.
    pub kind: Kind,
}

/// The partition columns of each file. A folder such as `run=3` may merely hold the whole table, so a key
/// is a column only if its value differs among the files, or if it is `expected` by the user or the model.
pub(super) fn find(sources: &[RowFile], expected: &dyn Fn(&str) -> bool) -> Vec<Vec<Partition>> {
    let files: Vec<_> = sources.iter().map(|source| keys_and_values(&source.path)).collect();
    let mut counts: HashMap<&str, BTreeMap<&str, usize>> = HashMap::new();
    for (name, value) in files.iter().flatten() {
        *counts.entry(name).or_default().entry(value).or_default() += 1;
    }
    let columns = counts.into_iter().filter(|(name, values)| values.len() > 1 || expected(name));
    let kinds: HashMap<&str, Kind> =
        columns.map(|(name, values)| (name, Kind::of(values.into_iter()))).collect();
    let partition = |(name, value): &(String, String)| {
        Some(Partition { kind: *kinds.get(name.as_str())?, name: name.clone(), value: value.clone() })
    };
    files.iter().map(|file| file.iter().filter_map(partition).collect()).collect()
}

fn keys_and_values(path: &Path) -> Vec<(String, String)> {
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let folders = path.parent().into_iter().flatten();
    let pairs =
        folders.filter_map(|folder| folder.to_str()?.split_once('=')).filter(|(key, _)| !key.is_empty());
    pairs.map(|(key, value)| (decode(key), decode(if value == EMPTY { "" } else { value }))).collect()
}
