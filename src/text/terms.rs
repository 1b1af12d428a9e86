//! Cutting a text into words, pairs of words and character n-grams. Saved models depend on every rule here.

use std::ops::RangeInclusive;

use unicode_normalization::char::is_combining_mark;
use unicode_normalization::{IsNormalized, UnicodeNormalization, is_nfkc_quick};

/// The characters in an n-gram. The spaces at a word's ends count.
const NGRAM_LENGTHS: RangeInclusive<usize> = 3..=5;

/// Whether this is a Chinese character. Those are written without spaces, and each has a meaning of its own.
pub(crate) fn is_ideograph(letter: char) -> bool {
    matches!(letter, '\u{3400}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{3ffff}')
}

/// Replaces `spaced` by the words of `text` in NFKC and lower case, with one space before, between and after them.
///
/// A word is a run of letters, digits and `_`, or one ideograph, or one other sign such as `?` or an emoji.
pub(super) fn space_words(text: &str, spaced: &mut String) {
    if text.is_ascii() {
        space_letters(text.bytes().map(|byte| byte.to_ascii_lowercase().into()), spaced);
    } else if is_nfkc_quick(text.chars()) == IsNormalized::Yes {
        space_letters(text.chars().flat_map(char::to_lowercase), spaced);
    } else {
        space_letters(text.nfkc().flat_map(char::to_lowercase), spaced);
    }
}

fn space_letters(letters: impl Iterator<Item = char>, spaced: &mut String) {
    spaced.clear();
    let mut is_in_run = false;
    for letter in letters {
        if letter.is_whitespace() || letter.is_control() {
            is_in_run = false;
            continue;
        }
        if letter.is_ascii() || spaced.is_empty() || !is_combining_mark(letter) {
            let joins = !is_ideograph(letter) && (letter.is_alphanumeric() || letter == '_');
            if !(joins && is_in_run) {
                spaced.push(' ');
            }
            is_in_run = joins;
        }
        spaced.push(match letter {
            // Keyboards differ in their quotes, and a capital sigma is lowered to its form within a word.
            '‘' | '’' => '\'',
            '“' | '”' => '"',
            'ς' => 'σ',
            other => other,
        });
    }
    spaced.push(' ');
}

/// Each word of a spaced text, with the spaces on both sides.
pub(super) fn padded_words(spaced: &str) -> impl Iterator<Item = &str> {
    let mut start = 0;
    spaces(spaced).skip(1).map(move |end| &spaced[std::mem::replace(&mut start, end)..=end])
}

pub(super) fn unpadded(word: &str) -> &str {
    &word[1..word.len() - 1]
}

/// Each pair of neighbouring words in a spaced text. Its start and its end count as empty words, so `" why"` says
/// that it starts with `why`.
pub(super) fn pairs(spaced: &str) -> impl Iterator<Item = &str> {
    let mut starts = [0, 1];
    let ends = spaces(spaced).skip(1).chain((spaced.len() > 1).then_some(spaced.len()));
    ends.map(move |end| {
        let pair = &spaced[starts[0]..end];
        starts = [starts[1], end + 1];
        pair
    })
}

/// Words are too short to pay for a call to `memchr`.
fn spaces(spaced: &str) -> impl Iterator<Item = usize> {
    spaced.bytes().enumerate().filter(|(_, byte)| *byte == b' ').map(|(place, _)| place)
}

/// The character n-grams of a padded word.
pub(super) fn ngrams(word: &str) -> impl Iterator<Item = &str> {
    word.char_indices().flat_map(|(start, _)| {
        let rest = &word[start..];
        let prefixes = rest.char_indices().map(|(last, letter)| &rest[..last + letter.len_utf8()]);
        prefixes.take(*NGRAM_LENGTHS.end()).skip(NGRAM_LENGTHS.start() - 1)
    })
}
