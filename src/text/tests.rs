use super::terms::{ngrams, padded_words, pairs, space_words};
use super::*;
use crate::cluster::Alone;

fn spaced(text: &str) -> String {
    let mut spaced = String::new();
    space_words(text, &mut spaced);
    spaced
}

#[test]
fn words_are_found_in_any_script() {
    for (text, words) in [
        ("Isn't it  GREAT?!\r\n", " isn ' t it great ? ! "),
        ("“Isn’t”", " \" isn ' t \" "),
        ("", " "),
        (" \t\u{0}", " "),
        ("Cafe\u{301} ＣＡＦÉ", " café café "),
        ("ΟΔΟΣ οδος", " οδοσ οδοσ "),
        ("很好吃のでまた行くx2", " 很 好 吃 のでまた 行 くx2 "),
        ("नमस्ते दुनिया", " नमस्ते दुनिया "),
        ("\u{301}ok❤\u{fe0f}😀ok", " \u{301} ok ❤\u{fe0f} 😀 ok "),
    ] {
        assert_eq!(spaced(text), words);
    }
}

#[test]
fn pairs_and_ngrams_mark_the_ends() {
    let text = spaced("Why né?");
    assert_eq!(pairs(&text).collect::<Vec<_>>(), [" why", "why né", "né ?", "? "]);
    let all: Vec<&str> = padded_words(&text).flat_map(ngrams).collect();
    assert_eq!(all, [" wh", " why", " why ", "why", "why ", "hy ", " né", " né ", "né ", " ? "]);
    assert_eq!(pairs(" ").count() + padded_words(" ").count(), 0);
}

/// Texts of a few words, most of which are rare.
fn texts(count: usize) -> Vec<String> {
    let word = |seed: usize| format!("w{:x}", 40_000 / (1 + seed * seed % 9973));
    let text =
        |row: usize| (0..row % 7).map(|place| word(row * 31 + place * place)).collect::<Vec<_>>().join(" ");
    (0..count).map(text).collect()
}

/// A row's values by the names of their terms.
fn named(schema: &Schema, features: &crate::Matrix, row: usize) -> Vec<(String, f32)> {
    let (terms, values) = features.sparse_row(row);
    let names = terms.iter().map(|&term| schema.feature_name(term as usize));
    let mut named: Vec<_> = names.zip(values.iter().copied()).collect();
    named.sort_by(|a, b| a.0.cmp(&b.0));
    named
}

#[test]
fn values_follow_the_formula() {
    let data = Dataset::from_texts(&["a a b", "a", "c"], Targets::Unlabelled).unwrap();
    let (twice, shared, own) = (1.0 + 2f32.ln(), 1.0 + (4f32 / 3.0).ln(), 1.0 + 2f32.ln());
    let ngrams = [("#<a>", twice * shared), ("#<b>", own)];
    let words = [
        (":<s> a", shared),
        (":a", twice * shared),
        (":a a", own),
        (":a b", own),
        (":b", own),
        (":b </s>", own),
    ];
    let expected = [&ngrams[..], &words].into_iter().flat_map(|block| {
        let length = block.iter().map(|term| term.1 * term.1).sum::<f32>().sqrt();
        block.iter().map(move |(name, value)| (format!("text{name}"), value / length))
    });
    assert_alike(&named(&data.schema, &data.features, 0), &expected.collect::<Vec<_>>());
}

#[track_caller]
fn assert_alike(ours: &[(String, f32)], expected: &[(String, f32)]) {
    let is_alike = |(a, b): (&(String, f32), &(String, f32))| a.0 == b.0 && (a.1 - b.1).abs() < 1e-6;
    assert!(ours.len() == expected.len() && ours.iter().zip(expected).all(is_alike), "{ours:?} {expected:?}");
}

#[test]
fn a_fold_has_the_features_of_a_vocabulary_learnt_from_its_rows_alone() {
    for count in [60, 1500] {
        let (texts, teacher) = (texts(count), (0..count * 3 / 4).collect::<Vec<_>>());
        let data = Dataset::from_texts(&texts, Targets::Unlabelled).unwrap();
        let ours = as_learnt_from(&data, &data.select(&teacher), &Alone).unwrap();
        let alone = Dataset::from_texts(&texts[..teacher.len()], Targets::Unlabelled).unwrap();
        assert!(alone.features.columns() < data.features.columns());
        let expected = alone.schema.vocabularies().next().unwrap().1.features(&texts);
        for row in 0..count {
            assert_alike(&named(&data.schema, &ours, row), &named(&alone.schema, &expected, row));
        }
        assert!(as_learnt_from(&data, &data, &Alone).is_none());
    }
}

#[test]
fn the_vocabulary_does_not_depend_on_the_threads() {
    let learn = |threads: usize| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| Vocabulary::learn(&texts(1500)).unwrap())
    };
    assert_eq!(learn(1), learn(5));
}

#[test]
fn a_damaged_vocabulary_is_refused() {
    let read = |frequencies: &str| {
        let json =
            format!(r#"{{"texts": 2, "words": ["", "a"], "ngrams": [" a "], "frequencies": {frequencies}}}"#);
        serde_json::from_str::<Vocabulary>(&json)
    };
    assert_eq!(read("[1, 2, 2]").unwrap().features(&["a"]).entries(), 2);
    assert!(read("[1, 2]").is_err() && read("[1, 2, 3]").is_err());
}
