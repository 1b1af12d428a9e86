//! The text of errors, warnings and notes, with the options that it names kept apart from the rest.

use std::fmt::{self, Debug, Display};
use std::ops::{Deref, Range};

/// Text for a person. It displays, and dereferences to a `str`, with options named as in Rust. A program
/// with its own names for them calls [`render`](Self::render).
///
/// ```
/// use candle_linear::{Task, Term, TrainOptions};
/// let error = TrainOptions { max_passes: 0, ..Default::default() }.check(Task::Classify).unwrap_err();
/// assert_eq!(error.to_string(), "`max_passes` must be 1 or more");
///
/// let variable = |term: &Term| match term {
///     Term::Name(name) => format!("${}", name.to_uppercase()),
///     other => other.to_string(),
/// };
/// assert_eq!(error.message().render(variable), "$MAX_PASSES must be 1 or more");
/// ```
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Message {
    text: String,
    /// Each term, after its bytes in `text`. The text is never searched, so it may quote anything.
    terms: Vec<(Range<usize>, Term)>,
}

/// A part of the Rust API that a [`Message`] names.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Term {
    /// A field of the options, such as `max_passes`, or another item, such as `Report`.
    Name(&'static str),
    /// A field and its value, such as `task: Regress`.
    Setting(&'static str, String),
    /// A value alone, such as `SquaredHinge`.
    Value(String),
}

/// Names an option in a [`message!`].
pub(crate) fn option(name: &'static str) -> Term {
    Term::Name(name)
}

/// Names an option and its value in a [`message!`].
pub(crate) fn setting(name: &'static str, value: impl Debug) -> Term {
    Term::Setting(name, format!("{value:?}"))
}

impl Message {
    /// The text, with each term as `spell` writes it.
    pub fn render(&self, spell: impl Fn(&Term) -> String) -> String {
        let (mut rendered, mut done) = (String::new(), 0);
        for (bytes, term) in &self.terms {
            rendered += &self.text[done..bytes.start];
            rendered += &spell(term);
            done = bytes.end;
        }
        rendered + &self.text[done..]
    }

    /// This message followed by `next`.
    pub(crate) fn then(mut self, next: impl Into<Self>) -> Self {
        let (Self { text, terms }, shift) = (next.into(), self.text.len());
        self.terms.extend(terms.into_iter().map(|(at, term)| (at.start + shift..at.end + shift, term)));
        self.text += &text;
        self
    }
}

/// Joins pieces into a [`Message`]. A literal is a format string that may capture variables, and any other
/// piece is a [`Term`], a message or a string: `message!["{rows} rows are too few; lower ", option("folds")]`.
///
/// Pass a message as a piece of its own: within a format string its terms become plain text.
macro_rules! message {
    (@piece $text:literal) => { format!($text) };
    (@piece $other:expr) => { $other };
    ($($piece:expr),+ $(,)?) => {
        $crate::Message::default()$(.then($crate::message::message!(@piece $piece)))+
    };
}
pub(crate) use message;

impl From<String> for Message {
    fn from(text: String) -> Self {
        Self { text, terms: Vec::new() }
    }
}

impl From<&str> for Message {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<Term> for Message {
    fn from(term: Term) -> Self {
        let text = term.to_string();
        Self { terms: vec![(0..text.len(), term)], text }
    }
}

impl Deref for Message {
    type Target = str;

    fn deref(&self) -> &str {
        &self.text
    }
}

impl Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.text)
    }
}

impl Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        Debug::fmt(&self.text, f)
    }
}

impl Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Name(name) => write!(f, "`{name}`"),
            Self::Setting(name, value) => write!(f, "`{name}: {value}`"),
            Self::Value(value) => write!(f, "`{value}`"),
        }
    }
}
