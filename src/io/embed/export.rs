//! Embeddings for use elsewhere, in the layout that the reader of arrays takes.

use std::collections::HashMap;
use std::path::Path;

use candle_core::{Device::Cpu, Tensor};

use super::Embedder;
use crate::error::refuse;
use crate::io::arrays::{CLASSES_KEY, ENCODER_KEY};
use crate::io::form::Form;
use crate::io::request::Request;
use crate::io::source::Entry;
use crate::io::{Purpose, ReadOptions, Splits, locate, pictures, read_splits, table, write_file};
use crate::message::{option, setting};
use crate::{Column, Dataset, Error, Observer, Result, Schema, Targets, Task};

/// Like [`read_training`](crate::io::read_training), which [`ReadOptions::encoder`] makes embed, but the rows need
/// no labels. The sources' own test split is read only `with_test`.
pub fn embed_files(
    sources: &[impl AsRef<Path>],
    options: &ReadOptions,
    with_test: bool,
    observer: Observer,
) -> Result<Splits> {
    if options.task == Task::Prefer || options.pairs.is_some() {
        refuse!(
            Options,
            ["preferences and pairs are not saved with embeddings; use ", setting("task", Task::Classify)]
        );
    }
    let Some(embedder) = Embedder::open(Purpose::Train, options, None, observer)? else {
        refuse!(Options, ["there is nothing to embed with; set ", option("encoder")])
    };
    let request = Request::new(Purpose::Train, options, observer)?.with(Some(&embedder));
    let mut source = locate::find(sources, &request)?;
    if with_test && source.test.is_empty() {
        refuse!(
            Options,
            "{} has no test split; embed the test rows on their own",
            sources[0].as_ref().display()
        );
    }
    if !with_test && !source.test.is_empty() {
        request.note("the data's test split is left out");
        source.test.clear();
    }
    source.training()?;
    let unlabelled = ReadOptions { task: Task::Outliers, ..options.clone() };
    let options = if has_labels(source.form, &mut source.train, &request)? { options } else { &unlabelled };
    read_splits(&source, &Request { options, ..request })
}

fn has_labels(form: Form, entries: &mut [Entry], request: &Request) -> Result<bool> {
    Ok(match form {
        _ if !request.options.label.is_empty() => true,
        Form::Pictures => entries.iter().any(|entry| entry.class.is_some()),
        Form::Parquet if pictures::parquet::holds_pictures(&entries[0].path, request) => {
            pictures::parquet::has_labels(&entries[0].path, request)
        }
        Form::Text | Form::Parquet => {
            // A pipe cannot be opened twice.
            let file = entries[0].open(request)?;
            table::has_labels(entries[0].opened.insert(file), request)?
        }
        _ => true,
    })
}

/// Writes a safetensors file of the rows' embeddings as `features`, with any `labels`, `weights`, `groups` and
/// `times`. A table's other columns are left out. Classes are numbered, and named in the metadata.
pub fn save_embeddings(data: &Dataset, path: &Path) -> Result<()> {
    let Some(id) = data.schema.encoder() else {
        refuse!(Data, ["the rows are not embeddings; read them with ", option("encoder")])
    };
    let (rows, mut line, mut features) = (data.rows(), vec![0.0; data.features.columns()], Vec::new());
    let embedded = data.schema.columns().filter(|(column, _)| matches!(column, Column::Embedding { .. }));
    let places: Vec<usize> = match data.schema {
        Schema::Table(_) => embedded.flat_map(|(_, places)| places).collect(),
        _ => (0..id.width).collect(),
    };
    for row in 0..rows {
        data.features.read_row(row, &mut line);
        features.extend(places.iter().map(|&place| line[place] as f32));
    }
    let whole = |numbers: &[u32]| Tensor::from_iter(numbers.iter().map(|&number| i64::from(number)), &Cpu);
    let (names, mut groups) = (data.targets.names(), data.groups());
    let labels = match &data.targets {
        Targets::Classes { labels, .. } => Some(whole(labels)?),
        Targets::LabelSets { sets, .. } => {
            let marks = sets
                .iter()
                .flat_map(|set| (0..names.len() as u32).map(|label| u8::from(set.contains(&label))));
            Some(Tensor::from_iter(marks, &Cpu)?.reshape((rows, names.len()))?)
        }
        Targets::Values { values, .. } => {
            Some(Tensor::from_slice(values, (rows, names.len()), &Cpu)?.squeeze(1)?)
        }
        Targets::Relevance { relevance, groups: own } => {
            groups = Some(own);
            Some(Tensor::new(&relevance[..], &Cpu)?)
        }
        Targets::Unlabelled | Targets::Preferences { .. } | Targets::Pairs(_) => None,
    };
    let tensors = [
        ("features", Some(Tensor::from_vec(features, (rows, places.len()), &Cpu)?)),
        ("labels", labels),
        ("weights", data.weights().map(|weights| Tensor::new(weights, &Cpu)).transpose()?),
        ("groups", groups.map(whole).transpose()?),
        ("times", data.times().map(|times| Tensor::new(times, &Cpu)).transpose()?),
    ];
    let mut metadata = HashMap::from([(ENCODER_KEY.to_owned(), serde_json::json!(id).to_string())]);
    if matches!(data.targets, Targets::Classes { .. } | Targets::LabelSets { .. }) {
        metadata.insert(CLASSES_KEY.to_owned(), serde_json::json!(names).to_string());
    }
    let tensors = tensors.into_iter().filter_map(|(name, tensor)| Some((name, tensor?)));
    let bytes = safetensors::serialize(tensors, Some(metadata)).map_err(candle_core::Error::from)?;
    write_file(path, |file| file.write_all(&bytes).map_err(Error::io(path)))
}
