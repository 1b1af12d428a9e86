//! What a model has learnt about each feature.

use super::Report;
use super::colour::{BLUE, RED, css};
use super::html::{name, number, panels, section};
use crate::cluster::Alone;
use crate::model::{Linear, Predictor};
use crate::{Model, Multiclass, Schema, Task};

/// The most classes or outputs whose features are shown.
const PANELS: usize = 12;
/// The most features shown for each.
const FEATURES: usize = 12;
const EXPLANATION: &str = "Each weight times its feature's standard deviation in these rows: how far a \
                           typical change moves the score. Blue raises it and red lowers it.";

/// What the model has a set of weights for: its classes, or else its outputs.
pub(super) fn subjects(model: &Model) -> Vec<String> {
    let names = &model.inputs.names;
    match model.predictor {
        Predictor::RiskScore(_) => names[1..].to_vec(),
        _ if matches!(model.inputs.task, Task::Rank | Task::Outliers) => model.output_names(),
        _ => names.clone(),
    }
}

/// The weights that favour one of the [`subjects`]. Where a class has no output of its own, they are
/// the mean of the outputs that it takes part in, each with the sign that it wants.
pub(super) fn class_weights(linear: &Linear, class: usize, classes: usize) -> Vec<f64> {
    let outputs = linear.head.outputs();
    let word = match &linear.settings.coding {
        Some(coding)
            if outputs == 1 || matches!(coding.multiclass, Multiclass::AllPairs | Multiclass::Ecoc) =>
        {
            coding.word(class, classes)
        }
        _ => vec![(class, 1.0)],
    };
    let mut weights = vec![0.0; linear.head.columns()];
    for &(output, sign) in &word {
        let row = &linear.head.weight()[output * weights.len()..];
        weights
            .iter_mut()
            .zip(row)
            .for_each(|(sum, weight)| *sum += f64::from(sign * weight) / word.len() as f64);
    }
    weights
}

pub(super) fn strongest(report: &Report) -> Option<String> {
    let Report { model, data, .. } = report;
    let Predictor::Linear(linear) = &model.predictor else { return None };
    if linear.basis.is_some() || matches!(model.inputs.schema, Schema::Image(_)) {
        return None;
    }
    let (names, variance) = (subjects(model), data.features.moments(data.weights(), &Alone).variance);
    // The first of two classes mirrors the second.
    let mirrored = names.len() == 2 && linear.settings.coding.is_some();
    let panel = |class: usize| {
        let weights = class_weights(linear, class, names.len());
        let effects = weights.iter().zip(&variance).map(|(weight, variance)| weight * variance.sqrt());
        format!(
            "<h3>{}</h3>{}",
            name(&names[class]),
            bars(effects.enumerate().collect(), &model.inputs.schema)
        )
    };
    let mut note = EXPLANATION.to_owned();
    if names.len() > PANELS {
        note += &format!(" These are the first {PANELS} of {}.", names.len());
    }
    let shown = usize::from(mirrored)..names.len().min(PANELS);
    Some(section("Strongest features", &note, &panels(shown.map(panel))))
}

fn bars(mut effects: Vec<(usize, f64)>, schema: &Schema) -> String {
    effects.retain(|effect| effect.1.abs() > 0.0);
    effects.sort_by(|a, b| b.1.abs().total_cmp(&a.1.abs()));
    let Some(&(_, largest)) = effects.first() else {
        return "<p class=\"note\">No feature moves the score in these rows.</p>".to_owned();
    };
    let bar = |&(feature, effect): &(usize, f64)| {
        let (label, width) = (name(&schema.feature_name(feature)), 50.0 * (effect / largest).abs());
        let (start, colour) = if effect > 0.0 { (50.0, css(BLUE)) } else { (50.0 - width, css(RED)) };
        format!(
            "<tr><td title=\"{label}\">{label}</td><td><i style=\"margin-left:{start:.1}%;width:{width:.1}%;\
             background:{colour}\"></i></td><td>{}</td></tr>\n",
            number(effect)
        )
    };
    format!("<table class=\"bars\">{}</table>", effects.iter().take(FEATURES).map(bar).collect::<String>())
}
