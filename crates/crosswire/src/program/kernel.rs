//! Kernels: their source, what they compile to, and checking their arguments.

use std::sync::{Arc, OnceLock};

use crosswire_cuda::{ArgKind, Function, Launch, Module, Signature};
use crosswire_vulkan::InlineKernel;

use super::nvrtc;
use super::twin::{Takes, Twin, TwinFn};
use crate::error::{Error, Lift, Result, ensure};
use crate::gpu::{Backend, Gpu};
use crate::graph::args::Decl;
use crate::graph::inputs::InputId;
use crate::graph::size::Size;

const MOST_BLOCKS: [u32; 3] = [i32::MAX as u32, 65_535, 65_535];
const MOST_THREADS: u32 = 1024;
/// What kernels are compiled for when there is no GPU, and they are only being checked.
const CHECKED_FOR: (u32, u32) = (9, 0);

/// A CUDA kernel's source, for [`Gpu::kernel`].
#[derive(Clone)]
pub struct Kernel {
    code: Code,
    entry: String,
    options: Vec<String>,
    twin: Option<Twin>,
}

#[derive(Clone, PartialEq, Eq)]
enum Code {
    CudaC(String),
    Ptx(String),
    Cubin(Vec<u8>),
}

/// A kernel, ready for [`Graph::launch`](crate::Graph::launch).
#[derive(Clone)]
pub struct CompiledKernel(pub(crate) Arc<Loaded>);

pub(crate) struct Loaded {
    pub gpu: u64,
    pub name: String,
    /// Absent on the software path.
    pub function: Option<Function>,
    pub twin: Option<Twin>,
    /// Absent for CUDA C on the software path, unless it validates.
    pub(super) signature: Option<Signature>,
    /// The kernel as Vulkan has loaded it, or why it must not.
    pub(super) inlined: OnceLock<Result<InlineKernel, String>>,
}

impl Kernel {
    /// CUDA C++, which NVRTC compiles. `entry` is a name as C++ would write it: `square`,
    /// `ops::add`, `norm<__half>`.
    ///
    /// Arguments are checked against its real signature, element types and constness included.
    pub fn cuda_c(source: impl Into<String>, entry: impl Into<String>) -> Self {
        Self::of(Code::CudaC(source.into()), entry.into())
    }

    /// PTX text. Arguments are checked for number and size, and as floats or integers.
    pub fn ptx(source: impl Into<String>, entry: impl Into<String>) -> Self {
        Self::of(Code::Ptx(source.into()), entry.into())
    }

    /// A cubin for this GPU. Arguments are checked for number and size.
    ///
    /// # Safety
    ///
    /// The bytes are a cubin as NVIDIA's tools write it: the driver trusts its contents.
    pub unsafe fn cubin(bytes: impl Into<Vec<u8>>, entry: impl Into<String>) -> Self {
        Self::of(Code::Cubin(bytes.into()), entry.into())
    }

    /// Adds an NVRTC option, such as `-DTILE=64`.
    #[must_use]
    pub fn option(mut self, option: impl Into<String>) -> Self {
        self.options.push(option.into());
        self
    }

    /// The same computation on the host, which [`Gpu::software`] runs instead.
    ///
    /// ```
    /// # use crosswire::Kernel;
    /// # const SOURCE: &str = "";
    /// // __global__ void square(const float* x, float* y, unsigned n)
    /// let square = Kernel::cuda_c(SOURCE, "square").twin(|x: &[f32], y: &mut [f32], n: u32| {
    ///     (0..n as usize).for_each(|i| y[i] = x[i] * x[i]);
    /// });
    /// ```
    #[must_use]
    pub fn twin<Marker>(mut self, twin: impl TwinFn<Marker>) -> Self {
        self.twin = Some(twin.erase());
        self
    }

    fn of(code: Code, entry: String) -> Self {
        Self {
            code,
            entry,
            options: Vec::new(),
            twin: None,
        }
    }
}

impl Gpu {
    /// Compiles and loads a kernel.
    pub fn kernel(&self, kernel: Kernel) -> Result<CompiledKernel> {
        Ok(self.kernels([kernel])?.remove(0))
    }

    /// Compiles and loads kernels, and gives them in the same order. Those with the same source and
    /// options take one compiler pass.
    pub fn kernels(
        &self,
        kernels: impl IntoIterator<Item = Kernel>,
    ) -> Result<Vec<CompiledKernel>> {
        let kernels: Vec<_> = kernels.into_iter().collect();
        let mut loaded: Vec<_> = kernels.iter().map(|_| None).collect();
        while let Some(first) = loaded
            .iter()
            .position(Option::is_none)
            .map(|index| &kernels[index])
        {
            let alike = |&index: &usize| {
                (&kernels[index].code, &kernels[index].options) == (&first.code, &first.options)
            };
            let group: Vec<_> = (0..kernels.len()).filter(alike).collect();
            let entries: Vec<_> = group
                .iter()
                .map(|&index| kernels[index].entry.as_str())
                .collect();
            for (index, (signature, function)) in
                group
                    .into_iter()
                    .zip(load(self.backend(), first, &entries)?)
            {
                loaded[index] = Some(CompiledKernel(Arc::new(Loaded {
                    gpu: self.backend().id,
                    name: kernels[index].entry.clone(),
                    function,
                    twin: kernels[index].twin.clone(),
                    signature,
                    inlined: OnceLock::new(),
                })));
            }
        }
        Ok(loaded.into_iter().flatten().collect())
    }
}

