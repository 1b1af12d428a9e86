//! Columns of repeated text, such as labels and categories.

use std::collections::HashMap;

use foldhash::fast::RandomState;

use super::quote::quote;
use super::spelling::unify;
use crate::message::{message, option};
use crate::{Message, Result};

/// One text for each row, with each distinct text stored once.
#[derive(Debug, Default)]
pub(super) struct Words {
    /// The distinct texts, in order of appearance.
    pub names: Vec<String>,
    /// Each row's place in `names`.
    pub codes: Vec<u32>,
    /// The place of each short text, and of each other one.
    short: HashMap<ShortKey, u32, RandomState>,
    long: HashMap<Box<[u8]>, u32, RandomState>,
}

/// The start, end and length of a text of up to 16 bytes. They determine it, and compare faster than it does.
type ShortKey = (u64, u64, usize);

#[inline]
fn short_key(text: &[u8]) -> Option<ShortKey> {
    let (start, end) = match text.len() {
        0 => (0, 0),
        length @ 1..4 => (u16::from_le_bytes([text[0], text[length / 2]]).into(), text[length - 1].into()),
        4..8 => {
            (u32::from_le_bytes(*text.first_chunk()?).into(), u32::from_le_bytes(*text.last_chunk()?).into())
        }
        8..=16 => (u64::from_le_bytes(*text.first_chunk()?), u64::from_le_bytes(*text.last_chunk()?)),
        _ => return None,
    };
    Some((start, end, text.len()))
}

impl Words {
    /// Rows given by their places among `names`, which may repeat. Names that no row has are dropped.
    pub fn coded(names: &[String], mut codes: Vec<u32>) -> Self {
        let (mut words, mut places) = (Self::default(), vec![None; names.len()]);
        for code in &mut codes {
            let given = *code as usize;
            *code = *places[given].get_or_insert_with(|| words.code(&names[given]));
        }
        words.codes = codes;
        words
    }

    /// Adds a row, or says why not.
    #[inline]
    pub fn push(&mut self, text: &[u8]) -> Result<(), Message> {
        let code = match self.find(text) {
            Some(code) => code,
            None => self.code(utf8(text)?),
        };
        self.codes.push(code);
        Ok(())
    }

    /// The place of a text in `names`, if it is there.
    #[inline(always)]
    pub fn find(&self, text: &[u8]) -> Option<u32> {
        match short_key(text) {
            Some(key) => self.short.get(&key).copied(),
            None => self.long.get(text).copied(),
        }
    }

    /// The place of a text in `names`, where it is added if it is new.
    pub fn code(&mut self, name: &str) -> u32 {
        let (text, next) = (name.as_bytes(), self.names.len() as u32);
        let code = *match short_key(text) {
            Some(key) => self.short.entry(key).or_insert(next),
            None => self.long.entry(text.into()).or_insert(next),
        };
        if code == next {
            self.names.push(name.to_owned());
        }
        code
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

    /// Each row's text.
    pub fn texts(&self) -> Vec<&str> {
        self.codes.iter().map(|&code| self.names[code as usize].as_str()).collect()
    }

    /// For each row, what `read` makes of its code and text. Each distinct text is read once.
    pub fn try_map<T: Clone>(&self, read: impl Fn(usize, &str) -> Result<T>) -> Result<Vec<T>> {
        let values = self.names.iter().enumerate().map(|(code, name)| read(code, name));
        Ok(self.spread(&values.collect::<Result<Vec<_>>>()?))
    }

    /// A number for each row, equal where the texts mean the same.
    pub fn groups(&self) -> Vec<u32> {
        self.spread(&unify(&self.names, &[]).places)
    }

    /// The first row, counting from 0, that has the text `code`.
    pub fn first_row(&self, code: usize) -> usize {
        self.codes.iter().position(|&other| other as usize == code).unwrap_or(0)
    }
}

/// The text, or advice on its encoding.
pub(super) fn utf8(text: &[u8]) -> Result<&str, Message> {
    str::from_utf8(text).map_err(|_| {
        message![
            quote(text),
            " is not UTF-8 text; save the file as UTF-8, or give its ",
            option("encoding"),
            ", such as windows-1252"
        ]
    })
}
