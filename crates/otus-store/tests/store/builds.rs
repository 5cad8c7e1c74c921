//! A changed copy of the store, built under the tests' own folder. Its target folder lasts between
//! runs.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

pub(crate) fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap()
}

pub(crate) fn scratch(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("builds").join(name);
    fs::create_dir_all(&folder).unwrap();
    folder
}

/// Builds the store of the workspace in `folder`, and puts the named products there.
pub(crate) fn build(folder: &Path, products: &[&str]) {
    let target = scratch("target");
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo
        .current_dir(folder)
        .args(["build", "-q", "-p", "otus-store", "--target-dir"])
        .arg(&target);
    run(cargo.env("CARGO_INCREMENTAL", "0").env("CARGO_PROFILE_DEV_DEBUG", "false"));
    for name in products {
        // By another process: a child of this one could inherit the file open, and keep it from running.
        run(Command::new("cp").arg(target.join("debug").join(name)).arg(folder));
    }
}

#[track_caller]
pub(crate) fn run(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}
