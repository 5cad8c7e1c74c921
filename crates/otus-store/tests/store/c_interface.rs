use crate::process::{Process, succeeds, text};
use crate::support::*;
use std::env;
use std::io::Write;
use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use tempfile::{TempDir, tempdir};

/// Cargo builds the shared library beside this test.
fn own_libraries() -> PathBuf {
    env::current_exe().unwrap().parent().unwrap().into()
}

/// Compiles `source` against the header of the crate in `package`.
pub(crate) fn compile(package: &Path, source: &Path, libraries: &Path) -> (PathBuf, TempDir) {
    let (folder, libraries) = (tempdir().unwrap(), libraries.display().to_string());
    let program = folder.path().join("client");
    let mut compile = Command::new("cc");
    compile.args(["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-o"]).arg(&program);
    compile.arg("-I").arg(package.join("include")).arg(source);
    compile.args(["-L", &libraries, &format!("-Wl,-rpath,{libraries}"), "-lotus_store"]);
    succeeds(&mut compile, b"");
    (program, folder)
}

fn compile_own(name: &str) -> (PathBuf, TempDir) {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    compile(package, &package.join("tests/store").join(name), &own_libraries())
}

fn command(program: &Path, address: SocketAddr) -> Command {
    let mut run = Command::new(program);
    // Cargo's own search path could lead to an older build of the library.
    run.env_remove("LD_LIBRARY_PATH").args([&address.to_string(), PASSWORD]);
    run
}

#[test]
fn a_c_program_uses_the_store() {
    let (store, (program, _folder)) = (Store::new(), compile_own("client.c"));
    let client = store.admin();
    client.batch((0..1005).map(|number| put(&format!("many/{number}"), "")).collect()).unwrap();
    succeeds(&mut command(&program, store.server.local_addr()), b"");
    assert_eq!(client.get("from C").unwrap(), "a\0b");
}

#[test]
fn a_c_program_batches_watches_times_out_and_outlives_a_restart() {
    let (store, silent) = (Store::new(), TcpListener::bind(own_address()).unwrap());
    let (address, (program, _folder)) = (store.server.local_addr(), compile_own("watcher.c"));
    let mut command = command(&program, address);
    command.arg(silent.local_addr().unwrap().to_string()).stdin(Stdio::piped());
    let mut watcher = Process::spawn(&mut command);
    let lines = watcher.lines();
    let mut answers = watcher.0.stdin.take().unwrap();
    assert!(lines.recv_timeout(PATIENCE).is_ok(), "{}", watcher.log());
    let restored = restored_copy(&store.admin());
    drop(store.server);
    let server = start(store.folder.path(), |builder| builder.listen(address));
    admin(address).put("w/missed", b"while away").unwrap();
    answers.write_all(b"\n").unwrap();

    assert!(lines.recv_timeout(PATIENCE).is_ok(), "{}", watcher.log());
    drop(server);
    let _server = start(restored.path(), |builder| builder.listen(address));
    let client = admin(address);
    // These take the numbers of the two writes that the backup lacks.
    ["w/other", "w/writes"].into_iter().for_each(|key| client.put(key, b"").unwrap());
    answers.write_all(b"\n").unwrap();
    let output = watcher.wait();
    assert!(output.status.success(), "{}", text(&output.stderr));
}
