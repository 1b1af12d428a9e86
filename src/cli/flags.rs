//! The library's messages, with options spelt as flags.

use candle_linear::{Error, Message, Term};

pub fn spell(message: &Message) -> String {
    message.render(|term| match term {
        Term::Name(name) => flag(name),
        Term::Setting("bias", _) => "--no-bias".to_owned(),
        Term::Setting("labels", file) => format!("--labels {file}"),
        Term::Setting(name, value) => format!("{} {}", flag(name), kebab_case(value)),
        Term::Value(value) => kebab_case(value),
        other => other.to_string(),
    })
}

/// An error and its causes on one line.
pub fn spell_error(error: &anyhow::Error) -> String {
    let causes = error.chain().map(|cause| match cause.downcast_ref::<Error>() {
        Some(error) => spell(&error.message()),
        None => cause.to_string(),
    });
    causes.collect::<Vec<_>>().join(": ")
}

/// Most flags have the name of their field.
fn flag(name: &str) -> String {
    match name {
        "tolerance" => "--tol",
        "balanced" => "--class-weight",
        "ReadOptions::labels" => "--labels FILE.npy, or --test-labels for --test",
        "Purpose::Evaluate" => "--test",
        "EncoderOptions::side" => "--encoder-side",
        "EncoderOptions::precision" => "--encoder-precision",
        "Report" => "`eval --report`",
        field => return format!("--{}", field.replace('_', "-")),
    }
    .to_owned()
}

/// `SquaredHinge` as `squared-hinge`.
fn kebab_case(variant: &str) -> String {
    let mut words = String::new();
    for letter in variant.chars() {
        if letter.is_ascii_uppercase() && !words.is_empty() {
            words.push('-');
        }
        words.push(letter.to_ascii_lowercase());
    }
    words
}
