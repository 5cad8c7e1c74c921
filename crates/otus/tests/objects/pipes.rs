use std::io::{self, ErrorKind, Write};
use std::process::Stdio;
use std::{env, fs};

use futures_util::future::{Either, join, select};
use otus::pipe::{self, Device, PipeReader, PipeWriter};
use otus::{FutureExt, is_cancelled};

use crate::support::*;

/// More than any pipe holds.
const LARGE: usize = 1 << 20;

pub(crate) async fn all_of(reader: &impl otus::io::ReadStream) -> Vec<u8> {
    let mut bytes = Vec::new();
    while let Some(chunk) = reader.recv().await.unwrap() {
        bytes.extend_from_slice(&chunk);
    }
    bytes
}

#[test]
fn a_pipe_carries_bytes_intact_and_a_shutdown_ends_it() {
    on_every_context(|ctx| {
        let (reader, writer) = pipe::pair(&ctx).unwrap();
        ctx.wait_for(writer.write_all("blocking")).unwrap().unwrap();
        assert_eq!(ctx.wait_for(reader.read_exact(Vec::new(), 8)).unwrap().unwrap().1, b"blocking");

        let writes = join(writer.write_all(pattern(LARGE)), writer.shutdown());
        let (read, (written, ended)) = ctx.block_on(join(all_of(&reader), writes));
        assert_eq!((written.unwrap().0, ended.unwrap()), (LARGE, ()));
        assert!(read == pattern(LARGE));
        assert!(ctx.block_on(writer.write_all("late")).is_err());
    });
}

#[test]
fn a_chain_goes_through_a_pipe_in_order() {
    on_every_context(|ctx| {
        let (reader, writer) = pipe::pair(&ctx).unwrap();
        let mut chain = otus::buf::Chain::new();
        pattern(200_000)
            .chunks(999)
            .for_each(|piece| chain.push_back(bytes::Bytes::copy_from_slice(piece)));
        let (read, written) =
            ctx.block_on(join(reader.read_exact(Vec::new(), 200_000), writer.write_all(chain)));
        assert_eq!(written.unwrap().0, 200_000);
        assert!(read.unwrap().1 == pattern(200_000));
    });
}

#[test]
fn closing_one_end_wakes_the_other() {
    on_every_context(|ctx| {
        let (reader, writer) = pipe::pair(&ctx).unwrap();
        let waiting = started(reader.recv());
        ctx.poll();
        drop(writer);
        assert_eq!(ctx.block_on(waiting).unwrap(), None);

        let (reader, writer) = pipe::pair(&ctx).unwrap();
        let blocked = started(writer.write_all(pattern(LARGE)));
        ctx.restart();
        ctx.poll();
        drop(reader);
        assert_eq!(ctx.block_on(blocked).unwrap_err().kind(), ErrorKind::BrokenPipe);
    });
}

#[test]
fn closing_aborts_a_pipes_own_operations() {
    on_every_context(|ctx| {
        let ((reader, _silent), (_deaf, writer)) =
            (pipe::pair(&ctx).unwrap(), pipe::pair(&ctx).unwrap());
        let (read, write) = (started(reader.recv()), started(writer.write_all(pattern(LARGE))));
        ctx.poll();
        reader.close();
        writer.close();
        assert!(is_cancelled(&ctx.block_on(read).unwrap_err()));
        assert!(is_cancelled(&ctx.block_on(write).unwrap_err()));
        let (read_end, write_end) = ctx.block_on(join(reader.closed(), writer.closed()));
        read_end.and(write_end).unwrap();
    });
}

#[test]
fn a_cancelled_write_reports_what_the_reader_gets() {
    on_every_context(|ctx| {
        let (reader, writer) = pipe::pair(&ctx).unwrap();
        let failure =
            ctx.block_on(writer.write_all(pattern(LARGE)).cancel_after(20 * MS)).unwrap_err();
        assert_eq!(failure.kind(), ErrorKind::TimedOut);
        let next = async move { writer.write_all("next").await };
        let (read, next) = ctx.block_on(join(all_of(&reader), next));
        // Windows does not say how much of a call that it cancels went out, so no more may follow.
        let tail = match next {
            Err(error) if cfg!(windows) && error.kind() == ErrorKind::BrokenPipe => "",
            next => next.unwrap().1,
        };
        assert!(read == [&pattern(LARGE)[..failure.transferred()], tail.as_bytes()].concat());
    });
}

