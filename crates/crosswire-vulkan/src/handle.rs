//! Exporting memory and semaphores as the operating system's handles.

use ash::vk;
use vulkano::VulkanObject;
use vulkano::device::DeviceOwned;
use vulkano::memory::{DeviceMemory, ExternalMemoryHandleType};
use vulkano::sync::semaphore::{ExternalSemaphoreHandleType, Semaphore};

use crate::error::{Result, While};

pub use os::OwnedHandle;
pub(crate) use os::{MEMORY, SEMAPHORE, export_memory, export_semaphore};

#[cfg(unix)]
mod os {
    use super::*;
    use std::os::fd::FromRawFd;

    /// An exported file descriptor, or NT handle on Windows, which closes itself.
    pub type OwnedHandle = std::os::fd::OwnedFd;
    pub const MEMORY: ExternalMemoryHandleType = ExternalMemoryHandleType::OpaqueFd;
    pub const SEMAPHORE: ExternalSemaphoreHandleType = ExternalSemaphoreHandleType::OpaqueFd;

    pub fn export_memory(memory: &DeviceMemory) -> Result<OwnedHandle> {
        Ok(memory.export_fd(MEMORY).while_("exporting memory")?.into())
    }

    pub fn export_semaphore(semaphore: &Semaphore) -> Result<OwnedHandle> {
        let device = semaphore.device();
        let info = vk::SemaphoreGetFdInfoKHR::default()
            .semaphore(semaphore.handle())
            .handle_type(SEMAPHORE.into());
        let get = device.fns().khr_external_semaphore_fd.get_semaphore_fd_khr;
        let mut fd = -1;
        // SAFETY: the semaphore was created exportable as this type, and the new fd is ours.
        unsafe {
            let result = get(device.handle(), &info, &mut fd).result();
            result.while_("exporting a timeline semaphore")?;
            Ok(OwnedHandle::from_raw_fd(fd))
        }
    }
}

#[cfg(windows)]
mod os {
    use super::*;
    use std::os::windows::io::FromRawHandle;

    /// An exported NT handle, or file descriptor on Unix, which closes itself.
    pub type OwnedHandle = std::os::windows::io::OwnedHandle;
    pub const MEMORY: ExternalMemoryHandleType = ExternalMemoryHandleType::OpaqueWin32;
    pub const SEMAPHORE: ExternalSemaphoreHandleType = ExternalSemaphoreHandleType::OpaqueWin32;

    pub fn export_memory(memory: &DeviceMemory) -> Result<OwnedHandle> {
        let device = memory.device();
        let info = vk::MemoryGetWin32HandleInfoKHR::default()
            .memory(memory.handle())
            .handle_type(MEMORY.into());
        let fns = &device.fns().khr_external_memory_win32;
        let mut handle = 0;
        // SAFETY: the memory was allocated exportable as this type, and the new handle is ours.
        unsafe {
            let result = (fns.get_memory_win32_handle_khr)(device.handle(), &info, &mut handle);
            result.result().while_("exporting memory")?;
            Ok(OwnedHandle::from_raw_handle(handle as _))
        }
    }

    pub fn export_semaphore(semaphore: &Semaphore) -> Result<OwnedHandle> {
        let handle = semaphore
            .export_win32_handle(SEMAPHORE)
            .while_("exporting a timeline semaphore")?;
        // SAFETY: an exported NT handle is new, and ours to close.
        Ok(unsafe { OwnedHandle::from_raw_handle(handle as _) })
    }
}
