//! Reading the rows of a CSV or TSV file on all cores.
//!
//! Each piece of the file is read as if it began with a row. That is false only after a piece that ends
//! within quotes, and then it is read again from the start of the unfinished row.

use std::ops::Range;

use rayon::prelude::*;

use super::cell::{self, Cell};
use super::field::Field;
use super::file::Place;
use super::layout::Layout;
use super::part::Part;
use super::records::Records;
use crate::io::lines::{self, LONGEST_ROW, Portion};
use crate::io::text::RowFile;
use crate::message::message;
use crate::{Error, Event, Message, Observer, Result, Term};

/// The most bytes in a row that quoted line breaks spread over several pieces.
const LONGEST_QUOTED_ROW: u64 = LONGEST_ROW / 8;
const STRAY_QUOTE: &str = "a quote opens a cell that runs on over the rows below; remove the quote, or double it \
    and put quotes around the cell";

/// What was read from one piece.
struct Piece {
    part: Part,
    /// Where the last row begins, if the piece ends before that row does.
    unfinished: Option<u64>,
    /// Rows of nothing but separators.
    blanks: usize,
    /// Where the last row begins, if it calls itself a total.
    total: Option<u64>,
}

/// Why a piece could not be read. Finding a line's number takes time, and most faults are never shown.
enum Fault {
    Io(Error),
    Row { start: u64, cause: Message },
    Quote { start: u64, cause: &'static str },
}

/// A pass over a file, which gives the rows of some pieces at each step.
pub(super) struct Scan<'a> {
    file: &'a RowFile,
    layout: &'a Layout,
    fields: &'a [Field],
    columns: Vec<Place<'a>>,
    observer: Observer<'a>,
    pieces: std::vec::IntoIter<Range<u64>>,
    at_a_time: usize,
    /// As in [`Piece`], for all pieces so far.
    unfinished: Option<u64>,
    blanks: usize,
    total: Option<u64>,
}

impl<'a> Scan<'a> {
    /// Reads `fields`, which are in the given `columns`.
    pub fn new(
        file: &'a RowFile,
        layout: &'a Layout,
        fields: &'a [Field],
        columns: Vec<Place<'a>>,
        portion: Portion,
        observer: Observer<'a>,
    ) -> Result<Self> {
        let pieces = lines::pieces(file, layout.start, portion)?.into_iter();
        let at_a_time = if portion == Portion::Whole { usize::MAX } else { lines::pieces_at_a_time() };
        Ok(Self {
            file,
            layout,
            fields,
            columns,
            observer,
            pieces,
            at_a_time,
            unfinished: None,
            blanks: 0,
            total: None,
        })
    }

    fn step(&mut self) -> Result<Vec<Part>> {
        let (file, mut parts) = (self.file, Vec::new());
        let ranges: Vec<_> = self.pieces.by_ref().take(self.at_a_time).collect();
        let read = |bytes: Range<u64>| read_piece(file, bytes, self.layout, self.fields, &self.columns);
        let guesses: Vec<_> = ranges.par_iter().cloned().map(read).collect();
        for (bytes, guess) in ranges.into_iter().zip(guesses) {
            let piece = match self.unfinished {
                None => guess,
                Some(start) if bytes.start - start > LONGEST_QUOTED_ROW => Err(unclosed(start)),
                Some(start) => read(start..bytes.end),
            };
            let piece = piece.map_err(|fault| fault.explain(file, self.layout))?;
            self.unfinished = piece.unfinished;
            self.blanks += piece.blanks;
            if piece.part.rows > 0 {
                self.total = piece.total;
                parts.push(piece.part);
            }
        }
        if self.pieces.len() == 0 {
            self.finish()?;
        }
        Ok(parts)
    }

    fn finish(&self) -> Result<()> {
        if let Some(start) = self.unfinished {
            return Err(unclosed(start).explain(self.file, self.layout));
        }
        if self.blanks > 0 {
            let (path, blanks) = (self.file.path.display(), self.blanks);
            (self.observer)(Event::Note(&message!["{path}: skipped {blanks} row(s) with every cell empty"]));
        }
        if let Some(start) = self.total {
            let place = lines::place(self.file, start);
            (self.observer)(Event::Warning(&message![
                "{place} looks like a row of totals; if it is one, delete it"
            ]));
        }
        Ok(())
    }
}

impl Iterator for Scan<'_> {
    type Item = Result<Vec<Part>>;

    fn next(&mut self) -> Option<Self::Item> {
        (self.pieces.len() > 0).then(|| self.step())
    }
}

fn unclosed(start: u64) -> Fault {
    Fault::Quote { start, cause: "a quote is opened but not closed; close or remove it" }
}

impl Fault {
    fn explain(self, file: &RowFile, layout: &Layout) -> Error {
        match self {
            Self::Io(error) => error,
            Self::Row { start, cause } => Error::Data(message![lines::place(file, start), ": ", cause]),
            Self::Quote { start, cause } if layout.separator == b'\t' && layout.columns == 2 => {
                let (place, lines) = (lines::place(file, start), Term::Setting("format", "lines".to_owned()));
                Error::Data(message!["{place}: {cause}, or if each line is a label and a text, use ", lines])
            }
            Self::Quote { start, cause } => Error::Data(message![lines::place(file, start), ": ", cause]),
        }
    }
}

fn read_piece(
    file: &RowFile,
    bytes: Range<u64>,
    layout: &Layout,
    fields: &[Field],
    columns: &[Place],
) -> Result<Piece, Fault> {
    let mut row = Records::new(file.read_piece(bytes.clone()).map_err(Fault::Io)?, layout.separator);
    let (mut part, mut unfinished, mut blanks, mut total) = (Part::new(fields), None, 0, None);
    while let Some(record) = row.advance() {
        let (start, width) = (bytes.start + record.start as u64, row.cells().len());
        if record.unfinished {
            unfinished = Some(start);
            break;
        }
        let is_empty = |cell: &[u8]| cell.trim_ascii().is_empty();
        // In a table of one column, `""` is the only way to write an empty cell.
        if row.cells().all(is_empty) && (layout.columns > 1 || row.cells().any(|cell| !cell.is_empty())) {
            blanks += usize::from(width > 1);
            continue;
        }
        if width < layout.columns || !(layout.columns..width).all(|column| is_empty(row.cell(column))) {
            let cause = format!(
                "the row has {width} cell(s), but the table has {} columns; complete or delete the row, and put \
                 quotes around any cell that contains {:?}",
                layout.columns,
                char::from(layout.separator)
            );
            return Err(Fault::Row { start, cause: cause.into() });
        }
        if record.spans_lines
            && !file.is_converted()
            && row.cells().enumerate().any(|(column, cell)| layout.holds_rows(column, cell, width))
        {
            return Err(Fault::Quote { start, cause: STRAY_QUOTE });
        }
        let cells = columns.iter().map(|place| match *place {
            Place::Stored(column) => Cell::Text(row.cell(column)),
            Place::Constant(text) => Cell::Text(text.as_bytes()),
        });
        total = is_total(row.cell(0)).then_some(start);
        if let Err(cause) = part.push(fields, cells, layout.notation) {
            let hint = if total.is_some() { " (if this is a row of totals, delete it)" } else { "" };
            return Err(Fault::Row { start, cause: cause.then(hint) });
        }
    }
    Ok(Piece { part: part.finish(), unfinished, blanks, total })
}

fn is_total(first_cell: &[u8]) -> bool {
    let first = cell::trim(first_cell);
    ["total", "totals", "grand total", "sum"].iter().any(|word| first.eq_ignore_ascii_case(word.as_bytes()))
}
