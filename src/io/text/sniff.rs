//! Telling a file's format from its first bytes, where its name does not.

use super::labelled_lines;
use crate::Result;
use crate::error::refuse;
use crate::io::form::FORMS;
use crate::io::options::Format;
use crate::message::option;

/// The words of a line that are looked at. The end of a long line may be cut off.
const WORDS: usize = 20;
/// A file with a zero among this many first bytes is not text.
const BINARY_BYTES: usize = 16 << 10;

pub(super) fn binary_format(head: &[u8]) -> Option<Format> {
    match head {
        [b'P', b'A', b'R', b'1', 0x15, ..] => Some(Format::Parquet),
        [b'P', b'K', 3, 4, ..] if memchr::memmem::find(head, b"xl/").is_some() => Some(Format::Xlsx),
        _ => None,
    }
}

/// The first line that could hold a feature decides, since a table's header or row is never all `INDEX:VALUE`.
pub(super) fn text_format(head: &[u8]) -> Result<Format> {
    if head[..head.len().min(BINARY_BYTES)].contains(&0) {
        refuse!(
            Data,
            [
                "this is not text, and its name tells no format; pass {FORMS}, or give its ",
                option("encoding")
            ]
        );
    }
    let head = String::from_utf8_lossy(head);
    let text = head.trim_start_matches('\u{feff}').trim_start();
    let text = text
        .strip_prefix('[')
        .filter(|rest| rest.trim_start().starts_with('{'))
        .map_or(text, str::trim_start);
    if text.strip_prefix('{').is_some_and(|rest| rest.trim_start().starts_with('"')) {
        return Ok(Format::Jsonl);
    }
    let mut lines = text.split(['\n', '\r']).map(|line| {
        let data = line.split('#').next().unwrap_or_default();
        data.split_ascii_whitespace().take(WORDS).collect::<Vec<_>>()
    });
    // A LIBSVM row of zeros is only a label.
    let is_label = |word: &str| word.split(',').all(|part| part.parse::<f64>().is_ok());
    let telling = lines.find(|words| words.len() > 1 || words.iter().any(|word| !is_label(word)));
    let is_libsvm =
        telling.is_some_and(|words| words[usize::from(words.len() > 1)..].iter().all(|word| is_entry(word)));
    Ok(match () {
        () if is_libsvm => Format::Libsvm,
        () if labelled_lines::are_labelled(&head) => Format::Lines,
        () => Format::Csv,
    })
}

fn is_entry(word: &str) -> bool {
    word.split_once(':').is_some_and(|(index, value)| {
        index == "qid" || (index.parse::<u64>().is_ok() && value.parse::<f64>().is_ok())
    })
}
