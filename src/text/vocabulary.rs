//! The terms that a column of text has features for, and the features of a text.

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use compact_str::CompactString;
use foldhash::fast::RandomState;
use rayon::prelude::*;
use serde::{Deserialize, Serialize, Serializer};

use super::terms::{ngrams, padded_words, pairs, space_words, unpadded};
use super::{inverse_frequency, scale_to_unit_length};
use crate::Matrix;
use crate::matrix::SparseRows;

/// The terms of some training texts, and how many of the texts have each. Cloning it copies none of them.
///
/// ```
/// let vocabulary = candle_linear::Vocabulary::learn(&["red wine", "white wine"]).unwrap();
/// assert_eq!(vocabulary.features(&["Red, red wine", ""]).rows(), 2);
/// ```
#[derive(Clone, Deserialize)]
#[serde(try_from = "Terms")]
pub struct Vocabulary(Arc<Indexed>);

/// What a model stores.
#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct Terms {
    pub(super) texts: usize,
    /// The first block of features: words and pairs of words.
    pub(super) words: Vec<CompactString>,
    /// The second block.
    pub(super) ngrams: Vec<CompactString>,
    /// For each feature, the training texts that have its term.
    pub(super) frequencies: Vec<u32>,
}

impl Terms {
    pub(super) fn len(&self) -> usize {
        self.words.len() + self.ngrams.len()
    }
}

struct Indexed {
    terms: Terms,
    index: Index,
    inverse_frequencies: Vec<f32>,
}

/// The feature of each term.
struct Index {
    words: HashMap<CompactString, u32, RandomState>,
    ngrams: HashMap<CompactString, u32, RandomState>,
    /// The features of each word's n-grams, so that a known word takes one look-up. A pair has none.
    spellings: Vec<Vec<u32>>,
}

/// How often one text has each feature's term.
struct Counts {
    of: Vec<u32>,
    /// The features whose count is not zero.
    found: Vec<u32>,
}

impl Counts {
    fn new(features: usize) -> Self {
        Self { of: vec![0; features], found: Vec::new() }
    }

    #[inline]
    fn add(&mut self, feature: u32) {
        let count = &mut self.of[feature as usize];
        if *count == 0 {
            self.found.push(feature);
        }
        *count += 1;
    }

    /// Gives each feature that was found with its count, and forgets them.
    fn drain(&mut self) -> impl Iterator<Item = (u32, u32)> {
        self.found.drain(..).map(|feature| (feature, std::mem::take(&mut self.of[feature as usize])))
    }
}

impl Index {
    fn new(terms: &Terms) -> Self {
        let places =
            |terms: &[CompactString], first: usize| terms.iter().cloned().zip(first as u32..).collect();
        let (words, ngrams) =
            rayon::join(|| places(&terms.words, 0), || places(&terms.ngrams, terms.words.len()));
        let index = Self { words, ngrams, spellings: Vec::new() };
        let spell = |word: &CompactString| {
            if word.contains(' ') { Vec::new() } else { index.spell(&format!(" {word} ")).collect() }
        };
        Self { spellings: terms.words.par_iter().map(spell).collect(), ..index }
    }

    fn spell(&self, padded: &str) -> impl Iterator<Item = u32> {
        ngrams(padded).filter_map(|ngram| self.ngrams.get(ngram).copied())
    }

    fn count_word(&self, padded: &str, counts: &mut Counts) {
        match self.words.get(unpadded(padded)) {
            Some(&word) => {
                counts.add(word);
                self.spellings[word as usize].iter().for_each(|&ngram| counts.add(ngram));
            }
            None => self.spell(padded).for_each(|ngram| counts.add(ngram)),
        }
    }

    fn count(&self, spaced: &str, counts: &mut Counts) {
        padded_words(spaced).for_each(|word| self.count_word(word, counts));
        pairs(spaced).filter_map(|pair| self.words.get(pair)).for_each(|&pair| counts.add(pair));
    }
}

impl Vocabulary {
    fn new(terms: Terms, index: Index) -> Self {
        let weigh = |&frequency: &u32| inverse_frequency(frequency.into(), terms.texts as f64);
        let inverse_frequencies = terms.frequencies.iter().map(weigh).collect();
        Self(Arc::new(Indexed { terms, index, inverse_frequencies }))
    }

