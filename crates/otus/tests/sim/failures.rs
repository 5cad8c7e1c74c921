//! What a run that fails says.

use std::io::{self, ErrorKind};

use otus::net::TcpListener;
use otus::server::{Acceptor, Connector};
use otus::sim::Sim;
use otus::{Executor, ThreadPool, time};

use crate::rig::*;

fn failure<F>(program: impl FnOnce(otus::Handle) -> F + 'static) -> io::Error
where
    F: Future<Output = io::Result<()>> + 'static,
{
    let mut sim = Sim::builder().time_limit(HOUR).build(42);
    sim.host("server", echo_server);
    sim.client("owl", program);
    sim.run().unwrap_err()
}

#[test]
fn an_error_keeps_its_kind_and_names_the_host_the_time_and_the_seed() {
    let error = failure(|io| async move {
        time::sleep(&io, 3 * SECOND).await?;
        Err(io::Error::new(ErrorKind::InvalidData, "no mice"))
    });
    assert_eq!(error.kind(), ErrorKind::InvalidData);
    assert_eq!(error.to_string(), r#"host "owl" failed at 3s with seed 42: no mice"#);
}

#[test]
fn a_panic_fails_the_run_wherever_it_is() {
    let errors = [
        failure(|_| async {
            let _pool = ThreadPool::new(2)?;
            panic!("no mice")
        }),
        failure(|io| async move {
            io.spawn(async { panic!("no mice") });
            time::sleep(&io, SECOND).await
        }),
        failure(|io| async move {
            io.post(|| panic!("no mice"));
            time::sleep(&io, SECOND).await
        }),
    ];
    for text in errors.map(|error| error.to_string()) {
        assert!(text.starts_with(r#"host "owl" failed at"#), "{text}");
        assert!(text.ends_with("with seed 42: the task panicked: no mice"), "{text}");
    }
}

#[test]
fn a_panic_that_an_acceptor_or_a_connector_catches_fails_the_run_unless_it_is_tolerated() {
    let run = |mut sim: Sim, culprit: &'static str| {
        sim.host("server", move |io| async move {
            let acceptor = Acceptor::new(TcpListener::bind(&io, any(80))?);
            let serve = move |_, _| async move {
                assert!(culprit != "server", "no mice");
                Ok(())
            };
            acceptor.serve(serve).await
        });
        let server = (sim.address("server"), 80).into();
        sim.client("owl", move |io| {
            let mut is_first = true;
            Connector::tcp(&io, server).serve(move |stream| {
                let must_panic = std::mem::take(&mut is_first) && culprit == "owl";
                async move {
                    assert!(!must_panic, "no mice");
                    _ = stream.recv().await;
                    Ok(())
                }
            })
        });
        sim.run()
    };
    for culprit in ["server", "owl"] {
        let text = run(Sim::new(1), culprit).unwrap_err().to_string();
        assert!(text.starts_with(&format!("host {culprit:?} failed")), "{text}");
        assert!(text.ends_with("the task panicked: no mice"), "{text}");
        run(Sim::builder().tolerate_panics().build(1), culprit).unwrap();
    }
}

#[test]
fn a_run_that_never_ends_meets_the_time_limit() {
    let error = failure(|io| async move {
        loop {
            time::sleep(&io, 61 * SECOND).await?;
        }
    });
    assert_eq!(error.kind(), ErrorKind::TimedOut);
    assert!(error.to_string().contains(r#"at 3600s with seed 42, waiting for "owl""#), "{error}");
}

#[test]
fn a_test_that_panics_with_hosts_running_is_unwound_cleanly() {
    let test = std::panic::catch_unwind(|| {
        let mut sim = Sim::builder().threads(2).build(1);
        sim.host("server", echo_server);
        sim.client("client", |io| async move {
            let (pool, _stream) = (ThreadPool::new(2)?, connect(&io).await?);
            pool.spawn(std::future::pending()).wait()??
        });
        sim.run_for(SECOND).unwrap();
        panic!("the test's own");
    });
    assert_eq!(test.unwrap_err().downcast_ref(), Some(&"the test's own"));
    assert!(!std::thread::panicking());
}

async fn hoard(mice: otus::sync::Receiver<u8>) {
    _ = mice.recv().await;
}

#[test]
fn a_deadlock_lists_what_each_task_waits_for() {
    let error = failure(|io| async move {
        let (_sender, mice) = otus::sync::channel(1);
        (0..3).for_each(|_| drop(io.spawn(hoard(mice.clone()))));
        let cancelled = io.spawn(hoard(mice));
        let stream = connect(&io).await?;
        cancelled.cancel();
        // A timer that never ends hides nothing.
        let never = time::sleep(&io, std::time::Duration::MAX);
        futures_util::future::join(stream.recv(), never).await.1
    });
    assert_eq!(error.kind(), ErrorKind::Deadlock);
    let report = error.to_string();
    let (first, tasks) = report.split_once('\n').unwrap();
    assert!(first.starts_with("deadlock at ") && first.ends_with(r#"seed 42, waiting for "owl""#));
    let expected = [
        (
            r#"  on "server", the program waits for net::Accept, "#,
            ", on the listener at 0.0.0.0:80",
        ),
        (r#"  on "server", the task sim::rig::echo_server waits for io::Recv, "#, "rig.rs:"),
        (r#"  on "owl", the program waits for io::Recv or time::Sleep, "#, ":32768 to 10.0.0.1:80"),
        (
            r#"  on "owl", the task sim::failures::hoard (3 of them) waits for sync::Receiving"#,
            file!(),
        ),
    ];
    assert_eq!(tasks.lines().count(), expected.len(), "{tasks}");
    for (line, (start, detail)) in tasks.lines().zip(expected) {
        assert!(line.starts_with(start) && line.contains(detail), "{line}");
    }
}

#[test]
fn a_deadlock_tells_each_tasks_age_from_the_length_of_its_wait() {
    let error = failure(|io| async move {
        let nap = time::sleep(&io, 3 * SECOND);
        io.spawn(async { (nap.await, otus::sync::Event::new().wait().await) });
        time::sleep(&io, 10 * SECOND).await?;
        _ = time::timeout(&io, MS, otus::sync::Semaphore::new(0).acquire()).await;
        std::future::pending().await
    });
    let report = error.to_string();
    assert!(!report.contains("Acquire"), "a wait that has timed out is still shown: {report}");
    let line = report.lines().find(|line| line.contains("EventWait")).unwrap();
    assert!(
        line.contains(", for 7.") && line.rsplit(", ").next().unwrap().starts_with("10."),
        "{line}"
    );
}

#[test]
fn an_error_that_nobody_takes_fails_the_run_unless_a_connection_has_ended() {
    let program = |kind: ErrorKind| {
        async move |io: otus::Handle| {
            io.spawn(async move { io::Result::<()>::Err(kind.into()) });
            time::sleep(&io, SECOND).await
        }
    };
    let error = failure(program(ErrorKind::StorageFull));
    assert_eq!(error.kind(), ErrorKind::StorageFull);
    assert!(error.to_string().contains(&format!("spawned at {}", file!())), "{error}");
    let mut sim = Sim::new(1);
    sim.client("owl", program(ErrorKind::ConnectionReset));
    sim.run().unwrap();
}
