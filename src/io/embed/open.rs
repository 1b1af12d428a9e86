//! Finding an encoder in a folder or on the Hub, and the one that a model was trained on.

use std::path::Path;

use candle_core::{Device, Tensor};

use crate::error::refuse;
use crate::io::hub::Snapshot;
use crate::io::pictures::decode;
use crate::io::pictures::files::with_file;
use crate::message::{message, option};
use crate::{EncodedModel, Encoder, EncoderId, EncoderOptions, Error, Model, Observer, Result, Schema};

impl Encoder {
    /// Loads a folder, or else `OWNER/NAME[@REVISION]` on the Hugging Face Hub, which is downloaded once.
    pub fn open(name: &str, options: &EncoderOptions, observer: Observer) -> Result<Self> {
        let path = Path::new(name);
        if path.is_dir() {
            return Self::in_folder(&path.canonicalize().map_err(Error::io(path))?, options);
        }
        if path.exists() || path.is_absolute() || name.starts_with('.') {
            refuse!(
                Options,
                "{name}: there is no such folder; give the one with config.json, or OWNER/NAME on the Hub"
            );
        }
        let (name, revision) = name.split_once('@').unwrap_or((name, "main"));
        Self::on_hub(name, revision, options, observer)
    }

    fn in_folder(folder: &Path, options: &EncoderOptions) -> Result<Self> {
        let locate = |file: &str| Ok(Some(folder.join(file)).filter(|path| path.is_file()));
        Self::load(&folder.to_string_lossy(), None, &locate, options).map_err(|error| error.in_file(folder))
    }

    fn on_hub(name: &str, revision: &str, options: &EncoderOptions, observer: Observer) -> Result<Self> {
        let snapshot = Snapshot::open(name, revision, observer)?;
        Self::load(name, Some(&snapshot.commit), &|file| snapshot.find(file, observer), options)
            .map_err(|error| error.in_file(Path::new(name)))
    }

    /// Loads a model's encoder from where it was in training, at the side that it had, and refuses it if its files
    /// have changed. Nothing is asked of the Hub if they are in the cache.
    pub fn reopen(id: &EncoderId, options: &EncoderOptions, observer: Observer) -> Result<Self> {
        let (name, options) = (&id.name, EncoderOptions { side: id.side, ..options.clone() });
        let encoder = match &id.revision {
            Some(commit) => Self::on_hub(name, commit, &options, observer),
            None if Path::new(name).is_dir() => Self::in_folder(Path::new(name), &options),
            None => refuse!(
                Model,
                ["the model's encoder is no longer in {name}; give its place with ", option("encoder")]
            ),
        };
        encoder?.matching(id)
    }

    /// Refuses an encoder that would give other embeddings than the one of `id`.
    pub(super) fn matching(self, id: &EncoderId) -> Result<Self> {
        let own = self.id();
        if own.checksum != id.checksum {
            let (name, found, wanted) = (&own.name, &own.checksum, &id.checksum);
            return Err(Error::Model(message![
                "{name} has other weights or settings than the model was trained on: the checksum is {found}, not ",
                "{wanted}; give a copy of {id} with ",
                option("encoder"),
                ", or train again"
            ]));
        }
        if (own.side, own.width) != (id.side, id.width) {
            refuse!(
                Options,
                ["the model was trained on {id}, not on {own}; set ", option("EncoderOptions::side")]
            );
        }
        Ok(self)
    }

    /// `u8` [pictures, 3, side, side], for [`forward`](candle_core::Module::forward): each file decoded, resized
    /// and cropped.
    pub fn pixels(&self, files: &[impl AsRef<Path> + Sync]) -> Result<Tensor> {
        self.crops(files.len(), |at| with_file(files[at].as_ref(), decode::in_colour))
    }
}

impl Model {
    /// The encoder that it was trained on. It is loaded once and kept, and refused if its files have changed.
    pub fn encoder(&self, device: &Device, observer: Observer) -> Result<Encoder> {
        if let Some(kept) = self.kept.encoder.get().filter(|kept| kept.device().same_device(device)) {
            return Ok(kept.clone());
        }
        let options = EncoderOptions { device: device.clone(), ..EncoderOptions::default() };
        let encoder = Encoder::reopen(self.encoder_id()?, &options, observer)?;
        self.kept.encoder.get_or_init(|| encoder.clone());
        Ok(encoder)
    }

    /// The one that is kept, on whatever device, or else one on the CPU.
    pub(crate) fn encoder_in_use(&self, observer: Observer) -> Result<Encoder> {
        self.encoder(self.kept.encoder.get().map_or(&Device::Cpu, Encoder::device), observer)
    }

    /// The same model with an encoder that is loaded already, perhaps from another place. Other weights are refused.
    pub fn with_encoder(mut self, encoder: Encoder) -> Result<Self> {
        self.kept.encoder = encoder.matching(self.encoder_id()?)?.into();
        Ok(self)
    }

    /// The encoder and the head as one candle module, if the features are one picture's or one text's embedding.
    ///
    /// ```no_run
    /// use candle_core::{Device, Module};
    ///
    /// let network = candle_linear::Model::load("tickets.safetensors")?.network(&Device::Cpu, &|_| {})?;
    /// let logits = network.forward(&network.encoder.tokens(&["My card has not arrived"])?)?;
    /// # Ok::<(), candle_linear::Error>(())
    /// ```
    pub fn network(&self, device: &Device, observer: Observer) -> Result<EncodedModel> {
        if matches!(&self.inputs.schema, Schema::Table(table) if table.encoder.is_some() && table.columns.len() > 1)
        {
            refuse!(Model, "the model takes several columns; use `predict_row`, or `encoder` and `module`");
        }
        Ok(EncodedModel { head: self.module(device)?, encoder: self.encoder(device, observer)? })
    }

    fn encoder_id(&self) -> Result<&EncoderId> {
        let Some(id) = self.inputs.schema.encoder() else {
            refuse!(Options, ["the model was trained without an encoder; leave out ", option("encoder")])
        };
        Ok(id)
    }
}
