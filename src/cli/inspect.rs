//! `inspect`: what a saved model holds.

use candle_linear::Model;
use candle_linear::report::save_templates;

use crate::args::Inspect;
use crate::console::Console;

pub fn inspect(arguments: Inspect, console: &Console) -> anyhow::Result<()> {
    let model = Model::load(&arguments.model)?;
    if let Some(picture) = &arguments.templates {
        save_templates(&model, picture).map_err(|error| error.in_file(&arguments.model))?;
        console.wrote(picture);
    }
    Ok(console.result(&model, &model.metadata())?)
}
