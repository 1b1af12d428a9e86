//! Times one step for the Python benchmarks, and prints the result as JSON.

mod plain_candle;

use std::time::Instant;

use anyhow::{Result, bail};
use candle_linear::io::{self, ReadOptions};
use candle_linear::{Dataset, Scale, TrainOptions, train};
use serde_json::{Value, json};

fn read(path: &str) -> Result<Dataset> {
    Ok(io::read_training(&[path], &ReadOptions::default(), &|_| {})?.train)
}

fn load(path: &str) -> Result<Value> {
    let start = Instant::now();
    let data = read(path)?;
    let seconds = start.elapsed().as_secs_f64();
    // A sparse entry is an index and a value.
    let bytes = data.features().entries() * data.features().storage().map_or(8, |storage| storage.bytes());
    Ok(json!({"seconds": seconds, "rows": data.rows(), "bytes": bytes}))
}

/// The median of five fits.
fn fit(data: &Dataset, l2: f64, out: &str) -> Result<Value> {
    let options = TrainOptions { l2: vec![l2], scale: Some(Scale::None), ..Default::default() };
    let mut times = Vec::new();
    for _ in 0..5 {
        let start = Instant::now();
        let (model, _) = train(data, &options)?;
        times.push(start.elapsed());
        model.save(out)?;
    }
    times.sort();
    Ok(json!({"seconds": times[2].as_secs_f64()}))
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let result = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["load", data] => load(data)?,
        ["train", data, l2, out] => fit(&read(data)?, l2.parse()?, out)?,
        ["candle", data, l2, target, out] => {
            plain_candle::fit(&read(data)?, l2.parse()?, target.parse()?, out)?
        }
        _ => bail!("usage: probe load DATA | train DATA L2 OUT | candle DATA L2 TARGET OUT"),
    };
    println!("{result}");
    Ok(())
}
