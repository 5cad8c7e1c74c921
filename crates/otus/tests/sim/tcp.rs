//! Connections between hosts.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::time::Duration;

use otus::net::{TcpListener, TcpSocket, TcpStream};
use otus::sim::Sim;
use otus::{Executor, FutureExt, time};

use crate::rig::*;

#[test]
fn a_long_stream_arrives_whole_and_ends_after_a_half_close() {
    on_seeds(10, |sim| {
        sim.host("server", echo_server);
        sim.client("client", |io| async move {
            let (stream, sent) = (connect(&io).await?, pattern(1_500_000));
            let (writer, copy) = (stream.clone(), sent.clone());
            io.spawn(async move {
                writer.write_all(copy).await?;
                writer.shutdown().await
            });
            let mut received = Vec::new();
            while let Some(chunk) = stream.recv().await? {
                received.extend_from_slice(&chunk);
            }
            assert!(received == sent);
            Ok(())
        });
        sim.run()
    });
}

#[test]
fn the_seed_splits_and_merges_what_was_written() {
    let (log, seen) = Log::new();
    on_seeds(400, |sim| {
        let log = log.clone();
        sim.client("server", |io| async move {
            let stream = TcpListener::bind(&io, any(80))?.accept().await?.0;
            log.push(stream.recv().await?.unwrap().len());
            Ok(())
        });
        sim.client("client", |io| async move {
            let stream = connect(&io).await?;
            time::sleep(&io, SECOND).await?;
            stream.write_all("1234").await?;
            Ok(stream.write_all("5678").await.map(drop)?)
        });
        sim.run()
    });
    assert_eq!(BTreeSet::from_iter(seen.take()), (1..=8).collect());
}

#[test]
fn a_writer_is_held_back_by_the_two_buffers() -> io::Result<()> {
    let mut sim = Sim::new(1);
    sim.host("server", |io| async move {
        let listener = TcpListener::bind(&io, any(80))?;
        listener.set_recv_buffer_size(10_000)?;
        let _stream = listener.accept().await?;
        time::sleep(&io, HOUR).await
    });
    sim.client("client", |io| async move {
        let stream = connect(&io).await?;
        stream.set_send_buffer_size(5_000)?;
        let held = stream.write_all(pattern(100_000)).cancel_after(SECOND).await.unwrap_err();
        assert_eq!(held.transferred(), 15_000);
        Ok(())
    });
    sim.run()
}

#[test]
fn latency_and_bandwidth_decide_how_long_a_transfer_takes() -> io::Result<()> {
    let mut sim = Sim::builder().latency(10 * MS..=10 * MS).bandwidth(100_000).build(1);
    sim.client("server", |io| async move {
        let stream = TcpListener::bind(&io, any(80))?.accept().await?.0;
        Ok(stream.read_exact(Vec::new(), 200_000).await.map(drop)?)
    });
    let address = (sim.address("server"), 80).into();
    sim.client("client", move |io| async move {
        Ok(TcpStream::connect(&io, address).await?.write_all(pattern(200_000)).await.map(drop)?)
    });
    sim.run()?;
    // Two trips for the handshake, and one for the last byte.
    assert_eq!(sim.elapsed(), 2 * SECOND + 30 * MS);
    Ok(())
}

#[test]
fn a_port_with_no_listener_refuses_and_a_full_backlog_makes_callers_wait() -> io::Result<()> {
    let mut sim = Sim::new(1);
    sim.host("server", |io| async move {
        let socket = TcpSocket::for_address(any(80))?;
        socket.bind(any(80))?;
        let listener = socket.listen(&io, 1)?;
        assert_eq!(TcpListener::bind(&io, any(80)).unwrap_err().kind(), ErrorKind::AddrInUse);
        time::sleep(&io, 10 * SECOND).await?;
        let _stream = listener.accept().await?;
        time::sleep(&io, HOUR).await
    });
    sim.client("client", |io| async move {
        let refused = TcpStream::connect_host(&io, "server:81").await.unwrap_err();
        assert_eq!(refused.kind(), ErrorKind::ConnectionRefused);
        let _waiting = (connect(&io).await?, connect(&io).await?);
        connect(&io).await.map(drop)
    });
    sim.run()?;
    assert!((10 * SECOND..12 * SECOND).contains(&sim.elapsed()), "{:?}", sim.elapsed());
    Ok(())
}

#[test]
fn a_close_with_unread_bytes_resets_the_peer() {
    on_seeds(20, |sim| {
        sim.host("server", |io| async move {
            let _stream = TcpListener::bind(&io, any(80))?.accept().await?;
            time::sleep(&io, SECOND).await
        });
        sim.client("client", |io| async move {
            let stream = connect(&io).await?;
            stream.write_all("unread").await?;
            assert_eq!(stream.recv().await.unwrap_err().kind(), ErrorKind::ConnectionReset);
            Ok(())
        });
        sim.run()
    });
}

/// A client that pings once at the start, and once after two seconds.
fn ping_twice(sim: &mut Sim) -> io::Result<Log<Result<(), ErrorKind>>> {
    let (log, seen) = Log::new();
    sim.host("server", echo_server);
    sim.client("client", |io| async move {
        let stream = connect(&io).await?;
        ping(&stream, "first").await?;
        time::sleep(&io, 2 * SECOND).await?;
        log.push(ping(&stream, "second").await.map_err(|error| error.kind()));
        Ok(())
    });
    sim.run_for(SECOND).map(|()| seen)
}

#[test]
fn a_partition_delays_a_stream_and_loses_nothing() {
    on_seeds(20, |sim| {
        let seen = ping_twice(sim)?;
        sim.partition("client", "server");
        sim.run_for(60 * SECOND)?;
        assert_eq!(seen.take(), []);
        sim.repair("server", "client");
        sim.run_for(3 * SECOND)?;
        assert_eq!(seen.take(), [Ok(())]);
        Ok(())
    });
}

