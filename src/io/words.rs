//! Columns of repeated text, such as labels and categories, and which spellings mean the same.

use std::collections::HashMap;

use unicode_normalization::UnicodeNormalization;

use super::lines::{quote, quote_some};
use crate::data::sort_names;
use crate::error::refuse;
use crate::{Event, Observer, Preference, Result, Targets, Task};

/// One text for each row, with each distinct text stored once.
#[derive(Debug, Default)]
pub(super) struct Words {
    /// The distinct texts, in order of appearance.
    pub names: Vec<String>,
    /// Each row's place in `names`.
    pub codes: Vec<u32>,
    places: HashMap<Box<[u8]>, u32, foldhash::fast::RandomState>,
}

impl Words {
    /// Rows given by their places among `names`, which may repeat.
    pub fn coded(names: Vec<String>, codes: Vec<u32>) -> Self {
        let mut words = Self::default();
        let places: Vec<u32> = names.iter().map(|name| words.code(name)).collect();
        words.codes = codes.into_iter().map(|code| places[code as usize]).collect();
        words
    }

    /// Adds a row, or says why not.
    #[inline]
    pub fn push(&mut self, text: &[u8]) -> Result<(), String> {
        let code = match self.places.get(text) {
            Some(&code) => code,
            None => self.code(utf8(text)?),
        };
        self.codes.push(code);
        Ok(())
    }

    fn code(&mut self, name: &str) -> u32 {
        *self.places.entry(name.as_bytes().into()).or_insert_with(|| {
            self.names.push(name.to_owned());
            self.names.len() as u32 - 1
        })
    }

    /// Adds the rows of `other`.
    pub fn append(&mut self, other: &Self) {
        let codes: Vec<u32> = other.names.iter().map(|name| self.code(name)).collect();
        self.codes.extend(other.codes.iter().map(|&code| codes[code as usize]));
    }

    /// Each distinct text with the number of rows that have it.
    pub fn counts(&self) -> impl Iterator<Item = (&str, usize)> {
        let mut counts = vec![0; self.names.len()];
        self.codes.iter().for_each(|&code| counts[code as usize] += 1);
        self.names.iter().map(String::as_str).zip(counts)
    }

    /// For each row, the entry of `values` at its code.
    pub fn spread<T: Clone>(&self, values: &[T]) -> Vec<T> {
        self.codes.iter().map(|&code| values[code as usize].clone()).collect()
    }

    /// A number for each row, equal where the texts mean the same.
    pub fn groups(&self) -> Vec<u32> {
        self.spread(&unify(&self.names, &[]).1)
    }

    /// The first row, counting from 1, that has the text `code`.
    pub fn first_row(&self, code: usize) -> usize {
        self.codes.iter().position(|&other| other as usize == code).map_or(0, |row| row + 1)
    }

    /// Reads the texts as classes, sets of labels or preferences, spelt as in `known` where they are there.
    pub fn targets(&self, task: Task, known: &[String], observer: Observer) -> Result<Targets> {
        let mut mentioned = Self::default();
        let mut cells = Vec::with_capacity(self.names.len());
        for (code, cell) in self.names.iter().enumerate() {
            let Some(names) = mentions(cell, task) else {
                let (row, cell) = (self.first_row(code), quote(cell));
                refuse!(Data, "data row {row}: {cell} is neither a class nor preferences like a>b;c>b");
            };
            cells.push(names.into_iter().map(|name| mentioned.code(name)).collect::<Vec<_>>());
        }
        let (names, places) = unify(&mentioned.names, known);
        if names.len() < places.len() {
            let others =
                mentioned.names.iter().zip(&places).filter(|(name, at)| **name != names[**at as usize]);
            let others: Vec<&String> = others.map(|(name, _)| name).collect();
            let note = format!("the labels {} were joined with other spellings of them", quote_some(&others));
            observer(Event::Note(&note));
        }
        warn_of_lookalikes("the labels", &names, observer);
        cells.iter_mut().flatten().for_each(|class| *class = places[*class as usize]);
        Ok(match task {
            Task::Multilabel => {
                for set in &mut cells {
                    set.sort_unstable();
                    set.dedup();
                }
                Targets::LabelSets { names, sets: self.spread(&cells) }
            }
            Task::Prefer => {
                let circular = |cell: &Vec<u32>| cell.chunks_exact(2).any(|pair| pair[0] == pair[1]);
                if let Some(code) = cells.iter().position(circular) {
                    let (row, cell) = (self.first_row(code), quote(&self.names[code]));
                    refuse!(Data, "data row {row}: {cell} prefers a class to itself; remove that pair");
                }
                let preference = |cell: &Vec<u32>| match cell[..] {
                    [label] => Preference::Label(label),
                    _ => Preference::Pairs(cell.chunks_exact(2).map(|pair| (pair[0], pair[1])).collect()),
                };
                Targets::Preferences {
                    names,
                    rows: self.spread(&cells.iter().map(preference).collect::<Vec<_>>()),
                }
            }
            _ => Targets::Classes { names, labels: self.spread(&cells.concat()) },
        })
    }
}

