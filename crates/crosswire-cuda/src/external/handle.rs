//! The operating system's handles, which object may use which, and who closes them.

use std::ffi::c_void;
#[cfg(unix)]
use std::os::fd::{AsRawFd, IntoRawFd, OwnedFd};

use crate::abi::{Handle, OsHandle};
use crate::error::ensure;
use crate::owned::Owned;
use crate::{Context, Result};

/// A Windows NT handle, or the name of a shared object. CUDA never closes one: an import keeps it
/// and drops it last.
#[derive(Debug)]
pub struct NtHandle {
    raw: usize,
    name: Option<Vec<u16>>,
    close: Option<unsafe fn(*mut c_void)>,
}

impl NtHandle {
    /// A handle that stays the caller's to close.
    ///
    /// # Safety
    /// It stays open until the import has returned.
    pub unsafe fn borrowed(raw: *mut c_void) -> Self {
        NtHandle {
            raw: raw as usize,
            name: None,
            close: None,
        }
    }

    /// A handle that is closed with `close` when the import fails or is dropped. On Windows, an
    /// `OwnedHandle` converts with `into`.
    ///
    /// # Safety
    /// Nothing else closes it, and `close` may be called on any thread.
    pub unsafe fn owned(raw: *mut c_void, close: unsafe fn(*mut c_void)) -> Self {
        NtHandle {
            raw: raw as usize,
            name: None,
            close: Some(close),
        }
    }

    /// The name that the object was shared under.
    pub fn named(name: &str) -> Self {
        NtHandle {
            raw: 0,
            name: Some(name.encode_utf16().chain([0]).collect()),
            close: None,
        }
    }
}

impl Drop for NtHandle {
    fn drop(&mut self) {
        if let Some(close) = self.close {
            // SAFETY: `owned` made this the handle's only owner.
            unsafe { close(self.raw as *mut c_void) }
        }
    }
}

#[cfg(windows)]
impl From<std::os::windows::io::OwnedHandle> for NtHandle {
    fn from(handle: std::os::windows::io::OwnedHandle) -> Self {
        use std::os::windows::io::{FromRawHandle, IntoRawHandle, OwnedHandle};
        // SAFETY: ownership passes from the `OwnedHandle` and, at the end, back to one.
        unsafe {
            Self::owned(handle.into_raw_handle(), |raw| {
                drop(OwnedHandle::from_raw_handle(raw))
            })
        }
    }
}

/// A global Windows share handle. It holds no reference, has no name and is never closed.
#[derive(Clone, Copy, Debug)]
pub struct KmtHandle(usize);

impl KmtHandle {
    /// Wraps a handle.
    ///
    /// # Safety
    /// Its object outlives every import of it.
    pub unsafe fn from_raw(raw: *mut c_void) -> Self {
        KmtHandle(raw as usize)
    }
}

/// Exported memory.
#[derive(Debug)]
#[non_exhaustive]
pub enum MemoryHandle {
    /// Vulkan's `OPAQUE_FD`.
    #[cfg(unix)]
    OpaqueFd(OwnedFd),
    /// Vulkan's `OPAQUE_WIN32`.
    OpaqueWin32(NtHandle),
    /// Vulkan's `OPAQUE_WIN32_KMT`.
    OpaqueWin32Kmt(KmtHandle),
    /// An `ID3D12Heap`. Never dedicated.
    D3d12Heap(NtHandle),
    /// A committed `ID3D12Resource`, buffer or texture. Always dedicated.
    D3d12Resource(NtHandle),
    /// An `ID3D11Resource`, from `IDXGIResource1::CreateSharedHandle`. Always dedicated.
    D3d11Resource(NtHandle),
    /// An `ID3D11Resource`, from `IDXGIResource::GetSharedHandle`. Always dedicated.
    D3d11ResourceKmt(KmtHandle),
}

/// An exported semaphore that counts. There is no KMT form.
#[derive(Debug)]
#[non_exhaustive]
pub enum TimelineHandle {
    /// A Vulkan timeline semaphore as `OPAQUE_FD`.
    #[cfg(unix)]
    OpaqueFd(OwnedFd),
    /// A Vulkan timeline semaphore as `OPAQUE_WIN32`.
    OpaqueWin32(NtHandle),
    /// An `ID3D12Fence`.
    D3d12Fence(NtHandle),
    /// An `ID3D11Fence`.
    D3d11Fence(NtHandle),
}