    /// Gives the terms their frequencies in the `spaced` training texts.
    pub(super) fn counted(terms: Terms, spaced: &[String]) -> Self {
        let index = Index::new(&terms);
        let count = |texts: &[String]| {
            let (mut counts, mut frequencies) = (Counts::new(terms.len()), vec![0; terms.len()]);
            for text in texts {
                index.count(text, &mut counts);
                counts.drain().for_each(|(feature, _)| frequencies[feature as usize] += 1);
            }
            frequencies
        };
        let parts = spaced.par_chunks(spaced.len().div_ceil(rayon::current_num_threads())).map(count);
        let sum = parts.reduce_with(|all, part| all.iter().zip(part).map(|(all, part)| all + part).collect());
        Self::new(Terms { frequencies: sum.unwrap_or_default(), ..terms }, index)
    }

    /// The number of terms, and so of features.
    pub fn size(&self) -> usize {
        self.0.terms.len()
    }

    /// A sparse row of TF-IDF values for each text, computed on all cores. Unknown terms are passed over.
    pub fn features(&self, texts: &[impl AsRef<str> + Sync]) -> Matrix {
        let room = || (String::new(), Counts::new(self.size()));
        Matrix::from_sparse_fn(texts.len(), self.size(), room, |(spaced, counts), row, rows| {
            space_words(texts[row].as_ref(), spaced);
            self.0.index.count(spaced, counts);
            self.weigh(counts, rows);
        })
    }

    fn weigh(&self, counts: &mut Counts, rows: &mut SparseRows) {
        counts.found.sort_unstable();
        for (feature, count) in counts.drain() {
            let sublinear = if count == 1 { 1.0 } else { 1.0 + (count as f32).ln() };
            rows.push(feature, sublinear * self.0.inverse_frequencies[feature as usize]);
        }
        self.blocks().into_iter().for_each(|block| scale_to_unit_length(rows.values_within(block)));
    }

    /// The features of words and pairs, and those of n-grams.
    pub(super) fn blocks(&self) -> [Range<usize>; 2] {
        let words = self.0.terms.words.len();
        [0..words, words..self.size()]
    }

    /// The number of training texts.
    pub(crate) fn texts(&self) -> usize {
        self.0.terms.texts
    }

    pub(super) fn inverse_frequencies(&self) -> &[f32] {
        &self.0.inverse_frequencies
    }

    /// What follows the column's name in a feature's: `:card`, `:my card` or `:<s> why` for words, and `#<car` for an
    /// n-gram at the start of one.
    pub(crate) fn feature_name(&self, feature: usize) -> String {
        let Terms { words, ngrams, .. } = &self.0.terms;
        let (term, [mark, start, end]) = match words.get(feature) {
            Some(word) => (word, [":", "<s> ", " </s>"]),
            None => (&ngrams[feature - words.len()], ["#", "<", ">"]),
        };
        let [start, end] = [(term.starts_with(' '), start), (term.ends_with(' '), end)]
            .map(|(has, sign)| if has { sign } else { "" });
        format!("{mark}{start}{}{end}", term.trim_matches(' '))
    }

    /// The words that `fewest` training texts or more have, and a row of features for each: its own and its n-grams'.
    pub(crate) fn single_words(&self, fewest: u32) -> (Vec<&str>, Matrix) {
        let Terms { words, frequencies, .. } = &self.0.terms;
        let common = words.iter().zip(frequencies).filter(|(_, frequency)| **frequency >= fewest);
        let words: Vec<&str> =
            common.map(|(word, _)| word.as_str()).filter(|word| !word.contains(' ')).collect();
        let room = || Counts::new(self.size());
        let features = Matrix::from_sparse_fn(words.len(), self.size(), room, |counts, row, rows| {
            self.0.index.count_word(&format!(" {} ", words[row]), counts);
            self.weigh(counts, rows);
        });
        (words, features)
    }
}

impl TryFrom<Terms> for Vocabulary {
    type Error = &'static str;

    fn try_from(terms: Terms) -> Result<Self, Self::Error> {
        let is_possible = |&frequency: &u32| frequency as usize <= terms.texts;
        if terms.len() == 0
            || terms.frequencies.len() != terms.len()
            || !terms.frequencies.iter().all(is_possible)
        {
            return Err("a vocabulary's frequencies do not suit its terms");
        }
        let index = Index::new(&terms);
        Ok(Self::new(terms, index))
    }
}

impl Serialize for Vocabulary {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.terms.serialize(serializer)
    }
}

impl PartialEq for Vocabulary {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.0.terms == other.0.terms
    }
}

impl fmt::Debug for Vocabulary {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} terms of {} texts", self.size(), self.texts())
    }
}
