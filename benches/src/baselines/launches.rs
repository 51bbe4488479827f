//! Many small kernels, launched one by one on a stream.

use std::time::Duration;

use anyhow::Result;

use crate::programs::{BLOCK, BLOCKS, STIR, WORDS};
use crate::raw::{Cuda, Function, Stream};
use crate::timed;

/// `stir` again and again, salted 0, 1, 2 and so on, on words that start at zero.
pub struct Launches<'a> {
    stream: Stream<'a>,
    stir: Function<'a>,
    words: u64,
    result: &'a mut [u32],
}

impl<'a> Launches<'a> {
    /// Loads the kernel.
    pub fn new(cuda: &'a Cuda) -> Result<Self> {
        let (words, stream) = (cuda.allocate(WORDS)?, cuda.stream()?);
        // SAFETY: the buffer has this many words.
        unsafe { stream.clear(words, WORDS) }?;
        Ok(Self {
            stream,
            stir: cuda.kernel(STIR, "stir")?,
            words,
            result: cuda.pinned(WORDS)?,
        })
    }

    /// Launches a first kernel, `count` more, and a last, on what the last run left. Returns the
    /// host's time for the `count`, and the words.
    pub fn run(&mut self, count: u32) -> Result<(Duration, Vec<u32>)> {
        let stir = |salt: u32| {
            let args = [self.words, salt.into()];
            // SAFETY: there is one thread for each word.
            unsafe { self.stream.launch(self.stir, (BLOCKS, BLOCK), args) }
        };
        stir(0)?;
        let (time, ()) = timed(|| (1..=count).try_for_each(stir))?;
        stir(count + 1)?;
        // SAFETY: both have `WORDS` words.
        unsafe { self.stream.read(self.result, self.words) }?;
        Ok((time, self.result.to_vec()))
    }
}
