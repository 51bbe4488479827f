//! Many small kernels, launched one by one on a stream or as a CUDA graph.

use std::time::Duration;

use anyhow::Result;

use crate::programs::{BLOCK, BLOCKS, STIR, WORDS};
use crate::raw::{Captured, Cuda, Function, Stream};
use crate::timed;

/// `stir` again and again, salted 0, 1, 2 and so on, on words that start at zero.
pub struct Launches<'a> {
    stream: Stream<'a>,
    stir: Function<'a>,
    words: u64,
    result: &'a mut [u32],
    count: u32,
    /// The `count` kernels in the middle, unless they are launched one by one.
    graph: Option<Captured<'a>>,
}

impl<'a> Launches<'a> {
    /// A first kernel, `count` more, and a last.
    pub fn new(cuda: &'a Cuda, count: u32, as_graph: bool) -> Result<Self> {
        let (words, stream) = (cuda.allocate(WORDS)?, cuda.stream()?);
        // SAFETY: the buffer has this many words.
        unsafe { stream.clear(words, WORDS) }?;
        let mut launches = Self {
            stream,
            stir: cuda.kernel(STIR, "stir")?,
            words,
            result: cuda.pinned(WORDS)?,
            count,
            graph: None,
        };
        if as_graph {
            launches.graph = Some(cuda.capture(stream, || launches.middle())?);
        }
        Ok(launches)
    }

    /// Runs them on what the last run left. Returns the host's time for the `count`, and the words.
    pub fn run(&mut self) -> Result<(Duration, Vec<u32>)> {
        self.stir(0)?;
        let (time, ()) = timed(|| self.middle())?;
        self.stir(self.count + 1)?;
        // SAFETY: both have `WORDS` words.
        unsafe { self.stream.read(self.result, self.words) }?;
        Ok((time, self.result.to_vec()))
    }

    fn middle(&self) -> Result<()> {
        match self.graph {
            // SAFETY: the words last as long as the graph.
            Some(graph) => unsafe { self.stream.replay(graph) },
            None => (1..=self.count).try_for_each(|salt| self.stir(salt)),
        }
    }

    fn stir(&self, salt: u32) -> Result<()> {
        // SAFETY: there is one thread for each word.
        unsafe {
            self.stream
                .launch(self.stir, (BLOCKS, BLOCK), [self.words, salt.into()])
        }
    }
}
