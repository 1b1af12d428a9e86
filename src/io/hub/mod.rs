//! Data sets and models' files from the Hugging Face Hub, in the cache that its other clients use.

pub(super) mod cifar10;
mod client;
pub(super) mod dataset;
mod repository;
mod settings;
#[cfg(feature = "encoders")]
mod snapshot;

use std::path::PathBuf;

use repository::{Kind, Repository};
#[cfg(feature = "encoders")]
pub(super) use snapshot::{Snapshot, assets};

use crate::{Error, Observer, Result};

/// Downloads one file of a model on the Hugging Face Hub, unless it is cached, and says where it is.
///
/// `revision` is a branch, a tag or a commit. `docs/data.md` lists the environment variables that apply.
///
/// ```no_run
/// let weights = candle_linear::io::fetch_model_file("timm/resnet18.a1_in1k", "main", "model.safetensors", &|_| {})?;
/// # Ok::<(), candle_linear::Error>(())
/// ```
pub fn fetch_model_file(model: &str, revision: &str, file: &str, observer: Observer) -> Result<PathBuf> {
    let fetch = || {
        let repository = Repository::new(Kind::Model, model)?;
        repository.fetch(&repository.commit(revision, observer)?, file, observer)
    };
    fetch().map_err(explain(model, ""))
}

/// For `map_err`: puts what was wanted, and the way out, around the cause of a failed download.
fn explain<'a>(wanted: &'a str, advice: &'a str) -> impl Fn(Error) -> Error + 'a {
    move |error| match error {
        Error::Hub(cause) => {
            Error::Hub(format!("cannot get {wanted} from the Hugging Face Hub: {cause}{advice}").into())
        }
        other => other,
    }
}
