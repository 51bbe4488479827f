//! Streams, and the copies and fills that they run.

use std::ffi::c_void;
use std::sync::Arc;

use cudarc::driver::CudaStream;

use crate::abi::Handle;
use crate::context::drop_in_context;
use crate::driver::{self, from_cudarc, is_done};
use crate::{Context, Event, Result};

/// A stream that does not synchronise with the default stream.
#[derive(Debug)]
pub struct Stream {
    pub(crate) handle: Handle,
    // cudarc owns the handle, so that a `CudaSlice` which outlives this keeps its stream.
    // The second only borrows it.
    cudarc: Option<[Arc<CudaStream>; 2]>,
    context: Context,
}

impl Stream {
    /// Creates a stream.
    pub fn new(context: &Context) -> Result<Self> {
        let _current = context.enter()?;
        let [tracked, untracked] = context.cudarc();
        // cudarc would report here an error that one of its destructors met earlier.
        let _ = tracked.check_err();
        // If it tracks slices, cudarc waits for the whole context as it makes its first stream.
        let pauses = !tracked.is_in_multi_stream_mode();
        if pauses {
            // SAFETY: slices are made on streams, and there is none until tracking is on again.
            unsafe { tracked.disable_event_tracking() };
        }
        let stream = tracked.new_stream();
        if pauses {
            // SAFETY: no slice was made in between.
            unsafe { tracked.enable_event_tracking() };
        }
        let stream = stream.map_err(from_cudarc("cuStreamCreate"))?;
        // SAFETY: the stream is of this context, and the two wrappers are dropped together.
        let borrowed = unsafe { untracked.wrap_borrowed_stream(stream.cu_stream()) };
        Ok(Stream {
            handle: stream.cu_stream() as Handle,
            cudarc: Some([stream, borrowed]),
            context: context.clone(),
        })
    }

    /// Stands for someone else's `CUstream`, which it does not destroy. It has no cudarc form.
    ///
    /// # Safety
    /// `raw` is a stream of this context that outlives the result, or null for the default stream.
    #[doc(hidden)]
    pub unsafe fn borrow_raw(context: &Context, raw: *mut c_void) -> Self {
        Stream {
            handle: raw as Handle,
            cudarc: None,
            context: context.clone(),
        }
    }

    /// The `CUstream`, which is also a `cudaStream_t`.
    pub fn raw(&self) -> *mut c_void {
        self.handle as *mut c_void
    }

    /// The context that it belongs to.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// The same stream for cudarc's libraries. cudarc leaves its context current, so call it under
    /// [`Context::enter`].
    #[cfg(feature = "cudarc-0_19")]
    #[doc(hidden)]
    pub fn cudarc(&self) -> &Arc<CudaStream> {
        &self.cudarc.as_ref().expect("the stream is not borrowed")[0]
    }

    /// The same again, with no events on its slices, so that their use can be captured.
    ///
    /// # Safety
    /// Nothing made from it outlives `self`, and the caller orders a slice's uses on two streams.
    #[cfg(feature = "cudarc-0_19")]
    #[doc(hidden)]
    pub unsafe fn cudarc_untracked(&self) -> &Arc<CudaStream> {
        &self.cudarc.as_ref().expect("the stream is not borrowed")[1]
    }

    fn run(&self, call: impl FnOnce(Handle) -> Result<()>) -> Result<()> {
        let _current = self.context.enter()?;
        call(self.handle)
    }

    /// Fails if the context has been lost, without waiting. Like any query, it breaks a capture
    /// that is under way on this stream; a lost context shows on an idle stream just as well.
    #[doc(hidden)]
    pub fn check(&self) -> Result<()> {
        self.is_idle().map(drop)
    }

    /// Whether all its work has finished.
    pub fn is_idle(&self) -> Result<bool> {
        // SAFETY: the stream is alive.
        is_done(self.run(|stream| unsafe { driver::cuStreamQuery(stream) }))
    }

    /// Blocks until all its work has finished.
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the stream is alive.
        self.run(|stream| unsafe { driver::cuStreamSynchronize(stream) })
    }

    /// Makes `event` stand for the work queued so far.
    pub fn record(&self, event: &Event) -> Result<()> {
        let _current = self.context.enter_with(event.context(), "event")?;
        // SAFETY: the stream is alive and in the event's context.
        unsafe { event.record_raw(self.raw()) }
    }

    /// Makes later work wait for what `event` stands for now.
    pub fn wait_event(&self, event: &Event) -> Result<()> {
        // SAFETY: both are alive, and a wait may cross contexts.
        self.run(|stream| unsafe { driver::cuStreamWaitEvent(stream, event.raw() as Handle, 0) })
    }

    /// Queues a copy between device addresses.
    ///
    /// # Safety
    /// Both ranges stay valid until the copy has run, and do not overlap.
    pub unsafe fn copy(&self, to: u64, from: u64, bytes: usize) -> Result<()> {
        // SAFETY: the caller vouches for the ranges.
        self.run(|stream| unsafe { driver::cuMemcpyDtoDAsync_v2(to, from, bytes, stream) })
    }

    /// Queues a copy from the host.
    ///
    /// # Safety
    /// The destination stays valid until the copy has run. So does `from`, if it is pinned or the
    /// stream is being captured; otherwise it has been read when this returns.
    pub unsafe fn copy_from_host(&self, to: u64, from: &[u8]) -> Result<()> {
        // SAFETY: the caller vouches for the ranges.
        self.run(|s| unsafe { driver::cuMemcpyHtoDAsync_v2(to, from.as_ptr(), from.len(), s) })
    }

    /// Queues a copy to the host. Unless `to` is pinned, this may block until it has run.
    ///
    /// # Safety
    /// Both ranges stay valid, and `to` untouched, until the copy has run.
    pub unsafe fn copy_to_host(&self, to: &mut [u8], from: u64) -> Result<()> {
        // SAFETY: the caller vouches for the ranges.
        self.run(|s| unsafe { driver::cuMemcpyDtoHAsync_v2(to.as_mut_ptr(), from, to.len(), s) })
    }

    /// Queues a fill with one byte.
    ///
    /// # Safety
    /// The range stays valid until the fill has run.
    pub unsafe fn memset(&self, to: u64, value: u8, bytes: usize) -> Result<()> {
        // SAFETY: the caller vouches for the range.
        self.run(|stream| unsafe { driver::cuMemsetD8Async(to, value, bytes, stream) })
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        drop_in_context(self.context.raw() as Handle, self.cudarc.take());
    }
}
