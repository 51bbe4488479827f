//! Gets rustdoc's JSON for the stable crates, on a stable toolchain.
//!
//! JSON takes `RUSTC_BOOTSTRAP`. Build scripts watch that variable, so giving it to cargo would
//! build everything again. Instead cargo calls xtask as its rustdoc, and only rustdoc gets it.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::shell::{Run, cargo, command, empty, root};

/// The crates that promise to stay compatible.
pub const STABLE: [&str; 5] = [
    "crosswire",
    "crosswire_cuda",
    "crosswire_layers",
    "crosswire_onnx",
    "crosswire_wgpu",
];
/// The crates that they may re-export from.
pub const INTERNAL: [&str; 2] = ["crosswire_scheduler", "crosswire_vulkan"];

/// Set while xtask is cargo's rustdoc, to the folder for the JSON.
const FOLDER: &str = "CROSSWIRE_RUSTDOC_JSON";

/// The JSON of each stable and internal crate.
pub fn workspace() -> Result<Vec<Value>> {
    let folder = root().join("target/compat");
    empty(&folder)?;
    // As the `docs` stage selects them, so that no dependency is checked twice. Cargo runs rustdoc
    // every time: the flag sets this call apart from that stage's, and the pages never appear.
    let mut doc = cargo("doc --workspace --no-deps --lib");
    doc.env("RUSTDOCFLAGS", "--cap-lints allow");
    // Not `current_exe`, which names a deleted file once the `tests` stage has built xtask again.
    let xtask = env::args_os().next().context("xtask has no name")?;
    doc.env("RUSTDOC", std::path::absolute(xtask)?);
    doc.env(FOLDER, &folder).run()?;
    let names = STABLE.iter().chain(&INTERNAL);
    names.map(|name| read(&folder, name)).collect()
}

/// Does rustdoc's work, if that is what cargo started this process for.
pub fn stand_in(args: &[&str]) -> Option<Result<()>> {
    let folder = env::var_os(FOLDER)?;
    let name = env::var("CARGO_CRATE_NAME").unwrap_or_default();
    if !STABLE.contains(&&*name) && !INTERNAL.contains(&&*name) {
        return Some(Ok(()));
    }
    let mut rustdoc = json_into(folder.as_ref());
    let mut args = args.iter();
    while let Some(arg) = args.next() {
        match *arg {
            "-o" => drop(args.next()),
            _ => drop(rustdoc.arg(arg)),
        }
    }
    if name == "crosswire" {
        // Rustdoc reads no bodies, so it sees this feature's items without glslang's long build.
        rustdoc.args(["--cfg", "feature=\"glsl\""]);
    }
    Some(rustdoc.run())
}

pub fn json_into(folder: &Path) -> Command {
    let mut rustdoc = command("rustdoc");
    rustdoc.env("RUSTC_BOOTSTRAP", "1");
    rustdoc.args(["-Zunstable-options", "--output-format=json", "-o"]);
    rustdoc.arg(folder);
    rustdoc
}

pub fn read(folder: &Path, name: &str) -> Result<Value> {
    let json = fs::read(folder.join(format!("{name}.json")))
        .with_context(|| format!("rustdoc wrote no JSON for `{name}`"))?;
    Ok(serde_json::from_slice(&json)?)
}

/// The members of a JSON array, or none.
pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A JSON string, or an empty one.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The name and the contents of one of rustdoc's enums.
pub fn variant(value: &Value) -> (&str, &Value) {
    match value.as_object().and_then(|object| object.iter().next()) {
        Some((name, contents)) => (name, contents),
        None => (text(value), &Value::Null),
    }
}

/// Where an item of `krate`'s JSON is defined, which is the same in every crate's JSON.
pub fn origin<'a>(krate: &'a Value, id: &Value) -> Vec<&'a str> {
    let path = &krate["paths"][id.to_string()]["path"];
    list(path).iter().map(text).collect()
}
