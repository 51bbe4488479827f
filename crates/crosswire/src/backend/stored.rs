//! Memory that outlives graphs.

use std::sync::Arc;

use crosswire_vulkan::ImageDesc;

use super::{Backend, Place};
use crate::error::{Result, ensure};
use crate::identity::unique;

/// A persistent or borrowed buffer or image. The executor orders its users by its key.
pub(crate) struct Stored {
    pub key: u64,
    pub label: String,
    pub bytes: u64,
    pub place: Arc<Place>,
    ledger: Arc<dyn Ledger>,
}

/// Whoever remembers the last users of stored memory, and owns its backend.
pub(crate) trait Ledger: Send + Sync {
    fn backend(&self) -> &Backend;
    /// Drops what is known of memory that nothing will use again.
    fn forget(&self, key: u64);
}

impl Stored {
    pub fn new(ledger: Arc<dyn Ledger>, label: String, bytes: u64, place: Place) -> Arc<Self> {
        Arc::new(Self {
            key: unique(),
            label,
            bytes,
            place: Arc::new(place),
            ledger,
        })
    }

    pub fn desc(&self) -> Option<ImageDesc> {
        self.place.image.as_ref().map(|image| *image.vulkan.desc())
    }

    pub fn check_owner(&self, backend: &Backend) -> Result<()> {
        let ours = self.ledger.backend().id == backend.id;
        ensure!(ours, "{:?} was made on another `Gpu`", self.label);
        Ok(())
    }
}

impl Drop for Stored {
    fn drop(&mut self) {
        self.ledger.forget(self.key);
    }
}
