use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::{env, fs, process};

use futures_util::future::join;
use otus::net::{UnixListener, UnixStream};

use crate::support::*;

/// A path for a socket, which is removed afterwards.
pub(crate) struct Scratch(pub(crate) PathBuf);

impl Scratch {
    pub(crate) fn new() -> Self {
        Self(env::temp_dir().join(format!("otus-{}-{:x}", process::id(), fastrand::u32(..))))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.0);
    }
}

#[test]
fn a_connection_by_path_carries_bytes_and_then_its_end() {
    on_every_context(|ctx| {
        let path = Scratch::new();
        let listener = UnixListener::bind(&ctx, &path.0).unwrap();
        assert_eq!(listener.local_addr().unwrap().as_pathname(), Some(&*path.0));
        let (accepted, client) =
            ctx.block_on(join(listener.accept(), UnixStream::connect(&ctx, &path.0)));
        let ((server, peer), client) = (accepted.unwrap(), client.unwrap());
        assert!(peer.is_unnamed());
        assert_eq!(client.peer_addr().unwrap().as_pathname(), Some(&*path.0));

        let sent = pattern(1 << 20);
        let (written, read) = ctx.block_on(join(
            client.write_all(sent.clone()),
            server.read_exact(Vec::new(), sent.len()),
        ));
        assert_eq!(written.unwrap().0, sent.len());
        assert!(read.unwrap().1 == sent);
        ctx.wait_for(client.shutdown()).unwrap().unwrap();
        assert_eq!(ctx.block_on(server.recv()).unwrap(), None);
    });
}

#[test]
fn a_bad_path_gives_an_error_of_the_right_kind() {
    on_every_context(|ctx| {
        let refusal =
            |path: &PathBuf| ctx.block_on(UnixStream::connect(&ctx, path)).unwrap_err().kind();
        for bad in ["", "a\0b", &"long".repeat(100)] {
            assert_eq!(UnixListener::bind(&ctx, bad).unwrap_err().kind(), ErrorKind::InvalidInput);
            assert_eq!(refusal(&bad.into()), ErrorKind::InvalidInput);
        }
        let path = Scratch::new();
        assert_eq!(refusal(&path.0), ErrorKind::NotFound);
        drop(UnixListener::bind(&ctx, &path.0).unwrap());
        assert_eq!(UnixListener::bind(&ctx, &path.0).unwrap_err().kind(), ErrorKind::AddrInUse);
    });
}