/// An exported Vulkan binary semaphore.
#[derive(Debug)]
#[non_exhaustive]
pub enum BinaryHandle {
    /// `OPAQUE_FD`.
    #[cfg(unix)]
    OpaqueFd(OwnedFd),
    /// `OPAQUE_WIN32`.
    OpaqueWin32(NtHandle),
    /// `OPAQUE_WIN32_KMT`.
    OpaqueWin32Kmt(KmtHandle),
}

/// A handle of any kind, with the driver's number for its type.
pub(crate) enum Source {
    #[cfg(unix)]
    Fd(u32, OwnedFd),
    Nt(u32, NtHandle),
    Kmt(u32, KmtHandle),
}

impl From<MemoryHandle> for Source {
    fn from(handle: MemoryHandle) -> Self {
        match handle {
            #[cfg(unix)]
            MemoryHandle::OpaqueFd(fd) => Source::Fd(1, fd),
            MemoryHandle::OpaqueWin32(nt) => Source::Nt(2, nt),
            MemoryHandle::OpaqueWin32Kmt(kmt) => Source::Kmt(3, kmt),
            MemoryHandle::D3d12Heap(nt) => Source::Nt(4, nt),
            MemoryHandle::D3d12Resource(nt) => Source::Nt(5, nt),
            MemoryHandle::D3d11Resource(nt) => Source::Nt(6, nt),
            MemoryHandle::D3d11ResourceKmt(kmt) => Source::Kmt(7, kmt),
        }
    }
}

impl From<TimelineHandle> for Source {
    fn from(handle: TimelineHandle) -> Self {
        match handle {
            #[cfg(unix)]
            TimelineHandle::OpaqueFd(fd) => Source::Fd(9, fd),
            TimelineHandle::OpaqueWin32(nt) => Source::Nt(10, nt),
            TimelineHandle::D3d12Fence(nt) => Source::Nt(4, nt),
            TimelineHandle::D3d11Fence(nt) => Source::Nt(5, nt),
        }
    }
}

impl From<BinaryHandle> for Source {
    fn from(handle: BinaryHandle) -> Self {
        match handle {
            #[cfg(unix)]
            BinaryHandle::OpaqueFd(fd) => Source::Fd(1, fd),
            BinaryHandle::OpaqueWin32(nt) => Source::Nt(2, nt),
            BinaryHandle::OpaqueWin32Kmt(kmt) => Source::Kmt(3, kmt),
        }
    }
}

impl Source {
    fn describe(&self) -> Result<OsHandle> {
        let (kind, handle, name) = match self {
            #[cfg(unix)]
            Source::Fd(kind, fd) => (*kind, fd.as_raw_fd() as u64, 0),
            Source::Nt(
                kind,
                NtHandle {
                    name: Some(name), ..
                },
            ) => {
                ensure!(
                    name.len() > 1 && !name[..name.len() - 1].contains(&0),
                    "a shared object's name cannot be empty or hold a NUL character"
                );
                (*kind, 0, name.as_ptr() as u64)
            }
            Source::Nt(kind, NtHandle { raw, .. }) | Source::Kmt(kind, KmtHandle(raw)) => {
                ensure!(
                    *raw != 0,
                    "the handle is null\nhelp: check that the export succeeded"
                );
                (*kind, *raw as u64, 0)
            }
        };
        Ok(OsHandle {
            kind,
            pad: 0,
            handle,
            name,
        })
    }
}

/// An imported object, then the handle that must outlast it.
#[derive(Debug)]
pub(crate) struct Import {
    pub object: Owned,
    _handle: Option<NtHandle>,
}

impl Import {
    /// Imports `source`. On failure an owned handle is closed here.
    ///
    /// # Safety
    /// As for [`Owned::new`].
    pub unsafe fn new(
        context: &Context,
        source: Source,
        destroy: unsafe fn(Handle) -> Result<()>,
        import: impl FnOnce(*mut Handle, OsHandle) -> Result<()>,
    ) -> Result<Self> {
        let os = source.describe()?;
        // SAFETY: the caller pairs the two functions.
        let object = unsafe { Owned::new(context, destroy, |out| import(out, os))? };
        let _handle = match source {
            #[cfg(unix)]
            Source::Fd(_, fd) => {
                // CUDA owns a file descriptor from the moment that its import succeeds.
                let _ = fd.into_raw_fd();
                None
            }
            Source::Nt(_, handle) => Some(handle),
            Source::Kmt(..) => None,
        };
        Ok(Import { object, _handle })
    }
}
