//! `inspect`: what a saved model holds.

use std::io::Write;

use candle_linear::report::save_templates;
use candle_linear::{Model, Weight};
use serde_json::json;

use crate::args::Inspect;
use crate::console::Console;
use crate::predictions::inert;

pub fn inspect(arguments: Inspect, console: &Console) -> anyhow::Result<()> {
    let model = Model::load(&arguments.model)?;
    if let Some(picture) = &arguments.templates {
        save_templates(&model, picture).map_err(|error| error.in_file(&arguments.model))?;
        console.wrote(picture);
    }
    if arguments.weights {
        let weights = model.weights().map_err(|error| error.in_file(&arguments.model))?;
        return Ok(if console.json { console.result("", &json!(weights)) } else { write_csv(weights) }?);
    }
    Ok(console.result(&model, &model.metadata())?)
}

fn write_csv(weights: Vec<Weight>) -> std::io::Result<()> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    for mut weight in weights {
        for text in [&mut weight.feature, &mut weight.output] {
            *text = inert(text).into_owned();
        }
        writer.serialize(weight)?;
    }
    std::io::stdout().write_all(&writer.into_inner().map_err(|error| error.into_error())?)
}
