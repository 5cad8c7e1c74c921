use std::io::Write;
use std::thread;
use std::time::Duration;

use otus::{Backend, Executor, time};

use crate::support::*;
use crate::tools::*;

fn assert_idles(backend: Backend, local: bool, nap: Duration) {
    let ctx = Ctx::new(backend, local, DEFAULTS);
    let (stream, mut peer) = with_peer(&ctx);
    peer.write_all(b"once").unwrap();
    ctx.block_on(stream.recv()).unwrap();
    ctx.spawn(echo(stream));
    ctx.spawn(time::sleep(&ctx, nap));
    ctx.poll();
    let (handle, before) = (ctx.handle(), ctx.counters().system_calls);
    thread::spawn(move || {
        // Long enough to catch a tick of one second.
        thread::sleep(2200 * MS);
        handle.stop();
    });
    ctx.run();
    // One to sleep, and on a shared ring one to be woken.
    let calls = ctx.counters().system_calls - before;
    assert!(calls <= 2, "{backend} made {calls} system calls");
}

#[test]
fn an_idle_context_makes_no_system_call() {
    watched("every context at once".to_owned(), || {
        thread::scope(|threads| {
            for (&backend, local) in backends().iter().flat_map(|it| [(it, false), (it, true)]) {
                for nap in [FOREVER, Duration::MAX] {
                    threads.spawn(move || assert_idles(backend, local, nap));
                }
            }
        });
    });
}
