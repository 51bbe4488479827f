//! The planner's input: resources, and steps that say what they touch.

use std::fmt;
use std::ops::Range;

macro_rules! index_type {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u32);

        impl $name {
            /// The position in the list that this id refers to.
            pub const fn index(self) -> usize {
                self.0 as usize
            }
        }
    };
}
pub(crate) use index_type;

index_type! {
    /// A position in [`Graph::resources`].
    ResourceId
}
index_type! {
    /// A position in [`Graph::steps`].
    StepId
}

/// Something that runs work. Each GPU lane runs in issue order and has its own timeline.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Lane {
    /// Vulkan's main queue.
    Vulkan,
    /// A transfer-only queue, which uploads.
    TransferA,
    /// Another, which downloads, and takes every second upload of a stream of layers.
    TransferB,
    /// A CUDA stream.
    Cuda,
    /// Host steps and gates.
    Host,
}

impl Lane {
    /// The lanes that have a timeline, in the order of [`Lane::index`].
    pub const GPU: [Lane; 4] = [Lane::Vulkan, Lane::TransferA, Lane::TransferB, Lane::Cuda];

    /// 0 to 3 for the GPU lanes, and 4 for the host.
    pub const fn index(self) -> usize {
        self as usize
    }

    /// Whether the lane takes turns on the GPU's compute engine.
    pub const fn computes(self) -> bool {
        matches!(self, Lane::Vulkan | Lane::Cuda)
    }
}

impl fmt::Display for Lane {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["Vulkan", "transfer A", "transfer B", "CUDA", "host"][self.index()])
    }
}

/// How long a resource's contents last, and who shares its memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Lifetime {
    /// A run's own. Its memory may be reused after its last use.
    Transient,
    /// A run's own, and read after the run, so its memory is never reused.
    Kept,
    /// Shared by runs, with no contents between them.
    Ring,
    /// Shared by runs and pipelines, and keeps its contents.
    Persistent,
}

impl Lifetime {
    /// Whether runs have to take turns with the resource.
    pub const fn is_shared(self) -> bool {
        matches!(self, Lifetime::Ring | Lifetime::Persistent)
    }
}

/// Where a resource lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Space {
    /// A buffer in device memory.
    Device,
    /// A buffer in pinned host memory.
    Host,
    /// An image. It is never aliased, and its mip levels are byte ranges.
    Image,
}

/// A buffer or an image.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Resource {
    /// The user's name for it.
    pub label: String,
    /// Its size.
    pub bytes: u64,
    /// How long its contents last.
    pub lifetime: Lifetime,
    /// Where it lives.
    pub space: Space,
    /// Whether CUDA may use it outside this graph.
    pub foreign: bool,
}

impl Resource {
    /// A resource that CUDA does not use outside this graph.
    pub fn new(label: impl Into<String>, bytes: u64, lifetime: Lifetime, space: Space) -> Self {
        Self {
            label: label.into(),
            bytes,
            lifetime,
            space,
            foreign: false,
        }
    }
}

/// What a step does with a range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Mode {
    /// Reads it.
    Read,
    /// Replaces it, discarding the old contents.
    Write,
    /// Reads and writes it.
    Update,
}

impl Mode {
    /// Whether the old contents matter.
    pub const fn reads(self) -> bool {
        !matches!(self, Mode::Write)
    }

    /// Whether the contents may change.
    pub const fn writes(self) -> bool {
        !matches!(self, Mode::Read)
    }
}

/// One use of a byte range. An empty range orders nothing.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    /// What is used.
    pub resource: ResourceId,
    /// Which bytes.
    pub range: Range<u64>,
    /// How.
    pub mode: Mode,
}

impl Access {
    /// An access in any mode.
    pub const fn new(resource: ResourceId, range: Range<u64>, mode: Mode) -> Self {
        Self {
            resource,
            range,
            mode,
        }
    }

    /// An access in [`Mode::Read`].
    pub const fn read(resource: ResourceId, range: Range<u64>) -> Self {
        Self::new(resource, range, Mode::Read)
    }

    /// An access in [`Mode::Write`].
    pub const fn write(resource: ResourceId, range: Range<u64>) -> Self {
        Self::new(resource, range, Mode::Write)
    }

    /// An access in [`Mode::Update`].
    pub const fn update(resource: ResourceId, range: Range<u64>) -> Self {
        Self::new(resource, range, Mode::Update)
    }
}

/// The kind of a step, which limits the lanes it can take.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Work {
    /// Commands for Vulkan's main queue.
    Vulkan,
    /// A copy to the device.
    Upload,
    /// A copy to the host.
    Download,
    /// A small copy to the host: on the Vulkan lane if its latest compute dependency is there,
    /// and on the download lane otherwise.
    Readback,
    /// Anything that takes a CUDA stream.
    Cuda,
    /// One kernel, which the planner may inline into a Vulkan command buffer.
    Kernel {
        /// Why it cannot be inlined, if it cannot.
        stays: Option<String>,
    },
    /// CPU work.
    Host,
    /// A point that the caller opens once a run.
    Gate,
}

/// One piece of work.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    /// The user's name for it.
    pub label: String,
    /// Its kind.
    pub work: Work,
    /// What it touches. Ranges may overlap only if both are read.
    pub accesses: Vec<Access>,
    /// Earlier steps that it follows even though it shares nothing with them.
    pub after: Vec<StepId>,
}

impl Step {
    /// A step that only its accesses order.
    pub fn new(
        label: impl Into<String>,
        work: Work,
        accesses: impl IntoIterator<Item = Access>,
    ) -> Self {
        Self {
            label: label.into(),
            work,
            accesses: accesses.into_iter().collect(),
            after: Vec::new(),
        }
    }

    /// Also orders the step after an earlier one.
    #[must_use]
    pub fn after(mut self, earlier: StepId) -> Self {
        self.after.push(earlier);
        self
    }
}

/// Steps in program order. Every plan gives the result of running them in that order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Graph {
    /// What the steps touch.
    pub resources: Vec<Resource>,
    /// The steps.
    pub steps: Vec<Step>,
}

impl Graph {
    /// Appends a resource.
    pub fn add_resource(&mut self, resource: Resource) -> ResourceId {
        self.resources.push(resource);
        ResourceId(self.resources.len() as u32 - 1)
    }

    /// Appends a step.
    pub fn add_step(&mut self, step: Step) -> StepId {
        self.steps.push(step);
        StepId(self.steps.len() as u32 - 1)
    }
}

/// The optimisations. All are on by default, and none changes a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Options {
    /// Record kernels into Vulkan command buffers where that saves a crossing.
    pub inline: bool,
    /// Reorder independent steps so that each API runs for as long as it can.
    pub group: bool,
    /// Issue the same stage of queued runs together.
    pub group_runs: bool,
    /// Let buffers whose lives do not overlap share memory.
    pub alias: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            inline: true,
            group: true,
            group_runs: true,
            alias: true,
        }
    }
}
