//! Independent chains of shader, kernel, shader, issued one after another or in groups.

use anyhow::Result;
use ash::vk;

use crate::programs::{BLOCK, BLOCKS, RAMP, STIR, TRIPLE, WORDS};
use crate::raw::{Buffer, Commands, Function, Raw, Readback, Shader, Stream, Timeline, Vulkan};

/// The Vulkan work of one group of chains in flight.
pub(super) struct Slot {
    pub before: Commands,
    pub after: Commands,
    pub result: Readback,
}

impl Slot {
    fn record(
        vulkan: &Vulkan,
        [ramp, triple]: &[Shader; 2],
        words: &Buffer,
        group: usize,
    ) -> Result<Self> {
        let result = vulkan.readback(group * WORDS)?;
        let before = vulkan.record(|commands| {
            // SAFETY: there is one thread for each word.
            unsafe { commands.dispatch_on_parts(ramp, words, group as u64, BLOCKS) };
            commands.release(words);
        })?;
        let after = vulkan.record(|commands| {
            commands.acquire(words);
            // SAFETY: there is one thread for each word.
            unsafe { commands.dispatch_on_parts(triple, words, group as u64, BLOCKS) };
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
    /// The chains that go through each stage together, and so share its crossing.
    group: u64,
    /// Each with the first argument of its first kernel.
    slots: Vec<(Slot, u64)>,
    // Group n gives each of the three the value n + 1.
    started: Timeline,
    stirred: Timeline,
    finished: vk::Semaphore,
    issued: u64,
}

impl<'a> Chains<'a> {
    /// Chains of `ramp`, `stir` and `triple`, in groups of `group`, with `in_flight` chains at once.
    pub fn new(raw: &'a Raw, group: usize, in_flight: usize) -> Result<Self> {
        let shaders = [raw.vulkan.shader(RAMP)?, raw.vulkan.shader(TRIPLE)?];
        let slot = |_| {
            let words = raw.shared(group * WORDS)?;
            Ok((
                Slot::record(&raw.vulkan, &shaders, &words.buffer, group)?,
                words.pointer,
            ))
        };
        let slots = (0..in_flight / group).map(slot).collect::<Result<_>>()?;
        Ok(Self {
            group: group as u64,
            ..Self::around(raw, raw.cuda.kernel(STIR, "stir")?, BLOCKS, slots)?
        })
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
            group: 1,
            slots,
            started: raw.timeline()?,
            stirred: raw.timeline()?,
            finished: raw.vulkan.timeline()?,
            issued: 0,
        })
    }

    fn slot(&self, group: u64) -> &(Slot, u64) {
        &self.slots[group as usize % self.slots.len()]
    }

    fn issue(&mut self) -> Result<()> {
        let (first_chain, value) = (self.issued * self.group, self.issued + 1);
        let (vulkan, (slot, words)) = (&self.raw.vulkan, self.slot(self.issued));
        // SAFETY: `run` has read the slot's last group, values only rise, and the blocks cover
        // one chain's part of the slot's resource.
        unsafe {
            vulkan.submit(None, slot.before, (self.started.vulkan, value))?;
            self.stream.wait(self.started.cuda, value)?;
            for chain in 0..self.group {
                let args = [words + chain * 4 * WORDS as u64, first_chain + chain];
                self.stream
                    .launch(self.kernel, (self.blocks, BLOCK), args)?;
            }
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

    /// Runs `count` more chains, which are whole groups, with every slot kept busy, and returns their words.
    pub fn run(&mut self, count: usize) -> Result<Vec<Vec<u32>>> {
        let (end, mut chains) = (self.issued + count as u64 / self.group, Vec::new());
        for group in self.issued..end {
            while self.issued < end.min(group + self.slots.len() as u64) {
                self.issue()?;
            }
            // SAFETY: the timeline is this device's.
            unsafe { self.raw.vulkan.wait(self.finished, group + 1) }?;
            let words = self.slot(group).0.result.read()?;
            chains.extend(
                words
                    .chunks(words.len() / self.group as usize)
                    .map(Vec::from),
            );
        }
        Ok(chains)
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
    let slot = Slot::record(&vulkan, &shaders, &vulkan.buffer(3 * WORDS)?, 3)?;
    slot.check_without_cuda(&vulkan, &expected.repeat(3))
}
