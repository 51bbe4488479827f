//! What closures are given: a context, and typed views of the arguments that their step declared.

mod cuda;
#[cfg(feature = "cudarc-0_19")]
mod cudarc;
mod host;
mod launch;
mod vulkan;

use crosswire_vulkan::Sampler;

#[cfg(feature = "cudarc-0_19")]
pub(crate) use self::cudarc::Joins;
use crate::element::Element;
use crate::error::{Error, Result, ensure};
use crate::exec::RunData;
use crate::graph::args::Decl;
use crate::graph::image::Image;
use crate::graph::inputs::{Held, Input};
use crate::memory::{Address, Place};
pub use cuda::{Cuda, CudaImage, CudaView, CudaViewMut};
pub use host::{HostImage, HostImageMut};
pub use launch::CudaArgs;
pub use vulkan::{Vulkan, VulkanImage, VulkanView};

/// Without cudarc, views cannot be used on another stream, so there is nothing to join.
#[cfg(not(feature = "cudarc-0_19"))]
pub(crate) struct Joins<'a>(std::marker::PhantomData<&'a ()>);

#[cfg(not(feature = "cudarc-0_19"))]
impl Joins<'_> {
    pub fn new(_: &crosswire_cuda::Stream) -> Self {
        Self(std::marker::PhantomData)
    }

    pub fn finish(&self) -> Result<()> {
        Ok(())
    }
}

/// The run that a closure is called for.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    run: &'a RunData,
    replayable: bool,
}

impl<'a> Context<'a> {
    pub(crate) fn new(run: &'a RunData, replayable: bool) -> Self {
        Self { run, replayable }
    }

    /// How many runs of this pipeline were submitted before this one.
    pub fn run(&self) -> u64 {
        self.run.number
    }

    /// Keeps the memory under this call's views allocated until the result is dropped, for a
    /// binding to a language that cannot bound a view's life. Later steps and runs still reuse it.
    #[doc(hidden)]
    pub fn hold_memory(&self) -> impl Send + Sync + use<> {
        let is_memory = |held: &&Held| matches!(held, Held::Memory(_));
        let given: Vec<_> = self.run.values.iter().filter(is_memory).cloned().collect();
        (self.run.frame.clone(), given)
    }

    /// The value that this run was given for an input.
    pub fn input<V: 'static>(&self, input: Input<V>) -> Result<&'a V> {
        ensure!(
            !self.replayable,
            "a replayable closure is not called every run, so it cannot read inputs"
        );
        let held = self.run.values.get(input.0.index as usize);
        match held.filter(|_| input.0.graph == self.run.graph) {
            Some(Held::Any(value)) => value.downcast_ref(),
            _ => None,
        }
        .ok_or_else(|| Error::invalid("the input belongs to another graph"))
    }
}

/// Walks a step's arguments, turning each into a view. Only the executor can make one.
#[expect(missing_debug_implementations, reason = "no other crate can name it")]
pub struct Cursor<'a> {
    args: std::slice::Iter<'a, Decl>,
    run: &'a RunData,
    joins: Option<&'a Joins<'a>>,
}

const IN_STEP: &str = "views are taken in the order, and with the types, that were declared";

impl<'a> Cursor<'a> {
    /// # Safety
    ///
    /// `args` are those of a checked step of `run`, and for `'a` nothing else writes what they read
    /// or touches what they write. If host views are taken, the buffers are in host memory.
    pub(crate) unsafe fn new(
        args: &'a [Decl],
        run: &'a RunData,
        joins: Option<&'a Joins<'a>>,
    ) -> Self {
        Self {
            args: args.iter(),
            run,
            joins,
        }
    }

    fn next(&mut self) -> &'a Decl {
        self.args.next().expect(IN_STEP)
    }

    pub(crate) fn skip(&mut self, count: usize) {
        self.args.by_ref().take(count).for_each(drop);
    }

    pub(crate) fn unless_null<V>(&mut self, view: impl FnOnce(&mut Self) -> V) -> Option<V> {
        if matches!(self.args.as_slice().first(), Some(Decl::Null)) {
            self.skip(1);
            return None;
        }
        Some(view(self))
    }

    fn buffer(&mut self) -> (Address, &'a Place) {
        let Decl::Buffer { extent, .. } = self.next() else {
            unreachable!("{IN_STEP}")
        };
        (
            self.run.address(extent),
            self.run.place(extent.resource.index),
        )
    }

    fn image(&mut self) -> (Image, Option<Sampler>, &'a Place) {
        let Decl::Image { image, sampler, .. } = self.next() else {
            unreachable!("{IN_STEP}")
        };
        (*image, *sampler, self.run.place(image.resource.index))
    }

    pub(crate) fn sampler(&mut self) -> Sampler {
        let Decl::Sampler(sampler) = self.next() else {
            unreachable!("{IN_STEP}")
        };
        *sampler
    }

    pub(crate) fn value<T: Element>(&mut self) -> T {
        bytemuck::pod_read_unaligned(self.run.scalar(self.next()).expect(IN_STEP))
    }

    fn host_slice<T>(&mut self) -> *mut [T] {
        let slice = self.buffer().0.host_slice::<T>();
        // Only memory that the application wrapped can fail this. The executor catches the panic.
        assert!(
            slice.cast::<T>().is_aligned(),
            "a buffer is not aligned for {}",
            std::any::type_name::<T>()
        );
        slice
    }

    pub(crate) fn slice<T: Element>(&mut self) -> &'a [T] {
        // SAFETY: `new`'s caller gave this step the right to read these mapped bytes.
        unsafe { &*self.host_slice() }
    }

    pub(crate) fn slice_mut<T: Element>(&mut self) -> &'a mut [T] {
        // SAFETY: the argument was checked to be declared written and to overlap no other, and each
        // argument is visited once.
        unsafe { &mut *self.host_slice() }
    }
}
