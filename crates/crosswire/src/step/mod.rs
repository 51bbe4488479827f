//! A step as it was declared: its arguments, and what it does with them.

mod draw;

use std::sync::Arc;

use parking_lot::Mutex;

use crate::backend::{Address, Place};
use crate::decl::{Decl, InputId, Size, StepId};
use crate::error::{Error, StepResult};
use crate::program::{CompiledKernel, CompiledShader};
use crate::view::{Args, Context, Cuda, Cursor, Vulkan};
pub use draw::Draw;
pub(crate) use draw::Role;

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

/// A range of pinned memory that no longer changes.
#[derive(Clone)]
pub(crate) struct PinnedBytes {
    pub gpu: u64,
    pub address: Address,
    /// A bad slice or cast leaves an empty range, and this for `compile` to report.
    pub mistake: Option<Error>,
    pub place: Arc<Place>,
}

/// Why a copy is made, which decides its queue.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Route {
    Main,
    Upload,
    Download,
    Output,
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

pub(crate) fn host_fn<A: Args>(
    args: A,
    mut call: impl for<'a> FnMut(&Context<'a>, A::Host<'a>) -> StepResult + Send + 'static,
) -> HostFn {
    Mutex::new(Box::new(move |context, cursor| {
        call(context, args.host(cursor))
    }))
}
