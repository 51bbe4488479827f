//! cuBLASLt's handles: one for each CUDA context, which all models share.

use std::collections::BTreeMap;
use std::ptr;

use cudarc::driver::sys::cuCtxGetId;
use parking_lot::Mutex;

use super::sys::{Api, Object};
use crate::{Error, Result};

/// The address of a handle, which any number of threads may use at once.
///
/// It is never destroyed: that would synchronise the device from whichever thread drops a model,
/// and so spoil any stream capture that is under way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Handle(usize);

impl Handle {
    /// The current context's handle. The first call in a context creates it, which must not happen
    /// during a stream capture.
    pub fn current(api: &Api) -> Result<Self> {
        // A new context may have the address of one that is gone, but never its id.
        static BY_CONTEXT_ID: Mutex<BTreeMap<u64, Handle>> = Mutex::new(BTreeMap::new());
        let mut id = 0;
        // SAFETY: null stands for the current context, and `id` is a place for the result.
        let status = unsafe { cuCtxGetId(ptr::null_mut(), &mut id) };
        status
            .result()
            .map_err(|_| Error::blas(format!("finding the current context: {status:?}")))?;

        let mut handles = BY_CONTEXT_ID.lock();
        if let Some(&handle) = handles.get(&id) {
            return Ok(handle);
        }
        let mut raw = ptr::null_mut();
        // SAFETY: `raw` is a place for the handle, and a context is current.
        api.check("starting", unsafe { (api.create)(&mut raw) })?;
        Ok(*handles.entry(id).or_insert(Self(raw.expose_provenance())))
    }

    pub fn raw(self) -> Object {
        ptr::with_exposed_provenance_mut(self.0)
    }
}
