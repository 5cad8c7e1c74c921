//! The worked example in the manual is what the codec writes and reads.

use crate::error_replies::ScaleError;
use crate::support::{hex, only_frame};
use otus_rpc::__wire::{
    ByteOrder, Control, Header, decode_error_reply, encode_frame, encode_service_error,
};

/// The bytes of each listing, whose lines are `hex | comment`.
fn listings() -> Vec<Vec<u8>> {
    let blocks = include_str!("../../wire-format.md").split("```").skip(1).step_by(2);
    blocks
        .map(|block| {
            let lines = block.lines().skip(1).map_while(|line| line.split_once('|'));
            lines.flat_map(|(bytes, _comment)| hex(bytes)).collect()
        })
        .filter(|bytes: &Vec<u8>| !bytes.is_empty())
        .collect()
}

#[test]
fn worked_example_matches_the_codec() {
    let header = Header::call(7, 258);
    let arguments = ("owl", 1.5f64, Some(3u16));
    let overflow = ScaleError::Overflow { max: 1000 };

    let [mut call, mut reply, mut error, mut cancel] = [const { Vec::new() }; 4];
    encode_frame(&mut call, header, &arguments, 64).unwrap();
    encode_frame(&mut reply, Header { order: ByteOrder::Big, ..header.reply() }, &-2, 64).unwrap();
    encode_service_error(&mut error, header, &overflow, 64).unwrap();
    Control::Cancel(258).encode(&mut cancel);
    assert_eq!(listings(), [&call[..], &reply, &error, &cancel]);
    assert_eq!(Control::decode(&only_frame(&cancel)), Some(Control::Cancel(258)));

    assert_eq!(only_frame(&call).decode(), Ok(arguments));
    assert_eq!(only_frame(&reply).decode(), Ok(-2));
    assert_eq!(decode_error_reply(&only_frame(&error)).unwrap().service_error, Some(overflow));
}
