//! `otus::run`.

use std::error::Error;
use std::rc::Rc;
use std::sync::{Arc, Barrier};
use std::{io, panic};

use otus::{Executor, ThreadPool, time};

use crate::support::*;

#[test]
fn run_has_a_thread_for_each_core_and_gives_the_result_of_main() {
    watched("the default".to_owned(), || {
        let cores = thread::available_parallelism().unwrap().get();
        let (barrier, borrowed) = (Arc::new(Barrier::new(cores)), Rc::new(7));
        let outcome: io::Result<_> = otus::run(async |io| {
            io.spawn(time::sleep(&io, FOREVER));
            let meet = |barrier: Arc<Barrier>| io.call(move || barrier.wait());
            for task in vec![barrier.clone(); cores].into_iter().map(meet).collect::<Vec<_>>() {
                task.await?;
            }
            Ok(*borrowed)
        });
        assert_eq!(outcome.unwrap(), 7);
    });
}

#[test]
fn the_errors_of_main_and_of_the_pool_come_out_as_one_type() {
    on_every_backend(|backend| {
        let fail = |threads| -> Result<u8, Box<dyn Error>> {
            ThreadPool::builder().backend(backend).threads(threads).run(async |_| Ok("x".parse()?))
        };
        assert!(fail(1).unwrap_err().is::<std::num::ParseIntError>());
        assert!(fail(0).unwrap_err().is::<io::Error>());
    });
}

#[test]
fn a_handlers_panic_ends_run_at_once() {
    on_every_backend(|backend| {
        let main = async |io: otus::Handle| {
            io.post(|| panic::resume_unwind(Box::new(7)));
            std::future::pending::<io::Result<()>>().await
        };
        let run = || ThreadPool::builder().backend(backend).threads(1).run(main);
        assert_eq!(panic::catch_unwind(run).unwrap_err().downcast_ref(), Some(&7));
    });
}

#[test]
fn a_large_future_is_not_copied_again_and_again_on_the_stack() {
    async fn large(io: otus::Handle) -> io::Result<()> {
        let mut buffer = [0_u8; 256 * 1024];
        time::sleep(&io, MS).await?;
        std::hint::black_box(&mut buffer);
        Ok(())
    }
    watched("the default".to_owned(), || {
        otus::run(large).unwrap();
        let parent = async |io: otus::Handle| io.spawn(large(io.clone())).await?;
        otus::run(async |io| io.spawn(parent(io.clone())).await?).unwrap();
    });
}
