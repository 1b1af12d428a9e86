//! JSON Lines as CSV: a row for each object, and a column for each key that any object has.
//!
//! The text of each value is copied, so that a number is parsed only once. serde_json checks all but plain strings.

use std::borrow::Cow;
use std::io::Write;
use std::ops::Range;

use rayon::prelude::*;
use serde::de::IgnoredAny;
use serde_json::{Deserializer, Map, Value};

use super::RowFile;
use super::unpack::check_growth;
use crate::error::refuse;
use crate::io::lines::{self, BYTE_ORDER_MARK, Portion, find_any};
use crate::io::parallel::in_order;
use crate::io::words::Words;
use crate::{Error, Result};

/// The most objects within each other, as in serde_json.
const DEEPEST: usize = 128;

pub(super) fn convert(file: &mut RowFile) -> Result<()> {
    let source = file.clone();
    let pieces = lines::pieces(&source, 0, Portion::Block)?;
    let mut keys = Words::default();
    // The first piece nearly always has every key. If not, the first pass finds the others.
    let first = pieces.first().map(|piece| Piece::read(&source, piece.clone(), &keys)).transpose()?;
    let first = first.unwrap_or_default();
    keys.append(&first.new_keys);
    check_growth(source.size()?, first.rows * keys.names.len() as u64)?;
    loop {
        let known = keys.names.len();
        file.rewrite(|copy| write_table(&source, &pieces, &mut keys, copy))?;
        if keys.names.is_empty() {
            refuse!(
                Data,
                "there are no rows; each line must be an object such as {{\"x\": 1, \"label\": \"a\"}}"
            );
        }
        if keys.names.len() == known {
            return Ok(());
        }
    }
}

/// Writes the columns `keys`, and adds to them any other key that it meets.
fn write_table(
    source: &RowFile,
    pieces: &[Range<u64>],
    keys: &mut Words,
    copy: &mut (impl Write + Send),
) -> Result<()> {
    let mut write = |pieces: &[Piece]| {
        let written = pieces.iter().try_for_each(|piece| copy.write_all(piece.csv.as_bytes()));
        written.map_err(Error::io(&std::env::temp_dir()))
    };
    let header: Vec<String> = keys.names.iter().map(|name| quoted(name)).collect();
    let mut ready = vec![Piece { csv: header.join(",") + "\n", ..Piece::default() }];
    let (size, mut rows, mut new_keys) = (source.size()?, 0, Words::default());
    for pieces in pieces.chunks(lines::pieces_at_a_time()) {
        // One thread writes the last pieces while the others convert the next.
        let convert = || in_order(pieces.par_iter().map(|piece| Piece::read(source, piece.clone(), keys)));
        let (written, converted) = rayon::join(|| write(&ready), convert);
        ready = written.and(converted)?;
        for piece in &ready {
            new_keys.append(&piece.new_keys);
            rows += piece.rows;
            // Every row gets a separator for every key.
            check_growth(size, rows * (keys.names.len() + new_keys.names.len()) as u64)?;
        }
    }
    keys.append(&new_keys);
    write(&ready)
}

/// Some lines, converted.
#[derive(Default)]
struct Piece {
    csv: String,
    rows: u64,
    /// The keys that were left out, since they are not yet columns.
    new_keys: Words,
}

impl Piece {
    fn read(file: &RowFile, bytes: Range<u64>, keys: &Words) -> Result<Self> {
        let text = file.read_piece(bytes.clone())?;
        let mut piece = Self { csv: String::with_capacity(text.len()), ..Self::default() };
        let (mut cells, mut start) = (vec![Cow::Borrowed(""); keys.names.len()], 0);
        for end in memchr::memchr2_iter(b'\n', b'\r', &text).chain([text.len()]) {
            let (line, offset) = (&text[start..end], bytes.start + start as u64);
            start = end + 1;
            let line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line).trim_ascii();
            if line.is_empty() {
                continue;
            }
            let mut add = |key: &str, cell| match keys.find(key.as_bytes()) {
                Some(column) => cells[column as usize] = cell,
                None => drop(piece.new_keys.code(key)),
            };
            if str::from_utf8(line).ok().and_then(|line| object(line, &[], &mut add)) != Some("") {
                return Err(malformed(line, lines::line_number(file, offset)));
            }
            for (column, cell) in cells.iter_mut().enumerate() {
                piece.csv += if column > 0 { "," } else { "" };
                piece.csv += &std::mem::take(cell);
            }
            // A blank line would be no row.
            piece.csv += if keys.names.len() == 1 && piece.csv.ends_with('\n') { "\"\"\n" } else { "\n" };
            piece.rows += 1;
            check_growth(text.len() as u64, piece.csv.len() as u64)?;
        }
        Ok(piece)
    }
}

