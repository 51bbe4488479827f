//! Named ranges for NVIDIA's profilers. With no profiler attached, each call is one branch.

use std::ffi::{CString, c_char};
use std::sync::LazyLock;

use crate::find_library;

struct Nvtx {
    push: unsafe extern "C" fn(*const c_char) -> i32,
    pop: unsafe extern "C" fn() -> i32,
}

static NVTX: LazyLock<Option<Nvtx>> = LazyLock::new(|| {
    // A profiler announces itself to NVTX through this variable.
    std::env::var_os("NVTX_INJECTION64_PATH")?;
    // SAFETY: both are NVIDIA's.
    let library = unsafe { find_library("nvtx3interop").or_else(|_| find_library("nvToolsExt")) };
    // SAFETY: the fields' types follow nvToolsExt.h.
    let loaded = library.and_then(|library| unsafe {
        Ok(Nvtx {
            push: library.function("nvtxRangePushA")?,
            pop: library.function("nvtxRangePop")?,
        })
    });
    loaded
        .inspect_err(|error| tracing::warn!("the profile will lack step names: {error}"))
        .ok()
});

/// Opens a range on this thread.
pub fn push(name: &str) {
    if let Some(nvtx) = &*NVTX {
        let name = CString::new(name.replace('\0', " ")).unwrap_or_default();
        // SAFETY: the name is a C string that outlives the call.
        unsafe { (nvtx.push)(name.as_ptr()) };
    }
}

/// Closes this thread's innermost range.
pub fn pop() {
    if let Some(nvtx) = &*NVTX {
        // SAFETY: with no range open, NVTX only returns a negative number.
        unsafe { (nvtx.pop)() };
    }
}
