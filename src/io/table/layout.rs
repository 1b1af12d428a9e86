//! How a delimited file is laid out, judged from its first rows: separator, title, header and decimal mark.

use std::collections::{BTreeMap, HashSet};
use std::io::Read;

use super::cell::{self, Kind, Notation};
use crate::error::refuse;
use crate::io::lines::{self, LONGEST_ROW};
use crate::io::options::Format;
use crate::io::quote::quote;
use crate::io::text::RowFile;
use crate::io::text::prose::{PROSE_WORDS, mean_words};
use crate::io::words::utf8;
use crate::message::message;
use crate::{Error, Event, Observer, Result};

/// The separators tried. An earlier one wins a tie, since commas also occur within numbers.
const SEPARATORS: [u8; 4] = *b"\t;,|";
/// The sample ends after this many rows, or sooner if they are long.
const SAMPLE_ROWS: usize = 200;
const FEWEST_SAMPLE_ROWS: usize = 5;
const SAMPLE_BYTES: u64 = 256 << 10;
/// The most columns in a table.
const MOST_COLUMNS: usize = 1 << 20;

pub(super) struct Layout {
    pub separator: u8,
    pub notation: Notation,
    /// The column names, if the file has them.
    pub header: Option<Vec<String>>,
    pub columns: usize,
    /// The bytes at which the table and its data begin.
    pub top: u64,
    pub start: u64,
    sample: Vec<Row>,
}

/// A row that is not blank.
struct Row {
    start: u64,
    end: u64,
    cells: csv::StringRecord,
}

impl Row {
    /// The number of cells up to the last that is filled.
    fn reach(&self) -> usize {
        self.cells.len() - self.cells.iter().rev().take_while(|cell| cell.is_empty()).count()
    }

    /// Whether this is a title or remark, above a table of so many columns.
    fn is_title(&self, columns: usize) -> bool {
        let filled = || self.cells.iter().filter(|cell| !cell.is_empty());
        let is_short = self.cells.len() < columns;
        let is_sparse = 2 * filled().count() <= columns && (is_short || self.reach() < columns);
        (self.cells.len() != columns && self.cells[0].starts_with('#'))
            || (is_sparse && filled().all(is_word))
            || (is_short && self.cells[0].ends_with(':'))
    }
}

fn is_word(cell: &str) -> bool {
    !cell.is_empty() && Kind::of_one(cell) == Kind::Text
}

/// A CSV reader that takes rows of any length, and treats no row as a header.
pub(super) fn reader<R: Read>(bytes: R, separator: u8) -> csv::Reader<R> {
    let mut builder = csv::ReaderBuilder::new();
    builder
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .buffer_capacity(64 << 10)
        .from_reader(bytes)
}

/// The first rows that are not blank, as `separator` cuts them.
fn sample(file: &RowFile, separator: u8) -> Result<Vec<Row>> {
    let mut reader = reader(file.read(0..LONGEST_ROW).map_err(Error::io(&file.path))?, separator);
    let (mut rows, mut record) = (Vec::<Row>::new(), csv::ByteRecord::new());
    while rows.len() < SAMPLE_ROWS
        && (rows.len() < FEWEST_SAMPLE_ROWS || reader.position().byte() < SAMPLE_BYTES)
    {
        let start = reader.position().byte();
        if !reader.read_byte_record(&mut record).map_err(|cause| Error::io(&file.path)(cause.into()))? {
            break;
        }
        if record.len() > MOST_COLUMNS {
            refuse!(
                Data,
                "{}: there are over {MOST_COLUMNS} columns; use an array file",
                lines::place(file, start)
            );
        }
        let cells = record.iter().map(|cell| utf8(cell::trim(cell)).map(str::trim)).collect::<Result<_, _>>();
        let cells = cells.map_err(|cause| Error::Data(message![lines::place(file, start), ": ", cause]))?;
        let row = Row { start, end: reader.position().byte(), cells };
        if row.reach() > 0 {
            rows.push(row);
        }
    }
    Ok(rows)
}

/// The commonest number of cells in a row, and how many rows have it.
fn usual_width(rows: &[Row]) -> (usize, usize) {
    let mut counts = BTreeMap::new();
    rows.iter().for_each(|row| *counts.entry(row.cells.len()).or_insert(0) += 1);
    counts.into_iter().max_by_key(|&(_, count)| count).unwrap_or_default()
}

/// The separator that cuts the most rows into the same number of cells, and the rows that it gives.
fn find_separator(file: &RowFile) -> Result<(u8, Vec<Row>)> {
    if file.is_converted() {
        return Ok((b',', sample(file, b',')?));
    }
    let (mut separator, mut rows, mut best) = (b',', Vec::new(), None);
    for candidate in SEPARATORS {
        let sample = sample(file, candidate)?;
        let (width, count) = usual_width(&sample);
        let merit = Some((width > 1, count));
        if merit > best {
            (separator, rows, best) = (candidate, sample, merit);
        }
    }
    if usual_width(&rows).0 == 1 {
        let spaced = sample(file, b' ')?;
        if is_spaced_table(&spaced) {
            return Ok((b' ', spaced));
        }
    }
    Ok((separator, rows))
}

