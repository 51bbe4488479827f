//! Prints each image's result as it arrives, and keeps the tally.

use std::io::{self, Write};

use anyhow::Result;

use crate::console::{even_if_closed, note};
use crate::progress::Progress;

/// Values of an embedding that the plain output shows.
const SHOWN: usize = 6;

/// The results so far.
pub struct Report {
    json: bool,
    progress: Progress,
    outcome: Outcome,
}

/// The results in all.
#[derive(Default)]
pub struct Outcome {
    pub done: usize,
    pub failed: usize,
    /// The heat map of each image that was done, if they were drawn.
    pub tiles: Vec<Vec<u32>>,
}

impl Report {
    pub fn new(images: usize, json: bool) -> Self {
        Self {
            json,
            progress: Progress::items("embedding", images as u64),
            outcome: Outcome::default(),
        }
    }

    pub fn done(&mut self, image: &str, embedding: &[f32], tile: Option<&[u32]>) -> Result<()> {
        let line = if self.json {
            let (image, embedding) = (
                serde_json::to_string(image)?,
                serde_json::to_string(embedding)?,
            );
            format!(r#"{{"image": {image}, "embedding": {embedding}}}"#)
        } else {
            let shown: Vec<_> = embedding
                .iter()
                .take(SHOWN)
                .map(|value| format!("{value:.3}"))
                .collect();
            format!(
                "{image}: [{}, ...] ({} values; --json prints all)",
                shown.join(", "),
                embedding.len()
            )
        };
        let printed = self.progress.suspend(|| writeln!(io::stdout(), "{line}"));
        match tile {
            Some(_) => even_if_closed(printed)?,
            None => printed?,
        }
        self.outcome.tiles.extend(tile.map(<[u32]>::to_vec));
        self.outcome.done += 1;
        self.advance();
        Ok(())
    }

    pub fn failed(&mut self, image: &str, error: &anyhow::Error) {
        self.progress.suspend(|| note!("error: {image}: {error:#}"));
        self.outcome.failed += 1;
        self.advance();
    }

    /// Clears the progress bar.
    pub fn finish(self) -> Outcome {
        self.outcome
    }

    fn advance(&mut self) {
        self.progress
            .set((self.outcome.done + self.outcome.failed) as u64);
    }
}