#[cfg(target_os = "linux")]
#[test]
fn an_abstract_address_needs_no_file() {
    use std::os::linux::net::SocketAddrExt;
    on_every_context(|ctx| {
        let name = format!("otus\0{:x}", fastrand::u64(..));
        let address = std::os::unix::net::SocketAddr::from_abstract_name(&name).unwrap();
        let _listener = UnixListener::bind_addr(&ctx, &address).unwrap();
        let client = ctx.block_on(UnixStream::connect_addr(&ctx, &address)).unwrap();
        assert_eq!(client.peer_addr().unwrap().as_abstract_name(), Some(name.as_bytes()));
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_connect_waits_out_a_full_backlog_and_then_carries_data() {
    use otus::FutureExt;
    on_every_context(|ctx| {
        let path = Scratch::new();
        let listener = std::os::unix::net::UnixListener::bind(&path.0).unwrap();
        rustix::net::listen(&listener, 0).unwrap();
        let _first = ctx.block_on(UnixStream::connect(&ctx, &path.0)).unwrap();
        let gave_up = ctx.block_on(UnixStream::connect(&ctx, &path.0).cancel_after(5 * MS));
        assert_eq!(gave_up.unwrap_err().kind(), ErrorKind::TimedOut);

        let waiting = started(UnixStream::connect(&ctx, &path.0));
        listener.accept().unwrap();
        let client = ctx.block_on(waiting).unwrap();
        ctx.block_on(client.write_all("data")).unwrap();
        drop(client);
        ctx.run();
        assert_eq!(read_to_end(listener.accept().unwrap().0).unwrap(), b"data");
    });
}

#[test]
fn the_peers_credentials_are_those_of_its_process() {
    let ctx = shared(backends()[0]);
    let peer = UnixStream::pair(&ctx).unwrap().0.peer_credentials().unwrap();
    assert_eq!(peer.uid(), rustix::process::geteuid().as_raw());
    assert_eq!(peer.gid(), rustix::process::getegid().as_raw());
    assert_eq!(peer.pid(), cfg!(target_os = "linux").then(process::id));
}

/// The reading end of a pipe that holds one byte.
fn holding(byte: u8) -> OwnedFd {
    let (reader, mut writer) = io::pipe().unwrap();
    writer.write_all(&[byte]).unwrap();
    reader.into()
}

fn held_by(descriptors: Vec<OwnedFd>) -> Vec<u8> {
    let read = |descriptor| {
        let mut byte = [0];
        fs::File::from(descriptor).read_exact(&mut byte).unwrap();
        byte
    };
    descriptors.into_iter().flat_map(read).collect()
}

#[test]
fn descriptors_arrive_once_and_in_order_despite_a_dropped_read() {
    on_every_context(|ctx| {
        let (sender, receiver) = UnixStream::pair(&ctx).unwrap();
        receiver.keep_descriptors(8);
        let dropped = started(receiver.read_exact(Vec::new(), 2));
        let first = sender.write_with_descriptors("a", vec![holding(1), holding(2)]);
        let (count, (_, returned)) = ctx.block_on(first).unwrap();
        assert_eq!((count, returned.len()), (1, 2));
        ctx.poll();
        drop(dropped);

        let long = pattern(1 << 20);
        let second = sender.write_with_descriptors(long.clone(), vec![holding(3)]);
        let (sent, read) =
            ctx.block_on(join(second, receiver.read_exact(Vec::new(), long.len() + 1)));
        assert_eq!(sent.unwrap().0, long.len());
        assert!(read.unwrap().1[1..] == long);
        assert_eq!(held_by(receiver.take_descriptors().unwrap()), [1, 2, 3]);
        assert!(receiver.take_descriptors().unwrap().is_empty());
    });
}

#[test]
fn descriptors_that_nobody_takes_are_closed() {
    on_every_context(|ctx| {
        for most in [None, Some(1), Some(2)] {
            let (sender, receiver) = UnixStream::pair(&ctx).unwrap();
            most.into_iter().for_each(|most| receiver.keep_descriptors(most));
            let (reader, writer) = io::pipe().unwrap();
            let writers = vec![writer.try_clone().unwrap().into(), writer.into()];
            ctx.block_on(sender.write_with_descriptors("x", writers)).unwrap();
            assert_eq!(&*ctx.block_on(receiver.recv()).unwrap().unwrap(), b"x");
            let refusal = || receiver.take_descriptors().unwrap_err().kind();
            match most {
                None => assert_eq!(refusal(), ErrorKind::InvalidInput),
                Some(1) => assert_eq!(refusal(), ErrorKind::QuotaExceeded),
                Some(_) => receiver.close(),
            }
            assert_eq!(read_to_end(reader).unwrap(), b"");
        }
    });
}

#[test]
fn the_receiver_is_told_of_descriptors_that_came_before_it_kept_any() {
    on_every_backend(|backend| {
        let (tell, told) = std::sync::mpsc::channel();
        let builder = otus::IoContext::builder().backend(backend);
        let ctx = builder.on_error(move |error| _ = tell.send(error.to_string())).build().unwrap();
        let (sender, receiver) = UnixStream::pair(&ctx).unwrap();
        let pass = async || {
            let read = started(receiver.read_exact(Vec::new(), 2));
            sender.write_with_descriptors("x", vec![holding(1)]).await.unwrap();
            sender.write_all("y").await.unwrap();
            assert_eq!(read.await.unwrap().1, b"xy");
        };
        ctx.block_on(pass()).unwrap();
        ctx.poll().unwrap();
        assert!(told.try_recv().unwrap().contains("keep_descriptors"));
        receiver.keep_descriptors(1);
        assert_eq!(receiver.take_descriptors().unwrap_err().kind(), ErrorKind::QuotaExceeded);
        ctx.block_on(pass()).unwrap();
        assert_eq!(held_by(receiver.take_descriptors().unwrap()), [1]);
    });
}

#[test]
fn descriptors_without_a_byte_or_past_the_limit_are_refused_and_returned() {
    on_every_context(|ctx| {
        let (sender, _receiver) = UnixStream::pair(&ctx).unwrap();
        let one = holding(0);
        for (text, count) in [("", 1), ("x", 254)] {
            let descriptors = (0..count).map(|_| one.try_clone().unwrap()).collect();
            let refusal =
                ctx.block_on(sender.write_with_descriptors(text, descriptors)).unwrap_err();
            assert_eq!(
                (refusal.kind(), refusal.into_buffer().1.len()),
                (ErrorKind::InvalidInput, count)
            );
        }
    });
}

#[test]
fn a_stream_goes_back_to_std_with_what_was_read_ahead() {
    on_every_context(|ctx| {
        let (near, far) = UnixStream::pair(&ctx).unwrap();
        ctx.block_on(far.write_all("taken, left")).unwrap();
        ctx.block_on(far.shutdown()).unwrap();
        ctx.block_on(near.read_exact(Vec::new(), 7)).unwrap();
        let (near, ahead) = ctx.block_on(near.into_std()).unwrap();
        assert_eq!([ahead, read_to_end(near).unwrap()].concat(), b"left");
    });
}
