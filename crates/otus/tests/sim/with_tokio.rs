//! tokio's timers, tasks and locks inside hosts.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use otus::net::TcpListener;
use otus::sim::{Builder, Sim};
use otus::{Executor, Handle};
use tokio::time::{Instant, sleep, timeout};

use crate::rig::*;

fn settings() -> Builder {
    Sim::builder().with_tokio()
}

fn failure(settings: Builder, program: impl AsyncFnOnce(Handle) + 'static) -> io::Error {
    let mut sim = settings.build(1);
    sim.client("owl", async |io| {
        program(io).await;
        Ok(())
    });
    sim.run().unwrap_err()
}

#[test]
fn timers_follow_the_simulated_clock_in_either_kind_of_task() -> io::Result<()> {
    let mut sim = settings().build(1);
    sim.host("server", echo_server);
    sim.client("client", async |io| {
        let (start, own_start) = (Instant::now(), otus::time::now(&io));
        for wait in [Duration::ZERO, MS, 63 * MS, 5 * SECOND, 100 * HOUR] {
            let before = Instant::now();
            sleep(wait).await;
            tokio::spawn(async move { sleep(wait).await }).await?;
            otus::time::sleep(&io, wait).await?;
            assert_eq!(before.elapsed(), 3 * wait);
        }
        let stream = connect(&io).await?;
        timeout(SECOND, ping(&stream, "hoot")).await??;
        timeout(SECOND, stream.recv()).await.unwrap_err();
        assert_eq!(start.elapsed(), otus::time::now(&io) - own_start);
        Ok(())
    });
    sim.run()
}

#[test]
fn no_timer_is_early_and_none_is_much_late_whatever_other_hosts_wait_for() {
    let test = |sim: &mut Sim| {
        for name in ["one", "two", "three"] {
            sim.client(name, async |io| {
                for _ in 0..5 {
                    let (start, wait) = (otus::time::now(&io), MS * (io.random() % 3000) as u32);
                    sleep(wait).await;
                    let waited = otus::time::now(&io) - start;
                    assert!(
                        wait <= waited && waited <= wait + wait / 100 + MS,
                        "{waited:?} for {wait:?}"
                    );
                }
                Ok(())
            });
        }
        sim.run()
    };
    settings().run_seeds(0..10, test).unwrap();
}

fn talk(sim: &mut Sim) -> io::Result<()> {
    sim.host("server", async |io| {
        let (listener, turn) =
            (TcpListener::bind(&io, any(80))?, Arc::new(tokio::sync::Mutex::new(())));
        loop {
            let ((stream, _), turn) = (listener.accept().await?, turn.clone());
            tokio::spawn(async move {
                while let Some(chunk) = stream.recv().await? {
                    let _turn = turn.lock().await;
                    sleep(3 * MS).await;
                    stream.write_all(chunk).await?;
                }
                io::Result::Ok(())
            });
        }
    });
    sim.client("client", async |io| {
        let mut callers = tokio::task::JoinSet::new();
        for text in ["one", "two", "three"] {
            let io = io.clone();
            callers.spawn(async move { ping(&connect(&io).await?, text).await });
        }
        callers.join_all().await.into_iter().collect()
    });
    sim.run()
}

#[test]
fn tasks_use_the_simulated_network_in_an_order_that_the_seed_fixes() -> io::Result<()> {
    let mut fingerprints = BTreeSet::new();
    for seed in 0..10 {
        let test = |sim: &mut Sim| talk(sim).map(|()| _ = fingerprints.insert(sim.fingerprint()));
        settings().threads(1 + seed as usize % 2).check_replay(seed, test)?;
    }
    assert_eq!(fingerprints.len(), 10);
    Ok(())
}

