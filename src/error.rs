//! The library's one error type.

use std::path::{Path, PathBuf};

use crate::Message;
use crate::message::message;

/// Everything that can go wrong. Each message names the place, the cause and the way out.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The data cannot be used as given.
    #[error("{0}")]
    Data(Message),
    /// The options contradict each other or the data.
    #[error("{0}")]
    Options(Message),
    /// Training ended far from a certified optimum, and the options set no limit on its passes.
    #[error("{0}")]
    NotConverged(Message),
    /// A model file is damaged, or is not a model.
    #[error("{0}")]
    Model(Message),
    /// A download failed.
    #[error("{0}")]
    Hub(Message),
    /// The requested device is not available.
    #[error("{0}")]
    Device(Message),
    /// The operating system refused a read or a write.
    #[error("{}: {cause}", path.display())]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// What the system said.
        cause: std::io::Error,
    },
    /// A tensor operation failed.
    #[error(transparent)]
    Candle(#[from] candle_core::Error),
}

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// What it displays as, for a program that has its own names for the options.
    pub fn message(&self) -> Message {
        match self {
            Self::Data(message)
            | Self::Options(message)
            | Self::NotConverged(message)
            | Self::Model(message)
            | Self::Hub(message)
            | Self::Device(message) => message.clone(),
            Self::Io { .. } | Self::Candle(_) => self.to_string().into(),
        }
    }

    /// For `map_err`: names the path that an I/O error is about.
    pub(crate) fn io(path: &Path) -> impl Fn(std::io::Error) -> Self + '_ {
        move |cause| Self::Io { path: path.to_owned(), cause }
    }

    /// Puts a file's name in front of a complaint about its contents.
    #[must_use]
    pub fn in_file(self, path: &Path) -> Self {
        match self {
            Self::Data(cause) => Self::Data(message![path.display().to_string(), ": ", cause]),
            Self::Model(cause) => Self::Model(message![path.display().to_string(), ": ", cause]),
            other => other,
        }
    }
}

/// Returns early with a formatted error of the given kind: `refuse!(Data, "row {row} is empty")`.
/// One that names options lists the pieces of a [`message!`]: `refuse!(Options, ["lower ", option("folds")])`.
macro_rules! refuse {
    ($kind:ident, [$($pieces:tt)+]) => {
        return Err($crate::Error::$kind($crate::message::message![$($pieces)+]))
    };
    ($kind:ident, $($message:tt)+) => {
        return Err($crate::Error::$kind(format!($($message)+).into()))
    };
}
pub(crate) use refuse;
