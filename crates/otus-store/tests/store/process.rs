//! Running programs, none of which outlives its test.

use crate::support::{PASSWORD, PATIENCE, eventually};
use std::io::{BufRead, BufReader, Read, Seek, Write};
use std::net::SocketAddr;
use std::path::Path;
use std::process::{Child, Command, Output, Stdio};
use std::sync::mpsc;
use std::thread;

pub(crate) const PROGRAM: &str = env!("CARGO_BIN_EXE_otus-store");

pub(crate) fn program() -> Command {
    let mut command = Command::new(PROGRAM);
    command.env_remove("OTUS_STORE_USER").env("OTUS_STORE_PASSWORD", PASSWORD);
    command
}

pub(crate) fn serve(folder: &Path, address: SocketAddr) -> Command {
    let mut command = program();
    command.args(["serve", "--listen", &address.to_string(), "--data"]).arg(folder);
    command
}

pub(crate) fn call(server: SocketAddr, words: &[&str]) -> Command {
    let mut command = program();
    command.args(words).args(["--server", &server.to_string()]);
    command
}

/// Killed when it is dropped, which on Unix is by SIGKILL.
pub(crate) struct Process(pub(crate) Child);

impl Process {
    pub(crate) fn spawn(command: &mut Command) -> Self {
        Self(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap())
    }

    /// Starts a server, and waits for it to say where it listens.
    pub(crate) fn listen(command: &mut Command) -> (Self, SocketAddr) {
        let mut process = Self::spawn(command);
        let Ok(line) = process.lines().recv_timeout(PATIENCE) else {
            panic!("the server did not start: {}", text(&process.wait().stderr));
        };
        (process, line.strip_prefix("listening on ").unwrap().parse().unwrap())
    }

    /// Its standard output, as it comes.
    pub(crate) fn lines(&mut self) -> mpsc::Receiver<String> {
        lines_of(self.0.stdout.take().unwrap())
    }

    pub(crate) fn log_lines(&mut self) -> mpsc::Receiver<String> {
        lines_of(self.0.stderr.take().unwrap())
    }

    pub(crate) fn wait(mut self) -> Output {
        fn collect(pipe: Option<impl Read + Send + 'static>) -> thread::JoinHandle<Vec<u8>> {
            thread::spawn(|| {
                let mut bytes = Vec::new();
                pipe.map(|mut pipe| pipe.read_to_end(&mut bytes).unwrap());
                bytes
            })
        }
        let (stdout, stderr) = (collect(self.0.stdout.take()), collect(self.0.stderr.take()));
        let status = eventually("the program to exit", || self.0.try_wait().unwrap());
        Output { status, stdout: stdout.join().unwrap(), stderr: stderr.join().unwrap() }
    }

    /// Kills a server, and gives its log.
    pub(crate) fn log(mut self) -> String {
        self.0.kill().unwrap();
        text(&self.wait().stderr)
    }

    #[cfg(unix)]
    pub(crate) fn signal(&self, name: &str) {
        succeeds(Command::new("sh").args(["-c", &format!("kill -s {name} {}", self.0.id())]), b"");
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

fn lines_of(pipe: impl Read + Send + 'static) -> mpsc::Receiver<String> {
    let (sender, lines) = mpsc::channel();
    thread::spawn(move || {
        BufReader::new(pipe).lines().try_for_each(|line| sender.send(line.unwrap()))
    });
    lines
}

pub(crate) fn run(command: &mut Command, input: &[u8]) -> Output {
    let mut stdin = tempfile::tempfile().unwrap();
    stdin.write_all(input).unwrap();
    stdin.rewind().unwrap();
    Process::spawn(command.stdin(stdin)).wait()
}

/// Gives the standard output.
#[track_caller]
pub(crate) fn succeeds(command: &mut Command, input: &[u8]) -> Vec<u8> {
    let output = run(command, input);
    assert!(output.status.success(), "{command:?}: {}\n{}", output.status, text(&output.stderr));
    output.stdout
}

#[track_caller]
pub(crate) fn fails(command: &mut Command, input: &[u8], cause: &str) {
    let output = run(command, input);
    let message = text(&output.stderr);
    assert!(matches!(output.status.code(), Some(1 | 2 | 4)), "{}: {message}", output.status);
    assert!(message.contains(cause), "{message:?} does not say {cause:?}");
    assert_eq!(text(&output.stdout), "");
}

pub(crate) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into()
}
