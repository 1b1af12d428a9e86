//! The real program, run in scratch folders.

mod analysis;
mod encoders;
mod fixtures;
mod flags;
mod forms;
mod hard_files;
mod lasso;
#[path = "../arrays/npy.rs"]
mod npy;
mod predictions;
#[path = "../library/saved.rs"]
mod saved;
mod saving;
mod text;
mod training;

use std::path::PathBuf;
use std::process::{Command, Output};

use npy::npy;
use serde_json::Value;

const PROGRAM: &str = env!("CARGO_BIN_EXE_candle-linear");
const WINE: &str = include_str!("../data/wine.csv");

struct Folder(tempfile::TempDir);

impl Folder {
    fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        files.iter().for_each(|(name, text)| folder.write(name, text));
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), bytes).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(PROGRAM);
        command.current_dir(self.0.path()).env("HF_HUB_OFFLINE", "1").args(arguments.split_whitespace());
        command.env("HF_HOME", self.path("hf")).env_remove("HF_HUB_CACHE").env_remove("HF_ASSETS_CACHE");
        command
    }

    fn run(&self, arguments: &str) -> Run {
        Run::of(&mut self.command(arguments))
    }

    /// Runs the program after shell commands that limit its resources.
    #[cfg(unix)]
    fn run_limited(&self, limits: &str, arguments: &str) -> Run {
        let script = format!("ulimit -c 0; {limits}; exec \"$0\" {arguments} --threads 2");
        Run::of(Command::new("sh").current_dir(self.0.path()).args(["-c", &script, PROGRAM]))
    }
}

#[derive(Debug)]
struct Run {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

impl Run {
    fn of(command: &mut Command) -> Self {
        let Output { status, stdout, stderr } = command.output().unwrap();
        let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: status.code(), stdout, stderr }
    }

    #[track_caller]
    fn text(&self) -> &str {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        &self.stdout
    }

    #[track_caller]
    fn json(&self) -> Value {
        serde_json::from_str(self.text()).unwrap()
    }

    #[track_caller]
    fn number(&self, key: &str) -> f64 {
        self.json()[key].as_f64().unwrap_or_else(|| panic!("no {key} in {}", self.stdout))
    }

    /// The CSV on stdout, header first.
    #[track_caller]
    fn table(&self) -> Vec<Vec<String>> {
        cells(self.text())
    }

    #[track_caller]
    fn warns(self, words: &[&str]) -> Self {
        assert!(words.iter().all(|word| self.stderr.contains(word)), "{words:?} are not all in {self:?}");
        self
    }

    #[track_caller]
    fn refuses(self, words: &[&str]) {
        assert!(matches!(self.code, Some(1 | 2)) && self.stdout.is_empty(), "{words:?}: {self:?}");
        self.warns(words);
    }
}

fn cells(text: &str) -> Vec<Vec<String>> {
    let mut reader = csv::ReaderBuilder::new().has_headers(false).from_reader(text.as_bytes());
    reader.deserialize().map(Result::unwrap).collect()
}

fn lines(header: &str, rows: usize, row: impl Fn(usize) -> String) -> String {
    (0..rows).fold(header.to_owned(), |text, number| text + &row(number) + "\n")
}

/// Cells must be equal as text, or close as numbers.
#[track_caller]
fn assert_same_cells(ours: &[String], right: &[String], tolerance: f64) {
    let close = |a: &str, b: &str| Some((a.parse::<f64>().ok()? - b.parse::<f64>().ok()?).abs() <= tolerance);
    assert_eq!(ours.len(), right.len());
    assert!(ours.iter().zip(right).all(|(a, b)| a == b || close(a, b) == Some(true)), "{ours:?}\n{right:?}");
}

fn safetensors(folder: &Folder, name: &str, features: &[f32], labels: &[i64]) {
    use candle_core::{Device::Cpu, Tensor};
    let features = Tensor::from_slice(features, (labels.len(), ()), &Cpu).unwrap();
    let arrays = [("features", features), ("labels", Tensor::new(labels, &Cpu).unwrap())];
    candle_core::safetensors::save(&arrays.into(), folder.path(name)).unwrap();
}
