//! The example `modbus_gateway`, as a process, with Debian's `mbpoll` for its clients. The test plays
//! the device, on a pseudo-terminal.

#[path = "../../examples/modbus/mod.rs"]
#[allow(dead_code, reason = "only the example's own check uses some of it")]
mod modbus;

use std::env;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Lines, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStderr, Command, Stdio};

use otus::Backend;
use rustix::process::{Pid, Signal, kill_process, set_parent_process_death_signal};
use tempfile::TempDir;

use crate::devices::impatient_pty;
use crate::support::*;

const FOLDER: &str = "OTUS_TEST_GATEWAY";

/// Unit 1's first holding register is 42.
const FORTY_TWO: &[u8] = b"\x01\x03\x02\x00\x2a\x39\x9b";

/// Gives `test` a running gateway on each back end. In the child process, it is that gateway.
fn with_gateway(test: fn(Gateway)) {
    if is_child() {
        // A test that hangs never drops its gateway.
        set_parent_process_death_signal(Some(Signal::KILL)).unwrap();
        let path = Path::new(&env::var_os(FOLDER).unwrap()).join("settings");
        let run = async |io| modbus::Gateway::start(&io, &path).await?.run().await;
        return otus::run(run).unwrap();
    }
    for &backend in backends() {
        let command = child_command();
        watched(backend.to_string(), move || test(Gateway::start(command, backend)));
    }
}

struct Gateway {
    process: Child,
    log: Lines<BufReader<ChildStderr>>,
    folder: TempDir,
    /// The device's side of the line, and the port, which is held so that reads of the first wait.
    device: Option<(File, File)>,
    normal: String,
    urgent: String,
    helper: Pid,
}

impl Gateway {
    fn start(mut command: Command, backend: Backend) -> Self {
        let folder = tempfile::tempdir().unwrap();
        write_settings(folder.path(), "timeout 60000", "1 19200");
        command.env(FOLDER, folder.path()).env("OTUS_BACKEND", backend.to_string());
        let mut process = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let log = BufReader::new(process.stderr.take().unwrap()).lines();
        let (normal, urgent, helper) = (String::new(), String::new(), Pid::from_child(&process));
        let mut this = Self { process, log, folder, device: None, normal, urgent, helper };
        this.normal = this.logged("Normal on 127.0.0.1:");
        this.urgent = this.logged("High on 127.0.0.1:");
        this.find_helper();
        this.plug_in();
        this
    }

    /// Waits for a line of the log that has `text`, and gives what follows that.
    fn logged(&mut self, text: &str) -> String {
        let mut lines = self.log.by_ref().map(Result::unwrap).inspect(|line| println!("{line}"));
        let rest = lines.find_map(|line| Some(line.split_once(text)?.1.to_owned()));
        rest.unwrap_or_else(|| panic!("the log ended without {text:?}"))
    }

    fn find_helper(&mut self) {
        self.helper = Pid::from_raw(self.logged("helper is process ").parse().unwrap()).unwrap();
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }

    fn reload(&mut self, timeout: &str, line: &str) {
        write_settings(self.folder.path(), timeout, line);
        self.signal(Signal::HUP);
        self.logged("reloaded");
    }

    fn plug_in(&mut self) {
        let (master, slave, path) = impatient_pty();
        std::os::unix::fs::symlink(path, port_in(self.folder.path())).unwrap();
        self.device = Some((master, slave));
    }

    fn unplug(&mut self) {
        fs::remove_file(port_in(self.folder.path())).unwrap();
        self.device = None;
    }

    /// Starts a client that reads one register of `unit`.
    fn read(&self, unit: &str) -> Child {
        mbpoll(&["-p", &self.normal, "-a", unit, "127.0.0.1"])
    }

    /// The next request that reaches the device. Those of these tests have eight bytes.
    fn heard(&self) -> [u8; 8] {
        read_frame(&self.device.as_ref().unwrap().0)
    }

    fn answer(&self, frame: &[u8]) {
        (&self.device.as_ref().unwrap().0).write_all(frame).unwrap();
    }

