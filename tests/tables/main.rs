//! Tables and LIBSVM files, read through the public API.

mod blocks;
mod delimited;
mod files;
mod libsvm;
mod parquet_files;
mod targets;
mod text;

use std::sync::Mutex;

use candle_linear::io::{self, Purpose, ReadOptions};
use candle_linear::{Dataset, Event, Targets, Task};
use proptest::test_runner::{Config, RngSeed};

/// What reading gave, and the notes and warnings on the way.
struct Outcome {
    result: candle_linear::Result<Dataset>,
    messages: String,
}

impl Outcome {
    #[track_caller]
    fn data(self) -> Dataset {
        self.result.unwrap()
    }

    #[track_caller]
    fn says(self, text: &str) -> Self {
        assert!(self.messages.contains(text), "{text:?} is not in {:?} ({:?})", self.messages, self.result);
        self
    }

    #[track_caller]
    fn refuses(self, texts: &[&str]) {
        let message = self.result.unwrap_err().to_string();
        assert!(texts.iter().all(|text| message.contains(text)), "{texts:?} are not all in {message:?}");
    }
}

fn read_files(files: &[(&str, &[u8])], purpose: Purpose, options: &ReadOptions) -> Outcome {
    let folder = tempfile::tempdir().unwrap();
    let write = |(name, bytes): &(&str, &[u8])| {
        std::fs::create_dir_all(folder.path().join(name).parent().unwrap()).unwrap();
        std::fs::write(folder.path().join(name), bytes).unwrap();
        folder.path().join(name)
    };
    let paths: Vec<_> = files.iter().map(write).collect();
    let messages = Mutex::new(String::new());
    let result = io::read(&paths, purpose, options, &|event| {
        if let Event::Note(text) | Event::Detail(text) | Event::Warning(text) = event {
            *messages.lock().unwrap() += &format!("{text}\n");
        }
    });
    Outcome { result, messages: messages.into_inner().unwrap() }
}

fn train(name: &str, bytes: impl AsRef<[u8]>, options: &ReadOptions) -> Outcome {
    read_files(&[(name, bytes.as_ref())], Purpose::Train, options)
}

fn csv(text: &str) -> Outcome {
    train("t.csv", text, &ReadOptions::default())
}

fn evaluate(trained: &Dataset, name: &str, bytes: impl AsRef<[u8]>) -> Outcome {
    read_files(&[(name, bytes.as_ref())], Purpose::Evaluate(&trained.inputs()), &ReadOptions::default())
}

fn predict(trained: &Dataset, name: &str, bytes: impl AsRef<[u8]>) -> Outcome {
    read_files(&[(name, bytes.as_ref())], Purpose::Predict(&trained.inputs()), &ReadOptions::default())
}

fn task(task: Task) -> ReadOptions {
    ReadOptions { task, ..ReadOptions::default() }
}

fn strings(names: &[&str]) -> Vec<String> {
    names.iter().map(|&name| name.to_owned()).collect()
}

fn classes(names: &[&str], labels: &[u32]) -> Targets {
    Targets::Classes { names: strings(names), labels: labels.to_vec() }
}

/// The features at full precision.
fn rows(data: &Dataset) -> Vec<Vec<f64>> {
    let row = |row| {
        let mut values = vec![0.0; data.features().columns()];
        data.features().read_row(row, &mut values);
        values
    };
    (0..data.rows()).map(row).collect()
}

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Config::default() }
}

const TASKS: [Task; 6] =
    [Task::Classify, Task::Multilabel, Task::Regress, Task::Prefer, Task::Rank, Task::Outliers];
