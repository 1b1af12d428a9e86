//! Which spellings of a label, category or column name mean the same.

use std::collections::HashMap;

use unicode_normalization::UnicodeNormalization;

use super::quote::quote;
use crate::data::sort_names;
use crate::{Event, Observer};

/// From here on, `f64` rounds different whole numbers to the same one.
const LARGEST_EXACT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

/// A name without its letter case and the encoding of its accents.
pub(super) fn fold(name: &str) -> String {
    name.trim().nfc().collect::<String>().to_lowercase()
}

/// One spelling for all texts that mean the same: as [`value`], except that a code keeps its digits.
pub(super) fn meaning(name: &str) -> String {
    if is_code(name) { name.to_owned() } else { value(name) }
}

/// Whether a text is a number only in form, since it has digits that no program would print for one:
/// `0042`, `3.10` and `12E3` are codes, while `+1`, `1.00` and `1.50e+00` are numbers.
pub(super) fn is_code(name: &str) -> bool {
    let digits = name.trim_start_matches(['+', '-']);
    let is_padded = matches!(digits.as_bytes(), [b'0', b'0'..=b'9', ..]);
    let has_odd_end = match (digits.split_once('.'), digits.contains(['e', 'E'])) {
        (Some((_, fraction)), false) => {
            fraction.ends_with('0') && fraction.bytes().any(|digit| digit != b'0')
        }
        (None, true) => !digits.contains(['+', '-']),
        _ => false,
    };
    (is_padded || has_odd_end) && name.parse::<f64>().is_ok()
}

/// One spelling for equal numbers, truth values in any letter case, and accents composed or not.
pub(super) fn value(name: &str) -> String {
    match (name.parse::<i128>(), name.parse::<f64>()) {
        (Ok(whole), _) => whole.to_string(),
        // Adding zero turns -0 into 0.
        (_, Ok(number)) if number.abs() < LARGEST_EXACT => (number + 0.0).to_string(),
        _ if ["true", "false"].iter().any(|truth| name.eq_ignore_ascii_case(truth)) => name.to_lowercase(),
        _ => name.nfc().collect(),
    }
}

/// Finds texts among known names, such as a model's classes.
pub(super) struct Lookup {
    meanings: HashMap<String, usize>,
    /// `None` where several names have the value.
    values: HashMap<String, Option<usize>>,
}

impl Lookup {
    pub fn new(known: &[String]) -> Self {
        let mut values = HashMap::new();
        for (place, name) in known.iter().enumerate() {
            values.entry(value(name)).and_modify(|only| *only = None).or_insert(Some(place));
        }
        Self { meanings: known.iter().map(|name| meaning(name)).zip(0..).collect(), values }
    }

    /// The place of the name that means the same, or else of the only one with the same value, since
    /// spreadsheets save `0042` as `42`.
    pub fn find(&self, name: &str) -> Option<usize> {
        self.meanings.get(&meaning(name)).copied().or_else(|| *self.values.get(&value(name))?)
    }
}

/// Some names, with those that mean the same joined.
pub(super) struct Unified {
    /// One spelling of each meaning, sorted.
    pub names: Vec<String>,
    /// The place in `names` of each name that was given.
    pub places: Vec<u32>,
}

/// A meaning is spelt as in `known`, or else in its shortest way, so that the order of the rows does not
/// matter.
pub(super) fn unify(names: &[String], known: &[String]) -> Unified {
    let lookup = Lookup::new(known);
    let names: Vec<String> = names
        .iter()
        .map(|name| lookup.find(name).map_or_else(|| name.nfc().collect(), |at| known[at].clone()))
        .collect();
    let meanings: Vec<String> = names.iter().map(|name| meaning(name)).collect();
    let mut spellings: HashMap<&str, String> = HashMap::new();
    for (name, meaning) in names.iter().zip(&meanings) {
        if spellings.get(meaning.as_str()).is_none_or(|best| (name.len(), name) < (best.len(), best)) {
            spellings.insert(meaning, name.clone());
        }
    }
    let mut sorted: Vec<String> = spellings.values().cloned().collect();
    sort_names(&mut sorted);
    let places: HashMap<&String, u32> = sorted.iter().zip(0..).collect();
    let places = meanings.iter().map(|meaning| places[&spellings[meaning.as_str()]]).collect();
    Unified { names: sorted, places }
}

/// Warns of two names that differ only as typing slips do.
pub(super) fn warn_of_lookalikes(what: &str, names: &[String], observer: Observer) {
    let mut seen = HashMap::new();
    for name in names {
        let plain = value(name.trim().trim_end_matches('.')).nfkc().collect::<String>().to_lowercase();
        if let Some(other) = seen.insert(plain, name) {
            let (other, name) = (quote(other), quote(name));
            return observer(Event::Warning(
                &format!("{what} {other} and {name} are kept apart; if they mean the same, spell them alike")
                    .into(),
            ));
        }
    }
}
