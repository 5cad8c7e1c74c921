//! The program, run as a user would.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Output, Stdio};
use std::thread;
use std::time::Duration;

const PROGRAM: &str = env!("CARGO_BIN_EXE_otus");

fn otus(arguments: &str) -> Output {
    Command::new(PROGRAM).args(arguments.split(' ')).output().unwrap()
}

fn stdout_of(arguments: &str) -> String {
    let output = otus(arguments);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn assert_fails_in_one_line(arguments: &str, cause: &str) {
    let output = otus(arguments);
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(!output.status.success() && output.stdout.is_empty(), "{arguments}");
    assert!(message.lines().count() == 1 && message.contains(cause), "{arguments}: {message}");
}

fn available_backends() -> Vec<String> {
    stdout_of("probe")
        .lines()
        .filter_map(|line| line.strip_suffix("available"))
        .map(|name| name.trim().to_owned())
        .collect()
}

struct Server {
    process: Child,
    address: String,
    banner: String,
}

impl Server {
    fn start(options: &str) -> Self {
        Self::of(
            Command::new(PROGRAM)
                .args(["echo", "--listen", "127.0.0.1:0"])
                .args(options.split_whitespace()),
        )
    }

    fn of(command: &mut Command) -> Self {
        let mut process = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let banner =
            BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { process, address: banner.split(' ').nth(2).unwrap().to_owned(), banner }
    }

    fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        stream
    }

    /// One of the files in which Linux describes the process.
    #[cfg(target_os = "linux")]
    fn record(&self, name: &str) -> String {
        format!("/proc/{}/{name}", self.process.id())
    }

    /// Hundredths of a second.
    #[cfg(target_os = "linux")]
    fn processor_time(&self) -> u64 {
        let figures = std::fs::read_to_string(self.record("stat")).unwrap();
        figures.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<u64>().unwrap()).sum()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

#[cfg(unix)]
fn assert_echoes(mut stream: &TcpStream) {
    let mut reply = [0; 4];
    stream.write_all(b"ping").unwrap();
    stream.read_exact(&mut reply).unwrap();
    assert_eq!(&reply, b"ping");
}

#[test]
fn the_demo_names_its_back_end_and_reports_a_rate() {
    for backend in available_backends() {
        let report = stdout_of(&format!("demo --seconds 0.1 --backend {backend}"));
        assert!(report.contains(&format!("messages per second on {backend}")), "{report}");
    }
}

#[test]
fn the_load_passes_against_the_echo_server_in_every_mode_even_after_a_reset() {
    for backend in available_backends() {
        for (mode, size) in [("", 64), ("--threads 3", 300_000), ("--threads 2 --local", 5000)] {
            let server = Server::start(&format!("--backend {backend} {mode}"));
            assert!(server.banner.contains(&backend));
            socket2::SockRef::from(&server.connect()).set_linger(Some(Duration::ZERO)).unwrap();
            let report = stdout_of(&format!(
                "load {} --connections 4 --size {size} --seconds 0.05 --json",
                server.address
            ));
            let report: serde_json::Value = serde_json::from_str(&report).unwrap();
            let counted: u64 = report["histogram"]
                .as_array()
                .unwrap()
                .iter()
                .map(|bucket| bucket["count"].as_u64().unwrap())
                .sum();
            assert!(
                counted >= 4 && report["messages"] == counted && report["size"] == size,
                "{report}"
            );
        }
    }
}

#[test]
fn the_load_catches_a_server_that_changes_a_byte_or_hangs_up() {
    for (corrupts, cause) in [(true, "wrong bytes"), (false, "closed the connection")] {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let server = thread::spawn(move || {
            let (mut stream, mut message) = (listener.accept().unwrap().0, [0; 64]);
            stream.read_exact(&mut message).unwrap();
            message[63] ^= 1;
            stream.write_all(if corrupts { &message } else { &[] }).unwrap();
        });
        assert_fails_in_one_line(&format!("load {address} --connections 1"), cause);
        server.join().unwrap();
    }
}

#[test]
fn a_bad_argument_or_a_port_in_use_gives_one_clear_line() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap();
    assert_fails_in_one_line(
        &format!("echo --listen {address}"),
        &format!("cannot listen on {address}"),
    );
    for (arguments, cause) in [
        ("echo", "--listen"),
        ("echo --listen 7000", "HOST:PORT"),
        ("echo --listen 127.0.0.1:0 --threads 0", "--threads"),
        ("echo --listen 127.0.0.1:0 --backend select", "unknown back end"),
        ("load 127.0.0.1:0 --size 0", "--size"),
        ("load 127.0.0.1:0 --seconds -1", "--seconds"),
        ("load 127.0.0.1:0 --seconds NaN", "--seconds"),
        ("serve", "serve"),
    ] {
        assert_fails_in_one_line(arguments, cause);
    }
}

