//! Views as cudarc's device slices, on the step's stream or on any other.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use crosswire_cuda::Stream;
use cudarc::driver::sys::CUdeviceptr;
use cudarc::driver::{
    CudaEvent, CudaStream, DevicePtr, DevicePtrMut, DeviceSlice, DriverError, SyncOnDrop,
};

use super::{CudaView, CudaViewMut};
use crate::element::Element;
use crate::error::{Error, ErrorKind, Result};

/// The other streams that a closure used its views on. The step's stream waits for them at its end.
pub(crate) struct Joins<'a> {
    stream: &'a Arc<CudaStream>,
    /// Behind pointers, so that each stays where it is while a guard refers to it.
    events: RefCell<Vec<Rc<CudaEvent>>>,
    failure: RefCell<Option<Error>>,
}

/// The stream as a closure gets it.
pub(super) fn for_closure(stream: &Stream, replayable: bool) -> &Arc<CudaStream> {
    match replayable {
        // SAFETY: `Step::replayable` asks this of its caller.
        true => unsafe { stream.cudarc_untracked() },
        false => stream.cudarc(),
    }
}

fn join_failed(error: DriverError) -> Error {
    Error::new(
        ErrorKind::Driver,
        format!("could not join another stream to the step's: {error}"),
    )
}

impl<'a> Joins<'a> {
    pub fn new(stream: &'a Stream, replayable: bool) -> Self {
        Self {
            stream: for_closure(stream, replayable),
            events: RefCell::default(),
            failure: RefCell::default(),
        }
    }

    /// Makes the step's stream wait for every other that was used.
    pub fn finish(&self) -> Result<()> {
        for event in self.events.borrow().iter() {
            self.stream.wait(event).map_err(join_failed)?;
        }
        self.failure.take().map_or(Ok(()), Err)
    }

    /// Makes `other` follow the step's stream. The guard marks the end of its work.
    fn join<'g>(&'g self, other: &'g CudaStream) -> SyncOnDrop<'g> {
        let ours = self.stream;
        if other.cu_stream() == ours.cu_stream() {
            return SyncOnDrop::Record(None);
        }
        match ours
            .record_event(None)
            .and_then(|event| other.wait(&event).map(|()| event))
        {
            // cudarc records a guard's event only where it tracks events; elsewhere the guard must wait.
            Ok(_) if !other.context().is_managing_stream_synchronization() => {
                SyncOnDrop::sync_stream(other)
            }
            Ok(event) => {
                let event = Rc::new(event);
                let kept = Rc::as_ptr(&event);
                self.events.borrow_mut().push(event);
                // SAFETY: `events` only grows, so the event lives as long as `self`.
                SyncOnDrop::Record(Some((unsafe { &*kept }, other)))
            }
            Err(error) => {
                self.failure.replace(Some(join_failed(error)));
                SyncOnDrop::sync_stream(other)
            }
        }
    }
}

macro_rules! readable {
    ($($view:ident),*) => {$(
        impl<T: Element> DeviceSlice<T> for $view<'_, T> {
            fn len(&self) -> usize {
                CudaView::len(self)
            }
            fn stream(&self) -> &Arc<CudaStream> {
                self.joins.stream
            }
        }

        impl<T: Element> DevicePtr<T> for $view<'_, T> {
            fn device_ptr<'g>(&'g self, stream: &'g CudaStream) -> (CUdeviceptr, SyncOnDrop<'g>) {
                (self.ptr(), self.joins.join(stream))
            }
        }
    )*};
}
readable!(CudaView, CudaViewMut);

impl<T: Element> DevicePtrMut<T> for CudaViewMut<'_, T> {
    fn device_ptr_mut<'g>(&'g mut self, stream: &'g CudaStream) -> (CUdeviceptr, SyncOnDrop<'g>) {
        (self.ptr(), self.joins.join(stream))
    }
}
