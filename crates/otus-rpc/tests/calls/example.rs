//! The `calculator` example, called by the C++ client.

// Compiled in, since not every way of running the tests builds the examples.
#[path = "../../examples/calculator.rs"]
#[allow(dead_code, reason = "its `main` is not this program's")]
mod calculator;

use crate::support::{child_command, is_child};
use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};

const EXPECTED: &str = "\
add: 42
divide: 0.125
divide by zero: error 1, division by zero
accumulate: 6
accumulate again: 16
remind: hoot
unknown: error 2, Calculator has no message 99
factorize: 2 2 2 3 3 5
";

struct KilledOnDrop(Child);

impl Drop for KilledOnDrop {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

#[test]
#[ignore = "needs a C++ compiler and libace-dev"]
fn client_on_ace_calls_the_calculator() {
    if is_child() {
        return calculator::serve("127.0.0.1:0").unwrap();
    }
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/calculator_client.cpp");
    let client = concat!(env!("CARGO_TARGET_TMPDIR"), "/calculator_client");
    let compile = ["-std=c++17", source, "-lACE", "-o", client];
    assert!(Command::new("c++").args(compile).status().unwrap().success());

    let mut server = KilledOnDrop(child_command().stdout(Stdio::piped()).spawn().unwrap());
    // The test runner prints first, perhaps on the same line.
    let address = BufReader::new(server.0.stdout.as_mut().unwrap())
        .lines()
        .find_map(|line| line.unwrap().rsplit(' ').next()?.parse::<SocketAddr>().ok())
        .unwrap()
        .to_string();

    let output = Command::new(client).arg(address).stderr(Stdio::inherit()).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), EXPECTED);
    assert!(output.status.success());
}
