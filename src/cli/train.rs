//! `train`.

use std::path::PathBuf;
use std::time::Instant;

use candle_linear::cluster::Cluster;
use candle_linear::io::{self, Purpose, ReadOptions, Share};
use candle_linear::report::Report;
use candle_linear::{Dataset, Event, Model, TrainOptions, metrics, open_device, train_with};
use serde_json::json;

use crate::args::Train;
use crate::console::Console;
use crate::report;

fn train_options(arguments: &Train) -> anyhow::Result<TrainOptions> {
    Ok(TrainOptions {
        model: arguments.model,
        loss: arguments.loss,
        multiclass: arguments.multiclass,
        l2: arguments.l2.0.clone(),
        folds: arguments.folds,
        scale: arguments.scale,
        basis: arguments.basis,
        basis_size: arguments.basis_size,
        gamma: arguments.gamma.clone(),
        epsilon: arguments.epsilon,
        nu: arguments.nu,
        neighbors: arguments.neighbors.clone(),
        metric: arguments.metric.clone(),
        max_terms: arguments.max_terms,
        balanced: arguments.class_weight.is_some(),
        bias: !arguments.no_bias,
        tolerance: arguments.tol,
        max_passes: arguments.max_passes,
        seed: arguments.seed,
        backend: arguments.backend,
        device: open_device(&arguments.device)?,
    })
}

/// `model.safetensors`, `model-2.safetensors`, ...: the first that does not exist.
fn free_name() -> PathBuf {
    let name = |number| {
        PathBuf::from(if number == 1 {
            "model.safetensors".to_owned()
        } else {
            format!("model-{number}.safetensors")
        })
    };
    (1..).map(name).find(|path| path.symlink_metadata().is_err()).expect("names never run out")
}

pub fn run(arguments: Train, cluster: &dyn Cluster, console: &Console) -> anyhow::Result<()> {
    let (started, observer, leads) =
        (Instant::now(), &|event: Event| console.observe(event), cluster.rank() == 0);
    let options = train_options(&arguments)?;
    options.check(arguments.task)?;
    if leads {
        let out = arguments.out.clone().unwrap_or_else(free_name);
        Model::check_destination(&out)?;
        arguments.report.iter().try_for_each(|page| report::check(page, &out))?;
    }

    let reading = arguments.columns.read_options(arguments.task);
    let share = (cluster.size() > 1).then(|| Share { rank: cluster.rank(), size: cluster.size() });
    let io::Splits { train, mut test } =
        io::read_training(&arguments.data, &ReadOptions { share, ..reading.clone() }, observer)?;
    if leads && !arguments.test.is_empty() {
        anyhow::ensure!(
            reading.pairs.is_none(),
            "--pairs lists training rows, so --test has no pairs; use `eval --pairs` afterwards"
        );
        let reading = ReadOptions { labels: arguments.test_labels, ..reading };
        test = Some(io::read(&arguments.test, Purpose::Evaluate(&train.inputs()), &reading, observer)?);
    }

    let (model, training) =
        train_with(&train, &options, observer, cluster).map_err(|error| error.in_file(&arguments.data[0]))?;
    if !leads {
        return Ok(());
    }
    let out = arguments.out.unwrap_or_else(free_name);
    model.save(&out)?;

    let mut text = training.to_string();
    let unfitted = json!({"objective": null, "gap": null, "converged": null, "passes": null, "l2": null});
    let mut summary = training.fit.as_ref().map_or(unfitted, |fit| json!(fit));
    if let Some(fit) = training.fit.as_ref().filter(|fit| !fit.converged && console.json) {
        observer(Event::Warning(&fit.to_string()));
    }
    summary[format!("train_{}", training.metric)] = json!(training.score);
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
    if let Some(test) = &test {
        let source =
            report::source_name(if arguments.test.is_empty() { &arguments.data } else { &arguments.test });
        let metrics = measure(test, &format!("the test rows of {source}"))?;
        let (all, headline) = (json!(metrics), metrics.headline());
        let same = all[training.metric].as_f64().filter(|_| training.metric != headline.0);
        for (name, value) in same.map(|value| (training.metric, value)).into_iter().chain([headline]) {
            summary[format!("test_{name}")] = json!(value);
            text += &format!("\ntest {name} {value:.4}");
        }
    } else if arguments.report.is_some() {
        let (data, rows) = report::training_rows(train, &training, &arguments.data);
        measure(&data, &rows)?;
    }
    let seconds = started.elapsed().as_secs_f64();
    summary["seconds"] = json!(seconds);
    summary["model"] = json!(out.to_string_lossy());
    summary["rows_per_rank"] = json!(training.rows_per_rank);
    summary["validation"] = json!(training.validation);
    Ok(console.result(format!("{text}\nsaved {} ({seconds:.2} s)", out.display()), &summary)?)
}
