//! The probability from which a model answers with its second class, or with a label.

use super::Model;
use crate::error::refuse;
use crate::message::{option, setting};
use crate::{Decisions, Inputs, Predictions, Result, Task};

impl Model {
    /// The least probability that counts as a yes: one for the second of two classes, and for a multi-label
    /// model one for all labels or one for each. If there is none, the likelier answer is given.
    pub fn thresholds(&self) -> &[f64] {
        &self.thresholds
    }

    /// The same model with another threshold, which must be from 0 to 1. Only models of two classes and
    /// multi-label models have one.
    pub fn with_threshold(self, probability: f64) -> Result<Self> {
        check(&[probability], &self.inputs)?;
        Ok(Self { thresholds: vec![probability], ..self })
    }
}

pub(crate) fn check(thresholds: &[f64], inputs: &Inputs) -> Result<()> {
    let classes = inputs.names.len();
    let fits = match inputs.task {
        Task::Classify => classes == 2 && thresholds.len() == 1,
        Task::Multilabel => thresholds.len() == 1 || thresholds.len() == classes,
        _ => false,
    };
    if !fits && !thresholds.is_empty() {
        let found = if inputs.task == Task::Classify {
            format!(", and there are {classes} classes")
        } else {
            String::new()
        };
        refuse!(
            Options,
            [
                option("threshold"),
                " applies only to two classes and to ",
                setting("task", Task::Multilabel),
                found
            ]
        );
    }
    if !thresholds.iter().all(|probability| (0.0..=1.0).contains(probability)) {
        refuse!(Options, [option("threshold"), " must be a probability, from 0 to 1"]);
    }
    Ok(())
}

/// Decides again, from the probabilities.
pub(crate) fn apply(thresholds: &[f64], predictions: &mut Predictions) {
    let Predictions { decisions, probabilities: Some(probabilities), outputs, .. } = predictions else {
        return;
    };
    match decisions {
        _ if thresholds.is_empty() => {}
        Decisions::Classes(classes) => {
            let rows = classes.iter_mut().zip(probabilities.as_chunks::<2>().0);
            rows.for_each(|(class, row)| *class = reached(&row[1..], thresholds).count() as u32);
        }
        Decisions::LabelSets(sets) => {
            let rows = sets.iter_mut().zip(probabilities.chunks_exact(*outputs));
            rows.for_each(|(set, row)| *set = reached(row, thresholds).collect());
        }
        Decisions::Values(_) | Decisions::Outliers(_) => {}
    }
}

/// The places of the probabilities that reach their thresholds, of which there is one for all or one for each.
pub(crate) fn reached(probabilities: &[f32], thresholds: &[f64]) -> impl Iterator<Item = u32> {
    // Compared as `f32`, a probability that prints as the threshold reaches it.
    let pairs = (0..).zip(probabilities.iter().zip(thresholds.iter().cycle()));
    pairs.filter(|(_, (probability, threshold))| **probability >= **threshold as f32).map(|pair| pair.0)
}
