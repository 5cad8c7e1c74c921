//! Only a pool's own threads are pinned.

use std::process::{Command, Stdio};

use otus::process::Child;
use otus::{Executor, ThreadPool};
use rustix::process::Pid;

use crate::support::*;

fn cores_of(thread: Option<Pid>) -> u32 {
    rustix::thread::sched_getaffinity(thread).unwrap().count()
}

#[test]
fn what_a_pinned_thread_starts_may_use_every_core() {
    // Alone, so that the pinned thread is the first to need an internal one.
    in_child_process(|| {
        let (all, builder) = (cores_of(None), ThreadPool::builder().threads(1).pinned());
        #[cfg(feature = "tokio")]
        let builder = builder.with_tokio();
        let pool = builder.build().unwrap();
        let io = pool.handle();
        let task = pool.spawn(async move {
            assert_eq!(io.spawn_blocking(|| cores_of(None)).await.unwrap(), all);
            #[cfg(feature = "tokio")]
            assert_eq!(tokio::task::spawn_blocking(|| cores_of(None)).await.unwrap(), all);
            let child = Child::spawn(&io, Command::new("cat").stdin(Stdio::piped())).unwrap();
            assert_eq!(cores_of(Pid::from_raw(child.id() as i32)), all);
            // Its reaper is an internal thread.
            drop((child.take_stdin(), child));
            assert_eq!(cores_of(None), 1);
        });
        task.wait().unwrap().unwrap();
        let threads = std::fs::read_dir("/proc/self/task").unwrap();
        let ids = threads.map(|it| it.unwrap().file_name().to_str().unwrap().parse().unwrap());
        let pinned = ids.filter(|&id| cores_of(Pid::from_raw(id)) != all).count();
        assert_eq!(pinned, usize::from(all > 1));
    });
}
