//! Prints a batch's continuations in the prompts' order, each as soon as those before it are done.

use std::io::Write;

use anyhow::Result;
use crosswire_layers::Token;
use serde_json::json;

use super::prompts::Prompt;
use super::text::{Stream, Text};

#[derive(Clone, Copy)]
pub struct Style {
    pub json: bool,
    /// Plain text says which prompt it continues.
    pub headings: bool,
    /// The prompts went through a chat template.
    pub replies: bool,
}

struct Continuation<'a> {
    stream: Option<Stream<'a>>,
    ids: Vec<u32>,
    /// What has not been printed yet.
    text: String,
    done: bool,
}

pub struct Printer<'a> {
    json: bool,
    continuations: Vec<Continuation<'a>>,
    /// The first one that is not wholly printed.
    current: usize,
}

impl<'a> Printer<'a> {
    pub fn new(
        style: Style,
        text: &'a Text,
        prompts: &[(String, Prompt)],
        ids: &[Vec<u32>],
    ) -> Self {
        let continuation = |((place, _), ids): (&(String, Prompt), &Vec<u32>)| Continuation {
            // A reply starts afresh, and does not join the template's last word.
            stream: text.stream(if style.replies { &[] } else { ids }),
            ids: Vec::new(),
            text: if style.headings && !style.json {
                format!("==> {place} <==\n")
            } else {
                String::new()
            },
            done: false,
        };
        Self {
            json: style.json,
            continuations: prompts.iter().zip(ids).map(continuation).collect(),
            current: 0,
        }
    }

    pub fn push(&mut self, token: Token) -> Result<()> {
        let continuation = &mut self.continuations[token.prompt];
        continuation.done = token.stop.is_some();
        continuation.text += &match &mut continuation.stream {
            Some(stream) => stream.push(token.id, continuation.done)?,
            None if continuation.ids.is_empty() => token.id.to_string(),
            None => format!(",{}", token.id),
        };
        continuation.ids.push(token.id);
        self.print()
    }

    /// Prints those that got no token at all.
    pub fn finish(mut self) -> Result<()> {
        self.continuations
            .iter_mut()
            .for_each(|continuation| continuation.done = true);
        self.print()
    }

    fn print(&mut self) -> Result<()> {
        let mut out = std::io::stdout().lock();
        while let Some(Continuation {
            stream,
            ids,
            text,
            done,
        }) = self.continuations.get_mut(self.current)
        {
            if !self.json {
                write!(
                    out,
                    "{}{}",
                    std::mem::take(text),
                    if *done { "\n" } else { "" }
                )?;
            } else if *done {
                writeln!(
                    out,
                    "{}",
                    json!({"ids": ids, "text": stream.as_ref().map(|_| text)})
                )?;
            }
            if !*done {
                break;
            }
            self.current += 1;
        }
        Ok(out.flush()?)
    }
}
