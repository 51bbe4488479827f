//! Allocating the memory that a pipeline's runs share, and that each has to itself.

use std::collections::HashMap;
use std::sync::Arc;

use crosswire_cuda::Event;
use crosswire_scheduler::{SharedKey, Space};
use crosswire_vulkan::Placement;
use parking_lot::Mutex;

use super::replay::Captured;
use super::vulkan_lane::Recordings;
use crate::backend::{Address, Backend, Place, Signal};
use crate::compile::Compiled;
use crate::decl::{Extent, Held, Home};
use crate::error::{Error, Result};
use crate::identity::unique;
use crate::view::{Bindings, Located};

/// The memory that all of a pipeline's runs share: its rings and what it imported.
pub(crate) struct Shared {
    places: Vec<Located>,
    /// The key of each ring slot and imported resource.
    keys: Vec<u64>,
}

/// One run's worth of transient memory, with the commands that were recorded for its addresses.
///
/// A frame serves one run at a time, and the next only once both APIs have finished with it. So
/// transient buffers never order one run after another.
pub(crate) struct Frame {
    /// Each of these is locked by its own lane's thread alone.
    pub(super) recordings: [Mutex<Recordings>; 3],
    pub(super) captured: Mutex<HashMap<(u32, usize), Captured>>,
    pub(super) places: Arc<[Located]>,
}

/// What the application asked a run's GPU work to follow.
#[derive(Default)]
pub(crate) struct After {
    /// For every lane.
    pub vulkan: Option<Signal>,
    /// For the Vulkan queues.
    pub cuda: Option<Signal>,
    /// The same, for the CUDA stream.
    pub events: Vec<Event>,
}

/// What issuing one run takes.
pub(crate) struct RunData {
    pub frame: Arc<Frame>,
    pub bindings: Bindings,
    pub after: After,
}

impl std::ops::Deref for RunData {
    type Target = Bindings;

    fn deref(&self) -> &Bindings {
        &self.bindings
    }
}

fn placement(on_host: bool) -> Placement {
    if on_host {
        Placement::Host
    } else {
        Placement::Device
    }
}

impl Shared {
    pub fn new(backend: &Backend, compiled: &Compiled) -> Result<Self> {
        let mut shared = Self {
            places: Vec::new(),
            keys: Vec::new(),
        };
        for (decl, needs) in compiled.resources.iter().zip(&compiled.needs) {
            let (place, key) = match &decl.home {
                Home::Imported(stored) => (Located::Fixed(stored.place.clone()), stored.key),
                Home::Argument(input) | Home::Borrowed(input) => (Located::PerRun(input.index), 0),
                Home::Ring if needs.is_used() => {
                    let place = (backend.allocate(decl.bytes, placement(decl.on_host)))
                        .map_err(|error| error.about(format_args!("ring slot {:?}", decl.label)))?;
                    (Located::Fixed(Arc::new(place)), unique())
                }
                _ => (Located::Nowhere, unique()),
            };
            shared.places.push(place);
            shared.keys.push(key);
        }
        Ok(shared)
    }

    /// The keys of the plan's shared resources, in one run.
    pub fn keys(&self, compiled: &Compiled, values: &[Held]) -> Vec<SharedKey> {
        let key = |index: usize| match self.places[index] {
            Located::PerRun(input) => values[input as usize].memory().key,
            _ => self.keys[index],
        };
        compiled
            .outline
            .plan
            .shared
            .iter()
            .map(|resource| SharedKey(key(resource.index())))
            .collect()
    }

    /// The keys that no other pipeline has.
    pub fn ring_keys<'a>(&'a self, compiled: &'a Compiled) -> impl Iterator<Item = SharedKey> + 'a {
        let rings = compiled
            .resources
            .iter()
            .zip(&self.keys)
            .filter(|(decl, _)| matches!(decl.home, Home::Ring));
        rings.map(|(_, &key)| SharedKey(key))
    }
}

impl Frame {
    pub fn new(backend: &Backend, compiled: &Compiled, shared: &Shared) -> Result<Self> {
        let plan = &compiled.outline.plan;
        let mut blocks: Vec<Option<Arc<Place>>> = vec![None; plan.blocks.len()];
        let mut places = shared.places.clone();
        for (index, (decl, needs)) in compiled.resources.iter().zip(&compiled.needs).enumerate() {
            let about = |error: Error| error.about(format_args!("{:?}", decl.label));
            let place = match (&decl.home, decl.image, plan.block_of[index]) {
                (Home::Transient, Some(desc), _) if needs.is_used() => Arc::new(
                    backend
                        .allocate_image(desc.0, needs.cuda.is_some())
                        .map_err(about)?,
                ),
                (Home::Transient | Home::Kept, None, Some(block)) => {
                    match &mut blocks[block as usize] {
                        Some(place) => place.clone(),
                        empty => {
                            let block = plan.blocks[block as usize];
                            let place = backend
                                .allocate(block.bytes, placement(block.space == Space::Host));
                            empty.insert(Arc::new(place.map_err(about)?)).clone()
                        }
                    }
                }
                // The planner gives no block to a buffer of which only empty ranges are used.
                (Home::Transient | Home::Kept, None, None)
                    if needs.is_used() || matches!(decl.home, Home::Kept) =>
                {
                    Arc::new(
                        backend
                            .allocate(decl.bytes, placement(decl.on_host))
                            .map_err(about)?,
                    )
                }
                _ => continue,
            };
            places[index] = Located::Fixed(place);
        }
        Ok(Self {
            recordings: Default::default(),
            captured: Mutex::default(),
            places: places.into(),
        })
    }

    /// The bytes of a buffer that the frame itself holds.
    pub fn address(&self, extent: &Extent) -> Address {
        match &self.places[extent.resource.index as usize] {
            Located::Fixed(place) => place.address.slice(extent.offset, extent.bytes),
            _ => unreachable!("outputs and kept buffers are always allocated"),
        }
    }
}

impl RunData {
    /// Whether dropping this would run user code or call a driver.
    pub(super) fn has_destructors(&self) -> bool {
        !self.after.events.is_empty()
            || self
                .values
                .iter()
                .any(|held| !matches!(held, Held::Scalar(_)))
    }
}
