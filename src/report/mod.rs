//! Results for people: one self-contained HTML page, and a picture model's templates as a PNG.
//!
//! A page has no scripts and fetches nothing. Its size does not grow with the data: it lists the worst
//! few of many classes, and draws a fixed sample of many rows.
//!
//! ```
//! use candle_linear::report::Report;
//! use candle_linear::{Dataset, Matrix, Targets, TrainOptions, metrics, train};
//!
//! let features = Matrix::from_slice(&[0f32, 1., 2., 7., 8., 9.], 1)?;
//! let data = Dataset::new(features, Targets::classes(["low", "low", "low", "high", "high", "high"]))?;
//! let (model, training) = train(&data, &TrainOptions { l2: vec![1e-2], ..Default::default() })?;
//! let predictions = model.predict(data.features())?;
//! let report = Report {
//!     title: "Low or high",
//!     rows: "the training rows",
//!     model: &model,
//!     data: &data,
//!     predictions: &predictions,
//!     metrics: &metrics::evaluate(&predictions, model.inputs(), &data, &|_| {})?,
//!     training: Some(&training),
//! };
//! assert!(report.html()?.contains("Confusion matrix"));
//! # Ok::<(), candle_linear::Error>(())
//! ```

mod answers;
mod axis;
mod card;
mod colour;
mod convergence;
mod curves;
mod destination;
mod html;
mod importance;
mod lasso;
mod lettering;
mod mistakes;
mod picture;
mod plot;
mod regions;
mod scores;
mod sheet;
mod tables;
mod templates;
mod validation;
mod weights;
mod words;

use std::path::Path;

pub use sheet::{save_templates, templates_png};

use crate::error::refuse;
use crate::metrics::Metrics;
use crate::system::random;
use crate::{Dataset, Model, Predictions, Result, Training, Validation};

/// A model's results on some rows, to be shown as a page.
#[derive(Clone, Copy, Debug)]
pub struct Report<'a> {
    /// The heading, such as the model's file name.
    pub title: &'a str,
    /// Which rows these are, to follow "Measured on": for instance `the test rows`.
    pub rows: &'a str,
    /// The model.
    pub model: &'a Model,
    /// The rows, with their targets.
    pub data: &'a Dataset,
    /// The model's predictions for them. With no test rows, give the out-of-fold predictions of the training's
    /// [`Validation`], with its metrics and the rows that [`OutOfFold::select`](crate::OutOfFold::select) picks.
    pub predictions: &'a Predictions,
    /// What [`evaluate`](crate::metrics::evaluate) made of those.
    pub metrics: &'a Metrics,
    /// How the model was trained, which adds the convergence and validation curves.
    pub training: Option<&'a Training>,
}

impl Report<'_> {
    /// The page, with every section that applies to the task, the model and the data.
    pub fn html(&self) -> Result<String> {
        let inputs = self.model.inputs();
        if self.data.rows() == 0 || self.data.features.columns() != inputs.features {
            refuse!(Data, "the predictions are not this model's for these rows; predict on the same rows");
        }
        self.predictions.check(inputs, self.data.rows())?;
        let sections = [
            Some(tables::summary(self.metrics)),
            self.out_of_fold().map(validation::results),
            card::section(self.model),
            importance::section(self)?,
            words::section(self.model),
            weights::strongest(self),
            lasso::section(self),
            regions::section(self)?,
            templates::section(self.model)?,
            scores::section(self),
            curves::section(self),
            tables::confusion(self.metrics),
            tables::breakdown(self.metrics),
            mistakes::section(self)?,
            Some(tables::description(self.model)),
            self.training.and_then(|training| training.validation.as_ref()).and_then(validation::section),
            self.training.and_then(|training| training.fit.as_ref()).map(convergence::section),
        ];
        let body: String = sections.into_iter().flatten().collect();
        Ok(html::page(self.title, &format!("Measured on {}.", self.rows), &body))
    }

    /// Writes the page, completely or not at all. It replaces an earlier report, and no other file.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        destination::PAGE.write(path.as_ref(), self.html()?.as_bytes())
    }

    /// Says whether [`save`](Self::save) could write to `path`, so that no training is wasted.
    pub fn check_destination(path: impl AsRef<Path>) -> Result<()> {
        destination::PAGE.check(path.as_ref())
    }

    /// The validation, if the predictions are its out-of-fold ones.
    fn out_of_fold(&self) -> Option<&Validation> {
        self.training?
            .validation
            .as_ref()
            .filter(|validation| validation.out_of_fold.predictions == *self.predictions)
    }

    /// At most `count` rows that have weight, the same on every run.
    fn sample(&self, count: usize) -> Vec<usize> {
        let rows: Vec<usize> = self.counted_rows().collect();
        let places = random::sample(&mut random::seeded(0), rows.len(), count);
        places.into_iter().map(|place| rows[place]).collect()
    }

    /// The rows that the metrics count: those with weight.
    fn counted_rows(&self) -> impl Iterator<Item = usize> {
        (0..self.data.rows()).filter(|&row| self.data.weights().is_none_or(|weights| weights[row] > 0.0))
    }

    /// A sentence on how many of the rows are drawn, if not all are.
    fn sampling_note(&self, drawn: usize) -> String {
        let all = self.counted_rows().count();
        if drawn < all { format!(" A random {drawn} of the {all} rows are drawn.") } else { String::new() }
    }
}
