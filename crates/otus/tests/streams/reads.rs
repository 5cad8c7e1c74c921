//! The composed reads, on a stream of the user's.

use std::io::ErrorKind;
use std::sync::{Arc, Mutex};

use bytes::BytesMut;
use otus::io::{Delimiter, ReadStreamExt};

use crate::mock::*;
use crate::support::*;

const TEXT: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz\0";

fn in_every_size(test: impl Fn(Script, usize)) {
    for size in [1, 10, TEXT.len()] {
        test(Script::in_pieces(TEXT, size), size);
    }
}

#[test]
fn a_full_read_moves_every_byte_in_order_across_uneven_buffers() {
    in_every_size(|stream, _| {
        let read = |count| finish(stream.read_exact(BytesMut::new(), count)).unwrap().1;
        assert_eq!([32, 0, 1, 20].map(read).concat(), TEXT);
    });
}

#[test]
fn reading_nothing_succeeds_without_waiting() {
    let stream = Script::new([Step::Fail(ErrorKind::Other)]);
    assert_eq!(finish(stream.read_exact(Vec::new(), 0)).unwrap().0, 0);
    assert_eq!(finish(stream.read_at_least(Vec::new(), 0)).unwrap().0, 0);
    assert_eq!(finish(stream.read_up_to(Vec::new(), 0)).unwrap().0, 0);
}

#[test]
fn at_least_stops_at_the_first_receive_that_reaches_the_count() {
    for capacity in [0, 45, 64] {
        in_every_size(|stream, size| {
            let reached = 42_usize.next_multiple_of(size);
            let expected = if capacity == 45 { reached.min(45) } else { reached };
            let read = finish(stream.read_at_least(Vec::with_capacity(capacity), 42));
            assert_eq!(read.unwrap(), (expected, TEXT[..expected].to_vec()));
            assert_eq!(stream.rest(), TEXT[expected..]);
        });
    }
}

#[test]
fn exactly_never_overshoots_and_an_early_end_gives_the_count() {
    in_every_size(|stream, _| {
        let (count, buffer) = finish(stream.read_exact(Vec::with_capacity(64), 42)).unwrap();
        assert_eq!((count, &buffer[..]), (42, &TEXT[..42]));
        let error = finish(stream.read_at_least(buffer, usize::MAX)).unwrap_err();
        assert_eq!((error.kind(), error.transferred()), (ErrorKind::UnexpectedEof, 11));
        assert_eq!(error.into_buffer(), TEXT);
        assert_eq!(finish(stream.read_some(Vec::new())).unwrap().0, 0);
    });
}

#[test]
fn a_limited_read_stops_at_its_limit_or_the_end_without_error() {
    in_every_size(|stream, _| {
        let (count, buffer) = finish(stream.read_up_to(Vec::new(), 42)).unwrap();
        assert_eq!(count, 42);
        assert_eq!(finish(stream.read_up_to(buffer, 42)).unwrap(), (11, TEXT.to_vec()));
    });
}

#[test]
fn reading_to_the_end_refuses_only_a_stream_that_passes_the_limit() {
    for limit in [TEXT.len(), usize::MAX] {
        in_every_size(|stream, _| {
            assert_eq!(finish(stream.read_to_end(Vec::new(), limit)).unwrap().1, TEXT);
        });
    }
    in_every_size(|stream, _| {
        let error = finish(stream.read_to_end(Vec::new(), 52)).unwrap_err();
        assert_eq!((error.kind(), error.transferred()), (ErrorKind::FileTooLarge, 52));
        assert_eq!(stream.rest(), b"\0");
    });
}

fn ends_after(delimiter: impl Delimiter + Copy, limit: usize, expected: usize) {
    in_every_size(|stream, _| {
        let read = finish(stream.read_until(Vec::new(), delimiter, limit));
        assert_eq!(read.unwrap(), (expected, TEXT[..expected].to_vec()));
        assert_eq!(stream.rest(), TEXT[expected..]);
    });
}

#[test]
fn until_includes_the_delimiter_however_it_is_written_or_split_and_leaves_the_rest() {
    ends_after(b'Z', 100, 26);
    ends_after('Z', 100, 26);
    ends_after("XYZ", 100, 26);
    ends_after(b"XYZ", usize::MAX, 26);
    ends_after(&TEXT[5..26], 100, 26);
    ends_after(|piece: &[u8]| Some(piece.iter().position(|&byte| byte == b'Z')? + 1), 100, 26);
    ends_after(|piece: &[u8]| piece.iter().position(u8::is_ascii_lowercase), 100, 26);
}

