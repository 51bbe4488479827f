//! Timeline semaphores.

use std::sync::Arc;
use std::time::Duration;

use ash::vk;
use vulkano::VulkanObject;
use vulkano::sync::semaphore::{
    ExternalSemaphoreHandleTypes, Semaphore, SemaphoreCreateInfo, SemaphoreType,
};

use crate::device::Device;
use crate::error::{Result, While};
use crate::handle::{self, OwnedHandle};

/// A timeline semaphore that starts at 0, and is exportable if its device is.
pub struct Timeline {
    inner: Arc<Semaphore>,
    device: Arc<Device>,
}

impl Timeline {
    /// Creates a timeline.
    pub fn new(device: &Arc<Device>) -> Result<Self> {
        let info = SemaphoreCreateInfo {
            semaphore_type: SemaphoreType::Timeline,
            export_handle_types: match device.exports {
                true => handle::SEMAPHORE.into(),
                false => ExternalSemaphoreHandleTypes::empty(),
            },
            ..Default::default()
        };
        let inner = Semaphore::new(device.inner.clone(), info).while_("creating a timeline")?;
        let (inner, device) = (Arc::new(inner), device.clone());
        Ok(Self { inner, device })
    }

    /// The semaphore as vulkano knows it.
    pub fn vulkano(&self) -> &Arc<Semaphore> {
        &self.inner
    }

    /// The `VkSemaphore`.
    pub fn raw(&self) -> u64 {
        vk::Handle::as_raw(self.inner.handle())
    }

    /// Exports the semaphore. Windows allows this once.
    pub fn export(&self) -> Result<OwnedHandle> {
        handle::export_semaphore(&self.inner)
    }

    /// The value reached so far.
    pub fn value(&self) -> Result<u64> {
        self.inner.counter_value().while_("reading a timeline")
    }

    /// Waits for `value`, and says whether it came in time.
    pub fn wait(&self, value: u64, timeout: Duration) -> Result<bool> {
        let (semaphores, values) = ([self.inner.handle()], [value]);
        let info = vk::SemaphoreWaitInfo::default()
            .semaphores(&semaphores)
            .values(&values);
        let nanoseconds = u64::try_from(timeout.as_nanos()).unwrap_or(u64::MAX);
        // SAFETY: the semaphore is a live timeline of this device.
        match unsafe { self.device.raw.wait_semaphores(&info, nanoseconds) } {
            Err(vk::Result::TIMEOUT) => Ok(false),
            other => other.while_("waiting on a timeline").map(|()| true),
        }
    }

    /// Signals `value` from the host.
    ///
    /// # Safety
    ///
    /// `value` is above the current value, and below every signal that is still to happen.
    pub unsafe fn signal(&self, value: u64) -> Result<()> {
        let info = vk::SemaphoreSignalInfo::default()
            .semaphore(self.inner.handle())
            .value(value);
        // SAFETY: the caller vouches for the value.
        unsafe { self.device.raw.signal_semaphore(&info) }.while_("signalling a timeline")
    }
}
