//! Declaring steps.

use std::sync::Arc;

use parking_lot::Mutex;

use super::args::{Args, Decl, declare};
use super::buffer::Buffer;
use super::draw::Draw;
use super::image::Image;
use super::inputs::InputId;
use super::size::Size;
use super::{Graph, Home, Output};
use crate::element::Element;
use crate::error::StepResult;
use crate::memory::{Pinned, PinnedBytes};
use crate::program::{CompiledKernel, CompiledShader};
use crate::view::{Context, Cuda, Cursor, Vulkan};

/// A step of a graph, for [`Step::after`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StepId {
    pub(crate) graph: u64,
    pub(crate) index: u32,
}

/// A step that the caller completes, once a run, with [`Run::open`](crate::Run::open).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gate(pub(crate) StepId);

impl From<Gate> for StepId {
    fn from(gate: Gate) -> Self {
        gate.0
    }
}

/// A step that was just declared. `K` is its kind, which decides what else can be set.
pub struct Step<'g, K = ()> {
    graph: &'g mut Graph,
    kind: K,
}

/// The kinds of [`Step`] that have settings of their own.
pub mod kind {
    /// A [`launch`](crate::Graph::launch) step.
    #[derive(Debug)]
    pub struct Launch(pub(super) ());
    /// A [`vulkan`](crate::Graph::vulkan) step.
    #[derive(Debug)]
    pub struct Vulkan(pub(super) ());
    /// A [`cuda`](crate::Graph::cuda) step with the arguments `A`.
    #[derive(Debug)]
    pub struct Cuda<A>(pub(super) A);
}

/// A buffer or an image: an end of a [`Graph::copy`].
pub struct CopyEnd {
    read: Decl,
    write: Decl,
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

pub(crate) struct StepDecl {
    pub label: String,
    pub after: Vec<StepId>,
    pub args: Vec<Decl>,
    pub body: Body,
}

pub(crate) type HostFn =
    Mutex<Box<dyn for<'a> FnMut(&Context<'a>, &mut Cursor<'a>) -> StepResult + Send>>;
pub(crate) type CudaFn =
    Mutex<Box<dyn for<'a> FnMut(&Cuda<'a>, &mut Cursor<'a>) -> StepResult + Send>>;
pub(crate) type VulkanFn =
    Mutex<Box<dyn for<'a> FnMut(&mut Vulkan<'a>, &mut Cursor<'a>) -> StepResult + Send>>;

/// What a step does with its arguments.
pub(crate) enum Body {
    Dispatch(CompiledShader, Size),
    Draw(Box<Draw>),
    Launch {
        kernel: CompiledKernel,
        size: Size,
        inline: bool,
        overlap: bool,
    },
    /// From the first argument to the second.
    Copy(Route),
    Fill(u32),
    UploadPinned(Arc<PinnedBytes>),
    Vulkan {
        record: VulkanFn,
        replayable: bool,
    },
    Cuda {
        call: CudaFn,
        twin: Option<HostFn>,
        replayable: bool,
    },
    Host(HostFn),
    Gate,
    /// Takes an application's buffer or image from its queue, or gives it back.
    Borrow {
        returning: bool,
    },
}

/// Why a copy is made, which decides its queue.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Route {
    Main,
    Upload,
    Download,
    Output,
}

fn host_fn<A: Args>(
    args: A,
    mut call: impl for<'a> FnMut(&Context<'a>, A::Host<'a>) -> StepResult + Send + 'static,
) -> HostFn {
    Mutex::new(Box::new(move |context, cursor| {
        call(context, args.host(cursor))
    }))
}

