//! A linear model's weights as a person reads them: by name, in the user's units, and with their evidence.
//!
//! Two changes leave every answer as it is, and make each number a whole effect. Two classes with an output each
//! become their difference, since each output holds half of the log-odds. And a table's categories are stated
//! against the commonest of their column, whose own weight moves into the bias.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Head, Linear, LinearSettings, Model, Predictor};
use crate::cluster::Cluster;
use crate::error::refuse;
use crate::simd::vector::dot;
use crate::{Column, Dataset, Inputs, Loss, Multiclass, Result, Schema, Task};

/// The name of the bias among the features.
const BIAS: &str = "(bias)";
/// Evidence is kept in the metadata, so it is left out for more features, or more weights, than this.
const MOST_COUNTED: usize = 1 << 16;
const MOST_SPREAD: usize = 1 << 14;

/// One weight of a linear model.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Weight {
    /// A name such as `age` or `city=Oslo`, or `(bias)`.
    pub feature: String,
    /// What the score stands for: a class, a label, a target, or `yes vs no`.
    pub output: String,
    /// How far one unit of the feature moves the score.
    pub weight: f64,
    /// What one unit multiplies the odds by, where the score is a log-odds. For the bias it is the odds.
    pub odds_ratio: Option<f64>,
    /// What one unit multiplies the answer by, where the target's logarithm was fitted.
    pub factor: Option<f64>,
    /// The training rows in which the feature is not zero, if they were counted.
    pub rows: Option<u64>,
    /// The weight's standard deviation over the validation folds, if there were several.
    pub spread: Option<f64>,
    /// How to read it, such as the category that it is stated against. It may be empty.
    pub note: String,
}

/// What training saw of each weight. Both lists end with the bias, and either may be empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Evidence {
    /// For each feature.
    pub(crate) rows: Vec<u64>,
    /// For each weight, in the order of [`Model::weights`].
    spread: Vec<f64>,
}

impl Evidence {
    pub(crate) fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// Counts the rows behind each feature of `data`, and compares the `folds`' weights.
    pub(crate) fn gather(data: &Dataset, folds: &[Linear], cluster: &dyn Cluster) -> Self {
        let (columns, mut wide) = (data.features.columns(), Vec::new());
        if columns > MOST_COUNTED {
            return Self::default();
        }
        let mut counts = vec![0.0; columns];
        (0..data.rows())
            .for_each(|row| data.features.visit_nonzero(row, &mut wide, |column, _| counts[column] += 1.0));
        counts.push(data.rows() as f64);
        cluster.sum(&mut counts);
        let rows: Vec<u64> = counts.into_iter().map(|count| count as u64).collect();
        if folds.len() < 2 || folds[0].head.weight().len() > MOST_SPREAD {
            return Self { rows, spread: Vec::new() };
        }
        let inputs = data.inputs();
        let each: Vec<Vec<f64>> = folds.iter().map(|fold| effects(fold, &inputs, &rows).concat()).collect();
        let spread = |place: usize| {
            let deviation =
                crate::metrics::deviation(&each.iter().map(|weights| weights[place]).collect::<Vec<_>>());
            format!("{deviation:.1e}").parse().unwrap_or(deviation)
        };
        Self { spread: (0..each[0].len()).map(spread).collect(), rows }
    }
}

impl Model {
    /// Every weight by name: for each output, its features and then its bias. A score is the bias plus each weight
    /// times its feature, after any treatment that the weight's note describes.
    ///
    /// It is refused for a model that has no weight for each feature, such as one with a basis.
    pub fn weights(&self) -> Result<Vec<Weight>> {
        let (Predictor::Linear(linear @ Linear { basis: None, settings, .. }), inputs) =
            (&self.predictor, &self.inputs)
        else {
            refuse!(
                Model,
                "only a linear model without a basis has a weight for each feature; see this one's description"
            )
        };
        let Evidence { rows, spread } = &settings.evidence;
        let is_contrast = is_contrast(settings, &linear.head);
        let outputs = if is_contrast {
            vec![format!("{} vs {}", inputs.names[1], inputs.names[0])]
        } else {
            self.output_names()
        };
        let is_log_odds = settings.loss == Loss::Logistic || (settings.loss == Loss::Softmax && is_contrast);
        let features: Vec<_> = (0..inputs.features)
            .map(|feature| inputs.schema.feature_name(feature))
            .chain([BIAS.into()])
            .collect();
        let notes = notes(settings, inputs);

        let mut weights = Vec::new();
        for (output, effects) in outputs.iter().zip(effects(linear, inputs, rows)) {
            for (feature, weight) in effects.into_iter().enumerate() {
                let ratio = Some(weight.exp()).filter(|ratio| ratio.is_finite());
                weights.push(Weight {
                    feature: features[feature].clone(),
                    output: output.clone(),
                    weight,
                    odds_ratio: ratio.filter(|_| is_log_odds),
                    factor: ratio.filter(|_| settings.log_target),
                    rows: rows.get(feature).copied(),
                    spread: spread.get(weights.len()).copied(),
                    note: notes[feature].clone(),
                });
            }
        }
        Ok(weights)
    }
}

