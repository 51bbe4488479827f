//! Sub-allocation: buffers are ranges of a few large allocations, each imported into CUDA once.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use crosswire_vulkan::{ALIGNMENT, Handover, Memory, Placement, Queue, Span};
use parking_lot::Mutex;
use range_alloc::RangeAllocator;

use super::Backend;
use super::{Address, Place};
use crate::error::{Lift, Result};

/// The size of an allocation that small buffers share.
const CHUNK: u64 = 16 << 20;
/// A larger buffer gets an allocation of its own, so that freeing it returns the memory.
const LARGEST_SHARED: u64 = CHUNK / 4;

/// The bytes that a [`Gpu`](crate::Gpu) has taken from the driver for buffers and images.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryUse {
    /// GPU memory, now.
    pub device: u64,
    /// Pinned host memory, now.
    pub pinned: u64,
    /// The most GPU memory at any time.
    pub peak_device: u64,
    /// The most pinned host memory at any time.
    pub peak_pinned: u64,
    /// How many allocations have been made, freed ones included.
    pub allocations: u64,
}

/// The memory of one kind: on the GPU, or pinned.
#[derive(Default)]
pub(crate) struct Heap {
    chunks: Mutex<Chunks>,
    meter: Arc<Meter>,
}

#[derive(Default)]
struct Chunks {
    all: Vec<Weak<Chunk>>,
    /// Kept even when empty, so that short-lived buffers do not allocate each time.
    newest: Option<Arc<Chunk>>,
}

#[derive(Default)]
struct Meter {
    now: AtomicU64,
    peak: AtomicU64,
    allocations: AtomicU64,
}

/// Bytes that count against a heap until this is dropped.
pub(super) struct Charge(Arc<Meter>, u64);

struct Chunk {
    _cuda: Option<crosswire_cuda::ExternalMemory>,
    memory: Memory,
    address: Address,
    free: Mutex<RangeAllocator<u64>>,
    _charge: Charge,
}

struct Block(Arc<Chunk>, Range<u64>);

impl Drop for Charge {
    fn drop(&mut self) {
        self.0.now.fetch_sub(self.1, Relaxed);
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        self.0.free.lock().free_range(self.1.clone());
    }
}

impl Heap {
    pub(super) fn charge(&self, bytes: u64) -> Charge {
        let now = self.meter.now.fetch_add(bytes, Relaxed) + bytes;
        self.meter.peak.fetch_max(now, Relaxed);
        self.meter.allocations.fetch_add(1, Relaxed);
        Charge(self.meter.clone(), bytes)
    }
}

fn carve(chunk: &Arc<Chunk>, bytes: u64) -> Option<Block> {
    let range = chunk.free.lock().allocate_range(bytes).ok()?;
    Some(Block(chunk.clone(), range))
}

impl Backend {
    /// Allocates a buffer, padded to [`ALIGNMENT`]. Its contents are whatever was there.
    pub fn allocate(&self, bytes: u64, placement: Placement) -> Result<Place> {
        self.device.check_allocation(bytes).lift()?;
        let padded = bytes.max(1).next_multiple_of(ALIGNMENT);
        let heap = self.heap(placement);
        let shared = padded <= LARGEST_SHARED;
        // Dropping a chunk calls the drivers, so none is upgraded or dropped under the lock.
        let candidates = if shared {
            heap.chunks.lock().all.clone()
        } else {
            Vec::new()
        };
        let found = candidates
            .iter()
            .find_map(|chunk| carve(&chunk.upgrade()?, padded));
        let block = match found {
            Some(block) => block,
            None => {
                let chunk = self.chunk(if shared { CHUNK } else { padded }, placement)?;
                let block = carve(&chunk, padded).expect("a new chunk is large enough");
                if shared {
                    let mut chunks = heap.chunks.lock();
                    chunks.all.retain(|chunk| chunk.strong_count() > 0);
                    chunks.all.push(Arc::downgrade(&chunk));
                    let older = chunks.newest.replace(chunk);
                    drop((chunks, older));
                }
                block
            }
        };
        Ok(Place {
            address: block.0.address.slice(block.1.start, bytes),
            buffer: Some(block.0.memory.vulkano()),
            owner: Some(Box::new(block)),
            ..Place::default()
        })
    }

    /// Allocates a buffer of zeroes. One on the GPU starts out as CUDA's.
    pub fn allocate_zeroed(&self, bytes: u64, placement: Placement) -> Result<Place> {
        let place = self.allocate(bytes, placement)?;
        if place.address.host != 0 {
            // SAFETY: these bytes are mapped, and nothing else has them yet.
            unsafe { (*place.address.host_slice::<u8>()).fill(0) };
            return Ok(place);
        }
        let span = place
            .address
            .slice(0, bytes.max(1).next_multiple_of(4))
            .span;
        // SAFETY: the span is within the block's padding, and is leaked below if still in use.
        let filled = unsafe {
            self.device
                .run_now(Queue::TransferA, self.timeout, |recorder| {
                    recorder.fill(span, 0);
                    recorder.hand_over(&[Handover::Buffer(span)], true);
                })
        };
        place.unless_pending(filled.lift())
    }

    pub(super) fn heap(&self, placement: Placement) -> &Heap {
        &self.heaps[usize::from(placement == Placement::Host)]
    }

    fn chunk(&self, bytes: u64, placement: Placement) -> Result<Arc<Chunk>> {
        // Twins stand in for CUDA, so without it they must reach device buffers too.
        let actual = if self.is_software() {
            Placement::Host
        } else {
            placement
        };
        let memory = Memory::new(&self.device, bytes, actual).lift()?;
        let cuda = (self
            .cuda
            .as_ref()
            .filter(|_| placement == Placement::Device))
        .map(|cuda| cuda.import(&self.device, memory.allocation()))
        .transpose()?;
        let address = Address {
            span: Span::of(&memory.vulkano()),
            vulkan: memory.address(),
            cuda: cuda
                .as_ref()
                .map_or(Ok(0), |cuda| cuda.map_buffer())
                .lift()?,
            host: memory
                .mapped()
                .map_or(0, |pointer| pointer.as_ptr().expose_provenance()),
        };
        Ok(Arc::new(Chunk {
            _cuda: cuda,
            memory,
            address,
            free: Mutex::new(RangeAllocator::new(0..bytes)),
            _charge: self.heap(placement).charge(bytes),
        }))
    }

    pub fn memory_use(&self) -> MemoryUse {
        let [device, pinned] = self.heaps.each_ref().map(|heap| &heap.meter);
        MemoryUse {
            device: device.now.load(Relaxed),
            pinned: pinned.now.load(Relaxed),
            peak_device: device.peak.load(Relaxed),
            peak_pinned: pinned.peak.load(Relaxed),
            allocations: device.allocations.load(Relaxed) + pinned.allocations.load(Relaxed),
        }
    }
}
