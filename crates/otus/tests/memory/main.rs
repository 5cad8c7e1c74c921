//! What is allocated, counted for each thread.
#![allow(unsafe_code)]

#[path = "../support/mod.rs"]
mod support;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use otus::net::TcpStream;
use otus::{Executor, time};
use support::*;

struct Counting;

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
    static LIVE_BYTES: Cell<isize> = const { Cell::new(0) };
}

// SAFETY: the system allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        LIVE_BYTES.set(LIVE_BYTES.get() + layout.size() as isize);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE_BYTES.set(LIVE_BYTES.get() - layout.size() as isize);
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

async fn echo(stream: TcpStream) {
    while let Ok(Some(chunk)) = stream.recv().await {
        stream.write_all(chunk).await.unwrap();
    }
}

fn echo_clients(ctx: &Ctx, count: usize) -> Vec<TcpStream> {
    (0..count)
        .map(|_| tcp_pair(ctx))
        .map(|(client, server)| (ctx.spawn(echo(server)), client).1)
        .collect()
}

async fn exchange(clients: &[TcpStream], rounds: usize) {
    const MESSAGE: &[u8] = &[7; 1000];
    for _ in 0..rounds {
        for client in clients {
            client.write_all(MESSAGE).await.unwrap();
        }
        for client in clients {
            let mut left = MESSAGE.len();
            while left > 0 {
                left -= client.recv().await.unwrap().unwrap().len();
            }
        }
    }
}

#[test]
fn a_steady_echo_allocates_nothing() {
    on_every_context(|ctx| {
        let clients = echo_clients(&ctx, 8);
        ctx.block_on(async {
            exchange(&clients, 500).await;
            let before = ALLOCATIONS.get();
            exchange(&clients, 500).await;
            assert_eq!(ALLOCATIONS.get() - before, 0);
        });
    });
}

#[test]
fn a_connection_waiting_in_recv_holds_no_buffer() {
    on_every_context(|ctx| {
        let warm = echo_clients(&ctx, 1);
        ctx.block_on(exchange(&warm, 200));
        let before = LIVE_BYTES.get();
        let clients = echo_clients(&ctx, 200);
        clients.chunks(1).for_each(|client| ctx.block_on(exchange(client, 1)));
        ctx.poll();
        let per_socket = (LIVE_BYTES.get() - before) / 400;
        assert!(per_socket < 1000, "{per_socket} bytes, which is enough to hold a message");
    });
}

#[test]
fn a_dropped_context_frees_all_that_it_allocated() {
    on_every_context(|first| {
        let before = LIVE_BYTES.get();
        {
            let ctx = first.sibling();
            let clients = echo_clients(&ctx, 4);
            (0..100).for_each(|_| ctx.submit(time::sleep(&ctx, FOREVER), drop));
            for client in clients.iter().cycle().take(1000) {
                let read = started(client.recv());
                ctx.block_on(client.write_all("x")).unwrap();
                client.cancel();
                drop(read);
                ctx.block_on(client.recv()).unwrap();
            }
        }
        assert_eq!(LIVE_BYTES.get(), before);
    });
}
