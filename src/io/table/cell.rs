//! What one cell says, and what kind of column a set of cells makes.

use std::mem::discriminant;

use unicode_normalization::UnicodeNormalization;

use super::date;

/// Signs that may stand before or after a number.
pub(super) const UNITS: [char; 9] = ['%', '$', '€', '£', '¥', '₹', '₩', '₽', '₺'];
/// Words among numbers are codes, not slips, if they fill this many cells, and make up these percentages of
/// the filled cells and of the distinct values.
const FEWEST_CODES: usize = 3;
const CODE_CELLS_PERCENT: usize = 5;
const CODE_VALUES_PERCENT: usize = 10;

/// A cell as its file stores it.
#[derive(Clone, Copy)]
pub(super) enum Cell<'a> {
    Text(&'a [u8]),
    /// NaN stands for an empty cell.
    Number(f64),
    List(&'a [f64]),
}

/// How a column is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Number,
    /// A date or time, as seconds since 1970.
    Time,
    /// So many numbers in each cell.
    List(usize),
    Text,
}

impl Kind {
    /// The kind that at least half of the filled cells, or of their distinct values, look like. Reading then
    /// refuses the others by name, where calling the column text would hide them. But numbers among
    /// which words are common, as in ticket numbers, are text.
    pub fn of<'a>(distinct: impl Iterator<Item = (&'a str, usize)>) -> Self {
        let kinds: Vec<(Self, usize)> = distinct
            .filter(|(text, _)| !is_missing(text))
            .map(|(text, count)| (Self::of_one(text), count))
            .collect();
        let cells: usize = kinds.iter().map(|(_, count)| count).sum();
        let list = kinds.iter().map(|(kind, _)| *kind).find(|kind| matches!(kind, Self::List(_)));
        // The distinct values and the cells of a kind.
        let tally = |candidate: &Self| {
            let alike = kinds.iter().filter(|(kind, _)| discriminant(kind) == discriminant(candidate));
            alike.fold((0, 0), |(values, sum), (_, count)| (values + 1, sum + count))
        };
        let prevails = |candidate: &Self| {
            let (values, count) = tally(candidate);
            values > 0 && (2 * count >= cells || 2 * values > kinds.len())
        };
        let (words, word_cells) = tally(&Self::Text);
        let has_codes = word_cells >= FEWEST_CODES
            && 100 * word_cells >= CODE_CELLS_PERCENT * cells
            && 100 * words >= CODE_VALUES_PERCENT * kinds.len();
        let number = (!has_codes).then_some(Self::Number);
        number.into_iter().chain([Self::Time]).chain(list).find(prevails).unwrap_or(Self::Text)
    }

    /// What a cell was meant to be, even if it is written in a way that will be refused.
    pub fn of_one(text: &str) -> Self {
        let plain: String = text.nfkc().collect();
        let bare =
            plain.trim_matches(|letter| UNITS.contains(&letter) || ['(', ')', '-', ' '].contains(&letter));
        if [Notation::Point, Notation::Comma].iter().any(|notation| notation.number(bare).is_some()) {
            Self::Number
        } else if date::iso(text).is_some() || date::resembles_date(text) {
            Self::Time
        } else {
            list(text).filter(|list| !list.is_empty()).map_or(Self::Text, |list| Self::List(list.len()))
        }
    }

    /// The numbers that a cell of this kind gives.
    pub fn numbers(self) -> usize {
        match self {
            Self::Number | Self::Time => 1,
            Self::List(length) => length,
            Self::Text => 0,
        }
    }
}

/// The decimal mark of a file. The other mark, or a space, may group thousands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Notation {
    Point,
    Comma,
}