    fn assert_relays(&self) {
        let client = self.read("1");
        assert_eq!(self.heard()[..6], [1, 3, 0, 0, 0, 1]);
        self.answer(FORTY_TWO);
        assert_says(client, "[0]: \t42");
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

fn port_in(folder: &Path) -> PathBuf {
    folder.join("the port")
}

/// The helper copies the journal to the log.
fn write_settings(folder: &Path, timeout: &str, line: &str) {
    let fixed = "listen 127.0.0.1:0\r\n# A comment\n\nurgent 127.0.0.1:0\nhelper cat >&2";
    let text = format!("{fixed}\n{timeout}\n line\t{line}  {}\n", port_in(folder).display());
    fs::write(folder.join("settings"), text).unwrap();
}

fn mbpoll(arguments: &[&str]) -> Child {
    let mut command = Command::new("mbpoll");
    command.args(["-1", "-0", "-o", "10"]);
    if !arguments.contains(&"-r") {
        command.args(["-r", "0"]);
    }
    command.args(arguments).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

#[track_caller]
fn assert_says(client: Child, text: &str) {
    let output = client.wait_with_output().unwrap();
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(said.contains(text), "{said}");
}

fn read_frame(mut line: &File) -> [u8; 8] {
    let mut frame = [0; 8];
    line.read_exact(&mut frame).unwrap();
    frame
}

#[test]
#[ignore = "needs mbpoll"]
fn the_device_gets_the_frames_that_mbpoll_itself_puts_on_a_line() {
    with_gateway(|gateway| {
        // The answer to a write repeats it, and the last is the device's own exception.
        for (value, answer, outcome) in [
            (&[][..], Some(FORTY_TWO), "[0]: \t42"),
            (&["4660"], None, "Written 1 references"),
            (&[], Some(b"\x01\x83\x02\xc0\xf1"), "Illegal data address"),
        ] {
            let (mut line, _port, path) = impatient_pty();
            let serial = ["-m", "rtu", "-P", "none", path.to_str().unwrap()];
            let direct = mbpoll(&[&serial, value].concat());
            let frame = read_frame(&line);
            line.write_all(answer.unwrap_or(&frame)).unwrap();
            assert_says(direct, outcome);

            let client = mbpoll(&[&["-p", &gateway.normal, "127.0.0.1"], value].concat());
            assert_eq!(gateway.heard(), frame);
            answer.unwrap_or(&frame).chunks(2).for_each(|piece| gateway.answer(piece));
            assert_says(client, outcome);
        }
    });
}

#[test]
#[ignore = "needs mbpoll"]
fn a_silent_device_meets_its_deadline_and_its_late_answer_reaches_nobody() {
    with_gateway(|mut gateway| {
        gateway.reload("timeout 500", "1 19200");
        let client = gateway.read("1");
        gateway.heard();
        assert_says(client, "Target device failed to respond");
        gateway.answer(b"\x01\x83\x02\xc0\xf1");
        gateway.reload("timeout 60000", "1 19200");
        gateway.assert_relays();
    });
}

#[test]
#[ignore = "needs mbpoll"]
fn bad_answers_units_and_clients_are_refused_and_the_gateway_goes_on() {
    with_gateway(|mut gateway| {
        let client = gateway.read("1");
        gateway.heard();
        gateway.answer(b"\x01\x03\x02\x00\x2b\x39\x9b");
        assert_says(client, "Target device failed to respond");
        assert_says(gateway.read("9"), "Gateway path unavailable");
        let mut stranger = TcpStream::connect(format!("127.0.0.1:{}", gateway.normal)).unwrap();
        stranger.write_all(b"GET / HTTP/1.1\r\n\r\n").unwrap();
        gateway.logged("this is not Modbus TCP");
        gateway.assert_relays();
    });
}

#[test]
#[ignore = "needs mbpoll"]
fn an_urgent_request_goes_ahead_of_those_that_wait() {
    with_gateway(|mut gateway| {
        let (normal, urgent) = (gateway.normal.clone(), gateway.urgent.clone());
        let mut first = None;
        let clients =
            [(&normal, "1"), (&normal, "2"), (&normal, "3"), (&urgent, "4")].map(|(port, at)| {
                let client = mbpoll(&["-p", port, "-r", at, "127.0.0.1"]);
                // A request is in its queue before it is in the journal.
                gateway.logged(&format!("asks unit 1: [03, 00, 0{at}"));
                first.get_or_insert_with(|| gateway.heard());
                client
            });
        let order = [(); 3].map(|()| {
            gateway.answer(FORTY_TWO);
            gateway.heard()[3]
        });
        gateway.answer(FORTY_TWO);
        assert_eq!(order, [4, 2, 3]);
        clients.into_iter().for_each(|client| assert_says(client, "\t42"));
    });
}

#[test]
#[ignore = "needs mbpoll"]
fn a_port_is_opened_again_after_an_unplug() {
    with_gateway(|mut gateway| {
        let client = gateway.read("1");
        gateway.heard();
        gateway.unplug();
        assert_says(client, "Gateway path unavailable");
        assert_says(gateway.read("1"), "Gateway path unavailable");
        gateway.plug_in();
        gateway.assert_relays();
        // Between two requests, it costs no failure.
        gateway.unplug();
        gateway.logged("an idle port was unplugged");
        gateway.plug_in();
        gateway.assert_relays();
    });
}

#[test]
#[ignore = "needs mbpoll"]
fn a_helper_that_dies_is_started_again() {
    with_gateway(|mut gateway| {
        kill_process(gateway.helper, Signal::KILL).unwrap();
        gateway.logged("helper ended with signal: 9");
        gateway.assert_relays();
        gateway.find_helper();
        gateway.logged("asks unit 1");
    });
}

#[test]
#[ignore = "needs mbpoll"]
fn a_hangup_reloads_without_losing_a_request_and_a_bad_file_changes_nothing() {
    with_gateway(|mut gateway| {
        let client = gateway.read("1");
        gateway.heard();
        gateway.reload("timeout 60000", "2 19200");
        gateway.answer(FORTY_TWO);
        assert_says(client, "\t42");
        assert_says(gateway.read("1"), "Gateway path unavailable");

        gateway.reload("timeout 60000", "2,1 9600");
        write_settings(gateway.folder.path(), "timeout soon", "3 19200");
        gateway.signal(Signal::HUP);
        gateway.logged("line 6: \"soon\" is not a time");
        gateway.assert_relays();
        let mode = rustix::termios::tcgetattr(&gateway.device.as_ref().unwrap().1).unwrap();
        assert_eq!(mode.output_speed(), 9600);
    });
}

#[test]
#[ignore = "needs mbpoll"]
fn a_shutdown_answers_what_was_asked_closes_idle_clients_and_ends_the_helper() {
    with_gateway(|mut gateway| {
        let address = format!("127.0.0.1:{}", gateway.normal);
        let (idle, client) = (TcpStream::connect(&address).unwrap(), gateway.read("1"));
        gateway.heard();
        gateway.signal(Signal::TERM);
        assert_eq!(read_to_end(idle).unwrap(), b"");
        assert!(gateway.process.try_wait().unwrap().is_none());
        gateway.answer(FORTY_TWO);
        assert_says(client, "\t42");
        gateway.logged("helper ended with exit status: 0");
        assert!(gateway.process.wait().unwrap().success());
    });
}
