//! Independent chains of shader, kernel, shader, issued one chain after another.

use anyhow::Result;
use ash::vk;

use crate::programs::{BLOCK, BLOCKS, RAMP, STIR, TRIPLE, WORDS};
use crate::raw::{Buffer, Commands, Function, Raw, Readback, Shader, Stream, Timeline, Vulkan};

/// The Vulkan work of one chain in flight.
pub(super) struct Slot {
    pub before: Commands,
    pub after: Commands,
    pub result: Readback,
}

impl Slot {
    fn record(vulkan: &Vulkan, [ramp, triple]: &[Shader; 2], words: &Buffer) -> Result<Self> {
        let result = vulkan.readback(WORDS)?;
        let before = vulkan.record(|commands| {
            // SAFETY: there is one thread for each word.
            unsafe { commands.dispatch(ramp, words, BLOCKS) };
            commands.release(words);
        })?;
        let after = vulkan.record(|commands| {
            commands.acquire(words);
            // SAFETY: there is one thread for each word.
            unsafe { commands.dispatch(triple, words, BLOCKS) };
            commands.read_back(words, &result);
        })?;
        Ok(Self {
            before,
            after,
            result,
        })
    }
}

/// Chains of Vulkan work, a kernel salted with the number of chains before it, and Vulkan work.
pub struct Chains<'a> {
    raw: &'a Raw,
    stream: Stream<'a>,
    kernel: Function<'a>,
    blocks: u32,
    /// Each with the kernel's first argument.
    slots: Vec<(Slot, u64)>,
    // Chain n gives each of the three the value n + 1.
    started: Timeline,
    stirred: Timeline,
    finished: vk::Semaphore,
    issued: u64,
}

impl<'a> Chains<'a> {
    /// Chains of `ramp`, `stir` and `triple`, with room for `in_flight` at once.
    pub fn new(raw: &'a Raw, in_flight: usize) -> Result<Self> {
        let shaders = [raw.vulkan.shader(RAMP)?, raw.vulkan.shader(TRIPLE)?];
        let slot = |_| {
            let words = raw.shared(WORDS)?;
            Ok((
                Slot::record(&raw.vulkan, &shaders, &words.buffer)?,
                words.pointer,
            ))
        };
        let slots = (0..in_flight).map(slot).collect::<Result<_>>()?;
        Self::around(raw, raw.cuda.kernel(STIR, "stir")?, BLOCKS, slots)
    }

    /// `blocks` blocks of `kernel` must cover each slot's resource exactly.
    pub(super) fn around(
        raw: &'a Raw,
        kernel: Function<'a>,
        blocks: u32,
        slots: Vec<(Slot, u64)>,
    ) -> Result<Self> {
        Ok(Self {
            raw,
            stream: raw.cuda.stream()?,
            kernel,
            blocks,
            slots,
            started: raw.timeline()?,
            stirred: raw.timeline()?,
            finished: raw.vulkan.timeline()?,
            issued: 0,
        })
    }

    fn slot(&self, chain: u64) -> &(Slot, u64) {
        &self.slots[chain as usize % self.slots.len()]
    }

    fn issue(&mut self) -> Result<()> {
        let (chain, value) = (self.issued, self.issued + 1);
        let (vulkan, (slot, words)) = (&self.raw.vulkan, self.slot(chain));
        // SAFETY: `run` has read the slot's last chain, values only rise, and the blocks cover
        // the slot's resource.
        unsafe {
            vulkan.submit(None, slot.before, (self.started.vulkan, value))?;
            self.stream.wait(self.started.cuda, value)?;
            self.stream
                .launch(self.kernel, (self.blocks, BLOCK), [*words, chain])?;
            self.stream.signal(self.stirred.cuda, value)?;
            vulkan.submit(
                Some((self.stirred.vulkan, value)),
                slot.after,
                (self.finished, value),
            )?;
        }
        self.issued = value;
        Ok(())
    }

    /// Runs `count` more chains, with every slot kept busy, and returns their words.
    pub fn run(&mut self, count: usize) -> Result<Vec<Vec<u32>>> {
        let end = self.issued + count as u64;
        let read = |chain| {
            while self.issued < end.min(chain + self.slots.len() as u64) {
                self.issue()?;
            }
            // SAFETY: the timeline is this device's.
            unsafe { self.raw.vulkan.wait(self.finished, chain + 1) }?;
            self.slot(chain).0.result.read()
        };
        (end - count as u64..end).map(read).collect()
    }
}

#[cfg(test)]
impl Slot {
    /// Runs both command buffers twice with no kernel between them, and checks each result.
    pub fn check_without_cuda(&self, vulkan: &Vulkan, expected: &[u32]) -> Result<()> {
        let timeline = vulkan.timeline()?;
        for value in [1, 3] {
            // SAFETY: each round waits for its work, and values only rise.
            unsafe {
                vulkan.submit(None, self.before, (timeline, value))?;
                vulkan.submit(Some((timeline, value)), self.after, (timeline, value + 1))?;
                vulkan.wait(timeline, value + 1)?;
            }
            crate::programs::check(&self.result.read()?, expected)?;
        }
        Ok(())
    }
}

#[test]
fn the_vulkan_half_is_right_on_any_driver() -> Result<()> {
    let vulkan = Vulkan::open(None)?;
    let shaders = [vulkan.shader(RAMP)?, vulkan.shader(TRIPLE)?];
    let mut expected = crate::programs::ramp();
    crate::programs::triple(&mut expected);
    Slot::record(&vulkan, &shaders, &vulkan.buffer(WORDS)?)?.check_without_cuda(&vulkan, &expected)
}