/// Whether rows cut at spaces are a table, as R and NumPy write by default, rather than one column of text.
fn is_spaced_table(rows: &[Row]) -> bool {
    let [first, rest @ ..] = rows else { return false };
    let (width, count) = usual_width(rest);
    let has_number = |row: &Row| row.cells.iter().any(|cell| cell.parse::<f64>().is_ok());
    width >= 3
        && count == rest.len()
        && (width - 1..=width).contains(&first.cells.len())
        && rest.iter().all(has_number)
}

fn skip_titles(file: &RowFile, rows: &mut Vec<Row>, observer: Observer) {
    let (width, _) = usual_width(rows);
    let mut titles = rows.iter().position(|row| !row.is_title(width)).unwrap_or(0);
    // Between a title and a header, remarks may hold dates and numbers too.
    let remarks =
        rows[titles..].iter().take_while(|row| is_word(&row.cells[0]) && 2 * row.reach() <= width).count();
    if titles > 0 && rows.get(titles + remarks).is_some_and(|row| row.cells.iter().all(is_word)) {
        titles += remarks;
    }
    if titles > 0 {
        let title = quote(rows[0].cells.iter().collect::<Vec<_>>().join(" ").trim());
        let note =
            format!("{}: skipped {titles} line(s) above the table, from {title} on", file.path.display());
        observer(Event::Note(&note.into()));
        rows.drain(..titles);
    }
}

/// Whether the header is one cell short because each row starts with a name of its own, as R writes them.
fn has_row_names(rows: &[Row]) -> bool {
    let [header, rows @ ..] = rows else { return false };
    let (width, mut names) = (header.cells.len() + 1, HashSet::new());
    header.cells.iter().all(is_word)
        && rows.iter().any(|row| row.reach() == width)
        && rows.iter().all(|row| row.cells.len() == width && names.insert(&row.cells[0]))
}

impl Layout {
    /// `expected` says whether the user or the model knows a column by some name.
    pub fn of(file: &RowFile, expected: &dyn Fn(&str) -> bool, observer: Observer) -> Result<Self> {
        let (separator, mut rows) = find_separator(file)?;
        let has_keys = matches!(file.format, Format::Jsonl | Format::Lines);
        if !has_keys {
            skip_titles(file, &mut rows, observer);
        }
        let Some(first) = rows.first() else {
            refuse!(Data, "{}: the file is empty; a table needs a header and rows", file.path.display());
        };
        let start = first.start;
        if has_row_names(&rows) {
            rows[0].cells = [""].into_iter().chain(&rows[0].cells).collect();
        }
        let columns = rows.iter().map(Row::reach).max().unwrap_or(0).min(rows[0].cells.len());
        let mut layout = Self {
            separator,
            notation: Notation::Point,
            header: None,
            columns,
            top: start,
            start,
            sample: rows,
        };
        if has_keys || layout.starts_with_header(expected) {
            let row = layout.sample.remove(0);
            let mut names: Vec<String> = row.cells.iter().take(columns).map(str::to_owned).collect();
            // NumPy writes its header as a comment.
            names[0] = names[0].trim_start_matches("# ").to_owned();
            (layout.header, layout.start) = (Some(names), row.end);
        }
        Ok(layout)
    }

    pub fn cells(&self, column: usize) -> impl Iterator<Item = &str> {
        self.sample.iter().filter_map(move |row| row.cells.get(column))
    }

    /// The kind of a column, as far as the first rows show.
    pub fn guess(&self, column: usize) -> Kind {
        let is_number = |cell: &str| self.notation.plain_number(cell.as_bytes()).is_some_and(f64::is_finite);
        if self.cells(column).all(is_number) {
            return Kind::Number;
        }
        let mut counts = BTreeMap::new();
        self.cells(column).for_each(|cell| *counts.entry(cell).or_insert(0) += 1);
        Kind::of(counts.into_iter())
    }

    /// Two of the first cells of a column that are in different units, such as `$5` and `€5`.
    pub fn mixed_units(&self, column: usize) -> Option<[&str; 2]> {
        let mut marked =
            self.cells(column).filter_map(|cell| Some((cell.matches(cell::UNITS).next()?, cell)));
        let (unit, first) = marked.next()?;
        marked.find(|(other, _)| *other != unit).map(|(_, cell)| [first, cell])
    }

