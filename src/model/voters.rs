//! A nearest-neighbour model: the training rows, and how they vote.

use serde::{Deserialize, Serialize};

use crate::basis::Scaling;
use crate::error::refuse;
use crate::matrix::tensor_file::{Reader, Writer};
use crate::neighbors::{Metric, Neighbors, nearest, vote};
use crate::{Inputs, Matrix, Predictions, Result, Task};

/// The part that is stored as JSON.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct VoterSettings {
    pub(crate) neighbors: usize,
    pub(crate) metric: Metric,
    /// What the stored numbers are multiplied by.
    pub(crate) unit: f64,
}

#[derive(Clone, Debug)]
pub(crate) struct Voters {
    pub(crate) settings: VoterSettings,
    /// If there is one, `rows` has been through it.
    pub(crate) scaling: Option<Scaling>,
    pub(crate) rows: Matrix,
    pub(crate) labels: Vec<u32>,
    pub(crate) weights: Option<Vec<f32>>,
}

impl Voters {
    pub(crate) fn search(&self, queries: &Matrix) -> Result<Neighbors> {
        let VoterSettings { neighbors, metric, .. } = self.settings;
        match &self.scaling {
            Some(scaling) => {
                let scaled = Matrix::from_vec(scaling.apply(queries), queries.columns())?;
                nearest(&self.rows, &scaled, neighbors, metric)
            }
            None => nearest(&self.rows, queries, neighbors, metric),
        }
    }

    pub(crate) fn vote(&self, found: &Neighbors, neighbors: usize, classes: usize) -> Predictions {
        vote(found, neighbors, &self.labels, self.weights.as_deref(), classes)
    }

    pub(super) fn write(&self, file: &mut Writer) {
        file.put_matrix("rows", &self.rows);
        file.put("labels", &[self.labels.len()], &self.labels);
        if let Some(weights) = &self.weights {
            file.put("row_weights", &[weights.len()], weights);
        }
        if let Some(scaling) = &self.scaling {
            scaling.write(file);
        }
    }

    pub(super) fn read(settings: VoterSettings, file: &Reader, inputs: &Inputs) -> Result<Self> {
        let count = file.length("rows")?;
        let labels: Vec<u32> = file.get("labels", &[count])?;
        let named = labels.iter().all(|&label| (label as usize) < inputs.names.len());
        let weights: Option<Vec<f32>> =
            file.has("row_weights").then(|| file.get("row_weights", &[count])).transpose()?;
        let weighed = weights.iter().flatten().all(|&weight| weight >= 0.0) && settings.unit != 0.0;
        if !named || !weighed || inputs.task != Task::Classify || !(1..=count).contains(&settings.neighbors) {
            refuse!(Model, "the metadata disagrees with the stored rows; the file is damaged");
        }
        Ok(Self {
            settings,
            scaling: file.has("scaling.scale").then(|| Scaling::read(file, inputs.features)).transpose()?,
            rows: file.get_matrix("rows", count, inputs.features)?.with_unit(settings.unit),
            labels,
            weights,
        })
    }
}