/// The text, or advice on its encoding.
pub(super) fn utf8(text: &[u8]) -> Result<&str, String> {
    str::from_utf8(text).map_err(|_| format!("{} is not UTF-8 text; save the file as UTF-8", quote(text)))
}

/// The classes that a label cell names. Preferences give winner, loser, winner, loser and so on.
fn mentions(cell: &str, task: Task) -> Option<Vec<&str>> {
    fn items<'a>(list: &'a str, separators: &'a [char]) -> impl Iterator<Item = &'a str> {
        list.split(separators).map(str::trim).filter(|item| !item.is_empty())
    }
    match task {
        Task::Multilabel => Some(match cell.strip_prefix('[').and_then(|cell| cell.strip_suffix(']')) {
            Some(list) => items(list, &[',']).map(|item| item.trim_matches(['\'', '"'])).collect(),
            None => items(cell, if cell.contains(';') { &[';'] } else { &[',', '|'] }).collect(),
        }),
        Task::Prefer if cell.contains(['>', ';']) => {
            let mut names = Vec::new();
            for chain in items(cell, &[';']) {
                let chain: Vec<&str> = chain.split('>').map(str::trim).collect();
                if chain.len() < 2 || chain.contains(&"") {
                    return None;
                }
                names.extend(chain.windows(2).flatten());
            }
            (!names.is_empty()).then_some(names)
        }
        _ => Some(vec![cell]),
    }
}

/// One spelling for all texts that mean the same: equal numbers, truth values in any letter case, and
/// accents composed or not.
pub(super) fn meaning(name: &str) -> String {
    match (name.parse::<i128>(), name.parse::<f64>()) {
        (Ok(whole), _) => whole.to_string(),
        (_, Ok(number)) if number.abs() < 2f64.powi(53) => (number + 0.0).to_string(),
        _ if ["true", "false"].iter().any(|truth| name.eq_ignore_ascii_case(truth)) => name.to_lowercase(),
        _ => name.nfc().collect(),
    }
}

/// The sorted distinct meanings among `names`, and the place of each name among them. A meaning is spelt as
/// in `known`, or else in its shortest way, so that the order of the rows does not matter.
pub(super) fn unify(names: &[String], known: &[String]) -> (Vec<String>, Vec<u32>) {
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
    (sorted, places)
}

/// Warns of two names that differ only as typing slips do.
pub(super) fn warn_of_lookalikes(what: &str, names: &[String], observer: Observer) {
    let mut seen = HashMap::new();
    for name in names {
        let plain = name.trim().trim_end_matches('.').nfkc().collect::<String>().to_lowercase();
        if let Some(other) = seen.insert(plain, name) {
            let (other, name) = (quote(other), quote(name));
            return observer(Event::Warning(&format!(
                "{what} {other} and {name} are kept apart; if they mean the same, spell them alike"
            )));
        }
    }
}
