//! Saving and loading. `docs/model-file.md` describes the format.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Linear, LinearSettings, Model, Predictor, VoterSettings, Voters, threshold};
use crate::error::refuse;
use crate::matrix::tensor_file::{Reader, Writer};
use crate::risk::RiskScore;
use crate::system::files;
use crate::{Column, Error, Inputs, Result, Task};

/// The newest format. A file is written in the oldest that has all its steps.
const FORMAT_VERSION: u64 = 6;

#[derive(Serialize, Deserialize)]
struct Description {
    format_version: u64,
    #[serde(flatten)]
    inputs: Inputs,
    #[serde(flatten)]
    settings: Settings,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    thresholds: Vec<f64>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    prefix: String,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "model", rename_all = "kebab-case")]
enum Settings {
    Linear(LinearSettings),
    Knn(VoterSettings),
    RiskScore(RiskScore),
}

impl Model {
    /// The JSON that is stored under the metadata key `candle_linear`.
    pub fn metadata(&self) -> serde_json::Value {
        let settings = match &self.predictor {
            Predictor::Linear(linear) => Settings::Linear(linear.settings.clone()),
            Predictor::Knn(voters) => Settings::Knn(voters.settings),
            Predictor::RiskScore(score) => Settings::RiskScore(score.clone()),
        };
        let marks_empty =
            self.inputs.schema.columns().any(|(column, _)| matches!(column, Column::NumberOrEmpty { .. }));
        let format_version = match &self.predictor {
            Predictor::Linear(Linear { basis: Some(basis), .. }) if basis.views() > 1 => 6,
            _ if self.inputs.schema.encoder().is_some() => 5,
            _ if self.inputs.schema.has_free_text() => 4,
            _ if !self.thresholds.is_empty() || !self.prefix.is_empty() || marks_empty => 3,
            Predictor::Linear(Linear { settings, .. })
                if settings.log_target || !settings.tails.is_empty() =>
            {
                3
            }
            Predictor::Linear(Linear { target_offset: Some(_), .. }) => 2,
            _ => 1,
        };
        let (inputs, thresholds) = (self.inputs.clone(), self.thresholds.clone());
        let description =
            Description { format_version, inputs, settings, thresholds, prefix: self.prefix.clone() };
        serde_json::to_value(description).expect("plain data serialises")
    }

    /// Writes one safetensors file, which is either complete or not written at all. It replaces an
    /// earlier model, and refuses to replace any other file.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        Self::check_destination(path.as_ref())?;
        files::replace(path.as_ref(), &self.to_bytes()?)
    }

    /// Like [`save`](Self::save), but replaces nothing. If the name is taken, even by another process at the
    /// same moment, the error is an [`Error::Io`] of the kind `AlreadyExists`.
    pub fn save_new(&self, path: impl AsRef<Path>) -> Result<()> {
        files::create(path.as_ref(), &self.to_bytes()?)
    }

    fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut file = Writer::default();
        match &self.predictor {
            Predictor::Linear(linear) => linear.write(&mut file),
            Predictor::Knn(voters) => voters.write(&mut file),
            Predictor::RiskScore(score) => score.write(&mut file),
        }
        file.finish(self.metadata().to_string(), &self.prefix)
    }

    /// Says whether [`save`](Self::save) could write to `path`, so that no training is wasted.
    pub fn check_destination(path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let is_model = || Reader::open(path).is_ok_and(|file| file.description().is_ok());
        if path.metadata().is_ok_and(|old| !old.is_file() || (old.len() > 0 && !is_model())) {
            refuse!(
                Model,
                "{}: this is not a candle-linear model, so it will not be replaced; choose another name",
                path.display()
            );
        }
        files::check_writable(path)
    }

    /// Reads a file that [`save`](Self::save) wrote.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Reader::open(path.as_ref())
            .and_then(|file| Self::read(&file))
            .map_err(|error| error.in_file(path.as_ref()))
    }

    fn read(file: &Reader) -> Result<Self> {
        let damaged = |cause| {
            Error::Model(format!("the metadata cannot be read ({cause}); the file is damaged").into())
        };
        let json: serde_json::Value = serde_json::from_str(file.description()?).map_err(damaged)?;
        if let Some(version) = json["format_version"].as_u64().filter(|&version| version > FORMAT_VERSION) {
            refuse!(
                Model,
                "the file has format {version}, and this version reads up to {FORMAT_VERSION}; upgrade candle-linear"
            );
        }
        let Description { inputs, settings, thresholds, prefix, .. } =
            serde_json::from_value(json).map_err(damaged)?;
        let file = &file.under(&prefix);
        if inputs.features == 0
            || inputs.schema.features().is_some_and(|features| features != inputs.features)
        {
            refuse!(
                Model,
                "the metadata's columns do not add up to its {} features; the file is damaged",
                inputs.features
            );
        }
        let predictor = match settings {
            Settings::Linear(settings) => Predictor::Linear(Linear::read(settings, file, &inputs)?),
            Settings::Knn(settings) => Predictor::Knn(Voters::read(settings, file, &inputs)?),
            Settings::RiskScore(_) if inputs.task != Task::Classify || inputs.names.len() != 2 => {
                refuse!(Model, "a risk score must have two classes; the file is damaged")
            }
            Settings::RiskScore(score) => {
                score.check(inputs.features)?;
                Predictor::RiskScore(score)
            }
        };
        if threshold::check(&thresholds, &inputs).is_err() {
            refuse!(Model, "the metadata's thresholds do not suit its classes; the file is damaged");
        }
        Ok(Self { inputs, predictor, thresholds, prefix, kept: Default::default() })
    }
}
