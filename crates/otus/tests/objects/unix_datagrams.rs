use otus::net::UnixDatagram;

use crate::support::*;
use crate::unix_streams::Scratch;

#[test]
fn datagrams_keep_their_bounds_and_name_their_sender() {
    on_every_context(|ctx| {
        let paths = [Scratch::new(), Scratch::new()];
        let [server, client] =
            paths.each_ref().map(|path| UnixDatagram::bind(&ctx, &path.0).unwrap());
        client.connect(&paths[0].0).unwrap();
        assert_eq!(client.peer_addr().unwrap().as_pathname(), Some(&*paths[0].0));
        let first = started(server.recv_from());
        for len in [5, 0, 300] {
            ctx.block_on(client.send(pattern(len))).unwrap();
        }
        let (datagram, sender) = ctx.block_on(first).unwrap();
        assert_eq!((&*datagram, sender.as_pathname()), (&*pattern(5), Some(&*paths[1].0)));
        assert_eq!([(); 2].map(|()| ctx.block_on(server.recv()).unwrap().len()), [0, 300]);
        ctx.block_on(server.send_to("answer", &sender)).unwrap();
        assert_eq!(&*ctx.block_on(client.recv()).unwrap(), b"answer");

        let nameless = UnixDatagram::unbound(&ctx).unwrap();
        ctx.block_on(nameless.send_to("who", &server.local_addr().unwrap())).unwrap();
        let (_, sender) = ctx.block_on(server.recv_from()).unwrap();
        assert!(sender.is_unnamed());
        assert!(ctx.block_on(server.send_to("nowhere", &sender)).is_err());
    });
}

#[test]
fn a_datagram_larger_than_any_of_udp_arrives_whole() {
    on_every_context(|ctx| {
        let (one, other) = UnixDatagram::pair(&ctx).unwrap();
        one.set_send_buffer_size(200_000).unwrap();
        other.set_recv_buffer_size(200_000).unwrap();
        ctx.block_on(one.send(pattern(150_000))).unwrap();
        assert!(*ctx.block_on(other.recv()).unwrap() == *pattern(150_000));
    });
}

/// Other systems refuse a datagram that finds no room.
#[cfg(target_os = "linux")]
#[test]
fn a_send_to_a_full_socket_waits_without_spinning() {
    use otus::FutureExt;
    on_every_context(|ctx| {
        let path = Scratch::new();
        let server = UnixDatagram::bind(&ctx, &path.0).unwrap();
        let (address, client) =
            (server.local_addr().unwrap(), UnixDatagram::unbound(&ctx).unwrap());
        let mut sent = 0;
        let blocked = loop {
            let mut send = client.send_to(sent.to_string(), &address);
            if poll_once(&mut send).is_pending() {
                break send;
            }
            sent += 1;
        };
        crate::process::assert_sleeps(&ctx);
        let withdrawn = ctx.block_on(client.send_to("no", &address).cancel_after(MS)).unwrap_err();
        assert_eq!(withdrawn.transferred(), 0);
        let (result, ()) = ctx.block_on(futures_util::future::join(blocked, async {
            for number in 0..=sent {
                assert_eq!(*server.recv().await.unwrap(), *number.to_string().as_bytes());
            }
        }));
        result.unwrap();
    });
}
