//! Names the targets that have the io_uring back end, so that the source can say `cfg(io_uring)`.

use std::env;

/// The processors that the `io-uring` crate supports. `Cargo.toml` has the same list.
const PROCESSORS: [&str; 5] = ["x86_64", "aarch64", "riscv64", "loongarch64", "powerpc64"];

fn main() -> Result<(), env::VarError> {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(io_uring)");
    let (system, processor) =
        (env::var("CARGO_CFG_TARGET_OS")?, env::var("CARGO_CFG_TARGET_ARCH")?);
    if system == "linux" && PROCESSORS.contains(&processor.as_str()) {
        println!("cargo::rustc-cfg=io_uring");
    }
    Ok(())
}
