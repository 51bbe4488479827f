//! Declaring steps.

use super::Graph;
use super::settings::{Step, kind};
use crate::api::view::{cuda_fn, declare, host_fn, vulkan_fn};
use crate::api::{
    Args, Buffer, CompiledKernel, CompiledShader, Context, Cuda, Gate, Image, Output, Size, Vulkan,
};
use crate::error::StepResult;
use crate::ir::{Element, Op, Operand, Origin};
use crate::lane::Capture;
use crate::lower::{Declared, Kind, steps};

/// A buffer or an image: an end of a [`Graph::copy`].
pub struct CopyEnd {
    read: Operand,
    write: Operand,
}

impl<T: Element> From<Buffer<T>> for CopyEnd {
    fn from(buffer: Buffer<T>) -> Self {
        Self::of((buffer.read(), buffer.write()))
    }
}

impl From<Image> for CopyEnd {
    fn from(image: Image) -> Self {
        Self::of((image.read(), image.write()))
    }
}

impl CopyEnd {
    fn of(read_and_write: impl Args) -> Self {
        let both = declare(&read_and_write);
        Self {
            read: both[0].clone(),
            write: both[1].clone(),
        }
    }
}

/// What a graph's steps do with a buffer or an image: see [`Graph::use_of`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Use {
    /// Whether what it holds before a run can matter, because the first step does not overwrite it whole.
    pub needs_contents: bool,
    /// Whether any step writes it.
    pub writes: bool,
}

impl Graph {
    /// What the steps so far do with a buffer or an image, for code that copies it in and out of runs.
    #[doc(hidden)]
    pub fn use_of(&self, resource: impl Into<CopyEnd>) -> Use {
        let whole = resource.into().write.access();
        let is_its = |operand: &&Operand| {
            operand.resource() == whole.as_ref().map(|whole| whole.resource.index())
        };
        let mut users = (self.steps.iter())
            .map(|step| Vec::from_iter(step.op.operands.iter().filter(is_its)))
            .filter(|operands| !operands.is_empty());
        let first = users.next().unwrap_or_default();
        Use {
            needs_contents: first.iter().any(|operand| operand.access() != whole),
            writes: first
                .into_iter()
                .chain(users.flatten())
                .any(Operand::writes),
        }
    }

