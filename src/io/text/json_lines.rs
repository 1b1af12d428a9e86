//! JSON Lines as CSV: a row for each object, and a column for each key that any object has.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read};

use serde_json::{Map, Value};

use super::RowFile;
use super::unpack::check_growth;
use crate::error::refuse;
use crate::io::lines::LONGEST_ROW;
use crate::{Error, Result};

pub(super) fn convert(file: &mut RowFile) -> Result<()> {
    let (source, size) = (file.clone(), file.size()?);
    let (mut names, mut columns, mut rows) = (Vec::new(), HashMap::new(), 0);
    for_each_row(&source, |cells| {
        for (name, _) in cells {
            columns.entry(name).or_insert_with_key(|name: &String| {
                names.push(name.clone());
                names.len() - 1
            });
        }
        rows += 1;
        // Every row gets a separator for every key.
        check_growth(size, rows * names.len() as u64)
    })?;
    if names.is_empty() {
        refuse!(
            Data,
            "there are no rows; each line must be an object such as {{\"x\": 1, \"label\": \"a\"}}"
        );
    }
    let failure = |cause: csv::Error| Error::io(&std::env::temp_dir())(cause.into());
    file.rewrite(|copy| {
        let mut writer = csv::Writer::from_writer(copy);
        writer.write_record(&names).map_err(failure)?;
        for_each_row(&source, |cells| {
            let mut row = vec![String::new(); names.len()];
            for (name, text) in cells {
                row[columns[&name]] = text;
            }
            writer.write_record(row).map_err(failure)
        })?;
        writer.flush().map_err(|cause| failure(cause.into()))
    })
}

/// Calls `visit` with the names and texts of each line's cells.
fn for_each_row(file: &RowFile, mut visit: impl FnMut(Vec<(String, String)>) -> Result<()>) -> Result<()> {
    let (mut reader, mut line) = (BufReader::with_capacity(64 << 10, file.all()?), Vec::new());
    for number in 1u64.. {
        line.clear();
        if reader.by_ref().take(LONGEST_ROW).read_until(b'\n', &mut line).map_err(Error::io(&file.path))? == 0
        {
            break;
        }
        let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
        if text.is_empty() {
            continue;
        }
        let object = serde_json::from_slice(text).or_else(|cause| {
            let cause = cause.to_string().replace("line 1 ", "");
            refuse!(Data, "line {number} is not a JSON object ({cause}); write one whole object on each line")
        })?;
        let mut cells = Vec::new();
        flatten("", object, &mut cells);
        visit(cells)?;
    }
    Ok(())
}

/// An inner object gives columns such as `user.age`. A list stays one cell, as the table reader takes it.
fn flatten(prefix: &str, object: Map<String, Value>, cells: &mut Vec<(String, String)>) {
    for (key, value) in object {
        let name = if prefix.is_empty() { key } else { format!("{prefix}.{key}") };
        match value {
            Value::Object(inner) => flatten(&name, inner, cells),
            Value::Null => cells.push((name, String::new())),
            Value::String(text) => cells.push((name, text)),
            other => cells.push((name, other.to_string())),
        }
    }
}