#[test]
fn a_pause_stops_a_hosts_tasks_and_a_crash_drops_them() -> io::Result<()> {
    let (mut sim, (sender, ticks)) = (settings().build(1), std::sync::mpsc::channel());
    let sender = std::cell::Cell::new(Some(sender));
    sim.host("server", move |_| {
        let sender = sender.take().unwrap();
        tokio::spawn(async move {
            while sender.send(()).is_ok() {
                sleep(SECOND).await;
            }
        });
        async { Ok(()) }
    });
    sim.run_for(2 * SECOND)?;
    assert_eq!(ticks.try_iter().count(), 3);
    sim.pause("server");
    sim.run_for(HOUR)?;
    assert_eq!(ticks.try_iter().count(), 0);
    sim.resume("server");
    sim.run_for(MS)?;
    assert_eq!(ticks.try_iter().count(), 1);
    sim.crash("server");
    assert_eq!(ticks.try_recv(), Err(std::sync::mpsc::TryRecvError::Disconnected));
    sim.run_for(HOUR)
}

#[test]
fn a_task_hears_another_host_and_one_that_spins_does_not_stop_the_clock() -> io::Result<()> {
    let (mut sim, (sender, receiver)) = (settings().build(1), tokio::sync::oneshot::channel());
    sim.client("listener", async |_| tokio::spawn(receiver).await?.map_err(io::Error::other));
    sim.client("spinner", async |_| {
        tokio::spawn(async {
            loop {
                tokio::task::yield_now().await;
            }
        });
        sleep(20 * MS).await;
        sender.send(()).map_err(|()| ErrorKind::BrokenPipe.into())
    });
    sim.run()
}

#[test]
fn a_deadlock_has_its_own_time_and_counts_the_tasks() {
    let error = failure(settings(), async |_| {
        sleep(SECOND).await;
        _ = tokio::spawn(std::future::pending::<()>()).await;
    });
    assert_eq!(error.kind(), ErrorKind::Deadlock);
    let report = error.to_string();
    assert!(
        report.starts_with("deadlock at 1s") && report.contains("tasks of tokio's: 1"),
        "{report}"
    );
}

#[test]
fn a_panic_in_a_task_fails_the_run() {
    let error = failure(settings(), async |_| {
        tokio::spawn(async { panic!("no mice") });
        sleep(SECOND).await;
    });
    assert!(error.to_string().ends_with("a task of tokio's panicked: no mice"), "{error}");
}

#[track_caller]
fn assert_refused(error: io::Error, call: &str) {
    assert_eq!(error.kind(), ErrorKind::Unsupported, "{error}");
    // The name of one of tokio's functions comes from the stack's symbols.
    assert!(error.to_string().contains(if cfg!(unix) { call } else { "tokio" }), "{error}");
}

#[test]
fn a_call_that_needs_a_real_thread_is_refused_by_name() {
    let spawn_blocking = async |_| _ = tokio::task::spawn_blocking(|| std::process::abort()).await;
    assert_refused(failure(settings(), spawn_blocking), "spawn_blocking");
    let block = async |io: Handle| {
        _ = tokio::spawn(async move { io.spawn(sleep(SECOND)).wait() }).await;
    };
    assert_refused(failure(settings(), block), "a blocking call in a task of tokio's");
}

#[cfg(feature = "tokio")]
#[test]
fn tokios_sockets_are_refused_by_name_even_under_a_real_runtime() -> io::Result<()> {
    let bind = async |_| _ = tokio::net::UdpSocket::bind("127.0.0.1:0").await;
    assert_refused(failure(settings(), bind), "UdpSocket");
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        assert_refused(failure(Sim::builder(), bind), "UdpSocket");
        let spawn = async |_| _ = tokio::spawn(async {}).await;
        assert_refused(failure(Sim::builder(), spawn), "`tokio::spawn`");
        assert_refused(failure(settings(), async |_| sleep(MS).await), "itself runs in tokio");
    });
    Ok(())
}

#[cfg(feature = "tokio")]
#[test]
fn a_pool_that_asks_for_tokio_gets_its_hosts_runtime() -> io::Result<()> {
    let mut sim = settings().build(1);
    sim.client("client", async |_| {
        let main =
            async |io: Handle| io.spawn(async { sleep(HOUR).await }).await.map_err(io::Error::from);
        otus::ThreadPool::builder().with_tokio().run(main)
    });
    sim.run()?;
    assert_eq!(sim.elapsed().as_secs(), 3600);
    Ok(())
}
