//! `cargo xtask gpu-bundle`: GPU tests, benchmarks, examples and the command, packed to travel.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::shell::{Run, cargo, command, copy, empty, entries, file_name, root, sources};

const LIMIT: u64 = 40 << 20;

/// The programs repeat each other's libraries, so the dictionary spans several of them.
const XZ: &str = "xz --threads=1 --lzma2=preset=1,dict=64MiB,nice=273,depth=2";

/// Always the whole workspace, so that the features of dependencies do not vary with `--only`.
const BUILD: &str =
    "--release --workspace --no-default-features --message-format json-render-diagnostics";

/// What `--only` calls the Python package, with its tests and benchmarks.
const PYTHON: &str = "python";

/// A cargo target that goes into the bundle.
struct Program {
    package: String,
    /// As cargo says it: `bin`, `example`, `bench`, `test`, or `lib` for unit tests.
    kind: String,
    name: String,
    source: PathBuf,
}

impl Program {
    fn new(package: &Value, target: &Value) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        Self {
            package: text(&package["name"]),
            kind: text(&target["kind"][0]),
            name: text(&target["name"]),
            source: text(&target["src_path"]).into(),
        }
    }

    fn is_tests(&self) -> bool {
        self.kind == "test" || self.kind == "lib"
    }

    fn belongs(&self) -> bool {
        if !self.is_tests() {
            let apart = ["xtask", "crosswire-py"].contains(&&*self.package);
            return ["bin", "example", "bench"].contains(&&*self.kind) && !apart;
        }
        let ignores = |line: &str| line.trim_start().starts_with("#[ignore");
        let files = sources(self.source.parent().unwrap_or(&self.source), "rs");
        let mut texts = files.iter().flat_map(fs::read_to_string);
        texts.any(|text| text.lines().any(ignores))
    }

    fn place(&self) -> PathBuf {
        match &*self.kind {
            "lib" => format!("tests/{}-unit", self.package),
            "test" => format!("tests/{}-{}", self.package, self.name),
            "bench" => format!("benches/{}", self.name),
            _ => format!("bin/{}", self.name),
        }
        .into()
    }

    /// Whether `name` is this program's file or folder in the bundle.
    fn is_called(&self, name: &str) -> bool {
        self.place().iter().any(|part| part == name)
    }
}

fn choose(only: &[&str]) -> Result<Vec<Program>> {
    let metadata = cargo("metadata --no-deps --format-version 1").read()?;
    let metadata: Value = serde_json::from_str(&metadata)?;
    let mut programs = Vec::new();
    for package in metadata["packages"].as_array().into_iter().flatten() {
        let targets = package["targets"].as_array().into_iter().flatten();
        let targets = targets.map(|target| Program::new(package, target));
        programs.extend(targets.filter(Program::belongs));
    }
    for name in only.iter().filter(|name| **name != PYTHON) {
        let places = programs.iter().map(|p| p.place().display().to_string());
        ensure!(
            programs.iter().any(|program| program.is_called(name)),
            "nothing is called `{name}`: name `{PYTHON}`, or a file or a folder among {}",
            places.collect::<Vec<_>>().join(", ")
        );
    }
    programs.retain(|p| only.is_empty() || only.iter().any(|name| p.is_called(name)));
    Ok(programs)
}

/// Builds `programs` and copies each to its place under `tree`.
fn build(programs: &[Program], tree: &Path) -> Result<()> {
    let (units, others): (Vec<_>, Vec<_>) = programs.iter().partition(|p| p.kind == "lib");
    let mut messages = String::new();
    if !others.is_empty() {
        let targets = others.iter().map(|p| format!("--{}={}", p.kind, p.name));
        messages += &cargo(&format!("build {BUILD}")).args(targets).read()?;
    }
    if let Some(unit) = units.first() {
        // Cargo cannot pick one crate's unit tests without changing the features of the rest.
        eprintln!(
            "{} has ignored unit tests, so those of every crate are built: move them to tests/.",
            unit.package
        );
        messages += &cargo(&format!("test --no-run --lib {BUILD}")).read()?;
    }
    let messages: Vec<Value> = messages.lines().flat_map(serde_json::from_str).collect();
    for program in programs {
        let source = program.source.to_str();
        let executable = (messages.iter())
            .filter(|message| message["target"]["src_path"].as_str() == source)
            .find_map(|message| message["executable"].as_str())
            .with_context(|| format!("cargo did not build `{}`", program.name))?;
        copy(executable.as_ref(), &tree.join(program.place()))?;
    }
    Ok(())
}

/// Makes the bundle, of the programs or folders in `only` if it names any.
pub fn run(only: &[&str]) -> Result<()> {
    let programs = choose(only)?;
    let bundle = root().join("target/gpu-bundle");
    let tree = root().join("target/gpu-bundle-unpacked");
    // A failed build must not leave an old bundle to be taken for the new one.
    empty(&bundle)?;
    empty(&tree)?;
    build(&programs, &tree)?;
    for script in sources(&root().join("benches"), "py") {
        copy(&script, &tree.join(script.strip_prefix(root())?))?;
    }
    if only.is_empty() || only.contains(&PYTHON) {
        crate::python::bundle(&tree)?;
    } else {
        fs::remove_file(tree.join("benches/peers_python.py"))?;
    }
    let run = root().join("crates/xtask/src/run.sh");
    copy(&run, &bundle.join("run.sh"))?;
    let mut tar = command("tar");
    tar.current_dir(&tree)
        .args(["--sort=name", "-I", XZ, "-cf"]);
    tar.arg(bundle.join("programs.tar.xz"));
    tar.args(entries(&tree).iter().map(|p| file_name(p)))
        .run()?;
    fs::remove_dir_all(tree)?;

    let sizes = entries(&bundle).into_iter().flat_map(fs::metadata);
    let size: u64 = sizes.map(|file| file.len()).sum();
    let mib = size as f64 / f64::from(1 << 20);
    for program in &programs {
        println!("{}", program.place().display());
    }
    ensure!(
        size <= LIMIT,
        "the bundle is {mib:.1} MiB, over its limit of {} MiB: take less with --only",
        LIMIT >> 20
    );
    println!("{}: {mib:.1} MiB", bundle.display());
    Ok(())
}
