//! Sub-allocation: buffers are ranges of a few large allocations, each imported into CUDA once.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use crosswire_cuda::{DeviceMemory, ExternalMemory, PinnedMemory};
use crosswire_vulkan::{ALIGNMENT, Handover, Memory, Placement, Queue, Span};
use range_alloc::RangeAllocator;

use super::{Address, Backing, Device, once};
use crate::error::{Error, ErrorKind, Lift, Result};
use crate::locks::{Mutex, Rank};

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

/// One allocation. CUDA's view of it is dropped before the memory is.
pub(crate) struct Chunk {
    /// CUDA's registration of Vulkan's pinned memory, once a CUDA lane needs it.
    registered: Mutex<Option<PinnedMemory>>,
    storage: Storage,
    address: Address,
    free: Mutex<RangeAllocator<u64>>,
    _charge: Charge,
}

enum Storage {
    Vulkan {
        _import: Option<ExternalMemory>,
        memory: Memory,
    },
    Cuda {
        _memory: DeviceMemory,
    },
    PinnedByCuda {
        _memory: PinnedMemory,
    },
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

impl Default for Heap {
    fn default() -> Self {
        Self {
            chunks: Mutex::new(Rank::Heap, Chunks::default()),
            meter: Arc::default(),
        }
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

impl Device {
    /// Allocates a buffer, padded to [`ALIGNMENT`]. Its contents are whatever was there.
    pub fn allocate(&self, bytes: u64, placement: Placement) -> Result<Backing> {
        self.check_allocation(bytes)?;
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
        Ok(Backing {
            address: block.0.address.slice(block.1.start, bytes),
            buffer: match &block.0.storage {
                Storage::Vulkan { memory, .. } => Some(memory.vulkano()),
                _ => None,
            },
            is_padded: true,
            pinned: (placement == Placement::Host).then(|| block.0.clone()),
            owner: Some(Box::new(block)),
            ..Backing::default()
        })
    }

    /// Allocates a buffer of zeroes. One on the GPU starts out as CUDA's.
    pub fn allocate_zeroed(&self, bytes: u64, placement: Placement) -> Result<Backing> {
        let backing = self.allocate(bytes, placement)?;
        if backing.address.host != 0 {
            // SAFETY: these bytes are mapped, and nothing else has them yet.
            unsafe { (*backing.address.host_slice::<u8>()).fill(0) };
            return Ok(backing);
        }
        let Some(vulkan) = &self.vulkan else {
            let (start, bytes) = (backing.address.cuda, bytes.max(1) as usize);
            // SAFETY: the bytes are within the block, which is leaked below if they are still in use.
            let filled = self.run_now_in_cuda(|stream| unsafe { stream.memset(start, 0, bytes) });
            return backing.unless_pending(filled);
        };
        let span = backing
            .address
            .slice(0, bytes.max(1).next_multiple_of(4))
            .span;
        // SAFETY: the span is within the block's padding, and is leaked below if still in use.
        let filled = unsafe {
            (vulkan.device).run_now(Queue::TransferA, self.timeout, |recorder| {
                recorder.fill(span, 0);
                recorder.release(&[Handover::Buffer(span)], false);
            })
        };
        backing.unless_pending(filled.lift())
    }

    pub(super) fn heap(&self, placement: Placement) -> &Heap {
        &self.heaps[usize::from(placement == Placement::Host)]
    }

    /// Refuses a size that no allocation could hold.
    pub fn check_allocation(&self, bytes: u64) -> Result<()> {
        let most = self.limits.allocation_bytes;
        if bytes > most {
            let message =
                format!("{bytes} bytes is more than this device's largest allocation, {most}");
            return Err(Error::new(ErrorKind::OutOfMemory, message));
        }
        Ok(())
    }

    /// Lets CUDA's lanes reach memory that Vulkan has pinned. Other memory needs nothing.
    pub fn open_to_cuda(&self, backing: &Backing) -> Result<()> {
        let (Some(chunk), Some(cuda), Some(_)) = (&backing.pinned, &self.cuda, &self.vulkan) else {
            return Ok(());
        };
        let mut registered = chunk.registered.lock();
        if registered.is_none() {
            let (start, bytes) = (chunk.address.host, chunk.address.span.bytes as usize);
            // SAFETY: the chunk keeps the bytes mapped, and drops the registration first.
            let pinned = unsafe { PinnedMemory::register(&cuda.context, start, bytes) };
            *registered = Some(pinned.lift()?);
        }
        Ok(())
    }

    /// Whether [`Device::open_to_cuda`] works with this driver. The first call tries it.
    pub fn try_pinning_for_cuda(&self) -> Result<()> {
        let trial = || self.open_to_cuda(&self.allocate(1, Placement::Host)?);
        once(&self.cuda().pinning, trial)
    }

    fn chunk(&self, bytes: u64, placement: Placement) -> Result<Arc<Chunk>> {
        let (storage, address) = match &self.vulkan {
            Some(vulkan) => self.vulkan_storage(&vulkan.device, bytes, placement)?,
            None => self.cuda_storage(bytes, placement)?,
        };
        Ok(Arc::new(Chunk {
            registered: Mutex::new(Rank::Imports, None),
            storage,
            address,
            free: Mutex::new(Rank::Heap, RangeAllocator::new(0..bytes)),
            _charge: self.heap(placement).charge(bytes),
        }))
    }

    fn vulkan_storage(
        &self,
        vulkan: &crosswire_vulkan::Device,
        bytes: u64,
        placement: Placement,
    ) -> Result<(Storage, Address)> {
        // Twins stand in for CUDA, so without it they must reach device buffers too.
        let actual = if self.is_software() {
            Placement::Host
        } else {
            placement
        };
        let memory = Memory::new(vulkan, bytes, actual).lift()?;
        let cuda = self
            .cuda
            .as_ref()
            .filter(|_| placement == Placement::Device);
        let import = (cuda.map(|cuda| cuda.import(vulkan, memory.allocation()))).transpose()?;
        let address = Address {
            span: Span::of(&memory.vulkano()),
            vulkan: memory.address(),
            cuda: (import.as_ref().map_or(Ok(0), ExternalMemory::map_buffer)).lift()?,
            host: (memory.mapped()).map_or(0, |pointer| pointer.as_ptr().expose_provenance()),
        };
        Ok((
            Storage::Vulkan {
                _import: import,
                memory,
            },
            address,
        ))
    }

    fn cuda_storage(&self, bytes: u64, placement: Placement) -> Result<(Storage, Address)> {
        let (context, mut address) = (&self.cuda().context, Address::default());
        address.span.bytes = bytes;
        let storage = match placement {
            Placement::Device => {
                let _memory = DeviceMemory::new(context, bytes as usize).lift()?;
                address.cuda = _memory.pointer();
                Storage::Cuda { _memory }
            }
            Placement::Host => {
                let _memory = PinnedMemory::new(context, bytes as usize).lift()?;
                address.host = _memory.address();
                Storage::PinnedByCuda { _memory }
            }
        };
        Ok((storage, address))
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
