//! `predict` and `eval`: a saved model applied to rows.

use std::io::Write;
use std::path::{Path, PathBuf};

use candle_linear::io::{self, Purpose, ReadOptions};
use candle_linear::report::Report;
use candle_linear::{Error, Event, Model, Task, metrics, open_device};
use serde_json::json;

use crate::args::{Application, Eval, Predict};
use crate::console::Console;
use crate::predictions::{Extra, Table};
use crate::report;

pub fn predict(arguments: Predict, console: &Console) -> anyhow::Result<()> {
    let Application { data: sources, device, .. } = &arguments.application;
    let (device, model) = (open_device(device)?, arguments.application.load()?);
    arguments.out.iter().try_for_each(|out| check_output(out, sources))?;
    let (inputs, outputs) = (model.inputs(), model.output_names());
    let reading = arguments.application.reading(&model, &device, &|event: Event| console.observe(event))?;
    let destination = arguments.out.as_deref().unwrap_or(Path::new("standard output"));
    let unwritable = |cause| Error::Io { path: destination.to_owned(), cause };
    let write = |out: &mut dyn Write| {
        console.with_warnings_last(|observer| {
            model.predict_files(sources, &reading, &arguments.keep, &device, observer, |block| {
                console.clear();
                let extra = Extra::asked_for(&arguments, &block.predictions, &inputs.names, &outputs)?;
                Table { arguments: &arguments, inputs, block: &block, extra }
                    .write(out, console.json)
                    .map_err(unwritable)
            })
        })?;
        Table::finish(out, console.json).map_err(unwritable)
    };
    match &arguments.out {
        Some(out) => io::write_file(out, write).map(|()| console.wrote(out))?,
        None => match write(&mut std::io::stdout().lock()) {
            Err(Error::Io { cause, .. }) if cause.kind() == std::io::ErrorKind::BrokenPipe => {}
            outcome => outcome?,
        },
    }
    Ok(())
}

/// Refuses to write predictions over a model or over the rows, or under a name that promises another format.
pub fn check_output(out: &Path, sources: &[PathBuf]) -> anyhow::Result<()> {
    const OTHER_FORMATS: [&str; 12] =
        ["xlsx", "xls", "parquet", "tsv", "jsonl", "ndjson", "npy", "gz", "bz2", "xz", "zst", "zip"];
    let extension = out.extension().unwrap_or_default();
    anyhow::ensure!(
        !OTHER_FORMATS.iter().any(|other| extension.eq_ignore_ascii_case(other)),
        "{}: predictions are written as plain CSV, or by `predict --json` as JSON; name the file so",
        out.display()
    );
    let Some(place) = out.canonicalize().ok().filter(|place| place.is_file()) else { return Ok(()) };
    let is_input =
        sources.iter().filter_map(|path| path.canonicalize().ok()).any(|path| place.starts_with(path));
    anyhow::ensure!(
        !is_input && Model::load(out).is_err(),
        "{}: this is a model or the data, so it will not be replaced; choose another name",
        out.display()
    );
    Ok(())
}

pub fn eval(arguments: Eval, console: &Console) -> anyhow::Result<()> {
    let Application { model: model_file, data: sources, device, .. } = &arguments.application;
    arguments.report.iter().try_for_each(|page| report::check(page, model_file))?;
    let (device, model) = (open_device(device)?, arguments.application.load()?);
    let reading = arguments.application.reading(&model, &device, &|event: Event| console.observe(event))?;
    let Some(page) = &arguments.report else {
        let metrics = console
            .with_warnings_last(|observer| model.evaluate_files(sources, &reading, &device, observer))?;
        return Ok(console.result(&metrics, &json!(metrics))?);
    };
    // The report shows rows, so they are read whole.
    let reading = ReadOptions { find_id: model.inputs().task != Task::Rank, ..reading };
    let data = &console.with_warnings_last(|observer| {
        io::read(sources, Purpose::Evaluate(model.inputs()), &reading, observer)
    })?;
    let predictions =
        &model.predict_on(data.features(), &device).map_err(|error| error.in_file(&sources[0]))?;
    let metrics =
        &metrics::evaluate(predictions, model.inputs(), data, &|event: Event| console.observe(event))?;
    let (title, rows) = (&report::short_name(model_file), &report::source_name(sources));
    Report { title, rows, model: &model, data, predictions, metrics, training: None }.save(page)?;
    console.wrote(page);
    Ok(console.result(metrics, &json!(metrics))?)
}
