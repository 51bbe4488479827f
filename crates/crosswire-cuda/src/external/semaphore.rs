//! Imported semaphores, and the tokens that keep each wait behind its signal.

use std::sync::atomic::{AtomicU64, Ordering};

use super::handle::{Import, Source};
use crate::abi::{self, Handle};
use crate::error::ensure;
use crate::{BinaryHandle, Context, Result, Stream, TimelineHandle, driver};

type Operation = unsafe fn(&Handle, &abi::SemaphoreValue, u32, Handle) -> Result<()>;

#[derive(Debug)]
struct Semaphore {
    import: Import,
    /// Unlike a handle, never reused, so a token cannot pass for a later semaphore's.
    id: u64,
}

impl Semaphore {
    /// # Safety
    /// The handle is of the type that it claims.
    unsafe fn import(context: &Context, source: Source) -> Result<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        // SAFETY: the caller vouches for the handle; the destructor is the one for semaphores.
        let import = unsafe {
            Import::new(
                context,
                source,
                driver::cuDestroyExternalSemaphore,
                |out, os| {
                    driver::cuImportExternalSemaphore(
                        out,
                        &abi::SemaphoreImport {
                            os,
                            ..Default::default()
                        },
                    )
                },
            )?
        };
        Ok(Semaphore {
            import,
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
        })
    }

    fn queue(&self, operation: Operation, value: u64, stream: &Stream) -> Result<()> {
        let object = &self.import.object;
        let _current = stream.context().enter_with(&object.context, "semaphore")?;
        let value = abi::SemaphoreValue {
            value,
            ..Default::default()
        };
        // SAFETY: there is one semaphore and one value, and the driver copies both.
        unsafe { operation(&object.handle, &value, 1, stream.handle) }
    }

    fn signal(&self, value: u64, stream: &Stream) -> Result<Issued> {
        self.queue(driver::cuSignalExternalSemaphoresAsync, value, stream)?;
        Ok(Issued {
            value,
            semaphore: Some(self.id),
        })
    }

    fn wait(&self, issued: Issued, stream: &Stream) -> Result<()> {
        ensure!(
            issued.semaphore.is_none_or(|id| id == self.id),
            "the token is for a signal of another semaphore, so this wait might never end"
        );
        self.queue(driver::cuWaitExternalSemaphoresAsync, issued.value, stream)
    }
}

/// An imported Vulkan timeline semaphore or Direct3D fence.
///
/// A binary semaphore's handle does not fit:
///
/// ```compile_fail,E0308
/// # use crosswire_cuda::*;
/// fn import(context: &Context, handle: BinaryHandle) {
///     unsafe { TimelineSemaphore::import(context, handle) };
/// }
/// ```
#[derive(Debug)]
pub struct TimelineSemaphore(Semaphore);

impl TimelineSemaphore {
    /// Imports a semaphore.
    ///
    /// # Safety
    /// `handle` is of its variant's type and from the context's GPU. The result outlives the waits
    /// and signals queued on it, and each signal is one that the exporting API allows.
    pub unsafe fn import(context: &Context, handle: TimelineHandle) -> Result<Self> {
        // SAFETY: the caller vouches for the handle.
        unsafe { Semaphore::import(context, handle.into()) }.map(Self)
    }
}

/// An imported Vulkan binary semaphore. Each signal serves exactly one wait.
#[derive(Debug)]
pub struct BinarySemaphore(Semaphore);

impl BinarySemaphore {
    /// Imports a semaphore.
    ///
    /// # Safety
    /// As for [`TimelineSemaphore::import`]. In particular, a wait comes between any two signals.
    pub unsafe fn import(context: &Context, handle: BinaryHandle) -> Result<Self> {
        // SAFETY: the caller vouches for the handle.
        unsafe { Semaphore::import(context, handle.into()) }.map(Self)
    }
}

/// Proof that a timeline's signal has been handed to a driver, though it may not have run yet.
///
/// A bare number does not do:
///
/// ```compile_fail,E0308
/// # use crosswire_cuda::*;
/// fn wait_early(stream: &Stream, semaphore: &TimelineSemaphore) {
///     stream.wait(semaphore, 1);
/// }
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Issued {
    value: u64,
    semaphore: Option<u64>,
}

impl Issued {
    /// The caller's word for a signal that another API issued.
    ///
    /// # Safety
    /// A signal of at least `value`, on the semaphore that this will be used with, has been
    /// submitted (in Direct3D 11, flushed) and can run with no further call from the host.
    /// Otherwise any later CUDA call may block for ever.
    pub unsafe fn assume(value: u64) -> Self {
        Issued {
            value,
            semaphore: None,
        }
    }

    /// The value that is signalled.
    pub fn value(self) -> u64 {
        self.value
    }
}

/// Proof that a binary semaphore's signal has been handed to a driver. The wait uses it up.
#[derive(Debug)]
pub struct IssuedOnce(Issued);

impl IssuedOnce {
    /// The caller's word for a signal that another API issued.
    ///
    /// # Safety
    /// As for [`Issued::assume`], and no other wait takes that signal.
    pub unsafe fn assume() -> Self {
        IssuedOnce(Issued {
            value: 0,
            semaphore: None,
        })
    }
}

impl Stream {
    /// Sets the timeline to `value` once the work queued so far has finished. Values must rise.
    pub fn signal(&self, semaphore: &TimelineSemaphore, value: u64) -> Result<Issued> {
        semaphore.0.signal(value, self)
    }

    /// Holds later work until the timeline reaches the token's value.
    pub fn wait(&self, semaphore: &TimelineSemaphore, issued: Issued) -> Result<()> {
        semaphore.0.wait(issued, self)
    }

    /// Signals a binary semaphore once the work queued so far has finished.
    pub fn signal_binary(&self, semaphore: &BinarySemaphore) -> Result<IssuedOnce> {
        semaphore.0.signal(0, self).map(IssuedOnce)
    }

    /// Holds later work until a binary semaphore is signalled, and resets it.
    pub fn wait_binary(&self, semaphore: &BinarySemaphore, issued: IssuedOnce) -> Result<()> {
        semaphore.0.wait(issued.0, self)
    }
}
