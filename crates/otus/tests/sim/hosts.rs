//! Time, names, and the lives of hosts.

use std::io::{self, ErrorKind};
use std::time::{Duration, SystemTime};

use otus::fs::File;
use otus::net::{TcpListener, TcpStream};
use otus::sim::Sim;
use otus::time::{self, WallClock};
use otus::{Backend, Executor, FutureExt, IoContext};

use crate::rig::*;

#[test]
fn time_jumps_to_the_next_event_and_both_clocks_follow_it() -> io::Result<()> {
    const YEAR: Duration = Duration::from_secs(365 * 86_400);
    let mut sim = Sim::new(1);
    sim.host("server", echo_server);
    sim.client("client", |io| async move {
        assert_eq!(io.backend(), Backend::Simulated);
        let wall = WallClock::new(&io);
        let (start, day) = (time::now(&io), wall.now());
        assert_eq!(day, SystemTime::UNIX_EPOCH + Duration::from_secs(1_893_456_000));
        time::sleep(&io, YEAR).await?;
        let late = time::sleep(&io, YEAR).cancel_after(HOUR).await.unwrap_err();
        assert_eq!(late.kind(), ErrorKind::TimedOut);
        assert_eq!((time::now(&io) - start, wall.now()), (YEAR + HOUR, day + YEAR + HOUR));
        Ok(())
    });
    sim.run()?;
    assert_eq!(sim.elapsed(), YEAR + HOUR);
    sim.run_for(HOUR)?;
    assert_eq!(sim.elapsed(), YEAR + 2 * HOUR);
    Ok(())
}

#[test]
fn a_host_that_spins_does_not_stop_the_clock() -> io::Result<()> {
    let mut sim = Sim::new(1);
    sim.host("spinner", |_| {
        std::future::poll_fn(|cx| {
            cx.waker().wake_by_ref();
            std::task::Poll::Pending
        })
    });
    sim.client("client", |io| async move { time::sleep(&io, 50 * MS).await });
    sim.run()
}

#[test]
fn a_name_resolves_in_any_case_and_an_unknown_one_is_not_found() -> io::Result<()> {
    let mut sim = Sim::new(1);
    sim.host("Server", echo_server);
    sim.host("Spare.", echo_server);
    assert_eq!(sim.address("Spare."), sim.address("spare"));
    let address = sim.address("server");
    sim.client("client", move |io| async move {
        assert_eq!(TcpStream::connect_host(&io, "SERVER.:80").await?.peer_addr()?.ip(), address);
        let missing = TcpStream::connect_host(&io, "example.invalid:80").await.unwrap_err();
        assert_eq!(missing.kind(), ErrorKind::NotFound);
        let own = TcpListener::bind(&io, any(81))?;
        let _near = TcpStream::connect_host(&io, "localhost:81").await?;
        assert!(own.accept().await?.1.ip().is_loopback());
        Ok(())
    });
    sim.run()
}

#[test]
fn a_crash_drops_the_tasks_and_a_restart_calls_the_program_again() -> io::Result<()> {
    struct Dropped(Log<&'static str>);
    impl Drop for Dropped {
        fn drop(&mut self) {
            self.0.push("dropped");
        }
    }
    let (mut sim, (log, seen)) = (Sim::new(1), Log::new());
    sim.host("server", move |io| {
        let guard = Dropped(log.clone());
        async move {
            guard.0.push("started");
            _ = time::sleep(&io, HOUR).await;
            guard.0.push("woke");
            Ok(())
        }
    });
    sim.run_for(SECOND)?;
    sim.crash("server");
    sim.crash("server");
    sim.run_for(2 * HOUR)?;
    assert_eq!(seen.take(), ["started", "dropped"]);
    sim.restart("server");
    sim.run_for(2 * HOUR)?;
    assert_eq!(seen.take(), ["started", "woke", "dropped"]);
    Ok(())
}

#[test]
fn a_host_whose_program_has_ended_keeps_running_its_tasks() -> io::Result<()> {
    let mut sim = Sim::new(1);
    sim.host("server", |io| async move {
        io.spawn(echo_server(io.clone()));
        Ok(())
    });
    sim.client("client", |io| async move { ping(&connect(&io).await?, "hoot").await });
    sim.run()
}

#[test]
fn a_paused_host_takes_connections_and_answers_when_it_resumes() -> io::Result<()> {
    let (mut sim, (log, seen)) = (Sim::new(1), Log::new());
    sim.host("server", echo_server);
    sim.run_for(MS)?;
    sim.pause("server");
    sim.client("client", |io| async move {
        let stream = connect(&io).await?;
        log.push("connected");
        ping(&stream, "hoot").await.map(|()| log.push("answered"))
    });
    sim.run_for(HOUR)?;
    assert_eq!(seen.take(), ["connected"]);
    sim.resume("server");
    sim.run()?;
    assert_eq!(seen.take(), ["answered"]);
    Ok(())
}

#[test]
fn what_is_real_by_nature_is_unsupported() -> io::Result<()> {
    #[track_caller]
    fn refused<T: std::fmt::Debug>(result: io::Result<T>) {
        let error = result.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unsupported, "{error}");
    }
    let real_listener = std::net::TcpListener::bind("127.0.0.1:0")?;
    let (real_file, real_context) = (tempfile::tempfile()?, IoContext::new()?);
    let mut sim = Sim::new(1);
    sim.host("server", echo_server);
    sim.client("client", |io| async move {
        refused(TcpListener::from_std(&io, real_listener));
        refused(TcpListener::bind(&real_context, any(0)));
        refused(File::from_std(&io, real_file));
        refused(IoContext::builder().backend(real_context.backend()).build());
        refused(otus::pipe::pair(&io));
        refused(otus::serial::SerialPort::open(
            &io,
            "no such port",
            otus::serial::Settings::new(9600),
        ));
        refused(otus::process::Child::spawn(
            &io,
            &mut std::process::Command::new("no such program"),
        ));
        #[cfg(unix)]
        refused(otus::net::unix::UnixStream::pair(&io));
        #[cfg(feature = "tokio")]
        refused(IoContext::builder().with_tokio().build());
        let (stream, file) = (connect(&io).await?, File::create(&io, "file").await?);
        refused(stream.try_clone_to_std());
        refused(stream.with_descriptor(|_| Ok(())));
        refused(stream.into_std().await);
        refused(file.metadata().await);
        refused(file.with_descriptor(|_| Ok(())));
        #[cfg(unix)]
        refused(file.into_std().await);
        let socket = otus::net::UdpSocket::bind(&io, any(0))?;
        refused(socket.join_multicast_v4([239, 1, 1, 1].into(), [127, 0, 0, 1].into()));
        Ok(())
    });
    sim.run()
}

#[test]
fn what_a_program_keeps_after_its_simulation_fails_cleanly() -> io::Result<()> {
    let (mut sim, (log, seen)) = (Sim::new(1), Log::new());
    sim.host("server", echo_server);
    sim.client("client", |io| async move {
        log.push((connect(&io).await?, File::create(&io, "file").await?, io));
        Ok(())
    });
    sim.run()?;
    let (stream, file, io) = seen.take().remove(0);
    assert_eq!(io.wait_for(file.sync_all()).unwrap_err().kind(), ErrorKind::Unsupported);
    drop(sim);
    assert!(stream.local_addr().is_err());
    assert!(!matches!(io.wait_for(file.sync_all()), Ok(Ok(()))));
    Ok(())
}
