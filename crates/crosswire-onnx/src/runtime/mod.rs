//! The ONNX Runtime that this process has loaded, and its providers.

mod needs;
mod search;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use ort::environment::Environment;
use ort::ep::{self, ExecutionProvider};
use ort::logging::LogLevel;
use parking_lot::Mutex;

use crate::{Error, Result};

/// What runs a model on the GPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Provider {
    /// ONNX Runtime's own kernels, with cuDNN and cuBLAS.
    #[default]
    Cuda,
    /// TensorRT, which can take minutes to compile a model. What it cannot run goes to `Cuda`.
    TensorRt,
}

impl fmt::Display for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Cuda => "CUDA",
            Self::TensorRt => "TensorRT",
        })
    }
}

/// ONNX Runtime's library. A process loads one, and keeps it.
#[derive(Debug)]
pub struct Runtime {
    path: PathBuf,
    version: String,
    pub(crate) environment: Environment,
}

impl Runtime {
    /// Loads the library that `ORT_DYLIB_PATH` names, or else finds one: in pip's wheels, then
    /// where CUDA's libraries are sought. One that has the CUDA provider comes before one that does not.
    pub fn get() -> Result<&'static Self> {
        static LOADED: OnceLock<Runtime> = OnceLock::new();
        static LOADING: Mutex<()> = Mutex::new(());
        let _alone = LOADING.lock();
        if let Some(runtime) = LOADED.get() {
            return Ok(runtime);
        }
        let (path, version) = search::find()?;
        let environment = start(&path).map_err(|problem| {
            Error::unavailable(format!("{} did not start: {problem}", path.display()))
        })?;
        Ok(LOADED.get_or_init(|| Self {
            path,
            version,
            environment,
        }))
    }

    /// Its file, or only the file's name if the system's loader found it.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Its version, such as `"1.32.0"`.
    pub fn version(&self) -> &str {
        &self.version
    }

    /// Checks that it has a provider, and loads the libraries that the provider needs.
    #[doc(hidden)]
    pub fn load_provider(&self, provider: Provider) -> Result<()> {
        let is_built_in = match provider {
            Provider::Cuda => ep::CUDA::is_available(),
            Provider::TensorRt => ep::TensorRT::is_available(),
        };
        if !is_built_in.map_err(Error::unavailable)? {
            return Err(Error::unavailable(format!(
                "ONNX Runtime {} at {} was built without the {provider} provider\n\
                 help: run `pip uninstall onnxruntime`, then {}",
                self.version,
                self.path.display(),
                search::INSTALL
            )));
        }
        needs::load(&self.path, provider)?;
        match provider {
            Provider::Cuda => Ok(()),
            Provider::TensorRt => self.load_provider(Provider::Cuda),
        }
    }

    /// The one environment that `ort` allows a process, for sessions of your own.
    #[cfg(feature = "ort-2_0")]
    pub fn ort_environment(&self) -> &Environment {
        &self.environment
    }
}

fn start(path: &Path) -> Result<Environment, String> {
    let builder = ort::init_from(path).map_err(|error| error.to_string())?;
    let builder = builder.with_name("crosswire").with_telemetry(false);
    let builder = builder.with_logger(Arc::new(|_, _, _, _, message| log(message)));
    let environment = builder.build().map_err(|error| {
        format!(
            "{error}\nhelp: if this program uses `ort` itself, take its environment from \
             `Runtime::ort_environment`"
        )
    })?;
    environment.set_log_level(LogLevel::Warning);
    Ok(environment)
}

/// ONNX Runtime returns each error as well as logging it, so its log is only for debugging.
pub(crate) fn log(message: &str) {
    tracing::debug!(target: "onnxruntime", "{message}");
}
