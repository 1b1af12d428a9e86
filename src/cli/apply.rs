//! `predict`, `eval` and `inspect`: the commands that start from a saved model.

use candle_linear::io::{self, Purpose};
use candle_linear::report::{Report, save_templates};
use candle_linear::{Dataset, Event, Inputs, Model, Predictions, metrics, open_device};
use serde_json::json;

use crate::args::{Application, Eval, Inspect, Predict};
use crate::console::Console;
use crate::predictions::{Extra, Table};
use crate::report;

/// Loads the model, reads the rows and predicts them.
fn apply(
    arguments: Application,
    purpose: fn(&Inputs) -> Purpose,
    console: &Console,
) -> anyhow::Result<(Model, Dataset, Predictions)> {
    let (device, model) = (open_device(&arguments.device)?, Model::load(&arguments.model)?);
    let reading = arguments.columns.read_options(model.inputs().task);
    let data = io::read(&arguments.data, purpose(model.inputs()), &reading, &|event| console.observe(event))?;
    let predictions =
        model.predict_on(data.features(), &device).map_err(|error| error.in_file(&arguments.data[0]))?;
    Ok((model, data, predictions))
}

pub fn predict(arguments: Predict, console: &Console) -> anyhow::Result<()> {
    let (model, data, predictions) =
        apply(arguments.application, |inputs| Purpose::Predict(inputs), console)?;
    let extra = if arguments.probabilities {
        let Some(values) = &predictions.probabilities else {
            anyhow::bail!("this model has no classes, and so no probabilities; use --scores")
        };
        Some(Extra { key: "probabilities", names: model.inputs().names.clone(), values })
    } else if arguments.scores {
        Some(Extra { key: "scores", names: model.output_names(), values: &predictions.scores })
    } else {
        None
    };
    console.clear();
    let table = Table { inputs: model.inputs(), data: &data, predictions: &predictions, extra };
    Ok(table.write(&mut std::io::stdout().lock(), console.json)?)
}

pub fn eval(arguments: Eval, console: &Console) -> anyhow::Result<()> {
    if let Some(page) = &arguments.report {
        report::check(page, &arguments.application.model)?;
    }
    let title = &report::short_name(&arguments.application.model);
    let rows = &report::source_name(&arguments.application.data);
    let (model, data, predictions) =
        apply(arguments.application, |inputs| Purpose::Evaluate(inputs), console)?;
    let metrics =
        metrics::evaluate(&predictions, model.inputs(), &data, &|event: Event| console.observe(event))?;
    if let Some(page) = &arguments.report {
        let (model, data, predictions, metrics) = (&model, &data, &predictions, &metrics);
        Report { title, rows, model, data, predictions, metrics, training: None }.save(page)?;
        console.wrote(page);
    }
    Ok(console.result(&metrics, &json!(metrics))?)
}

pub fn inspect(arguments: Inspect, console: &Console) -> anyhow::Result<()> {
    let model = Model::load(&arguments.model)?;
    if let Some(picture) = &arguments.templates {
        save_templates(&model, picture).map_err(|error| error.in_file(&arguments.model))?;
        console.wrote(picture);
    }
    Ok(console.result(&model, &model.metadata())?)
}