    /// Whether `cell`, in `column` of a row of `width` cells, is whole rows between two stray quotes. Its
    /// lines must have the separators of such rows. Prose can have those by chance, though hardly as tabs or
    /// over many lines, so otherwise the pieces must also resemble the columns that they would fall in.
    pub fn holds_rows(&self, column: usize, cell: &[u8], width: usize) -> bool {
        const MANY_LINES: usize = 8;
        let Some(first_break) = memchr::memchr2(b'\n', b'\r', cell) else { return false };
        let last_break = memchr::memrchr2(b'\n', b'\r', cell).unwrap_or(first_break);
        let (first, last) = (&cell[..first_break], &cell[last_break + 1..]);
        let cells_in = |line: &[u8]| 1 + memchr::memchr_iter(self.separator, line).count();
        if width == 1 || column + cells_in(first) < width || cells_in(last) <= column {
            return false;
        }
        let between = cell[first_break..last_break].split(|byte| matches!(byte, b'\n' | b'\r'));
        let between: Vec<usize> = between.filter(|line| !line.is_empty()).map(cells_in).collect();
        if 2 * between.iter().filter(|&&cells| cells >= width).count() < between.len() {
            return false;
        }
        if self.separator == b'\t' {
            return true;
        }
        if column + cells_in(first) != width || cells_in(last) != column + 1 {
            return false;
        }
        if between.len() >= MANY_LINES && between.iter().all(|&cells| cells == width) {
            return true;
        }
        let ([first, last], separator) =
            ([first, last].map(String::from_utf8_lossy), char::from(self.separator));
        let resembles = |&(at, piece): &(usize, &str)| {
            let (piece, kind) = (piece.trim(), Kind::of_one(piece.trim()));
            self.cells(at).any(|known| known == piece || (kind != Kind::Text && Kind::of_one(known) == kind))
        };
        let pieces =
            (column..).zip(first.split(separator)).skip(1).chain((0..column).zip(last.split(separator)));
        2 * pieces.filter(resembles).count() >= width
    }

    /// Whether the first row has a known name, has words above numbers, or is unlike the rows below.
    fn starts_with_header(&self, expected: &dyn Fn(&str) -> bool) -> bool {
        let first = || self.sample[0].cells.iter().take(self.columns).enumerate();
        let below = |column| self.cells(column).skip(1);
        if first().any(|(_, cell)| is_word(cell) && expected(cell)) {
            return true;
        }
        let heads_numbers = |(column, cell): (usize, &str)| {
            let kind = || Kind::of(below(column).map(|cell| (cell, 1)));
            is_word(cell) && !cell::is_missing(cell) && kind() != Kind::Text
        };
        // Unnamed columns are numbered from 0 by pandas, after an index column that has no name.
        let mut numbered = first().map(|(_, cell)| cell).skip_while(|cell| cell.is_empty()).zip(0..);
        let counts_up = self.columns > 2 && numbered.all(|(cell, at): (_, u32)| cell == at.to_string());
        let repeats = || first().filter(|&(column, cell)| below(column).any(|other| other == cell)).count();
        let all_words = first().all(|(_, cell)| cell.is_empty() || is_word(cell));
        // Beside a label that comes again, a sentence is a row's text and not a column's name.
        let is_labelled_text =
            || repeats() > 0 && first().any(|(_, cell)| mean_words(&[cell]) >= PROSE_WORDS);
        first().any(heads_numbers)
            || (counts_up && repeats() < self.columns)
            || (all_words && 2 * repeats() <= self.columns && !is_labelled_text())
    }

    /// The decimal mark under which more cells are numbers. Commas only separate items in the columns `lists`, and in
    /// any with a cell such as `3,7,12`. If both marks read every cell, it matters whether the training file `had_commas`.
    pub fn find_notation(
        &self,
        file: &RowFile,
        lists: &[usize],
        had_commas: Option<bool>,
        observer: Observer,
    ) -> Notation {
        let is_list = |cell: &str| {
            let has_three = cell.split(',').nth(2).is_some();
            has_three
                && cell.split(',').all(|item| item.parse::<u32>().is_ok())
                && Notation::Point.number(cell).is_none()
        };
        let found = (0..self.columns).filter(|&column| self.cells(column).any(is_list));
        let lists: HashSet<usize> = found.chain(lists.iter().copied()).collect();
        let cells = || {
            let cells = self.sample.iter().flat_map(|row| row.cells.iter().enumerate());
            cells.filter_map(|(column, cell)| (!lists.contains(&column)).then_some(cell))
        };
        // Between commas, only a quoted cell can show a decimal comma.
        let may_group = had_commas.map_or(self.separator == b';', |had| had && self.separator != b',');
        let with = |mark| cells().find(|cell| cell.contains(mark) && Notation::Comma.number(cell).is_some());
        let Some(example) = with(',').or_else(|| may_group.then(|| with('.')).flatten()) else {
            return Notation::Point;
        };
        let [points, commas] = [Notation::Point, Notation::Comma]
            .map(|notation| cells().filter(|cell| notation.number(cell).is_some()).count());
        let at_a_tie = had_commas.unwrap_or(self.separator == b';' && example.contains(','));
        let has_commas = commas > points || (commas == points && at_a_tie);
        let notation = if has_commas { Notation::Comma } else { Notation::Point };
        if let Some(number) = notation.number(example) {
            let reading = format!("{}: numbers like {example} are read as {number}", file.path.display());
            if commas == points {
                let advice = "if that is wrong, save them with a decimal point and without grouped thousands";
                observer(Event::Warning(&format!("{reading}; {advice}").into()));
            } else if example.contains(',') {
                observer(Event::Note(&reading.into()));
            }
        }
        notation
    }
}
