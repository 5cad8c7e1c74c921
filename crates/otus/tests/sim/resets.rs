//! What a reset destroys, and how a peer that has vanished is noticed.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};

use otus::net::TcpListener;
use otus::sim::{Builder, Sim};
use otus::time;

use crate::rig::*;

/// For each of some seeds, how much a slow client gets of a reply of `len` bytes. The server is
/// killed as soon as the system has taken the reply, with the client's `request` unread.
fn received(settings: Builder, request: &'static str, len: usize) -> BTreeSet<usize> {
    let (log, seen) = Log::new();
    let test = |sim: &mut Sim| {
        let (progress, has_written) = Log::new();
        sim.client("server", move |io| async move {
            let stream = TcpListener::bind(&io, any(80))?.accept().await?.0;
            stream.set_send_buffer_size(1 << 20)?;
            time::sleep(&io, SECOND).await?;
            stream.write_all(pattern(len)).await?;
            progress.push(());
            time::sleep(&io, HOUR).await
        });
        let log = log.clone();
        sim.client("client", move |io| async move {
            let stream = connect(&io).await?;
            stream.set_recv_buffer_size(100_000)?;
            stream.write_all(request).await?;
            time::sleep(&io, 10 * SECOND).await?;
            let mut reply = Vec::new();
            let ending = loop {
                match stream.recv().await {
                    Ok(Some(chunk)) => reply.extend_from_slice(&chunk),
                    ending => break ending.map(drop).map_err(|error| error.kind()),
                }
            };
            assert_eq!(ending.err(), (!request.is_empty()).then_some(ErrorKind::ConnectionReset));
            assert!(reply == pattern(reply.len()));
            log.push(reply.len());
            Ok(())
        });
        sim.run_until(|_| !has_written.take().is_empty())?;
        sim.kill("server");
        sim.run()
    };
    settings.run_seeds(0..20, test).unwrap();
    seen.take().into_iter().collect()
}

#[test]
fn a_clean_close_delivers_what_the_send_buffer_holds() {
    assert_eq!(received(Sim::builder(), "", 500_000), [500_000].into());
}

#[test]
fn a_reset_destroys_what_has_not_left_the_host() {
    let lengths = received(Sim::builder(), "unread", 500_000);
    assert!(lengths.len() > 10, "{lengths:?}");
    assert!(lengths.iter().all(|len| (14_480..=100_000).contains(len)), "{lengths:?}");
}

#[test]
fn a_short_reply_leaves_before_the_reset_unless_the_link_is_too_slow() {
    assert_eq!(received(Sim::builder(), "unread", 10_000), [10_000].into());
    let lengths = received(Sim::builder().bandwidth(10_000), "unread", 10_000);
    assert!(lengths.iter().all(|&len| len < 10_000), "{lengths:?}");
}

#[test]
fn keepalive_finds_a_peer_that_vanished_before_it_was_turned_on() -> io::Result<()> {
    let faults: [fn(&mut Sim); 3] = [
        |sim| sim.crash("server"),
        |sim| sim.partition_one_way("server", "client"),
        |sim| sim.partition_one_way("client", "server"),
    ];
    for fault in faults {
        let mut sim = Sim::new(1);
        sim.host("server", echo_server);
        sim.client("client", |io| async move {
            let stream = connect(&io).await?;
            time::sleep(&io, 2 * SECOND).await?;
            stream.set_keepalive_times(10 * SECOND, 2 * SECOND)?;
            assert_eq!(stream.recv().await.unwrap_err().kind(), ErrorKind::TimedOut);
            Ok(())
        });
        sim.run_for(SECOND)?;
        fault(&mut sim);
        sim.run()?;
        assert_eq!(sim.elapsed().as_secs(), 2 + 10 + 9 * 2);
    }
    Ok(())
}

#[test]
fn a_writer_that_waits_for_room_finds_that_its_peer_has_restarted() -> io::Result<()> {
    let mut sim = Sim::builder().silent_restarts().build(1);
    sim.host("server", |io| async move {
        let _stream = TcpListener::bind(&io, any(80))?.accept().await?;
        time::sleep(&io, HOUR).await
    });
    sim.client("client", |io| async move {
        let error = connect(&io).await?.write_all(pattern(8 << 20)).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::ConnectionReset);
        Ok(())
    });
    sim.run_for(SECOND)?;
    sim.restart("server");
    sim.run()
}