impl Model {
    /// What the model has a set of weights for: its classes, or else its outputs.
    pub(crate) fn subjects(&self) -> Vec<String> {
        let names = &self.inputs.names;
        match self.predictor {
            Predictor::RiskScore(_) => names[1..].to_vec(),
            _ if matches!(self.inputs.task, Task::Rank | Task::Outliers) => self.output_names(),
            _ => names.clone(),
        }
    }
}

impl Linear {
    /// The weights that favour one of the model's [subjects](Model::subjects). Where a class has no output of its
    /// own, they are the mean of the outputs that it takes part in, each with the sign that it wants.
    pub(crate) fn class_weights(&self, class: usize, classes: usize) -> Vec<f64> {
        let outputs = self.head.outputs();
        let word = match &self.settings.coding {
            Some(coding)
                if outputs == 1 || matches!(coding.multiclass, Multiclass::AllPairs | Multiclass::Ecoc) =>
            {
                coding.word(class, classes)
            }
            _ => vec![(class, 1.0)],
        };
        let mut weights = vec![0.0; self.head.columns()];
        for &(output, sign) in &word {
            let row = &self.head.weight()[output * weights.len()..];
            weights
                .iter_mut()
                .zip(row)
                .for_each(|(sum, weight)| *sum += f64::from(sign * weight) / word.len() as f64);
        }
        weights
    }
}

/// Whether two classes have an output each.
fn is_contrast(settings: &LinearSettings, head: &Head) -> bool {
    head.outputs() == 2 && settings.coding.as_ref().is_some_and(|coding| coding.is_plain(2))
}

/// For each output that is shown, its weights and then its bias.
fn effects(linear: &Linear, inputs: &Inputs, rows: &[u64]) -> Vec<Vec<f64>> {
    let head = &linear.head;
    let of_output = |(output, weights): (usize, &[f32])| {
        let mut bias = f64::from(head.bias[output]);
        bias += linear.target_offset.as_ref().map_or(0.0, |offset| offset[output]);
        bias -= head.offset.as_ref().map_or(0.0, |offset| dot(weights, offset));
        let mut weights: Vec<f64> = weights.iter().map(|&weight| weight.into()).collect();
        for (features, reference) in references(&inputs.schema, rows) {
            let base = weights[reference];
            weights[features].iter_mut().for_each(|weight| *weight -= base);
            bias += base;
        }
        weights.push(bias);
        weights
    };
    let all: Vec<_> = head.weight().chunks_exact(head.columns()).enumerate().map(of_output).collect();
    if is_contrast(&linear.settings, head) {
        return vec![all[1].iter().zip(&all[0]).map(|(second, first)| second - first).collect()];
    }
    all
}

/// The features of each text column, and the commonest of them, or the first if rows were not counted.
fn references(schema: &Schema, rows: &[u64]) -> Vec<(Range<usize>, usize)> {
    let texts = schema.columns().filter(|(column, _)| matches!(column, Column::Text { .. }));
    let commonest = |features: Range<usize>| features.rev().max_by_key(|&feature| rows.get(feature));
    texts.filter_map(|(_, features)| Some((features.clone(), commonest(features)?))).collect()
}

/// One for each feature, and for the bias.
fn notes(settings: &LinearSettings, inputs: &Inputs) -> Vec<String> {
    let mut notes = vec![String::new(); inputs.features + 1];
    for (features, reference) in references(&inputs.schema, &settings.evidence.rows) {
        notes[features].fill(format!("against {}", inputs.schema.feature_name(reference)));
        notes[reference] = "the reference".to_owned();
    }
    for (_, features) in inputs.schema.columns().filter(|(column, _)| matches!(column, Column::Time { .. })) {
        notes[features.start] = "for each second".to_owned();
    }
    for (.., features) in inputs.schema.vocabularies() {
        notes[features].fill("TF-IDF".to_owned());
    }
    for tail in &settings.tails.0 {
        let note = &mut notes[tail.feature];
        *note += &format!("{}{}", if note.is_empty() { "" } else { "; " }, tail.describe());
    }
    notes
}
