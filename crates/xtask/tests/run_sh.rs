//! The bundle's run.sh, with shell scripts standing in for its programs.

#![cfg(target_os = "linux")]

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use anyhow::Result;

const STAND_INS: [(&str, &str); 5] = [
    ("tools/xz", ""),
    ("tools/tar", r#"cp -r "$TREE/." "${@: -1}""#),
    ("tools/timeout", r#"echo "limit $3"; exec "${@:4}""#),
    ("tree/tests/graphs", "echo '1 passed; 0 failed'"),
    (
        "tree/benches/ratios",
        r#"case $1 in
        --list) echo writer reader ;;
        --bench) cat "$TMPDIR/model" 2>/dev/null; echo 'left by the writer' >"$TMPDIR/model" ;;
        --table) exit "${TABLE_STATUS:-0}" ;;
        esac"#,
    ),
];

/// What `run.sh all` prints with these variables set. It must end with this status, and leave no temporary file.
fn run_all(variables: &[(&str, &str)], status: i32) -> Result<String> {
    let folder = tempfile::tempdir()?;
    let place = |name: &str| folder.path().join(name);
    for (name, script) in STAND_INS {
        let file = place(name);
        fs::create_dir_all(file.parent().expect("it is in a folder"))?;
        fs::write(&file, format!("#!/usr/bin/env bash\n{script}\n"))?;
        fs::set_permissions(file, fs::Permissions::from_mode(0o755))?;
    }
    fs::create_dir(place("tmp"))?;
    let path = format!("{}:{}", place("tools").display(), env::var("PATH")?);
    let output = Command::new("bash")
        .arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("src/run.sh"))
        .args(["all".into(), place("out")])
        .env_clear()
        .env("PATH", path)
        .envs([("TREE", place("tree")), ("TMPDIR", place("tmp"))])
        .envs(variables.iter().copied())
        .output()?;
    assert_eq!(output.status.code(), Some(status), "{output:?}");
    assert_eq!(fs::read_dir(place("tmp"))?.count(), 0);
    Ok(String::from_utf8(output.stdout)?)
}

#[test]
fn benchmarks_share_a_folder_that_is_removed_and_the_limit_holds_a_soak() -> Result<()> {
    let soak = ("CROSSWIRE_SOAK_SECONDS", "180");
    for (variables, limit) in [
        (&[][..], "limit 180\n"),
        (&[soak], "limit 360\n"),
        (&[soak, ("TIME_LIMIT", "9")], "limit 9\n"),
    ] {
        let printed = run_all(variables, 0)?;
        assert_eq!(printed.matches(limit).count(), 3, "{printed}");
        assert!(printed.contains("left by the writer"), "{printed}");
    }
    Ok(())
}

#[test]
fn a_missed_bar_fails_the_run() -> Result<()> {
    run_all(&[("TABLE_STATUS", "1")], 1).map(drop)
}
