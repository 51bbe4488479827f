//! One device as wgpu and Crosswire both see it, and the order between their work.

use std::collections::HashMap;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use ash::vk::{self, Handle};
use crosswire::{BorrowedBuffer, BorrowedImage, Gpu, Run, Value};
use parking_lot::Mutex;

use super::{Vulkan, wgpu};
use crate::{Error, Result};

const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// One device, open in both wgpu and Crosswire. Copies are handles to the same one.
///
/// It stays open until the process ends, since each side's objects may outlive the other's.
#[derive(Clone, Copy, Debug)]
pub struct Link(pub(super) &'static Both);

#[derive(Debug)]
pub(super) struct Both {
    gpu: Gpu,
    instance: wgpu::Instance,
    adapter: wgpu::Adapter,
    device: wgpu::Device,
    queue: wgpu::Queue,
    /// The timeline that wgpu signals before each run, and its last value. One queue needs none.
    drawn: Option<Mutex<(vk::Semaphore, u64)>>,
    /// What wgpu's shared textures and buffers are to Crosswire, by their Vulkan handles.
    pub images: Mutex<HashMap<u64, BorrowedImage>>,
    pub buffers: Mutex<HashMap<u64, BorrowedBuffer>>,
}

impl Link {
    /// Opens the first GPU that wgpu and CUDA both list. It never falls back to software.
    pub fn open(descriptor: &wgpu::DeviceDescriptor<'_>) -> Result<Self> {
        Self::builder().open(descriptor)
    }

    /// Opens any Vulkan device, and runs host twins in place of CUDA.
    pub fn software(descriptor: &wgpu::DeviceDescriptor<'_>) -> Result<Self> {
        Self::builder().software().open(descriptor)
    }

    /// Changes settings, or joins a device that an engine opens.
    pub fn builder() -> super::LinkBuilder {
        super::LinkBuilder::default()
    }

    /// Crosswire's side, for compiling kernels and loading models.
    pub fn gpu(&self) -> &'static Gpu {
        &self.0.gpu
    }

    /// wgpu's instance, for creating surfaces.
    pub fn instance(&self) -> &'static wgpu::Instance {
        &self.0.instance
    }

    /// wgpu's adapter.
    pub fn adapter(&self) -> &'static wgpu::Adapter {
        &self.0.adapter
    }

    /// wgpu's device.
    pub fn device(&self) -> &'static wgpu::Device {
        &self.0.device
    }

    /// wgpu's queue.
    pub fn queue(&self) -> &'static wgpu::Queue {
        &self.0.queue
    }

    pub(super) fn leak(
        gpu: Gpu,
        (instance, adapter, device, queue): (
            &wgpu::Instance,
            &wgpu::Adapter,
            &wgpu::Device,
            &wgpu::Queue,
        ),
        raw: &ash::Device,
        shares_queue: bool,
    ) -> Result<Self> {
        let mut timeline =
            vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
        let info = vk::SemaphoreCreateInfo::default().push_next(&mut timeline);
        // SAFETY: Crosswire has accepted the device, so it has timelines.
        let drawn = (!shares_queue).then(|| unsafe { raw.create_semaphore(&info, None) });
        let drawn = drawn.transpose().map_err(Error::wgpu)?;
        Ok(Self(Box::leak(Box::new(Both {
            gpu,
            instance: instance.clone(),
            adapter: adapter.clone(),
            device: device.clone(),
            queue: queue.clone(),
            drawn: drawn.map(|semaphore| Mutex::new((semaphore, 0))),
            images: Mutex::default(),
            buffers: Mutex::default(),
        }))))
    }

    /// Turns what wgpu refuses during `work` into an error, where it would otherwise panic.
    pub(super) fn checked<T>(&self, work: impl FnOnce() -> T) -> Result<T> {
        let scope = self
            .device()
            .push_error_scope(wgpu::ErrorFilter::Validation);
        let result = work();
        // Outside a browser, the answer is there at once.
        match pin!(scope.pop()).poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(Some(error)) => Err(Error::wgpu(error)),
            _ => Ok(result),
        }
    }

    pub(super) fn submit(&self, record: impl FnOnce(&mut wgpu::CommandEncoder)) -> Result<()> {
        self.checked(|| {
            let label = Some("Crosswire");
            let mut encoder = self
                .device()
                .create_command_encoder(&wgpu::CommandEncoderDescriptor { label });
            record(&mut encoder);
            self.queue().submit([encoder.finish()]);
        })
    }

    /// What makes a run follow all that wgpu has been given so far.
    pub(super) fn after_wgpu(&self) -> Result<Option<Value>> {
        // On wgpu's own queue, a run takes what it borrows after all that was submitted there.
        let Some(mut drawn) = self.0.drawn.as_ref().map(Mutex::lock) else {
            return Ok(None);
        };
        drawn.1 += 1;
        let (semaphore, value) = *drawn;
        // The next submission carries the signal. If another thread's comes first, it has been
        // handed to the driver by the time that this one returns.
        self.on_queue(|queue| queue.add_signal_semaphore(semaphore, Some(value)));
        let submitted = self.checked(|| self.queue().submit([]));
        if self.on_queue(|queue| queue.remove_signal_semaphore(semaphore)) {
            submitted?;
            return Err(Error::wgpu("its queue takes no more work"));
        }
        // SAFETY: the semaphore is never destroyed, and its signal has been submitted.
        Ok(Some(unsafe {
            Value::after_semaphore(semaphore.as_raw(), value)
        }))
    }

    /// Waits for all that wgpu has been given, and so for every run that came before its last submission.
    pub(super) fn catch_up(&self) -> Result<()> {
        let wait = wgpu::PollType::Wait {
            submission_index: None,
            timeout: Some(LONGEST_WAIT),
        };
        self.device().poll(wait).map(drop).map_err(Error::wgpu)
    }

    /// Makes all that wgpu is given from now on follow a run, once that has been issued.
    pub(super) fn before_wgpu(&self, run: &Run) -> Result<()> {
        let signals = match run.semaphores() {
            Ok(signals) => signals,
            Err(error) => {
                // The steps that have not failed may still be using wgpu's memory.
                if error.kind() != crosswire::ErrorKind::TimedOut {
                    run.wait_stopped()?;
                }
                return Err(error.into());
            }
        };
        for (semaphore, value) in signals {
            let (semaphore, stages) = (
                Handle::from_raw(semaphore),
                vk::PipelineStageFlags::ALL_COMMANDS,
            );
            self.on_queue(|queue| queue.add_wait_semaphore(semaphore, Some(value), stages));
        }
        Ok(())
    }

    fn on_queue<R>(&self, call: impl FnOnce(&wgpu::hal::vulkan::Queue) -> R) -> R {
        // SAFETY: no caller destroys the queue or submits to it.
        let queue = unsafe { self.queue().as_hal::<Vulkan>() };
        call(&queue.expect("a link's queue is on Vulkan"))
    }
}
