//! Finding the terms of the training texts that are worth a feature.
//!
//! N-grams are cut only from the distinct words, which are far fewer than all words. That finds every n-gram that
//! two texts share, but overcounts them, so the frequencies of the terms that are kept take a second pass.

use std::cmp::Reverse;
use std::collections::HashMap;

use compact_str::CompactString;
use foldhash::fast::RandomState;
use rayon::prelude::*;

use super::terms::{ngrams, padded_words, pairs, space_words, unpadded};
use super::vocabulary::{Terms, Vocabulary};

/// The most terms in each block. A model has a weight for each term and class.
const MOST_TERMS: usize = 1 << 18;
/// The most bytes in a term.
const LONGEST_TERM: usize = 128;
/// Only so many bytes at the start of a word propose n-grams, which bounds the memory for text without spaces.
const LONGEST_WORD: usize = 1 << 16;
/// From this many texts on, a term must be in two. Terms that are in one are then most of the vocabulary, and
/// leaving them out costs no cross-validated accuracy.
const MANY_TEXTS: usize = 1000;

/// The fewest of so many training texts that must have a term.
pub(super) fn fewest_texts(texts: usize) -> u32 {
    if texts >= MANY_TEXTS { 2 } else { 1 }
}

/// The texts that have a term: how many at most, and the numbers of the first and the last.
#[derive(Clone, Copy)]
struct Seen {
    count: u32,
    first: u32,
    last: u32,
}

impl Seen {
    fn is_shared(self) -> bool {
        self.first != self.last
    }

    fn join(&mut self, other: Self) {
        self.count = self.count.saturating_add(other.count);
        (self.first, self.last) = (self.first.min(other.first), self.last.max(other.last));
    }
}

#[derive(Default)]
struct Tally<'a>(HashMap<&'a str, Seen, RandomState>);

impl<'a> Tally<'a> {
    /// Shares `items` among the threads, each of which adds to a tally of its own.
    fn of<T: Sync>(items: &'a [T], add: impl Fn(&mut Self, u32, &'a T) + Sync) -> Self {
        let share = items.len().div_ceil(rayon::current_num_threads()).max(1);
        let tallies = items.par_chunks(share).enumerate().map(|(part, items)| {
            let mut tally = Self::default();
            items.iter().zip((part * share) as u32..).for_each(|(item, place)| add(&mut tally, place, item));
            tally
        });
        let merge = |mut all: Self, part: Self| {
            part.0.into_iter().for_each(|(term, seen)| all.add(term, seen));
            all
        };
        tallies.reduce_with(merge).unwrap_or_default()
    }

    /// Counts a term once for a text. The texts must come in order.
    fn add_once(&mut self, term: &'a str, text: u32) {
        let seen = self.0.entry(term).or_insert(Seen { count: 1, first: text, last: text });
        seen.count += u32::from(seen.last != text);
        seen.last = text;
    }

    fn add(&mut self, term: &'a str, more: Seen) {
        self.0.entry(term).and_modify(|seen| seen.join(more)).or_insert(more);
    }
}

/// The terms to keep, from the commonest down. That keeps the weights that most rows use together in the cache.
fn commonest<'a>(terms: impl Iterator<Item = (&'a str, Seen)>, texts: usize) -> Vec<CompactString> {
    let is_kept = |(term, seen): &(&str, Seen)| {
        term.len() <= LONGEST_TERM && (seen.is_shared() || fewest_texts(texts) == 1)
    };
    let rank = |(term, seen): (&'a str, Seen)| (Reverse(if seen.is_shared() { seen.count } else { 1 }), term);
    let mut ranked: Vec<_> = terms.filter(is_kept).map(rank).collect();
    if ranked.len() > MOST_TERMS {
        ranked.select_nth_unstable(MOST_TERMS);
        ranked.truncate(MOST_TERMS);
    }
    ranked.par_sort_unstable();
    ranked.into_iter().map(|(_, term)| term.into()).collect()
}

impl Vocabulary {
    /// Learns the terms of `texts` and their frequencies, on all cores. It is `None` if they have no terms.
    pub fn learn(texts: &[impl AsRef<str> + Sync]) -> Option<Self> {
        let space = |spaced: &mut String, text: &_| {
            space_words(AsRef::as_ref(text), spaced);
            spaced.clone()
        };
        let spaced: Vec<String> = texts.par_iter().map_init(String::new, space).collect();
        let words = Tally::of(&spaced, |tally, number, text| {
            padded_words(text).for_each(|word| tally.add_once(word, number));
        });
        let pairs = Tally::of(&spaced, |tally, number, text| {
            pairs(text).for_each(|pair| tally.add_once(pair, number));
        });
        let words: Vec<(&str, Seen)> = words.0.into_iter().collect();
        let ngrams = Tally::of(&words, |tally, _, &(word, seen)| {
            ngrams(&word[..word.floor_char_boundary(LONGEST_WORD)]).for_each(|ngram| tally.add(ngram, seen));
        });
        let single = words.iter().map(|&(word, seen)| (unpadded(word), seen));
        let terms = Terms {
            texts: texts.len(),
            words: commonest(single.chain(pairs.0), texts.len()),
            ngrams: commonest(ngrams.0.into_iter(), texts.len()),
            frequencies: Vec::new(),
        };
        (terms.len() > 0).then(|| Self::counted(terms, &spaced))
    }
}
