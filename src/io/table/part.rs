//! Turning the cells of a run of rows into numbers and words, whatever the file's format.

use std::collections::BTreeMap;

use super::cell::{self, Cell, Kind, Notation};
use crate::io::lines::quote;
use crate::io::words::{Words, utf8};
use crate::matrix::LARGEST;

/// A column to read.
#[derive(Clone, Debug)]
pub(super) struct Field {
    pub name: String,
    pub kind: Kind,
    /// Whether it gives features, rather than targets, weights or names.
    pub feature: bool,
    /// Whether an empty cell is refused.
    pub required: bool,
    /// Text is no longer kept once it has more distinct values than this.
    pub most_words: usize,
}

impl Field {
    pub fn feature(name: &str, kind: Kind) -> Self {
        Self { name: name.to_owned(), kind, feature: true, required: false, most_words: usize::MAX }
    }

    pub fn required(name: &str, kind: Kind) -> Self {
        Self { feature: false, required: true, ..Self::feature(name, kind) }
    }

    /// A cell's number, or NaN if it is empty.
    #[inline]
    fn number(&self, cell: Cell, notation: Notation) -> Result<f64, String> {
        let plain = match cell {
            Cell::Number(number) => Some(number),
            Cell::Text(text) if self.kind == Kind::Number => notation.plain_number(text),
            _ => None,
        };
        plain.filter(|number| number.abs() <= LARGEST).map_or_else(|| self.unusual_number(cell, notation), Ok)
    }

    #[cold]
    fn unusual_number(&self, cell: Cell, notation: Notation) -> Result<f64, String> {
        let number = match cell {
            Cell::Number(number) => number,
            Cell::List(_) => return Err("the cell is a list, but must be one number".to_owned()),
            Cell::Text(text) => match utf8(cell::trim(text))?.trim() {
                text if cell::is_missing(text) => f64::NAN,
                text if self.kind == Kind::Time => cell::time(text).ok_or_else(|| {
                    self.misfit(text, "a date written like 2024-01-31 or 2024-01-31 14:30:00")
                })?,
                text => notation.number(text).ok_or_else(|| match notation {
                    Notation::Point => self.misfit(text, "a number written like -1234.5"),
                    Notation::Comma => self.misfit(text, "a number written like -1234,5"),
                })?,
            },
        };
        if number.is_nan() && self.required { Err(EMPTY.to_owned()) } else { usable(number) }
    }

    fn misfit(&self, text: &str, expected: &str) -> String {
        let ways_out = if self.feature {
            "correct the cell, or train with the column under --ignore or --categorical"
        } else {
            "correct the cell"
        };
        format!("{} is not {expected}; {ways_out}", quote(text))
    }

    fn list(&self, cell: Cell, row: &mut Vec<f64>) -> Result<(), String> {
        let start = row.len();
        match cell {
            Cell::List(numbers) => row.extend(numbers),
            Cell::Number(number) => row.push(number),
            Cell::Text(text) => match utf8(cell::trim(text))? {
                "" => return Err(EMPTY.to_owned()),
                text => {
                    row.extend(cell::list(text).ok_or_else(|| self.misfit(text, "a list like [0.5, 2]"))?)
                }
            },
        }
        let (list, length) = (&row[start..], self.kind.numbers());
        if list.len() != length {
            return Err(format!("the list has {} numbers, but every list must have {length}", list.len()));
        }
        if !list.iter().fold(true, |sound, number| sound & (number.abs() <= LARGEST)) {
            return Err(format!("the list must hold only finite numbers no larger than {LARGEST:e}"));
        }
        Ok(())
    }

    #[inline]
    fn word(&self, cell: Cell, words: &mut Words) -> Result<(), String> {
        let Cell::Text(text) = cell else { return Err("the cell must be text".to_owned()) };
        match cell::trim(text) {
            b"" if self.required => Err(EMPTY.to_owned()),
            _ if words.names.len() > self.most_words => Ok(()),
            text => words.push(text),
        }
    }
}

