//! Compiles CUDA C to a cubin and learns its kernels' real signatures, in one pass and with no GPU.

use std::fmt;
use std::sync::Arc;

use super::source::{self, Declaration};
use super::{cubin, nvrtc, probe, ptx, text};
use crate::error::ensure;
use crate::{
    Error, NvrtcInfo, ParamType, Parameter, Result, ScalarType, Signature, ValueType, nvrtc_info,
};

/// A compiled kernel.
#[derive(Clone)]
#[non_exhaustive]
pub struct Compiled {
    /// For [`Module::load`](crate::Module::load): a cubin, or PTX if NVRTC does not know the GPU.
    /// Kernels that were compiled together share it.
    pub code: Arc<[u8]>,
    /// The kernel's symbol in `code`.
    pub lowered_name: String,
    /// Its parameters, with their real types.
    #[doc(hidden)]
    pub signature: Signature,
}

impl Compiled {
    /// The code, if it is a cubin.
    pub fn cubin(&self) -> Option<&[u8]> {
        self.code.starts_with(cubin::MAGIC).then_some(&self.code)
    }
}

impl fmt::Debug for Compiled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Compiled")
            .field("code", &format_args!("{} bytes", self.code.len()))
            .field("lowered_name", &self.lowered_name)
            .finish_non_exhaustive()
    }
}

/// Compiles one kernel for a GPU of the given compute capability.
///
/// `entry` names a kernel as C++ would: `square`, `layers::add` or `norm<__half>`. `options` go to
/// NVRTC; an `-arch` among them overrides `architecture`.
pub fn compile(
    source: &str,
    entry: &str,
    options: &[&str],
    architecture: (u32, u32),
) -> Result<Compiled> {
    Ok(compile_all(source, &[entry], options, architecture)?.remove(0))
}

/// Compiles several kernels of one source in a single pass. The results are in the same order.
pub fn compile_all(
    source: &str,
    entries: &[&str],
    options: &[&str],
    architecture: (u32, u32),
) -> Result<Vec<Compiled>> {
    let _span = tracing::debug_span!("nvrtc", ?entries).entered();
    // Checked before the probe is added, so that the position is one in the caller's text.
    text::c_string(source, "the CUDA C source")?;
    let info = nvrtc_info()?;
    let declarations = source::declarations(source);
    if let Some(entry) = entries
        .iter()
        .find(|e| e.trim().is_empty() || e.contains(char::is_control))
    {
        return Err(no_kernel(entry, &declarations));
    }
    let mut options: Vec<String> = options.iter().map(|&option| option.into()).collect();
    if !options
        .iter()
        .any(|o| o.starts_with("-arch") || o.starts_with("--gpu-architecture"))
    {
        options.push(target(info, architecture)?);
    }
    options.extend(
        info.include_folders
            .iter()
            .map(|folder| format!("-I{}", folder.display())),
    );

    let names: Vec<_> = entries
        .iter()
        .flat_map(|&e| [e.into(), probe::expression(e)])
        .collect();
    let output = nvrtc::run(&probe::surround(source), &names, &options)?
        .map_err(|log| explain(&log, entries, &declarations, info))?;
    let code: Arc<[u8]> = match &output.cubin[..] {
        [] => output.ptx.as_bytes().into(),
        cubin => cubin.into(),
    };
    let kernels = entries.iter().zip(output.lowered_names.as_chunks().0);
    kernels
        .map(|(&entry, [lowered_name, probed])| {
            let types = probe::decode(probed).ok_or_else(|| {
                Error::Invalid(format!(
                    "the parameters of `{entry}` cannot be read from {probed}"
                ))
            })?;
            let signature = Signature {
                name: entry.into(),
                lowered_name: lowered_name.clone(),
                parameters: spell(types, entry, &declarations),
                uses_dynamic_shared: Some(ptx::uses_dynamic_shared(&output.ptx, lowered_name)),
            };
            Ok(Compiled {
                code: code.clone(),
                lowered_name: lowered_name.clone(),
                signature,
            })
        })
        .collect()
}