#[test]
fn a_partition_that_lasts_times_the_connection_out() -> io::Result<()> {
    let mut sim = Sim::new(1);
    let seen = ping_twice(&mut sim)?;
    sim.partition("client", "server");
    sim.run()?;
    assert_eq!((seen.take(), sim.elapsed().as_secs() / 60), (vec![Err(ErrorKind::TimedOut)], 15));
    Ok(())
}

#[test]
fn a_one_way_partition_lets_the_request_through_and_holds_the_reply() -> io::Result<()> {
    let (mut sim, (log, seen)) = (Sim::new(1), Log::new());
    let server_log = log.clone();
    sim.client("server", |io| async move {
        let stream = TcpListener::bind(&io, any(80))?.accept().await?.0;
        let request = stream.read_exact(Vec::new(), 4).await?.1;
        server_log.push("request");
        Ok(stream.write_all(request).await.map(drop)?)
    });
    sim.client("client", |io| async move {
        let stream = connect(&io).await?;
        time::sleep(&io, 2 * SECOND).await?;
        ping(&stream, "hoot").await.map(|()| log.push("reply"))
    });
    sim.run_for(SECOND)?;
    sim.partition_one_way("server", "client");
    sim.run_for(10 * SECOND)?;
    assert_eq!(seen.take(), ["request"]);
    sim.repair("client", "server");
    sim.run()?;
    assert_eq!(seen.take(), ["reply"]);
    Ok(())
}

#[test]
fn a_crash_tells_the_peer_nothing_until_the_restart_resets_it() {
    on_seeds(20, |sim| {
        let seen = ping_twice(sim)?;
        sim.crash("server");
        sim.run_for(60 * SECOND)?;
        assert_eq!(seen.take(), []);
        sim.restart("server");
        sim.client("another", |io| async move { ping(&connect(&io).await?, "again").await });
        sim.run()?;
        assert_eq!(seen.take(), [Err(ErrorKind::ConnectionReset)]);
        Ok(())
    });
}

#[test]
fn bytes_that_a_crashed_host_had_not_delivered_are_never_read() {
    let test = |sim: &mut Sim| {
        sim.host("server", |io| async move {
            let stream = TcpListener::bind(&io, any(80))?.accept().await?.0;
            stream.write_all("delivered").await?;
            time::sleep(&io, 2 * SECOND).await?;
            stream.write_all("held up").await?;
            time::sleep(&io, HOUR).await
        });
        sim.client("client", |io| async move {
            let stream = connect(&io).await?;
            time::sleep(&io, 10 * SECOND).await?;
            assert_eq!(*stream.recv().await?.unwrap(), *b"delivered");
            assert_eq!(stream.recv().await.unwrap_err().kind(), ErrorKind::ConnectionReset);
            Ok(())
        });
        sim.run_for(SECOND)?;
        sim.partition("client", "server");
        sim.run_for(2 * SECOND)?;
        sim.restart("server");
        sim.repair("client", "server");
        sim.run()
    };
    Sim::builder().announced_restarts().run_seeds(0..20, test).unwrap();
}

#[test]
fn after_a_silent_restart_the_peer_gets_its_reset_only_when_it_sends() {
    let test = |sim: &mut Sim| {
        sim.host("server", echo_server);
        sim.client("client", |io| async move {
            let stream = connect(&io).await?;
            let silence = otus::FutureExt::cancel_after(stream.recv(), HOUR).await;
            assert_eq!(silence.unwrap_err().kind(), ErrorKind::TimedOut);
            assert_eq!(ping(&stream, "hoot").await.unwrap_err().kind(), ErrorKind::ConnectionReset);
            ping(&connect(&io).await?, "again").await
        });
        sim.run_for(SECOND)?;
        sim.restart("server");
        sim.run()
    };
    Sim::builder().silent_restarts().run_seeds(0..20, test).unwrap();
}

#[test]
fn keepalive_finds_a_peer_that_has_crashed() -> io::Result<()> {
    let mut sim = Sim::new(1);
    sim.host("server", echo_server);
    sim.client("client", |io| async move {
        let stream = connect(&io).await?;
        stream.set_keepalive_times(10 * SECOND, 2 * SECOND)?;
        assert_eq!(stream.recv().await.unwrap_err().kind(), ErrorKind::TimedOut);
        Ok(())
    });
    sim.run_for(SECOND)?;
    sim.crash("server");
    sim.run()?;
    assert_eq!(sim.elapsed().as_secs(), 1 + 10 + 9 * 2);
    Ok(())
}

/// With no timeouts of its own, so that a connection which nothing ever ends shows as a deadlock.
#[test]
fn a_client_that_reconnects_gets_through_any_faults_that_end() {
    let test = |sim: &mut Sim| {
        sim.host("server", echo_server);
        for name in ["one", "two"] {
            sim.client(name, |io| async move {
                for _ in 0..10 {
                    while async { ping(&connect(&io).await?, "hoot").await }.await.is_err() {}
                }
                Ok(())
            });
        }
        for _ in 0..12 {
            let pause = Duration::from_micros(sim.random(0..4000));
            sim.run_for(pause)?;
            match sim.random(0..6) {
                0 => sim.crash("server"),
                1 => sim.restart("server"),
                2 => sim.partition("one", "server"),
                3 => sim.partition_one_way("server", "two"),
                4 => sim.repair("one", "server"),
                _ => sim.run_for(SECOND)?,
            }
        }
        sim.restart("server");
        sim.repair("one", "server");
        sim.repair("two", "server");
        sim.run()
    };
    Sim::builder().announced_restarts().threads(2).run_seeds(0..100, test).unwrap();
}
