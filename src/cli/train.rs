//! `train`: read, train, save, and measure.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Instant;

use candle_linear::cluster::Cluster;
use candle_linear::io::{self, Purpose, ReadOptions, Share, Splits};
use candle_linear::metrics::Metrics;
use candle_linear::report::Report;
use candle_linear::{
    BasisKind, Dataset, Error, Event, Model, ModelKind, Observer, Predictions, Task, TrainOptions,
    Validation, metrics, train_with,
};

use crate::apply::check_output;
use crate::args::Train;
use crate::console::Console;
use crate::summary::Summary;
use crate::{report, validation_out};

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
fn read(
    arguments: &Train,
    options: &TrainOptions,
    cluster: &dyn Cluster,
    observer: Observer,
) -> anyhow::Result<Splits> {
    let share = (cluster.size() > 1).then(|| Share { rank: cluster.rank(), size: cluster.size() });
    // Listed pairs name their rows by numbers, unless --id says otherwise.
    let find_id =
        (arguments.report.is_some() || arguments.validation_out.is_some()) && arguments.task() != Task::Rank;
    let has_basis =
        arguments.basis.map_or(arguments.task() == Task::Outliers, |basis| basis != BasisKind::None);
    let skip_text = has_basis || arguments.model != ModelKind::Linear || !options.device.is_cpu();
    let find_label_sets = arguments.task.is_none() && options.check(Task::Multilabel).is_ok();
    // A given penalty keeps its objective.
    let chooses =
        options.l2.is_empty() && arguments.model == ModelKind::Linear && arguments.task() != Task::Outliers;
    let reading = ReadOptions {
        share,
        mark_empty: arguments.mark_empty.unwrap_or(chooses),
        find_id,
        skip_text,
        find_label_sets,
        encoder: arguments.encoder(observer)?,
        no_cache: arguments.running.no_cache,
        ..arguments.columns.read_options(arguments.task())
    };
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

/// Refuses a file of predictions that could not be written, or that would take the place of another.
fn check_validation_out(file: &Path, model: &Path, arguments: &Train) -> anyhow::Result<()> {
    anyhow::ensure!(arguments.task() != Task::Outliers, "--validation-out applies only to rows with labels");
    anyhow::ensure!(
        arguments.columns.read_options(arguments.task()).pairs.is_none(),
        "--validation-out has a line for each row, and with --pairs it is pairs that are held out"
    );
    anyhow::ensure!(
        !arguments
            .report
            .as_deref()
            .into_iter()
            .chain([model])
            .any(|other| report::is_same_file(file, other)),
        "{}: the predictions, the model and the report need different names",
        file.display()
    );
    check_output(file, &[&arguments.data[..], &arguments.test].concat())?;
    Ok(io::check_writable(file)?)
}

pub fn run(arguments: &Train, cluster: &dyn Cluster, console: &Console) -> anyhow::Result<()> {
    let started = Instant::now();
    let observer = &|event: Event| console.observe(event);
    let leads = cluster.rank() == 0;

    let mut options = arguments.options()?;
    options.check(arguments.task())?;
    anyhow::ensure!(
        arguments.validation_out.is_none() || cluster.size() == 1,
        "--validation-out needs all rows in one process; run without MPI"
    );
    if leads {
        let out = arguments.out.clone().unwrap_or_else(free_name);
        Model::check_destination(&out)?;
        arguments.report.iter().try_for_each(|page| report::check(page, &out))?;
        arguments.validation_out.iter().try_for_each(|file| check_validation_out(file, &out, arguments))?;
    }

    let Splits { train, test } =
        console.with_warnings_last(|observer| read(arguments, &options, cluster, observer))?;
    // Without test rows, figures that are passed on or that a risk score is judged by must be held-out ones.
    let mut tests = [f64::from(test.is_some())];
    cluster.sum(&mut tests);
    let is_measured = arguments.report.is_some() || options.model == ModelKind::RiskScore;
    options.validate = is_measured && tests == [0.0] && arguments.task() != Task::Outliers;
    let (model, training) =
        train_with(&train, &options, observer, cluster).map_err(|error| error.in_file(&arguments.data[0]))?;
    if !leads {
        return Ok(());
    }
    let model = model.with_prefix(arguments.prefix.as_deref().unwrap_or_default());
    let out = save(&model, arguments.out.as_deref())?;
    // The summary's text says so itself.
    if let Some(fit) = training.fit.as_ref().filter(|fit| !fit.converged && console.json) {
        observer(Event::Warning(&fit.message()));
    }

    if let (Some(file), Some(validation)) = (&arguments.validation_out, &training.validation) {
        let unwritable = |cause| Error::Io { path: file.clone(), cause };
        io::write_file(file, |out| {
            validation_out::write(out, &validation.out_of_fold, &train, model.inputs()).map_err(unwritable)
        })?;
        console.wrote(file);
    }

    let write_report = |rows: &str, data: &Dataset, predictions: &Predictions, metrics: &Metrics| {
        let (model, training, title) = (&model, Some(&training), &report::short_name(&out));
        let report = Report { title, rows, model, data, predictions, metrics, training };
        arguments.report.iter().try_for_each(|page| report.save(page).map(|()| console.wrote(page)))
    };
    let measure = |rows: &str, data: &Dataset| {
        let predictions = model.predict_on(data.features(), &options.device)?;
        let metrics = metrics::evaluate(&predictions, model.inputs(), data, observer)?;
        write_report(rows, data, &predictions, &metrics).map(|()| metrics)
    };
    let mut test_metrics = None;
    if let Some(test) = &test {
        let sources = if arguments.test.is_empty() { &arguments.data } else { &arguments.test };
        test_metrics = Some(measure(&format!("the test rows of {}", report::source_name(sources)), test)?);
    } else if arguments.report.is_some() {
        let rows = report::training_rows(&training, &arguments.data);
        match &training.validation {
            Some(Validation { out_of_fold: held, metrics, .. }) => {
                write_report(&rows, &held.select(&train), &held.predictions, metrics)?
            }
            None => drop(measure(&rows, &train)?),
        }
    }
    let summary =
        Summary::new(&model, &training, test_metrics.as_ref(), &out, started.elapsed().as_secs_f64());
    Ok(console.result(summary.text, &summary.json)?)
}
