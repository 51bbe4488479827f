//! The crate's error type.

use std::fmt::Display;
use std::path::{Path, PathBuf};

/// A result whose error is this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a model could not be loaded or run, or a layer could not be built.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file is missing, unreadable or damaged.
    #[error("{}: {problem}", path.display())]
    #[non_exhaustive]
    File {
        /// The file or folder.
        path: PathBuf,
        /// What is wrong with it.
        problem: String,
    },
    /// A configuration value is missing, malformed or unsupported.
    #[error("{}: `{key}` {problem}", path.display())]
    #[non_exhaustive]
    Config {
        /// The JSON file.
        path: PathBuf,
        /// The key, with dots between levels.
        key: String,
        /// What is wrong with its value.
        problem: String,
    },
    /// A tensor is missing, unused, or of the wrong shape or type.
    #[error("{}: tensor `{name}` {problem}", path.display())]
    #[non_exhaustive]
    Tensor {
        /// The file that holds the tensor, or should.
        path: PathBuf,
        /// The tensor's name.
        name: String,
        /// What is wrong with it.
        problem: String,
    },
    /// A memory budget is below the least that works.
    #[error(
        "a {what} budget of {given} bytes is too small: the least that works is {least} bytes ({}MiB)",
        least.div_ceil(1 << 20)
    )]
    #[non_exhaustive]
    Budget {
        /// Which budget, such as "GPU memory".
        what: &'static str,
        /// The budget, in bytes.
        given: u64,
        /// The smallest budget that works, in bytes.
        least: u64,
    },
    /// An argument does not fit the layer or the model.
    #[error("{problem}")]
    #[non_exhaustive]
    Invalid {
        /// What is wrong with it.
        problem: String,
    },
    /// cuBLASLt is missing or refused a call.
    #[error("cuBLASLt: {problem}")]
    #[non_exhaustive]
    Blas {
        /// What was tried, and what came of it.
        problem: String,
    },
    /// Crosswire could not compile a program or allocate memory, or a run failed.
    #[error(transparent)]
    Gpu(#[from] crosswire::Error),
}

impl Error {
    pub(crate) fn invalid(problem: impl Display) -> Self {
        let problem = problem.to_string();
        Self::Invalid { problem }
    }

    pub(crate) fn blas(problem: impl Display) -> Self {
        let problem = problem.to_string();
        Self::Blas { problem }
    }

    pub(crate) fn file(path: &Path, problem: impl Display) -> Self {
        Self::File {
            path: path.into(),
            problem: problem.to_string(),
        }
    }

    pub(crate) fn tensor(path: &Path, name: &str, problem: impl Display) -> Self {
        Self::Tensor {
            path: path.into(),
            name: name.into(),
            problem: problem.to_string(),
        }
    }
}
