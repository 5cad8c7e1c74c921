use std::io::{self, ErrorKind, Read};
use std::process::Stdio;

use futures_util::future::{join, join_all};
use otus::pipe::{NamedPipe, NamedPipeListener, Watcher};
use otus::serial::{SerialPort, Settings};
use otus::{FutureExt, is_cancelled};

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
