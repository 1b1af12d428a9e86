//! A model of free text: its answers for strings, and the words that tell most.

use serde::Serialize;

use super::{Model, Predictor};
use crate::error::refuse;
use crate::{Column, Decisions, Predictions, Result, Schema, Task};

/// A word tells of more than a few texts if this many have it, or one in a hundred if that is fewer.
const FEWEST_TEXTS: usize = 5;

/// The words of one column that speak most for a class or label, or for a high or a low value.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct TellingWords {
    /// The column of free text.
    pub column: String,
    /// The class or label, or for instance `high price`.
    pub output: String,
    /// Each word with the score that it adds when it is the whole text, from the highest down.
    pub words: Vec<(String, f64)>,
}

impl Model {
    /// The class of a text, for a classifier whose one column is free text.
    pub fn classify(&self, text: &str) -> Result<&str> {
        match self.predict_texts(&[text])?.decisions {
            Decisions::Classes(classes) => Ok(&self.inputs.names[classes[0] as usize]),
            _ => refuse!(Model, "this model does not answer with one class; use `predict_texts`"),
        }
    }

    /// Answers, scores and probabilities for each text, for a model of any task whose one column is free text.
    pub fn predict_texts(&self, texts: &[impl AsRef<str> + Sync]) -> Result<Predictions> {
        match &self.inputs.schema {
            Schema::Table(table) if let [Column::FreeText { vocabulary, .. }] = &table.columns[..] => {
                self.predict(&vocabulary.features(texts))
            }
            #[cfg(feature = "encoders")]
            Schema::Table(table) if let [Column::Embedding { .. }] = table.columns[..] => {
                let encoder = self.encoder_in_use(&|_| {})?;
                let embeddings = encoder.tokens(texts)?.apply(&encoder)?;
                self.predict(&crate::Matrix::from_tensor(&embeddings)?)
            }
            _ => refuse!(
                Model,
                "this model takes more than one free text, or none; use `predict_row` or `predict`"
            ),
        }
    }

    /// At most `count` words for each column of free text and each class. A word's effect includes that of its
    /// character n-grams. There are none unless the model is linear and has no basis.
    pub fn telling_words(&self, count: usize) -> Vec<TellingWords> {
        let (Predictor::Linear(linear), mut lists) = (&self.predictor, Vec::new()) else { return Vec::new() };
        let sides: &[(&str, f64)] = match self.inputs.task {
            Task::Classify | Task::Multilabel | Task::Prefer => &[("", 1.0)],
            Task::Regress | Task::Rank | Task::Outliers => &[("high ", 1.0), ("low ", -1.0)],
        };
        let subjects = self.subjects();
        for (column, vocabulary, own) in self.inputs.schema.vocabularies().filter(|_| linear.basis.is_none())
        {
            let (words, features) =
                vocabulary.single_words(FEWEST_TEXTS.min(vocabulary.texts() / 100) as u32);
            for (place, subject) in subjects.iter().enumerate() {
                let weights = &linear.class_weights(place, subjects.len())[own.clone()];
                let effect = |word: usize| {
                    let (terms, values) = features.sparse_row(word);
                    terms
                        .iter()
                        .zip(values)
                        .map(|(&term, &value)| weights[term as usize] * f64::from(value))
                        .sum()
                };
                let effects: Vec<f64> = (0..words.len()).map(effect).collect();
                for (side, sign) in sides {
                    let signed = words.iter().zip(&effects).map(|(word, effect)| (word, sign * effect));
                    let mut ranked: Vec<_> = signed.filter(|(_, effect)| *effect > 0.0).collect();
                    ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
                    let words = ranked
                        .into_iter()
                        .take(count)
                        .map(|(word, effect)| (word.to_string(), effect))
                        .collect();
                    lists.push(TellingWords {
                        column: column.to_owned(),
                        output: format!("{side}{subject}"),
                        words,
                    });
                }
            }
        }
        lists
    }
}
