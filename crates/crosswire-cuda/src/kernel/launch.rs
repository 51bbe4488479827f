//! A launch's size, and the launch itself.

use crate::abi::{self, Handle};
use crate::error::ensure;
use crate::{Context, Function, Params, Result, Stream, driver};

/// The size of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Launch {
    /// Blocks along x, y and z. None may be 0.
    pub grid: [u32; 3],
    /// Threads in a block along x, y and z.
    pub block: [u32; 3],
    /// Dynamic shared memory for each block, in bytes.
    pub shared_bytes: u32,
    /// Lets the kernel start before the one ahead of it ends (programmatic dependent launch). It
    /// must then run `griddepcontrol.wait` before it touches memory that earlier kernels use.
    /// Ignored before `sm_90`.
    pub programmatic: bool,
}

impl Launch {
    /// An ordinary launch with no dynamic shared memory.
    pub fn new(grid: [u32; 3], block: [u32; 3]) -> Self {
        Launch {
            grid,
            block,
            shared_bytes: 0,
            programmatic: false,
        }
    }

    /// Sets the dynamic shared memory.
    pub fn with_shared_bytes(self, shared_bytes: u32) -> Self {
        Launch {
            shared_bytes,
            ..self
        }
    }

    /// Sets whether the kernel may start early.
    pub fn with_programmatic(self, programmatic: bool) -> Self {
        Launch {
            programmatic,
            ..self
        }
    }

    pub(crate) fn starts_early(&self, context: &Context) -> bool {
        self.programmatic && context.device().compute_capability >= (9, 0)
    }
}

impl Function {
    /// Checks a launch's size, and its arguments' number and sizes. Every launch does this.
    #[doc(hidden)]
    pub fn check_launch(&self, launch: &Launch, params: &Params) -> Result<()> {
        const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65_535, 65_535];
        const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];
        let within =
            |size: [u32; 3], most: [u32; 3]| (0..3).all(|i| (1..=most[i]).contains(&size[i]));
        let Launch {
            grid,
            block,
            shared_bytes,
            ..
        } = *launch;
        let (name, parameters) = (&self.signature().name, &self.signature().parameters);
        ensure!(
            within(grid, MAX_GRID),
            "kernel `{name}` cannot run {grid:?} blocks: the range is [1, 1, 1] to {MAX_GRID:?}"
        );
        let threads = self.max_block_size();
        ensure!(
            within(block, MAX_BLOCK) && block.iter().product::<u32>() <= threads,
            "kernel `{name}` cannot run blocks of {block:?} threads: it takes 1 to {threads} in \
             all, and at most 64 along z"
        );
        ensure!(
            shared_bytes <= self.dynamic_shared_limit(),
            "kernel `{name}` may have {} bytes of dynamic shared memory, not {shared_bytes}\n\
             help: raise the limit with `allow_dynamic_shared`",
            self.dynamic_shared_limit()
        );
        ensure!(
            params.len() == parameters.len(),
            "kernel `{name}` takes {} arguments, not {}",
            parameters.len(),
            params.len()
        );
        for (index, (parameter, size)) in parameters.iter().zip(params.sizes()).enumerate() {
            ensure!(
                parameter.ty.size() == size,
                "argument {} of kernel `{name}` has {} bytes, not {size}",
                index + 1,
                parameter.ty.size()
            );
        }
        Ok(())
    }
}

impl Stream {
    /// Queues a kernel, with a copy of its arguments.
    ///
    /// # Safety
    /// The arguments have the kernel's types: only their number and sizes are checked.
    /// The kernel stays within the memory they name and races with nothing, and that memory and the
    /// function outlive it.
    pub unsafe fn launch(
        &self,
        function: &Function,
        launch: &Launch,
        params: &Params,
    ) -> Result<()> {
        const PROGRAMMATIC_STREAM_SERIALIZATION: u32 = 6;
        let _current = self.context().enter_with(function.context(), "kernel")?;
        function.check_launch(launch, params)?;
        let early = abi::LaunchAttribute {
            id: PROGRAMMATIC_STREAM_SERIALIZATION,
            pad: 0,
            value: [1, 0, 0, 0, 0, 0, 0, 0],
        };
        let attribute = launch.starts_early(self.context()).then_some(&early);
        let config = abi::LaunchConfig {
            grid: launch.grid,
            block: launch.block,
            shared_bytes: launch.shared_bytes,
            stream: self.handle,
            attributes: attribute.map_or(0, |attribute| std::ptr::from_ref(attribute) as u64),
            attribute_count: attribute.is_some().into(),
            ..Default::default()
        };
        // SAFETY: the arguments have the sizes that the driver copies; the caller vouches for the rest.
        unsafe { driver::cuLaunchKernelEx(&config, function.raw() as Handle, params.as_ptr(), 0) }
    }
}