#[cfg(unix)]
#[test]
fn an_interrupt_stops_the_server_cleanly() {
    for mode in ["--threads 2", "--threads 2 --local"] {
        let mut server = Server::start(mode);
        let mut client = server.connect();
        assert_echoes(&client);
        assert!(
            Command::new("sh")
                .args(["-c", "kill -INT $0", &server.process.id().to_string()])
                .status()
                .unwrap()
                .success()
        );
        assert_eq!(client.read(&mut [0]).unwrap(), 0);
        assert!(server.process.wait().unwrap().success());
    }
}

#[cfg(unix)]
#[test]
fn the_server_outlives_a_shortage_of_descriptors() {
    for backend in available_backends() {
        let script = "ulimit -n 32; exec \"$0\" echo --listen 127.0.0.1:0 --backend $1";
        let mut server = Server::of(Command::new("sh").args(["-c", script, PROGRAM, &backend]));
        let mut clients: Vec<_> = (0..40).map(|_| server.connect()).collect();
        let complaint =
            BufReader::new(server.process.stderr.take().unwrap()).lines().next().unwrap().unwrap();
        assert!(complaint.contains("cannot accept"), "{complaint}");
        #[cfg(target_os = "linux")]
        {
            let before = server.processor_time();
            thread::sleep(Duration::from_millis(300));
            assert!(server.processor_time() - before < 5, "{backend} spins");
        }
        assert_echoes(&clients[0]);
        let last = clients.pop().unwrap();
        clients.clear();
        assert_echoes(&last);
    }
}

#[cfg(target_os = "linux")]
fn every_backend_and_mode() -> impl Iterator<Item = String> {
    let modes = |backend| ["", "--local"].map(|mode| format!("--backend {backend} {mode}"));
    available_backends().into_iter().flat_map(modes)
}

#[cfg(target_os = "linux")]
#[test]
fn a_storm_of_resets_leaves_the_server_no_descriptor() {
    for options in every_backend_and_mode() {
        let server = Server::start(&options);
        let descriptors = || std::fs::read_dir(server.record("fd")).unwrap().count();
        let polite = server.connect();
        assert_echoes(&polite);
        let before = descriptors();
        for round in 0..300 {
            let mut client = server.connect();
            socket2::SockRef::from(&client).set_linger(Some(Duration::ZERO)).unwrap();
            // Reset in the backlog, with bytes on their way, or after an exchange.
            match round % 3 {
                0 => {}
                1 => client.write_all(&[0; 10_000]).unwrap(),
                _ => assert_echoes(&client),
            }
        }
        let began = std::time::Instant::now();
        while descriptors() > before {
            assert_echoes(&polite);
            assert!(began.elapsed().as_secs() < 60, "{options}: descriptors were leaked");
        }
    }
}

#[cfg(target_os = "linux")]
#[test]
fn clients_that_never_read_cannot_exhaust_the_server() {
    for options in every_backend_and_mode() {
        let server = Server::start(&options);
        let hogs: Vec<_> = (0..100).map(|_| server.connect()).collect();
        hogs.iter().for_each(|hog| hog.set_nonblocking(true).unwrap());
        let (polite, flood) = (server.connect(), vec![0; 1 << 20]);
        let mut refused_rounds = 0;
        for _ in 0..10_000 {
            let accepted: usize = hogs.iter().map(|mut hog| hog.write(&flood).unwrap_or(0)).sum();
            assert_echoes(&polite);
            refused_rounds = if accepted == 0 { refused_rounds + 1 } else { 0 };
            if refused_rounds == 20 {
                break;
            }
        }
        let status = std::fs::read_to_string(server.record("status")).unwrap();
        let peak_kib: usize = status
            .split_whitespace()
            .skip_while(|&word| word != "VmHWM:")
            .nth(1)
            .unwrap()
            .parse()
            .unwrap();
        assert!(refused_rounds == 20 && peak_kib < 128 * 1024, "{options}: {peak_kib} KiB");
    }
}
