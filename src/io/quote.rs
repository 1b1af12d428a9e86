//! Users' texts and names, made fit for a message.

/// The most characters shown of a text, and the most names shown of a list.
const SHOWN_CHARACTERS: usize = 60;
const SHOWN_NAMES: usize = 20;

/// The start of a user's text, quoted for a message.
pub(super) fn quote(text: impl AsRef<[u8]>) -> String {
    let text = String::from_utf8_lossy(text.as_ref());
    let start: String = text.chars().take(SHOWN_CHARACTERS).collect();
    format!("{start:?}{}", if start.len() < text.len() { "…" } else { "" })
}

/// The first few of many names, quoted for a message.
pub(super) fn quote_some(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut names = names.into_iter();
    let shown: Vec<String> = names.by_ref().take(SHOWN_NAMES).map(|name| quote(name.as_ref())).collect();
    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