    /// `marker` decides what the returned [`Step`] can set.
    pub(crate) fn step<K>(&mut self, op: Op, kind: impl Kind, marker: K) -> Step<'_, K> {
        self.steps.push(Declared::new(op, kind));
        Step {
            graph: self,
            kind: marker,
        }
    }

    /// Runs a compute shader on `size` threads.
    ///
    /// Buffers, images and samplers go to the bindings that the shader uses, in order of group and
    /// binding. Scalars fill its push constants in order. Both are checked against the shader.
    pub fn dispatch(
        &mut self,
        label: impl Into<String>,
        shader: &CompiledShader,
        size: impl Into<Size>,
        args: impl Args,
    ) -> Step<'_> {
        let (shader, Size(grid)) = (shader.0.clone(), size.into().block(shader.workgroup_size()));
        let op = Op {
            sizes: grid.inputs(),
            ..Op::new(label, declare(&args))
        };
        self.step(op, steps::Dispatch { shader, grid }, ())
    }

    /// Like [`Graph::dispatch`], on as many workgroups in x, y and z as three words of a buffer say.
    /// It always runs in Vulkan.
    ///
    /// # Safety
    ///
    /// The three numbers are within the device's limits, which are at least 65,535 each.
    pub unsafe fn dispatch_indirect(
        &mut self,
        label: impl Into<String>,
        shader: &CompiledShader,
        workgroups: Buffer<u32>,
        args: impl Args,
    ) -> Step<'_> {
        let op = Op::new(label, declare(&(args, workgroups.read())));
        self.step(op, steps::IndirectDispatch(shader.0.clone()), ())
    }

    /// Runs a CUDA kernel on `size` threads. The planner may record it into a Vulkan command buffer.
    ///
    /// # Safety
    ///
    /// The kernel ends, has no data race, touches only its arguments and stays within them, for
    /// any value that a run may give its [`Param`](crate::Param)s. Vulkan and CUDA have different
    /// address spaces: if the kernel gets or stores a pointer other than as a buffer argument,
    /// say in a buffer or an integer, turn [`inline`](Step::inline) off.
    pub unsafe fn launch(
        &mut self,
        label: impl Into<String>,
        kernel: &CompiledKernel,
        size: impl Into<Size>,
        args: impl Args,
    ) -> Step<'_, kind::Launch> {
        let Size(grid) = size.into();
        let op = Op {
            sizes: grid.inputs(),
            ..Op::new(label, declare(&args))
        };
        let launch = steps::Launch {
            kernel: kernel.loaded.clone(),
            twin: kernel.twin.clone(),
            grid,
            inline: true,
            overlap: false,
        };
        self.step(op, launch, kind::Launch(()))
    }

    /// Copies between buffers and images of the same size in bytes.
    ///
    /// A buffer holds an image's texels packed tightly: by level, then layer or slice, then row.
    pub fn copy(
        &mut self,
        label: impl Into<String>,
        from: impl Into<CopyEnd>,
        to: impl Into<CopyEnd>,
    ) -> Step<'_> {
        let op = Op::new(label, vec![from.into().read, to.into().write]);
        self.step(op, steps::Copy::ON_DEVICE, ())
    }

    /// Fills each of an image's mip levels but the first, by halving the one before it.
    ///
    /// Texels are averaged, those of sRGB formats as light. Integers and depths are not averaged.
    pub fn generate_mips(&mut self, label: impl Into<String>, image: Image) {
        let label = label.into();
        for level in 1..image.desc().level_count() {
            let ends = (image.level(level - 1).read(), image.level(level).write());
            let op = Op::new(format!("{label} (level {level})"), declare(&ends));
            self.step(op, steps::Shrink, ());
        }
    }

    /// Fills a buffer, whose start and size are multiples of 4 bytes, with a 32-bit word.
    pub fn fill<T: Element>(
        &mut self,
        label: impl Into<String>,
        buffer: Buffer<T>,
        word: u32,
    ) -> Step<'_> {
        self.step(
            Op::new(label, declare(&buffer.write())),
            steps::Fill(word),
            (),
        )
    }

    /// Records any Vulkan commands on the main queue.
    pub fn vulkan<A: Args>(
        &mut self,
        label: impl Into<String>,
        args: A,
        record: impl for<'a> FnMut(&mut Vulkan<'a>, A::Vulkan<'a>) -> StepResult + Send + 'static,
    ) -> Step<'_, kind::Vulkan> {
        let op = Op::new(label, declare(&args));
        let (record, replayable) = (vulkan_fn(args, record), false);
        self.step(
            op,
            steps::VulkanClosure { record, replayable },
            kind::Vulkan(()),
        )
    }

    /// Enqueues any CUDA work on the step's stream: cuBLAS, PyTorch, TensorRT.
    ///
    /// All of a [`Gpu`](crate::Gpu)'s CUDA closures run on one thread, with the context current.
    /// They may block, even until the device is idle.
    pub fn cuda<A: Args>(
        &mut self,
        label: impl Into<String>,
        args: A,
        call: impl for<'a> FnMut(&Cuda<'a>, A::Cuda<'a>) -> StepResult + Send + 'static,
    ) -> Step<'_, kind::Cuda<A>> {
        let (op, marker) = (Op::new(label, declare(&args)), kind::Cuda(args.clone()));
        let closure = steps::CudaClosure {
            call: cuda_fn(args, call),
            twin: None,
            capture: Capture::Never,
        };
        self.step(op, closure, marker)
    }

    /// Runs on a worker thread. Buffers that the GPU also uses pass through pinned memory, over the
    /// transfer queues.
    ///
    /// Calls of one closure never overlap, and the oldest run that is ready goes first.
    pub fn host<A: Args>(
        &mut self,
        label: impl Into<String>,
        args: A,
        call: impl for<'a> FnMut(&Context<'a>, A::Host<'a>) -> StepResult + Send + 'static,
    ) -> Step<'_> {
        let op = Op::new(label, declare(&args));
        self.step(op, steps::HostClosure(host_fn(args, call)), ())
    }

    /// Fills a buffer from the host: a [`host`](Graph::host) step that writes it.
    pub fn upload<T: Element>(
        &mut self,
        label: impl Into<String>,
        to: Buffer<T>,
        mut fill: impl FnMut(&Context<'_>, &mut [T]) -> StepResult + Send + 'static,
    ) -> Step<'_> {
        self.host(label, to.write(), move |context, to| fill(context, to))
    }

    /// Hands a buffer to the host: a [`host`](Graph::host) step that reads it.
    pub fn download<T: Element>(
        &mut self,
        label: impl Into<String>,
        from: Buffer<T>,
        mut take: impl FnMut(&Context<'_>, &[T]) -> StepResult + Send + 'static,
    ) -> Step<'_> {
        self.host(label, from.read(), move |context, from| take(context, from))
    }

    /// A step that stays undone until the caller opens it. Steps wait for it with [`Step::after`].
    pub fn gate(&mut self, label: impl Into<String>) -> Gate {
        Gate(self.step(Op::new(label, Vec::new()), steps::Gate, ()).id())
    }

    /// Copies a buffer, as it is at this point, to the host.
    pub fn output<T: Element>(&mut self, from: Buffer<T>) -> Output<T> {
        let name = self
            .resource_mut(from.extent.resource)
            .map(|found| found.label.clone());
        let label = format!("output {}", name.unwrap_or_default());
        let buffer = self.buffer_in::<T>(label.clone(), from.len(), Origin::Kept);
        self.resources[buffer.extent.resource.index as usize].on_host = true;
        let args = declare(&(from.read(), buffer.write()));
        let step = self
            .step(Op::new(label, args), steps::Copy::OUTPUT, ())
            .id();
        Output { buffer, step }
    }
}