/// Loads some entries of one kernel's code.
fn load(
    backend: &Backend,
    kernel: &Kernel,
    entries: &[&str],
) -> Result<Vec<(Option<Signature>, Option<Function>)>> {
    let context = backend.cuda.as_ref().map(|cuda| &cuda.context);
    let given = |code: &[u8], read: &dyn Fn(&str) -> crosswire_cuda::Result<Signature>| {
        let code = Arc::<[u8]>::from(code);
        entries
            .iter()
            .map(|entry| Ok((code.clone(), read(entry).lift()?)))
            .collect::<Result<Vec<_>>>()
    };
    let compiled = match &kernel.code {
        Code::CudaC(_) if context.is_none() && !backend.validates => {
            return Ok(entries.iter().map(|_| (None, None)).collect());
        }
        Code::CudaC(source) => {
            let architecture =
                context.map_or(CHECKED_FOR, |context| context.device().compute_capability);
            let compiled = nvrtc::compile(source, entries, &kernel.options, architecture)?;
            compiled
                .into_iter()
                .map(|one| (one.code, one.signature))
                .collect()
        }
        Code::Ptx(text) => {
            // The loader would take it for a cubin, and trust it.
            ensure!(
                !text.starts_with("\x7fELF"),
                "this is a cubin, not PTX\nhelp: use `Kernel::cubin`"
            );
            given(text.as_bytes(), &|entry| Signature::from_ptx(text, entry))?
        }
        Code::Cubin(bytes) => given(bytes, &|entry| Signature::from_cubin(bytes, entry))?,
    };
    let mut modules: Vec<(Arc<[u8]>, Module)> = Vec::new();
    let mut loaded = Vec::new();
    for (code, signature) in compiled {
        let mut function = None;
        if let Some(context) = context {
            let known = modules
                .iter()
                .position(|(known, _)| Arc::ptr_eq(known, &code));
            if known.is_none() {
                // SAFETY: a cubin here is NVRTC's, or one that `Kernel::cubin`'s caller vouched for.
                let module = unsafe { Module::load(context, &code) }.lift()?;
                modules.push((code.clone(), module));
            }
            let (_, module) = &modules[known.unwrap_or(modules.len() - 1)];
            function = Some(module.function(&signature.lowered_name).lift()?);
        }
        loaded.push((Some(signature), function));
    }
    Ok(loaded)
}

impl Size {
    /// The launch of this size, or `None` if it is empty.
    pub(crate) fn launch(&self, value: impl Fn(InputId) -> u32) -> Result<Option<Launch>> {
        let grid = self.grid(value, MOST_BLOCKS)?;
        Ok((!grid.contains(&0))
            .then(|| Launch::new(grid, self.block).with_shared_bytes(self.shared_bytes)))
    }
}

impl CompiledKernel {
    /// Checks a launch's size, and raises the kernel's limit on shared memory to suit it.
    pub(crate) fn check_size(&self, size: &Size, value: impl Fn(InputId) -> u32) -> Result<()> {
        let (function, block) = (self.0.function.as_ref(), size.block);
        let most = function.map_or(MOST_THREADS, Function::max_block_size);
        let threads = block
            .iter()
            .fold(1, |threads: u32, &side| threads.saturating_mul(side));
        ensure!(
            (1..=most).contains(&threads) && block[2] <= 64,
            "kernel `{}` cannot run blocks of {block:?} threads: it takes 1 to {most} in all, and 64 along z at most",
            self.0.name
        );
        size.launch(value)?;
        function.map_or(Ok(()), |function| {
            function.allow_dynamic_shared(size.shared_bytes).lift()
        })
    }

    pub(crate) fn check_arguments<'a>(
        &self,
        kinds: &[ArgKind],
        label: impl Fn(usize) -> Option<&'a str>,
    ) -> Result<()> {
        let checked = self
            .0
            .signature
            .as_ref()
            .map_or(Ok(()), |signature| signature.check(kinds));
        checked.map_err(|mismatch| {
            Error::invalid(match mismatch.index().and_then(label) {
                Some(label) => mismatch.labelled(label).to_string(),
                None => mismatch.to_string(),
            })
        })
    }

    pub(crate) fn check_twin(
        &self,
        args: &[Decl],
        needed: bool,
        describe: impl Fn(&Decl) -> String,
    ) -> Result<()> {
        let name = &self.0.name;
        let Some(twin) = &self.0.twin else {
            ensure!(
                !needed,
                "kernel `{name}` has no host twin, so it cannot run without CUDA\n\
                 help: give it one with `Kernel::twin`, or use `Gpu::open`"
            );
            return Ok(());
        };
        let params: Vec<_> = twin
            .params
            .iter()
            .filter(|takes| !matches!(takes, Takes::Nothing))
            .collect();
        let (takes, given) = (params.len(), args.len());
        ensure!(
            takes == given,
            "the twin of kernel `{name}` takes {takes} arguments, but {given} were given"
        );
        for (position, (takes, arg)) in (1..).zip(params.into_iter().zip(args)) {
            let access = match arg {
                Decl::Buffer { element, .. } if arg.writes() => format!(" of {element}"),
                Decl::Buffer { element, .. } => format!(" of {element}, read-only,"),
                _ => String::new(),
            };
            ensure!(
                takes.accepts(arg),
                "argument {position} of the twin of kernel `{name}` is `{takes}`, but {}{access} was given",
                describe(arg)
            );
        }
        Ok(())
    }
}
