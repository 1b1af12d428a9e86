//! The words of free text that speak most for each class.

use super::html::{self, bars, name, panels, table, text};
use crate::{Model, TellingWords};

/// The words shown for each class.
const WORDS: usize = 10;
/// The most classes that get bars. More get a line of a table each, up to its own limit.
const PANELS: usize = 12;
const LINES: usize = 200;

pub(super) fn section(model: &Model) -> Option<String> {
    let lists = model.telling_words(WORDS);
    let sections = lists.chunk_by(|a, b| a.column == b.column).map(of_column);
    (!lists.is_empty()).then(|| sections.collect())
}

fn of_column(lists: &[TellingWords]) -> String {
    let mut note = format!(
        "The words in <b>{}</b> that move each score most when they are the whole text.",
        name(&lists[0].column)
    );
    if lists.len() > LINES {
        note += &format!(" These are the first {LINES} of {} lists.", lists.len());
    }
    let body = if lists.len() <= PANELS {
        panels(lists.iter().map(|list| format!("<h3>{}</h3>{}", name(&list.output), bars(&list.words))))
    } else {
        let line = |list: &TellingWords| {
            let words: Vec<&str> = list.words.iter().map(|(word, _)| word.as_str()).collect();
            vec![name(&list.output), text(&words.join(" "))]
        };
        table(&["for", "words"], lists.iter().take(LINES).map(line))
    };
    html::section("Telling words", &note, &body)
}
