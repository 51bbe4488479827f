//! The Python package: its wheel, its tests, and its part of the GPU bundle.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::setup::{Environment, INSTALLS, packages};
use crate::shell::{Run, cargo, command, copy, empty, entries, root, sources};

const CRATE: &str = "crates/crosswire-py";
/// Tests run their programs.
const MANUAL: [&str; 2] = ["docs/python.md", "docs/pytorch.md"];

/// A Python that has PyTorch for the CPU. Without MKL, it is 140 MB less to fetch.
pub fn with_torch() -> Result<PathBuf> {
    if !INSTALLS {
        return Ok("python".into());
    }
    let prefix = packages::environment("pytorch", &["python=3.12", "pytorch-cpu=2", "nomkl"])?;
    Ok(prefix.join("bin/python"))
}

/// Builds the wheel, installs it into a new environment outside the checkout, and runs pytest there.
/// The environment also sees the packages that `python` has.
pub fn test(python: &Path, environment: Environment, options: &[&str]) -> Result<()> {
    let folder = std::env::temp_dir().join(format!("crosswire-pytest-{}", std::process::id()));
    empty(&folder)?;
    let outcome = install(python, &folder).and_then(|bin| {
        let mut pytest = command(bin.join("python"));
        pytest.args(["-m", "pytest"]);
        pytest.current_dir(&folder).env_remove("PYTHONPATH");
        pytest.env("PYTHONDONTWRITEBYTECODE", "1");
        environment.run(pytest.arg(root().join(CRATE).join("tests")).args(options))
    });
    fs::remove_dir_all(folder)?;
    outcome
}

/// Gives the folder of the environment's programs.
fn install(python: &Path, folder: &Path) -> Result<PathBuf> {
    let (prefix, wheels) = (folder.join("environment"), folder.join("wheels"));
    let venv = ["-m", "venv", "--system-site-packages"];
    command(python).args(venv).arg(&prefix).run()?;
    let bin = prefix.join(if cfg!(windows) { "Scripts" } else { "bin" });
    let pip = |verb: &str| -> Command {
        let mut pip = command(bin.join("pip"));
        pip.args([verb, "--quiet", "--disable-pip-version-check"]);
        pip
    };
    let mut wheel = pip("wheel");
    wheel.args(["--no-deps", "--config-settings", "build-args=--profile=dev"]);
    wheel.arg("--wheel-dir").arg(&wheels).arg(root()).run()?;
    let wheel = entries(&wheels).pop().context("pip built no wheel")?;
    // Otherwise a `crosswire` of the same version that `python` already has would be tested.
    let fresh = ["--ignore-installed", "pytest"];
    pip("install").args(fresh).arg(wheel).run()?;
    pip("install").arg("transformers>=5").run()?;
    Ok(bin)
}

/// Puts the package, its tests, its examples and what they read under `tree`, where they are in the
/// checkout. They are not zipped as a wheel, so that the archive finds what the programs repeat.
pub fn bundle(tree: &Path) -> Result<()> {
    let build = "build --release -p crosswire-py --lib --example three_steps";
    let messages = cargo(&format!("{build} --message-format json-render-diagnostics")).read()?;
    let messages: Vec<serde_json::Value> =
        messages.lines().flat_map(serde_json::from_str).collect();
    let library = format!("{CRATE}/python/crosswire/_native.abi3.so");
    for (name, place) in [
        ("crosswire_py", &*library),
        ("three_steps", "bin/three_steps"),
    ] {
        let built = (messages.iter())
            .filter(|message| message["target"]["name"] == name)
            .find_map(|message| message["filenames"][0].as_str())
            .with_context(|| format!("cargo did not build `{name}`"))?;
        copy(built.as_ref(), &tree.join(place))?;
    }
    for page in MANUAL {
        copy(&root().join(page), &tree.join(page))?;
    }
    for folder in [CRATE, "examples/src/bin/hello"] {
        for extension in ["py", "ini", "wgsl", "cu"] {
            for file in sources(&root().join(folder), extension) {
                copy(&file, &tree.join(file.strip_prefix(root())?))?;
            }
        }
    }
    Ok(())
}