/// The GPU itself if NVRTC knows it, or else the newest PTX that the driver can translate for it.
fn target(info: &NvrtcInfo, (major, minor): (u32, u32)) -> Result<String> {
    let wanted = major.saturating_mul(10).saturating_add(minor);
    let best = info
        .architectures
        .iter()
        .copied()
        .filter(|&known| known <= wanted)
        .max()
        .unwrap_or(0);
    ensure!(
        best > 0,
        "NVRTC {} cannot compile for a GPU as old as sm_{wanted}\n\
         help: set CROSSWIRE_CUDA_ROOT to a CUDA 12 toolkit",
        info.version
    );
    Ok(format!(
        "-arch={}_{best}",
        if best == wanted { "sm" } else { "compute" }
    ))
}

/// Adds the source's own words to the types, where it has just one declaration that fits them.
fn spell(types: Vec<ParamType>, entry: &str, declarations: &[Declaration]) -> Vec<Parameter> {
    let name = source::base_name(entry);
    let mut fitting = declarations
        .iter()
        .filter(|d| d.name == name && d.parameters.len() == types.len());
    let only = fitting
        .next()
        .filter(|first| fitting.all(|other| other.parameters == first.parameters));
    let Some(declared) = only else {
        return types.into_iter().map(Parameter::from).collect();
    };
    let spelled = types
        .into_iter()
        .zip(&declared.parameters)
        .map(|(ty, declaration)| {
            // To the compiler, both kinds of object are plain 64-bit integers.
            let says = |names: [&str; 2]| {
                ty == ParamType::Value(ValueType::Scalar(ScalarType::U64))
                    && declaration.split(' ').any(|word| names.contains(&word))
            };
            let ty = if says(["cudaSurfaceObject_t", "CUsurfObject"]) {
                ParamType::Surface
            } else if says(["cudaTextureObject_t", "CUtexObject"]) {
                ParamType::Texture
            } else {
                ty
            };
            Parameter {
                ty,
                declaration: declaration.clone(),
            }
        });
    spelled.collect()
}

fn no_kernel(entry: &str, declarations: &[Declaration]) -> Error {
    let mut available: Vec<_> = declarations
        .iter()
        .map(|found| found.name.clone())
        .collect();
    available.dedup();
    Error::NoKernel {
        entry: entry.into(),
        available,
    }
}

/// Turns NVRTC's log into an error, leaving out what only follows from the probe.
fn explain(log: &str, entries: &[&str], declarations: &[Declaration], info: &NvrtcInfo) -> Error {
    const NAMES: &str = "__nv_name_map";
    let is_error = |message: &&str| {
        message
            .lines()
            .next()
            .is_some_and(|line| line.contains("error"))
    };
    let messages = log.split("\n\n").map(|message| message.trim_matches('\n'));
    let (ours, theirs): (Vec<_>, Vec<_>) = messages
        .filter(|message| !message.is_empty() && !message.contains("detected in the compilation"))
        .partition(|message| message.starts_with(NAMES) || message.starts_with(probe::FILE));

    let mut log = if theirs.iter().any(is_error) {
        theirs.join("\n\n")
    } else if ours
        .iter()
        .any(|message| message.starts_with(probe::FILE) && is_error(message))
    {
        format!(
            "{}\nhelp: check the end of the source for a missing `}}` or `;`",
            ours[0]
        )
    } else {
        let quoted = |entry: &&&str| {
            let probed = probe::expression(entry);
            let mut lines = ours.iter().flat_map(|message| message.lines());
            lines.any(|line| line.ends_with(&format!("name {entry}")) || line.ends_with(&probed))
        };
        match entries.iter().find(quoted) {
            Some(entry) => return no_kernel(entry, declarations),
            None => log.into(),
        }
    };
    if info.include_folders.is_empty() && log.contains("open source file") {
        log += "\nhelp: CUDA's headers were not found; install the toolkit, or run \
                `pip install nvidia-cuda-runtime-cu12`";
    }
    Error::Compile {
        what: format!("kernel `{}`", entries.join("`, `")),
        log,
    }
}
