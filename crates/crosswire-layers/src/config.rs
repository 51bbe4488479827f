//! A model's JSON files, read key by key so that every error names the file and the key.

use std::fmt::Display;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::{Error, Result, file};

const MAX_FILE_BYTES: u64 = 64 << 20;
const MAX_QUOTED_CHARS: usize = 80;
/// transformers writes a number that JSON lacks as an object with this one key.
const FLOAT_TAG: &str = "__float__";

/// A JSON object from a model's folder, such as `config.json`. A `null` counts as absent,
/// and `3.0` as a whole number. The `Infinity` and `NaN` that Python writes are an error only
/// when their own key is read.
#[derive(Clone, Debug)]
pub struct Config {
    path: PathBuf,
    /// The keys that lead to this object, each followed by a dot.
    prefix: String,
    values: Map<String, Value>,
}

impl Config {
    /// Reads a file of at most 64 MiB that holds one JSON object.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let mut bytes = Vec::new();
        file::open(path)?
            .take(MAX_FILE_BYTES + 1)
            .read_to_end(&mut bytes)
            .map_err(|e| Error::file(path, e))?;
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(Error::file(path, "larger than the limit of 64 MiB"));
        }
        Self::parse(path, &bytes)
    }

    /// Parses one JSON object that is already in memory. Errors say that it came from `path`.
    #[doc(hidden)]
    pub fn parse(path: impl AsRef<Path>, json: &[u8]) -> Result<Self> {
        let path = path.as_ref();
        // Editors on Windows add a byte-order mark.
        let json = json.strip_prefix(b"\xef\xbb\xbf").unwrap_or(json);
        let values = serde_json::from_slice(&tag_non_finite(json))
            .map_err(|e| Error::file(path, format!("damaged, or not a JSON object: {e}")))?;
        Ok(Self {
            path: path.into(),
            prefix: String::new(),
            values,
        })
    }

    /// Like [`open`](Self::open), but an absent file gives `None`. A dangling link is an error.
    pub fn open_optional(path: impl AsRef<Path>) -> Result<Option<Self>> {
        let present = path.as_ref().symlink_metadata().is_ok();
        present.then(|| Self::open(path)).transpose()
    }

    /// The keys present, those set to `null` included.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.values.keys().map(String::as_str)
    }

    /// The value of `key`, if it has one.
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let value = self.values.get(key).filter(|value| !value.is_null());
        let parsed = value.map(|value| T::deserialize(whole(value))).transpose();
        parsed.map_err(|e| match value.and_then(non_finite) {
            Some(word) => self.error(key, format!("is {word}, which is not supported")),
            None => self.error(key, format!("is malformed: {}", shortened(e))),
        })
    }

    /// The value of `key`, or `default`.
    pub fn get_or<T: DeserializeOwned>(&self, key: &str, default: T) -> Result<T> {
        Ok(self.get(key)?.unwrap_or(default))
    }

    /// The value of `key`, which must be there.
    pub fn require<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        self.get(key)?.ok_or_else(|| self.error(key, "is missing"))
    }

    /// A whole number from 1 to `max`, or `default`.
    pub fn count(&self, key: &str, default: usize, max: usize) -> Result<usize> {
        match self.get_or(key, default)? {
            count if (1..=max).contains(&count) => Ok(count),
            _ => Err(self.unsupported(key, format!("1 to {max}"))),
        }
    }

    /// A number above zero and within the range of `f32`, or `default`.
    pub fn positive(&self, key: &str, default: f64) -> Result<f64> {
        match self.get_or(key, default)? {
            value if value > 0.0 && (value as f32).is_normal() => Ok(value),
            _ => Err(self.unsupported(key, "a number above zero, within the range of f32")),
        }
    }

    /// The object under `key`, if there is one.
    pub fn section(&self, key: &str) -> Result<Option<Self>> {
        Ok(self.get(key)?.map(|values| Self {
            path: self.path.clone(),
            prefix: format!("{}{key}.", self.prefix),
            values,
        }))
    }

    /// An error that quotes the value of `key` and says what would be `supported`.
    pub fn unsupported(&self, key: &str, supported: impl Display) -> Error {
        let value = self.values.get(key).map_or("absent".into(), shortened);
        let problem = format!("is {value}, which is not supported (supported: {supported})");
        self.error(key, problem)
    }

    /// An error about `key`. `problem` continues the sentence, as in "is missing".
    pub fn error(&self, key: &str, problem: impl Display) -> Error {
        Error::Config {
            path: self.path.clone(),
            key: format!("{}{key}", self.prefix),
            problem: problem.to_string(),
        }
    }
}

/// Turns Python's bare `Infinity`, `-Infinity` and `NaN` into the objects that transformers writes.
/// As `null` or as strings they could be mistaken for a default or for text.
fn tag_non_finite(mut json: &[u8]) -> Vec<u8> {
    let mut tagged = Vec::with_capacity(json.len());
    let (mut in_string, mut escaped) = (false, false);
    while let [byte, rest @ ..] = json {
        let mut words = ["Infinity", "-Infinity", "NaN"].into_iter();
        if !in_string && let Some(word) = words.find(|word| json.starts_with(word.as_bytes())) {
            tagged.extend(format!(r#"{{"{FLOAT_TAG}":"{word}"}}"#).bytes());
            json = &json[word.len()..];
            continue;
        }
        in_string ^= *byte == b'"' && !escaped;
        escaped = *byte == b'\\' && !escaped;
        tagged.push(*byte);
        json = rest;
    }
    tagged
}

/// The name of the tagged number that this value is, or that this list holds.
fn non_finite(value: &Value) -> Option<&str> {
    match value {
        Value::Array(values) => values.iter().find_map(non_finite),
        _ => value.get(FLOAT_TAG)?.as_str(),
    }
}

/// The value with its whole numbers as integers, which readers of floats take too.
fn whole(value: &Value) -> Value {
    match (value, value.as_f64()) {
        (Value::Array(values), _) => values.iter().map(whole).collect(),
        (_, Some(number)) if number == f64::from(number as i32) => (number as i32).into(),
        _ => value.clone(),
    }
}

fn shortened(value: impl Display) -> String {
    let text = value.to_string();
    match text.char_indices().nth(MAX_QUOTED_CHARS) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text,
    }
}
