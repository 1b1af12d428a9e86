//! Free text as TF-IDF features (Salton and Buckley, 1988).
//!
//! A text gives two blocks of features: its words and pairs of words, and the character n-grams within its words.
//! A term that it has `tf` times, and that `df` of the `n` training texts have, gets the value
//!
//! ```text
//! (1 + ln tf) · (1 + ln((1 + n) / (1 + df)))
//! ```
//!
//! and each block is then divided by its Euclidean length. This is scikit-learn's `TfidfVectorizer` with
//! `sublinear_tf`.

mod fold;
mod learn;
mod terms;
#[cfg(test)]
mod tests;
mod vocabulary;

pub(crate) use fold::as_learnt_from;
#[cfg(feature = "formats")]
pub(crate) use terms::is_ideograph;
pub use vocabulary::Vocabulary;

use crate::error::refuse;
use crate::{Column, Dataset, Result, Schema, TableSchema, Targets};

impl Dataset {
    /// Rows of free text, with a [`Vocabulary`] learnt from them. They are a table of one column called `text`.
    ///
    /// ```
    /// use candle_linear::{Dataset, Targets, TrainOptions, train};
    ///
    /// let texts = ["a great film", "great acting", "a dull film", "dull, dull, dull"];
    /// let data = Dataset::from_texts(&texts, Targets::classes(["good", "good", "bad", "bad"]))?;
    /// let (model, _) = train(&data, &TrainOptions::default())?;
    /// assert_eq!(model.classify("What a great story!")?, "good");
    /// # Ok::<(), candle_linear::Error>(())
    /// ```
    pub fn from_texts(texts: &[impl AsRef<str> + Sync], targets: Targets) -> Result<Self> {
        let Some(vocabulary) = Vocabulary::learn(texts) else {
            refuse!(Data, "the texts give no features, since they are empty or share no words or letters")
        };
        let data = Self::new(vocabulary.features(texts), targets)?;
        let columns = vec![Column::FreeText { name: "text".to_owned(), vocabulary }];
        data.with_schema(Schema::Table(TableSchema { columns, sparse: true, ..TableSchema::default() }))
    }
}

/// The weight of a term that `frequency` of so many `texts` have.
fn inverse_frequency(frequency: f64, texts: f64) -> f32 {
    (1.0 + ((1.0 + texts) / (1.0 + frequency)).ln()) as f32
}

fn scale_to_unit_length(values: &mut [f32]) {
    let length = values.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>().sqrt();
    let factor = length.recip() as f32;
    values.iter_mut().for_each(|value| *value *= factor);
}
