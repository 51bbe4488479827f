//! Events, which order one stream after another and time the work between them.

use std::ffi::c_void;
use std::time::Duration;

use crate::abi::Handle;
use crate::driver::{self, is_done, output};
use crate::owned::Owned;
use crate::{Context, Result};

/// A point in a stream's work. One that was never recorded counts as done.
#[derive(Debug)]
pub struct Event(Owned);

impl Event {
    /// Creates an event for ordering only, which is the cheaper kind.
    pub fn new(context: &Context) -> Result<Self> {
        const DISABLE_TIMING: u32 = 2;
        Self::with_flags(context, DISABLE_TIMING)
    }

    /// Creates an event that also takes a GPU timestamp.
    pub fn timed(context: &Context) -> Result<Self> {
        Self::with_flags(context, 0)
    }

    fn with_flags(context: &Context, flags: u32) -> Result<Self> {
        // SAFETY: the destructor is the one for events.
        unsafe {
            Owned::new(context, driver::cuEventDestroy_v2, |out| {
                driver::cuEventCreate(out, flags)
            })
        }
        .map(Event)
    }

    /// The `CUevent`.
    pub fn raw(&self) -> *mut c_void {
        self.0.handle as *mut c_void
    }

    /// The context that it belongs to.
    pub fn context(&self) -> &Context {
        &self.0.context
    }

    /// Makes it stand for the work queued so far on someone else's `CUstream`.
    ///
    /// # Safety
    /// `stream` is alive and in this event's context, or null for that context's default stream.
    pub unsafe fn record_raw(&self, stream: *mut c_void) -> Result<()> {
        let _current = self.context().enter()?;
        // SAFETY: the caller vouches for the stream.
        unsafe { driver::cuEventRecord(self.0.handle, stream as Handle) }
    }

    /// Makes later work on someone else's `CUstream` wait for what it stands for now.
    ///
    /// # Safety
    /// `stream` is alive, or null for the default stream of this event's context.
    pub unsafe fn make_wait_raw(&self, stream: *mut c_void) -> Result<()> {
        let _current = self.context().enter()?;
        // SAFETY: the caller vouches for the stream.
        unsafe { driver::cuStreamWaitEvent(stream as Handle, self.0.handle, 0) }
    }

    /// Whether its work has finished.
    pub fn is_done(&self) -> Result<bool> {
        let _current = self.context().enter()?;
        // SAFETY: the event is alive.
        is_done(unsafe { driver::cuEventQuery(self.0.handle) })
    }

    /// Blocks until its work has finished.
    pub fn synchronize(&self) -> Result<()> {
        let _current = self.context().enter()?;
        // SAFETY: the event is alive.
        unsafe { driver::cuEventSynchronize(self.0.handle) }
    }

    /// The GPU time since `start`, or zero if that came later. Both must be timed and done.
    ///
    /// The driver reports an `f32`: a gap of 10 s is exact to about a microsecond.
    pub fn elapsed_since(&self, start: &Event) -> Result<Duration> {
        let _current = self
            .context()
            .enter_with(start.context(), "earlier event")?;
        let (start, end) = (start.0.handle, self.0.handle);
        // SAFETY: both events are alive, and the call writes one float.
        let milliseconds = output(|out| unsafe { driver::cuEventElapsedTime(out, start, end) })?;
        Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).unwrap_or_default())
    }
}
