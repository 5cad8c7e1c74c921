//! Connecting again.

use std::io::{self, ErrorKind};
use std::time::Duration;

use otus::server::Connector;
use otus::{Executor, FutureExt, time};

use crate::rig::{echo, echoes, listen, settle};
use crate::support::{FOREVER, MANUAL_CLOCK, MS, on_every_context, on_every_context_with};

#[test]
fn pauses_double_up_to_the_longest_and_start_afresh_after_a_lasting_connection() {
    on_every_context_with(MANUAL_CLOCK, |ctx| {
        let (report, errors) = async_channel::unbounded();
        let (mut tries, handle) = (0, ctx.handle());
        let attempt = move || {
            tries += 1;
            std::future::ready(if tries < 3 { Err(ErrorKind::NotFound.into()) } else { Ok(tries) })
        };
        let connector = Connector::new(&ctx, attempt)
            .backoff(MS * 100, MS * 500)
            .on_error(move |error| report.try_send(error.kind()).unwrap());
        let served = ctx.spawn(connector.serve(move |tries| {
            assert!(tries != 4, "a panic is a failure like another");
            time::advance(&handle, if tries == 6 { MS * 500 } else { Duration::ZERO }).unwrap();
            std::future::ready(if tries < 7 {
                Err(ErrorKind::BrokenPipe.into())
            } else {
                Ok(tries)
            })
        }));
        ctx.block_on(async {
            for pause in [100, 200, 400, 500, 500, 100] {
                errors.recv().await.unwrap();
                time::advance(&ctx, MS * (pause / 2 - 1)).unwrap();
                settle(&ctx).await;
                assert!(errors.is_empty() && !served.is_finished());
                time::advance(&ctx, MS * (pause / 2 + 1)).unwrap();
            }
            assert_eq!(served.await.unwrap().unwrap(), 7);
        });
    });
}

#[test]
fn try_that_hangs_is_cancelled_and_the_last_error_is_the_result() {
    on_every_context(|ctx| {
        let ((report, errors), handle) = (async_channel::unbounded(), ctx.handle());
        let connector = Connector::new(&ctx, move || time::sleep(&handle, FOREVER))
            .connect_timeout(MS)
            .backoff(Duration::ZERO, Duration::ZERO)
            .max_attempts(3)
            .on_error(move |error| report.try_send(error.kind()).unwrap());
        assert_eq!(ctx.block_on(connector.connect()).unwrap_err().kind(), ErrorKind::TimedOut);
        assert_eq!(errors.len(), 2);
    });
}

#[test]
fn cancel_scope_ends_the_retries() {
    on_every_context(|ctx| {
        let refuse = || async { io::Result::<()>::Err(ErrorKind::ConnectionRefused.into()) };
        let connect = Connector::new(&ctx, refuse).connect().cancel_after(MS * 5);
        assert_eq!(ctx.block_on(connect).unwrap_err().kind(), ErrorKind::TimedOut);
    });
}

#[test]
fn lost_connection_is_made_again() {
    on_every_context(|ctx| {
        let (acceptor, rig) = listen(&ctx);
        ctx.spawn(acceptor.serve(|stream, connection| async move {
            if connection.id() < 3 { Ok(()) } else { echo(stream).await }
        }));
        let connector = Connector::tcp(&ctx, rig.address).backoff(MS, MS);
        let control = &rig.control;
        let served = connector.serve(|stream| async move {
            let id = echoes(&stream).await.then(|| control.connections()[0].id());
            id.ok_or(ErrorKind::UnexpectedEof.into())
        });
        assert_eq!(ctx.block_on(served).unwrap(), 3);
    });
}
