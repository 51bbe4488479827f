//! Streams the weights of a model that another library runs, in an order that nobody declared.
//!
//! The library asks for a weight as it needs it, and gets it in memory of its own, on a stream of
//! its own. A wrong guess of what comes next therefore costs time, but never changes a result.
//!
//! This serves Crosswire's Python package of the same version, and may change in any release.

mod link;
mod order;
mod plan;
mod ring;

use std::ffi::c_void;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use crosswire::Gpu;
use rayon::prelude::*;

use self::link::{Arrival, Link, Memory};
use self::order::Order;
use self::plan::Plan;
pub use self::plan::{Budget, Weight};
use self::ring::Ring;
use super::packing;
use super::residency::{Location, Piece};
use crate::threads::in_own_pool;
use crate::{Error, Residency, Result};

/// The most uploads that are queued ahead of their use.
const MOST_AHEAD: usize = 64;

/// Where a piece's bytes are.
struct Source {
    /// Keeps a streamed piece's host memory.
    _memory: Option<Arc<Memory>>,
    address: u64,
}

/// A model's weights, each on the GPU or on the host, for fetching in any order.
pub struct OnDemand {
    // It comes first, since dropping it waits for the uploads that use the rest.
    link: Link,
    plan: Plan,
    /// The ring, followed by the resident pieces.
    _gpu_memory: Memory,
    gpu_address: u64,
    gpu_bytes_used: usize,
    /// One for each piece that is loaded.
    sources: Vec<Option<Source>>,
    /// Each upload that is queued, with its piece.
    ring: Ring<(usize, Arrival)>,
    order: Order,
    /// How many uploads to queue. It grows while the guesses are right.
    ahead: usize,
    misses: u64,
}