const EMPTY: &str = "the value is missing; fill it in or drop the row";

fn usable(number: f64) -> Result<f64, String> {
    if number.abs() > LARGEST {
        return Err(format!("{number:e} is too large; replace it with a finite number up to {LARGEST:e}"));
    }
    Ok(number)
}

/// Numbers, in `f32` for as long as that loses nothing.
pub(super) enum Numbers {
    Single(Vec<f32>),
    Double(Vec<f64>),
}

/// Whether `f32` holds the number exactly.
pub(super) fn fits_single(number: f64) -> bool {
    (f64::from(number as f32) == number) | number.is_nan()
}

impl Numbers {
    #[inline]
    fn extend(&mut self, row: &[f64]) {
        match self {
            Self::Single(all) if row.iter().fold(true, |fits, &number| fits & fits_single(number)) => {
                all.extend(row.iter().map(|&number| number as f32));
            }
            Self::Single(all) => {
                *self = Self::Double(
                    all.iter().map(|&number| number.into()).chain(row.iter().copied()).collect(),
                );
            }
            Self::Double(all) => all.extend(row),
        }
    }

    #[inline]
    pub fn get(&self, at: usize) -> f64 {
        match self {
            Self::Single(all) => all[at].into(),
            Self::Double(all) => all[at],
        }
    }
}

/// Consecutive rows of a table.
pub(super) struct Part {
    pub rows: usize,
    /// The features that are numbers, row after row, with NaN for an empty cell.
    pub numbers: Numbers,
    /// The place within its row of each empty cell in `numbers`, with how often it is empty.
    pub gaps: BTreeMap<usize, usize>,
    /// Each other field of numbers.
    pub others: Vec<Vec<f64>>,
    /// Each field of text.
    pub words: Vec<Words>,
    row: Vec<f64>,
}

impl Part {
    pub fn new(fields: &[Field]) -> Self {
        let (texts, numbers): (Vec<_>, Vec<_>) = fields.iter().partition(|field| field.kind == Kind::Text);
        Self {
            rows: 0,
            numbers: Numbers::Single(Vec::new()),
            gaps: BTreeMap::new(),
            others: numbers.iter().filter(|field| !field.feature).map(|_| Vec::new()).collect(),
            words: texts.iter().map(|_| Words::default()).collect(),
            row: Vec::new(),
        }
    }

    /// Adds a row, given one cell for each field, or names the column at fault and the cause.
    #[inline]
    pub fn push<'a>(
        &mut self,
        fields: &[Field],
        cells: impl Iterator<Item = Cell<'a>>,
        notation: Notation,
    ) -> Result<(), String> {
        self.row.clear();
        let (mut others, mut words) = (0, 0);
        for (field, cell) in fields.iter().zip(cells) {
            let in_column = |cause| format!("column {}: {cause}", quote(&field.name));
            match field.kind {
                Kind::Number | Kind::Time => {
                    let number = field.number(cell, notation).map_err(in_column)?;
                    if !field.feature {
                        self.others[others].push(number);
                        others += 1;
                        continue;
                    }
                    if number.is_nan() {
                        *self.gaps.entry(self.row.len()).or_default() += 1;
                    }
                    self.row.push(number);
                }
                Kind::List(_) => field.list(cell, &mut self.row).map_err(in_column)?,
                Kind::Text => {
                    field.word(cell, &mut self.words[words]).map_err(in_column)?;
                    words += 1;
                }
            }
        }
        self.numbers.extend(&self.row);
        self.rows += 1;
        Ok(())
    }

    /// Gives back the room kept for more rows.
    pub fn finish(mut self) -> Self {
        match &mut self.numbers {
            Numbers::Single(all) => all.shrink_to_fit(),
            Numbers::Double(all) => all.shrink_to_fit(),
        }
        self.row = Vec::new();
        self
    }
}
