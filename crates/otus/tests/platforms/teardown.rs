//! Dropping a context where Windows holds a lock of its own, or where a helper thread would wait
//! for itself.

use std::cell::RefCell;
use std::sync::mpsc;

use otus::net::{TcpListener, TcpStream};
use otus::{Backend, Executor, IoContext, time};

use crate::support::*;

/// A context that has used a timer, and that has a timer, a read and an accept pending. The
/// receiver is disconnected once their handlers are gone.
fn in_use(backend: Backend) -> (IoContext, mpsc::Receiver<()>) {
    let ctx = shared(backend);
    let (alive, gone) = mpsc::channel();
    let (stream, peer): (TcpStream, _) = with_peer(&ctx);
    let listener = TcpListener::bind(&ctx, loopback()).unwrap();
    let (second, third) = (alive.clone(), alive.clone());
    ctx.submit(time::sleep(&ctx, FOREVER), move |_| drop(alive));
    ctx.submit(stream.recv(), move |_| drop((second, peer)));
    ctx.submit(listener.accept(), move |_| drop(third));
    ctx.block_on(time::sleep(&ctx, MS)).unwrap().unwrap();
    (ctx, gone)
}

#[test]
fn a_context_can_be_dropped_by_a_thread_local_destructor() {
    thread_local!(static CONTEXT: RefCell<Option<IoContext>> = const { RefCell::new(None) });
    on_every_backend(|backend| {
        let owner = thread::spawn(move || {
            // Touched first, so that it is destroyed after anything that the context sets up.
            CONTEXT.set(None);
            let (ctx, gone) = in_use(backend);
            CONTEXT.set(Some(ctx));
            gone
        });
        owner.join().unwrap().recv().unwrap_err();
    });
}

#[test]
fn a_context_can_be_dropped_by_another_contexts_handler() {
    on_every_context(|ctx| {
        let (other, gone) = in_use(ctx.backend());
        ctx.post(move || drop(other));
        assert_eq!(ctx.run(), 1);
        gone.recv().unwrap_err();
    });
}
