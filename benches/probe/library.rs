//! The program's `train` and `eval`, with its options and its JSON. `seconds` is the time of the library
//! call alone, on rows in memory.

use std::time::Instant;

use anyhow::{Context, Result};
use candle_linear::io::{self, Purpose, ReadOptions};
use candle_linear::{Model, metrics, open_device};
use serde_json::{Value, json};

use crate::args::{Application, Train};
use crate::summary::Summary;

/// Calls go on until there are this many, or they have taken `BUDGET` seconds.
const CALLS: usize = 9;
const BUDGET: f64 = 4.0;

/// The median seconds of several calls, and the last one's result.
fn timed<T>(call: impl Fn() -> candle_linear::Result<T>) -> Result<(f64, T)> {
    let mut times = Vec::new();
    loop {
        let start = Instant::now();
        let result = call()?;
        times.push(start.elapsed().as_secs_f64());
        if times.len() == CALLS || times.iter().sum::<f64>() >= BUDGET {
            times.sort_by(f64::total_cmp);
            return Ok((times[(times.len() - 1) / 2].midpoint(times[times.len() / 2]), result));
        }
    }
}

pub fn train(arguments: &Train) -> Result<Value> {
    let out = arguments.out.as_ref().context("the probe needs --out")?;
    let (options, reading) = (arguments.options()?, arguments.columns.read_options(arguments.task()));
    let mut splits = io::read_training(&arguments.data, &reading, &|_| {})?;
    if !options.device.is_cpu() {
        // A card loads each kernel, and cuBLAS, on first use.
        candle_linear::train(&splits.train, &options)?;
    }
    let (seconds, (model, training)) = timed(|| candle_linear::train(&splits.train, &options))?;
    model.save(out)?;

    if !arguments.test.is_empty() {
        let reading = ReadOptions { labels: arguments.test_labels.clone(), ..reading };
        splits.test = Some(io::read(&arguments.test, Purpose::Evaluate(model.inputs()), &reading, &|_| {})?);
    }
    let metrics = splits.test.map(|test| model.evaluate(&test, &|_| {})).transpose()?;
    Ok(Summary::new(&model, &training, metrics.as_ref(), out, seconds).json)
}

pub fn eval(arguments: &Application) -> Result<Value> {
    let (device, model) = (open_device(&arguments.device)?, Model::load(&arguments.model)?);
    let reading = arguments.columns.read_options(model.inputs().task);
    let data = io::read(&arguments.data, Purpose::Evaluate(model.inputs()), &reading, &|_| {})?;
    let (seconds, predictions) = timed(|| model.predict_on(data.features(), &device))?;
    let mut result = json!(metrics::evaluate(&predictions, model.inputs(), &data, &|_| {})?);
    result["seconds"] = json!(seconds);
    Ok(result)
}
