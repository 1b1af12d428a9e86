//! Telling running text from codes and names, in any script.

use crate::text::is_ideograph;

/// Values with this many words on average may be free text.
pub(in crate::io) const PROSE_WORDS: f64 = 3.0;
/// The bytes at the start of a value that are looked at.
const HEAD: usize = 512;

/// The mean number of words in the starts of `texts`, or 0 if there are none.
pub(in crate::io) fn mean_words(texts: &[&str]) -> f64 {
    let heads = texts.iter().map(|text| &text[..text.floor_char_boundary(HEAD)]);
    // Random letters make keys too, but those have one length.
    let are_keys =
        texts.len() > 1 && texts.iter().all(|text| text.len() == texts[0].len() && text.len() < HEAD);
    let words =
        |piece| if are_keys && str::is_ascii(piece) { words_in(piece).min(1.0) } else { words_in(piece) };
    heads.flat_map(str::split_whitespace).map(words).sum::<f64>() / texts.len().max(1) as f64
}

/// The words in a piece of text without spaces. A number or a code has none.
fn words_in(piece: &str) -> f64 {
    let unspaced: f64 = piece.chars().map(share_of_word).sum();
    if unspaced > 0.0 {
        return unspaced;
    }
    if piece.contains(|letter: char| letter.is_ascii_digit()) || !piece.contains(char::is_alphabetic) {
        return 0.0;
    }
    // Paths and addresses are long too, but their runs of letters are not.
    let longest = piece.split(|letter: char| !letter.is_alphabetic()).map(|run| run.chars().count()).max();
    (longest.unwrap_or(0) as f64 / 8.0).max(1.0)
}

/// Roughly how much of a word one character is, in the scripts that are written without spaces.
fn share_of_word(letter: char) -> f64 {
    match letter {
        _ if is_ideograph(letter) => 0.6,
        // Kana.
        '\u{3040}'..='\u{30ff}' => 0.4,
        // Thai, Lao, Tibetan, Burmese and Khmer.
        '\u{e00}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' => 0.2,
        _ => 0.0,
    }
}
