//! The library's one error type.

use std::path::{Path, PathBuf};

/// Everything that can go wrong. Each message names the place, the cause and the way out.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The data cannot be used as given.
    #[error("{0}")]
    Data(String),
    /// The options contradict each other or the data.
    #[error("{0}")]
    Options(String),
    /// A model file is damaged, or is not a model.
    #[error("{0}")]
    Model(String),
    /// A download failed.
    #[error("{0}")]
    Hub(String),
    /// The requested device is not available.
    #[error("{0}")]
    Device(String),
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
    /// For `map_err`: names the path that an I/O error is about.
    pub(crate) fn io(path: &Path) -> impl Fn(std::io::Error) -> Self + '_ {
        move |cause| Self::Io { path: path.to_owned(), cause }
    }

    /// Puts a file's name in front of a complaint about its contents.
    #[must_use]
    pub fn in_file(self, path: &Path) -> Self {
        match self {
            Self::Data(cause) => Self::Data(format!("{}: {cause}", path.display())),
            Self::Model(cause) => Self::Model(format!("{}: {cause}", path.display())),
            other => other,
        }
    }
}

/// Returns early with a formatted error of the given kind: `refuse!(Data, "row {row} is empty")`.
macro_rules! refuse {
    ($kind:ident, $($message:tt)+) => {
        return Err($crate::Error::$kind(format!($($message)+)))
    };
}
pub(crate) use refuse;
