//! What the commands that run models share: the device, `--explain` and `--trace`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use crosswire::{Gpu, Plan};

use crate::console::note;

/// A large model's pass takes minutes on a CPU.
const SOFTWARE_TIMEOUT: Duration = Duration::from_secs(3600);

/// The options that every model command takes.
#[derive(clap::Args)]
pub struct Options {
    /// Run on the CPU even if there is an NVIDIA GPU
    #[arg(long)]
    software: bool,
    /// Print the plan on stderr: where each step runs and why, crossings and peak memory
    #[arg(long)]
    explain: bool,
    /// Write a timeline of both APIs that Perfetto opens
    #[arg(long, value_name = "FILE")]
    pub trace: Option<PathBuf>,
}

impl Options {
    /// Opens the GPU, or else the software path, and says so in one line.
    pub fn open(&self) -> Result<Gpu> {
        let software = || Gpu::builder().software().timeout(SOFTWARE_TIMEOUT).open();
        if self.software {
            return Ok(software()?);
        }
        Gpu::open().or_else(|_| {
            let gpu =
                software().context("no GPU and no software Vulkan (see `crosswire doctor`)")?;
            note!(
                "no usable NVIDIA GPU (see `crosswire doctor`): running on the CPU, with {}",
                gpu.name()
            );
            Ok(gpu)
        })
    }

    /// Prints a pipeline's plan if `--explain` was given.
    pub fn explain(&self, plan: &Plan) {
        if self.explain {
            note!("{plan}");
        }
    }

    /// Calls `work`, and writes its timeline if `--trace` was given.
    pub fn traced<R>(&self, gpu: &Gpu, work: impl FnOnce() -> Result<R>) -> Result<R> {
        let Some(path) = &self.trace else {
            return work();
        };
        let trace = gpu.trace()?;
        let result = work();
        let written = trace
            .finish()
            .map_err(anyhow::Error::from)
            .and_then(|json| {
                std::fs::write(path, json)
                    .with_context(|| format!("could not write {}", path.display()))
            });
        result.and_then(|value| written.map(|()| value))
    }
}
