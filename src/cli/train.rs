//! `train`: read, train, save, and measure.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Instant;

use candle_linear::cluster::Cluster;
use candle_linear::io::{self, Purpose, ReadOptions, Share, Splits};
use candle_linear::report::Report;
use candle_linear::{Dataset, Error, Event, Model, Observer, metrics, train_with};

use crate::args::Train;
use crate::console::Console;
use crate::report;
use crate::summary::Summary;

/// `model.safetensors`, `model-2.safetensors`, ...: the first that does not exist.
fn free_name() -> PathBuf {
    let name = |number| match number {
        1 => PathBuf::from("model.safetensors"),
        _ => PathBuf::from(format!("model-{number}.safetensors")),
    };
    (1..).map(name).find(|path| path.symlink_metadata().is_err()).expect("names never run out")
}

/// Saves to `out`, or else under the first free name, for which other runs may be racing.
fn save(model: &Model, out: Option<&Path>) -> candle_linear::Result<PathBuf> {
    if let Some(out) = out {
        return model.save(out).map(|()| out.to_owned());
    }
    loop {
        let name = free_name();
        match model.save_new(&name) {
            Err(Error::Io { cause, .. }) if cause.kind() == ErrorKind::AlreadyExists => {}
            outcome => return outcome.map(|()| name),
        }
    }
}

/// This process's training rows and, for the first process, any test rows.
fn read(arguments: &Train, cluster: &dyn Cluster, observer: Observer) -> anyhow::Result<Splits> {
    let share = (cluster.size() > 1).then(|| Share { rank: cluster.rank(), size: cluster.size() });
    let reading = ReadOptions { share, ..arguments.columns.read_options(arguments.task) };
    let mut splits = io::read_training(&arguments.data, &reading, observer)?;
    if cluster.rank() == 0 && !arguments.test.is_empty() {
        anyhow::ensure!(
            reading.pairs.is_none(),
            "--pairs lists training rows, so --test has no pairs; use `eval --pairs` afterwards"
        );
        let reading = ReadOptions { labels: arguments.test_labels.clone(), ..reading };
        let inputs = splits.train.inputs();
        splits.test = Some(io::read(&arguments.test, Purpose::Evaluate(&inputs), &reading, observer)?);
    }
    Ok(splits)
}

pub fn run(arguments: &Train, cluster: &dyn Cluster, console: &Console) -> anyhow::Result<()> {
    let started = Instant::now();
    let observer = &|event: Event| console.observe(event);
    let leads = cluster.rank() == 0;

    let options = arguments.options()?;
    options.check(arguments.task)?;
    if leads {
        let out = arguments.out.clone().unwrap_or_else(free_name);
        Model::check_destination(&out)?;
        arguments.report.iter().try_for_each(|page| report::check(page, &out))?;
    }

    let Splits { train, test } = console.with_warnings_last(|observer| read(arguments, cluster, observer))?;
    let (model, training) =
        train_with(&train, &options, observer, cluster).map_err(|error| error.in_file(&arguments.data[0]))?;
    if !leads {
        return Ok(());
    }
    let out = save(&model, arguments.out.as_deref())?;
    // The summary's text says so itself.
    if let Some(fit) = training.fit.as_ref().filter(|fit| !fit.converged && console.json) {
        observer(Event::Warning(&fit.message()));
    }

    let measure = |data: &Dataset, rows: &str| {
        let (model, training, title) = (&model, Some(&training), &report::short_name(&out));
        let predictions = &model.predict_on(data.features(), &options.device)?;
        let metrics = metrics::evaluate(predictions, model.inputs(), data, observer)?;
        if let Some(page) = &arguments.report {
            Report { title, rows, model, data, predictions, metrics: &metrics, training }.save(page)?;
            console.wrote(page);
        }
        anyhow::Ok(metrics)
    };
    let mut test_metrics = None;
    if let Some(test) = &test {
        let sources = if arguments.test.is_empty() { &arguments.data } else { &arguments.test };
        test_metrics = Some(measure(test, &format!("the test rows of {}", report::source_name(sources)))?);
    } else if arguments.report.is_some() {
        let (data, rows) = report::training_rows(train, &training, &arguments.data);
        measure(&data, &rows)?;
    }
    let summary = Summary::new(&training, test_metrics.as_ref(), &out, started.elapsed().as_secs_f64());
    Ok(console.result(summary.text, &summary.json)?)
}
