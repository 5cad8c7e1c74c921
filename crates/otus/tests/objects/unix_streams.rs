use std::io::ErrorKind;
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
