//! Signals, kills, and faults at a chosen point.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};

use otus::fs::{self, File};
use otus::signal::{Signal, SignalSet};
use otus::sim::Sim;
use otus::{Handle, time};

use crate::rig::*;

#[test]
fn a_signal_reaches_each_set_of_its_own_host_that_has_it() -> io::Result<()> {
    let (mut sim, (log, seen)) = (Sim::new(1), Log::new());
    for name in ["one", "two"] {
        let log = log.clone();
        sim.client(name, async move |io| {
            let wide = SignalSet::new(&io, [Signal::INTERRUPT, Signal::TERMINATE])?;
            let sets = [wide, SignalSet::new(&io, [Signal::TERMINATE])?];
            let _other = SignalSet::new(&io, [Signal::QUIT])?;
            for set in sets {
                log.push((name, set.wait().await?));
            }
            Ok(())
        });
    }
    sim.run_for(SECOND)?;
    sim.signal("two", Signal::QUIT);
    sim.signal("two", Signal::TERMINATE);
    sim.run_until(|sim| !sim.is_running("two"))?;
    assert_eq!(seen.take(), [("two", Signal::TERMINATE); 2]);
    assert!(sim.is_running("one"));
    Ok(())
}

#[test]
fn a_signal_that_no_set_has_does_what_it_does_by_default() -> io::Result<()> {
    let mut sim = Sim::new(1);
    sim.host("server", async |io| {
        let set = SignalSet::termination(&io)?;
        set.wait().await?;
        drop(set);
        time::sleep(&io, HOUR).await
    });
    sim.run_for(SECOND)?;
    sim.signal("server", Signal::INTERRUPT);
    #[cfg(unix)]
    sim.signal("server", Signal::WINDOW_CHANGE);
    sim.run_for(SECOND)?;
    assert!(sim.is_running("server"));
    sim.signal("server", Signal::INTERRUPT);
    assert!(!sim.is_running("server"));
    Ok(())
}

#[test]
fn the_peers_of_a_killed_process_hear_at_once() {
    on_seeds(20, |sim| {
        sim.host("server", echo_server);
        sim.client("client", async |io| {
            assert!(connect(&io).await?.recv().await?.is_none());
            assert_eq!(connect(&io).await.unwrap_err().kind(), ErrorKind::ConnectionRefused);
            Ok(())
        });
        sim.run_for(SECOND)?;
        sim.kill("server");
        sim.run()?;
        assert!(sim.elapsed() < SECOND + 10 * MS);
        sim.restart("server");
        sim.client("another", async |io| ping(&connect(&io).await?, "hoot").await);
        sim.run()
    });
}

/// With no timeouts of its own, so that a connection which nothing ends shows as a deadlock.
#[test]
fn a_kill_at_any_moment_leaves_no_peer_waiting() {
    on_seeds(200, |sim| {
        sim.host("server", echo_server);
        sim.client("client", async |io| {
            while async { ping(&connect(&io).await?, "hoot").await }.await.is_ok() {}
            Ok(())
        });
        let uptime = MS / 100 * sim.random(0..2000) as u32;
        sim.run_for(uptime)?;
        sim.kill("server");
        sim.run()
    });
}

#[test]
fn a_process_that_is_killed_with_bytes_queued_calls_no_error_hook() {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

    on_seeds(10, |sim| {
        let was_called = Arc::new(AtomicBool::new(false));
        let noted = was_called.clone();
        sim.host("server", move |_| {
            let noted = noted.clone();
            async move {
                let builder = otus::IoContext::builder();
                let own = builder.on_error(move |_| noted.store(true, Relaxed)).build()?;
                own.block_on(async {
                    let listener = otus::net::TcpListener::bind(&own, ([127, 0, 0, 1], 9).into())?;
                    let stream =
                        otus::net::TcpStream::connect(&own, listener.local_addr()?).await?;
                    stream.queue(pattern(16 << 20)).await?;
                    time::sleep(&own, HOUR).await
                })?
            }
        });
        sim.run_for(SECOND)?;
        sim.kill("server");
        sim.run_for(SECOND)?;
        assert!(!was_called.load(Relaxed));
        Ok(())
    });
}

/// Notes the length of its file, and adds a byte that it never syncs.
async fn append(io: Handle, lengths: Log<u64>) -> io::Result<()> {
    let file = File::options().append(true).create(true).open(&io, "file").await?;
    fs::sync_dir(&io, ".").await?;
    lengths.push(file.stat().await?.len());
    file.write_all("+").await?;
    time::sleep(&io, HOUR).await
}

#[test]
fn a_kill_keeps_unsynced_writes_and_a_later_crash_can_lose_them() {
    let mut after_crashes = BTreeSet::new();
    on_seeds(40, |sim| {
        let (log, seen) = Log::new();
        sim.host("server", move |io| append(io, log.clone()));
        sim.run_for(SECOND)?;
        sim.kill("server");
        sim.restart("server");
        sim.run_for(SECOND)?;
        assert_eq!(seen.take(), [0, 1]);
        sim.kill("server");
        sim.crash("server");
        sim.restart("server");
        sim.run_for(SECOND).map(|()| after_crashes.extend(seen.take()))
    });
    assert_eq!(after_crashes, [0, 1, 2].into());
}

#[test]
fn a_kill_frees_the_space_of_a_removed_file_that_was_open() -> io::Result<()> {
    let mut sim = Sim::builder().disk_capacity(4096).build(1);
    sim.host("server", async |io| {
        let scratch = File::create(&io, "scratch").await?;
        fs::remove_file(&io, "scratch").await?;
        scratch.write_all(pattern(4096)).await?;
        time::sleep(&io, HOUR).await
    });
    sim.run_for(SECOND)?;
    sim.kill("server");
    sim.restart("server");
    sim.run_for(SECOND)
}

#[test]
fn a_run_stops_as_soon_as_its_condition_holds_and_fails_if_it_never_can() -> io::Result<()> {
    let (mut sim, (log, seen)) = (Sim::new(1), Log::new());
    sim.client("counter", async move |io| {
        for count in 1..=5 {
            time::sleep(&io, SECOND).await.map(|()| log.push(count))?;
        }
        Ok(())
    });
    sim.run_until(|_| seen.take() == [3])?;
    assert_eq!(sim.elapsed(), 3 * SECOND);
    let error = sim.run_until(|_| seen.take() == [6]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Deadlock);
    assert!(error.to_string().contains("waiting for the condition"), "{error}");
    Ok(())
}
