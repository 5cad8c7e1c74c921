//! tokio-postgres, against a PostgreSQL server of the test's own.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;
use std::{fs, net};

use crate::running::*;
use crate::support::*;

struct Postgres {
    folder: tempfile::TempDir,
    port: u16,
}

impl Postgres {
    fn start() -> Self {
        let port = net::TcpListener::bind(loopback()).unwrap().local_addr().unwrap().port();
        let server = Self { folder: tempfile::tempdir().unwrap(), port };
        if is_root() {
            succeed(Command::new("chown").arg("postgres").arg(server.folder.path()));
        }
        succeed(server.command("initdb").args(["--auth=trust", "--username=test", "--no-sync"]));
        let options = format!("-h 127.0.0.1 -p {port} -k '' -F");
        succeed(server.command("pg_ctl").args(["start", "--wait", "--log=log", "-o", &options]));
        server
    }

    /// PostgreSQL refuses to run as root, and Debian keeps its programs off the path.
    fn command(&self, program: &str) -> Command {
        let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
        let installed = versions.map(|version| version.path().join("bin").join(program));
        let program = installed.filter(|path| path.exists()).max().unwrap_or(program.into());
        let mut command = Command::new(if is_root() { Path::new("setpriv") } else { &program });
        if is_root() {
            command.args(["--reuid=postgres", "--regid=postgres", "--clear-groups"]).arg(program);
        }
        command.current_dir(&self.folder).env("PGDATA", self.folder.path().join("data"));
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        _ = self.command("pg_ctl").args(["stop", "--mode=immediate"]).output();
    }
}

/// A new file belongs to the user who made it.
fn is_root() -> bool {
    tempfile::tempfile().unwrap().metadata().unwrap().uid() == 0
}

fn succeed(command: &mut Command) {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {output:?}");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_handler_writes_to_and_reads_from_postgresql() {
    let server = Postgres::start();
    let settings = format!("host=127.0.0.1 port={} user=test dbname=postgres", server.port);
    on_both_with(Some(settings), async |service| {
        for (note, all) in [("hoot", "hoot"), ("it's an owl", "hoot, it's an owl")] {
            let request = service.request(reqwest::Method::POST, "/notes").body(note);
            assert_eq!(request.send().await.unwrap().text().await.unwrap(), all);
        }
    });
}
