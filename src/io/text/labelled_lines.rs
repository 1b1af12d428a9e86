//! Lines of `label text`, fastText's lines with `__label__` words, and lines of text alone, as a table.

use std::collections::HashSet;
use std::io::{BufRead, BufReader, Read, Write};

use super::RowFile;
use super::prose::mean_words;
use crate::error::refuse;
use crate::io::lines::{BYTE_ORDER_MARK, LONGEST_ROW};
use crate::io::options::Format;
use crate::io::request::Request;
use crate::io::spelling::{Lookup, fold};
use crate::io::words::utf8;
use crate::message::{message, setting};
use crate::{Column, Error, Result, Schema, TableSchema, Task};

/// What fastText writes before a label.
const MARK: &str = "__label__";
/// The separators of tables.
const SEPARATORS: [char; 4] = ['\t', ';', ',', '|'];

/// The lines of the start of a file that are whole, and neither blank nor a header.
fn whole_lines(head: &str) -> Vec<&str> {
    let whole =
        head.rsplit_once('\n').filter(|_| head.len() >= super::HEAD_BYTES).map_or(head, |(whole, _)| whole);
    whole
        .trim_start_matches('\u{feff}')
        .split(['\n', '\r'])
        .map(str::trim)
        .skip_while(|line| is_header(line))
        .filter(|line| !line.is_empty())
        .collect()
}

fn is_header(line: &str) -> bool {
    line.eq_ignore_ascii_case("label text")
}

/// The first word of a line, and the rest.
fn split(line: &str) -> (&str, &str) {
    line.split_once(char::is_whitespace).map_or((line, ""), |(label, text)| (label, text.trim_start()))
}

fn is_fasttext(lines: &[&str]) -> bool {
    lines.first().is_some_and(|line| line.split_whitespace().any(|word| word.starts_with(MARK)))
}

/// Whether the start of a file is fastText's, or is lines of one label and several words that are no table.
pub(super) fn are_labelled(head: &str) -> bool {
    let lines = whole_lines(head);
    if is_fasttext(&lines) {
        return true;
    }
    let (labels, texts): (Vec<&str>, Vec<&str>) = lines.iter().map(|line| split(line)).unzip();
    let are_numbers = labels.iter().all(|label| label.split(',').all(|part| part.parse::<f64>().is_ok()));
    let are_classes = !labels.iter().any(|label| label.contains(SEPARATORS) || label.contains('"'))
        && 2 * labels.iter().collect::<HashSet<_>>().len() <= labels.len();
    let goes_on = lines.len() > 1 || (lines.len() == 1 && head.len() >= super::HEAD_BYTES);
    goes_on && (are_numbers || are_classes) && mean_words(&texts) >= 2.0 && !is_table(&lines)
}

/// Whether one separator cuts every line into as many cells. Commas and spaces can do so to a few sentences, so
/// there must also be a number among the cells, or a separator without a space after it.
fn is_table(lines: &[&str]) -> bool {
    let cuts_evenly = |separator: char| {
        let count = lines[0].matches(separator).count();
        count > 0 && lines.iter().all(|line| line.matches(separator).count() == count)
    };
    let has_number = |line: &&str| line.split([' ', ',']).skip(1).any(|cell| cell.parse::<f64>().is_ok());
    let have_numbers = lines[1..].iter().all(has_number);
    SEPARATORS.into_iter().chain([' ']).filter(|&separator| cuts_evenly(separator)).any(|separator| {
        match separator {
            ' ' => have_numbers,
            ',' => {
                have_numbers
                    || lines
                        .iter()
                        .all(|line| split(line).1.matches(',').count() > line.matches(", ").count())
            }
            _ => true,
        }
    })
}

/// The file as a table, if it is lines of text. For a model whose one column is free text, so is any file whose
/// format was not named and that lacks the model's columns, and for rows that are only to be embedded, any that lacks
/// columns at all.
pub(in crate::io) fn as_table(file: &RowFile, request: &Request) -> Result<RowFile> {
    let model = match request.inputs().map(|inputs| &inputs.schema) {
        Some(Schema::Table(table))
            if matches!(table.columns[..], [Column::FreeText { .. } | Column::Embedding { .. }]) =>
        {
            Some(table)
        }
        _ => None,
    };
    let is_only_embedded =
        request.is_training() && request.embedder.is_some() && request.labelled_task().is_none();
    let may_be_lines = file.format == Format::Lines
        || (file.format == Format::Csv && file.is_guessed && (model.is_some() || is_only_embedded));
    if !may_be_lines {
        return Ok(file.clone());
    }
    let head = String::from_utf8_lossy(&file.head()?).into_owned();
    let lines = whole_lines(&head);
    let is_delimited =
        || model.map_or_else(|| has_any_columns(&lines, request), |table| has_columns(&lines, table));
    if file.format == Format::Csv && is_delimited() {
        return Ok(file.clone());
    }
    let first_word_is_label = !is_fasttext(&lines)
        && (request.labelled_task().is_some()
            || (file.format == Format::Lines && have_known_labels(&lines, request)));
    if first_word_is_label && request.labelled_task().is_none() {
        request.note(format!(
            "{}: each line's first word is taken for a label, and passed over",
            file.path.display()
        ));
    }
    let label = model.and_then(|table| table.labels.first()).map_or("label", String::as_str);
    let names = [label, model.map_or("text", |table| table.columns[0].name())];

    let mut table = RowFile { format: Format::Lines, ..file.clone() };
    let written = table.rewrite(|copy| write_table(file, names, first_word_is_label, request, copy));
    written.map(|()| table)
}

