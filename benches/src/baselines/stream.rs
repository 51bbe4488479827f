//! Layers streamed by CUDA alone: pinned memory, a stream that copies and a stream that computes.

use std::time::Duration;

use anyhow::Result;

use crate::programs::CONSUME;
use crate::raw::{Cuda, Event, Function, Stream};
use crate::{median_of, timed};

/// The layers that both sides stream.
#[derive(Clone, Copy)]
pub struct Layers {
    /// How many go through in one run.
    pub count: usize,
    /// How many differ, and are held in pinned memory. Later layers repeat them.
    pub distinct: usize,
    /// The size of each.
    pub words: usize,
    /// How many fit on the device at once.
    pub slots: usize,
}

impl Layers {
    /// The threads in a block of `consume`, which has one block for each multiprocessor.
    pub const BLOCK: u32 = 1024;

    /// Where `layer` lies among the weights.
    pub fn range(self, layer: usize) -> std::ops::Range<usize> {
        let start = layer % self.distinct * self.words;
        start..start + self.words
    }
}

struct Slot<'a> {
    weights: u64,
    loaded: Event<'a>,
    consumed: Event<'a>,
}

/// Uploads each layer and runs `consume` on it, on sums that start at zero.
pub struct Streaming<'a> {
    layers: Layers,
    copies: Stream<'a>,
    kernels: Stream<'a>,
    consume: Function<'a>,
    blocks: u32,
    weights: &'a [u32],
    slots: Vec<Slot<'a>>,
    sums: u64,
    result: &'a mut [u32],
}

impl<'a> Streaming<'a> {
    /// Copies `weights` to pinned memory of its own.
    pub fn new(cuda: &'a Cuda, layers: Layers, weights: &[u32]) -> Result<Self> {
        let pinned = cuda.pinned(weights.len())?;
        pinned.copy_from_slice(weights);
        let slot = |_| {
            Ok(Slot {
                weights: cuda.allocate(layers.words)?,
                loaded: cuda.event()?,
                consumed: cuda.event()?,
            })
        };
        let (sums, kernels) = (cuda.allocate(layers.count)?, cuda.stream()?);
        // SAFETY: the buffer has this many words.
        unsafe { kernels.clear(sums, layers.count) }?;
        Ok(Self {
            layers,
            copies: cuda.stream()?,
            kernels,
            consume: cuda.kernel(CONSUME, "consume")?,
            blocks: cuda.multiprocessors()?,
            weights: pinned,
            slots: (0..layers.slots).map(slot).collect::<Result<_>>()?,
            sums,
            result: cuda.pinned(layers.count)?,
        })
    }

    fn upload(&self, layer: usize, slot: &Slot) -> Result<()> {
        // SAFETY: a slot holds a layer, and the weights never change.
        unsafe {
            self.copies
                .upload(slot.weights, &self.weights[self.layers.range(layer)])
        }
    }

    /// How long the link takes to move a layer.
    pub fn upload_time(&self) -> Result<Duration> {
        const BURST: u32 = 8;
        let burst = || {
            (0..BURST as usize).try_for_each(|layer| self.upload(layer, &self.slots[0]))?;
            self.copies.finish()
        };
        median_of(5, || Ok(timed(burst)?.0 / BURST))
    }

    /// Streams the layers through kernels that each last `hold_ns`, and returns the sums.
    pub fn run(&mut self, hold_ns: u32) -> Result<Vec<u32>> {
        for (layer, slot) in (0..self.layers.count).zip(self.slots.iter().cycle()) {
            self.copies.after(slot.consumed)?;
            self.upload(layer, slot)?;
            self.copies.record(slot.loaded)?;
            self.kernels.after(slot.loaded)?;
            let words = self.layers.words as u64;
            let args = [slot.weights, words, self.sums, layer as u64, hold_ns.into()];
            // SAFETY: the slot has `words` words, and there is a sum for each layer.
            unsafe {
                self.kernels
                    .launch(self.consume, (self.blocks, Layers::BLOCK), args)
            }?;
            self.kernels.record(slot.consumed)?;
        }
        // SAFETY: both have a word for each layer.
        unsafe { self.kernels.read(self.result, self.sums) }?;
        Ok(self.result.to_vec())
    }
}
