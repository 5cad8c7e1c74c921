//! Bodies against ACE's own CDR streams.

use crate::support::{body_of, hex};
use bytes::Bytes;
use otus_rpc::__wire::{ByteOrder, decode_body};
use serde::{Deserialize, Serialize};
use std::io::Write;
use std::process::{Command, Stdio};

/// What `ace_peer write` prints with ACE 7.0.8 on x86-64. Each `aa` is padding that ACE skipped.
const WRITTEN_BY_ACE: &str = "
    01 aa fe ff 7f aa aa aa f8 f8 f9 fa fb fc fd fe 07 00 00 00 68 c3 b6 c3
    b6 74 00 aa 00 00 c0 3f 01 00 00 00 00 aa aa aa 9a 99 99 99 99 99 b9 bf
    00 00 00 00 03 00 00 00 01 02 03 aa 02 00 00 00 00 00 00 00 00 00 00 40
    00 00 00 00 00 00 d0 3f 01 aa 06 05 01 00 00 00 f9 ff ff ff";

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Sample {
    numbers: (bool, i16, u8, i64),
    text: String,
    single: f32,
    empty: String,
    real: f64,
    no_reals: Vec<f64>,
    octets: Bytes,
    reals: Vec<f64>,
    optional: Option<u16>,
    variant: Result<(), i32>,
}

fn sample() -> Sample {
    Sample {
        numbers: (true, -2, 0x7f, -0x0102_0304_0506_0708),
        text: "hööt".into(),
        single: 1.5,
        empty: String::new(),
        real: -0.1,
        no_reals: Vec::new(),
        octets: Bytes::from_static(&[1, 2, 3]),
        reals: vec![2.0, 0.25],
        optional: Some(0x0506),
        variant: Err(-7),
    }
}

#[test]
fn body_written_by_ace_is_read_whatever_its_padding() {
    assert_eq!(decode_body(&hex(WRITTEN_BY_ACE), ByteOrder::Little), Ok(sample()));
}

#[test]
fn body_is_written_as_ace_writes_it_with_zeros_for_padding() {
    assert_eq!(body_of(&sample(), ByteOrder::Little), hex(&WRITTEN_BY_ACE.replace("aa", "00")));
}

#[test]
#[ignore = "needs a C++ compiler and libace-dev"]
fn installed_ace_agrees_in_both_byte_orders() {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/wire/ace_peer.cpp");
    let program = concat!(env!("CARGO_TARGET_TMPDIR"), "/ace_peer");
    assert!(Command::new("c++").args([source, "-lACE", "-o", program]).status().unwrap().success());
    let run = |mode: &str, input: &[u8]| {
        let mut command = Command::new(program);
        let mut peer =
            command.arg(mode).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        peer.stdin.take().unwrap().write_all(input).unwrap();
        let output = peer.wait_with_output().unwrap();
        assert!(output.status.success(), "ace_peer {mode}: {}", output.status);
        output.stdout
    };

    assert_eq!(run("write", b""), hex(WRITTEN_BY_ACE));
    assert_eq!(run("crc", b"123456789"), b"cbf43926");
    // Unlike the peer's own sample, so that only reading it can give the right answer.
    let sent = Sample { text: "owl".into(), real: 3.0, reals: vec![-1.0; 3], ..sample() };
    for (mode, order) in [("little", ByteOrder::Little), ("big", ByteOrder::Big)] {
        let echoed = run(mode, &body_of(&sent, order));
        assert_eq!(decode_body(&echoed, ByteOrder::Little).as_ref(), Ok(&sent));
    }
}