impl OnDemand {
    /// Decides where each weight goes, and allocates on the GPU. [`load`](Self::load) them next.
    pub fn plan(gpu: &Gpu, weights: &[Weight<'_>], budget: Budget) -> Result<Self> {
        let plan = in_own_pool(|| Plan::new(weights, budget))?;
        let located = |location| {
            (plan.pieces.iter().enumerate()).filter(move |(_, p)| p.location == location)
        };
        let resident: usize = located(Location::Gpu).map(|(_, piece)| piece.bytes()).sum();
        let link = Link::open(gpu, plan.pieces.iter().any(|piece| piece.packed.is_some()))?;
        let mut gpu_memory = link.allocate(plan.ring_bytes + resident)?;
        Ok(Self {
            gpu_address: gpu_memory.address(),
            _gpu_memory: gpu_memory,
            gpu_bytes_used: plan.ring_bytes,
            sources: plan.pieces.iter().map(|_| None).collect(),
            ring: Ring::new(plan.ring_bytes),
            order: Order::new(located(Location::Pinned).map(|(index, _)| index).collect()),
            ahead: 1,
            misses: 0,
            link,
            plan,
        })
    }

    /// Where the weights go. Its `vram` takes in all that the [`Budget`] named.
    pub fn residency(&self) -> Residency {
        self.plan.residency
    }

    /// The share of a weight that is uploaded at each use. `None` says that the caller is to keep the
    /// weight on the GPU as it is, and neither load nor fetch it.
    pub fn streamed_share(&self, weight: usize) -> Option<f64> {
        let pieces = &self.plan.pieces[self.plan.pieces_of[weight].clone()];
        let streamed = pieces
            .iter()
            .filter(|piece| piece.location != Location::Gpu);
        let streamed: usize = streamed.map(|piece| piece.weights).sum();
        let all: usize = pieces.iter().map(|piece| piece.weights).sum();
        (all > 0).then(|| streamed as f64 / all as f64)
    }

    /// How many uploads had not begun when they were needed.
    pub fn misses(&self) -> u64 {
        self.misses
    }

    /// Copies weights in, each given once with its index. Those of one call share an allocation.
    pub fn load(&mut self, weights: &[(usize, &[u8])]) -> Result<()> {
        let pieces = weights.iter().flat_map(|&(weight, bytes)| {
            self.plan.pieces_of[weight]
                .clone()
                .map(move |index| (index, bytes))
        });
        let (resident, streamed): (Vec<_>, Vec<_>) =
            pieces.partition(|&(index, _)| self.plan.pieces[index].location == Location::Gpu);

        let mut staging = Memory::ordinary(self.bytes_of(&resident))?;
        self.fill(&resident, staging.host_bytes())?;
        let start = self.gpu_address + self.gpu_bytes_used as u64;
        // SAFETY: the memory has room for each resident piece once, and nothing reads this part yet.
        unsafe { self.link.upload_now(start, staging.host_bytes()) }?;
        self.gpu_bytes_used += self.bytes_of(&resident);
        self.settle(&resident, start, None);
        drop(staging);

        let mut memory = self.link.pin(self.bytes_of(&streamed))?;
        self.fill(&streamed, memory.host_bytes())?;
        self.settle(&streamed, memory.address(), Some(Arc::new(memory)));
        Ok(())
    }

    /// Lets go of a weight. Host memory is freed with the last of those that were loaded together.
    pub fn release(&mut self, weight: usize) -> Result<()> {
        self.link.finish()?;
        self.ring.clear();
        self.sources[self.plan.pieces_of[weight].clone()].fill_with(|| None);
        Ok(())
    }

    /// The range of a weight's bytes that a fetch of `bytes` writes. It may pass the weight's end.
    pub fn span(&self, weight: usize, bytes: Range<usize>) -> Range<usize> {
        let pieces = &self.plan.pieces[self.plan.covering(weight, bytes)];
        match (pieces.first(), pieces.last()) {
            (Some(first), Some(last)) => plan::span(first).start..plan::span(last).end,
            _ => 0..0,
        }
    }

    /// Queues on `stream` what writes the [`span`](Self::span) of `bytes` to `to`, and begins the
    /// uploads that will probably be needed next. On the software path it has written them.
    ///
    /// # Safety
    ///
    /// `stream` is a live `CUstream` of the GPU's context, or null. `to` is a multiple of 16, has room
    /// for the span, and is the stream's alone until this work is done.
    pub unsafe fn fetch(
        &mut self,
        weight: usize,
        bytes: Range<usize>,
        mut to: u64,
        stream: *mut c_void,
    ) -> Result<()> {
        for index in self.plan.covering(weight, bytes) {
            let source = self.sources[index].as_ref();
            let source =
                source.ok_or_else(|| Error::invalid("the weight is no longer offloaded"))?;
            let (from, arrival) = match self.plan.pieces[index].location {
                Location::Gpu => (source.address, None),
                _ => self
                    .take_upload(index)
                    .map(|(from, arrival)| (from, Some(arrival)))?,
            };
            let (piece, is_streamed) = (&self.plan.pieces[index], arrival.is_some());
            // SAFETY: `from` holds the piece once it has arrived, and the caller vouches for the rest.
            unsafe { self.link.deliver(piece, from, arrival, to, stream) }?;
            to += plan::span(piece).len() as u64;
            if is_streamed {
                self.order.note(index);
                self.prefetch()?;
            }
        }
        Ok(())
    }

    /// Takes a piece's upload out of the ring, with all before it. It begins one if there is none.
    fn take_upload(&mut self, index: usize) -> Result<(u64, Arrival)> {
        let mut has_skipped = false;
        loop {
            match self.ring.pop() {
                Some((offset, (queued, arrival))) if queued == index => {
                    self.ahead = if has_skipped {
                        1
                    } else {
                        MOST_AHEAD.min(2 * self.ahead)
                    };
                    return Ok((self.gpu_address + offset as u64, arrival));
                }
                Some(_) => has_skipped = true,
                None => {
                    (self.misses, has_skipped) = (self.misses + 1, true);
                    assert!(self.begin_upload(index)?, "an empty ring holds any piece");
                }
            }
        }
    }

    fn prefetch(&mut self) -> Result<()> {
        while self.ring.len() < self.ahead {
            let next = self.order.guess(self.ring.iter().map(|(index, _)| *index));
            if !self.begin_upload(next)? {
                break;
            }
        }
        Ok(())
    }

    /// Gives `false` if the ring has no room for the piece, or it is not loaded.
    fn begin_upload(&mut self, index: usize) -> Result<bool> {
        let bytes = self.plan.pieces[index].bytes();
        let (Some(source), Some(offset)) = (&self.sources[index], self.ring.room_for(bytes)) else {
            return Ok(false);
        };
        let to = self.gpu_address + offset as u64;
        // SAFETY: the link orders an upload after every delivery from the ring so far, and the source
        // is kept until the link has finished.
        let arrival = unsafe { self.link.upload(to, source.address, bytes) }?;
        self.ring.push(offset..offset + bytes, (index, arrival));
        Ok(true)
    }

    fn bytes_of(&self, pieces: &[(usize, &[u8])]) -> usize {
        pieces
            .iter()
            .map(|&(index, _)| self.plan.pieces[index].bytes())
            .sum()
    }

    /// Writes pieces one after another, in parallel. Each comes with the whole of its weight.
    fn fill(&self, pieces: &[(usize, &[u8])], mut to: &mut [u8]) -> Result<()> {
        let jobs = Vec::from_iter(pieces.iter().map_while(|&(index, weight)| {
            let piece = &self.plan.pieces[index];
            Some((piece, weight, to.split_off_mut(..piece.bytes())?))
        }));
        let fill = |(piece, weight, to): (&Piece, &[u8], &mut [u8])| {
            let part = plan::part(piece, weight);
            match piece.packed {
                Some(_) => packing::pack_lossless(&plan::tiles(part), to),
                None => to.get_mut(..part.len()).map(|to| to.copy_from_slice(part)),
            }
        };
        in_own_pool(|| jobs.into_par_iter().with_max_len(1).try_for_each(fill))
            .ok_or_else(|| Error::invalid("a weight changed while it was being offloaded"))
    }

    /// Records the sources of pieces that follow each other from `address` on.
    fn settle(&mut self, pieces: &[(usize, &[u8])], mut address: u64, memory: Option<Arc<Memory>>) {
        for &(index, _) in pieces {
            let _memory = memory.clone();
            self.sources[index] = Some(Source { _memory, address });
            address += self.plan.pieces[index].bytes() as u64;
        }
    }
}

impl fmt::Debug for OnDemand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("OnDemand")
            .field("residency", &self.plan.residency))
        .finish_non_exhaustive()
    }
}
