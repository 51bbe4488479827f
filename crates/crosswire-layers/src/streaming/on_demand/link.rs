//! Moves pieces: from the host to the ring, and from the GPU's memory to the caller's.
//!
//! Every wait here is for an event that has been recorded, so none can come before its signal.

use std::ffi::c_void;
use std::slice;

use crosswire::Gpu;
use crosswire_cuda::{
    Context, DeviceMemory, Event, Function, Launch, Module, Params, PinnedMemory, Stream, compile,
};

use crate::machine::is_pin_limit;
use crate::streaming::packing::{self, LOSSLESS_THREADS, TILE};
use crate::streaming::residency::Piece;
use crate::{Error, Result};

const BLOCK: usize = 256;

pub(super) enum Memory {
    Ordinary(Vec<u8>),
    Pinned(PinnedMemory, usize),
    Device(DeviceMemory),
}

/// The end of an upload. On the software path it has ended already.
pub(super) struct Arrival(Option<Event>);

/// On the software path there is no stream, and each call does its work at once.
pub(super) struct Link(Option<CopyStream>);

struct CopyStream {
    stream: Stream,
    /// Marks the end of the last delivery from the ring.
    delivered: Event,
    unpack: Option<Function>,
}

fn lift<T>(result: crosswire_cuda::Result<T>) -> crosswire::Result<T> {
    result.map_err(|error| crosswire::Error::from_cuda(&error))
}

impl Memory {
    pub fn ordinary(bytes: usize) -> Result<Self> {
        let memory = bytemuck::try_zeroed_vec(bytes).map(Self::Ordinary);
        memory.map_err(|()| Error::invalid(format!("the host has no room for {bytes} more bytes")))
    }

    pub fn address(&mut self) -> u64 {
        match self {
            Self::Ordinary(bytes) => bytes.as_mut_ptr() as u64,
            Self::Pinned(memory, _) => memory.address() as u64,
            Self::Device(memory) => memory.pointer(),
        }
    }

    /// The bytes of host memory.
    pub fn host_bytes(&mut self) -> &mut [u8] {
        match self {
            Self::Ordinary(bytes) => bytes,
            // SAFETY: the allocation has this size, and `&mut self` is its only handle.
            Self::Pinned(memory, bytes) => unsafe {
                slice::from_raw_parts_mut(memory.address() as *mut u8, *bytes)
            },
            Self::Device(_) => unreachable!("the host cannot reach the GPU's memory"),
        }
    }
}

impl Link {
    pub fn open(gpu: &Gpu, unpacks: bool) -> Result<Self> {
        let open = |ordinal| {
            let context = Context::primary(ordinal)?;
            Ok(CopyStream {
                stream: Stream::new(&context)?,
                delivered: Event::new(&context)?,
                unpack: unpacks.then(|| load_unpacker(&context)).transpose()?,
            })
        };
        Ok(Self(lift(gpu.cuda_ordinal().map(open).transpose())?))
    }

    /// The GPU's memory.
    pub fn allocate(&self, bytes: usize) -> Result<Memory> {
        match self.context().filter(|_| bytes > 0) {
            Some(context) => Ok(Memory::Device(lift(DeviceMemory::new(context, bytes))?)),
            None => Memory::ordinary(bytes),
        }
    }

    /// Host memory to upload from. Past the driver's limit it is not pinned, and uploads are slower.
    pub fn pin(&self, bytes: usize) -> Result<Memory> {
        let context = self.context().filter(|_| bytes > 0);
        match context.map(|context| lift(PinnedMemory::new(context, bytes))) {
            Some(Ok(memory)) => Ok(Memory::Pinned(memory, bytes)),
            Some(Err(error)) if !is_pin_limit(&error) => Err(error.into()),
            _ => Memory::ordinary(bytes),
        }
    }

