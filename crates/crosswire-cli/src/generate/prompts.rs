//! Prompts as people give them: lists of ids, and files from any editor.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::Value;

const MAX_FILE_BYTES: u64 = 64 << 20;

pub enum Prompt {
    Text(String),
    Ids(Vec<u32>),
}

/// Ids with commas or spaces between them, in brackets or not.
pub fn ids(list: &str) -> Result<Prompt> {
    let words = list
        .trim()
        .trim_start_matches('[')
        .trim_end_matches(']')
        .split(|c: char| c == ',' || c.is_whitespace());
    let id = |word: &str| {
        word.parse()
            .map_err(|_| anyhow!("{word:?} is not a token id"))
    };
    Ok(Prompt::Ids(
        words
            .filter(|word| !word.is_empty())
            .map(id)
            .collect::<Result<_>>()?,
    ))
}

/// One prompt for each line that is not blank, with its file and line.
pub fn read(path: &Path) -> Result<Vec<(String, Prompt)>> {
    let file = path.display();
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|opened| opened.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .with_context(|| file.to_string())?;
    ensure!(
        bytes.len() as u64 <= MAX_FILE_BYTES,
        "{file} is larger than the limit of 64 MiB"
    );
    let text = decode(&bytes)
        .with_context(|| file.to_string())?
        .replace("\r\n", "\n");
    let ends = |with: &str| {
        path.extension()
            .is_some_and(|end| end.eq_ignore_ascii_case(with))
    };
    ensure!(
        !ends("json"),
        "{file}: the lines of a JSON document are not prompts\nhelp: put one prompt on each line of a .jsonl or .txt file"
    );
    let json = ends("jsonl") || ends("ndjson");

    let mut prompts = Vec::new();
    for (index, line) in text.split(['\n', '\r']).enumerate() {
        // Files that were joined have a byte-order mark in the middle.
        let (place, line) = (
            format!("{file}, line {}", index + 1),
            line.trim_start_matches('\u{feff}').trim(),
        );
        if !line.is_empty() {
            let prompt = if json {
                from_json(line).with_context(|| place.clone())?
            } else {
                Prompt::Text(line.into())
            };
            prompts.push((place, prompt));
        }
    }
    ensure!(!prompts.is_empty(), "{file} holds no prompts");
    Ok(prompts)
}

/// UTF-8, or UTF-16 with a byte-order mark, which is what Windows calls Unicode.
fn decode(bytes: &[u8]) -> Result<String> {
    let wide = |bytes: &[u8], unit: fn([u8; 2]) -> u16| match bytes.as_chunks() {
        (pairs, []) => {
            String::from_utf16(&pairs.iter().copied().map(unit).collect::<Vec<_>>()).ok()
        }
        _ => None,
    };
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => wide(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => wide(rest, u16::from_be_bytes),
        _ => Some(String::from_utf8(bytes.into()).map_err(|error| {
            let line = bytes[..error.utf8_error().valid_up_to()]
                .split(|&byte| byte == b'\n')
                .count();
            anyhow!("line {line} is not UTF-8\nhelp: save the file as UTF-8")
        })?),
    };
    text.filter(|text| !text.contains('\0'))
        .context("it has NUL characters or damaged UTF-16\nhelp: save the file as UTF-8")
}

fn from_json(line: &str) -> Result<Prompt> {
    let malformed =
        |error: serde_json::Error| anyhow!("not one JSON value (see column {})", error.column());
    let value: Value = serde_json::from_str(line).map_err(malformed)?;
    match value.get("prompt").or(value.get("ids")).unwrap_or(&value) {
        Value::String(text) => Ok(Prompt::Text(text.clone())),
        list @ Value::Array(_) => Ok(Prompt::Ids(serde_json::from_value(list.clone())?)),
        _ => bail!(
            "expected a string, a list of ids, or an object with one under \"prompt\" or \"ids\""
        ),
    }
}
