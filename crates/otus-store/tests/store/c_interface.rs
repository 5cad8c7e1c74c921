use crate::process::succeeds;
use crate::support::*;
use std::env;
use std::path::Path;
use std::process::Command;

#[test]
fn a_c_program_uses_the_store() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR"));
    // Cargo builds the shared library beside this test.
    let libraries = env::current_exe().unwrap().parent().unwrap().display().to_string();
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("client");
    let mut compile = Command::new("cc");
    compile.args(["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-o"]).arg(&program);
    compile.arg("-I").arg(source.join("include")).arg(source.join("tests/store/client.c"));
    compile.args(["-L", &libraries, &format!("-Wl,-rpath,{libraries}"), "-lotus_store"]);
    succeeds(&mut compile, b"");

    let store = Store::new();
    let client = store.admin();
    client.batch((0..1005).map(|number| put(&format!("many/{number}"), "")).collect()).unwrap();
    let mut run = Command::new(program);
    // Cargo's own search path could lead to an older build of the library.
    run.env_remove("LD_LIBRARY_PATH").args([&store.server.local_addr().to_string(), PASSWORD]);
    succeeds(&mut run, b"");
    assert_eq!(client.get("from C").unwrap(), "a\0b");
}
