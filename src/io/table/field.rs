//! A column to read, and how each of its cells is parsed and checked.

use super::cell::{self, Cell, Kind, Notation};
use super::date::Date;
use crate::Message;
use crate::io::quote::quote;
use crate::io::words::{Words, utf8};
use crate::matrix::LARGEST;
use crate::message::{message, option};

const EMPTY: &str = "the value is missing; fill it in or drop the row";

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
    /// Whether its text gives features as a whole, rather than being a category.
    pub is_free_text: bool,
    /// Whether dates like `01/02/2024` start with the day. Until that is known, all such dates are refused.
    pub day_first: Option<bool>,
}

impl Field {
    /// A column of features, whose cells may be empty.
    pub fn feature(name: &str, kind: Kind) -> Self {
        Self {
            name: name.to_owned(),
            kind,
            feature: true,
            required: false,
            most_words: usize::MAX,
            is_free_text: false,
            day_first: None,
        }
    }

    pub fn free_text(name: &str) -> Self {
        Self { is_free_text: true, ..Self::feature(name, Kind::Text) }
    }

    /// A column with another role, whose cells must be filled.
    pub fn required(name: &str, kind: Kind) -> Self {
        Self { feature: false, required: true, ..Self::feature(name, kind) }
    }

    /// A cell's number, or NaN if it is empty.
    #[inline]
    pub fn number(&self, cell: Cell, notation: Notation) -> Result<f64, Message> {
        let plain = match cell {
            Cell::Number(number) => Some(number),
            Cell::Text(text) if self.kind == Kind::Number => notation.plain_number(text),
            _ => None,
        };
        plain.filter(|number| number.abs() <= LARGEST).map_or_else(|| self.unusual_number(cell, notation), Ok)
    }

    #[cold]
    fn unusual_number(&self, cell: Cell, notation: Notation) -> Result<f64, Message> {
        let number = match cell {
            Cell::Number(number) => number,
            Cell::List(_) => return Err("the cell is a list, but must be one number".into()),
            Cell::Text(text) => match utf8(cell::trim(text))?.trim() {
                text if cell::is_missing(text) => f64::NAN,
                text if self.kind == Kind::Time => self.time(text)?,
                text => notation.number(text).ok_or_else(|| match notation {
                    Notation::Point => self.misfit(text, "a number written like -1234.5"),
                    Notation::Comma => self.misfit(text, "a number written like -1234,5"),
                })?,
            },
        };
        if number.is_nan() && self.required { Err(EMPTY.into()) } else { usable(number) }
    }

    fn time(&self, text: &str) -> Result<f64, Message> {
        let like = |example| self.misfit(text, &format!("a date written like {example}"));
        match (Date::parse(text), self.day_first) {
            (Some(Date::Certain(seconds)), _) => Ok(seconds),
            (Some(Date::Ordered { day_first, .. }), Some(true)) => {
                day_first.ok_or_else(|| like("the others, with the day first"))
            }
            (Some(Date::Ordered { month_first, .. }), Some(false)) => {
                month_first.ok_or_else(|| like("the others, with the month first"))
            }
            (Some(Date::Ordered { .. }), None) => Err(message![
                quote(text),
                " may start with the day or the month, and no other cell shows which; write the dates like 2024-01-31"
            ]),
            (None, _) => Err(like("2024-01-31 or 2024-01-31 14:30:00")),
        }
    }

    fn misfit(&self, text: &str, expected: &str) -> Message {
        let fault = message![quote(text), " is not {expected}; correct the cell"];
        if !self.feature {
            return fault;
        }
        message![fault, ", or train with the column under ", option("ignore"), " or ", option("categorical")]
    }

    /// Adds a cell's list of numbers to `row`.
    pub fn list(&self, cell: Cell, row: &mut Vec<f64>) -> Result<(), Message> {
        let start = row.len();
        match cell {
            Cell::List(numbers) => row.extend(numbers),
            Cell::Number(number) => row.push(number),
            Cell::Text(text) => match utf8(cell::trim(text))? {
                "" => return Err(EMPTY.into()),
                text => {
                    row.extend(cell::list(text).ok_or_else(|| self.misfit(text, "a list like [0.5, 2]"))?)
                }
            },
        }
        let (list, length) = (&row[start..], self.kind.numbers());
        if list.len() != length {
            return Err(
                format!("the list has {} numbers, but every list must have {length}", list.len()).into()
            );
        }
        if !list.iter().fold(true, |sound, number| sound & (number.abs() <= LARGEST)) {
            return Err(format!("the list must hold only finite numbers no larger than {LARGEST:e}").into());
        }
        Ok(())
    }

    /// Adds a cell's text to `words`.
    #[inline]
    pub fn word(&self, cell: Cell, words: &mut Words) -> Result<(), Message> {
        let Cell::Text(text) = cell else { return Err("the cell must be text".into()) };
        match cell::trim(text) {
            b"" if self.required => Err(EMPTY.into()),
            _ if words.names.len() > self.most_words => Ok(()),
            text => words.push(text),
        }
    }
}

fn usable(number: f64) -> Result<f64, Message> {
    if number.abs() > LARGEST {
        return Err(
            format!("{number:e} is too large; replace it with a finite number up to {LARGEST:e}").into()
        );
    }
    Ok(number)
}
