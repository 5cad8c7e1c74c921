#![allow(unsafe_code)]

use std::io::{self, ErrorKind, Read};
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::AsRawHandle;
use std::os::windows::process::CommandExt;
use std::process::Stdio;
use std::{fs, ptr};

use futures_util::future::{join, join_all};
use otus::pipe::{Device, NamedPipe, NamedPipeListener, Watcher};
use otus::serial::{SerialPort, Settings};
use otus::signal::{Signal, SignalSet};
use otus::{FutureExt, is_cancelled};
use windows_sys::Win32::Storage::FileSystem::{FILE_FLAG_OVERLAPPED, WriteFile};
use windows_sys::Win32::System::Console::{
    CTRL_C_EVENT, GenerateConsoleCtrlEvent, INPUT_RECORD, KEY_EVENT, SetConsoleCtrlHandler,
    WriteConsoleInputW,
};
use windows_sys::Win32::System::IO::OVERLAPPED;
use windows_sys::Win32::System::Threading::CREATE_NO_WINDOW;

use crate::pipes::all_of;
use crate::support::*;

fn pipe_name() -> String {
    format!(r"\\.\pipe\otus-test-{:x}", fastrand::u64(..))
}

#[test]
fn a_named_pipe_serves_clients_that_come_at_once() {
    on_every_context(|ctx| {
        let name = pipe_name();
        let listener = NamedPipeListener::bind(&ctx, &name).unwrap();
        let serve = async {
            for _ in 0..5 {
                let pipe = listener.accept().await.unwrap();
                let (_, request) = pipe.read_exact(Vec::new(), 1).await.unwrap();
                pipe.write_all(pattern(usize::from(request[0]) * 50_000)).await.unwrap();
            }
        };
        let (ctx, name) = (&ctx, &name);
        let ask = |number: u8| async move {
            let pipe = NamedPipe::connect(ctx, name).await.unwrap();
            pipe.write_all(vec![number]).await.unwrap();
            assert!(all_of(&pipe).await == pattern(usize::from(number) * 50_000));
        };
        ctx.block_on(join(serve, join_all((0..5).map(ask))));
    });
}

#[test]
fn a_dropped_accept_loses_no_client_even_one_that_has_left() {
    on_every_context(|ctx| {
        let name = pipe_name();
        let listener = NamedPipeListener::bind(&ctx, &name).unwrap();
        drop(started(listener.accept()));
        for text in ["while an accept was in flight", "before any accept"] {
            let client = ctx.block_on(NamedPipe::connect(&ctx, &name)).unwrap();
            ctx.block_on(client.write_all(text)).unwrap();
            drop(client);
            let pipe = ctx.block_on(listener.accept()).unwrap();
            assert_eq!(ctx.block_on(all_of(&pipe)), text.as_bytes());
        }
        let waiting = started(listener.accept());
        listener.close();
        assert!(is_cancelled(&ctx.block_on(waiting).unwrap_err()));
    });
}

#[test]
fn a_bad_name_gives_an_error_of_the_right_kind() {
    on_every_context(|ctx| {
        let name = pipe_name();
        assert_eq!(
            ctx.block_on(NamedPipe::connect(&ctx, &name)).unwrap_err().kind(),
            ErrorKind::NotFound
        );
        let _first = NamedPipeListener::bind(&ctx, &name).unwrap();
        if is_wine() {
            skip("Wine lets a second server create the first instance of a pipe");
        } else {
            assert_eq!(
                NamedPipeListener::bind(&ctx, &name).unwrap_err().kind(),
                ErrorKind::PermissionDenied
            );
        }
        assert_eq!(
            NamedPipeListener::bind(&ctx, "a\0b").unwrap_err().kind(),
            ErrorKind::InvalidInput
        );
        let open = |path| SerialPort::open(&ctx, path, Settings::new(9600)).unwrap_err().kind();
        assert_eq!(open("otus-no-such-port"), ErrorKind::NotFound);
        // Wine answers as if the null device were a port that may not be used.
        let no_port = if is_wine() { ErrorKind::PermissionDenied } else { ErrorKind::InvalidInput };
        assert_eq!(open("NUL"), no_port);
    });
}