#[test]
fn a_delimiter_that_ends_exactly_at_the_limit_is_found() {
    ends_after(b'Y', 25, 25);
    ends_after("WXY", 25, 25);
}

#[test]
fn a_delimiter_past_the_limit_is_not_found_and_nothing_is_consumed() {
    for (delimiter, limit) in [("Z", 25), ("XYZ", 25), ("A", 0)] {
        in_every_size(|stream, _| {
            let error = finish(stream.read_until(Vec::new(), delimiter, limit)).unwrap_err();
            assert_eq!((error.kind(), error.transferred()), (ErrorKind::NotFound, 0));
            assert!(error.to_string().contains(&format!("{limit} bytes")), "{error}");
            assert_eq!((error.into_buffer(), stream.rest()), (vec![], TEXT.to_vec()));
        });
    }
}

#[test]
fn a_last_line_without_its_delimiter_comes_with_the_error() {
    in_every_size(|stream, _| {
        let error = finish(stream.read_until(Vec::new(), '\n', 100)).unwrap_err();
        assert_eq!((error.kind(), error.transferred()), (ErrorKind::UnexpectedEof, TEXT.len()));
        assert_eq!((error.into_buffer(), stream.rest()), (TEXT.to_vec(), vec![]));
    });
}

#[test]
fn an_empty_delimiter_and_a_matcher_that_overshoots_are_refused() {
    in_every_size(|stream, _| {
        let overshoots = |piece: &[u8]| Some(piece.len() + 1);
        let empty = finish(stream.read_until(Vec::new(), "", 100)).unwrap_err();
        let beyond = finish(stream.read_until(Vec::new(), overshoots, 100)).unwrap_err();
        assert_eq!([empty.kind(), beyond.kind()], [ErrorKind::InvalidInput; 2]);
        assert_eq!(stream.rest(), TEXT);
    });
}

#[test]
fn a_read_that_has_ended_lets_go_of_its_matcher() {
    in_every_size(|stream, _| {
        let witness = Arc::new(());
        for limit in [0, 1, 100] {
            let held = witness.clone();
            let matcher = move |_: &[u8]| Some(Arc::strong_count(&held) - 1);
            assert_eq!(finish(stream.read_until(Vec::new(), matcher, limit)).is_ok(), limit > 0);
            assert_eq!(Arc::strong_count(&witness), 1);
        }
    });
}

#[test]
fn a_matcher_sees_each_byte_once_and_none_past_the_limit() {
    in_every_size(|stream, _| {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let log = seen.clone();
        let matcher = move |piece: &[u8]| {
            log.lock().unwrap().extend_from_slice(piece);
            None
        };
        finish(stream.read_until(Vec::new(), matcher, 45)).unwrap_err();
        assert_eq!(*seen.lock().unwrap(), TEXT[..45]);
    });
}

#[test]
fn an_error_reports_what_moved_and_splits_no_delimiter() {
    let script = || Script::new([piece("ab\r"), Step::Fail(ErrorKind::TimedOut), piece("\ncd")]);
    let error = finish(script().read_exact(Vec::new(), 5)).unwrap_err();
    assert_eq!((error.kind(), error.transferred()), (ErrorKind::TimedOut, 3));

    let stream = script();
    let error = finish(stream.read_until(Vec::new(), "\r\n", 9)).unwrap_err();
    assert_eq!((error.kind(), error.transferred()), (ErrorKind::TimedOut, 0));
    assert_eq!(finish(stream.read_until(error.into_buffer(), "\r\n", 9)).unwrap().1, b"ab\r\n");
}

#[test]
fn a_stream_that_is_always_ready_lets_other_jobs_run_and_loses_nothing_meanwhile() {
    on_every_context(|ctx| {
        let bytes = pattern(10_000);
        let stream = Script::in_pieces(&bytes, 1);
        ctx.block_on(async {
            assert!(poll_once(&mut stream.read_to_end(Vec::new(), usize::MAX)).is_pending());
        });
        assert_eq!(stream.rest(), bytes);
        assert_eq!(ctx.block_on(stream.read_to_end(Vec::new(), usize::MAX)).unwrap().1, bytes);
    });
}
