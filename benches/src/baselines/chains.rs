//! Independent chains of shader, kernel, shader, issued one chain after another.

use anyhow::Result;
use ash::vk;

use crate::programs::{BLOCK, BLOCKS, RAMP, STIR, TRIPLE, WORDS};
use crate::raw::{Buffer, Commands, Function, Raw, Readback, Shader, Stream, Timeline, Vulkan};

/// The Vulkan work of one chain in flight.
struct Slot {
    before: Commands,
    after: Commands,
    result: Readback,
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

/// Chains of `ramp`, `stir` salted with the number of chains before it, and `triple`.
pub struct Chains<'a> {
    raw: &'a Raw,
    stream: Stream<'a>,
    stir: Function<'a>,
    /// Each with its buffer's address in CUDA.
    slots: Vec<(Slot, u64)>,
    // Chain n gives each of the three the value n + 1.
    started: Timeline,
    stirred: Timeline,
    finished: vk::Semaphore,
    issued: u64,
}

impl<'a> Chains<'a> {
    /// Makes room for `in_flight` chains at once.
    pub fn new(raw: &'a Raw, in_flight: usize) -> Result<Self> {
        let shaders = [raw.vulkan.shader(RAMP)?, raw.vulkan.shader(TRIPLE)?];
        let slot = |_| {
            let words = raw.shared(WORDS)?;
            Ok((
                Slot::record(&raw.vulkan, &shaders, &words.buffer)?,
                words.pointer,
            ))
        };
        Ok(Self {
            raw,
            stream: raw.cuda.stream()?,
            stir: raw.cuda.kernel(STIR, "stir")?,
            slots: (0..in_flight).map(slot).collect::<Result<_>>()?,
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
        // SAFETY: `run` has read the slot's last chain, values only rise, and `stir` has a thread
        // a word.
        unsafe {
            vulkan.submit(None, slot.before, (self.started.vulkan, value))?;
            self.stream.wait(self.started.cuda, value)?;
            self.stream
                .launch(self.stir, (BLOCKS, BLOCK), [*words, chain])?;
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
mod tests {
    use super::*;
    use crate::programs::{check, ramp, triple};

    #[test]
    fn the_vulkan_half_runs_again_and_again_on_any_driver() -> Result<()> {
        let vulkan = Vulkan::open(None)?;
        let shaders = [vulkan.shader(RAMP)?, vulkan.shader(TRIPLE)?];
        let slot = Slot::record(&vulkan, &shaders, &vulkan.buffer(WORDS)?)?;
        let timeline = vulkan.timeline()?;
        let mut expected = ramp();
        triple(&mut expected);
        for value in [1, 3] {
            // SAFETY: each round waits for its work, and values only rise.
            unsafe {
                vulkan.submit(None, slot.before, (timeline, value))?;
                vulkan.submit(Some((timeline, value)), slot.after, (timeline, value + 1))?;
                vulkan.wait(timeline, value + 1)?;
            }
            check(&slot.result.read()?, &expected)?;
        }
        Ok(())
    }
}