impl Graph {
    pub(crate) fn step<K>(
        &mut self,
        label: impl Into<String>,
        args: Vec<Decl>,
        body: Body,
        kind: K,
    ) -> Step<'_, K> {
        let (label, after) = (label.into(), Vec::new());
        self.steps.push(StepDecl {
            label,
            after,
            args,
            body,
        });
        Step { graph: self, kind }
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
        let size = size.into().block(shader.workgroup_size());
        self.step(
            label,
            declare(&args),
            Body::Dispatch(shader.clone(), size),
            (),
        )
    }

    /// Draws. `args` go to the two shaders' bindings and push constants, as for [`Graph::dispatch`].
    pub fn draw(&mut self, label: impl Into<String>, mut draw: Draw, args: impl Args) -> Step<'_> {
        let mut args = declare(&args);
        draw.append_resources(&mut args);
        self.step(label, args, Body::Draw(Box::new(draw)), ())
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
        let body = Body::Launch {
            kernel: kernel.clone(),
            size: size.into(),
            inline: true,
            overlap: false,
        };
        self.step(label, declare(&args), body, kind::Launch(()))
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
        self.step(
            label,
            vec![from.into().read, to.into().write],
            Body::Copy(Route::Main),
            (),
        )
    }

    /// Fills a buffer, whose start and size are multiples of 4 bytes, with a 32-bit word.
    pub fn fill<T: Element>(
        &mut self,
        label: impl Into<String>,
        buffer: Buffer<T>,
        word: u32,
    ) -> Step<'_> {
        self.step(label, declare(&buffer.write()), Body::Fill(word), ())
    }

    /// Records any Vulkan commands on the main queue.
    pub fn vulkan<A: Args>(
        &mut self,
        label: impl Into<String>,
        args: A,
        mut record: impl for<'a> FnMut(&mut Vulkan<'a>, A::Vulkan<'a>) -> StepResult + Send + 'static,
    ) -> Step<'_, kind::Vulkan> {
        let declared = declare(&args);
        let record: VulkanFn = Mutex::new(Box::new(move |vulkan, cursor| {
            record(vulkan, args.vulkan(cursor))
        }));
        let replayable = false;
        self.step(
            label,
            declared,
            Body::Vulkan { record, replayable },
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
        mut call: impl for<'a> FnMut(&Cuda<'a>, A::Cuda<'a>) -> StepResult + Send + 'static,
    ) -> Step<'_, kind::Cuda<A>> {
        let (declared, kind) = (declare(&args), kind::Cuda(args.clone()));
        let call: CudaFn = Mutex::new(Box::new(move |cuda, cursor| call(cuda, args.cuda(cursor))));
        self.step(
            label,
            declared,
            Body::Cuda {
                call,
                twin: None,
                replayable: false,
            },
            kind,
        )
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
        self.step(label, declare(&args), Body::Host(host_fn(args, call)), ())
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

    /// Fills a buffer from pinned memory of the same length, at the link's full rate.
    pub fn upload_pinned<T: Element>(
        &mut self,
        label: impl Into<String>,
        to: Buffer<T>,
        from: Pinned<T>,
    ) -> Step<'_> {
        self.step(
            label,
            declare(&to.write()),
            Body::UploadPinned(Arc::new(from.bytes)),
            (),
        )
    }

    /// A step that stays undone until the caller opens it. Steps wait for it with [`Step::after`].
    pub fn gate(&mut self, label: impl Into<String>) -> Gate {
        Gate(self.step(label, Vec::new(), Body::Gate, ()).id())
    }

    /// Copies a buffer, as it is at this point, to the host.
    pub fn output<T: Element>(&mut self, from: Buffer<T>) -> Output<T> {
        let name = self
            .resource_mut(from.extent.resource)
            .map(|found| found.label.clone());
        let label = format!("output {}", name.unwrap_or_default());
        let buffer = self.buffer_in::<T>(label.clone(), from.len(), Home::Kept);
        self.resources[buffer.extent.resource.index as usize].on_host = true;
        let args = declare(&(from.read(), buffer.write()));
        let step = self.step(label, args, Body::Copy(Route::Output), ()).id();
        Output { buffer, step }
    }
}

impl<K> Step<'_, K> {
    /// Makes this step also wait for an earlier step or gate.
    pub fn after(mut self, earlier: impl Into<StepId>) -> Self {
        self.decl().after.push(earlier.into());
        self
    }

    /// Names this step, for a later one's [`after`](Step::after).
    pub fn id(self) -> StepId {
        let index = self.graph.steps.len() as u32 - 1;
        StepId {
            graph: self.graph.id,
            index,
        }
    }

    fn decl(&mut self) -> &mut StepDecl {
        self.graph
            .steps
            .last_mut()
            .expect("a `Step` borrows the graph that it was pushed to")
    }

    fn replay(mut self) -> Self {
        if let Body::Vulkan { replayable, .. } | Body::Cuda { replayable, .. } =
            &mut self.decl().body
        {
            *replayable = true;
        }
        self
    }
}

impl Step<'_, kind::Launch> {
    /// With `false`, keeps the kernel on the CUDA stream.
    pub fn inline(mut self, allowed: bool) -> Self {
        if let Body::Launch { inline, .. } = &mut self.decl().body {
            *inline = allowed;
        }
        self
    }

    /// Lets the kernel start while the one before it finishes, on compute capability 9.0 and later.
    ///
    /// # Safety
    ///
    /// The kernel executes `griddepcontrol.wait` before it writes anything, or reads anything that
    /// an earlier step wrote.
    pub unsafe fn overlap(mut self) -> Self {
        if let Body::Launch { overlap, .. } = &mut self.decl().body {
            *overlap = true;
        }
        self
    }
}

impl Step<'_, kind::Vulkan> {
    /// Promises that the closure records the same commands for the same arguments, so that they
    /// can be recorded once. Such a closure cannot use [`Context::input`].
    pub fn replayable(self) -> Self {
        self.replay()
    }
}

impl<A: Args> Step<'_, kind::Cuda<A>> {
    /// Promises that the closure enqueues the same work for the same arguments, and neither
    /// allocates nor waits, so that it can be captured in a CUDA graph.
    ///
    /// Its first call is never captured, so it may set things up then. Such a closure cannot use
    /// [`Context::input`], and one that takes a [`Param`](crate::Param) is still called every run.
    ///
    /// # Safety
    ///
    /// Captured work runs again without the closure. So any memory, on the GPU or the host, that
    /// the work uses besides the step's views stays valid and free for that use as long as the
    /// closure lives. The same goes for kernels and libraries' handles.
    pub unsafe fn replayable(self) -> Self {
        self.replay()
    }

    /// The same computation on the host, which [`Gpu::software`](crate::Gpu::software) runs instead.
    pub fn twin(
        mut self,
        call: impl for<'a> FnMut(&Context<'a>, A::Host<'a>) -> StepResult + Send + 'static,
    ) -> Self {
        let call = host_fn(self.kind.0.clone(), call);
        if let Body::Cuda { twin, .. } = &mut self.decl().body {
            *twin = Some(call);
        }
        self
    }
}

impl Body {
    /// The per-run inputs among the step's sizes and counts.
    pub fn per_run_counts(&self) -> impl Iterator<Item = InputId> {
        let counts = match self {
            Self::Dispatch(_, size) | Self::Launch { size, .. } => size.counts.map(Some),
            Self::Draw(draw) => [draw.count, Some(draw.instances), None],
            _ => [None; 3],
        };
        counts
            .into_iter()
            .flatten()
            .filter_map(|count| count.input())
    }
}
