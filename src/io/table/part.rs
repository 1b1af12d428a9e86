//! Turning the cells of a run of rows into numbers and words, whatever the file's format.

use std::collections::BTreeMap;

use super::cell::{Cell, Kind, Notation};
use super::field::Field;
use crate::Message;
use crate::io::quote::quote;
use crate::io::words::Words;
use crate::message::message;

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
    /// The numbers of the row that is being added.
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
    ) -> Result<(), Message> {
        self.row.clear();
        let (mut others, mut words) = (0, 0);
        for (field, cell) in fields.iter().zip(cells) {
            let in_column = |cause: Message| message!["column ", quote(&field.name), ": ", cause];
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
