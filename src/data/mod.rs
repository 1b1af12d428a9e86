//! Features together with their targets, weights and origin.

mod classes;
pub(crate) mod method;
pub(crate) mod predictions;
mod schema;
mod targets;
mod task;

pub(crate) use classes::sort_names;
pub use schema::{Column, EncoderId, ImageShape, Inputs, Schema, TableSchema};
pub(crate) use targets::pick;
pub use targets::{Preference, Targets};
pub use task::Task;

use crate::error::refuse;
use crate::{Matrix, Result};

/// Rows to train on, evaluate or predict.
///
/// ```
/// use candle_linear::{Dataset, Matrix, Targets};
/// let features = Matrix::from_slice(&[0.1f32, 0.9, 0.8, 0.3], 2)?;
/// let data = Dataset::new(features, Targets::classes(["cat", "dog"]))?;
/// assert_eq!(data.rows(), 2);
/// # Ok::<(), candle_linear::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Dataset {
    pub(crate) features: Matrix,
    pub(crate) targets: Targets,
    pub(crate) weights: Option<Vec<f32>>,
    pub(crate) schema: Schema,
    pub(crate) row_names: Option<Vec<String>>,
    pub(crate) groups: Option<Vec<u32>>,
    pub(crate) times: Option<Vec<f64>>,
}

impl Dataset {
    /// Checks that every number is finite and that the targets fit the rows.
    pub fn new(features: Matrix, targets: Targets) -> Result<Self> {
        targets.check(features.rows())?;
        features.check_finite()?;
        Ok(Self::unchecked(features, targets))
    }

    /// For readers, which check each value where they can still name its place in the file.
    pub(crate) fn unchecked(features: Matrix, targets: Targets) -> Self {
        Self {
            features,
            targets,
            weights: None,
            schema: Schema::Array,
            row_names: None,
            groups: None,
            times: None,
        }
    }

    fn check_count(&self, count: usize, what: &str) -> Result<()> {
        if count != self.rows() {
            refuse!(Data, "there are {} rows but {count} {what}", self.rows());
        }
        Ok(())
    }

    /// Gives each row a weight. A weight of 3 trains like three copies of the row, and 0 like none.
    pub fn with_weights(self, weights: Vec<f32>) -> Result<Self> {
        self.check_count(weights.len(), "weights")?;
        check_weights(&weights)?;
        Ok(Self { weights: Some(weights), ..self })
    }

    /// Says where the features came from, such as pictures of some shape.
    pub fn with_schema(self, schema: Schema) -> Result<Self> {
        if let Some(count) = schema.features().filter(|&count| count != self.features.columns()) {
            refuse!(Data, "the schema describes {count} features, but there are {}", self.features.columns());
        }
        Ok(Self { schema, ..self })
    }

    /// Names each row, by its file or identifier.
    pub fn with_row_names(self, names: Vec<String>) -> Result<Self> {
        self.check_count(names.len(), "row names")?;
        Ok(Self { row_names: Some(names), ..self })
    }

    /// Gives each row a group, such as its patient. Validation keeps a group's rows in one fold.
    ///
    /// The groups within which rows are ranked are those of [`Targets::Relevance`].
    pub fn with_groups(self, groups: Vec<u32>) -> Result<Self> {
        self.check_count(groups.len(), "groups")?;
        Ok(Self { groups: Some(groups), ..self })
    }

    /// Gives each row a time, in any unit. Validation tests only on rows later than those trained on.
    pub fn with_times(self, times: Vec<f64>) -> Result<Self> {
        self.check_count(times.len(), "times")?;
        check_times(&times)?;
        Ok(Self { times: Some(times), ..self })
    }

    /// What a model trained on these rows would expect.
    pub fn inputs(&self) -> Inputs {
        Inputs {
            task: self.targets.task(),
            names: self.targets.names().to_vec(),
            features: self.features.columns(),
            schema: self.schema.clone(),
        }
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.features.rows()
    }

    /// The features.
    pub fn features(&self) -> &Matrix {
        &self.features
    }

    /// The right answers.
    pub fn targets(&self) -> &Targets {
        &self.targets
    }

    /// The rows' weights, if they have any.
    pub fn weights(&self) -> Option<&[f32]> {
        self.weights.as_deref()
    }

    pub(crate) fn weight(&self, row: usize) -> f64 {
        self.weights.as_ref().map_or(1.0, |weights| weights[row].into())
    }

    /// Where the features came from.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// The rows' files or identifiers, if they have any.
    pub fn row_names(&self) -> Option<&[String]> {
        self.row_names.as_deref()
    }

    /// The rows' groups, if they have any.
    pub fn groups(&self) -> Option<&[u32]> {
        self.groups.as_deref()
    }

    /// The rows' times, if they have any. A table's dates are seconds since 1970.
    pub fn times(&self) -> Option<&[f64]> {
        self.times.as_deref()
    }

    /// The given rows, sharing this data set's features.
    ///
    /// # Panics
    /// If a row does not exist.
    #[must_use]
    pub fn select(&self, rows: &[usize]) -> Self {
        Self {
            features: self.features.select(rows),
            targets: self.targets.select(rows),
            weights: self.weights().map(|weights| pick(weights, rows)),
            schema: self.schema.clone(),
            row_names: self.row_names().map(|names| pick(names, rows)),
            groups: self.groups().map(|groups| pick(groups, rows)),
            times: self.times().map(|times| pick(times, rows)),
        }
    }
}

/// Refuses a time that is not finite.
pub(crate) fn check_times(times: &[f64]) -> Result<()> {
    if let Some(row) = times.iter().position(|time| !time.is_finite()) {
        refuse!(Data, "the time of row {row} (counting from 0) is {}; fix or drop that row", times[row]);
    }
    Ok(())
}

/// Refuses a weight that is negative or not finite.
pub(crate) fn check_weights(weights: &[f32]) -> Result<()> {
    if let Some(row) = weights.iter().position(|weight| !(weight.is_finite() && *weight >= 0.0)) {
        refuse!(Data, "the weight of row {row} (counting from 0) is {}; it must be 0 or more", weights[row]);
    }
    Ok(())
}
