//! Numbers for each row.

use std::collections::HashMap;

use serde::Serialize;

use super::share::{Rows, Share, Weights, mean, ratio};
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
    /// The RMSE of the logarithms, if all targets and predictions are positive.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log_rmse: Option<f64>,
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
    /// Restates the R² of some rows as a share of the variance of all, so that the parts' R² average to the whole's.
    /// A part's own variance can be far smaller, as in one period of a trend.
    pub(crate) fn relate_to(&mut self, whole: &Self) {
        for (own, whole) in self.outputs.iter_mut().zip(&whole.outputs) {
            let unexplained = |r2: f64| ratio((1.0 - r2) * own.rmse.powi(2), whole.rmse.powi(2));
            own.r2 = whole.r2.and_then(unexplained).map(|share| 1.0 - share);
        }
        self.r2 = mean(self.outputs.iter().map(|output| output.r2));
    }
}

/// The sums behind one [`OutputMetrics`].
#[derive(Clone, Default)]
struct Output {
    squared: Share,
    absolute: Share,
    /// It is NaN from the first number that is not positive.
    squared_log: Share,
    /// The targets' mean, and their sum of squares about it, by West's (1979) update. For a constant the sum
    /// is exactly zero.
    mean: f64,
    scatter: f64,
}

impl Output {
    fn add(&mut self, truth: f64, predicted: f64, weight: f64) {
        self.squared += Share::of((predicted - truth).powi(2), weight);
        self.absolute += Share::of((predicted - truth).abs(), weight);
        let log_ratio = if truth > 0.0 && predicted > 0.0 { (predicted / truth).ln() } else { f64::NAN };
        self.squared_log += Share::of(log_ratio.powi(2), weight);
        let deviation = truth - self.mean;
        self.mean += deviation * (weight / self.squared.weight);
        self.scatter += weight * deviation * (truth - self.mean);
    }
}

/// The sums behind [`Regression`].
#[derive(Default)]
pub(super) struct Tally(Vec<Output>);

impl Tally {
    pub fn add(
        &mut self,
        names: &[String],
        values: &[f64],
        outputs: &[String],
        predicted: &[f64],
        weights: Weights,
    ) -> Result<()> {
        let places = target_places(names, outputs)?;
        self.0.resize(outputs.len(), Output::default());
        let rows = values.chunks(names.len()).zip(predicted.chunks(outputs.len())).enumerate();
        for (row, (truth, predicted)) in rows.filter(|(row, _)| weights.at(*row) > 0.0) {
            for ((output, &place), &predicted) in self.0.iter_mut().zip(&places).zip(predicted) {
                output.add(truth[place], predicted, weights.at(row));
            }
        }
        Ok(())
    }

    pub fn finish(self, outputs: &[String], Rows { count, weighted }: Rows) -> Regression {
        let figures = |(output, name): (&Output, &String)| OutputMetrics {
            name: name.clone(),
            rmse: output.squared.value().unwrap_or_default().sqrt(),
            mae: output.absolute.value().unwrap_or_default(),
            r2: ratio(output.scatter - output.squared.sum, output.scatter),
        };
        let outputs: Vec<_> = self.0.iter().zip(outputs).map(figures).collect();
        Regression {
            rows: count,
            weighted,
            rmse: mean(outputs.iter().map(|output| Some(output.rmse.powi(2)))).unwrap_or_default().sqrt(),
            mae: mean(outputs.iter().map(|output| Some(output.mae))).unwrap_or_default(),
            log_rmse: mean(self.0.iter().map(|output| output.squared_log.value()))
                .map(f64::sqrt)
                .filter(|error| error.is_finite()),
            r2: mean(outputs.iter().map(|output| output.r2)),
            outputs,
        }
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
