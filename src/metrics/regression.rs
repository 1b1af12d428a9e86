//! Numbers for each row.

use std::collections::HashMap;

use serde::Serialize;

use super::share::{Weights, mean, ratio};
use crate::Result;
use crate::error::refuse;

/// The figures of a regression, over all its outputs.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Regression {
    /// The number of rows.
    pub rows: usize,
    /// Whether the rows have weights, by which the figures are then weighted.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub weighted: bool,
    /// The root of the mean squared error.
    pub rmse: f64,
    /// The mean absolute error.
    pub mae: f64,
    /// The mean of the outputs' R².
    pub r2: Option<f64>,
    /// Each output on its own.
    pub outputs: Vec<OutputMetrics>,
}

/// The figures of one regression output.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct OutputMetrics {
    /// Its name.
    pub name: String,
    /// The root of the mean squared error.
    pub rmse: f64,
    /// The mean absolute error.
    pub mae: f64,
    /// The share of the variance explained, unless the target is constant.
    pub r2: Option<f64>,
}

impl Regression {
    pub(super) fn new(
        names: &[String],
        values: &[f64],
        outputs: &[String],
        predicted: &[f64],
        weights: Weights,
    ) -> Result<Self> {
        let places = target_places(names, outputs)?;
        let rows = values.len() / names.len();
        let first = (0..rows).find(|&row| weights.at(row) > 0.0).unwrap_or(0);
        let figures = |(output, place): (usize, usize)| {
            let truth = |row: usize| values[row * names.len() + place];
            let error = |row: usize| predicted[row * outputs.len() + output] - truth(row);
            let average = |of: &dyn Fn(usize) -> f64| weights.mean((0..rows).map(of));
            // Taken about a target, the variance of a constant is exactly zero.
            let centre = average(&|row| truth(row) - truth(first));
            let variance = average(&|row| (truth(row) - truth(first) - centre).powi(2));
            let squared = average(&|row| error(row).powi(2));
            OutputMetrics {
                name: outputs[output].clone(),
                rmse: squared.sqrt(),
                mae: average(&|row| error(row).abs()),
                r2: ratio(variance - squared, variance),
            }
        };
        let outputs: Vec<_> = places.into_iter().enumerate().map(figures).collect();
        Ok(Self {
            rows,
            weighted: weights.are_given(),
            rmse: mean(outputs.iter().map(|output| Some(output.rmse.powi(2)))).unwrap_or_default().sqrt(),
            mae: mean(outputs.iter().map(|output| Some(output.mae))).unwrap_or_default(),
            r2: mean(outputs.iter().map(|output| output.r2)),
            outputs,
        })
    }
}

/// The place among the targets' `names` of each of a model's `outputs`. They are matched by name or,
/// where they share no name, by position.
fn target_places(names: &[String], outputs: &[String]) -> Result<Vec<usize>> {
    let by_name: HashMap<&String, usize> = names.iter().zip(0..).collect();
    let mut places: Vec<usize> = outputs.iter().filter_map(|name| by_name.get(name).copied()).collect();
    if names == outputs || (places.is_empty() && names.len() == outputs.len()) {
        places = (0..names.len()).collect();
    }
    if places.len() != outputs.len() {
        refuse!(Data, "the model predicts {outputs:?}, but the rows' targets are {names:?}; give the same");
    }
    Ok(places)
}
