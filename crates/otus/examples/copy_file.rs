//! `copy_file FROM TO` copies a file. Without arguments, it copies a file of its own and checks it.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs};

use otus::fs::File;
use otus::{Handle, IoContext};

async fn copy_file(handle: &Handle, from: &Path, to: &Path) -> io::Result<u64> {
    let source = File::open(handle, from).await?;
    let refusal = |reason| Err(io::Error::new(ErrorKind::InvalidInput, reason));
    // Both come before the target is emptied. The second sees through links.
    if source.metadata().await?.is_dir() {
        return refusal(format!("{from:?} is a folder"));
    } else if to.is_file() && same_file::is_same_file(from, to).unwrap_or(false) {
        return refusal(format!("{from:?} and {to:?} are the same file"));
    }
    let target = File::create(handle, to).await?;
    otus::io::copy(&source, &target)
        .await
        .map_err(|error| io::Error::new(error.kind(), format!("cannot copy to {to:?}: {error}")))
}

async fn check(handle: &Handle) -> io::Result<u64> {
    let folder = tempfile::tempdir()?;
    let [from, to, link] = ["from", "to", "link"].map(|name| folder.path().join(name));
    let bytes: Vec<u8> = (0..=250).cycle().take(1_000_000).collect();
    fs::write(&from, &bytes)?;
    fs::hard_link(&from, &link)?;
    assert!(copy_file(handle, &from, &link).await.is_err(), "a file was copied onto itself");
    let count = copy_file(handle, &from, &to).await?;
    assert!(fs::read(&to)? == bytes, "the copy differs");
    Ok(count)
}

fn run(paths: &[PathBuf]) -> io::Result<u64> {
    let ctx = IoContext::new()?;
    match paths {
        [] => ctx.block_on(check(&ctx))?,
        [from, to] => ctx.block_on(copy_file(&ctx, from, to))?,
        _ => Err(io::Error::new(ErrorKind::InvalidInput, "usage: copy_file FROM TO")),
    }
}

fn main() -> ExitCode {
    match run(&env::args_os().skip(1).map(PathBuf::from).collect::<Vec<_>>()) {
        Ok(count) => {
            println!("copied {count} bytes");
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("copy_file: {error}");
            ExitCode::FAILURE
        }
    }
}
