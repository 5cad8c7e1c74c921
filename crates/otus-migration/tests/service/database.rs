//! tokio-postgres, against a PostgreSQL server of the test's own.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::running::*;
use crate::support::*;

/// It only names the socket, which is in the server's own folder.
const PORT: u16 = 5432;

struct Postgres {
    folder: tempfile::TempDir,
}

impl Postgres {
    /// The server listens on a Unix socket. A TCP port would have to be chosen beforehand, and
    /// another test could take it meanwhile.
    fn start() -> Self {
        let server = Self { folder: tempfile::tempdir().unwrap() };
        if is_root() {
            succeed(Command::new("chown"), &["postgres", server.folder.path().to_str().unwrap()]);
        }
        let settings = ["--auth=trust", "--username=test", "--no-sync", "--no-locale", "-EUTF8"];
        succeed(server.command("initdb"), &settings);
        let options = format!("-h '' -k . -p {PORT} -F");
        succeed(server.command("pg_ctl"), &["start", "--wait", "--log=log", "-o", &options]);
        server
    }

    fn data(&self) -> PathBuf {
        self.folder.path().join("data")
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
        command.current_dir(&self.folder).env("PGDATA", self.data());
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        _ = self.command("pg_ctl").args(["stop", "--mode=immediate", "--timeout=10"]).output();
    }
}

/// A new file belongs to the user who made it.
fn is_root() -> bool {
    tempfile::tempfile().unwrap().metadata().unwrap().uid() == 0
}

fn succeed(mut command: Command, arguments: &[&str]) {
    command.args(arguments);
    watched(format!("{command:?}"), move || {
        let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        assert!(output.status.success(), "{command:?}: {output:?}");
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_handler_writes_to_and_reads_from_postgresql() {
    let server = Postgres::start();
    let settings =
        format!("host='{}' port={PORT} user=test dbname=postgres", server.data().display());
    on_both_with(Some(settings), async |service| {
        for (note, all) in [("hoot", "hoot"), ("it's an owl", "hoot, it's an owl")] {
            let request = service.request(reqwest::Method::POST, "/notes").body(note);
            assert_eq!(request.send().await.unwrap().text().await.unwrap(), all);
        }
    });
}
