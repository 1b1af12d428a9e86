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

/// One spelling for all texts that mean the same: equal numbers, truth values in any letter case, and
/// accents composed or not.
pub(super) fn meaning(name: &str) -> String {
    match (name.parse::<i128>(), name.parse::<f64>()) {
        (Ok(whole), _) => whole.to_string(),
        // Adding zero turns -0 into 0.
        (_, Ok(number)) if number.abs() < LARGEST_EXACT => (number + 0.0).to_string(),
        _ if ["true", "false"].iter().any(|truth| name.eq_ignore_ascii_case(truth)) => name.to_lowercase(),
        _ => name.nfc().collect(),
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
    let meanings: Vec<String> = names.iter().map(|name| meaning(name)).collect();
    let mut spellings: HashMap<&str, String> = HashMap::new();
    for (name, meaning) in names.iter().zip(&meanings) {
        let name: String = name.nfc().collect();
        if spellings.get(meaning.as_str()).is_none_or(|best| (name.len(), &name) < (best.len(), best)) {
            spellings.insert(meaning, name);
        }
    }
    for name in known {
        if let Some(spelling) = spellings.get_mut(meaning(name).as_str()) {
            spelling.clone_from(name);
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
        let plain = name.trim().trim_end_matches('.').nfkc().collect::<String>().to_lowercase();
        if let Some(other) = seen.insert(plain, name) {
            let (other, name) = (quote(other), quote(name));
            return observer(Event::Warning(
                &format!("{what} {other} and {name} are kept apart; if they mean the same, spell them alike")
                    .into(),
            ));
        }
    }
}
