//! What `train` prints when it is done.

use std::path::Path;

use candle_linear::metrics::Metrics;
use candle_linear::{Model, Task, Training};
use serde_json::{Value, json};

use crate::flags::spell;

/// The same results for people and for `--json`.
pub struct Summary {
    pub text: String,
    pub json: Value,
}

impl Summary {
    /// `test` are the metrics of the test rows, if there are any, and `saved` is the model's file.
    pub fn new(
        model: &Model,
        training: &Training,
        test: Option<&Metrics>,
        saved: &Path,
        seconds: f64,
    ) -> Self {
        let mut text = spell(&training.message());
        let mut json = match &training.fit {
            Some(fit) => json!(fit),
            None => json!({"objective": null, "gap": null, "converged": null, "passes": null, "l2": null}),
        };
        json[format!("train_{}", training.metric)] = json!(training.score);
        match (&training.validation, test) {
            (Some(validation), None) => text += &format!("\n\n{}", validation.results().trim_end()),
            (None, None) if model.inputs().task != Task::Outliers => {
                text += " (not held out; --folds 5 or --test gives figures that hold on new rows)";
            }
            _ => {}
        }
        let weighted = if test.is_some_and(Metrics::is_weighted) { " (weighted)" } else { "" };
        for (name, value) in test.into_iter().flat_map(|test| test_scores(test, training.metric)) {
            json[format!("test_{name}")] = json!(value);
            text += &format!("\ntest {name} {value:.4}{weighted}");
        }
        if training.weighted {
            json["weighted"] = json!(true);
        }
        match model.thresholds() {
            [] => {}
            [threshold] => {
                json["threshold"] = json!(threshold);
                text += &format!("\nthreshold {threshold}");
            }
            each => {
                json["threshold"] = json!(each);
                text += "\nthresholds: one for each label";
            }
        }
        json["seconds"] = json!(seconds);
        json["model"] = json!(saved.to_string_lossy());
        json["rows_per_rank"] = json!(training.rows_per_rank);
        json["validation"] = json!(training.validation);
        text += &format!("\nsaved {} ({seconds:.2} s)", saved.display());
        Self { text, json }
    }
}

/// The metric that training reported, if the test rows have it too, and their headline metric.
fn test_scores(test: &Metrics, trained: &'static str) -> Vec<(&'static str, f64)> {
    let (name, value) = test.headline();
    match test.figure(trained) {
        Some(score) if trained != name => vec![(trained, score), (name, value)],
        _ => vec![(name, value)],
    }
}
