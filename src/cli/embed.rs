//! `embed`: an encoder's embeddings of texts or pictures, as a file of arrays.

use std::fmt::Write;

use candle_linear::io::{self, ReadOptions};
use candle_linear::{Encoder, Event, open_device};
use serde_json::json;

use crate::apply::check_output;
use crate::args::Embed;
use crate::console::Console;
use crate::report::is_same_file;

pub fn embed(arguments: &Embed, console: &Console) -> anyhow::Result<()> {
    let Embed { data: sources, out, test_out, running, .. } = arguments;
    for file in [out].into_iter().chain(test_out) {
        check_output(file, sources)?;
        io::check_writable(file)?;
    }
    anyhow::ensure!(
        test_out.as_ref().is_none_or(|test_out| !is_same_file(out, test_out)),
        "--out and --test-out need different names"
    );
    let options = running.options(arguments.encoder_side, &open_device(&arguments.device)?);
    let encoder = Encoder::open(&arguments.encoder, &options, &|event: Event| console.observe(event))?;
    let (mut text, id) = (String::new(), encoder.id().clone());
    let reading = ReadOptions {
        encoder: Some(encoder),
        no_cache: running.no_cache,
        ..arguments.columns.read_options(arguments.task)
    };
    let splits = console
        .with_warnings_last(|observer| io::embed_files(sources, &reading, test_out.is_some(), observer))?;
    for (data, file) in [(&splits.train, out)].into_iter().chain(splits.test.as_ref().zip(test_out.as_ref()))
    {
        io::save_embeddings(data, file)?;
        writeln!(text, "saved {} rows, embedded by {id}, to {}", data.rows(), file.display())?;
    }
    let (rows, test_rows) = (splits.train.rows(), splits.test.map(|test| test.rows()));
    Ok(console.result(text, &json!({"encoder": id, "rows": rows, "test_rows": test_rows}))?)
}