/// Whether the lines are a table like the model's: one names its column, or the first has as many cells.
fn has_columns(lines: &[&str], table: &TableSchema) -> bool {
    names_column(lines, table.columns[0].name())
        || table.unnamed_columns.is_some_and(|count| have_cells(lines, |cells| cells == count))
}

/// The same where no model says what to expect.
fn has_any_columns(lines: &[&str], request: &Request) -> bool {
    !request.options.text.is_empty() || names_column(lines, "text") || have_cells(lines, |cells| cells > 1)
}

/// A file without lines is left for the table reader to refuse.
fn names_column(lines: &[&str], name: &str) -> bool {
    let is_name = |cell: &str| fold(cell.trim().trim_matches('"')) == fold(name);
    lines.first().is_none_or(|first| first.split(SEPARATORS).any(is_name))
}

/// Whether one separator cuts each of the first lines into a number of cells that `suits`.
fn have_cells(lines: &[&str], suits: impl Fn(usize) -> bool) -> bool {
    let cells = |line: &str, separator: char| {
        let mut reader = csv::ReaderBuilder::new().delimiter(separator as u8).from_reader(line.as_bytes());
        reader.byte_headers().map_or(0, |cells| cells.len())
    };
    // In a sentence, a space follows each comma.
    let is_row = |line: &str, separator: char| {
        suits(cells(line, separator))
            && (separator == '\t' || line.split(separator).skip(1).any(|cell| !cell.starts_with(' ')))
    };
    SEPARATORS.into_iter().any(|separator| lines.iter().take(5).all(|line| is_row(line, separator)))
}

/// Whether nine in ten of the lines start with a label that the model could have been trained on.
fn have_known_labels(lines: &[&str], request: &Request) -> bool {
    let task = request.inputs().map_or(request.options.task, |inputs| inputs.task);
    let known = Lookup::new(request.known_names());
    let is_known = |label: &str| match task {
        Task::Classify => known.find(label).is_some(),
        Task::Multilabel | Task::Prefer => {
            label.split([',', ';', '|', '>']).all(|one| known.find(one).is_some())
        }
        Task::Regress | Task::Rank | Task::Outliers => label.parse::<f64>().is_ok(),
    };
    10 * lines.iter().filter(|line| is_known(split(line).0)).count() >= 9 * lines.len()
}

/// Writes CSV of the columns `names`: the label, and the text. A blank line is an empty text if no labels are wanted,
/// so that answers stay beside their lines.
fn write_table(
    file: &RowFile,
    names: [&str; 2],
    first_word_is_label: bool,
    request: &Request,
    copy: &mut impl Write,
) -> Result<()> {
    let (path, task) = (file.path.display(), request.labelled_task());
    let mut writer = csv::Writer::from_writer(copy);
    let unwritable = |cause: csv::Error| Error::io(&std::env::temp_dir())(cause.into());
    let skipped = usize::from(task.is_none());
    writer.write_record(&names[skipped..]).map_err(unwritable)?;

    let (mut reader, mut bytes, mut number) = (BufReader::new(file.all()?), Vec::new(), 0);
    while reader.by_ref().take(LONGEST_ROW).read_until(b'\n', &mut bytes).map_err(Error::io(&file.path))? > 0
    {
        if bytes.len() as u64 >= LONGEST_ROW {
            refuse!(Data, "{path}: line {}: the line is longer than {} MiB", number + 1, LONGEST_ROW >> 20);
        }
        let line = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&bytes);
        for line in line.trim_ascii_end().split(|&byte| byte == b'\r') {
            number += 1;
            let line =
                utf8(line).map_err(|cause| Error::Data(message!["{path}: line {number}: ", cause]))?.trim();
            if (number == 1 && is_header(line))
                || (line.is_empty() && (first_word_is_label || task.is_some()))
            {
                continue;
            }
            let (labels, text) = if first_word_is_label {
                let (label, text) = split(line);
                (vec![label], text.into())
            } else {
                without_marks(line)
            };
            if labels.len() > 1
                && task.is_some_and(|task| task != Task::Multilabel)
                && !request.may_find_label_sets()
            {
                let advice = setting("task", Task::Multilabel);
                refuse!(Data, ["{path}: line {number} has several labels; train with ", advice]);
            }
            if labels.is_empty() && task.is_some_and(|task| task != Task::Multilabel) {
                refuse!(Data, "{path}: line {number} has no {MARK}; add one or delete the line");
            }
            writer.write_record(&[&labels.join(";"), &*text][skipped..]).map_err(unwritable)?;
        }
        bytes.clear();
    }
    writer.flush().map_err(Error::io(&std::env::temp_dir()))
}

/// The labels that fastText would find anywhere in a line, and its other words.
fn without_marks(line: &str) -> (Vec<&str>, std::borrow::Cow<'_, str>) {
    if !line.contains(MARK) {
        return (Vec::new(), line.into());
    }
    let (labels, words): (Vec<&str>, Vec<&str>) =
        line.split_whitespace().partition(|word| word.starts_with(MARK));
    (labels.into_iter().map(|label| &label[MARK.len()..]).collect(), words.join(" ").into())
}