#[test]
fn a_dropped_write_is_finished_and_a_dropped_read_loses_nothing() {
    on_every_context(|ctx| {
        let (reader, writer) = pipe::pair(&ctx).unwrap();
        let read = started(reader.read_exact(Vec::new(), 2 * LARGE));
        drop(started(writer.write_all(pattern(LARGE))));
        ctx.poll();
        drop((read, writer));
        assert!(ctx.block_on(all_of(&reader)) == pattern(LARGE));
    });
}

#[test]
fn a_read_dropped_with_more_than_the_read_ahead_leaves_the_pipe_usable() {
    on_every_context(|ctx| {
        let (reader, writer) = pipe::pair(&ctx).unwrap();
        let read = reader.read_exact(Vec::new(), 2 * LARGE);
        let Either::Right((written, read)) =
            ctx.block_on(select(read, writer.write_all(pattern(LARGE))))
        else {
            panic!("the read ended without its bytes");
        };
        written.unwrap();
        drop((read, writer));
        assert!(ctx.block_on(all_of(&reader)) == pattern(LARGE));
    });
}

#[test]
fn a_pipe_from_std_is_adopted_and_goes_back_with_what_was_read_ahead() {
    on_every_context(|ctx| {
        let (reader, mut writer) = io::pipe().unwrap();
        let reader = PipeReader::adopt(&ctx, reader).unwrap();
        writer.write_all(b"taken, left").unwrap();
        assert_eq!(ctx.block_on(reader.read_exact(Vec::new(), 7)).unwrap().1, b"taken, ");
        let (reader, ahead) = ctx.block_on(reader.into_std()).unwrap();
        let rest = thread::spawn(|| read_to_end(io::PipeReader::from(reader)).unwrap());
        let writer = PipeWriter::adopt(&ctx, writer).unwrap();
        ctx.block_on(writer.write_all(" and more")).unwrap();
        ctx.block_on(writer.shutdown()).unwrap();
        assert_eq!([ahead, rest.join().unwrap()].concat(), b"left and more");
    });
}

#[test]
fn a_child_is_fed_and_read_through_its_pipes() {
    if is_child() {
        io::copy(&mut io::stdin(), &mut io::stderr()).unwrap();
        return;
    }
    for &backend in backends() {
        let mut command = child_command();
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        watched(backend.to_string(), move || {
            let ctx = shared(backend);
            let input = PipeWriter::adopt(&ctx, child.stdin.take().unwrap()).unwrap();
            let output = PipeReader::adopt(&ctx, child.stderr.take().unwrap()).unwrap();
            let feed = join(input.write_all(pattern(300_000)), input.shutdown());
            let (echo, _) = ctx.block_on(join(all_of(&output), feed)).unwrap();
            assert!(echo == pattern(300_000));
            assert!(child.wait().unwrap().success());
        });
    }
}

#[test]
fn a_file_and_the_null_device_work_as_streams_beside_sockets() {
    on_every_context(|ctx| {
        let (near, far) = tcp_pair(&ctx);
        let socket_read = started(near.recv());

        let path = env::temp_dir().join(format!("otus-stream-{:x}", fastrand::u64(..)));
        let writer = PipeWriter::adopt(&ctx, fs::File::create_new(&path).unwrap()).unwrap();
        let reader = PipeReader::adopt(&ctx, fs::File::open(&path).unwrap()).unwrap();
        fs::remove_file(path).unwrap();
        assert_eq!(ctx.block_on(writer.write_all(pattern(LARGE))).unwrap().0, LARGE);
        assert!(ctx.block_on(all_of(&reader)) == pattern(LARGE));

        let null = fs::File::options().read(true).write(true).open(if cfg!(unix) {
            "/dev/null"
        } else {
            "NUL"
        });
        let null = Device::adopt(&ctx, null.unwrap()).unwrap();
        assert_eq!(ctx.block_on(null.write_all(pattern(LARGE))).unwrap().0, LARGE);
        assert_eq!(ctx.block_on(null.recv()).unwrap(), None);

        ctx.block_on(far.write_all("still")).unwrap();
        assert_eq!(&*ctx.block_on(socket_read).unwrap().unwrap(), b"still");
    });
}