fn malformed(line: &[u8], number: u64) -> Error {
    let cause = serde_json::from_slice::<Map<String, Value>>(line).err();
    let cause = cause.map_or("it is malformed".to_owned(), |cause| cause.to_string().replace("line 1 ", ""));
    Error::Data(
        format!("line {number} is not a JSON object ({cause}); write one whole object on each line").into(),
    )
}

/// Calls `add` with each key and CSV cell of the object that `text` starts with, and returns what follows it.
/// An object within the `outer` keys gives columns such as `user.age`.
fn object<'a>(text: &'a str, outer: &[&str], add: &mut impl FnMut(&str, Cow<'a, str>)) -> Option<&'a str> {
    let mut rest = after(text, '{').filter(|_| outer.len() < DEEPEST)?;
    if let Some(rest) = after(rest, '}') {
        return Some(rest);
    }
    loop {
        let (key, tail) = key(rest)?;
        let tail = after(tail, ':')?;
        let path = || [outer, &[&*key]].concat();
        if tail.starts_with('{') {
            rest = object(tail, &path(), add)?;
        } else {
            let value;
            (value, rest) = cell(tail)?;
            if outer.is_empty() { add(&key, value) } else { add(&path().join("."), value) }
        }
        match after(rest, ',') {
            Some(next) => rest = next,
            None => return after(rest, '}'),
        }
    }
}

/// What follows a `mark` at the start of `text`, less any spaces.
#[inline]
fn after(text: &str, mark: char) -> Option<&str> {
    Some(text.trim_ascii_start().strip_prefix(mark)?.trim_ascii_start())
}

/// The string without escapes that `text` starts with, in its quotes, and what follows it.
#[inline]
fn plain_string(text: &str) -> Option<(&str, &str)> {
    let bytes = Some(text.as_bytes()).filter(|bytes| bytes.first() == Some(&b'"'))?;
    let end = find_any(bytes, 1, *b"\"\\");
    (bytes.get(end) == Some(&b'"')).then(|| text.split_at(end + 1))
}

/// The text of the value that `text` starts with, and what follows it.
#[inline]
fn any_value(text: &str) -> Option<(&str, &str)> {
    let mut values = Deserializer::from_str(text).into_iter::<IgnoredAny>();
    values.next()?.ok()?;
    Some(text.split_at(values.byte_offset()))
}

#[inline]
fn key(text: &str) -> Option<(Cow<'_, str>, &str)> {
    if let Some((json, rest)) = plain_string(text) {
        return Some((json[1..json.len() - 1].into(), rest));
    }
    let (json, rest) = any_value(text)?;
    Some((Cow::Owned(serde_json::from_str(json).ok()?), rest))
}

/// A value as a CSV cell, and what follows it. A list stays one cell, as the table reader takes it.
#[inline]
fn cell(text: &str) -> Option<(Cow<'_, str>, &str)> {
    if let Some((json, rest)) = plain_string(text) {
        return Some((json.into(), rest));
    }
    // Python writes a missing number so, though it is not JSON.
    if let Some(rest) = text.strip_prefix("NaN") {
        return Some(("".into(), rest));
    }
    let (json, rest) = any_value(text)?;
    let cell = match json.as_bytes().first()? {
        b'n' => "".into(),
        b'"' => quoted(&serde_json::from_str::<String>(json).ok()?).into(),
        b'[' if json.contains('\\') => quoted(&serde_json::from_str::<Value>(json).ok()?.to_string()).into(),
        b'[' => quoted(json).into(),
        _ => json.into(),
    };
    Some((cell, rest))
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('"', "\"\""))
}
