//! Between text and tokens, with the model's tokenizer if it has one.

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use tokenizers::Tokenizer;

use crate::console::note;

pub const FILE: &str = "tokenizer.json";

pub struct Text(Option<Tokenizer>);

impl Text {
    /// Unless the tokenizer is `needed`, a missing or damaged one only means that ids are printed.
    pub fn open(folder: &Path, needed: bool) -> Result<Self> {
        let path = folder.join(FILE);
        if path.symlink_metadata().is_err() {
            ensure!(
                !needed,
                "{} is missing\nhelp: give token ids with --ids, which needs no tokenizer",
                path.display()
            );
            return Ok(Self(None));
        }
        match load(&path)
            .map_err(|error| anyhow!("{}: damaged, or not a tokenizer: {error}", path.display()))
        {
            Ok(tokenizer) => Ok(Self(Some(tokenizer))),
            Err(error) if needed => Err(error),
            Err(error) => {
                note!("warning: {error}");
                Ok(Self(None))
            }
        }
    }

    /// `special` adds what the model expects around plain text, such as a start token.
    pub fn encode(&self, text: &str, special: bool) -> Result<Vec<u32>> {
        let tokenizer = self.0.as_ref().context("text needs a tokenizer")?;
        Ok(tokenizer
            .encode_fast(text, special)
            .map_err(anyhow::Error::from_boxed)?
            .get_ids()
            .into())
    }

    /// Decodes the tokens that follow `before`.
    pub fn stream(&self, before: &[u32]) -> Option<Stream<'_>> {
        self.0.as_ref().map(|tokenizer| Stream {
            tokenizer,
            ids: before.into(),
            shown: before.len(),
        })
    }
}

fn load(path: &Path) -> tokenizers::Result<Tokenizer> {
    let bytes = std::fs::read(path)?;
    let mut tokenizer =
        Tokenizer::from_bytes(bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&bytes))?;
    // Settings left from training would cut or pad a prompt without a word.
    tokenizer.with_padding(None).with_truncation(None)?;
    Ok(tokenizer)
}

/// Text, as its tokens come. Unlike the tokenizer's own stream it starts after a prompt, which
/// decides whether the first word has a space, and it gives up an unfinished character at the end.
pub struct Stream<'a> {
    tokenizer: &'a Tokenizer,
    /// The first `shown` are context, and the rest have not made whole characters yet.
    ids: Vec<u32>,
    shown: usize,
}

impl Stream<'_> {
    /// The text that this token completes. Special tokens have none.
    pub fn push(&mut self, id: u32, last: bool) -> Result<String> {
        self.ids.push(id);
        let decode = |ids| {
            self.tokenizer
                .decode(ids, true)
                .map_err(anyhow::Error::from_boxed)
        };
        let (before, after) = (decode(&self.ids[..self.shown])?, decode(&self.ids)?);
        if !last && (after == before || after.ends_with(char::REPLACEMENT_CHARACTER)) {
            return Ok(String::new());
        }
        let new = match after.strip_prefix(&before) {
            Some(new) => new.into(),
            None => decode(&self.ids[self.shown..])?,
        };
        self.ids.drain(..self.shown);
        self.shown = self.ids.len();
        Ok(new)
    }
}