    /// Queues a copy from the host, after all deliveries from the ring so far.
    ///
    /// # Safety
    ///
    /// Both ranges stay valid until the copy has run, and nothing else uses `to` meanwhile.
    pub unsafe fn upload(&self, to: u64, from: u64, bytes: usize) -> Result<Arrival> {
        let Some(CopyStream { stream, .. }) = &self.0 else {
            // SAFETY: the caller vouches for both ranges, which are the host's.
            unsafe { (to as *mut u8).copy_from_nonoverlapping(from as *const u8, bytes) };
            return Ok(Arrival(None));
        };
        let queue = || {
            let arrived = Event::new(stream.context())?;
            // SAFETY: the caller vouches for both ranges.
            unsafe { stream.copy_from_host(to, slice::from_raw_parts(from as *const u8, bytes)) }?;
            stream.record(&arrived).map(|()| arrived)
        };
        Ok(Arrival(Some(lift(queue())?)))
    }

    /// Copies from the host, and waits for that.
    ///
    /// # Safety
    ///
    /// `to` has room, and nothing else uses it meanwhile.
    pub unsafe fn upload_now(&self, to: u64, from: &[u8]) -> Result<()> {
        if !from.is_empty() {
            // SAFETY: the caller vouches for `to`, and `from` outlives the wait below.
            unsafe { self.upload(to, from.as_ptr() as u64, from.len()) }?;
        }
        self.finish()
    }

    /// Queues on the caller's stream what unpacks or copies a piece, after its `arrival` in the ring.
    ///
    /// # Safety
    ///
    /// `from` holds the piece as it is stored, and the rest is as [`OnDemand::fetch`](super::OnDemand::fetch) asks.
    pub unsafe fn deliver(
        &self,
        piece: &Piece,
        from: u64,
        arrival: Option<Arrival>,
        to: u64,
        stream: *mut c_void,
    ) -> Result<()> {
        let tiles = piece.weights / TILE;
        let Some(copies) = &self.0 else {
            // SAFETY: the caller vouches for both ranges, which are the host's.
            let (from, to) = unsafe {
                (
                    slice::from_raw_parts(from as *const u8, piece.bytes()),
                    slice::from_raw_parts_mut(to as *mut u16, piece.weights),
                )
            };
            match piece.packed {
                Some(_) => packing::unpack_lossless(from, to, tiles as u32),
                None => bytemuck::cast_slice_mut(to).copy_from_slice(from),
            }
            return Ok(());
        };
        // SAFETY: the caller vouches for the stream.
        let stream = unsafe { Stream::borrow_raw(copies.stream.context(), stream) };
        let arrived = arrival.and_then(|Arrival(event)| event);
        let queue = || {
            arrived
                .iter()
                .try_for_each(|event| stream.wait_event(event))?;
            match copies.unpack.as_ref().filter(|_| piece.packed.is_some()) {
                Some(unpack) => {
                    let blocks = (tiles * LOSSLESS_THREADS).div_ceil(BLOCK) as u32;
                    let launch = Launch::new([blocks, 1, 1], [BLOCK as u32, 1, 1]);
                    let mut params = Params::new();
                    params.push(from).push(to).push(tiles as u32);
                    // SAFETY: `from` holds this many packed tiles, and `to` has room for them.
                    unsafe { stream.launch(unpack, &launch, &params) }?;
                }
                // SAFETY: both have room for the piece.
                None => unsafe { stream.copy(to, from, piece.bytes()) }?,
            }
            if arrived.is_some() {
                stream.record(&copies.delivered)?;
                copies.stream.wait_event(&copies.delivered)?;
            }
            Ok(())
        };
        Ok(lift(queue())?)
    }

    /// Waits for the uploads, and for the deliveries from the ring.
    pub fn finish(&self) -> Result<()> {
        Ok(lift(
            self.0
                .iter()
                .try_for_each(|copies| copies.stream.synchronize()),
        )?)
    }

    fn context(&self) -> Option<&Context> {
        self.0.as_ref().map(|copies| copies.stream.context())
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        // It fails only if the context is lost, and then nothing is running. Deliveries of resident
        // pieces are not among these, but freeing the GPU's memory waits for them.
        let _ = self.finish();
    }
}

fn load_unpacker(context: &Context) -> crosswire_cuda::Result<Function> {
    let architecture = context.device().compute_capability;
    let compiled = compile(&packing::source(), "unpack_lossless", &[], architecture)?;
    // SAFETY: NVRTC wrote the code.
    unsafe { Module::load(context, &compiled.code) }?.function(&compiled.lowered_name)
}
