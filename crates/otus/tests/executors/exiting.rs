//! The end of `run` waits for blocking work.

use std::io;
use std::sync::mpsc;

use otus::{Executor, ThreadPool};

use crate::support::*;

#[test]
fn run_waits_for_blocking_functions_that_were_given_to_it() {
    on_every_backend(|backend| {
        let (saved, saves) = mpsc::channel();
        let main = async |io: otus::Handle| {
            for saved in vec![saved; 3] {
                io.spawn_blocking(move || {
                    thread::sleep(50 * MS);
                    saved.send(())
                });
            }
            io::Result::<()>::Err(io::ErrorKind::Other.into())
        };
        ThreadPool::builder().backend(backend).run(main).unwrap_err();
        assert_eq!(saves.try_iter().count(), 3);
    });
}

#[test]
fn a_blocking_function_that_waits_for_a_task_does_not_hold_run_up() {
    on_every_backend(|backend| {
        needs_real("channels of `std`");
        let main = async |io: otus::Handle| {
            let (sender, receiver) = mpsc::channel::<()>();
            io.spawn(async move { (std::future::pending::<()>().await, sender) });
            io.spawn_blocking(move || receiver.recv());
            io::Result::Ok(())
        };
        ThreadPool::builder().backend(backend).run(main).unwrap();
    });
}

#[cfg(feature = "tokio")]
#[test]
fn run_waits_for_the_blocking_functions_of_its_tokio_runtime() {
    watched("the default".to_owned(), || {
        let (progress, reports) = mpsc::channel();
        let main = async |_| {
            tokio::task::spawn_blocking(move || {
                progress.send("begun").unwrap();
                // Longer than a context's drop waits.
                thread::sleep(1300 * MS);
                progress.send("finished").unwrap();
            });
            io::Result::Ok(reports.recv())
        };
        assert_eq!(ThreadPool::builder().with_tokio().run(main).unwrap(), Ok("begun"));
        assert_eq!(reports.try_recv(), Ok("finished"));
    });
}

#[cfg(unix)]
#[test]
fn a_second_signal_ends_a_program_that_waits_for_blocking_work() {
    use std::os::unix::process::ExitStatusExt;

    use otus::signal::SignalSet;
    use rustix::process::{Signal, getpid, kill_process};

    if !is_child() {
        return assert_eq!(child_command().output().unwrap().status.signal(), Some(libc::SIGTERM));
    }
    let main = async |io: otus::Handle| {
        let requests = SignalSet::termination(&io)?;
        io.spawn_blocking(|| {
            for _ in 0..1000 {
                kill_process(getpid(), Signal::TERM).unwrap();
                thread::sleep(20 * MS);
            }
        });
        requests.wait().await
    };
    otus::run(main).unwrap();
}
