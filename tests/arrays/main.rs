//! Every form of DATA that is not a table, through the public readers.

mod batches;
mod damage;
mod hub_layout;
mod npy;
mod numbers;
mod pictures;
mod shards;
mod sparse;

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use candle_linear::io::{self, ReadOptions, Share, Splits};
use candle_linear::{Dataset, Event, Result, Targets, Task};
use npy::npy;
use tempfile::TempDir;

/// A scratch folder.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, bytes).unwrap();
        path
    }
}

/// A safetensors file of `f32` arrays, each given as name, shape and values.
fn tensors(arrays: &[(&str, &[usize], &[f32])]) -> Vec<u8> {
    let view = |shape: &[usize], values| {
        safetensors::tensor::TensorView::new(safetensors::Dtype::F32, shape.to_vec(), values).unwrap()
    };
    let views = arrays.iter().map(|(name, shape, values)| (*name, view(shape, bytemuck::cast_slice(values))));
    safetensors::serialize(views, None).unwrap()
}

/// The outcome of reading for training, and its notes and warnings, one a line.
fn attempt(sources: &[impl AsRef<Path>], options: &ReadOptions) -> (Result<Splits>, String) {
    let said = Mutex::new(String::new());
    let outcome = io::read_training(sources, options, &|event| {
        if let Event::Note(text) | Event::Warning(text) = event {
            *said.lock().unwrap() += &format!("{text}\n");
        }
    });
    (outcome, said.into_inner().unwrap())
}

fn train(source: impl AsRef<Path>, options: &ReadOptions) -> Dataset {
    attempt(&[source], options).0.unwrap().train
}

#[track_caller]
fn assert_refused(source: impl AsRef<Path>, options: &ReadOptions, words: &[&str]) {
    assert_says(&attempt(&[source], options).0.unwrap_err().to_string(), words);
}

#[track_caller]
fn assert_says(message: &str, words: &[&str]) {
    assert!(words.iter().all(|word| message.contains(word)), "{message:?} lacks one of {words:?}");
}

fn plain() -> ReadOptions {
    ReadOptions::default()
}

fn task(task: Task) -> ReadOptions {
    ReadOptions { task, ..plain() }
}

fn share(rank: usize, size: usize) -> ReadOptions {
    ReadOptions { share: Some(Share { rank, size }), ..plain() }
}

/// The name of each row's class.
fn classes(data: &Dataset) -> Vec<&str> {
    let Targets::Classes { names, labels } = data.targets() else { panic!("{:?}", data.targets()) };
    labels.iter().map(|&label| names[label as usize].as_str()).collect()
}

/// The features of pictures, as the bytes they came from.
fn pixels(data: &Dataset) -> Vec<u8> {
    data.features().to_vec().iter().map(|value| (value * 255.0).round() as u8).collect()
}

/// Checks that the shares of 2 and 3 processes, in order, are the training rows, and that only the
/// first has the test rows.
fn assert_shares_make_the_whole(source: impl AsRef<Path>) {
    let whole = attempt(&[&source], &plain()).0.unwrap();
    for size in [2, 3] {
        let shares: Vec<_> =
            (0..size).map(|rank| attempt(&[&source], &share(rank, size)).0.unwrap()).collect();
        let features: Vec<f32> = shares.iter().flat_map(|own| own.train.features().to_vec()).collect();
        assert!(features == whole.train.features().to_vec());
        assert_eq!(
            shares.iter().flat_map(|own| classes(&own.train)).collect::<Vec<_>>(),
            classes(&whole.train)
        );
        assert_eq!(shares[0].test.as_ref().map(classes), whole.test.as_ref().map(classes));
        assert!(shares[1..].iter().all(|own| own.test.is_none()));
    }
}
