//! What a model has learnt about each feature.

use super::Report;
use super::html::{bars, name, number, panels, section, table, text};
use crate::cluster::Alone;
use crate::model::Predictor;
use crate::{Schema, Weight};

/// The most classes or outputs whose features are shown.
const PANELS: usize = 12;
/// The most features shown for each.
const FEATURES: usize = 12;
/// The most weights in the table of a single score.
const LISTED: usize = 20;
/// A feature that fewer training rows have is left out, since its weight describes little more than those.
const FEWEST_ROWS: u64 = 5;
const NONE: &str = "<p class=\"note\">No feature moves the score in these rows.</p>";
const EXPLANATION: &str = "Each weight times its feature's standard deviation in these rows: how far a \
                           typical change moves the score. Blue raises it and red lowers it.";

pub(super) fn strongest(report: &Report) -> Option<String> {
    let Report { model, data, .. } = report;
    let Predictor::Linear(linear) = &model.predictor else { return None };
    if linear.basis.is_some() || matches!(model.inputs.schema, Schema::Image(_)) {
        return None;
    }
    let (names, features) = (model.subjects(), linear.settings.tails.apply(&data.features).ok()?);
    let mut variance = features.moments(data.weights(), &Alone).variance;
    // Free text has a section of its own.
    let terms: Vec<_> = model.inputs.schema.vocabularies().map(|(.., features)| features).collect();
    if terms.len() == model.inputs.schema.columns().count().max(1) {
        return None;
    }
    terms.into_iter().for_each(|terms| variance[terms].fill(0.0));
    let rows = &linear.settings.evidence.rows;
    let fewest = rows.last().map_or(0, |all| FEWEST_ROWS.min(all / 10));
    // The features that move a score most, each with how far.
    let strongest = |weights: &[f64], count: usize| {
        let effects = weights.iter().zip(&variance).map(|(weight, variance)| weight * variance.sqrt());
        let is_shown = |(feature, effect): &(usize, f64)| {
            *effect != 0.0 && rows.get(*feature).is_none_or(|&rows| rows >= fewest)
        };
        let mut effects: Vec<_> = effects.enumerate().filter(is_shown).collect();
        effects.sort_by(|a, b| b.1.abs().total_cmp(&a.1.abs()));
        effects.truncate(count);
        effects
    };

    // The first of two classes mirrors the second, and the effect is the difference of their scores.
    if (linear.head.outputs() == 1 || (names.len() == 2 && linear.settings.coding.is_some()))
        && let Ok(weights) = model.weights()
    {
        let effects = strongest(&weights.iter().map(|weight| weight.weight).collect::<Vec<_>>(), LISTED);
        let listed: Vec<&Weight> = effects.iter().map(|&(feature, _)| &weights[feature]).collect();
        let named: Vec<_> = listed
            .iter()
            .zip(effects)
            .map(|(weight, effect)| (weight.feature.clone(), effect.1))
            .take(FEATURES)
            .collect();
        let body = format!(
            "<h3>{}</h3>{}",
            name(&weights[0].output),
            if named.is_empty() { NONE.to_owned() } else { bars(&named) }
        );
        return Some(
            section("Strongest features", EXPLANATION, &body) + &weight_table(&listed).unwrap_or_default(),
        );
    }
    let panel = |class: usize| {
        let effects = strongest(&linear.class_weights(class, names.len()), FEATURES).into_iter();
        let named: Vec<_> =
            effects.map(|(feature, effect)| (model.inputs.schema.feature_name(feature), effect)).collect();
        format!(
            "<h3>{}</h3>{}",
            name(&names[class]),
            if named.is_empty() { NONE.to_owned() } else { bars(&named) }
        )
    };
    let mut note = EXPLANATION.to_owned();
    if names.len() > PANELS {
        note += &format!(" These are the first {PANELS} of {}.", names.len());
    }
    Some(section("Strongest features", &note, &panels((0..names.len().min(PANELS)).map(panel))))
}

/// The strongest weights of a model that has a single score.
fn weight_table(weights: &[&Weight]) -> Option<String> {
    let first = weights.first()?;
    // A ratio near 1 says nothing without the digits of its distance from 1.
    let ratio = |ratio: f64| match (ratio - 1.0).abs() {
        far @ 1e-9..0.1 => format!("{ratio:.*}", 2 + (-far.log10()).ceil() as usize),
        _ => number(ratio),
    };
    let cells = |weight: &Weight| {
        let note = if weight.note.is_empty() {
            String::new()
        } else {
            format!("<small>{}</small>", text(&weight.note))
        };
        [
            ("feature", Some(name(&weight.feature) + &note)),
            ("weight", Some(number(weight.weight))),
            ("spread", weight.spread.map(number)),
            ("odds ratio", weight.odds_ratio.map(ratio)),
            ("factor", weight.factor.map(ratio)),
            ("rows", weight.rows.map(|rows| rows.to_string())),
        ]
    };
    let all: Vec<_> = weights.iter().map(|weight| cells(weight)).collect();
    let used: Vec<usize> =
        (0..all[0].len()).filter(|&column| all.iter().any(|row| row[column].1.is_some())).collect();
    let header: Vec<&str> = used.iter().map(|&column| all[0][column].0).collect();
    let rows = all
        .iter()
        .map(|row| used.iter().map(|&column| row[column].1.clone().unwrap_or("–".to_owned())).collect());
    let note = format!(
        "What one unit of a feature adds to the score of <b>{}</b>, for the features whose typical changes move it \
         most. Any spread is over the folds, and rows are those in which the feature is not zero. \
         <code>inspect --weights</code> lists them all.",
        name(&first.output)
    );
    Some(section("Weights", &note, &table(&header, rows)))
}
