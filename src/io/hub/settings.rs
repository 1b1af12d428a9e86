//! The environment variables that all clients of the Hub share.

use std::path::PathBuf;
use std::time::Duration;

use crate::Result;
use crate::error::refuse;

/// Seconds without a byte after which a download is given up, unless `HF_HUB_DOWNLOAD_TIMEOUT` is set.
const TIMEOUT: f64 = 30.0;

pub(super) struct Settings {
    pub endpoint: String,
    pub token: Option<String>,
    pub offline: bool,
    pub timeout: Duration,
    /// Where repositories' files are kept.
    pub cache: PathBuf,
    /// Where this crate keeps what it derives from them.
    pub assets: PathBuf,
}

fn text(name: &str) -> Option<String> {
    filled(&std::env::var(name).ok()?)
}

fn filled(text: &str) -> Option<String> {
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}

fn path(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from)
}

impl Settings {
    pub fn from_environment() -> Result<Self> {
        let caches = path("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
        let Some(home) = path("HF_HOME").or_else(|| Some(caches?.join("huggingface"))) else {
            refuse!(Hub, "there is no home folder to cache it in, and HF_HOME is not set")
        };
        let seconds = text("HF_HUB_DOWNLOAD_TIMEOUT").map_or(Some(TIMEOUT), |text| text.parse().ok());
        let timeout = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let Some(timeout) = timeout.filter(|timeout| !timeout.is_zero()) else {
            refuse!(Options, "HF_HUB_DOWNLOAD_TIMEOUT must be a positive number of seconds")
        };
        let token_file = path("HF_TOKEN_PATH").unwrap_or_else(|| home.join("token"));
        let is_on = |value: String| ["1", "on", "yes", "true"].contains(&value.to_ascii_lowercase().as_str());
        let endpoint = text("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".to_owned());
        Ok(Self {
            endpoint: endpoint.trim_end_matches('/').to_owned(),
            token: text("HF_TOKEN").or_else(|| filled(&std::fs::read_to_string(token_file).ok()?)),
            offline: text("HF_HUB_OFFLINE").is_some_and(is_on),
            timeout,
            cache: path("HF_HUB_CACHE").unwrap_or_else(|| home.join("hub")),
            assets: path("HF_ASSETS_CACHE").unwrap_or_else(|| home.join("assets")).join("candle-linear"),
        })
    }
}
