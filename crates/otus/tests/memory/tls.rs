//! What an idle TLS stream keeps.

use futures_util::future::join;
use otus::tls::TlsStream;

use crate::allocator::LIVE_BYTES;
use crate::authority::Authority;
use crate::support::*;

#[test]
fn an_empty_tls_queue_holds_no_memory() {
    on_every_context(|ctx| {
        let (ca, (near, far)) = (Authority::new("ca"), tcp_pair(&ctx));
        let (client, server) = ctx.block_on(join(
            TlsStream::connect(&ctx, &ca.client().build().unwrap(), "db.test", near),
            TlsStream::accept(&ctx, &ca.server("db.test").build().unwrap(), far),
        ));
        let (client, server) = (client.unwrap(), server.unwrap());
        let held_after = |messages: usize, size: usize| {
            let send = async {
                for _ in 0..messages {
                    client.queue(vec![0; size]).await.unwrap();
                }
                client.flush().await.unwrap();
            };
            ctx.block_on(join(server.read_exact(Vec::new(), messages * size), send)).0.unwrap();
            ctx.poll();
            ctx.restart();
            LIVE_BYTES.get() - ctx.counters().pool_bytes as isize
        };
        held_after(1, 10);
        let before = held_after(1, 10);
        held_after(5000, 100);
        held_after(100, 9000);
        // rustls shrinks its own buffer when the next record comes.
        let growth = held_after(1, 10) - before;
        assert!(growth < 4096, "{growth} bytes are still held");
    });
}
