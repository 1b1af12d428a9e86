//! Cutting delimited text into rows and cells where it lies, by the rules of the `csv` crate. That crate copies
//! the text byte by byte, which takes longer than all the rest of reading.

use std::ops::Range;

use crate::io::lines::{BYTE_ORDER_MARK, find_any};

/// Rows of text, one after another.
pub(super) struct Records {
    text: Vec<u8>,
    separator: u8,
    /// Where the next row is looked for.
    at: usize,
    /// The cells of the last row.
    cells: Vec<Range<usize>>,
}

/// What was found out about a row while cutting it.
pub(super) struct Record {
    pub start: usize,
    /// Whether a quoted cell has a line break.
    pub spans_lines: bool,
    /// Whether the text ended within quotes.
    pub unfinished: bool,
}

impl Records {
    pub fn new(text: Vec<u8>, separator: u8) -> Self {
        let at = if text.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
        Self { text, separator, at, cells: Vec::new() }
    }

    #[inline]
    pub fn cell(&self, column: usize) -> &[u8] {
        &self.text[self.cells[column].clone()]
    }

    #[inline]
    pub fn cells(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.cells.iter().map(|cell| &self.text[cell.clone()])
    }

    /// Moves to the next row. An empty line is not one.
    #[inline]
    pub fn advance(&mut self) -> Option<Record> {
        let start = self.at + self.text[self.at..].iter().position(|byte| !matches!(byte, b'\n' | b'\r'))?;
        let (mut record, mut at) = (Record { start, spans_lines: false, unfinished: false }, start);
        self.cells.clear();
        loop {
            let cell;
            (cell, at) = if self.text.get(at) == Some(&b'"') {
                self.quoted_cell(at + 1, &mut record)
            } else {
                let end = self.end_of_cell(at);
                (at..end, end)
            };
            self.cells.push(cell);
            if self.text.get(at) != Some(&self.separator) {
                self.at = at;
                return Some(record);
            }
            at += 1;
        }
    }

    #[inline]
    fn end_of_cell(&self, from: usize) -> usize {
        find_any(&self.text, from, [self.separator, b'\n', b'\r'])
    }

    /// The cell whose text begins at `start`, and where it ends. Doubled quotes are made single in place, and
    /// anything between the closing quote and the separator belongs to the cell too.
    #[inline]
    fn quoted_cell(&mut self, start: usize, record: &mut Record) -> (Range<usize>, usize) {
        let (mut cell, mut at) = (start..start, start);
        loop {
            let mark = find_any(&self.text, at, *b"\"\n\r");
            match (self.text.get(mark), self.text.get(mark + 1)) {
                (None, _) => {
                    record.unfinished = true;
                    return (cell, mark);
                }
                (Some(b'"'), Some(b'"')) => {
                    self.append(&mut cell, at..mark + 1);
                    at = mark + 2;
                }
                (Some(b'"'), next) => {
                    let end =
                        if next == Some(&self.separator) { mark + 1 } else { self.end_of_cell(mark + 1) };
                    self.append(&mut cell, at..mark);
                    self.append(&mut cell, mark + 1..end);
                    return (cell, end);
                }
                _ => {
                    record.spans_lines = true;
                    self.append(&mut cell, at..mark + 1);
                    at = mark + 1;
                }
            }
        }
    }

    /// Makes later `bytes` the end of a cell.
    #[inline]
    fn append(&mut self, cell: &mut Range<usize>, bytes: Range<usize>) {
        if bytes.start != cell.end && !bytes.is_empty() {
            self.text.copy_within(bytes.clone(), cell.end);
        }
        cell.end += bytes.len();
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::io::table::layout;

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(5000))]
        #[test]
        fn cells_are_those_of_the_csv_crate(text in "\u{feff}?([\",\n\r ]|\"\"|a{1,12}|é|#|-){0,30}") {
            let (mut records, mut rows) = (Records::new(text.clone().into_bytes(), b','), Vec::new());
            let mut unfinished = false;
            while let Some(record) = records.advance() {
                unfinished = record.unfinished;
                rows.extend((!unfinished).then(|| records.cells().collect::<csv::ByteRecord>()));
            }
            // The added line is a row of its own unless a quote is open.
            let marked = text + "\n.";
            let mut expected: Vec<_> = layout::reader(marked.as_bytes(), b',').into_byte_records().flatten().collect();
            prop_assert_eq!(unfinished, expected.pop().unwrap().as_slice() != b".");
            prop_assert_eq!(rows, expected);
        }
    }
}
