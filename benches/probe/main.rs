//! Times one step for the Python benchmarks, and prints the result as JSON.

#[allow(dead_code, reason = "the probe runs only some of the program's commands")]
#[path = "../../src/cli/args/mod.rs"]
mod args;
#[allow(dead_code, reason = "the probe prints only the JSON")]
#[path = "../../src/cli/flags.rs"]
mod flags;
mod library;
mod plain_candle;
#[allow(dead_code, reason = "the probe prints only the JSON")]
#[path = "../../src/cli/summary.rs"]
mod summary;

use std::time::Instant;

use anyhow::{Result, bail};
use args::{Arguments, Command};
use candle_linear::Dataset;
use candle_linear::io::{self, ReadOptions};
use clap::Parser;
use serde_json::{Value, json};

fn read(path: &str) -> Result<Dataset> {
    // The peers only parse text, and make no features of it.
    let options = ReadOptions { skip_text: true, ..Default::default() };
    Ok(io::read_training(&[path], &options, &|_| {})?.train)
}

fn load(path: &str) -> Result<Value> {
    let start = Instant::now();
    let data = read(path)?;
    let seconds = start.elapsed().as_secs_f64();
    // A sparse entry is an index and a value.
    let bytes = data.features().entries() * data.features().storage().map_or(8, |storage| storage.bytes());
    Ok(json!({"seconds": seconds, "rows": data.rows(), "bytes": bytes}))
}

fn command(arguments: Arguments) -> Result<Value> {
    // The pool is the one that a user of the library gets, unless `--threads` is given.
    if let Some(threads) = arguments.threads {
        rayon::ThreadPoolBuilder::new().num_threads(threads.into()).build_global()?;
    }
    match arguments.command {
        Command::Train(arguments) => library::train(&arguments),
        Command::Eval(arguments) => library::eval(&arguments.application),
        _ => bail!("the probe times only `train` and `eval`"),
    }
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let result = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["load", data] => load(data)?,
        ["train" | "eval", ..] => command(Arguments::parse())?,
        ["candle", data, l2, target, out] => {
            plain_candle::fit(&read(data)?, l2.parse()?, target.parse()?, out)?
        }
        _ => bail!("usage: probe load DATA | candle DATA L2 TARGET OUT | train ... | eval ..."),
    };
    println!("{result}");
    Ok(())
}
