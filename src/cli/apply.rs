//! `predict` and `eval`: a saved model applied to rows.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use anyhow::Context;
use candle_linear::io::{self, Purpose};
use candle_linear::report::Report;
use candle_linear::{Event, Model, metrics, open_device};
use serde_json::json;

use crate::args::{Application, Eval, Predict};
use crate::console::Console;
use crate::predictions::{Extra, Table};
use crate::report;

/// `predict` holds about this many scores at a time.
const BLOCK_SCORES: usize = 1 << 23;

pub fn predict(arguments: Predict, console: &Console) -> anyhow::Result<()> {
    let Application { model: model_file, data: sources, device, columns } = &arguments.application;
    let (device, model) = (open_device(device)?, Model::load(model_file)?);
    arguments.out.iter().try_for_each(|out| check_output(out, &arguments.application))?;
    let (inputs, outputs) = (model.inputs(), model.output_names());
    let reading = columns.read_options(inputs.task);
    let (data, kept) = console.with_warnings_last(|observer| {
        io::read_keeping(sources, Purpose::Predict(inputs), &reading, &arguments.keep, observer)
    })?;
    console.clear();

    let (rows, block) = (data.rows(), BLOCK_SCORES.div_ceil(outputs.len().max(1)));
    let mut out = None;
    for first in (0..rows.max(1)).step_by(block) {
        let some =
            (rows > block).then(|| data.features().select(&Vec::from_iter(first..rows.min(first + block))));
        let features = some.as_ref().unwrap_or(data.features());
        let predictions = &model.predict_on(features, &device).map_err(|error| error.in_file(&sources[0]))?;
        let extra = if arguments.probabilities {
            let Some(values) = &predictions.probabilities else {
                anyhow::bail!("this model has no classes, and so no probabilities; use --scores")
            };
            Some(Extra { key: "probabilities", names: &inputs.names, values })
        } else {
            arguments.scores.then(|| Extra { key: "scores", names: &outputs, values: &predictions.scores })
        };
        // Opened only now, so that a run that is refused leaves an earlier file as it was.
        let out = match &mut out {
            Some(out) => out,
            None => out.insert(open_output(arguments.out.as_deref())?),
        };
        let table =
            Table { arguments: &arguments, inputs, data: &data, kept: &kept, first, predictions, extra };
        table.write(out, console.json)?;
    }
    arguments.out.iter().for_each(|out| console.wrote(out));
    Ok(())
}

/// Refuses to write predictions over a model or over the rows.
fn check_output(out: &Path, application: &Application) -> anyhow::Result<()> {
    let Some(place) = out.canonicalize().ok().filter(|place| place.is_file()) else { return Ok(()) };
    let is_input = application
        .data
        .iter()
        .filter_map(|path| path.canonicalize().ok())
        .any(|path| place.starts_with(path));
    anyhow::ensure!(
        !is_input && Model::load(out).is_err(),
        "{}: this is a model or the data, so it will not be replaced; choose another name",
        out.display()
    );
    Ok(())
}

fn open_output(path: Option<&Path>) -> anyhow::Result<Box<dyn Write>> {
    Ok(match path {
        Some(path) => Box::new(File::create(path).with_context(|| path.display().to_string())?),
        None => Box::new(std::io::stdout().lock()),
    })
}

pub fn eval(arguments: Eval, console: &Console) -> anyhow::Result<()> {
    if let Some(page) = &arguments.report {
        report::check(page, &arguments.application.model)?;
    }
    let title = &report::short_name(&arguments.application.model);
    let rows = &report::source_name(&arguments.application.data);
    let Application { model, data: sources, device, columns } = &arguments.application;
    let (device, model) = (open_device(device)?, Model::load(model)?);
    let reading = columns.read_options(model.inputs().task);
    let data = console.with_warnings_last(|observer| {
        io::read(sources, Purpose::Evaluate(model.inputs()), &reading, observer)
    })?;
    let predictions =
        model.predict_on(data.features(), &device).map_err(|error| error.in_file(&sources[0]))?;
    let metrics =
        metrics::evaluate(&predictions, model.inputs(), &data, &|event: Event| console.observe(event))?;
    if let Some(page) = &arguments.report {
        let (model, data, predictions, metrics) = (&model, &data, &predictions, &metrics);
        Report { title, rows, model, data, predictions, metrics, training: None }.save(page)?;
        console.wrote(page);
    }
    Ok(console.result(&metrics, &json!(metrics))?)
}
