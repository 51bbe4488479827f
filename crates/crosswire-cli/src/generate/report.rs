//! What `generate` says on stderr: where the weights are, speeds and peak memory.

use std::time::{Duration, Instant};

use crosswire::Gpu;
use crosswire_layers::Decoder;
use indicatif::HumanBytes;

use crate::console::note;

pub fn loaded(decoder: &Decoder, time: Duration) {
    let at = decoder.residency();
    let homes = [
        (at.plain, "on the GPU"),
        (at.packed, "packed on the GPU"),
        (at.pinned, "streamed from pinned memory"),
        (at.disk, "streamed from disk"),
    ];
    let homes = homes
        .iter()
        .filter(|(bytes, _)| *bytes > 0)
        .map(|(bytes, home)| format!("{} {home}", HumanBytes(*bytes)));
    note!(
        "weights: {}; loaded in {:.1} s",
        homes.collect::<Vec<_>>().join(", "),
        time.as_secs_f64()
    );
}

/// Totals over all batches.
#[derive(Default)]
pub struct Tally {
    prompt_tokens: usize,
    prompt_time: Duration,
    /// Each prompt's first new token comes with the prompt, so speeds count only the later ones.
    first_tokens: usize,
    later_tokens: usize,
    passes: usize,
    decode_time: Duration,
    contexts_filled: usize,
}

/// Counts one batch's new tokens.
pub struct Clock<'a> {
    tally: &'a mut Tally,
    counts: Vec<usize>,
    rounds: usize,
    last: Instant,
}

impl Tally {
    pub fn prompts_read(&mut self, prompts: &[Vec<u32>], since: Instant) -> Clock<'_> {
        self.prompt_tokens += prompts.iter().map(Vec::len).sum::<usize>();
        self.prompt_time += since.elapsed();
        Clock {
            tally: self,
            counts: vec![0; prompts.len()],
            rounds: 1,
            last: Instant::now(),
        }
    }

    pub fn print(&self, gpu: &Gpu, decoder: &Decoder) {
        if self.contexts_filled > 0 {
            note!(
                "{} stopped where the model's context of {} tokens was full",
                self.contexts_filled,
                decoder.architecture().context()
            );
        }
        let (residency, memory, seconds) = (
            decoder.residency(),
            gpu.memory(),
            self.decode_time.as_secs_f64(),
        );
        let mut line = format!(
            "read {} tokens in {:.2} s; generated {}",
            self.prompt_tokens,
            self.prompt_time.as_secs_f64(),
            self.first_tokens + self.later_tokens
        );
        if self.passes > 0 {
            let link = residency.streamed() as f64 * self.passes as f64 / seconds / 1e9;
            line += &format!(
                " at {:.1} tokens/s; link {link:.2} GB/s",
                self.later_tokens as f64 / seconds
            );
        }
        note!("{line}");
        let [device, weights, rest, pinned] = [
            memory.peak_device,
            residency.vram,
            memory.peak_device.saturating_sub(residency.vram),
            memory.peak_pinned,
        ]
        .map(HumanBytes);
        note!(
            "peak memory: GPU {device} ({weights} for weights, {rest} for the cache, activations and padding), pinned {pinned}"
        );
    }
}

impl Clock<'_> {
    pub fn count(&mut self, prompt: usize) {
        self.counts[prompt] += 1;
        if self.counts[prompt] == 1 {
            self.tally.first_tokens += 1;
            return;
        }
        self.tally.later_tokens += 1;
        if self.counts[prompt] > self.rounds {
            self.rounds += 1;
            self.tally.passes += 1;
            self.tally.decode_time += std::mem::replace(&mut self.last, Instant::now()).elapsed();
        }
    }

    pub fn context_filled(&mut self) {
        self.tally.contexts_filled += 1;
    }
}
