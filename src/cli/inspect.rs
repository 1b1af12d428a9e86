//! `inspect`: what a saved model holds.

use std::io::Write;

use candle_linear::report::save_templates;
use candle_linear::{Model, TellingWords, Weight};
use serde_json::json;

use crate::args::Inspect;
use crate::console::Console;
use crate::predictions::inert;

/// The telling words of each class, and the most room that is kept for its name.
const WORDS: usize = 8;
const NAME_WIDTH: usize = 30;

pub fn inspect(arguments: Inspect, console: &Console) -> anyhow::Result<()> {
    let model = Model::load(&arguments.model)?;
    if let Some(picture) = &arguments.templates {
        save_templates(&model, picture).map_err(|error| error.in_file(&arguments.model))?;
        console.wrote(picture);
    }
    if arguments.weights {
        let weights = model.weights().map_err(|error| error.in_file(&arguments.model))?;
        return Ok(if console.json { console.result("", &json!(weights)) } else { write_csv(weights) }?);
    }
    let (words, mut metadata) = (model.telling_words(WORDS), model.metadata());
    if !words.is_empty() {
        metadata["telling_words"] = json!(words);
    }
    Ok(console.result(format!("{model}{}", word_lists(&words)), &metadata)?)
}

/// For each column of free text, a line of words for each class.
fn word_lists(lists: &[TellingWords]) -> String {
    let width = lists.iter().map(|list| list.output.chars().count()).max().unwrap_or(0).min(NAME_WIDTH);
    let mut text = String::new();
    for lists in lists.chunk_by(|a, b| a.column == b.column) {
        text += &format!("\ntelling words in column {:?}\n", lists[0].column);
        for TellingWords { output, words, .. } in lists {
            let words: Vec<&str> = words.iter().map(|(word, _)| word.as_str()).collect();
            text += format!("{output:width$}  {}", words.join(" ")).replace(char::is_control, " ").trim_end();
            text += "\n";
        }
    }
    text
}

fn write_csv(weights: Vec<Weight>) -> std::io::Result<()> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    for mut weight in weights {
        for text in [&mut weight.feature, &mut weight.output] {
            *text = inert(text).into_owned();
        }
        writer.serialize(weight)?;
    }
    std::io::stdout().write_all(&writer.into_inner().map_err(|error| error.into_error())?)
}