impl Notation {
    /// The common case of [`Self::number`], without its allowances.
    #[inline]
    pub fn plain_number(self, text: &[u8]) -> Option<f64> {
        // Up to three digits, as in pixels and counts, need no float parser.
        if let [b'0'..=b'9'] | [b'0'..=b'9', b'0'..=b'9'] | [b'0'..=b'9', b'0'..=b'9', b'0'..=b'9'] = text {
            return Some(text.iter().fold(0, |whole, digit| 10 * whole + u32::from(digit - b'0')).into());
        }
        if self == Self::Point {
            return fast_float2::parse(text).ok();
        }
        let mut buffer = [0; 32];
        let swapped = buffer.get_mut(..text.len())?;
        for (swapped, &byte) in swapped.iter_mut().zip(text) {
            *swapped = match byte {
                b',' => b'.',
                b'.' => b',',
                other => other,
            };
        }
        fast_float2::parse(swapped).ok()
    }

    /// A number as a spreadsheet may show it: `12%` is 0.12, and `-$5`, `$-5` and `(5 €)` are all −5.
    pub fn number(self, text: &str) -> Option<f64> {
        if let Some(number) = self.bare_number(text) {
            return Some(number);
        }
        let bracketed = text.strip_prefix('(').and_then(|text| text.strip_suffix(')'));
        let negated = bracketed.or_else(|| text.strip_prefix(['-', '−']));
        let amount = negated.unwrap_or(text);
        let digits = amount.strip_prefix(UNITS).or_else(|| amount.strip_suffix(UNITS)).or(bracketed)?;
        let size = self.bare_number(digits.trim()).filter(|&size| negated.is_none() || size >= 0.0)?;
        let size = if amount.contains('%') { size / 100.0 } else { size };
        Some(if negated.is_some() { -size } else { size })
    }

    /// A number, perhaps with grouped thousands, or a truth value as 0 or 1.
    fn bare_number(self, text: &str) -> Option<f64> {
        if let Some(number) = self.plain_number(text.as_bytes()) {
            return Some(number);
        }
        if let Some(truth) = ["false", "true"].iter().position(|truth| text.eq_ignore_ascii_case(truth)) {
            return Some(truth as f64);
        }
        let (mark, grouper) = if self == Self::Point { ('.', ',') } else { (',', '.') };
        let (sign, text) = text.strip_prefix(['-', '−']).map_or((1.0, text), |rest| (-1.0, rest));
        let (whole, fraction) = text.split_once(mark).unwrap_or((text, ""));
        let groups: Vec<&str> = whole.split([grouper, ' ', '\u{a0}', '\u{202f}', '\'']).collect();
        let grouped = (1..=3).contains(&groups[0].len())
            && !whole.starts_with('0')
            && groups[1..].iter().all(|group| group.len() == 3);
        let digits = groups.concat();
        let sound = (groups.len() == 1 || grouped) && digits.bytes().all(|byte| byte.is_ascii_digit());
        let size: f64 = fast_float2::parse(format!("{digits}.{fraction}")).ok()?;
        sound.then_some(sign * size)
    }
}

/// A cell without the spaces around it, or the quotes that a space after the separator left on it.
#[inline]
pub(super) fn trim(cell: &[u8]) -> &[u8] {
    match (cell.first(), cell.trim_ascii()) {
        (Some(b' '), [b'"', inner @ .., b'"']) => inner.trim_ascii(),
        (_, trimmed) => trimmed,
    }
}

/// Whether this is one of the usual ways to leave a number out.
pub(super) fn is_missing(text: &str) -> bool {
    const FAILED_FORMULAS: [&str; 5] = ["#n/a", "#div/0!", "#value!", "#num!", "#ref!"];
    ["", "na", "n/a", "<na>", "nan", "nat", "null", "none", "?", "."]
        .iter()
        .chain(&FAILED_FORMULAS)
        .any(|marker| text.eq_ignore_ascii_case(marker))
}

/// Numbers in square brackets, as JSON, Python and NumPy print them.
pub(super) fn list(text: &str) -> Option<Vec<f64>> {
    let items = text.strip_prefix('[')?.strip_suffix(']')?.as_bytes();
    let items =
        items.split(|byte| *byte == b',' || byte.is_ascii_whitespace()).filter(|item| !item.is_empty());
    items.map(|item| fast_float2::parse(item).ok()).collect()
}
