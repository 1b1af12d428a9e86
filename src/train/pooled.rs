//! The held-out predictions of all folds and processes, beside their targets.

use super::{Context, Threshold, threshold};
use crate::metrics::{self, Metrics};
use crate::system::random::{sample, seeded};
use crate::{Dataset, Inputs, Matrix, Predictions, Result, Targets};

/// A single hold-out is cut into this many parts, to show how much its figures vary.
const HOLD_OUT_PARTS: usize = 5;
/// Several processes send each other at most about this many scores.
const MOST_SHARED: usize = 1 << 24;

#[derive(Clone)]
pub(super) struct Pooled {
    /// Targets and weights, with no features to speak of.
    pub(super) data: Dataset,
    pub(super) predictions: Predictions,
    /// Each row's fold, or its part of the hold-out.
    pub(super) part_of: Vec<usize>,
    pub(super) parts: usize,
}

impl Pooled {
    /// From this process's held-out rows, their predictions, and the fold of each among so many.
    pub(super) fn gather(
        data: &Dataset,
        predictions: Predictions,
        held_by: Vec<usize>,
        folds: usize,
        context: &Context,
    ) -> Result<Self> {
        let cluster = context.cluster;
        let groups = if let Targets::Relevance { groups, .. } = &data.targets {
            Some(&groups[..])
        } else {
            data.groups()
        };
        let part = |row: usize| groups.map_or(row, |groups| groups[row] as usize) % HOLD_OUT_PARTS;
        let (part_of, parts) =
            if folds > 1 { (held_by, folds) } else { ((0..data.rows()).map(part).collect(), HOLD_OUT_PARTS) };
        let mut own = Self { data: data.clone(), predictions, part_of, parts };
        let most = MOST_SHARED / cluster.size() / own.predictions.outputs.max(data.targets.names().len());
        if cluster.size() > 1 && data.rows() > most {
            own = own.select(&sample(&mut seeded(context.options.seed), data.rows(), most));
        }

        if cluster.total(own.data.weights.is_some().into()) > 0.0 {
            own.data.weights.get_or_insert_with(|| vec![1.0; own.part_of.len()]);
        }
        let mut shares =
            cluster.gather((own.data.targets, own.data.weights, own.predictions, own.part_of)).into_iter();
        let (mut targets, mut weights, mut predictions, mut part_of) =
            shares.next().expect("there is a process");
        for (more_targets, more_weights, more_predictions, more_parts) in shares {
            targets = targets.followed_by(part_of.len(), more_targets);
            weights.iter_mut().zip(more_weights).for_each(|(all, more)| all.extend(more));
            predictions = predictions.followed_by(more_predictions);
            part_of.extend(more_parts);
        }
        let data = Dataset {
            weights,
            ..Dataset::unchecked(Matrix::from_vec(vec![0u8; part_of.len()], 1)?, targets)
        };
        Ok(Self { data, predictions, part_of, parts })
    }

    fn select(&self, rows: &[usize]) -> Self {
        let part_of = rows.iter().map(|&row| self.part_of[row]).collect();
        Self {
            data: self.data.select(rows),
            predictions: self.predictions.select(rows),
            part_of,
            parts: self.parts,
        }
    }

    pub(super) fn part(&self, part: usize) -> Self {
        self.select(&(0..self.part_of.len()).filter(|&row| self.part_of[row] == part).collect::<Vec<_>>())
    }

    /// Decides the rows by the run's threshold, and returns the thresholds for a model to keep.
    pub(super) fn apply_threshold(&mut self, context: &Context) -> Vec<f64> {
        match context.options.threshold_for(self.data.targets.task()) {
            Some(Threshold::Auto) => threshold::tune(self, context.options.select),
            given => {
                let thresholds = Threshold::fixed(given);
                crate::model::threshold::apply(&thresholds, &mut self.predictions);
                thresholds
            }
        }
    }

    pub(super) fn metrics(&self, inputs: &Inputs) -> Result<Metrics> {
        metrics::evaluate(&self.predictions, inputs, &self.data, &|_| {})
    }
}
