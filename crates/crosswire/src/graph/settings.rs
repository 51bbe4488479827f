//! What can be set on a step that was just declared.

use super::Graph;
use crate::decl::StepId;
use crate::error::StepResult;
use crate::step::{Body, StepDecl, host_fn};
use crate::view::{Args, Context};

/// A step that was just declared. `K` is its kind, which decides what else can be set.
pub struct Step<'g, K = ()> {
    pub(super) graph: &'g mut Graph,
    pub(super) kind: K,
}

/// The kinds of [`Step`] that have settings of their own.
pub mod kind {
    /// A [`launch`](crate::Graph::launch) step.
    #[derive(Debug)]
    pub struct Launch(pub(in crate::graph) ());
    /// A [`vulkan`](crate::Graph::vulkan) step.
    #[derive(Debug)]
    pub struct Vulkan(pub(in crate::graph) ());
    /// A [`cuda`](crate::Graph::cuda) step with the arguments `A`.
    #[derive(Debug)]
    pub struct Cuda<A>(pub(in crate::graph) A);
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
    ///
    /// A capture cannot wait for events, so cudarc keeps none for slices that are made from this
    /// step's stream. They must not outlive the closure, and it orders their uses on other streams.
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
