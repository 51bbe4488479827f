//! NVRTC, its headers and cuBLASLt, from NVIDIA's wheels.

use std::fs;
use std::path::Path;

use anyhow::Result;

use super::{Environment, INSTALLS, has_library, packages, paths};
use crate::shell::{Run, command, entries, file_name};

/// CUDA 12, because its cubins load on the drivers of both 12 and 13. All but the first are here
/// for their headers.
const COMPILER: [&str; 4] = [
    "nvidia-cuda-nvrtc-cu12==12.8.*",
    "nvidia-cuda-runtime-cu12==12.8.*",
    "nvidia-cuda-nvcc-cu12==12.8.*",
    "nvidia-cuda-cccl-cu12==12.8.*",
];
const CUBLAS: &str = "nvidia-cublas-cu12==12.8.*";
const ROOT: &str = "CROSSWIRE_CUDA_ROOT";

/// Whether NVIDIA's driver lists a GPU.
pub fn has_gpu() -> bool {
    command("nvidia-smi").arg("-L").works()
}

/// Whether a toolkit has NVRTC and cuBLASLt, or the user has said where they are.
fn has_toolkit() -> bool {
    let complete = |root: &Path| {
        let files = ["lib", "lib64"].map(|lib| entries(root.join(lib))).concat();
        let holds = |name| files.iter().any(|file| file_name(file).starts_with(name));
        let found = |name| holds(name) || has_library(name);
        root.join("include/cuda_fp16.h").exists() && found("libnvrtc.so") && found("libcublasLt.so")
    };
    let roots = [ROOT, "CUDA_HOME", "CUDA_PATH"].into_iter().flat_map(paths);
    (roots.chain(["/usr/local/cuda".into()])).any(|root| complete(&root))
}

/// Moves what `from` holds into `to`, joining folders of the same name.
fn merge(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to)?;
    for path in entries(from) {
        let target = to.join(file_name(&path));
        if path.is_dir() {
            merge(&path, &target)?;
        } else {
            fs::rename(path, target)?;
        }
    }
    Ok(())
}

impl Environment {
    /// Lays the wheels out as one toolkit, with `lib` and `include`.
    fn toolkit(&mut self, name: &str, wheels: &[&str]) -> Result<()> {
        let root = packages::once(name, wheels, |root| {
            let unpacked = root.join("wheels");
            packages::wheels(&unpacked, wheels)?;
            for component in entries(unpacked.join("nvidia")) {
                merge(&component.join("lib"), &root.join("lib"))?;
                merge(&component.join("include"), &root.join("include"))?;
            }
            Ok(fs::remove_dir_all(unpacked)?)
        })?;
        self.libraries.push(root.join("lib"));
        self.set(ROOT, root);
        Ok(())
    }

    /// Supplies NVRTC, which compiles kernels with no GPU.
    pub fn nvrtc(&mut self) -> Result<()> {
        if INSTALLS {
            self.toolkit("cuda-12", &COMPILER)?;
        }
        Ok(())
    }

    /// Uses the machine's CUDA toolkit, and supplies what a GPU needs of one if it has none.
    pub fn any_toolkit(&mut self) -> Result<()> {
        if INSTALLS && !has_toolkit() {
            eprintln!(
                "This machine has an NVIDIA GPU but no CUDA toolkit: \
                 using NVRTC and cuBLASLt from NVIDIA's wheels (700 MB, fetched once)."
            );
            self.toolkit("cuda-12-cublas", &[&COMPILER[..], &[CUBLAS]].concat())?;
        }
        Ok(())
    }
}