#[test]
fn a_watched_process_is_signalled_when_it_exits() {
    if is_child() {
        io::stdin().read_to_end(&mut Vec::new()).unwrap();
        return;
    }
    let mut child = child_command().stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    watched("a process".to_owned(), move || {
        let ctx = shared(backends()[0]);
        let watcher = Watcher::new(&ctx, &child).unwrap();
        let early = ctx.block_on(watcher.signalled().cancel_after(10 * MS)).unwrap();
        assert_eq!(early.unwrap_err().kind(), ErrorKind::TimedOut);
        drop(child.stdin.take());
        ctx.block_on(watcher.signalled()).unwrap().unwrap();
        assert!(child.try_wait().unwrap().unwrap().success());
        child.wait().unwrap();
    });
}

#[test]
fn an_overlapped_call_that_another_makes_on_a_duplicate_is_passed_over() {
    on_every_context(|ctx| {
        let name = pipe_name();
        let listener = NamedPipeListener::bind(&ctx, &name).unwrap();
        let mut options = fs::File::options();
        let other =
            options.read(true).write(true).custom_flags(FILE_FLAG_OVERLAPPED).open(name).unwrap();
        let client = Device::adopt(&ctx, other.try_clone().unwrap()).unwrap();
        let server = ctx.block_on(listener.accept()).unwrap();

        let overlapped = Box::leak(Box::new(OVERLAPPED::default()));
        // SAFETY: the handle is open, and neither the bytes nor `overlapped` are ever freed.
        unsafe {
            WriteFile(other.as_raw_handle(), b"one ".as_ptr(), 4, ptr::null_mut(), overlapped)
        };
        ctx.block_on(client.write_all("two")).unwrap();
        assert_eq!(ctx.block_on(server.read_exact(Vec::new(), 7)).unwrap().1, b"one two");
    });
}

fn type_line(console: &fs::File, line: &str) {
    const RETURN: u16 = b'\r' as u16;
    for character in line.encode_utf16().chain([RETURN]) {
        let mut record = INPUT_RECORD { EventType: KEY_EVENT as u16, ..Default::default() };
        record.Event.KeyEvent.bKeyDown = 1;
        record.Event.KeyEvent.wRepeatCount = 1;
        // The code of the Return key is its character.
        record.Event.KeyEvent.wVirtualKeyCode = if character == RETURN { RETURN } else { 0 };
        record.Event.KeyEvent.uChar.UnicodeChar = character;
        // SAFETY: the handle is open, and there is one record.
        assert_ne!(unsafe { WriteConsoleInputW(console.as_raw_handle(), &record, 1, &mut 0) }, 0);
    }
}

#[test]
fn a_console_is_ended_by_ctrl_z_and_not_by_ctrl_c() {
    if !is_child() {
        return assert_passed(child_command().creation_flags(CREATE_NO_WINDOW).output().unwrap());
    }
    // SAFETY: it takes no pointer, and only undoes an inherited wish to ignore Ctrl-C.
    unsafe { SetConsoleCtrlHandler(None, 0) };
    on_every_context(|ctx| {
        let open = || fs::File::options().read(true).write(true).open("CONIN$").unwrap();
        let (keyboard, console) = (open(), Device::adopt(&ctx, open()).unwrap());
        let signals = SignalSet::termination(&ctx).unwrap();
        let read = started(console.read_exact(Vec::new(), 4));
        // SAFETY: it takes no pointer.
        assert_ne!(unsafe { GenerateConsoleCtrlEvent(CTRL_C_EVENT, 0) }, 0);
        assert_eq!(ctx.block_on(signals.wait()).unwrap(), Signal::INTERRUPT);
        type_line(&keyboard, "hi");
        assert_eq!(ctx.block_on(read).unwrap().1, b"hi\r\n");
        type_line(&keyboard, "\x1a");
        assert_eq!(ctx.block_on(console.recv()).unwrap(), None);
    });
}

#[test]
fn a_line_that_was_begun_under_a_cancelled_read_goes_to_the_next() {
    if !is_child() {
        return assert_passed(child_command().creation_flags(CREATE_NO_WINDOW).output().unwrap());
    }
    on_every_context(|ctx| {
        let open = || fs::File::options().read(true).write(true).open("CONIN$").unwrap();
        let (keyboard, first) = (open(), Device::adopt(&ctx, open()).unwrap());
        let error = ctx.block_on(first.recv().cancel_after(100 * MS)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::TimedOut);
        let next = ctx.sibling();
        drop((first, ctx));
        type_line(&keyboard, "kept");
        let second = Device::adopt(&next, open()).unwrap();
        assert_eq!(next.block_on(second.read_exact(Vec::new(), 6)).unwrap().1, b"kept\r\n");
    });
}
